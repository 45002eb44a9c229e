"""Reading a journal of many small sandboxes as a tree, and reading and verifying a sink's copy."""

import os
import subprocess
from pathlib import Path

from harness import Warden
from record import seconds
from rig import collector, report, spread

SANDBOXES = 1000


def peak_megabytes(argv: list, warden: Warden) -> float:
    """It is at least this process's own size, which a child has until its exec."""
    child = subprocess.Popen(argv, env=warden.env, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{argv} failed")
    return usage.ru_maxrss / 1000


def run(scratch: Path, rounds: int, scale: int) -> None:
    with collector() as warden:
        for _ in range(SANDBOXES * scale):
            warden.run("sh", "-c", "ls; cat /etc/passwd; true")
        warden.control("sync")
        plain, tree = (peak_megabytes(warden.argv("events", *f), warden) for f in ([], ["--tree"]))
        figure = f"{tree / plain:.2f} ({tree:.0f} MB)"
        report("memory of events --tree, against events", figure, "at most 2", tree <= 2 * plain)

        copy = scratch / "ecs.jsonl"
        with copy.open("w") as out:
            warden.cli("events", "--format", "ecs", stdout=out)
        commands = {
            "jq": ["jq", "-c", ".", copy],
            "replay": warden.argv("replay", copy, "--json"),
            "verify --records": warden.argv("verify", "--records", copy),
        }
        runs = [
            {name: seconds(argv, warden) for name, argv in commands.items()}
            for _ in range(min(rounds, 3))
        ]
        for name in ("replay", "verify --records"):
            report(
                f"{name} of ECS, time against jq -c .", spread([r[name] / r["jq"] for r in runs])
            )
