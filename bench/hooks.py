"""What a hook costs the agent: from its start to its exit, with the collector's verdict between."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from harness import BINARY
from rig import collector, report, spread, times

CALLS = 100  # two hooks each, and so within the burst that a sandbox may report
TARGET_MS = 10
OUTPUT = "drwxr-xr-x 2 dev dev 4096 Jan  1 12:00 some-folder\n" * 80


def harness(command: str) -> None:
    """Runs in the sandbox. As an agent does, it starts each hook through a shell."""
    for number in range(CALLS):
        call = {"event": "call", "name": "shell", "input": {"command": f"ls -l src/{number}"}}
        for event in (call, {"event": "result", "text": OUTPUT}):
            text = json.dumps({"id": f"c{number}", **event}).encode()
            start = time.monotonic_ns()
            subprocess.run(["/bin/sh", "-c", command], input=text, check=True)
            print(time.monotonic_ns() - start)


def run(scratch: Path) -> None:
    commands = {
        "/bin/true in place of a hook": "/bin/true",
        "hook as run installs it": f"{BINARY}-hook generic",
        "cgwarden hook": f"{BINARY} hook generic",
    }
    with collector() as warden:
        env = {**warden.env, "PYTHONPATH": os.pathsep.join(sys.path)}
        for what, command in commands.items():
            argv = warden.argv("run", "--", sys.executable, "-B", __file__, command)
            took = [ns / 1e6 for ns in times(argv, scratch, env)]
            if "installs" in what:
                report(f"{what} (ms)", spread(took), f"{TARGET_MS}", median(took) < TARGET_MS)
            else:
                report(f"{what} (ms)", spread(took))
        if warden.control("status")["events"]["tool"] != 2 * 2 * CALLS:
            raise SystemExit("not every hook was recorded, so the run does not count")


if __name__ == "__main__":
    harness(sys.argv[1])
