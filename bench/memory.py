"""Memory of the collector, its keeper and its BPF maps: at rest, and over a soak with churn."""

import contextlib
import itertools
import re
import subprocess
import time
from pathlib import Path
from statistics import median

from harness import Cgroups, Warden, cgroup_destroy, wait_for
from rig import WORK, collector, report

MB = 1e6
RUNS = 500  # sandboxes under run, which cost most; any more are found by a pattern


def resident(pids: set[int]) -> int:
    """Their pages in memory, those of a file once. Mappings of BPF maps are counted as maps."""
    private = 0
    shared: dict[tuple[str, ...], int] = {}
    for pid in pids:
        for section in re.split(r"\n(?=[0-9a-f]+-)", Path(f"/proc/{pid}/smaps").read_text()):
            _, _, *place = section.split("\n")[0].split(maxsplit=5)
            if place[-1].startswith(("anon_inode:bpf", "/sys/fs/bpf")):
                continue
            size = {key: int(kb) * 1024 for key, kb in re.findall(r"(\w+): +(\d+) kB", section)}
            private += size["Anonymous"]
            shared[*place] = max(shared.get((*place,), 0), size["Rss"] - size["Anonymous"])
    return private + sum(shared.values())


def maps(pid: int) -> int:
    sizes = {}
    for info in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(OSError):
            if found := re.search(r"memlock:\s+(\d+)\nmap_id:\s+(\d+)", info.read_text()):
                sizes[found[2]] = int(found[1])
    return sum(sizes.values())


def megabytes(warden: Warden) -> float:
    """The snapshot worker is left out: it ends when it has been idle for a while."""
    pids = {warden.collector.pid}
    for pid in warden.helpers():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if "\0keeper\0" in Path(f"/proc/{pid}/cmdline").read_text():
                pids.add(pid)
    return (resident(pids) + maps(warden.collector.pid)) / MB


def selecting(cgroups: Cgroups) -> dict:
    return {"sandboxes": [{"cgroup": f"{cgroups.parent}/*"}]}


def at_rest(scale: int) -> None:
    with contextlib.closing(Cgroups()) as cgroups, collector(config=selecting(cgroups)) as warden:
        script = f"{WORK} opens 200000 /etc/passwd; exec sleep 600"
        warden.start("sh", "-c", script).stdout.readline()
        used = megabytes(warden)
        report("memory with one sandbox (MB)", f"{used:.1f}", "at most 40", used <= 40)
        count = 500 * scale
        for number in range(count - 1):
            if number < RUNS - 1:
                argv = warden.argv("run", "--", "sleep", "600")
            else:
                argv = cgroups.argv(cgroups.make(f"s{number}"), "sleep", "600")
            warden.spawn(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        wait_for(lambda: warden.control("status")["events"]["exec"] > count, "the sandboxes")
        used = megabytes(warden)
        limit = 128 * scale
        report(
            f"memory with {count} sandboxes (MB)", f"{used:.1f}", f"at most {limit}", used <= limit
        )
        runs = {child.pid for child in warden.children[1 : RUNS + 1]}
        report("  not counted: each run command (MB)", f"{resident(runs) / RUNS / MB:.1f}")
        for row in warden.control("ps")["sandboxes"]:
            warden.control("kill", sandbox=row["id"])
        cgroups.close()
        wait_for(lambda: not warden.control("status")["sandboxes"], "their end")


def soak(scratch: Path, minutes: float) -> None:
    """Sandboxes of both sorts come and go, beside one that stays, while the journal rotates."""
    job = f"ls -R /usr/include/linux; {WORK} opens 2000 /etc/passwd; {WORK} each-connect 5 9"
    with contextlib.closing(Cgroups()) as cgroups:
        config = {**selecting(cgroups), "journal": {"max_size": "64MB", "segment_size": "4MB"}}
        with collector(config=config) as warden:
            stay = "while :; do cat /etc/passwd >/dev/null; sleep 0.1; done"
            warden.start("sh", "-c", stay, cwd=scratch)
            samples, end = [], time.monotonic() + minutes * 60
            for number in itertools.takewhile(lambda _: time.monotonic() < end, itertools.count()):
                folder = cgroups.make(f"s{number}")
                warden.run("sh", "-c", job, cwd=scratch)
                subprocess.run(cgroups.argv(folder, "sh", "-c", job), stdout=subprocess.DEVNULL)
                cgroup_destroy(folder)
                time.sleep(0.2)
                if number % 5 == 0:
                    samples.append(megabytes(warden))
            events = warden.control("status")["seq"]
    quarter = max(len(samples) // 4, 1)
    early, late = median(samples[quarter : 2 * quarter]), median(samples[-quarter:])
    title = f"soak: {minutes:g} min, {2 * number + 2} sandboxes, {events / 1e6:.1f}M events"
    report(title, f"{early:.1f} MB, then {late:.1f} MB", "flat", late <= early * 1.03)
