"""What a workload pays, bare and under each watcher, interleaved in one run."""

import collections
import contextlib
import random
import signal
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

from harness import Cgroups, wait_for
from rig import CALLS, OPENS, WORK, collector, cpu_ns, report, spread, times, workloads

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
def bare(scratch: Path, _figures: dict) -> Iterator[Runner]:
    yield lambda argv: times(argv, scratch)[0]


@contextlib.contextmanager
def strace(scratch: Path, _figures: dict) -> Iterator[Runner]:
    tool = ["strace", "-f", "--seccomp-bpf", "-o", "/dev/null", "-e", f"trace={TRACED}"]
    yield lambda argv: times([*tool, *argv], scratch)[0]


@contextlib.contextmanager
def bpftrace(scratch: Path, figures: dict) -> Iterator[Runner]:
    """Filtered to a cgroup of its own, with tracefs mounted where only it sees that."""
    output = scratch / "bpftrace.out"
    script = 'mount -t tracefs none /sys/kernel/tracing; exec bpftrace -B line -e "$0" "$1"'
    with contextlib.closing(Cgroups()) as cgroups, output.open("w") as log:
        cgroup_id = str(cgroups.folder.stat().st_ino)
        argv = ["unshare", "-m", "sh", "-c", script, BPFTRACE, cgroup_id]
        with subprocess.Popen(argv, stdout=log, stderr=log) as tool:
            try:
                wait_for(lambda: "ready" in output.read_text(), "bpftrace", 30)
                yield lambda argv: times(cgroups.argv(cgroups.folder, *argv), scratch)[0]
            finally:
                tool.send_signal(signal.SIGINT)
    figures["bpftrace lost"].append(b"Lost " in output.read_bytes())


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
    "bare": bare,
    "standard": cgwarden("standard"),
    "production": cgwarden("production"),
    "bpftrace": bpftrace,
    "strace": strace,
}
SKIPPED = {("production", "opens"), ("strace", "opens")}


def measure(scratch: Path, rounds: int, scale: int, only: list[str]) -> dict:
    """Each round runs every watcher once, in a new order; a watcher is up only for its turn."""
    commands = {k: v for k, v in workloads(scratch, scale).items() if not only or k in only}
    figures, order, seeded = collections.defaultdict(list), list(WATCHERS), random.Random(1)
    for _ in range(rounds):
        seeded.shuffle(order)
        for name in order:
            with WATCHERS[name](scratch, figures) as run:
                for work, argv in commands.items():
                    if (name, work) not in SKIPPED:
                        tries = 1 if work == "build" or name == "strace" else 3
                        figures[name, work].append(median(run(argv) for _ in range(tries)))
                outside = times([WORK, "calls", CALLS, ""], scratch)[0]
                figures[name, "outside"].append(outside / CALLS)
    return figures


def ratios(figures: dict, name: str, work: str) -> list[float]:
    return [a / b for a, b in zip(figures[name, work], figures["bare", work], strict=True)]


def report_ratios(figures: dict, work: str, title: str, limit: float) -> None:
    report(f"{title}, bare (ms)", spread([ns / 1e6 for ns in figures["bare", work]], 0))
    for name in list(WATCHERS)[1:]:
        own = ratios(figures, name, work)
        if name == "standard":
            report(f"  {name}", spread(own), f"at most {limit}", median(own) <= limit)
        elif (name, work) == ("production", "files"):
            below = median(own) < median(ratios(figures, "bpftrace", work))
            report(f"  {name}", spread(own), "below bpftrace", below)
        else:
            report(f"  {name}", spread(own))


def report_opens(figures: dict, count: int) -> None:
    each = [ns / count for ns in figures["bare", "opens"]]
    ours, theirs = (
        [ns / count - base for ns, base in zip(figures[name, "opens"], each, strict=True)]
        for name in ("standard", "bpftrace")
    )
    report("open and close, bare (ns)", spread(each, 0))
    quarter = median(ours) <= median(theirs) / 4
    report("  added by standard", spread(ours, 0), "a quarter of bpftrace", quarter)
    lost = " losing events" if any(figures["bpftrace lost"]) else ""
    report("  added by bpftrace", spread(theirs, 0) + lost)
    cheap = median(figures["cpu"]) < median(each)
    report("  collector CPU per event", spread(figures["cpu"], 0), "below bare", cheap)


def run(scratch: Path, rounds: int, scale: int, only: list[str]) -> None:
    figures = measure(scratch, rounds, scale, only)
    for work, title, limit in [
        ("build", "a C build", 1.03),
        ("files", "unpack, grep and delete files", 1.2),
        ("execs", "short execs", 1.25),
    ]:
        if figures["bare", work]:
            report_ratios(figures, work, title, limit)
    if figures["bare", "opens"]:
        report_opens(figures, OPENS * scale)
    report("getppid outside any sandbox, bare (ns)", spread(figures["bare", "outside"], 0))
    for name in ("standard", "bpftrace"):
        report(f"  beside {name}", spread(figures[name, "outside"], 0))
