"""What the hub makes of ID tokens that no honest provider would give out. The provider here is a
stand-in that signs whatever a test asks for; test_hub_browser.py has the real one."""

import http.server
import json
import threading
import time
from urllib.parse import parse_qsl, urlsplit

import jwt
import pytest
from console_client import Api
from cryptography.hazmat.primitives.asymmetric import ec
from fleet import Fleet
from harness import wait_for
from simulated_host import enrolled

KEY, OTHER_KEY = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
ROLES = [
    {"group": "all", "role": "viewer"},
    {"group": "a", "role": "approver", "labels": {"team": "a"}},
]


class Documents(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = json.dumps(self.server.documents[self.path]).encode()
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        self.do_GET()


class Provider(http.server.ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Documents)
        self.issuer = f"http://127.0.0.1:{self.server_port}"
        endpoints = ("authorization_endpoint", "token_endpoint", "jwks_uri", "userinfo_endpoint")
        self.description = {"issuer": self.issuer, **{e: f"{self.issuer}/{e}" for e in endpoints}}
        self.documents = {
            "/.well-known/openid-configuration": self.description,
            "/jwks_uri": {"keys": [jwt.algorithms.ECAlgorithm.to_jwk(KEY.public_key(), True)]},
            "/userinfo_endpoint": {"sub": "somebody-else", "groups": ["all"]},
        }
        self.settings = {"issuer": self.issuer, "client_id": "hub", "roles": ROLES}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def sign_in(self, hub, key=KEY, algorithm="ES256", state=None, **changes):
        started = Api(hub.port).post("/auth/start").json
        asked = dict(parse_qsl(urlsplit(started["url"]).query))
        claims = {"iss": self.issuer, "aud": "hub", "exp": time.time() + 600, "sub": "1"}
        claims |= {"nonce": asked["nonce"], "email": "one@example.com", "groups": ["all"]}
        claims = {name: value for name, value in (claims | changes).items() if value is not None}
        token = jwt.encode(claims, key, algorithm)
        self.documents["/token_endpoint"] = {"id_token": token, "access_token": "x"}
        body = {"secret": started["secret"], "code": "x", "state": state or asked["state"]}
        return Api(hub.port).post("/auth/finish", body)


@pytest.fixture(scope="module")
def provider():
    with Provider() as made:
        yield made
        made.shutdown()


@pytest.fixture(scope="module")
def fleet():
    with Fleet() as made:
        yield made


@pytest.fixture(scope="module")
def hub(fleet, provider):
    return fleet.hub({"oidc": provider.settings})


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"key": OTHER_KEY}, "signature"),
        ({"key": None, "algorithm": "none"}, "ID token"),
        ({"key": "s" * 32, "algorithm": "HS256"}, "HS256"),
        ({"exp": 1_000_000_000}, "expired"),
        ({"aud": "another"}, "audience"),
        ({"iss": "https://id.example"}, "issuer"),
        ({"azp": "another"}, "another client"),
        ({"nonce": "stale"}, "another sign-in"),
        ({"state": "planted"}, "not begun in this tab"),
        ({"email_verified": False}, "not verified"),
        ({"email": "one\n@example.com"}, "no name"),
        ({"groups": ["al", "ALL"]}, "no group"),
        ({"groups": None}, "somebody else"),
    ],
)
def test_a_bad_sign_in_is_refused_with_its_cause(hub, provider, changes, cause):
    reply = provider.sign_in(hub, **changes)
    assert (reply.status, cause in reply.json["error"]) == (403, True), reply.text
    assert hub.json("audit")[-1]["detail"]["error"] == reply.json["error"]


def test_a_name_stays_with_its_account(hub, provider):
    assert provider.sign_in(hub, groups="all").json["name"] == "one@example.com"
    # Otherwise one person could be two approvers, or pass for another.
    assert provider.sign_in(hub, email="renamed@example.com").json["name"] == "one@example.com"
    assert "another account" in provider.sign_in(hub, sub="2", email="ONE@example.com").text
    assert "a person" in hub.cli("token", "create", "one@example.com", check=False).stderr
    hub.user("bot@example.com")
    assert "a token" in provider.sign_in(hub, sub="3", email="bot@example.com").text


def test_a_person_has_on_each_host_the_role_that_their_groups_give_there(hub, provider):
    person = Api(hub.port, provider.sign_in(hub, groups=["all", "a"]).json["token"])
    statuses = []
    for team in "ab":
        host = enrolled(hub, team, team=team)
        host.status["stopping"] = True
        statuses.append(person.post(f"requests/{host.ask('make')['id']}/approve").status)
    assert (statuses, len(person.get("requests"))) == ([202, 403], 2)


def test_a_session_ends(fleet, provider):
    hub = fleet.hub({"oidc": {**provider.settings, "session": "1s"}})
    person = Api(hub.port, provider.sign_in(hub).json["token"])
    wait_for(lambda: "session has expired" in person.call("GET", "session").text)


def test_a_provider_that_is_not_the_configured_one_is_not_used(hub, provider, monkeypatch):
    monkeypatch.setitem(provider.description, "authorization_endpoint", "javascript:alert(1)")
    assert "is not https" in Api(hub.port).post("/auth/start").text
    monkeypatch.setitem(provider.description, "issuer", "https://id.example")
    assert "calls itself" in Api(hub.port).post("/auth/start").text
