"""What the benchmarks share: scratch collectors, the workloads, and how figures are printed."""

import contextlib
import random
import shutil
import statistics
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness import DATA, ROOT, Warden

WORK = str(ROOT / "build/bench-work")
SIGMA = DATA / "sigma-linux"
RULE_FLAGS = ["--rules", str(SIGMA)] if SIGMA.is_dir() else []
FILES, EXECS, OPENS, CALLS = 2000, 200, 200_000, 1_000_000


@contextlib.contextmanager
def collector(*flags: str, config: dict | None = None) -> Iterator[Warden]:
    """A collector with the default pack and SigmaHQ's rules. A lost event voids the run."""
    folder = Path(tempfile.mkdtemp(prefix="cgw-bench-"))
    warden = Warden(folder)
    try:
        warden.configure(config or {})
        warden.daemon(*RULE_FLAGS, *flags)
        yield warden
        status = warden.control("status")
        if status and status["lost"]:
            raise SystemExit(f"the run lost {status['lost']} events, so it does not count")
        if status and status["actions"].get("throttle"):
            raise SystemExit("a rule throttled the workload, so the run does not count")
        if status:
            warden.stop()
    finally:
        warden.close()
        shutil.rmtree(folder)


def workloads(scratch: Path, scale: int) -> dict[str, list[str]]:
    """Makes the inputs in scratch, and returns each workload's command, to be run there."""
    shutil.copytree(ROOT / "common", scratch / "common")
    tree, seeded = scratch / "made", random.Random(1)
    for number in range(FILES * scale):
        path = tree / f"d{number // 50}/f{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(seeded.randbytes(1000).hex("\n", 32))
    with tarfile.open(scratch / "tree.tar", "w") as archive:
        archive.add(tree, "tree")
    shutil.rmtree(tree)
    (scratch / "file").touch()
    flags = "-O1 -I. -D_GNU_SOURCE -DPCRE2_CODE_UNIT_WIDTH=8"
    sources = "common/base/*.c common/protocol/*.c"
    build = f"for c in {sources}; do /usr/bin/gcc {flags} -c $c -o ${{c%c}}o; done"
    files = "tar xf tree.tar; grep -rq needle tree || :; rm -r tree"
    execs = f"i=0; while [ $i -lt {EXECS * scale} ]; do /bin/true; i=$((i+1)); done"
    return {
        "build": [WORK, "shell", str(scale), build],
        "files": [WORK, "shell", "1", files],
        "execs": [WORK, "shell", "1", execs],
        "opens": [WORK, "opens", str(OPENS * scale), str(scratch / "file")],
        "outside": [WORK, "calls", str(CALLS), ""],
    }


def times(argv: Sequence[object], cwd: Path, env: dict | None = None) -> list[int]:
    """Runs a workload, and returns the nanoseconds that it printed."""
    output = subprocess.check_output(
        list(map(str, argv)), cwd=cwd, env=env, stdin=subprocess.DEVNULL
    )
    return [int(line) for line in output.split()]


def cpu_ns(pid: int) -> int:
    """CPU time of all of a process's threads."""
    stats = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(stat.read_text().split()[0]) for stat in stats)


def spread(values: Sequence[float], digits: int = 2) -> str:
    """The median, with the quartiles."""
    low, middle, high = statistics.quantiles([*values, *values], n=4, method="inclusive")
    return f"{middle:.{digits}f} ({low:.{digits}f}-{high:.{digits}f})"


def report(what: str, figure: str, target: str = "", met: bool | None = None) -> None:
    verdict = "" if met is None else "met" if met else "MISSED"
    print(f"{what:<46} {figure:<36} {target:<22} {verdict}".rstrip(), flush=True)
