"""The HTTP API, its tokens and its limits."""

import concurrent.futures
import hashlib
import json
import random
import re
import shutil
import ssl
import subprocess

import pytest
import yaml
from console_client import Api, Site, standalone
from harness import BINARY, ROOT, TIMEOUT, wait_for
from openapi_schema_validator import OAS31Validator
from openapi_spec_validator import validate

SPEC = yaml.safe_load((ROOT / "dashboards/console/openapi.yaml").read_text())
ROUTES = {
    (method.upper(), path)
    for path, item in SPEC["paths"].items()
    for method in item
    if method != "parameters"
}


@pytest.fixture(scope="module")
def site(module_warden):
    return Site(module_warden, {"url": "https://warden.example/ops/", "hosts": ["alias.example"]})


@pytest.fixture(scope="module")
def operator(site):
    return site.user("ops", "operator")


@pytest.fixture(scope="module")
def viewer(site):
    return site.user("auditor", "viewer")


def test_curl_approves_with_no_body_and_the_journal_names_the_token(site):
    child, request, made = site.hold()
    token = site.user("scripted", "approver").token
    url = f"{site.url}/api/v1/requests/{request['id']}/approve"
    assert not made.exists()
    subprocess.run(
        ["curl", "-fsS", "-XPOST", "-H", f"Authorization: Bearer {token}", url], check=True
    )
    assert child.wait(TIMEOUT) == 0
    assert made.exists()
    assert [(r["op"], r["by"]) for r in site.answers(request)] == [("approve", "scripted")]


def test_a_refusal_keeps_its_reason_and_nobody_answers_under_another_name(site, operator):
    child, request, made = site.hold()
    path = f"requests/{request['id']}"
    assert (
        operator.post(f"{path}/deny", {"reason": "not on Fridays", "by": "impostor"}).status == 200
    )
    assert child.wait(TIMEOUT) != 0
    assert not made.exists()
    assert [(r["by"], r["reason"]) for r in site.answers(request)] == [("ops", "not on Fridays")]
    late = operator.post(f"{path}/approve")  # its sandbox is gone by now
    assert (late.status, late.json["answer"], late.json["by"]) == (409, "deny", "ops")
    assert operator.post("requests/0-0/approve").status == 404


def test_of_many_answers_at_once_one_wins_and_the_others_are_told_who(site):
    users = {f"racer{n}": site.user(f"racer{n}", "approver") for n in range(6)}
    child, request, made = site.hold()

    def answer(name):
        verb = "approve" if int(name[-1]) % 2 else "deny"
        return users[name].post(f"requests/{request['id']}/{verb}")

    with concurrent.futures.ThreadPoolExecutor(len(users)) as pool:
        replies = dict(zip(users, pool.map(answer, users), strict=True))
    child.wait(TIMEOUT)
    (won,) = site.answers(request)
    assert replies.pop(won["by"]).status == 200
    assert {(r.status, won["by"] in r.json["error"]) for r in replies.values()} == {(409, True)}
    assert made.exists() == (won["op"] == "approve")


def test_only_the_right_role_changes_anything(site, viewer, operator):
    child, request, made = site.hold()
    revoked, expired = site.user("gone", "operator"), Api(site.port)
    assert revoked.get("session")["name"] == "gone"
    site.warden.cli("token", "revoke", "gone")
    create = ("token", "create", "brief", "--role", "operator", "--for", "1ms")
    expired.token = site.warden.cli(*create).stdout.strip()
    for method, template in ROUTES - {("GET", "/healthz")}:
        target = request["sandbox"]["id"] if "sandboxes" in template else request["id"]
        path = template.replace("{id}", target)
        assert Api(site.port).call(method, path).status == 401, path
        for stranger in (revoked, expired):
            assert stranger.call(method, path).status in (401, 429), path
        assert method == "GET" or viewer.call(method, path).status == 403, path
    approver = site.user("on-call", "approver")
    for verb in ("suspend", "resume", "kill"):
        assert approver.post(f"sandboxes/{made.name}/{verb}").status == 403
    assert viewer.get(f"sandboxes/{made.name}")["state"] == "paused"
    assert [r["id"] for r in viewer.get("requests")] == [request["id"]]
    assert approver.post(f"requests/{request['id']}/approve").status == 200
    assert child.wait(TIMEOUT) == 0


def test_wrong_tokens_are_limited_but_lock_nobody_out(site, viewer):
    replies = [Api(site.port, f"cgw_{n}").call("GET", "requests") for n in range(45)]
    assert {reply.status for reply in replies} - {401} == {429}
    assert all(reply.headers["Retry-After"] for reply in replies if reply.status == 429)
    assert viewer.get("session")["name"] == "auditor"


def test_an_operator_suspends_resumes_and_kills(site, operator):
    child = site.warden.start("sleep", "600", flags=["--name", "steered"])
    sandbox = site.warden.sandbox("steered")["id"]
    for verb, state in (("suspend", "suspended"), ("resume", "running")):
        assert operator.post(f"sandboxes/{sandbox}/{verb}", {"reason": "drill"}).status == 200
        assert [s["state"] for s in operator.get("sandboxes") if s["id"] == sandbox] == [state]
    assert operator.post("sandboxes/steered/kill").status == 200
    assert child.wait(TIMEOUT) == 137
    orders = [(r["op"], r.get("by")) for r in site.warden.events("--sandbox", sandbox) if "op" in r]
    assert {("suspend", "ops"), ("resume", "ops"), ("kill", "ops")} <= set(orders)
    assert sandbox not in [s["id"] for s in operator.get("sandboxes")]
    assert sandbox in [s["id"] for s in operator.get("sandboxes?all=true")]
    assert operator.post("sandboxes/nobody/kill").status == 404


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1234"}, 200),
        ({"Host": "[::1]:1234"}, 200),
        ({"Host": "ALIAS.example", "Origin": "http://alias.example"}, 200),
        ({"Origin": "https://warden.example"}, 200),
        ({"Host": "warden.example"}, 200),
        ({"Host": "rebound.example"}, 403),
        ({"Host": "localhost.rebound.example"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "https://warden.exam"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_host_and_origin(viewer, headers, status):
    assert viewer.call("GET", "requests", **headers).status == status


def test_bad_input_is_explained_and_answers_nothing(site, operator):
    child, request, _ = site.hold()
    path = f"requests/{request['id']}/approve"
    for body, status, told in [
        ("reason=x", 400, "JSON object"),
        ("[" * 5000, 400, "JSON object"),
        ({"scpoe": "dir"}, 400, '"scope"'),
        ({"reason": 7}, 400, "string"),
        ({"scope": "everything"}, 400, "everything"),
        ({"for": "a while"}, 400, "a while"),
        ({"reason": "x" * 17000}, 413, "16384"),
        (b" " * 8_000_000, 413, "16384"),
        (iter([b" " * 17000]), 413, "16384"),
    ]:
        reply = operator.post(path, body)
        assert (reply.status, told in reply.json["error"]) == (status, True), reply.text
    assert operator.call("GET", path).status == 405
    for query in ("kind=exce", "limit=0", "since=then", "where=x", "where=no.such=1", "sandobx=a"):
        assert operator.call("GET", f"events?{query}").status == 400
    assert Api(site.port).call("GET", "/web/..%2fopenapi.yaml").status in (401, 429)
    assert not site.answers(request)
    assert operator.post(path, {"scope": "rule", "for": "10m", "reason": None}).status == 200
    assert child.wait(TIMEOUT) == 0
    assert site.answers(request)[0]["scope"] == "rule"


def walk(api, path):
    records = []
    while path:
        reply = api.call("GET", path)
        records += reply.json
        path = (
            reply.headers["Link"] and re.fullmatch('<(.*)>; rel="next"', reply.headers["Link"])[1]
        )
    return records


def test_pages_in_either_order_add_up_to_the_journal(site, viewer):
    script = 'for i in $(seq 6000); do : > "a b$((i % 1500))"; done; : > noted-x'
    site.warden.run("sh", "-c", script, flags=["--name", "paged"])
    everything = site.warden.events("--sandbox", "paged")
    filters = {
        "": lambda r: True,
        "kind=exec,exit": lambda r: r["kind"] in ("exec", "exit"),
        "findings": lambda r: "findings" in r,
        "q=A%20B149": lambda r: "a b149" in r.get("file", {}).get("path", ""),
        "where=file.path%3D*/a+b7": lambda r: r.get("file", {}).get("path", "").endswith("/a b7"),
    }
    chance = random.Random(8)
    for query, keeps in filters.items():
        wanted = [record for record in everything if keeps(record)]
        assert wanted
        for limit in (len(wanted), chance.randint(1, 3) + len(wanted) // 7):
            path = f"events?sandbox=paged&{query}&limit={limit}"
            assert walk(viewer, path) == wanted
            assert walk(viewer, f"{path}&order=desc") == wanted[::-1]
    brief = walk(viewer, "events?sandbox=paged&brief&limit=5000")
    assert len([r for r in brief if r["kind"] == "open"]) == 6001 < len(everything)
    moment = everything[3000]["time"]
    earlier = [record for record in everything if record["time"] <= moment]
    assert viewer.get(f"events?sandbox=paged&order=desc&limit=2&until={moment}") == earlier[:-3:-1]


def next_event(stream):
    while not (line := stream.readline()).startswith(b"data: "):
        assert line, "the stream ended"
    return json.loads(line[6:])


def test_the_stream_is_live_resumes_and_ends_with_its_token(site, operator):
    listener = site.user("listener", "viewer")
    with listener.open("GET", "stream?kind=approval") as stream:
        assert stream.headers["Content-Type"] == "text/event-stream"
        child, request, _ = site.hold()
        asked = next_event(stream)
        assert (asked["op"], asked["request"]) == ("request", request["id"])
    operator.post(f"requests/{request['id']}/deny")
    with listener.open("GET", "stream?kind=approval", Last_Event_ID=asked["seq"]) as stream:
        assert next_event(stream)["op"] == "deny"
        site.warden.cli("token", "revoke", "listener")
        assert b"data:" not in stream.read()
    child.wait(TIMEOUT)


def test_streams_are_limited_and_a_closed_one_makes_room(viewer):
    def opened():
        connection = viewer.connect()
        connection.request(
            "GET", "/api/v1/stream", None, {"Authorization": f"Bearer {viewer.token}"}
        )
        streams.append((connection, connection.getresponse()))
        return streams[-1][1].status == 200

    def close_all():
        for connection, response in streams:
            response.close()
            connection.close()

    streams = []
    try:
        assert not all(opened() for _ in range(65))
        assert viewer.get("session")
        close_all()
        wait_for(opened, "room for a stream")
    finally:
        close_all()


def test_the_openapi_file_has_every_route_and_fits_the_replies(site, operator):
    validate(SPEC)
    table = (ROOT / "dashboards/console/routes.c").read_text()
    served = {
        (method, ("/api/v1" if api else "") + path.replace("*", "{id}"))
        for method, api, path in re.findall(r'\{ "(GET|POST)", (API )?"([^"]*)"', table)
    }
    assert served - {("GET", "/"), ("GET", "/web/{id}")} == ROUTES
    child, request, _ = site.hold(before=": > noted-y")
    for answered in (False, True):
        site.warden.control("sync")
        for template in (path for method, path in ROUTES if method == "GET"):
            content = SPEC["paths"][template]["get"]["responses"]["200"].get("content", {})
            if "application/json" in content:
                target = request["sandbox"]["id"] if "sandboxes" in template else request["id"]
                schema = {**content["application/json"]["schema"], "components": SPEC["components"]}
                OAS31Validator(schema).validate(operator.get(template.replace("{id}", target)))
        operator.post(f"requests/{request['id']}/approve")
        assert answered or child.wait(TIMEOUT) == 0


def test_health_counts_hits_and_the_latest_judgement_of_each(site, operator):
    def tally():
        site.warden.control("sync")
        (row,) = [rule for rule in operator.get("health")["rules"] if rule["name"] == "noted"]
        return row["hits"], row["justified"], row["unjustified"]

    site.warden.run("sh", "-c", ": > noted-z")
    found = [r for r in site.warden.events("--findings") if r["findings"][0]["name"] == "noted"]
    for justified in (False, False, True):
        path = f"events/{found[-1]['id']}/annotate"
        assert operator.post(path, {"justified": justified}).status == 200
        assert tally() == (len(found), int(justified), int(not justified))
    assert operator.post(path).status == 400
    assert operator.post("events/0-1/annotate", {"justified": True}).status == 404


def test_the_server_has_a_strict_policy(site):
    policy = Api(site.port).call("GET", "/").headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'")
    assert not re.search(r"unsafe|\*|http|data:", policy)


def test_a_sandbox_gets_no_token(site):
    for words in (["token", "create", "self", "--role", "operator"], ["console"]):
        done = site.warden.run(BINARY, *words, check=False)
        assert (done.returncode, done.stdout) == (1, "")
    assert "self" not in [token["name"] for token in site.warden.json("token", "list")]


def test_tokens_are_stored_hashed_listed_and_revoked(warden):
    secret = warden.cli("token", "create", "Équipe nuit").stdout.strip()
    store = warden.state / "tokens.json"
    assert store.stat().st_mode & 0o777 == 0o600
    assert secret not in store.read_text()
    assert [(t["name"], t["role"]) for t in warden.json("token", "list")] == [
        ("Équipe nuit", "viewer")
    ]
    for words, status in [
        (["create", "Équipe nuit"], 1),
        (["create", "a\nb"], 2),
        (["create", "x", "--role", "admin"], 2),
        (["revoke", "nobody"], 1),
    ]:
        assert warden.cli("token", *words, check=False).returncode == status
    warden.cli("token", "revoke", "Équipe nuit")
    assert warden.json("token", "list") == []
    racers = [warden.spawn(warden.argv("token", "create", f"t{n}")) for n in range(12)]
    assert {racer.wait(TIMEOUT) for racer in racers} == {0}
    assert len(warden.json("token", "list")) == 12


def test_a_version_1_store_opens_and_a_newer_one_is_left_alone(warden):
    warden.state.mkdir()
    store = warden.state / "tokens.json"
    digest = hashlib.sha256(b"cgw_old").hexdigest()
    token = {"name": "old", "role": "approver", "created": "2026-01-01T00:00:00Z", "sha256": digest}
    store.write_text(json.dumps({"version": 1, "tokens": [token]}))
    _, api = standalone(warden)
    assert Api(api.port, "cgw_old").get("session")["role"] == "approver"
    store.write_text('{"version": 2}')
    assert "newer" in warden.cli("token", "create", "x", check=False).stderr
    assert store.read_text() == '{"version": 2}'


def test_a_copied_journal_is_served_read_only_and_left_as_it_was(site, operator, warden):
    child, request, made = site.hold()
    site.warden.control("sync")
    shutil.copytree(site.warden.state / "journal", warden.state / "journal")
    before = {path: path.stat().st_mtime_ns for path in warden.state.rglob("*")}
    _, api = standalone(warden)
    assert not api.get("session")["live"]
    assert api.get("requests") == []
    assert made.name in [sandbox["name"] for sandbox in api.get("sandboxes")]
    assert api.get(f"events?sandbox={made.name}&findings")[0]["id"] == request["id"]
    refused = api.post(f"requests/{request['id']}/approve")
    assert (refused.status, "read-only" in refused.text) == (403, True)
    assert Api(api.port).call("GET", "events").status == 401
    assert {path: path.stat().st_mtime_ns for path in warden.state.rglob("*")} == before
    operator.post(f"requests/{request['id']}/deny")
    child.wait(TIMEOUT)


def test_tls(warden):
    cert, key = warden.folder / "cert.pem", warden.folder / "key.pem"
    make = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"
    )
    subprocess.run([*make.split(), "-out", cert, "-keyout", key], check=True, capture_output=True)
    trust = ssl.create_default_context(cafile=cert)
    site = Site(warden, {"cert_file": "cert.pem", "key_file": "key.pem"}, trust)
    assert site.user("over-tls", "viewer").get("sandboxes") == []
    assert warden.cli("console").stdout.startswith(f"https://127.0.0.1:{site.port}/#token=cgw_")


@pytest.mark.parametrize(
    ("section", "told"),
    [
        ({"lisen": "127.0.0.1:1"}, '"listen"'),
        ({"listen": "127.0.0.1"}, "ADDRESS:PORT"),
        ({"listen": "127.0.0.1:70000"}, "ADDRESS:PORT"),
        ({"url": "warden.example"}, "https://"),
        ({"cert_file": "cgwarden.yaml"}, "key_file"),
        ({"cert_file": "cgwarden.yaml", "key_file": "cgwarden.yaml"}, "PEM"),
    ],
)
def test_a_bad_section_stops_the_collector_with_one_line(warden, section, told):
    warden.configure({"console": section})
    done = warden.cli("daemon", check=False)
    assert done.returncode == 1
    assert re.fullmatch(rf".*cgwarden\.yaml:1: .*{told}.*\n", done.stderr)
