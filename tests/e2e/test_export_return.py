"""The way back from a sink: reading, replaying and verifying its copy of the records."""

import json
import random
import subprocess

import pytest
from exporting import (
    EVENTFUL_RULES,
    decisions,
    eventful_journal,
    jumbled,
    lines,
    named,
    small_journal,
    verify,
    without_journal,
)
from harness import ROOT, TIMEOUT, json_lines, released_binary, wait_for
from journal_format import segments
from record_digest import record_digests

FORMATS = ["native", "ecs", "ocsf"]


def exported(warden, format, *flags):
    return json_lines(warden.cli("events", "--format", format, *flags).stdout)


def search_result(documents, total=None):
    hits = [{"_index": "a", "_id": "x", "_source": d, "sort": [1]} for d in documents]
    found = {"total": {"value": total or len(hits), "relation": "eq"}, "hits": hits}
    return {"took": 1, "_shards": {"total": 1}, "hits": found, "aggregations": {"a": {"k": "}"}}}


WRAPPINGS = {
    "lines": lines,
    "sorted keys": lambda documents: json.dumps(documents, sort_keys=True, indent=2),
    "search": lambda documents: json.dumps(search_result(documents)),
    "pretty pages": lambda documents: "".join(
        json.dumps(search_result(part, len(documents)), indent=2) + "\r\n"
        for part in (documents[:50], documents[50:], [])
    ),
    "hits": lambda documents: lines(search_result(documents)["hits"]["hits"]),
    "mget": lambda documents: json.dumps({"docs": [{"_source": d} for d in documents]}),
    "splunk export": lambda documents: lines(
        {"preview": False, "result": {"_raw": json.dumps(d), "host": "h"}} for d in documents
    ),
    "splunk results": lambda documents: json.dumps(
        {"fields": [{"name": "_raw"}], "results": [{"_raw": json.dumps(d)} for d in documents]}
    ),
}


@pytest.mark.parametrize("format", FORMATS)
def test_records_come_back_whole_and_in_order_from_any_wrapping(warden, format):
    journal = eventful_journal().give(warden)
    documents = jumbled(exported(warden, format))
    for name, wrap in WRAPPINGS.items():
        done = warden.cli("events", "-", "--json", input=wrap(documents))
        assert (json_lines(done.stdout), done.stderr) == (journal.records, ""), name
    (warden.work / "wide.json").write_text(WRAPPINGS["search"](documents), encoding="utf-16")
    assert warden.json("events", "wide.json") == journal.records


@pytest.mark.parametrize("format", FORMATS)
def test_newest_first_and_twice_replays_to_the_same_decisions(warden, format):
    journal = eventful_journal().give(warden)
    (warden.work / "found.json").write_text(lines(2 * exported(warden, format)[::-1]))
    flags = ["found.json", "--no-default-rules", "--rules", warden.rules(*EVENTFUL_RULES)]
    assert decisions(warden.json("replay", *flags)) == decisions(journal.records)
    assert warden.cli("replay", "--diff", *flags).stdout == ""
    found = {f["name"] for r in journal.records for f in r.get("findings", [])}
    assert {"leak", "ask", "refuse"} <= found
    assert "touch asked" in warden.cli("report", "found.json", "job", "-o", "-").stdout


def test_a_result_that_is_partial_cut_off_or_foreign_is_said_to_be(warden):
    eventful_journal().give(warden)
    documents = exported(warden, "ecs")
    few = warden.cli("events", "-", input=json.dumps(search_result(documents[:10], 500)))
    assert few.stdout.count("\n") == 10 and "matched 500 documents and returned 10" in few.stderr
    for text, said in (
        (json.dumps(search_result(documents[:3])).split('"sort": [1]}]')[0] + '"a":1}', "cut off"),
        (json.dumps(search_result([documents[0], {"ecs": {}}])), "document 2: the document has no"),
        (warden.cli("events", "--format", "cef").stdout, "CEF cannot be read back"),
    ):
        done = warden.cli("events", "-", input=text, check=False)
        assert done.returncode == 1 and said in done.stderr


def test_a_result_larger_than_a_record_may_be_is_read_and_sorted(warden):
    records = [{"id": f"p-{n}", "seq": n, "kind": "exec", "by": "x" * 9000} for n in range(1, 2500)]
    text = json.dumps(search_result(records[::-1]))
    assert len(text) > 20 << 20
    assert warden.json("events", "-", input=text) == records


def test_hosts_are_merged_by_time_and_a_clock_step_reorders_nothing(warden):
    def record(host, seq, second):
        time = f"2026-01-01T00:00:{second:02}.000000000Z"
        return {"id": f"{host}-{seq}", "seq": seq, "time": time, "host": host, "kind": "exec"}

    records = [
        record(*r) for r in (("a", 7, 1), ("b", 1, 2), ("a", 8, 5), ("a", 9, 3), ("b", 2, 6))
    ]
    assert warden.json("events", "-", input=lines(records[::-1])) == records


def test_a_pipe_that_pauses_is_not_waited_for(warden):
    def send(*numbers):
        box = {"kind": "exec", "sandbox": {"id": "s"}, "by": "x" * 70000}  # more than is buffered
        reader.stdin.write(lines({"id": f"p-{n}", "seq": n, **box} for n in numbers))
        reader.stdin.flush()

    out = warden.work / "out"
    with out.open("w") as file:
        reader = warden.spawn(
            warden.argv("events", "-", "--json"), stdin=subprocess.PIPE, stdout=file
        )
    send(2, 3)
    wait_for(lambda: out.read_text().count("\n") == 2, "the records before the pause")
    send(3, 1, 4)
    errors = reader.communicate(timeout=TIMEOUT)[1]
    assert [record["seq"] for record in json_lines(out.read_text())] == [2, 3, 1, 4]
    assert reader.returncode == 1 and "record p-1 is older" in errors


def edit(document, path, value):
    document = json.loads(json.dumps(document))
    *parents, last = path.split(".")
    inner = document
    for parent in parents:
        inner = inner[int(parent) if isinstance(inner, list) else parent]
    inner[last] = value
    return document


EDITS = {
    "native": ["process.argv", "sandbox.name", "host", "id"],
    "ecs": ["process.args", "process.command_line", "cgwarden.sandbox.name", "message", "rule.id"],
    "ocsf": ["evidences.0.process.cmd_line", "unmapped.sandbox.name", "finding_info.title"],
}


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("against", ["journal", "seals"])
def test_an_edited_removed_or_added_record_is_named(warden, format, against):
    journal = eventful_journal().give(warden)
    documents = exported(warden, format)
    flags = [] if against == "journal" else without_journal(warden)
    honest = verify(warden, jumbled(documents), *flags)
    assert honest["ok"] and honest["copy"]["verified"] == len(documents)
    assert honest["type"] == {"journal": "journal", "seals": "records"}[against]

    at = next(i for i, r in enumerate(journal.records) if r.get("action") == "deny")
    before, after, record = documents[:at], documents[at + 1 :], journal.records[at]
    for path in EDITS[format]:
        value = ["rm", "else"] if path.endswith(("args", "argv")) else "else"
        result = verify(
            warden, jumbled([*before, edit(documents[at], path, value), *after]), *flags
        )
        assert not result["ok"], path
        assert {fault["after_seq"] for fault in result["faults"]} == {record["seq"] - 1}, path
        if against == "journal" or path not in ("host", "id"):
            assert set(named(result)) == {record["id"]}, path
    (missing,) = verify(warden, before + after, *flags)["faults"]
    assert "is missing" in missing["text"] and missing["after_seq"] == record["seq"] - 1
    forged = edit(documents[at], EDITS[format][0], ["ls"] if format != "ocsf" else "ls")
    assert set(named(verify(warden, [*documents, forged], *flags))) == {record["id"]}


def test_any_one_record_is_named_without_the_journal(warden):
    records = eventful_journal().give(warden).records
    flags = without_journal(warden)
    seals = [i for i, record in enumerate(records) if record.get("op") == "seal"]
    assert len(seals) >= 3
    for at in [0, *seals, *random.Random(1).sample(range(len(records)), 10)]:
        edited = [*records[:at], records[at] | {"thread": 1}, *records[at + 1 :]]
        assert named(verify(warden, edited, *flags)) == [records[at]["id"]]
    two = [
        r | {"thread": 1} if i in (seals[-1] - 1, seals[-1]) else r for i, r in enumerate(records)
    ]
    assert "several records" in verify(warden, two, *flags)["faults"][0]["text"]
    no_middle = records[: seals[0] + 1] + records[seals[1] + 1 :]
    assert "the seal of seq" in verify(warden, no_middle, *flags)["faults"][0]["text"]
    for part in (records[seals[0] + 3 :], records[:-1]):  # as a search by time would return
        result = verify(warden, part, *flags)
        assert result["ok"] and 0 < result["copy"]["unchecked"] < len(part)


def test_the_digests_are_as_the_manual_specifies():
    records = eventful_journal().records
    sealed = list(record_digests(records))
    assert len(sealed) >= 3 and all(found == computed for found, computed in sealed)


def test_a_copy_that_proves_nothing_fails(warden):
    records = eventful_journal().give(warden).records
    others = [r | {"host": "other", "id": "p-1"} for r in records]
    assert verify(warden, records + others[:5])["copy"]["foreign"] == 5
    for copy in ([], others):
        assert "none of its records" in verify(warden, copy)["faults"][0]["text"]
    beyond = records[-1] | {"seq": records[-1]["seq"] + 1}
    assert "not in the journal" in verify(warden, [*records, beyond])["faults"][0]["text"]
    assert "no id or no seq" in verify(warden, [*records, {"kind": "exec"}])["faults"][0]["text"]

    flags = without_journal(warden)
    unsealed = [record for record in records if "sandbox" in record]
    wrong_key = ["--key", ROOT / "tests/formats/1/journal/journal.pub"]
    for result in (verify(warden, unsealed, *flags), verify(warden, records, *wrong_key)):
        assert "no seal with this key" in result["faults"][0]["text"]
    assert "--key" in warden.cli("verify", "--records", "copy.json", check=False).stderr


def test_what_a_selection_leaves_out_is_no_fault(warden):
    selections = ["brief", "findings", {"kinds": ["exec", "approval"]}, {"min_level": "high"}]
    where = {"where": ["process.exe=*/touch", "kind!=exit", "file.path!=*.cache"]}
    sinks = [
        {"type": "file", "path": str(warden.work / f"{number}.json"), "select": select}
        for number, select in enumerate([*selections, where])
    ]
    journal = eventful_journal().give(warden, *sinks)
    warden.cli("export")
    *copies, by_where = (json_lines((warden.work / f"{n}.json").read_text()) for n in range(5))
    for copy in (*copies, exported(warden, "ecs", "--sandbox", "job")):
        result = verify(warden, copy)
        assert result["ok"] and 0 < result["copy"]["verified"] == len(copy) < len(journal.ids)
    assert verify(warden, by_where, "--select", json.dumps(where))["ok"]
    assert not verify(warden, copies[0], "--select", "all")["ok"]

    warden.cli("bundle", "job", "-o", "job.cgb")
    in_bundle = verify(warden, journal.records, "job.cgb")
    assert in_bundle["ok"] and in_bundle["copy"]["verified"] == in_bundle["records"]
    brief = verify(warden, copies[0], *without_journal(warden))
    assert brief["ok"] and brief["copy"]["left_out"] == len(journal.ids) - len(copies[0])


def test_a_record_that_the_sink_cut_short_is_told_from_an_edited_one(warden):
    sink = {"type": "file", "path": str(warden.work / "out"), "format": "ecs"}
    journal = small_journal().give(warden, sink | {"max_record_size": "8kB"})
    warden.cli("export")
    documents = json_lines((warden.work / "out").read_text())
    result = verify(warden, documents)
    assert result["ok"] and result["copy"]["cut"] == len(journal.long_ids) > 0
    edited = json_lines(lines(documents).replace("xxxxxxxx", "yyyyyyyy"))
    assert named(verify(warden, edited)) == journal.long_ids


@pytest.mark.full
@pytest.mark.parametrize("format", ["ecs", "ocsf"])
def test_what_the_last_release_exported_replays_and_verifies(warden, format):
    kept = ROOT / "tests/formats/1/journal"
    command = [released_binary(), "events", kept, "--format", format]
    documents = json_lines(subprocess.check_output(command, text=True))
    records = warden.json("events", kept)
    back = warden.json("events", "-", input=lines(documents[::-1]))
    assert [(r["id"], r.get("findings"), r.get("process", {}).get("exe")) for r in back] == [
        (r["id"], r.get("findings"), r.get("process", {}).get("exe")) for r in records
    ]
    assert verify(warden, documents, kept)["copy"]["other_version"] == len(records)
    at = next(i for i, r in enumerate(records) if r["kind"] == "exec" and "findings" not in r)
    documents[at] = edit(documents[at], "process.pid", 1)
    found = next(i for i, r in enumerate(records) if "findings" in r)
    del documents[found][{"ecs": "cgwarden", "ocsf": "unmapped"}[format]]["findings"]
    assert named(verify(warden, documents, kept)) == [records[i]["id"] for i in sorted((at, found))]


def test_seals_in_a_sink_vouch_for_an_honest_bundle_only(warden):
    journal = eventful_journal().give(warden)
    (warden.work / "sink.json").write_text(journal.text)
    warden.cli("bundle", "job", "-o", "job.cgb")
    (result,) = warden.json("verify", "job.cgb", "--seals", "sink.json")
    assert result["ok"] and result["kept_seals"]["matched"] > 0 and not result["notes"]

    foreign = ROOT / "tests/formats/1"
    done = warden.cli("verify", "job.cgb", "--seals", foreign / "records.jsonl", check=False)
    assert done.returncode == 1 and "another host's" in done.stdout
    older = warden.cli("verify", foreign / "fix-42.cgb", "--seals", foreign / "records.jsonl")
    assert "note: " in older.stdout and "ok: a bundle" in older.stdout

    # The journal loses its end, the sandbox's last seal with it, before the bundle is made.
    newest = segments(warden.state)[-1]
    data = newest.read_bytes()
    starts = [at for at in range(len(data)) if data.startswith(data[:8], at)]
    newest.write_bytes(data[: next(at for at in starts if data[at + 8] == 4)])
    (warden.state / "journal/head").unlink()
    warden.cli("bundle", "job", "-o", "job.cgb")
    done = warden.cli("verify", "job.cgb", "--seals", "sink.json", check=False)
    assert done.returncode == 1 and "shortened or rewritten" in done.stdout
