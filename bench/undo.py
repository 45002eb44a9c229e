"""What snapshots cost: against git status, in memory, and at the start of a run."""

import os
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from harness import Warden
from rig import collector, report, spread
from workspaces import git, store_size

FILES, MANY_FILES, SMALL_FILES = 50_000, 300_000, 100


def fill(folder: Path, first: int, end: int) -> None:
    for number in range(first, end):
        if number % 50 == 0:
            (folder / f"d{number // 2500}/d{number // 50}").mkdir(parents=True)
        path = folder / f"d{number // 2500}/d{number // 50}/f{number}.txt"
        path.write_text(f"file {number}\n" * 20)


def milliseconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return (time.perf_counter() - started) * 1000


def peak_megabytes(warden: Warden, *args: str) -> float:
    """Without a collector the job is the command's child, so wait4() counts its memory."""
    timed = ["/usr/bin/time", "-f", "%M", *warden.argv(*args)]
    done = subprocess.run(timed, env=warden.env, capture_output=True, text=True, check=True)
    return int(done.stderr.split()[-1]) * 1024 / 1e6


def large_workspace(rounds: int, files: int, many_files: int) -> None:
    with collector() as warden:
        fill(warden.work, 0, files)
        git(warden.work, "init", "-q")
        git(warden.work, "add", ".")
        git(warden.work, "-c", "gc.auto=0", "commit", "-qm", "all")
        git(warden.work, "repack", "-adq")
        time.sleep(1)  # git reads files again that are as new as its index
        git(warden.work, "update-index", "--refresh", "--force-write-index")
        warden.run("true", flags=["--name", "box"])
        warden.cli("snapshot", "box")
        os.sync()
        size = store_size(warden)
        ratios = [
            milliseconds(lambda: warden.cli("snapshot", "box"))
            / milliseconds(lambda: git(warden.work, "status", "--porcelain"))
            for _ in range(rounds)
        ]
        added = (store_size(warden) - size) / rounds / 1000
        met = statistics.median(ratios) <= 2
        report(f"snapshot of {files} unchanged files", f"{spread(ratios)} x git status", "2 x", met)
        report("  adds to the store", f"{added:.1f} kB", "under 200 kB", added < 200)

        warden.stop()
        fill(warden.work, files, many_files)
        peak = max(
            peak_megabytes(warden, *command)
            for command in (["snapshot", "box"], ["snapshot", "box"], ["undo", "box", "--yes"])
        )
        report(f"worker at {many_files} files", f"{peak:.0f} MB", "under 64 MB", peak < 64)


def start_cost(rounds: int) -> None:
    with collector() as warden:
        fill(warden.work, 0, SMALL_FILES)
        # Each is given as a file, since a profile of one's own takes time to compile.
        on, off = (warden.rules({"snapshots": {"enabled": flag}}) for flag in (True, False))
        os.sync()
        extra = [
            milliseconds(lambda: warden.run("true", flags=["--profile", on]))
            - milliseconds(lambda: warden.run("true", flags=["--profile", off]))
            for _ in range(5 * rounds)
        ]
        met = statistics.median(extra) <= 10
        report("run -- true, more than without snapshots", f"{spread(extra, 1)} ms", "10 ms", met)


def run(rounds: int) -> None:
    start_cost(rounds)
    large_workspace(rounds, FILES, MANY_FILES)
