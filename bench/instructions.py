"""What the lsm gate costs, counted in instructions in a guest that has that gate.

The guest's clock gains one nanosecond for each instruction, so the time for which its one CPU runs
any task is a count of them. It includes the collector, the journal and the snapshots.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness import ROOT
from overhead import bpftrace_watching
from rig import WORK, collector, report, workloads

TARGETS = {"files": 1.2, "execs": 1.15, "build": 1.01}
OUTSIDE_CALLS, OUTSIDE_TARGET = 100_000, 40
SETTLING_S = 1.5  # the collector has written and synced its journal by then
NO_SNAPSHOTS = {"extends": "production", "snapshots": {"enabled": False}}


def instructions_so_far() -> int:
    # The seventh number of a CPU is the time for which it has run tasks.
    return int(Path("/proc/schedstat").read_text().partition("\ncpu0 ")[2].split()[6])


@contextlib.contextmanager
def shell(wrapper: Sequence[object], folder: Path, env: dict | None) -> Iterator[subprocess.Popen]:
    """One shell runs all the jobs, so that no watcher is charged for its own start."""
    argv = [*map(str, wrapper), "/bin/sh", "-e"]
    pipe = subprocess.PIPE
    with subprocess.Popen(
        argv, cwd=folder, env=env, text=True, bufsize=1, stdin=pipe, stdout=pipe
    ) as process:
        yield process


def count(runner: subprocess.Popen, script: str) -> int:
    assert runner.stdin and runner.stdout
    before = instructions_so_far()
    runner.stdin.write(f"({script}) >/dev/null; echo\n")
    if runner.stdout.readline() != "\n":
        raise SystemExit(f"this job failed: {script}")
    time.sleep(SETTLING_S)
    os.sync()  # or a later job would pay for writing this one's files
    return instructions_so_far() - before


def measure(jobs: dict[str, str], inside: subprocess.Popen, outside: subprocess.Popen) -> dict:
    """Each job's second run, less what it costs to do nothing for as long."""
    costs = {}
    for name, script in jobs.items():
        runner = outside if name == "outside" else inside
        count(runner, script)
        costs[name] = count(runner, script)
    # The least of several, since a collector's occasional chores would flatter every job.
    nothing = min(count(inside, ":") for _ in range(3))
    return {name: costs[name] - nothing for name in jobs}


def compare(title: str, costs: dict, bare: dict, has_targets: bool) -> None:
    rows = [(name, costs[name] / bare[name], target, ".3f") for name, target in TARGETS.items()]
    added = (costs["outside"] - bare["outside"]) / OUTSIDE_CALLS
    for name, figure, target, form in [*rows, ("a call outside", added, OUTSIDE_TARGET, "+.0f")]:
        verdict = (f"at most {target}", figure <= target) if has_targets else ()
        report(f"{title}: {name}", format(figure, form), *verdict)


def in_guest(folder: Path) -> None:
    jobs = {name: argv[-1] for name, argv in workloads(folder, 1).items() if name in TARGETS}
    # Every instruction is emulated, so the build is of a few files only.
    jobs["build"] = jobs["build"].replace("common/base/*.c common/protocol/*.c", "common/base/t*.c")
    jobs["outside"] = f"{WORK} calls {OUTSIDE_CALLS} ''"
    with shell([], folder, None) as outside:
        bare = measure(jobs, outside, outside)
        for name in TARGETS:
            report(f"{name}, bare (million instructions)", f"{bare[name] / 1e6:.0f}")
        for profile in ("production", "no-snapshots", "observe"):
            with collector(config={"profiles": {"no-snapshots": NO_SNAPSHOTS}}) as warden:
                run = warden.argv("run", "--profile", profile, "--ask", "none", "--")
                with shell(run, folder, warden.env) as inside:
                    costs = measure(jobs, inside, outside)
                    gates = set(warden.json("ps")[0].get("gates", {}).values())
                    if profile != "observe" and gates != {"lsm"}:
                        raise SystemExit("the sandbox did not get the lsm gate")
            compare(profile, costs, bare, has_targets=profile != "observe")
        with bpftrace_watching(folder) as wrapper, shell(wrapper, folder, None) as inside:
            compare("bpftrace", measure(jobs, inside, outside), bare, has_targets=False)


def run() -> None:
    boot = [ROOT / "tests/guest/boot", "--kernel", "6.12", "--count-instructions"]
    python = ["env", f"PYTHONPATH={ROOT}/tests/e2e", "/usr/bin/python3", "-B", __file__]
    if subprocess.call(list(map(str, [*boot, "--timeout", 3600, "--", *python]))):
        sys.exit("the guest failed")


if __name__ == "__main__":
    # The guest's own files are on a tmpfs, where work is unusually cheap and snapshots are not.
    workspace = tempfile.mkdtemp()
    subprocess.run(["mke2fs", "-qt", "ext4", "/tmp/disk", "256M"], check=True, capture_output=True)
    subprocess.run(["mount", "-o", "loop,noinit_itable", "/tmp/disk", workspace], check=True)
    in_guest(Path(workspace))
