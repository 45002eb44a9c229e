"""A second implementation of the digest of records, written from docs/journal.md."""

import calendar
import hashlib
import json
import os
import re
import struct
import time

from harness import ROOT

SOURCES = "".join((ROOT / "common/record" / name).read_text() for name in ("field.c", "event.c"))


def table(part):
    """The rows of one part of the field table, as (tag, type, path, names), in order."""
    text = re.search(rf"{part}_fields\[\] = {{(.*?)\n}};", SOURCES, re.S)[1]
    rows = re.findall(r"(?:ROW|IN)\((\d+), (\w+), ([\w., ]+?)(?:, \.names = (\w+)_names)?\)", text)
    rows = [(int(tag), kind, re.split(r", |\.", path), n) for tag, kind, path, n in rows]
    return sorted(rows, key=lambda row: (row[0] <= 3, row[0]))


def enumeration(name):
    if name in ("kind", "op"):
        return re.findall(rf'ROW\({name.upper()}_\w+, +"(\w+)"', SOURCES)
    return re.findall(r'"(\w+)"', re.search(rf" {name}_names\[\] = {{(.*?)}}", SOURCES, re.S)[1])


TABLES = {part: table(part) for part in ("event", "sandbox", "process", "finding")}


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def blob(data):
    return varint(len(data)) + data


def encode(kind, value, names, raw):
    if kind == "TIME":
        seconds = calendar.timegm(time.strptime(value[:19], "%Y-%m-%dT%H:%M:%S"))
        return varint(seconds * 10**9 + int(value[20:29]))
    if kind == "PAIRS":
        return encode("LIST", sorted(f"{k}={v}" for k, v in value.items()), names, raw)
    return {
        "STR": lambda: blob(raw(value)),
        "JSON": lambda: blob(
            json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode()
        ),
        "LIST": lambda: blob(b"".join(raw(item) + b"\0" for item in value)),
        "INT": lambda: varint(value),
        "OPT": lambda: varint(value),
        "MILLI": lambda: varint(round(value * 1000)),
        "ENUM": lambda: varint(enumeration(names).index(value)),
        "FLAG": lambda: varint(1 + value),
        "SANDBOX": lambda: part_hash("sandbox", value, raw),
        "PROCESS": lambda: process_bytes(value, raw),
        "FINDINGS": lambda: (
            varint(len(value)) + b"".join(part_hash("finding", item, raw) for item in value)
        ),
    }[kind]()


def part_bytes(part, members, raw):
    data = b""
    for tag, kind, path, names in TABLES[part]:
        value = members
        for key in path:
            value = (value or {}).get(key)
        if value is not None and (value or kind != "PAIRS"):
            data += bytes([tag]) + encode(kind, value, names, raw)
    return data + b"\0"


def part_hash(part, members, raw):
    return hashlib.blake2b(part_bytes(part, members, raw)).digest()[:32]


def process_bytes(process, raw):
    living = dict(process)
    ending = {key: living.pop(key, None) for key in ("exit_code", "signal")}
    return part_hash("process", living, raw) + part_bytes("process", ending, raw)


def record_bytes(record):
    def unescaped(text):
        return re.sub(rb"\\x(..)", lambda m: bytes([int(m[1], 16)]), text.encode())

    return part_bytes("event", record, unescaped if record.get("escaped") else str.encode)


def is_routine_read(record):
    opens = "open" in (record["kind"], record.get("call"))
    return opens and record["file"]["access"] == "read" and not {"findings", "reason"} & set(record)


def record_digests(records):
    """For each seal's record: its digest without the sums, and what that should be."""
    covered = []
    for record in records:
        detail = dict(record.get("detail", {}))
        text = detail.pop("records", None) if record.get("op") == "seal" else None
        covered.append(record | {"detail": detail} if text else record)
        if not text:
            continue
        computed = [covered[0]["seq"], covered[-1]["seq"]]
        for reads in (False, True):
            part = [record_bytes(r) for r in covered if is_routine_read(r) == reads]
            hashed = hashlib.blake2b()
            for before, data in zip([b"", *part], part, strict=False):
                shared = len(os.path.commonprefix([before[:255], data]))
                hashed.update(bytes([shared]) + data[shared:])
            computed += [len(part), hashed.digest()[:32]]
        stored = bytes.fromhex(text.removeprefix("cgwrec2:"))
        yield list(struct.unpack("<QQ" + 2 * "Q16x32s" + "64x", stored)), computed
        covered = []
