"""What a workload pays, bare and under each watcher, interleaved in one run."""

import collections
import contextlib
import random
import signal
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

from harness import ROOT, Cgroups, wait_for
from rig import CALLS, OPENS, collector, cpu_ns, report, spread, times, workloads

Runner = Callable[[list[str]], int]
TRACED = "execve,openat,connect,unlinkat,unlink,renameat2,rename,fchmodat,exit_group"
BPFTRACE = """
BEGIN { printf("ready\\n"); }
tracepoint:syscalls:sys_enter_execve /cgroup == $1/ { join(args->argv); }
tracepoint:syscalls:sys_enter_openat /cgroup == $1/
  { printf("%d %s\\n", pid, str(args->filename)); }
tracepoint:syscalls:sys_enter_unlinkat /cgroup == $1/
  { printf("%d %s\\n", pid, str(args->pathname)); }
tracepoint:syscalls:sys_enter_connect /cgroup == $1/ { printf("%d connect\\n", pid); }
"""


@contextlib.contextmanager
def empty_gate(scratch: Path, _figures: dict) -> Iterator[Runner]:
    yield lambda argv: times([ROOT / "build/bench-floor", *argv], scratch)[0]


@contextlib.contextmanager
def strace(scratch: Path, _figures: dict) -> Iterator[Runner]:
    tool = ["strace", "-f", "--seccomp-bpf", "-o", "/dev/null", "-e", f"trace={TRACED}"]
    yield lambda argv: times([*tool, *argv], scratch)[0]


@contextlib.contextmanager
def bpftrace_watching(scratch: Path) -> Iterator[list]:
    """Gives the wrapper that puts a command in the one cgroup that bpftrace is filtered to.

    tracefs is mounted where only bpftrace sees it."""
    output = scratch / "bpftrace.out"
    script = 'mount -t tracefs none /sys/kernel/tracing; exec bpftrace -B line -e "$0" "$1"'
    with contextlib.closing(Cgroups()) as cgroups, output.open("w") as log:
        cgroup_id = str(cgroups.folder.stat().st_ino)
        argv = ["unshare", "-m", "sh", "-c", script, BPFTRACE, cgroup_id]
        with subprocess.Popen(argv, stdout=log, stderr=log) as tool:
            try:
                wait_for(lambda: "ready" in output.read_text(), "bpftrace", 30)
                yield cgroups.argv(cgroups.folder)
            finally:
                tool.send_signal(signal.SIGINT)


@contextlib.contextmanager
def bpftrace(scratch: Path, figures: dict) -> Iterator[Runner]:
    with bpftrace_watching(scratch) as wrapper:
        yield lambda argv: times([*wrapper, *argv], scratch)[0]
    figures["bpftrace lost"].append(b"Lost " in (scratch / "bpftrace.out").read_bytes())


def cgwarden(profile: str) -> Callable:
    @contextlib.contextmanager
    def watcher(scratch: Path, figures: dict) -> Iterator[Runner]:
        def run(argv: list[str]) -> int:
            before = cpu_ns(warden.collector.pid)
            flags = ["--profile", profile, "--ask", "none"]
            took = times(warden.argv("run", *flags, "--", *argv), scratch, warden.env)[0]
            if argv[1] == "opens" and profile == "standard":
                figures["cpu"].append((cpu_ns(warden.collector.pid) - before) / int(argv[2]))
            return took

        with collector() as warden:
            yield run

    return watcher


WATCHERS = {
    "standard": cgwarden("standard"),
    "production": cgwarden("production"),
    "empty gate": empty_gate,
    "bpftrace": bpftrace,
    "strace": strace,
}
COMPARED = {
    "build": ["standard", "bpftrace", "strace"],
    "files": list(WATCHERS),
    "execs": ["standard", "empty gate", "bpftrace", "strace"],
    "opens": ["standard", "bpftrace"],
    "outside": ["standard", "bpftrace"],
}


def measure(scratch: Path, work: str, argv: list[str], rounds: int) -> dict:
    """Pairs of times, watched and bare. A watcher is up only between two bare runs."""
    figures: dict[str, list] = collections.defaultdict(list)
    order, seeded = COMPARED[work][:], random.Random(1)

    def bare(argv: list[str]) -> int:
        return times(argv, scratch)[0]

    def turn(run: Runner, tries: int = 3) -> float:
        return median(run(argv) for _ in range(1 if work == "build" else tries))

    before = turn(bare)
    for _ in range(rounds):
        seeded.shuffle(order)
        for name in order:
            with WATCHERS[name](scratch, figures) as run:
                took = turn(bare if work == "outside" else run, 1 if name == "strace" else 3)
            after = turn(bare)
            figures[name].append((took, (before + after) / 2))
            figures["bare"].append(after)
            before = after
    return figures


def report_ratios(figures: dict, work: str, title: str, limit: float) -> None:
    ratios = {name: [took / bare for took, bare in figures[name]] for name in COMPARED[work]}
    report(f"{title}, bare (ms)", spread([ns / 1e6 for ns in figures["bare"]], 0))
    for name, own in ratios.items():
        if name == "standard":
            report(f"  {name}", spread(own), f"at most {limit}", median(own) <= limit)
        elif name == "production":
            report(f"  {name}", spread(own), "at most 2.2", median(own) <= 2.2)
        else:
            report(f"  {name}", spread(own))


def added(figures: dict, name: str, count: int) -> list[float]:
    return [(took - bare) / count for took, bare in figures[name]]


def report_opens(figures: dict, count: int) -> None:
    each = [ns / count for ns in figures["bare"]]
    ours, theirs = added(figures, "standard", count), added(figures, "bpftrace", count)
    report("open and close, bare (ns)", spread(each, 0))
    quarter = median(ours) <= median(theirs) / 4
    report("  added by standard", spread(ours, 0), "a quarter of bpftrace", quarter)
    lost = " losing events" if any(figures["bpftrace lost"]) else ""
    report("  added by bpftrace", spread(theirs, 0) + lost)
    cheap = median(figures["cpu"]) < median(each)
    report("  collector CPU per event", spread(figures["cpu"], 0), "below bare", cheap)


def report_outside(figures: dict) -> None:
    each = [ns / CALLS for ns in figures["bare"]]
    report("getppid outside any sandbox, bare (ns)", spread(each, 0))
    for name in COMPARED["outside"]:
        report(f"  added by {name}", spread(added(figures, name, CALLS), 0))


def run(scratch: Path, rounds: int, scale: int, only: list[str]) -> None:
    reports = {
        "build": lambda figures: report_ratios(figures, "build", "a C build", 1.03),
        "files": lambda figures: report_ratios(figures, "files", "unpack, grep and delete", 1.2),
        "execs": lambda figures: report_ratios(figures, "execs", "short execs", 1.25),
        "opens": lambda figures: report_opens(figures, OPENS * scale),
        "outside": report_outside,
    }
    for work, argv in workloads(scratch, scale).items():
        if not only or work in only:
            reports[work](measure(scratch, work, argv, rounds))
