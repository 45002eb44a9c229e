"""The longest turn of the collector's loop, for which every gated call has to wait."""

import subprocess
from pathlib import Path

from rig import collector, report

RELOADS, STARTS, AT_ONCE = 20, 100, 4
TARGET_MS = 5


def run(scratch: Path) -> None:
    rules = scratch / "rules.yml"
    detection = "detection: {selection: {Image: /no/such/%d}, condition: selection}\n"
    text = "title: changes\nlogsource: {product: linux, category: process_creation}\n" + detection
    rules.write_text(text % 0)
    with collector(config={"rules": [str(rules)]}) as warden:

        def longest(what: str) -> None:
            took = warden.control("status")["longest_turn_us"] / 1000
            report(f"longest turn {what} (ms)", f"{took:.1f}", f"{TARGET_MS}", took <= TARGET_MS)

        warden.start("sleep", "600", flags=["--name", "resident"])
        warden.sandbox("resident")
        longest("up to the first sandbox")
        for _ in range(STARTS // AT_ONCE):
            jobs = [warden.start("true", stderr=subprocess.DEVNULL) for _ in range(AT_ONCE)]
            if any([job.wait() for job in jobs]):
                raise SystemExit("a sandbox did not start, so the run does not count")
        longest(f"after {STARTS} more")
        for number in range(1, RELOADS + 1):
            # The same rules again would not have to be compiled.
            rules.write_text(text % number)
            warden.cli("reload")
        longest(f"after {RELOADS} reloads too")
