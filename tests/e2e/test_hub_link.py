"""A host's link to the hub, with real collectors, real hubs and PostgreSQL."""

import json
import signal
import ssl
import subprocess
from pathlib import Path

import pytest
from console_client import HOSTILE, RULES
from faults import disk_fill, disk_free, journal_back_up, small_disk
from fleet import Fleet, Host
from harness import ROOT, TIMEOUT, free_port, wait_for


@pytest.fixture(scope="module")
def fleet():
    with Fleet() as made:
        made.hub()
        made.hub()
        yield made


@pytest.fixture(scope="module")
def network(fleet):
    return fleet.balancer()


@pytest.fixture(scope="module")
def host(fleet, network):
    return fleet.host("build-1", {"team": "build"}, via=network)


@pytest.fixture(scope="module")
def operator(fleet):
    return fleet.hubs[0].user("operator", "operator")


def listed(api, request):
    """Waits until the hub's inbox has the request, and returns it as the hub shows it."""

    def found():
        return [row for row in api.get("requests") if row["id"] == request["id"]]

    return wait_for(found, "the request to reach the hub")[0]


def bundle_of(api, sandbox, path):
    def saved():
        with api.open("GET", f"sandboxes/{sandbox}/bundle") as response:
            return response.status == 200 and path.write_bytes(response.read())

    wait_for(saved, "the bundle")
    return path


def test_two_people_answer_at_two_hubs_and_the_collector_counts(fleet, host):
    first, second = (hub.user(f"person-{n}") for n, hub in enumerate(fleet.hubs))
    child, request, made = host.hold(flags=host.profile(approvers={"high": 2}))
    shown = listed(first, request)
    assert (shown["host"], shown["needed"]) == ("build-1", 2)
    approve = f"requests/{request['id']}/approve"
    assert first.post(approve, {"reason": "looks right"}).status in (200, 202)
    wait_for(lambda: listed(second, request)["approvers"] == ["person-0"], "the vote to be shown")
    assert first.post(approve).status in (403, 202) and not made.exists()
    assert second.post(approve).status in (200, 202)
    assert child.wait(TIMEOUT) == 0 and made.exists()
    (answer,) = host.answers(request)
    assert (answer["by"], answer["approvers"]) == ("person-1", ["person-0", "person-1"])
    wait_for(lambda: not first.get("requests"), "the inbox to empty")


def test_an_answer_on_the_host_closes_the_request_on_the_hub(host, operator):
    child, request, _ = host.hold()
    listed(operator, request)
    host.warden.cli("deny", request["id"])
    wait_for(lambda: not operator.get("requests"), "the inbox to empty")
    late = operator.post(f"requests/{request['id']}/approve")
    assert (late.status, late.json["answer"], late.json["by"]) == (409, "deny", "root")
    assert child.wait(TIMEOUT) != 0


def test_a_timeline_and_orders_are_relayed_but_files_are_not(host, operator):
    child, request, _ = host.hold(before="echo x >noted-here")
    sandbox = listed(operator, request)["sandbox"]["id"]
    assert "noted-here" in json.dumps(operator.get(f"sandboxes/{sandbox}/story"))
    assert operator.post(f"sandboxes/{sandbox}/undo").status in (403, 404)
    assert operator.post(f"sandboxes/{sandbox}/kill", {"reason": "enough"}).status == 200
    assert child.wait(TIMEOUT) != 0
    (kill,) = host.warden.events("--sandbox", sandbox, "--where", "op=kill")
    assert (kill["by"], kill["reason"]) == ("operator", "enough")


def test_a_hub_that_was_taken_over_reaches_no_other_route(fleet, host):
    """Calls are written straight into the database, past the hub's own checks."""
    child, request, made = host.hold()
    sandbox = request["sandbox"]["id"]
    calls = [
        ("order", f"sandboxes/{sandbox}/undo", "operator"),
        ("read", f"sandboxes/{sandbox}/diff", "operator"),
        ("order", "reload", "operator"),
        ("answer", f"requests/{request['id']}/approve", "viewer"),
    ]
    for kind, target, role in calls:
        values = f"id, '{kind}', '/api/v1/{target}', '', 'intruder', '{role}', null"
        (call,) = fleet.database.sql(f"select add_call({values}) from hosts where name = 'build-1'")
        result = f"select status from calls where id = {call} and status is not null"
        assert wait_for(lambda query=result: fleet.database.sql(query), "a result") == ["403"]
    assert not made.exists()
    host.refuse_all()


@pytest.mark.parametrize(
    "arguments",
    [
        pytest.param([HOSTILE, b"\xff\xfe not UTF-8 \\u0000"], id="hostile"),
        pytest.param([""] * 60000, id="many", marks=pytest.mark.full),
        pytest.param(["\x01" * 100000], id="long", marks=pytest.mark.full),
    ],
)
def test_no_command_line_blocks_the_link(fleet, host, operator, arguments):
    held = [host.hold(*arguments) for _ in range(4)]
    for child, request, _ in held:
        assert listed(operator, request)["event"]["process"]["argv"][0] == "touch"
        operator.post(f"requests/{request['id']}/deny")
        assert child.wait(TIMEOUT) != 0
    assert not fleet.hubs[0].json("alerts")


@pytest.mark.full
def test_an_outage_holds_the_call_and_loses_nothing(host, network, operator):
    child, request, made = host.hold()
    listed(operator, request)
    network.cut()
    wait_for(lambda: "connected as" not in hub_check(host)["detail"], "doctor to notice")
    assert not hub_check(host)["ok"]
    host.warden.run("touch", "noted-in-the-outage", flags=["--name", "unseen"])
    host.restart(signal.SIGKILL)
    assert operator.post(f"requests/{request['id']}/approve").status == 202
    assert not made.exists()
    network.mend()
    assert child.wait(TIMEOUT) == 0 and made.exists()

    def findings():
        rows = operator.get("sandboxes?all=true")
        return [row["findings"] for row in rows if row["name"] == "unseen" and row.get("ended")]

    assert wait_for(findings, "the sandbox that ran meanwhile") == [1]
    wait_for(lambda: hub_check(host)["ok"], "doctor to be content")


def hub_check(host):
    checks = host.warden.json("doctor", check=False)
    return next(row for row in checks if row["check"] == "hub")


@pytest.mark.full
def test_a_database_from_a_backup_is_filled_up_again(fleet, host, operator):
    dump = fleet.folder / "hub.dump"
    fleet.database.run("pg_dump", "--format=custom", "--file", dump)
    child, request, _ = host.hold()
    listed(operator, request)
    for hub in fleet.hubs:
        hub.stop()
    fleet.database.run("pg_restore", "--clean", "--single-transaction", dump)
    assert fleet.database.sql(f"select id from records where id = '{request['id']}'") == []
    for hub in fleet.hubs:
        hub.start()
    listed(operator, request)
    operator.post(f"requests/{request['id']}/approve")
    assert child.wait(TIMEOUT) == 0
    assert fleet.database.sql(f"select kind from records where id = '{request['id']}'") == ["exec"]
    assert not fleet.hubs[0].json("alerts")


def test_a_host_that_stops_leaves_its_evidence_and_its_seals(fleet, operator, tmp_path):
    network, hub = fleet.balancer(), fleet.hubs[0]
    brief = fleet.host("brief", via=network)
    network.cut()
    child, request, _ = brief.hold()
    brief.warden.cli("deny", request["id"])
    child.wait(TIMEOUT)
    network.mend()
    brief.warden.stop()
    assert hub.host("brief")["state"] == "stopped"

    bundle = bundle_of(operator, request["sandbox"]["id"], tmp_path / "evidence.cgb")
    seals = tmp_path / "seals"
    seals.write_text(hub.cli("seals", "brief").stdout)
    assert seals.read_text()
    brief.warden.cli("verify", "--seals", seals)
    (tmp_path / "host.pub").write_text(hub.host("brief")["key"] + "\n")
    brief.warden.cli("verify", bundle, "--key", tmp_path / "host.pub")
    assert request["id"] in brief.warden.cli("events", bundle, "--json").stdout


@pytest.mark.full
def test_a_proxy_that_takes_little_gets_smaller_reports(fleet, operator):
    network = fleet.balancer()
    narrow = fleet.host("narrow", via=network)
    network.cut()
    narrow.warden.run("sh", "-c", "for n in $(seq 600); do : >noted-$n; done")
    child, request, _ = narrow.hold(before="for n in $(seq 600); do : >plain-$n; done")
    network.body_max = 100_000
    network.mend()
    narrow.said("must take bodies of 16 MiB")
    listed(operator, request)
    noted = "select count(*) from records where body #>> '{file,path}' like '%/narrow/%/noted-%'"
    wait_for(lambda: fleet.database.sql(noted) == ["600"], "all the findings")

    too_much = operator.call("GET", f"events?sandbox={request['sandbox']['id']}&limit=1000")
    assert too_much.status == 413 and "ask for less" in too_much.text
    operator.post(f"requests/{request['id']}/deny")
    assert child.wait(TIMEOUT) != 0
    narrow.warden.stop()


@pytest.mark.full
def test_a_journal_that_was_cut_back_raises_an_alert(fleet):
    hub, rewound = fleet.hubs[0], fleet.host("rewound")
    rewound.warden.stop()
    restore = journal_back_up(rewound.warden)
    rewound.start()
    rewound.warden.run("sh", "-c", "for n in 1 2 3 4 5 6 7 8; do /bin/true; done")
    rewound.warden.stop()
    assert hub.host("rewound")["alerts"] == []
    restore()
    rewound.start()
    rewound.warden.stop()
    assert hub.host("rewound")["alerts"] == ["seals"]


@pytest.mark.full
def test_on_a_full_disk_an_approval_waits_and_a_kill_gets_through(fleet, operator):
    warden = fleet.warden("cramped")
    with small_disk(warden.state / "journal"):
        cramped = Host(warden, "cramped", fleet.hubs[0].url, fleet.hubs[0].invite())
        (child, request, made), (victim, doomed, _) = cramped.hold(), cramped.hold()
        listed(operator, request)
        listed(operator, doomed)
        disk_fill(warden)
        assert operator.post(f"requests/{request['id']}/approve").status == 202
        operator.post(f"sandboxes/{doomed['sandbox']['id']}/kill")
        assert victim.wait(TIMEOUT) != 0 and not made.exists()
        disk_free(warden)
        assert child.wait(TIMEOUT) == 0 and made.exists()
        warden.stop()


def test_a_used_invitation_and_a_revoked_host_are_refused_with_the_cause(fleet, operator):
    hub = fleet.hubs[0]
    invitation = hub.invite()
    first = Host(fleet.warden("first"), "twin", hub.url, invitation)
    first.said("connected as twin")
    second = Host(fleet.warden("second"), "twin", hub.url, invitation)
    second.said("this invitation has been used")
    assert "has been used" in hub_check(second)["detail"]

    # A new invitation is picked up by itself, and the first host no longer needs its own.
    (second.warden.folder / "hub.invite").write_text(hub.invite())
    second.said("connected as twin-")
    second.warden.stop()
    (first.warden.folder / "hub.invite").unlink()
    first.restart()
    child, request, made = first.hold()
    listed(operator, request)

    hub.cli("hosts", "revoke", "twin")
    first.said("this host has been revoked")
    assert operator.post(f"requests/{request['id']}/approve").status >= 400 and not made.exists()
    first.warden.cli("approve", request["id"])
    assert child.wait(TIMEOUT) == 0
    first.warden.stop()


def test_the_link_is_tls_from_the_unprivileged_service(fleet, tmp_path):
    subprocess.run([ROOT / "tests/servers/certificates", tmp_path], check=True)
    files = {"cert_file": str(tmp_path / "cert.pem"), "key_file": str(tmp_path / "key.pem")}
    hub = fleet.hub({"console": files}, tls=ssl.create_default_context(cafile=tmp_path / "ca.pem"))
    fleet.hubs.remove(hub)
    warden = fleet.warden("distant")
    (warden.folder / "hub.invite").write_text(hub.invite())
    link = {"url": hub.url, "name": "distant", "invite_file": "hub.invite"}
    # It has no console and no sinks, so the service runs for the link alone.
    warden.configure({"hub": link, "rules": [str(warden.rules(*RULES))]})
    warden.daemon("--no-default-rules")
    wait_for(lambda: "authority in ca_file" in warden.log.read_text(), "a refused certificate")
    assert not hub.host("distant")

    config = json.loads(warden.config.read_text())
    warden.configure({**config, "hub": {**link, "ca_file": str(tmp_path / "ca.pem")}})
    warden.cli("reload")
    child = warden.start("touch", "held-far-away")
    approver = hub.user("over-tls")
    request = listed(approver, warden.request())
    assert owners_of_connections_to(hub.port, warden) - {0}
    assert 0 not in owners_of_connections_to(hub.port, warden)
    approver.post(f"requests/{request['id']}/approve")
    assert child.wait(TIMEOUT) == 0
    warden.stop()


def owners_of_connections_to(port, warden):
    """The user ids of those connections which one of the host's processes holds."""
    held = set()
    for pid in warden.helpers():
        held |= {str(fd.resolve().name) for fd in Path(f"/proc/{pid}/fd").iterdir()}
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    return {int(r[7]) for r in rows if r[2].endswith(f":{port:04X}") and f"socket:[{r[9]}]" in held}


@pytest.mark.parametrize(
    "section, cause",
    [
        ({"url": "http://hub.invalid"}, "http is only for loopback"),
        ({"url": None}, "give its address"),
        ({"invite_file": None}, "cgwarden-hub invite"),
        ({"invite_file": "missing"}, "missing"),
        ({"name": "two words"}, "letters, digits"),
        ({"policy_key_file": "hub.invite"}, "hub.invite"),
        ({"verify": False}, '"verify"'),
    ],
)
def test_a_mistake_in_the_section_starts_no_collector(warden, section, cause):
    (warden.folder / "hub.invite").write_text("cgi_unused")
    link = {"url": f"http://127.0.0.1:{free_port()}", "invite_file": "hub.invite", **section}
    warden.configure({"hub": {key: value for key, value in link.items() if value is not None}})
    done = warden.cli("daemon", check=False)
    assert done.returncode == 1 and cause in done.stderr
