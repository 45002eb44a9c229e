"""An agent's identity: run --identity, the rule field, and require_identity."""

import base64
import json
import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from harness import TIMEOUT, rule, wait_for

ISSUER = "https://id.example.com"
RSA, OTHER_RSA = (rsa.generate_private_key(65537, 2048) for _ in range(2))
EC = ec.generate_private_key(ec.SECP256R1())
SHARED = b"a secret that a key set must not be trusted with"


def key_set(**keys):
    def public(kid, key):
        algorithm = jwt.get_algorithm_by_name("ES256" if key is EC else "RS256")
        return {**algorithm.to_jwk(key.public_key(), as_dict=True), "kid": kid}

    shared = {"kty": "oct", "kid": "shared", "k": base64.urlsafe_b64encode(SHARED).decode()}
    return json.dumps({"keys": [shared, *(public(*pair) for pair in keys.items())]})


def token(key=RSA, algorithm="RS256", kid="rsa", **claims):
    usual = {"iss": ISSUER, "aud": "cgwarden", "sub": "deployer", "exp": time.time() + 3600}
    given = {name: value for name, value in {**usual, **claims}.items() if value is not None}
    return jwt.encode(given, key, algorithm, {"kid": kid})


def altered(text, **claims):
    header, _, signature = text.split(".")
    return ".".join([header, token(**claims).split(".")[1], signature])


@pytest.fixture(scope="module")
def host(module_warden):
    (module_warden.folder / "id.jwks").write_text(key_set(rsa=RSA, ec=EC))
    issuer = {"issuer": ISSUER, "audience": "cgwarden", "jwks_file": "id.jwks"}
    module_warden.configure(
        {"identity": {"issuers": [issuer]}, "profiles": {"known": {"require_identity": True}}}
    )
    module_warden.daemon()
    return module_warden


def presenting(host, text, encoding="utf-8"):
    path = host.folder / f"token-{next(host.numbers)}"
    path.write_bytes(f"{text}\r\n".encode(encoding))
    return ["--identity", path]


@pytest.mark.parametrize(
    "options, encoding",
    [
        ({}, "utf-8"),
        ({"algorithm": "PS256", "aud": ["other", "cgwarden"]}, "utf-8-sig"),
        ({"key": EC, "algorithm": "ES256", "kid": "ec"}, "utf-16"),
    ],
)
def test_a_verified_identity_is_in_records_and_rules(host, options, encoding):
    text = token(**options)
    rules = host.rules(rule("deployer", "process_creation", {"Identity": "deploy*"}))
    host.run("true", flags=[*presenting(host, text, encoding), "--rules", rules])
    record = host.events("--findings")[-1]
    assert record["findings"][0]["name"] == "deployer"
    assert record["sandbox"]["id"] == host.events("--kind", "sandbox")[-1]["sandbox"]["id"]
    identity = record["sandbox"]["identity"]
    assert (identity["issuer"], identity["subject"]) == (ISSUER, "deployer")
    assert text.split(".")[2] not in json.dumps(host.events())


REFUSED = {
    "signature is not that of": lambda: token(OTHER_RSA),
    "signature is not": lambda: altered(token(), sub="administrator"),
    "expired at": lambda: token(exp=time.time() - 1),
    "not valid yet": lambda: token(nbf=time.time() + 3000),
    "no expiry": lambda: token(exp=None),
    "no subject": lambda: token(sub=None),
    "not for the audience": lambda: token(aud="another"),
    "is not configured": lambda: token(iss="https://other.example.com"),
    "lacks the token's key": lambda: token(kid="retired"),
    'algorithm is "HS256"': lambda: token(SHARED, "HS256", "shared"),
    'algorithm is "none"': lambda: token(None, "none"),
    "not a signed JWT": lambda: "",
    "over 16384 bytes": lambda: token(padding="x" * 20000),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_bad_token_starts_nothing(host, cause):
    done = host.run("touch", "ran", flags=presenting(host, REFUSED[cause]()), check=False)
    assert done.returncode == 125 and cause in done.stderr
    assert not (host.work / "ran").exists()


def test_a_rotated_key_needs_no_reload(host):
    (host.folder / "id.jwks").write_text(key_set(rsa=RSA, ec=EC, new=OTHER_RSA))
    host.run("true", flags=presenting(host, token(OTHER_RSA, kid="new")))


def test_a_profile_can_require_one(host, cgroups):
    done = host.run("touch", "ran", flags=["--profile", "known"], check=False)
    assert done.returncode == 125 and "requires an identity" in done.stderr
    folder = cgroups.make("plain")
    assert host.cli("watch", folder, "--profile", "known", check=False).returncode == 1
    host.cli("watch", folder, "--name", "plain")
    assert "requires an" in host.cli("set", "plain", "--profile", "known", check=False).stderr
    host.cli("set", "plain", "--profile", "known", *presenting(host, token()))
    host.cli("unwatch", "plain")


def test_a_cgroup_that_a_pattern_enrols_without_one_is_suspended(warden, cgroups):
    warden.configure(
        {
            "sandboxes": [{"cgroup": f"{cgroups.parent}/*", "profile": "known"}],
            "profiles": {"known": {"require_identity": True}},
        }
    )
    warden.daemon()
    cgroups.make("job")
    wait_for(lambda: [row["state"] for row in warden.json("ps")] == ["suspended"], "a suspension")


def test_connects_are_held_once_it_has_expired_and_pass_after_a_renewal(host, listener):
    connect = f"while read line; do : <>/dev/tcp/127.0.0.1/{listener.port}; echo $?; done"
    flags = ["--name", "brief", "--profile", "known", *presenting(host, token())]
    child = host.start("bash", "-c", connect, flags=flags, stdin=-1)

    def attempt():
        print(file=child.stdin, flush=True)

    attempt()
    assert child.stdout.readline() == "0\n"
    other = host.cli("set", "brief", *presenting(host, token(sub="other")), check=False)
    assert "somebody else" in other.stderr

    def renew_briefly():
        expires = int(time.time()) + 2
        renewal = host.cli("set", "brief", *presenting(host, token(exp=expires)), check=False)
        return renewal.returncode == 0 and expires

    expires = wait_for(renew_briefly, "a short renewal")
    wait_for(lambda: time.time() > expires, "the expiry")
    before = wait_for(lambda: listener.accepted, "the first connection")
    attempt()
    request = wait_for(host.pending, "a request")[0]
    assert request["event"]["findings"][0]["name"] == "identity-expired"
    assert listener.accepted == before
    host.cli("set", "brief", *presenting(host, token()))
    host.cli("approve", request["id"])
    assert child.stdout.readline() == "0\n"
    attempt()
    assert child.stdout.readline() == "0\n"
    child.stdin.close()
    assert child.wait(TIMEOUT) == 0
