"""Cursors, selection and configuration, on the file sink; and syslog, on rsyslog."""

import json
import re
import shutil

import pytest
from exporting import Server, first_error, opens_job, set_aside, small_journal, status
from harness import TIMEOUT, free_port, json_lines, wait_for

FILE = {"type": "file", "path": "out/events.jsonl"}


def written(warden, name="events.jsonl"):
    file = warden.folder / "out" / name
    return json_lines(file.read_text()) if file.exists() else []


def cursor_file(warden):
    (file,) = (warden.state / "exporters").glob("*.cursor")
    return file


@pytest.mark.parametrize("format", ["native", "ocsf", "ecs", "cef"])
def test_a_sink_gets_the_bytes_that_events_prints(warden, format):
    small_journal().give(warden, FILE | {"format": format})
    warden.cli("export")
    printed = warden.cli("events", "--format", format, text=False).stdout
    assert (warden.folder / FILE["path"]).read_bytes() == printed != b""


@pytest.mark.parametrize(
    ("select", "wanted"),
    [
        ("findings", lambda r: "findings" in r),
        ("approvals", lambda r: False),
        ({"kinds": ["exec", "exit"]}, lambda r: r["kind"] in ("exec", "exit")),
        ({"min_level": "high"}, lambda r: "findings" in r),
        ({"min_level": "critical"}, lambda r: False),
        ({"kinds": ["open"], "min_level": "low"}, lambda r: False),
        (["findings", {"kinds": "sandbox"}], lambda r: "findings" in r or r["kind"] == "sandbox"),
        ("brief", lambda r: r.get("file", {}).get("access") != "read"),
        (
            {"where": ["file.path=*/file-1?", "sandbox.name!=other"]},
            lambda r: re.search(r"/file-1.$", r.get("file", {}).get("path", "")),
        ),
        (
            ["findings", {"brief": True, "kinds": "open", "where": "process.exe=*python*"}],
            lambda r: "findings" in r or r.get("file", {}).get("access") == "write",
        ),
    ],
)
def test_select(warden, select, wanted):
    journal = small_journal().give(warden, FILE | {"select": select, "describe_once": False})
    warden.cli("export")
    assert written(warden) == [record for record in journal.records if wanted(record)]
    assert status(warden)["lag"] == 0


def test_the_file_rotates_between_records(warden):
    journal = small_journal().give(warden, FILE | {"max_size": "50kB", "keep": 100})
    warden.cli("export")
    count = len(list((warden.folder / "out").iterdir()))
    names = [f"events.jsonl.{n}" for n in range(count - 1, 0, -1)] + ["events.jsonl"]
    assert count > 3
    assert [record for name in names for record in written(warden, name)] == journal.records
    for name in names:
        size = (warden.folder / "out" / name).stat().st_size
        assert size <= 50000 or len(written(warden, name)) == 1
    journal.give(warden, {**FILE, "path": "few/log", "max_size": "50kB", "keep": 2})
    warden.cli("export")
    assert sorted(f.name for f in (warden.folder / "few").iterdir()) == ["log", "log.1", "log.2"]


@pytest.mark.parametrize(("before", "kept"), [('{"id":"torn', ""), ("a note", "a note\n")])
def test_a_torn_line_is_removed_and_foreign_text_is_kept(warden, before, kept):
    journal = small_journal().give(warden, FILE)
    file = warden.folder / FILE["path"]
    file.parent.mkdir()
    file.write_text("first\n" + before)
    warden.cli("export")
    assert file.read_text() == "first\n" + kept + journal.text


def test_a_full_disk_is_an_error_and_loses_nothing(warden):
    small_journal().give(warden, {"type": "file", "path": "/dev/full"})
    assert "No space left on device" in first_error(warden)[0]
    done = warden.cli("export", "--patience", "200ms", check=False)
    assert done.returncode == 1
    assert "records behind: cannot write /dev/full" in done.stderr


def test_a_cursor_outlasts_edits_and_can_be_moved(warden):
    journal = small_journal().give(warden, FILE)
    warden.cli("export")
    other = {"type": "file", "path": "out/other", "name": "other"}
    journal.give(warden, other, FILE | {"keep": 9})
    warden.cli("export")
    assert written(warden) == written(warden, "other") == journal.records
    warden.cli("export", "--sink", "other", "--from", journal.records[-2]["seq"])
    assert written(warden, "other") == journal.records + journal.records[-2:]
    assert written(warden) == journal.records
    assert "othr" in warden.cli("export", "--sink", "othr", check=False).stderr
    journal.give(warden, {"type": "file", "path": "out/late"})
    warden.cli("export", "--from", "end")
    assert written(warden, "late") == []


def test_stored_names_and_cursors_stay_readable(warden):
    journal = small_journal().give(warden, {"type": "kafka", "brokers": "localhost:1"})
    assert status(warden)["name"] == "kafka-06274035"
    journal.give(warden, FILE | {"name": "old"})
    (warden.state / "exporters").mkdir()
    stored = {"version": 1, "seq": 10, "id": journal.ids[9], "delivered": 10, "new_member": []}
    (warden.state / "exporters/old.cursor").write_text(json.dumps(stored))
    warden.cli("export")
    assert written(warden) == journal.records[10:]


@pytest.mark.parametrize(
    ("cursor", "said"),
    [
        ('{"version":1,"se', "is damaged"),
        ('{"version":1,"seq":5,"id":"0123456789abcdef-5"}', "not the one"),
        ('{"version":1,"seq":999999999}', "not the one"),
    ],
)
def test_a_cursor_that_cannot_be_right_sends_everything(warden, cursor, said):
    journal = small_journal().give(warden, FILE)
    warden.cli("export", "--from", "end")
    cursor_file(warden).write_text(cursor)
    assert said in warden.cli("export").stderr
    assert written(warden) == journal.records


def test_a_cursor_of_a_later_release_is_left_alone(warden):
    small_journal().give(warden, FILE)
    warden.cli("export", "--from", "end")
    cursor_file(warden).write_text('{"version":2}')
    done = warden.cli("export", "--patience", "200ms", check=False)
    assert done.returncode == 1
    assert "from a later cgwarden" in done.stderr
    assert cursor_file(warden).read_text() == '{"version":2}'


def test_exports_beside_a_collector_repeat_nothing(warden):
    warden.configure({"exporters": [FILE], "collector": {"heartbeat": "1s"}})
    warden.daemon()
    run = warden.start(*opens_job(warden, 20000))
    exports = [warden.spawn(warden.argv("export")) for _ in range(3)]
    assert [process.wait(TIMEOUT) for process in (run, *exports)] == [0] * 4
    wait_for(lambda: '"op":"alive"' in (warden.folder / FILE["path"]).read_text(), "a heartbeat")
    assert "another process" in warden.cli("export", "--from", "start", check=False).stderr
    warden.stop()
    assert written(warden) == warden.events()
    assert "seal" in {record.get("op") for record in written(warden)}


def test_a_run_without_a_collector_exports_too(warden):
    warden.configure({"exporters": [FILE]})
    warden.run("true")
    wait_for(lambda: not warden.helpers(), "the collector to end")
    assert written(warden) == warden.events() != []


def test_a_sink_that_retention_overtook_gets_a_gap(warden):
    sinks = {"exporters": [FILE | {"select": {"kinds": ["exec"]}}]}
    for word in ("sent", "missed", "kept"):
        warden.configure(sinks if word == "sent" else {})
        warden.daemon()
        warden.run("true", word)
        warden.stop()
    warden.configure(sinks)
    cursor = cursor_file(warden).read_text()
    for segment in sorted((warden.state / "journal").glob("*.cgj"))[:-1]:
        segment.unlink()
    warden.cli("export")
    sent, gap, kept = written(warden)
    assert [record["process"]["argv"][1] for record in (sent, kept)] == ["sent", "kept"]
    assert (gap["kind"], gap["op"]) == ("gap", "expired")
    assert gap["count"] == warden.events()[0]["seq"] - json.loads(cursor)["seq"] - 1 > 0
    cursor_file(warden).write_text(cursor)
    warden.cli("export")
    assert written(warden) == [sent, gap, kept, gap, kept]


@pytest.mark.parametrize(
    ("sink", "said"),
    [
        ("{type: kafak}", 'did you mean "kafka"'),
        ("{path: x}", 'needs "type"'),
        ("{type: kafka, broker: x}", 'did you mean "brokers"'),
        ("{type: kafka}", 'needs "brokers"'),
        ("{type: kafka, brokers: x, topic: a/b}", "topic"),
        ("{type: kafka, brokers: x, properties: {lingre.ms: 1}}", "lingre.ms"),
        ("{type: kafka, brokers: x, properties: {sasl.password_env: UNSET}}", "UNSET is not set"),
        ("{type: file, path: x, format: ocfs}", 'did you mean "ocsf"'),
        ("{type: file, path: x, format: slack}", "slack"),
        ("{type: file, path: x, select: finding}", 'did you mean "findings"'),
        ("{type: file, path: x, select: {kinds: [exce]}}", 'did you mean "exec"'),
        ("{type: file, path: x, select: {min_levle: low}}", 'did you mean "min_level"'),
        ("{type: file, path: x, select: {where: [file.pth=x]}}", 'did you mean "file.path"'),
        ("{type: file, path: x, select: {where: []}}", "is empty"),
        ("{type: syslog, url: 'tcp://localhost', framing: newlines}", 'did you mean "newline"'),
        ("{type: file, path: x, name: ../x}", "name"),
        ("{type: file, path: first}", "two exporters"),
        ("{type: opensearch, url: 'http://localhost', format: cef}", "JSON"),
        ("{type: opensearch, url: 'http://localhost', index: Big}", "lower-case"),
        ("{type: splunk, url: 'https://localhost'}", "token_file"),
        ("{type: splunk, url: 'https://localhost', token_file: none}", "No such file"),
        ("{type: syslog, url: 'localhost:514'}", "tls://"),
        ("{type: webhook, url: 'file:///x'}", "https://"),
        ("{type: otlp, url: 'https://localhost', ca_file: none}", "No such file"),
        ("{type: otlp, url: 'https://localhost', timeout: never}", "timeout"),
    ],
)
def test_a_bad_sink_is_one_line_with_its_place(warden, sink, said):
    warden.configure(f"exporters:\n  - {{type: file, path: first}}\n  - {sink}\n")
    done = warden.cli("export", check=False)
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert f"{warden.config}:3: " in line
    assert said in line


def test_nothing_to_export_from_or_to_is_said(warden):
    assert "no exporters are configured" in warden.cli("export", check=False).stderr
    small_journal().give(warden, FILE)
    shutil.rmtree(warden.state)
    done = warden.cli("export", check=False)
    assert done.returncode == 1
    assert str(warden.state) in done.stderr


@pytest.fixture
def rsyslog():
    with Server("rsyslog") as server:
        yield server


def syslog_sink(rsyslog, scheme, **settings):
    host = "localhost" if scheme == "tls" else "127.0.0.1"
    return {"type": "syslog", "url": f"{scheme}://{host}:{rsyslog[scheme]}", **settings}


def received(rsyslog, scheme, count):
    """Each message as rsyslog parsed it: priority, time, host, program, msgid and text."""
    file = rsyslog.folder / f"{scheme}.log"
    wait_for(lambda: file.exists() and file.read_bytes().count(b"\n") >= count, "the messages")
    return [line.split(" ", 5) for line in file.read_text().split("\n")[:-1]]


@pytest.mark.parametrize("scheme", ["udp", "tcp", "tls"])
def test_syslog_keeps_one_record_one_message(warden, rsyslog, scheme):
    journal = small_journal().give(warden, syslog_sink(rsyslog, scheme, ca_file=rsyslog["ca"]))
    assert "too large, so it and others like it are cut" in warden.cli("export").stderr
    messages = {json.loads(m[5])["id"]: m for m in received(rsyslog, scheme, len(journal.ids))}
    assert sorted(messages) == sorted(journal.ids)
    for record in journal.records:
        priority, time, host, program, kind, text = messages[record["id"]]
        assert (host, program, kind) == (record["host"], "cgwarden", record["kind"])
        assert time == record["time"][:26] + "Z"
        assert priority == ("local0.err" if "findings" in record else "local0.info")
        if record["id"] in journal.long_ids:
            assert json.loads(text)["truncated"] == ["process.argv"]
            assert json.loads(text).get("findings") == record.get("findings")
        else:
            assert json.loads(text) == record
    assert not set_aside(warden)


def test_syslog_frames_by_newline_for_a_receiver_that_knows_no_other_way(warden, rsyslog):
    sink = {"type": "syslog", "url": f"tcp://127.0.0.1:{rsyslog['lines']}", "framing": "newline"}
    journal = small_journal().give(warden, sink)
    warden.cli("export")
    messages = received(rsyslog, "lines", len(journal.ids))
    assert sorted(json.loads(message[5])["id"] for message in messages) == sorted(journal.ids)


def test_syslog_verifies_the_certificate_and_carries_cef(warden, rsyslog):
    sink = syslog_sink(rsyslog, "tls", format="cef", select="findings")
    journal = small_journal().give(warden, sink)
    assert "certificate" in first_error(warden)[0]
    journal.give(warden, sink | {"verify": False})
    warden.cli("export")
    ids = [re.search(r" externalId=(\S+)", m[5])[1] for m in received(rsyslog, "tls", 2)]
    assert ids == [record["id"] for record in journal.records if "findings" in record]


def test_syslog_reconnects_to_a_restarted_receiver_without_loss(warden, rsyslog):
    warden.configure({"exporters": [syslog_sink(rsyslog, "tcp", select={"kinds": ["exec"]})]})
    warden.daemon()
    warden.run("true", "before")
    received(rsyslog, "tcp", 1)
    rsyslog.kill()
    warden.run("true", "meanwhile")
    rsyslog.start()
    words = [json.loads(m[5])["process"]["argv"][1] for m in received(rsyslog, "tcp", 2)]
    assert words == ["before", "meanwhile"]


@pytest.mark.parametrize("scheme", ["udp", "tcp"])
def test_syslog_waits_for_a_receiver_that_is_down(warden, scheme):
    small_journal().give(warden, {"type": "syslog", "url": f"{scheme}://127.0.0.1:{free_port()}"})
    assert "Connection refused" in first_error(warden)[0]
