"""Throttling and usage on cgroups that have the cpu, memory and pids controllers."""

import time

import pytest
from harness import wait_for
from sandboxes import PYTHON, outcomes, rule_on, sandbox_fixtures

pytestmark = pytest.mark.guest
way, sandbox = sandbox_fixtures("run")


def cpu_stat(process, key):
    words = (process.cgroup / "cpu.stat").read_text().split()
    return int(words[words.index(key) + 1])


@pytest.mark.parametrize(
    "usual, share", [("max 100000", 0.3), ("160000 200000", 0.3), ("10000 100000", 0.1)]
)
def test_a_throttle_lowers_cpu_max_and_then_restores_it(sandbox, usual, share):
    marked = sandbox.work / "marked"
    marked.touch()
    thresholds = {"throttle": 10, "pause": 1000, "suspend": 2000}
    sandbox.use(rule_on("read", marked, "alert", score=20), throttle="30%", thresholds=thresholds)
    process = sandbox.start("sh", "-c", 'read -r _; true <"$0"; while :; do :; done', marked)
    limit = process.cgroup / "cpu.max"
    limit.write_text(usual)
    process.stdin.write("\n")
    process.stdin.flush()
    wait_for(lambda: sandbox.warden.sandbox(process.id)["state"] == "throttled", "the throttle")
    quota, period = map(int, limit.read_text().split())
    assert quota / period == share

    start, used, stalls = (
        time.monotonic(),
        *(cpu_stat(process, key) for key in ("usage_usec", "nr_throttled")),
    )

    def stalled_ten_times():
        assert (process.cgroup / "cgroup.freeze").read_text() == "0\n"
        return cpu_stat(process, "nr_throttled") >= stalls + 10

    wait_for(stalled_ten_times, "the kernel to hold the job back")
    assert (cpu_stat(process, "usage_usec") - used) / 1e6 < 1.4 * share * (time.monotonic() - start)
    sandbox.warden.cli("suspend", process.id)
    sandbox.warden.cli("resume", process.id)
    wait_for(lambda: limit.read_text() == f"{usual}\n", "the usual limit")


def test_usage_is_read_from_the_controllers(sandbox):
    """A file in memory is in no process's resident set: only the controller knows of it."""
    sandbox.use()
    script = """import _thread, os, time
os.posix_fallocate(os.memfd_create("ballast"), 0, 64 << 20)
for _ in range(6):
    _thread.start_new_thread(time.sleep, (999,))
print("ready")
os.read(0, 1)
os._exit(0)"""
    process = sandbox.start(*PYTHON, "-c", script)
    assert process.stdout.readline() == "ready\n"

    def usage():
        return [record["usage"] for record in sandbox.events(process, "--kind", "usage")]

    sample = wait_for(lambda: [u for u in usage() if u["tasks"] == 7], "a sample")[-1]
    charged = int((process.cgroup / "memory.current").read_text())
    assert charged > 64 << 20
    assert sample["memory_bytes"] == pytest.approx(charged, rel=0.05)
    assert (process.cgroup / "pids.current").read_text() == "7\n"
    used_ms = cpu_stat(process, "usage_usec") // 1000
    assert outcomes(process) == []
    assert 0.8 * used_ms < sum(u["cpu_ms"] for u in usage()) < 2 * used_ms
