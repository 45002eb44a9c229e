"""select: brief, which leaves out routine reads and describes each process once."""

import copy

import pytest
from exporting import (
    EVENTFUL_RULES,
    decisions,
    eventful_journal,
    jumbled,
    lines,
    named,
    verify,
    without_journal,
)
from harness import json_lines, wait_for
from workstation import Workstation, honest_job

FORMATS = ["native", "ecs", "ocsf"]


def matters(record):
    return "findings" in record or record.get("file", {}).get("access") != "read"


def refers(record):
    return record.get("described_in", record["seq"]) != record["seq"]


def export(warden, **settings):
    """The eventful journal, and what a brief sink makes of it."""
    out = warden.work / "out"
    sink = {"type": "file", "path": str(out), "select": "brief", **settings}
    journal = eventful_journal().give(warden, sink)
    warden.cli("export")
    return journal, json_lines(out.read_text())


def test_a_process_is_described_once_and_in_every_exec_and_finding(warden):
    _, sent = export(warden)
    by_seq = {record["seq"]: record for record in sent}
    short = [record for record in sent if refers(record)]
    assert {"exit", "open"} <= {record["kind"] for record in short}
    for record in short:
        assert record["kind"] != "exec" and not {"findings", "request"} & set(record)
        assert {"id", "pid", "exe", "uid"} <= set(record["process"])
        assert not {"argv", "parent", "cwd", "ancestors"} & set(record["process"])
        holder = by_seq[record["described_in"]]
        assert holder["process"]["argv"] and holder["sandbox"]["id"] == record["sandbox"]["id"]


def test_descriptions_can_be_asked_for_in_every_record(warden):
    journal, sent = export(warden, describe_once=False)
    assert sent == [record for record in journal.records if matters(record)]


@pytest.mark.parametrize("format", FORMATS)
def test_a_brief_copy_comes_back_whole_replays_and_verifies(warden, format):
    journal, sent = export(warden, format=format)
    wanted = [record for record in journal.records if matters(record)]
    (warden.work / "found.json").write_text(lines(jumbled(sent)))
    done = warden.cli("events", "found.json", "--json")
    assert (json_lines(done.stdout), done.stderr) == (wanted, "")
    exits = [record for record in wanted if record["kind"] == "exit"]
    assert warden.json("events", "found.json", "--kind", "exit") == exits

    rules = ["--no-default-rules", "--rules", warden.rules(*EVENTFUL_RULES)]
    whole = warden.json("replay", "-", *rules, input=lines(wanted))
    assert decisions(warden.json("replay", "found.json", *rules)) == decisions(whole) != []

    with_journal = verify(warden, jumbled(sent))
    assert with_journal["ok"]
    assert (with_journal["copy"]["verified"], with_journal["copy"]["cut"]) == (len(sent), 0)
    with_key = verify(warden, jumbled(sent), *without_journal(warden))
    assert with_key["ok"] and with_key["copy"]["verified"] > len(sent) * 0.9


def test_an_edit_cannot_hide_in_a_description_or_behind_a_reference(warden):
    _, sent = export(warden)
    at = max(i for i, record in enumerate(sent) if refers(record))
    holder = next(i for i, record in enumerate(sent) if record["seq"] == sent[at]["described_in"])
    other = next(
        record["seq"]
        for record in sent[:at]
        if record["kind"] == "exec" and record["process"]["argv"] != sent[holder]["process"]["argv"]
    )
    copies = [copy.deepcopy(sent) for _ in range(3)]
    copies[0][holder]["process"]["argv"] = ["true"]
    copies[1][at]["process"]["argv"] = ["true"]
    copies[2][at]["described_in"] = other
    for edited, victim in zip(copies, (holder, at, at), strict=True):
        assert named(verify(warden, edited)) == [sent[victim]["id"]]
    key = without_journal(warden)
    assert not verify(warden, copies[0], *key)["ok"]
    for edited in copies[1:]:
        assert named(verify(warden, edited, *key)) == [sent[at]["id"]]


def test_a_copy_that_begins_after_a_description_says_so(warden):
    _, sent = export(warden)
    late = sent[next(i for i, record in enumerate(sent) if refers(record)) :]
    done = warden.cli("events", "-", "--json", input=lines(late))
    assert json_lines(done.stdout)[0] == late[0]
    assert done.stderr.count("lack their command lines") == 1 and late[0]["id"] in done.stderr
    result = verify(warden, late)
    assert result["ok"] and result["copy"]["cut"] > 0
    assert verify(warden, late, *without_journal(warden))["ok"]


def test_a_record_that_was_sent_again_in_another_form_counts_once(warden):
    """A sink that starts again has forgotten what it described."""
    journal, sent = export(warden)
    wanted = [record for record in journal.records if matters(record)]
    at = next(i for i, record in enumerate(sent) if refers(record))
    seq, holder = sent[at]["seq"], sent[at]["described_in"]
    again = [wanted[at] | {"described_in": seq}] + [
        record | {"described_in": seq} if record.get("described_in") == holder else record
        for record in sent[at + 1 :]
    ]
    for arrived in (sent + again, sent[: at + 1] + again[1:]):
        done = warden.cli("events", "-", "--json", input=lines(arrived))
        assert (json_lines(done.stdout), done.stderr) == (wanted, "")
        assert verify(warden, arrived)["ok"]


@pytest.mark.full
@pytest.mark.parametrize("agent", ["claude", "codex", "gemini", "opencode"])
def test_brief_ships_a_tenth_of_an_agents_job_and_all_that_matters(warden, agent):
    with Workstation(warden, agent) as station:
        station.run(honest_job(station))
    wait_for(lambda: not warden.helpers(), "the collector to end")
    files = {(f, s): warden.folder / f"{s}.{f}" for f in FORMATS for s in ("all", "brief")}
    sinks = [
        {"type": "file", "path": str(file), "format": format, "select": select}
        for (format, select), file in files.items()
    ]
    warden.configure({"exporters": sinks})
    warden.cli("export")

    records = json_lines(files["native", "all"].read_text())
    wanted = [record for record in records if matters(record)]
    assert {"exec", "open", "connect"} <= {record["kind"] for record in wanted}
    shares = {f: files[f, "brief"].stat().st_size / files[f, "all"].stat().st_size for f in FORMATS}
    print(agent, len(records), "records;", len(wanted), "in brief; shares of the bytes:", shares)
    for format in FORMATS:
        assert warden.json("events", files[format, "brief"]) == wanted
        assert warden.json("verify", "--records", files[format, "brief"])[0]["ok"]
    assert shares["native"] <= 0.10 and max(shares.values()) <= 0.12
