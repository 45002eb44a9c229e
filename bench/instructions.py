"""What the lsm gate costs, counted in instructions in a guest that has that gate.

The guest's clock gains one nanosecond for each instruction, so the time for which its one CPU runs
any task is a count of them. It includes the collector, the journal and the snapshots. The clock
also goes on while every task sleeps, so a job's time by that clock shows any waiting.
"""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import peers
from harness import ROOT
from overhead import bpftrace_watching
from rig import FILES, WORK, collector, report, workloads

TARGETS = {"files": 1.2, "execs": 1.15, "build": 1.01}
OUTSIDE_CALLS, OUTSIDE_TARGET = 100_000, 40
SETTLING_S = 1.5  # the collector has written and synced its journal by then
NO_SNAPSHOTS = {"extends": "production", "snapshots": {"enabled": False}}


class Cost(NamedTuple):
    instructions: int  # until the job's files are synced and its watcher is at rest
    elapsed: int  # by the guest's clock, until the job ends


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


def settle() -> None:
    """A watcher that has fallen behind works on after the job."""
    while True:
        before = instructions_so_far()
        time.sleep(SETTLING_S)
        if instructions_so_far() - before < SETTLING_S * 1e9 / 2:
            return


def count(runner: subprocess.Popen, script: str) -> Cost:
    assert runner.stdin and runner.stdout
    before, start = instructions_so_far(), time.monotonic_ns()
    runner.stdin.write(f"({script}) >/dev/null; echo\n")
    if runner.stdout.readline() != "\n":
        raise SystemExit(f"this job failed: {script}")
    elapsed = time.monotonic_ns() - start
    settle()
    os.sync()  # or a later job would pay for writing this one's files
    return Cost(instructions_so_far() - before, elapsed)


def measure(jobs: dict[str, str], inside: subprocess.Popen, outside: subprocess.Popen) -> dict:
    """Each job's second run, less what it costs to do nothing for as long."""
    costs = {}
    for name, script in jobs.items():
        runner = outside if name == "outside" else inside
        count(runner, script)
        costs[name] = count(runner, script)
    # The least of several, since a collector's occasional chores would flatter every job.
    nothing = min(count(inside, ":") for _ in range(3))
    return {
        name: Cost(cost.instructions - nothing.instructions, cost.elapsed - nothing.elapsed)
        for name, cost in costs.items()
    }


def compare(title: str, costs: dict, bare: dict, has_targets: bool = False) -> None:
    for name, target in TARGETS.items():
        ratio = costs[name].instructions / bare[name].instructions
        clock = costs[name].elapsed / bare[name].elapsed
        verdict = (f"at most {target}", ratio <= target) if has_targets else ()
        report(f"{title}: {name}", f"{ratio:.3f} (by the clock {clock:.3f})", *verdict)
    added = (costs["outside"].instructions - bare["outside"].instructions) / OUTSIDE_CALLS
    verdict = (f"at most {OUTSIDE_TARGET}", added <= OUTSIDE_TARGET) if has_targets else ()
    report(f"{title}: a call outside", f"{added:+.0f}", *verdict)


def report_seen(title: str, record: Path) -> None:
    """A watcher that drops events looks cheap. Two runs each write, read and delete every file."""
    with record.open("rb") as lines:
        seen = sum(1 for line in lines if re.search(rb"\bf\d+\.txt", line))
    report(f"{title}: calls on files recorded", str(seen), str(6 * FILES), seen >= 6 * FILES)


def in_guest(folder: Path, auditd: Path, tetragon: Path | None = None) -> None:
    jobs = {name: argv[-1] for name, argv in workloads(folder, 1).items() if name in TARGETS}
    # Every instruction is emulated, so the build is of a few files only.
    jobs["build"] = jobs["build"].replace("common/base/*.c common/protocol/*.c", "common/base/t*.c")
    jobs["outside"] = f"{WORK} calls {OUTSIDE_CALLS} ''"
    with shell([], folder, None) as outside:
        bare = measure(jobs, outside, outside)
        for name in TARGETS:
            report(f"{name}, bare (million instructions)", f"{bare[name].instructions / 1e6:.0f}")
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
            compare("bpftrace", measure(jobs, inside, outside), bare)
        report_seen("bpftrace", folder / "bpftrace.out")
        others = {"Tetragon": peers.tetragon(tetragon)} if tetragon else {}
        for name, peer in {**others, "auditd": peers.auditd(auditd)}.items():
            with peer as record:
                compare(name, measure(jobs, outside, outside), bare)
            report_seen(name, record)


def run(scratch: Path, tetragon: Path | None) -> None:
    peers.auditd_unpack(scratch)
    folders = [scratch, tetragon.resolve()] if tetragon else [scratch]
    boot = [ROOT / "tests/guest/boot", "--kernel", "6.12", "--count-instructions"]
    boot += [word for folder in folders for word in ("--share", folder)]
    python = ["env", f"PYTHONPATH={ROOT}/tests/e2e", "/usr/bin/python3", "-B", __file__]
    if subprocess.call(list(map(str, [*boot, "--timeout", 3600, "--", *python, *folders]))):
        sys.exit("the guest failed")


if __name__ == "__main__":
    # The guest's own files are on a tmpfs, where work is unusually cheap and snapshots are not.
    workspace = tempfile.mkdtemp()
    subprocess.run(["mke2fs", "-qt", "ext4", "/tmp/disk", "256M"], check=True, capture_output=True)
    subprocess.run(["mount", "-o", "loop,noinit_itable", "/tmp/disk", workspace], check=True)
    in_guest(Path(workspace), *map(Path, sys.argv[1:]))
