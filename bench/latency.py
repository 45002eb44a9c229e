"""How long a start, a gate and the freezer take."""

import contextlib
import time
from pathlib import Path
from statistics import quantiles

from harness import Cgroups, free_port, is_frozen, rule, wait_for
from rig import WORK, collector, report, times

TRIES = 2000
FREEZES = 200


def percentiles(what: str, ns: list[int]) -> None:
    cuts = quantiles(ns, n=100)
    report(f"{what} (us)", f"p50 {cuts[49] / 1000:.0f}, p99 {cuts[98] / 1000:.0f}")


def starts(scratch: Path) -> None:
    with collector() as warden:
        took = []
        for _ in range(100):
            start = time.monotonic_ns()
            times(warden.argv("run", "--", "true"), scratch, warden.env)
            took.append(time.monotonic_ns() - start)
    percentiles("run -- true, with a collector up", took)


def gates(scratch: Path) -> None:
    write = [WORK, "each-write", TRIES, scratch / "written"]
    connect = [WORK, "each-connect", TRIES, free_port()]
    percentiles("open for writing, bare", times(write, scratch))
    percentiles("connect, bare", times(connect, scratch))
    with collector() as warden, contextlib.closing(Cgroups()) as cgroups:
        gated = warden.argv("run", "--profile", "production", "--", *write)
        percentiles("open for writing, seccomp gate", times(gated, scratch, warden.env))
        warden.cli("watch", cgroups.folder)
        percentiles("connect, cgroup gate", times(cgroups.argv(cgroups.folder, *connect), scratch))


def freezes(scratch: Path) -> None:
    """After a call that has no gate."""
    marked = scratch / "marked"
    marked.touch()
    with collector() as warden, contextlib.closing(Cgroups()) as cgroups:
        stop = rule("stop", "file_access", {"TargetFilename": str(marked)}, "suspend")
        warden.configure({"rules": [str(warden.rules(stop))], "collector": {"gate": "cgroup"}})
        warden.cli("reload")
        warden.cli("watch", cgroups.folder, "--name", "job")
        job = warden.spawn(cgroups.argv(cgroups.folder, WORK, "each-freeze", str(FREEZES), marked))
        for _ in range(FREEZES):
            time.sleep(0.04)
            wait_for(lambda: is_frozen(cgroups.folder), "the freeze")
            time.sleep(0.02)
            warden.control("resume", sandbox="job")
        percentiles("event to frozen", [int(line) for line in job.communicate()[0].split()])


def run(scratch: Path) -> None:
    starts(scratch)
    gates(scratch)
    freezes(scratch)
