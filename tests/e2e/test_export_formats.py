"""OCSF, ECS and CEF: against their schemas, and with hostile text."""

import json
import re
import unicodedata

import pytest
from exporting import MARKED, small_journal
from harness import json_lines
from schemas import Ecs, Ocsf

SANDBOX = {
    "id": "5be1c09a77d2",
    "name": "fix-42",
    "labels": {"role": "coder", "a": "1", "a.b": "2", "a_b": "3"},
    "container": {"id": "c0", "runtime": "runc", "image": "debian", "pod": "p", "namespace": "n"},
}
PROCESS = {
    "id": "812-5521",
    "pid": 812,
    "exe": "/usr/bin/dash",
    "argv": ["sh", "deploy.sh"],
    "cwd": "/srv",
    "uid": 0,
    "user": "root",
    "parent": {"id": "790-5480", "pid": 790, "exe": "/usr/bin/node", "argv": ["node"]},
}
FINDINGS = [
    {"rule": "r-low", "title": "Minor", "level": "low", "tags": ["attack.stealth", "cve.2026-1"]},
    {
        "rule": "r-high",
        "title": "A | in a \\ title",
        "level": "high",
        "author": "cgwarden",
        "tags": ["attack.credential-access", "attack.t1552.001"],
    },
]
BEHIND_A_PROXY = {"host": "a.example", "port": 443, "named_by": "proxy", "via": "10.0.0.1:3128"}
TRAFFIC = {"sent_bytes": 2**40, "received_bytes": 7}
# Each with the OCSF class and activity that it must get.
CALLS = [
    ({"kind": "exec", "gate": "seccomp", "grant": {"request": "p-1", "by": "root"}}, 100701),
    ({"kind": "exit", "process": PROCESS | {"exit_code": 0}}, 100702),
    ({"kind": "open", "file": {"path": "/a.txt", "access": "read"}, "result": "ENOENT"}, 100114),
    ({"kind": "open", "file": {"path": "/a/b", "access": "write", "created": True}}, 100101),
    ({"kind": "delete", "file": {"path": "/a", "directory": True}, "result": "ok"}, 100104),
    ({"kind": "rename", "file": {"path": "/b", "from": "/a"}}, 100105),
    ({"kind": "change", "file": {"path": "/a", "change": "chmod", "mode": "755"}}, 100107),
    ({"kind": "change", "file": {"path": "/a", "change": "truncate"}}, 100103),
    ({"kind": "change", "file": {"path": "/a", "change": "symlink", "from": "b"}}, 100101),
    ({"kind": "connect", "net": {"ip": "192.0.2.1", "port": 443, "host": "a.example"}}, 400101),
    ({"kind": "connect", "net": {"path": "/run/a.sock", "protocol": "unix"}}, 400101),
    ({"kind": "connect", "net": BEHIND_A_PROXY}, 400101),
    ({"kind": "flow", "net": BEHIND_A_PROXY, "usage": TRAFFIC, "ref": "p-1"}, 400106),
    ({"kind": "listen", "net": {"ip": "::1", "port": 0, "protocol": "tcp"}}, 400107),
    ({"kind": "dns", "dns": {"name": "a.example"}}, 400301),
    ({"kind": "dns", "dns": {"name": "a.example", "answers": ["b.example", "::2"]}}, 400302),
    ({"kind": "privilege", "call": "mount"}, 100304),
    ({"kind": "signal", "call": "kill", "signal": 15, "target": {"pid": 7, "exe": "/a"}}, 100304),
    ({"kind": "usage", "usage": {"cpu_ms": 1, "sent_bytes": 2**40}, "process": None}, 99),
    ({"kind": "result", "ref": "p-1", "result": "EPERM", "reason": "denied"}, 99),
    ({"kind": "tool", "op": "prompt", "tool": {"text": "tidy the logs"}}, 600399),
    ({"kind": "tool", "op": "call", "tool": {"id": "c1", "name": "sh", "input": "{}"}}, 600399),
    ({"kind": "tool", "op": "result", "tool": {"id": "c1", "marks": ["injection"]}}, 600399),
    ({"kind": "exec", "tool": {"id": "c1", "name": "sh"}}, 100701),
]
NOTES = [
    ({"kind": "sandbox", "op": "start", "by": "root", "gates": {"exec": "seccomp"}}, 600203),
    ({"kind": "sandbox", "op": "end"}, 600204),
    ({"kind": "sandbox", "op": "suspend", "by": "root", "reason": "why"}, 700199),
    ({"kind": "sandbox", "op": "state", "state": "suspended", "ref": "p-1"}, 700101),
    ({"kind": "sandbox", "op": "state", "state": "killed"}, 700102),
    ({"kind": "sandbox", "op": "state", "state": "running"}, 700103),
    ({"kind": "approval", "op": "request", "request": "p-1", "event": {"kind": "exec"}}, 700199),
    ({"kind": "approval", "op": "approve", "request": "p-1", "by": "root"}, 700199),
    ({"kind": "approval", "op": "deny", "request": "p-1", "by": "root"}, 700199),
    ({"kind": "gap", "op": "lost", "count": 3, "reason": "full"}, 99),
    ({"kind": "config", "op": "reload", "detail": {"rules": 1}, "sandbox": None}, 600208),
    ({"kind": "config", "op": "start", "reason": "it was killed", "sandbox": None}, 600203),
    ({"kind": "config", "op": "stop", "sandbox": None}, 600204),
    ({"kind": "snapshot", "op": "take", "stored": {"id": "s1", "files": 0}}, 700199),
    ({"kind": "snapshot", "op": "restore", "stored": {"id": "s1"}, "by": "root"}, 700103),
    ({"kind": "heartbeat", "op": "alive", "detail": {}, "sandbox": None}, 99),
]
HEAD = {"id": "p-2", "seq": 2**40, "time": "2026-01-02T03:04:05.678901234Z", "host": "build-7"}
PLAIN = [HEAD | {"sandbox": SANDBOX, "process": PROCESS} | call for call, _ in CALLS]
PLAIN += [HEAD | {"sandbox": SANDBOX} | note for note, _ in NOTES]
DECISION = {"findings": FINDINGS, "risk": 52.5, "gate": "seccomp"}
FOUND = [
    record | DECISION | {"action": action}
    for record in PLAIN[: len(CALLS)]
    for action in ("deny", "alert", "throttle", "pause", "suspend", "kill")
]
BARE = [{"kind": kind} for kind in {record["kind"] for record in PLAIN}]


def formatted(warden, format, records):
    file = warden.folder / "records.jsonl"
    present = ({k: v for k, v in record.items() if v is not None} for record in records)
    file.write_text("".join(json.dumps(record) + "\n" for record in present))
    return warden.cli("events", file, "--format", format).stdout


def strict_json(line):
    def no_repeated_keys(pairs):
        assert len(dict(pairs)) == len(pairs), pairs
        return dict(pairs)

    return json.loads(line, object_pairs_hook=no_repeated_keys)


def parse_cef(line):
    """The seven header fields and the extension, read as ArcSight's specification says."""

    def unescape(text):
        return re.sub(r"\\(.)", lambda m: {"n": "\n", "r": "\r"}.get(m[1], m[1]), text)

    *header, rest = re.fullmatch(r"((?:[^|\\]|\\[|\\])*)\|" * 7 + "(.*)", line).groups()
    _, *parts = re.split(r"(?:^| )(\w+)=", rest)
    assert all(re.fullmatch(r"(?:[^=\\]|\\[=\\nr])*", value) for value in parts[1::2])
    assert len(set(parts[::2])) == len(parts[::2])
    values = map(unescape, parts[1::2])
    return [unescape(field) for field in header], dict(zip(parts[::2], values, strict=True))


@pytest.mark.parametrize(
    ("format", "schema", "folder", "spoil"),
    [
        ("ocsf", Ocsf, "ocsf-1.8.0", [{"device": {}}, {"severity_id": 7}, {"time": "now"}]),
        ("ecs", Ecs, "ecs-9.4.0", [{"host": {"nmae": "x"}}, {"tags": "x"}, {"@timestamp": "x"}]),
    ],
)
def test_every_kind_validates(warden, shared_data, format, schema, folder, spoil):
    records = PLAIN + FOUND + BARE + small_journal().records[:60] + small_journal().records[-20:]
    assert len(BARE) == 21
    checker = schema(shared_data / folder)
    documents = [strict_json(line) for line in formatted(warden, format, records).split("\n")[:-1]]
    assert len(documents) == len(records)
    for document in documents:
        assert not list(checker.faults(document)), document
    for change in spoil:
        assert list(checker.faults(documents[0] | change))


def test_ocsf_classes(warden):
    documents = json_lines(formatted(warden, "ocsf", PLAIN))
    assert [d["type_uid"] for d in documents] == [uid for _, uid in CALLS + NOTES]
    launch, rename = documents[0], documents[5]
    assert (launch["time"], launch["metadata"]["uid"]) == (1767323045678, "p-2")
    assert launch["process"]["cmd_line"] == "sh deploy.sh"
    assert launch["actor"]["process"]["pid"] == 790
    assert launch["unmapped"]["sandbox"] == SANDBOX
    assert (rename["file"]["path"], rename["file_result"]["path"]) == ("/a", "/b")


def test_an_ocsf_finding_has_its_rule_author_and_techniques(warden):
    found, observed = json_lines(
        formatted(warden, "ocsf", [FOUND[0], FOUND[0] | {"enforced": False}])
    )
    info = found["finding_info"]
    assert (found["type_uid"], found["severity"]) == (200401, "High")
    assert (info["analytic"]["uid"], info["related_analytics"][0]["uid"]) == ("r-high", "r-low")
    assert info["tags"] == [{"name": "author", "value": "cgwarden"}]
    assert info["attacks"] == [
        {"tactic": {"uid": "TA0005", "name": "Stealth"}},
        {"tactic": {"uid": "TA0006", "name": "Credential Access"}},
        {"technique": {"uid": "T1552"}, "sub_technique": {"uid": "T1552.001"}},
    ]
    assert found["evidences"][0]["process"]["cmd_line"] == "sh deploy.sh"
    assert (found["disposition_id"], observed["disposition_id"]) == (2, 19)


def test_an_ecs_finding_has_its_rule_author_and_techniques(warden):
    (found,) = json_lines(formatted(warden, "ecs", FOUND[:1]))
    assert (found["event"]["kind"], found["event"]["type"]) == ("alert", ["start", "denied"])
    assert (found["rule"]["id"], found["rule"]["author"]) == (["r-low", "r-high"], ["cgwarden"])
    assert found["threat"]["technique"] == {"id": ["T1552"], "subtechnique": {"id": ["T1552.001"]}}
    assert found["labels"] == {"role": "coder", "a": "1", "a_b": "2"}
    assert found["process"]["args"] == PROCESS["argv"]
    assert found["cgwarden"]["sandbox"] == SANDBOX


def test_a_cef_finding_has_its_rule_author_and_techniques(warden):
    lines = formatted(warden, "cef", FOUND + PLAIN + BARE).split("\n")[:-1]
    (header, found), *rest = map(parse_cef, lines)
    assert len(rest) == len(FOUND + PLAIN + BARE) - 1
    assert header[:3] + header[4:] == [
        "CEF:0",
        *2 * ["cgwarden"],
        "r-high",
        "A | in a \\ title",
        "8",
    ]
    named = {found[key]: found[key[:-5]] for key in found if key.endswith("Label")}
    assert (named["rules"], named["ruleAuthors"]) == ("r-low,r-high", "cgwarden")
    assert "attack.t1552.001" in named["tags"].split(",")
    assert (named["sandbox"], named["risk"], found["act"]) == ("fix-42", "52.5", "deny")
    taken = next(keys for _, keys in rest if keys["cat"] == "snapshot-take")
    assert (taken["cgwardenSnapshotId"], taken["cgwardenSnapshotFiles"]) == ("s1", "0")


def strings(value):
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from strings(member)
    elif isinstance(value, str):
        yield value


@pytest.mark.parametrize("format", ["native", "ocsf", "ecs", "cef"])
def test_hostile_text_stays_one_record_and_stays_text(warden, format):
    journal = small_journal().give(warden)
    text = warden.cli("events", "--format", format, text=False).stdout.decode("utf-8")
    lines = text.splitlines()
    assert len(lines) == len(journal.records)
    assert not any(unicodedata.category(c) == "Cc" for c in set("".join(lines)))
    hostile = [line for line in lines if "xff-end" in line]
    documents = [parse_cef(line)[1] if format == "cef" else strict_json(line) for line in hostile]
    assert len(documents) >= 3  # the open, and the command's exec, opens and exit
    escape = "\\x1b" if format == "cef" else "\x1b"
    backslash = "\\x5c" if format == "native" else "\\"
    whole = f"a\nb\r\"c'|d= act=x{backslash} {escape}[31m<!channel> & *e* 9 <13>1 \\xff-end"
    for document in documents:
        assert any(value.endswith(whole) for value in strings(document)), document
        assert document.get("act") != "x"
    assert MARKED["id"] in hostile[1]
