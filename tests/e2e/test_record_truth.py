"""What events, bundles, sinks and run say happened is what happened."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from exporting import EVENTFUL_RULES, eventful_journal, lines, status
from harness import TIMEOUT, free_port, rule, wait_for
from receivers import HANG, Webhook
from test_export_formats import parse_cef


def in_each_format(warden, *flags):
    """For each selected record: its line for people, and its ECS, OCSF and CEF."""

    def printed(*format):
        return warden.cli("events", *flags, *format).stdout.splitlines()

    ecs, ocsf = (map(json.loads, printed("--format", name)) for name in ("ecs", "ocsf"))
    cef = (parse_cef(line)[1] for line in printed("--format", "cef"))
    return list(zip(printed(), ecs, ocsf, cef, strict=True))


def test_a_grant_is_told_from_one_approval_and_its_calls_name_who_gave_it(warden):
    records = eventful_journal().give(warden).records
    approval = next(record for record in records if record.get("op") == "approve")
    ((line, ecs, _, cef),) = in_each_format(warden, "--where", "op=approve")
    assert "with a grant (action, for 10m)" in line and "for 10m" in ecs["message"]
    assert cef["cgwardenDuration"] == "10m"
    once = approval | {"scope": "rule", "duration": "once"}
    assert "grant" not in warden.cli("events", "-", input=lines([once])).stdout

    held, granted = in_each_format(warden, "--kind", "exec", "--where", "process.argv=touch asked")
    assert "granted" not in held[0]
    line, ecs, ocsf, cef = granted
    by, request = approval["by"], approval["request"]
    assert f"(granted by {by} in {request})" in line
    assert by in ecs["related"]["user"] and ecs["cgwarden"]["grant"] == {
        "request": request,
        "by": by,
    }
    assert ocsf["authorizations"][0]["policy"] == {"uid": request, "name": f"Granted by {by}"}
    assert (cef["cgwardenGrantedBy"], cef["cgwardenGrantRequest"]) == (by, request)


def test_a_write_that_was_questioned_afterwards_is_not_shown_as_stopped(warden):
    late = rule("late", "file_event", {"TargetFilename|endswith": "/written"}, "pause")
    warden.daemon("--no-default-rules", "--rules", warden.rules(late, *EVENTFUL_RULES))
    profile = warden.rules({"extends": "standard", "gate": ["exec"]})
    script = "/bin/rm refused; echo x > written; read _"
    job = warden.start("sh", "-c", script, flags=["--profile", profile], stdin=subprocess.PIPE)
    request = warden.request()
    warden.cli("deny", request["id"])
    warden.cli("kill", request["event"]["sandbox"]["id"])
    job.wait(TIMEOUT)
    assert (warden.work / "written").exists()
    warden.control("sync")

    refused, written = in_each_format(warden, "--findings")
    line, ecs, ocsf, cef = written
    assert line.endswith("(it had already happened)") and "already" not in refused[0]
    assert (ecs["event"]["outcome"], "denied" in ecs["event"]["type"]) == ("success", False)
    assert (ocsf["action_id"], cef["outcome"]) == (3, "ok")  # Observed
    assert "not held" in cef["msg"]
    assert ("denied" in refused[1]["event"]["type"], refused[2]["action_id"]) == (True, 2)
    for flags in ([], ["--kind", "approval"], ["--tree", "--kind", "approval"]):
        printed = warden.cli("events", *flags).stdout.splitlines()
        (answer,) = (line for line in printed if f"deny {request['id']}" in line)
        assert "happened; the sandbox was suspended afterwards" in answer
    assert "(did not run)" in warden.cli("events", "--tree", "--findings").stdout


def test_a_mark_made_after_the_end_stays_with_its_sandbox(warden):
    sink = warden.folder / "sink.json"
    warden.configure({"exporters": [{"type": "file", "path": str(sink), "select": "approvals"}]})
    flags = ["--name", "gone", "--rules", warden.rules(*EVENTFUL_RULES)]
    warden.run("/bin/rm", "refused", flags=flags, check=False)
    finding = warden.events("--findings")[0]
    warden.cli("annotate", finding["id"], "false")
    wait_for(lambda: not warden.helpers(), "the collector to end")
    warden.cli("export")
    warden.cli("bundle", "gone", "-o", "gone.cgb")
    for source in ([], ["gone.cgb"], [sink]):
        (mark,) = warden.json("events", *source, "--sandbox", "gone", "--where", "op=annotate")
        assert (mark["ref"], mark["justified"]) == (finding["id"], False)
    assert warden.cli("replay", "--diff").stdout == ""


def test_the_collectors_start_stop_and_downtime_are_plain(warden):
    eventful_journal().give(warden)
    first, stop, _, after_kill, _ = in_each_format(warden, "--kind", "config")
    for (line, ecs, ocsf, cef), op in ((first, "start"), (after_kill, "start"), (stop, "stop")):
        assert all(
            f"collector {op}" in t for t in (line, ecs["message"], ocsf["message"], cef["msg"])
        )
        assert (ecs["event"]["action"], cef["cat"]) == (f"config-{op}", f"config-{op}")
        assert ocsf["activity_name"] == op.title()
        assert {"start": "start", "stop": "end"}[op] in ecs["event"]["type"]
    line, ecs, ocsf, cef = after_kill
    assert all("recorded no stop" in t for t in (line, cef["reason"], ocsf["status_detail"]))
    assert ecs["cgwarden"]["detail"]["down_from"] < ecs["@timestamp"]
    assert (first[2]["severity"], ocsf["severity"]) == ("Informational", "Medium")


def test_a_start_names_the_person_behind_sudo(warden):
    sudo = {"SUDO_USER": "nobody", "SUDO_UID": "65534", "SUDO_GID": "65534"}
    warden.run("true", env=warden.env | sudo)
    ((line, ecs, ocsf, cef),) = in_each_format(warden, "--kind", "sandbox", "--where", "op=start")
    assert "nobody" in line and "nobody" in ecs["related"]["user"]
    assert ocsf["unmapped"]["sandbox"]["started_by"] == cef["cgwardenStartedBy"] == "nobody"


def test_lag_counts_only_what_the_sink_selects(warden):
    dead = {"type": "webhook", "url": f"http://127.0.0.1:{free_port()}", "select": "findings"}
    journal = eventful_journal().give(warden, dead)
    waiting = sum("findings" in record for record in journal.records)
    assert status(warden)["lag"] == waiting < len(journal.ids) / 5
    done = warden.cli("export", "--patience", "200ms", check=False)
    assert f"is {waiting} records behind" in done.stderr
    warden.configure({})  # doctor and the console read only the state folder
    assert f"lag {waiting}," in warden.cli("doctor", check=False).stdout


@pytest.mark.parametrize("collector", ["its own", "the daemon"])
def test_run_says_when_records_are_undelivered(warden, collector):
    port = free_port()
    sink = {"type": "webhook", "url": f"http://127.0.0.1:{port}", "name": "siem"}
    warden.configure({"exporters": [sink]})
    if collector == "the daemon":
        warden.daemon()
        wait_for(lambda: "last_error" in status(warden), "the sink to fail")
    said = warden.run("true").stderr
    assert "sink siem has" in said and "undelivered records: cannot connect" in said
    with Webhook(port):
        warden.cli("export")
        assert warden.run("true").stderr == ""


def test_run_says_so_of_a_sink_that_hangs_but_not_of_one_that_was_removed(warden):
    with Webhook() as receiver:
        receiver.fault = lambda _: HANG
        warden.configure({"exporters": [receiver.sink(warden, timeout="10m")]})
        assert "undelivered records: it gives no answer" in warden.run("true").stderr
    warden.configure({})
    assert warden.run("true").stderr == ""


def test_a_tree_forgets_the_sandboxes_that_have_ended(warden):
    def peak(sandboxes):
        records = []
        for number in range(sandboxes):
            box = {"sandbox": {"id": f"s{number}"}}
            process = {"pid": 2, "argv": ["sh", "x" * 2000], "parent": {"pid": 1}}
            records += [
                box | {"kind": "exec", "process": process},
                box | {"kind": "sandbox", "op": "end"},
            ]
        (warden.work / "many.json").write_text(lines(records))
        env = warden.env | {"ASAN_OPTIONS": "quarantine_size_mb=1"}
        tree = warden.spawn(warden.argv("events", "many.json", "--tree"), env=env)
        for _ in range(2 * sandboxes - 200):  # the rest does not fit the pipe, so it still runs
            assert tree.stdout.readline()
        return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{tree.pid}/status").read_text())[1])

    assert peak(10000) < peak(500) + 10000  # the lines alone are 20,000 kB
