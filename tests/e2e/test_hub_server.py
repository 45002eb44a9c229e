"""The hub on PostgreSQL: who may see and do what, what hosts may say, and its alerts."""

import concurrent.futures
import contextlib
import json
import re
import shutil
import signal
import socket
import ssl
import subprocess
import time
import uuid
from pathlib import Path

import pytest
import yaml
from console_client import Api
from fleet import Fleet, Hub
from harness import ROOT, TIMEOUT, rule, wait_for
from openapi_schema_validator import OAS31Validator
from openapi_spec_validator import validate
from simulated_host import SimulatedHost, enrolled, public_hex

ROUTE_ROW = r'\{ "(GET|POST)", (API |SIGN_IN_PATH )?"([^"]*)"'
PREFIXES = {"": "", "API ": "/api/v1", "SIGN_IN_PATH ": "/auth"}
ROUTES = {
    (method, PREFIXES[prefix] + path.replace("*", "{id}"))
    for method, prefix, path in re.findall(ROUTE_ROW, (ROOT / "hub/server/routes.c").read_text())
}
INJECTION = "'); drop table hosts; -- \\ $1 %s"


@pytest.fixture(scope="module")
def fleet():
    with Fleet() as made:
        made.hub()
        made.hub()
        yield made


@pytest.fixture(scope="module")
def hub(fleet):
    return fleet.hubs[0]


@pytest.fixture(scope="module")
def operator(hub):
    return hub.user("ops", "operator")


@pytest.fixture(scope="module")
def real(fleet):
    """It dials the second hub, and people use the first."""
    return fleet.host("real-1", {"team": "real"}, via=fleet.hubs[1])


@pytest.fixture
def team():
    """A label's value, and a name, that no other test has."""
    return f"t{uuid.uuid4().hex[:8]}"


@pytest.fixture
def background():
    with concurrent.futures.ThreadPoolExecutor() as pool:
        yield pool.submit


def refused(reply, status, cause):
    assert (reply.status, cause in reply.json["error"]) == (status, True), reply.text


def listed(api, request):
    return request["id"] in api.get("session")["requests"]


def alerts_of(api, host):
    return {alert["kind"]: alert for alert in api.get(f"alerts?host={host.name}")}


def next_record(stream):
    while not (line := stream.readline()).startswith(b"data: "):
        assert line, "the stream has ended"
    return json.loads(line[6:])


def pages(api, path):
    items = []
    while path:
        reply = api.call("GET", path)
        items += reply.json
        path = reply.headers["Link"] and reply.headers["Link"][1:].split(">")[0]
    return items


def test_every_route_is_described_and_its_reply_fits(operator, real):
    files = ("dashboards/console/openapi.yaml", "hub/server/openapi.yaml")
    specs = [yaml.safe_load((ROOT / name).read_text()) for name in files]
    validate(specs[1])
    described = {
        (method.upper(), path): (spec, operation)
        for spec in specs
        for path, item in spec["paths"].items()
        for method, operation in item.items()
        if method != "parameters"
    }
    assert ROUTES - {("GET", "/"), ("GET", "/web/{id}")} == set(described)
    child, request, _ = real.hold()
    wait_for(lambda: listed(operator, request))
    ids = {"sandboxes": request["sandbox"]["id"], "requests": request["id"], "hosts": real.name}
    for answered in (False, True):
        for (method, path), (spec, operation) in described.items():
            content = operation["responses"]["200"].get("content", {})
            if method == "GET" and "application/json" in content:
                target = path.replace("{id}", ids.get(path.split("/{id}")[0].split("/")[-1], ""))
                schema = {**content["application/json"]["schema"], "components": spec["components"]}
                OAS31Validator(schema).validate(operator.get(target))
        if not answered:
            assert operator.post(f"requests/{request['id']}/approve").status in (200, 202)
            assert child.wait(TIMEOUT) == 0
            wait_for(lambda: operator.get("answers"))
    refused(operator.post(f"requests/{request['id']}/deny"), 409, "already approved by ops")
    refused(operator.call("GET", f"sandboxes/{ids['sandboxes']}/diff"), 403, "workspace")
    refused(operator.post(f"sandboxes/{ids['sandboxes']}/undo"), 403, "workspace")


def test_a_role_limited_by_label_finds_no_other_host_by_any_route(fleet, hub, operator, team):
    ours, theirs = (
        enrolled(hub, f"ours-{team}", team=team),
        enrolled(hub, f"secret-{team}", team="x"),
    )
    limited = hub.user(f"limited-{team}", "operator", team=team)
    with limited.open("GET", "stream") as stream:
        hidden = theirs.ask("secret-command", sandbox="secret-job")
        answered = theirs.hold(hidden["sandbox"], "secret-too")
        _, answer = theirs.carry_out({"target": f"/{answered[0]['id']}/deny", "by": "secret-one"})
        theirs.report(*answered, answer, theirs.record("gap", reason="secret"), {"secret": 1})
        theirs.send(f"bundles/{hidden['sandbox']['id']}", b"secret")
        own = ours.ask("make")
        assert [next_record(stream)["host"] for _ in range(3)] == [ours.name] * 3
    with limited.open("GET", "stream", Last_Event_ID="0") as stream:
        assert next_record(stream)["host"] == ours.name

    alert = alerts_of(operator, theirs)["malformed"]["id"]
    ids = [
        hidden["id"],
        answered[0]["id"],
        hidden["sandbox"]["id"],
        "secret-job",
        theirs.name,
        alert,
    ]
    for method, path in sorted(ROUTES):
        if "{id}" in path and path.startswith("/api"):
            for target in ids:
                reply = limited.call(method, path.replace("{id}", str(target)))
                assert reply.status == (403 if path.endswith(("diff", "undo")) else 404), path
    lists = [p for m, p in ROUTES if m == "GET" and "{id}" not in p and re.match("/api|/met", p)]
    queries = [
        "",
        "all=true",
        "q=secret",
        f"host={theirs.name}",
        "sandbox=secret-job",
        "order=desc",
    ]
    queries += [f"sandbox={hidden['sandbox']['id']}", "where=host=secret*", "all=true&q=team=x"]
    for path in (path for path in lists if not path.endswith((".yaml", "stream"))):
        for query in queries:
            reply = limited.call("GET", f"{path}?{query}")
            leaks = re.search(f"secret|{theirs.journal[:8].hex()}", reply.text)
            assert reply.status in (400, 404) or not leaks, (path, query, reply.text)
    assert limited.get("session")["requests"] == [own["id"]]
    assert limited.get("health")["fleet"]["requests"] == 1
    assert 'cgwarden_hub_hosts{state="connected"} 1\n' in limited.call("GET", "/metrics").text
    assert theirs.glance()["calls"] == []
    for path in (
        "requests",
        "answers",
        "sandboxes",
        "hosts",
        "alerts",
        "events",
        "health",
        "audit",
    ):
        assert theirs.name in operator.call("GET", path).text, path
    tried = [entry for entry in hub.json("audit") if entry["by"] == f"limited-{team}"]
    assert f"/api/v1/requests/{hidden['id']}/approve" in {e["detail"]["target"] for e in tried}


def test_each_role_does_only_its_own(hub, team):
    host = enrolled(hub, team)
    request = host.ask("make")
    viewer, approver = hub.user(f"v-{team}", "viewer"), hub.user(f"a-{team}", "approver")
    refused(viewer.post(f"requests/{request['id']}/approve"), 403, "needs the approver role")
    for path in (f"sandboxes/{request['sandbox']['id']}/kill", f"hosts/{team}/revoke"):
        refused(approver.post(path), 403, "needs the operator role")
    refused(approver.call("GET", "audit"), 403, "needs the operator role")
    for method, path in ROUTES:
        if path.startswith(("/api", "/metrics")):
            assert Api(hub.port).call(method, path).status == 401
    assert host.glance()["calls"] == []


def test_a_forged_expired_or_revoked_token_is_refused_and_its_stream_ends(fleet, hub, team):
    refused(Api(hub.port, "cgw_" + "0" * 64).call("GET", "session"), 401, "unknown or revoked")
    brief = Api(
        hub.port, hub.cli("token", "create", f"brief-{team}", "--for", "1ms").stdout.strip()
    )
    refused(brief.call("GET", "session"), 401, "token has expired")
    user = hub.user(team, "viewer")
    assert "revoke it first" in hub.cli("token", "create", team.upper(), check=False).stderr
    assert user.token not in fleet.database.run("pg_dump").stdout
    with Api(fleet.hubs[1].port, user.token).open("GET", "stream") as stream:
        hub.cli("token", "revoke", team)
        stream.read()
    refused(user.call("GET", "session"), 401, "unknown or revoked")


def test_an_invitation_is_good_for_its_uses_and_no_more(hub, team, background):
    def attempt(invitation, name=team):
        return SimulatedHost(hub.port, name).post("enrol", {"invite": invitation, "name": name})

    invitation = hub.invite("--uses", 3, team=team)
    replies = [each.result() for each in [background(attempt, invitation) for _ in range(8)]]
    names = {reply.json["host"] for reply in replies if reply.status == 200}
    assert len(names) == 3
    assert {row["name"] for row in hub.json("hosts", "--label", f"team={team}")} == names
    refused(attempt(invitation), 403, "has been used")
    refused(attempt(hub.invite("--for", "1ms")), 403, "has expired")
    withdrawn = hub.invite(mark=team)
    refused(attempt(withdrawn, "a b"), 400, "letters, digits")
    (row,) = [row for row in hub.json("invite", "list") if row["labels"] == {"mark": team}]
    hub.cli("invite", "revoke", row["id"])
    refused(attempt(withdrawn), 403, "unknown")


def test_a_message_counts_only_with_a_fresh_signature_of_an_enrolled_key(hub, team, background):
    host, api, path = enrolled(hub, team), Api(hub.port), "/link/v1/report"
    good = host.authorization(path, b"{}")
    assert api.post(path, b"{}", Authorization=good).status == 200
    refused(api.post(path, b"{}"), 401, "no host's signature")
    refused(api.post(path, b"{ }", Authorization=good), 401, "not the one that was signed")
    refused(api.post("/link/v1/poll", b"{}", Authorization=good), 401, "not that of its key")
    refused(
        api.post(path, b"{}", Authorization=host.authorization(path, b"{}", 400)), 401, "clocks"
    )
    refused(SimulatedHost(hub.port, "stranger").post("report", {}), 401, "not enrolled")
    assert api.call("GET", "session", Authorization=good).status == 401

    request = host.ask("make")
    waiting = background(host.post, "poll", {})
    hub.cli("hosts", "revoke", team)
    refused(waiting.result(), 403, "revoked")
    refused(host.post("report", host.report_body()), 403, "revoked")
    refused(host.post("enrol", {"invite": hub.invite(), "name": team}), 403, "revoked")
    user = hub.user(team)
    assert not listed(user, request)
    refused(user.post(f"requests/{request['id']}/approve"), 403, "revoked")


def test_a_host_speaks_only_for_itself(hub, operator, team, background):
    honest, liar = enrolled(hub, f"honest-{team}"), enrolled(hub, f"liar-{team}")
    request = honest.ask("make")
    forged = liar.record("approval", op="approve", request=request["id"], by="x", host=honest.name)
    liar.requests[request["id"]] = {**request, "expires": "2001-01-01T00:00:00Z"}
    liar.sandboxes = {key: {**view, "name": "mine"} for key, view in honest.sandboxes.items()}
    liar.report(forged, {**request["event"], "id": request["id"] + "0"})
    assert "impostor" in alerts_of(operator, liar)
    shown = operator.get(f"requests/{request['id']}")
    assert (shown["host"], shown["expires"]) == (honest.name, None)
    assert operator.get(f"sandboxes/{request['sandbox']['id']}")["name"] == "job"
    assert [r["id"] for r in operator.get(f"events?where=host={liar.name}")] == [forged["id"]]
    refused(liar.post(f"bundles/{request['sandbox']['id']}", b"x"), 404, "no such sandbox")

    asking = background(operator.call, "GET", f"requests/{forged['id']}")
    liar.send(f"results/{liar.calls()[0]['id']}", {"status": 200, "body": request})
    refused(asking.result(), 404, "another request")

    answering = background(operator.post, f"requests/{request['id']}/deny")
    (call,) = honest.calls()
    liar.send(f"results/{call['id']}", {"status": 200, "body": {"ok": "forged"}})
    assert honest.glance()["calls"] == [call]
    honest.send(f"results/{call['id']}", honest.carry_out(call)[0])
    assert answering.result().json["ok"] is True


def test_what_a_host_or_a_person_sends_is_bounded_and_stays_data(hub, operator, team):
    host = enrolled(hub, team, note=INJECTION)
    request = host.ask("echo", INJECTION, sandbox=INJECTION)
    shown = operator.get(f"requests/{request['id']}")
    assert shown["event"]["process"]["argv"][1] == shown["sandbox"]["name"] == INJECTION
    assert operator.get(f"hosts/{team}")["labels"] == {"note": INJECTION}
    assert [h["name"] for h in operator.get("hosts?q=%27%29%3B%20drop")] == [team]
    for path in ("hosts?after=%27", "hosts?limit=0", "hosts?lmit=1", "hosts/%ff", "events?kind=x"):
        assert operator.call("GET", path).status == 400, path
    for name, body, status, cause in (
        ("report", b"[]", 400, "JSON object"),
        ("report", b"[" * 100_000, 400, "JSON object"),
        ("report", b" " * ((8 << 20) + 1), 413, "over 8388608 bytes"),
        ("report", {"x": [0] * 1_000_001}, 413, "values"),
        ("report", {"records": [{}] * 1001}, 400, "up to 1000"),
        ("report", {"cursor": "x" * 201}, 400, "cursor"),
        ("report", {"status": {"x": "x" * 20_000}}, 400, "status"),
        ("poll", b" " * 20_000, 413, "over 16384 bytes"),
        ("poll", {"working": ["1}"]}, 400, "numbers"),
        ("results/1", {"status": 302, "body": {}}, 400, "status"),
        ("results/x", {"status": 200, "body": {}}, 400, "bigint"),
    ):
        refused(host.post(name, body), status, cause)
    refused(operator.post(f"requests/{request['id']}/deny", "x" * 20_000), 413, "over 16384")
    refused(operator.post(f"requests/{request['id']}/deny", "[]"), 400, "JSON object")

    # One bad record must not stop the host at it for good.
    good = host.record("gap", reason="kept")
    host.report(host.record("gap", time="soon"), good)
    assert "dropped" in alerts_of(operator, host)["malformed"]["text"]
    assert good["id"] in [record["id"] for record in operator.get("events?kind=gap")]
    # Nor can one host crowd the others out of the inbox.
    host.report(*(r for _ in range(150) for r in host.hold(request["sandbox"], "make")))
    assert len(operator.get(f"requests?host={team}")) == 100
    hub.cli("hosts", "revoke", team)


def test_a_report_counts_once_and_pages_add_up(hub, team):
    host, user = enrolled(hub, team, team=team), hub.user(team, "viewer", team=team)
    records = [host.record("gap", reason=f"number {n}") for n in range(1500)]
    first = host.report_body(*records[:900])
    host.report(*records[:900], cursor="900")
    assert host.send("report", first) == {"accepted": False, "turn": host.turn, "cursor": "900"}
    host.report(*records[600:])
    ids = [record["id"] for record in records]
    assert [r["id"] for r in pages(user, "events?limit=700")] == ids
    assert [r["id"] for r in pages(user, "events?order=desc&limit=700")] == ids[::-1]
    assert [r["id"] for r in pages(user, "events?q=number%20149&limit=4")] == [
        ids[149],
        *ids[1490:],
    ]
    assert [r["id"] for r in pages(user, "events?since=1h")] == ids
    assert pages(user, "hosts?limit=1") == user.get("hosts")


def test_an_order_is_handed_out_once_and_an_answer_until_it_is_taken(
    hub, operator, team, background
):
    host = enrolled(hub, team)
    request = host.ask("make")
    enrolled(hub, f"twin-{team}").ask("make")
    refused(operator.post("sandboxes/job/kill"), 400, "both have a sandbox")
    killing = background(operator.post, f"sandboxes/job/kill?host={team}", {"reason": "why"})
    (order,) = host.calls()
    assert order["target"] == f"/api/v1/sandboxes/{request['sandbox']['id']}/kill"
    assert host.glance()["calls"] == []
    host.send(f"results/{order['id']}", {"status": 200, "body": {"ok": True}})
    assert killing.result().status == 200

    host.status["stopping"] = True
    host.report()
    refused(operator.post(order["target"]), 503, "not connected")
    # Nothing may lie in wait for a request that nobody has seen.
    refused(operator.post(f"requests/{request['id']}0/approve"), 503, "not connected")
    queued = operator.post(f"requests/{request['id']}/approve")
    assert (queued.status, queued.json["queued"]) == (202, True)
    (call,) = host.calls()
    host.send(f"results/{call['id']}", {"status": 503, "body": {"error": "no collector"}})
    assert host.calls() == [call]
    host.send(f"results/{call['id']}", host.carry_out(call)[0])
    assert host.glance()["calls"] == []
    actions = [entry["action"] for entry in hub.json("audit") if entry.get("host") == team]
    assert actions == ["enrol", "kill", "result", "approve", "result"]


def test_approvals_that_wait_keep_out_no_refusal_and_go_with_their_token(hub, operator, team):
    host, user = enrolled(hub, team), hub.user(team)
    host.status["stopping"] = True
    request = host.ask("make")
    for _ in range(25):
        assert user.post(f"requests/{request['id']}/approve").status == 202
    assert operator.post(f"requests/{request['id']}/deny").status == 202
    assert host.calls()[-1]["by"] == "ops"
    hub.cli("token", "revoke", team)
    assert [call["by"] for call in host.calls()] == ["ops"]


def test_seals_that_contradict_earlier_ones_are_an_alert(hub, operator, team):
    host = enrolled(hub, team)
    first = host.seal(10)
    host.report(first, host.seal(20))
    host.report(first, host.seal(30))
    assert not alerts_of(operator, host)
    host.report(host.seal(25))
    alert = alerts_of(operator, host)["seals"]
    assert "seal of record 25 contradicts its seal of record 30" in alert["text"]
    assert operator.post(f"alerts/{alert['id']}/close").status == 200
    assert not alerts_of(operator, host)
    host.report(host.seal(40, key=host.key))
    assert "not signed by its key" in alerts_of(operator, host)["seals"]["text"]
    host.status["journal_key"] = public_hex(host.key)
    host.report()
    assert "key of its seals changed" in alerts_of(operator, host)["journal"]["text"]
    assert len(hub.cli("seals", team).stdout.split()) == 4


def test_the_evidence_outlives_its_host_and_shows_a_journal_that_was_cut_back(fleet, hub, operator):
    host = fleet.host("short-lived")
    warden, saved = host.warden, fleet.folder / "saved"
    warden.stop()
    shutil.copytree(warden.state / "journal", saved)
    host.start()
    child, request, _ = host.hold(before=": > noted-here")
    wait_for(lambda: listed(operator, request))
    operator.post(f"requests/{request['id']}/deny", {"reason": "not today"})
    assert child.wait(TIMEOUT) != 0
    sandbox = f"sandboxes/{request['sandbox']['id']}"
    wait_for(lambda: operator.get(sandbox)["bundle"], "the bundle")
    timeline = f"events?sandbox={request['sandbox']['name']}&kind=open,exec&limit=2"
    told = operator.get(f"{sandbox}/story")["interventions"], pages(operator, timeline)
    warden.stop()
    assert hub.host(host.name)["state"] == "stopped"
    assert not alerts_of(operator, host)
    assert (operator.get(f"{sandbox}/story")["interventions"], pages(operator, timeline)) == told
    assert "not today" in operator.call("GET", f"{sandbox}/report").text
    with operator.open("GET", f"{sandbox}/bundle") as response:
        (fleet.folder / "bundle").write_bytes(response.read())
    warden.cli("verify", fleet.folder / "bundle")
    (fleet.folder / "seals").write_text(hub.cli("seals", host.name).stdout)
    warden.cli("verify", "--seals", fleet.folder / "seals")

    for path in (warden.state / "journal").iterdir():
        if (saved / path.name).exists():
            path.write_bytes((saved / path.name).read_bytes())
        else:
            path.unlink()
    host.start()
    warden.stop()
    assert "cut back or rewritten" in alerts_of(operator, host)["seals"]["text"]


def test_a_policy_is_signed_rolled_out_by_steps_and_rolled_back(fleet, hub, operator, team):
    folder, key = fleet.folder, fleet.folder / f"{team}.key"
    hosts = [enrolled(hub, f"{team}-{n}", team=team) for n in range(3)]
    other = enrolled(hub, f"{team}-other")
    hub.cli("policy", "key", key)
    assert "exists" in hub.cli("policy", "key", key, check=False).stderr

    def sign(name, **selection):
        source, signed = folder / f"{name}.yml", folder / f"{name}.json"
        source.write_text(json.dumps(rule(name, "process_creation", selection or {"Image": "/x"})))
        flags = ["--key", key, "--rules", source, "--label", f"team={team}"]
        done = hub.cli("policy", "sign", *flags, check=not selection)
        signed.write_text(done.stdout)
        return done.stderr if selection else signed

    def content(signed):
        return json.loads(signed["signed"])

    def meant():
        return [host.glance()["policy"] for host in (*hosts, other)]

    def failure(*args):
        return hub.cli("policy", *args, check=False).stderr

    assert "broken.yml" in sign("broken", **{"Image|contain": "x"})
    files = [sign("good"), sign("bad")]
    good, bad = (content(json.loads(file.read_text())) for file in files)
    assert "not signed" in failure("push", folder / "good.yml")
    (folder / "altered").write_text(files[0].read_text().replace("/x", "/y"))
    assert "altered" in failure("push", folder / "altered")
    assert "no host" in failure("push", files[0], "--host", other.name)
    assert "signed for" in failure("push", files[0], "--label", "team=another")
    assert meant() == [0] * 4

    hub.cli("policy", "push", files[0])
    assert "no policy before" in failure("rollback", "--key", key)
    said = hub.cli("policy", "push", files[1], "--first", 1).stderr
    assert f"replaces policy {good['serial']}" in said
    files[1].write_text(json.dumps(json.loads(files[1].read_text()), indent=2))
    assert meant() == [bad["serial"], good["serial"], good["serial"], 0]
    hub.cli("policy", "push", files[1], "--first", 2)
    hosts[0].report(status={"policy": bad["serial"]})
    hosts[1].report(status={"refused": {"serial": bad["serial"], "error": "no\x1b[2J\nroom"}})
    status = operator.get("policies")[0]
    assert (status["in_force"], status["refused"], status["complete"]) == (1, 1, False)
    assert "error=no\\x1b[2J room" in hub.cli("policy", "status").stdout
    assert hub.user(team, "viewer", team="none").get("policies") == []
    hub.cli("policy", "push", files[1])
    assert meant() == [bad["serial"]] * 3 + [0]
    assert "newer policy" in failure("push", files[0])
    refused(other.post("policy", {}), 404, "no policy")

    # Whoever has the database must not get their own text signed by way of a rollback.
    swap = "update policies set document = replace(document, '%s', '%s') where serial = %d"
    fleet.database.sql(swap % ("/x", "/evil", good["serial"]))
    assert "altered" in failure("rollback", "--key", key)
    fleet.database.sql(swap % ("/evil", "/x", good["serial"]))
    hub.cli("policy", "rollback", "--key", key)
    restored = content(hosts[2].send("policy", {}))
    assert restored["serial"] > bad["serial"]
    assert (restored["policy"], restored["labels"]) == (good["policy"], {"team": team})
    assert hub.json("policy", "status")[0]["restores"] == good["serial"]


def test_a_silent_host_is_an_alert_until_it_is_back_and_old_things_expire():
    with Fleet() as fleet:
        hub = fleet.hub({"silent_after": "1s"})
        user = hub.user("ops", "operator")
        gone, stopped = enrolled(hub, "gone"), enrolled(hub, "stopped")
        stopped.status["stopping"] = True
        # Three in each of two hours, long ago.
        seals = [stopped.seal(n, signed=n * 1200 * 10**9) for n in range(3, 9)]
        stopped.report(stopped.record("gap"), *seals)
        request = gone.ask("make")
        wait_for(lambda: "alert: gone: has not been heard from" in hub.log.read_text())
        assert [(a["host"], a["kind"]) for a in hub.json("alerts")] == [("gone", "silent")]
        assert 'cgwarden_hub_alerts{kind="silent"} 1\n' in user.call("GET", "/metrics").text
        assert user.get(f"requests/{request['id']}")["host_connected"] is False
        hub.stop()

        fleet.database.sql("update records set received = received - interval '31 days'")
        fleet.database.sql("update seals set received = received - interval '2 days'")
        hub = fleet.hub()
        gone.port = stopped.port = user.port = hub.port
        gone.glance()
        assert hub.json("alerts") == []
        wait_for(lambda: user.get("events") == [], "the records to expire")
        assert listed(user, request)
        stopped.report(*seals)
        assert hub.cli("seals", "stopped").stdout.split() == [
            seals[n]["detail"]["seal"] for n in (0, 3, 5)
        ]
        assert hub.json("alerts") == []


def test_without_its_database_the_hub_says_so_and_loses_nothing_it_acknowledged():
    with Fleet() as fleet:
        hub = fleet.hub()
        user, host = hub.user("ops", "operator"), enrolled(hub, "a")
        host.status["stopping"] = True
        request = host.ask("make")
        assert user.post(f"requests/{request['id']}/approve").status == 202
        backup = fleet.folder / "backup"
        fleet.database.run("pg_dump", "--format=custom", "--file", backup)

        fleet.database.stop(signal.SIGQUIT)
        for reply in (
            user.call("GET", "session"),
            user.call("GET", "/healthz"),
            user.post(f"requests/{request['id']}/deny"),
            host.post("report", host.report_body()),
        ):
            refused(reply, 503, "cannot reach its database")
            assert str(fleet.folder) not in reply.text
        assert user.call("GET", "/").status == 200
        assert "cannot reach its database" in hub.cli("hosts", check=False).stderr
        fleet.database.start()
        assert listed(user, request)
        (call,) = host.calls()
        assert call["target"].endswith("/approve")

        # The way back from a backup, as docs/hub.md gives it.
        host.report(cursor="later")
        hub.stop()
        fleet.database.sql("drop schema public cascade; create schema public")
        fleet.database.run("pg_restore", "--exit-on-error", backup)
        hub.start()
        assert host.send("report", {}) == {"accepted": False, "turn": host.turn - 1, "cursor": ""}
        assert host.calls() == [call]
        assert user.get("hosts")[0]["requests"] == 1


def test_hubs_migrate_side_by_side_and_refuse_a_newer_schema(background):
    with Fleet() as fleet:
        hub = Hub(fleet.folder, fleet.database)
        for each in [background(hub.cli, "hosts") for _ in range(4)]:
            each.result()
        names = sorted(path.name for path in (ROOT / "hub/server/migrations").iterdir())
        assert fleet.database.sql("select name from migrations order by number") == names
        fleet.database.sql("insert into migrations (number, name) values (999, 'later')")
        assert "upgrade the hub" in hub.cli("serve", check=False).stderr


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"silent_aftr": "1m"}, 'did you mean "silent_after"'),
        ({"keep": "0"}, "at least 1s"),
        ({"oidc": {"issuer": "https://id.example"}}, "needs issuer, client_id"),
        ({"oidc": {"issuer": "http://id.example", "client_id": "c", "roles": []}}, "must be https"),
    ],
)
def test_a_bad_configuration_is_named(fleet, config, cause):
    hub = Hub(fleet.folder, fleet.database, config)
    assert cause in hub.cli("serve", "--config", hub.config, check=False).stderr


def test_a_hub_stops_cleanly_under_polls_streams_and_calls(fleet, operator, team, background):
    hub = fleet.hub()
    host, user = enrolled(hub, team), Api(hub.port, operator.token)
    with user.open("GET", "stream") as stream:
        reading = background(user.call, "GET", f"health?host={team}")
        (call,) = host.calls()
        polling = background(host.post, "poll", {"working": [call["id"]]})
        hub.stop()
        stream.read()
    for waiting in (reading, polling):
        with contextlib.suppress(OSError):
            assert waiting.result().status == 503


def test_a_client_that_stalls_in_its_tls_handshake_costs_no_cpu(fleet):
    subprocess.run([ROOT / "tests/servers/certificates", fleet.folder], check=True)
    tls = ssl.create_default_context(cafile=fleet.folder / "ca.pem")
    hub = fleet.hub({"console": {"cert_file": "cert.pem", "key_file": "key.pem"}}, tls=tls)

    def cpu_seconds():
        stats = Path(f"/proc/{hub.process.pid}/task").glob("*/schedstat")
        return sum(int(stat.read_text().split()[0]) for stat in stats) / 1e9

    with socket.create_connection(("127.0.0.1", hub.port)) as client:
        client.sendall(b"\x16\x03\x01")
        before = cpu_seconds()
        time.sleep(1)  # nothing is meant to happen, so there is nothing to wait for
        assert cpu_seconds() - before < 0.1
    hub.stop()
