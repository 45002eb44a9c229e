"""The journal's size, and how fast it is replayed and exported."""

import json
import re
import subprocess
import time
import uuid
from pathlib import Path
from statistics import median

import yaml
from harness import ROOT, Warden
from rig import OPENS, RULE_FLAGS, SIGMA, collector, report, spread, times, workloads

KAFKA = ROOT / "tests/servers/kafka"


def seconds(argv: list, warden: Warden) -> float:
    start = time.monotonic()
    done = subprocess.run(argv, env=warden.env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    if done.returncode:
        raise SystemExit(done.stderr.decode())
    return time.monotonic() - start


def journal_bytes(warden: Warden) -> int:
    return sum(path.stat().st_size for path in (warden.state / "journal").iterdir())


def varied(value: object, copy: int) -> object:
    """Other literals of the same shape, so that the copies are not one rule many times."""
    if isinstance(value, dict):
        kept = [
            key for key in value if key == "condition" or re.search(r"\|(re|cidr|fieldref)", key)
        ]
        return {key: item if key in kept else varied(item, copy) for key, item in value.items()}
    if isinstance(value, list):
        return [varied(item, copy) for item in value]
    if isinstance(value, str) and value not in ("true", "false"):
        return re.sub(r"[a-z]{3,}", lambda word: f"{word[0]}{copy}", value, count=1)
    return value


def more_rules(folder: Path, copies: int) -> list[str]:
    folder.mkdir()
    sources = [*SIGMA.rglob("*.yml"), *(ROOT / "rules/default").glob("*.yml")]
    rules = [r for path in sources for r in yaml.safe_load_all(path.read_text()) if r]
    for copy in range(copies):
        made = [
            {
                "title": f"{r['title']} {copy}",
                "id": str(uuid.uuid4()),
                "logsource": r["logsource"],
                "detection": varied(r["detection"], copy),
            }
            for r in rules
            if "detection" in r
        ]
        (folder / f"{copy}.yml").write_text(yaml.safe_dump_all(made))
    return ["--rules", str(folder)]


def replay(warden: Warden, scratch: Path, rounds: int) -> None:
    lines = scratch / "events.jsonl"
    with lines.open("w") as out:
        warden.cli("events", "--json", stdout=out)
    count = warden.control("status")["seq"]
    usual = warden.argv("replay", "--json", *RULE_FLAGS)
    tenfold = [*usual, *more_rules(scratch / "more", 9)]
    runs = [
        [seconds(argv, warden) for argv in (["jq", "-c", ".", lines], usual, tenfold)]
        for _ in range(rounds)
    ]
    report(f"replay of {count} events (per second)", spread([count / r[1] for r in runs], 0))
    speed, cost = [r[0] / r[1] for r in runs], [r[2] / r[1] for r in runs]
    report("  against jq -c .", spread(speed), "at least 5", median(speed) >= 5)
    report("  with ten times the rules", spread(cost), "at most 2", median(cost) <= 2)


def kafka(warden: Warden, scratch: Path, rounds: int, pace: float) -> None:
    servers = json.loads(subprocess.check_output([KAFKA, "start", scratch / "kafka"]))
    try:
        sink = {"type": "kafka", "brokers": servers["plain"], "topic": "bench"}
        warden.configure({"exporters": [sink]})
        count = warden.control("status")["seq"]
        argv = warden.argv("export", "--from", "start")
        rates = [count / seconds(argv, warden) for _ in range(rounds + 2)][2:]
    finally:
        subprocess.run([KAFKA, "stop", scratch / "kafka"], check=True)
    report("events from a loop of opens (per second)", f"{pace:.0f}")
    report("  Kafka export", spread(rates, 0), "keeps pace", median(rates) >= pace)


def run(scratch: Path, rounds: int, scale: int) -> None:
    commands = workloads(scratch, scale)
    with collector() as warden:

        def work(name: str) -> int:
            return times(warden.argv("run", "--", *commands[name]), scratch, warden.env)[0]

        size, seq = journal_bytes(warden), warden.control("sync")["seq"]
        work("build")
        each = (journal_bytes(warden) - size) / (warden.control("sync")["seq"] - seq)
        report("journal on the build (bytes per event)", f"{each:.1f}", "at most 40", each <= 40)
        for name in ["files", "execs"] * 20:
            work(name)
        pace = OPENS * scale * 1e9 / work("opens")
        replay(warden, scratch, min(rounds, 3))
        kafka(warden, scratch, min(rounds, 3), pace)
