"""SigmaHQ's Linux rules: cgwarden and pySigma's SQLite backend must find the same."""

import ipaddress
import json
import random
import re
import sqlite3

import yaml
from harness import json_lines
from sigma.backends.sqlite import sqliteBackend
from sigma.collection import SigmaCollection

KINDS = {"process_creation": "exec", "file_event": "open", "network_connection": "connect"}
PLAIN = {
    "Image": "/usr/bin/true",
    "CommandLine": "true",
    "ParentImage": "/usr/bin/make",
    "ParentCommandLine": "make",
    "User": "dev",
    "CurrentDirectory": "/work",
    "TargetFilename": "/work/a",
    "DestinationIp": "203.0.113.9",
    "DestinationPort": "443",
    "DestinationHostname": "example.net",
}
# An expression gets the first of these that it matches.
REGEX_SAMPLES = [
    "/usr/lib/python3.11/site-packages/",
    "https://203.0.113.9",
    "/mail/tmp/abc123.tar.gz",
    " -id -O -F -D ",
    "-W '0a1b2c' ",
    "x" * 200,
]
EVENTS_PER_RULE = 40


def sample(modifiers, value, rng):
    """Text that passes the test."""
    if "re" in modifiers:
        return next(text for text in REGEX_SAMPLES if re.search(value, text))
    if "cidr" in modifiers:
        return str(ipaddress.ip_network(value)[rng.choice([0, -1])])
    return re.sub(r"\\([*?\\])|[*?]", lambda found: found[1] or "x", str(value))


def satisfy(selection, pieces, rng):
    """Notes, by field and place, pieces of text that make the selection true."""
    if isinstance(selection, list):
        selection = rng.choice(selection)
    for key, values in selection.items():
        field, *modifiers = key.split("|")
        values = values if isinstance(values, list) else [values]
        for value in values if "all" in modifiers else [rng.choice(values)]:
            place = modifiers[0] if modifiers and modifiers[0] != "cidr" else "whole"
            place = {"re": "contains"}.get(place, place)
            pieces.setdefault(field, {}).setdefault(place, []).append(sample(modifiers, value, rng))


def near_miss(text, rng):
    at = rng.randrange(len(text) + 1)
    cut = text[:at] + text[at + 1 :]
    return rng.choice(
        [cut, text[:at] + "_" + text[at:], text + "x", "x" + text, text[:-1], text.swapcase()]
    )


def generate(rule, rng):
    selections = {k: v for k, v in rule["detection"].items() if k != "condition"}
    pieces = {}
    share = rng.choice([0.95, 0.95, 0.7, 0.25])
    for name, selection in selections.items():
        if rng.random() < (0.15 if name.startswith("filter") else share):
            satisfy(selection, pieces, rng)
    fields = dict(PLAIN)
    for field, places in pieces.items():
        parts = [*places.get("startswith", [])[:1], *places.get("contains", [])]
        parts += places.get("endswith", [])[:1]
        fields[field] = places["whole"][0] if "whole" in places else " ".join(parts)
    changed = rng.choice([None, rng.choice(list(pieces) or [None])])
    if changed == "DestinationPort":
        fields[changed] = str(int(fields[changed]) + 1)
    elif changed and changed != "DestinationIp":
        fields[changed] = near_miss(fields[changed], rng)
    if rng.random() < 0.1:
        del fields[rng.choice(["ParentImage", "ParentCommandLine", "CommandLine", "User"])]
    # No event of ours has the first; every connect has the second.
    return {**fields, "LogonId": None, "Initiated": "true"}


def record(number, kind, fields):
    def process(image, line):
        argv = {"argv": fields[line].split(" ")} if line in fields else {}
        return {"exe": fields.get(image), **argv}

    return {
        "kind": kind,
        "sandbox": {"id": str(number)},
        "process": {
            **process("Image", "CommandLine"),
            "user": fields.get("User"),
            "cwd": fields["CurrentDirectory"],
            "parent": process("ParentImage", "ParentCommandLine"),
        },
        "file": {"path": fields["TargetFilename"], "access": "write"},
        "net": {
            "ip": fields["DestinationIp"],
            "port": int(fields["DestinationPort"]),
            "host": fields["DestinationHostname"],
        },
    }


def oracle(rules, events):
    """The pairs of rule id and event number that match."""
    columns = [*PLAIN, "LogonId", "Initiated"]
    database = sqlite3.connect(":memory:")
    database.create_function("regexp", 2, lambda p, text: text and bool(re.search(p, text)))
    declared = ", ".join(f"{column} TEXT COLLATE NOCASE" for column in columns)
    database.execute(f"CREATE TABLE logs (number, kind, {declared})")
    database.executemany(
        f"INSERT INTO logs VALUES (?, ?{', ?' * len(columns)})",
        [(n, kind, *map(fields.get, columns)) for n, (kind, fields) in enumerate(events)],
    )
    found = set()
    for text, rule in rules:
        (query,) = sqliteBackend().convert(SigmaCollection.from_yaml(text))
        kind = KINDS[rule["logsource"]["category"]]
        found |= {(rule["id"], row[0]) for row in database.execute(query) if row[1] == kind}
    return found


def test_sigmahq_rules_load_unchanged(warden, shared_data):
    *warnings, summary = warden.json("rules", "check", shared_data / "sigma-linux")
    assert (summary["rules"], summary["skipped"]) == (215, 33)
    assert [w["warning"].split(": ")[1] for w in warnings] == [
        'the field "LogonId" is never filled'
    ] * 2


def test_agrees_with_pysigma_on_every_rule_and_event(warden, shared_data):
    folder = shared_data / "sigma-linux"
    texts = [path.read_text() for path in sorted(folder.rglob("*.yml"))]
    rules = [(text, yaml.safe_load(text)) for text in texts]
    rules = [pair for pair in rules if pair[1]["logsource"].get("category") in KINDS]
    rng = random.Random(1)
    events = [
        (KINDS[rule["logsource"]["category"]], generate(rule, rng))
        for _, rule in rules
        for _ in range(EVENTS_PER_RULE)
    ]
    expected = oracle(rules, events)

    lines = "".join(json.dumps(record(n, *event)) + "\n" for n, event in enumerate(events))
    flags = ["--no-default-rules", "--rules", folder, "--profile", "observe", "--json"]
    replayed = json_lines(warden.cli("replay", "-", *flags, input=lines).stdout)
    ids = {rule["id"] for _, rule in rules}
    found = {
        (finding["rule"], int(event["sandbox"]["id"]))
        for event in replayed
        for finding in event.get("findings", [])
        if finding["rule"] in ids
    }
    assert [(rule, events[n], (rule, n) in found) for rule, n in found ^ expected][:3] == []

    # Agreement means something only if each rule both matched and missed events made for it.
    for index, (text, rule) in enumerate(rules):
        own = range(index * EVENTS_PER_RULE, (index + 1) * EVENTS_PER_RULE)
        outcomes = {(rule["id"], n) in expected for n in own}
        assert outcomes == ({False} if "LogonId" in text else {False, True}), rule["title"]
