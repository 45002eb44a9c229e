"""Sandboxes across the death of the collector and of run, and against attempts from within."""

import os
import random
import signal
import time
from pathlib import Path

import pytest
from harness import BINARY, GUEST, TIMEOUT, is_frozen, rule, scaled, wait_for
from sandboxes import attempt, outcomes, rule_on, sandbox_fixtures

# In a guest the lsm gate holds every class of a watched cgroup too.
way, sandbox = sandbox_fixtures("run", *["watched"] * bool(GUEST))


def touch(sandbox, *names):
    for name in names:
        (sandbox.work / name).write_text("whole")
    return [sandbox.work / name for name in names]


@pytest.mark.guest
def test_the_collector_is_killed_at_100_random_moments(sandbox, listener):
    warden, chance = sandbox.warden, random.Random(3)
    guarded, asked, free = touch(sandbox, "guarded", "asked", "free")
    twice = rule("also", "file_delete", {"TargetFilename": str(asked)}, "pause")
    refusals = [rule_on(name, guarded, "deny") for name in ("exec", "delete")]
    refusals.append(rule_on("connect", listener.port, "deny"))
    sandbox.use(*refusals, rule_on("delete", asked, "pause"), twice)
    held = sandbox.start(*attempt("c", "delete", 1, asked))
    request = sandbox.request(held)

    def start(script, *argv):
        process = sandbox.start("sh", "-c", f"echo started; {script}", "sh", *argv)
        assert process.stdout.readline() == "started\n"
        return process

    suspended = start("read -r _; echo thawed")
    warden.cli("suspend", suspended.name)
    targets = {"exec": guarded, "delete": guarded, "connect": listener.port, "write": free}
    busy = {
        name: start('"$@" | sort -u', *attempt("c", name, 0, target))
        for name, target in targets.items()
    }
    wait_for(lambda: is_frozen(held.cgroup) and is_frozen(suspended.cgroup), "the freeze")

    for _ in range(scaled(100)):
        warden.stop(signal.SIGKILL)
        with warden.log.open("a") as log:
            argv = warden.argv("daemon", "--no-default-rules")
            warden.collector = warden.spawn(argv, stdout=log, stderr=log)
        if chance.random() < 0.5:
            wait_for(lambda: warden.collector.poll() is not None or warden.control("ps"), "a start")
        time.sleep(chance.uniform(0, 0.2))
        assert warden.collector.poll() is None, warden.log.read_text()
        assert is_frozen(held.cgroup) and is_frozen(suspended.cgroup)
    warden.stop(signal.SIGKILL)
    warden.daemon("--no-default-rules")

    for name, process in busy.items():
        assert outcomes(process) == ["ok" if name == "write" else "EPERM"]
    assert (guarded.exists(), asked.exists(), listener.accepted) == (True, True, 0)
    assert [waiting["id"] for waiting in warden.pending()] == [request["id"]]
    warden.cli("approve", request["id"])
    assert outcomes(held) == ["ok"]
    assert is_frozen(suspended.cgroup)
    warden.cli("resume", suspended.name)
    assert outcomes(suspended) == ["thawed"]
    warden.cli("verify")


def test_run_is_killed_at_100_random_moments(sandbox):
    """The command either never starts, or goes on as if nothing had happened."""
    warden, chance, survivors = sandbox.warden, random.Random(4), 0
    (guarded,) = touch(sandbox, "guarded")
    sandbox.use(rule_on("exec", guarded, "deny"), rule_on("exec", "/asked", "pause"))
    refusal_files = []
    script = 'echo $CGWARDEN_REFUSALS; for _ in 1 2 3 4; do rm "$0"; done; rm "$1"; echo "ended $?"'
    for number in range(scaled(100)):
        (asked,) = touch(sandbox, "asked")
        process = warden.start("sh", "-c", script, guarded, asked)
        if number % 2:
            refusal_files.append(Path(process.stdout.readline().strip()))
        time.sleep(chance.uniform(0, 0.03))
        process.kill()
        process.wait()
        if number % 2 or process.stdout.readline():
            request = warden.request()
            assert asked.exists()
            assert warden.control("approve", id=request["id"])["ok"]
            assert process.stdout.read() == "ended 0\n"
            survivors += 1
    assert guarded.exists()
    assert survivors >= scaled(100) // 2
    wait_for(lambda: not warden.control("ps")["sandboxes"], "the sandboxes to end")
    assert not any(path.exists() for path in refusal_files[:-1])


def test_run_replaces_a_collector_that_it_started(warden):
    target = warden.work / "file"
    target.touch()
    rules = warden.rules(rule_on("exec", target, "pause"))
    process = warden.start("rm", target, flags=["--rules", rules])
    request, first = warden.request(), warden.control("status")["pid"]
    os.kill(first, signal.SIGKILL)
    wait_for(lambda: (warden.control("status") or {}).get("pid", first) != first, "a new collector")
    assert target.exists()
    warden.cli("approve", request["id"])
    assert process.wait(TIMEOUT) == 0
    assert not target.exists()
    wait_for(lambda: not warden.helpers(), "the collector and both keepers to end")


@pytest.mark.guest
def test_a_sandbox_cannot_approve(sandbox):
    (target,) = touch(sandbox, "file")
    sandbox.use(rule_on("delete", target, "pause"))
    held = sandbox.start(*attempt("c", "delete", 1, target))
    request = sandbox.request(held)
    inside = sandbox.start("sh", "-c", '"$0" approve "$1" 2>&1; echo $?', BINARY, request["id"])
    complaint, status = outcomes(inside)
    assert ("inside a sandbox" in complaint, status) == (True, "1")
    assert [r["op"] for r in sandbox.events(inside, "--kind", "approval")] == ["reject"]
    assert sandbox.request(held)["id"] == request["id"]
    assert target.exists()


@pytest.mark.guest
def test_a_task_that_leaves_its_cgroup_suspends_the_sandbox(sandbox, cgroups):
    sandbox.use()
    script = 'sh -c \'echo $$ > "$0/cgroup.procs"\' "$0"; read -r _'
    process = sandbox.start("sh", "-c", script, cgroups.make("elsewhere"))
    wait_for(lambda: is_frozen(process.cgroup), "the freeze")
    assert sandbox.warden.sandbox(process.id)["state"] == "suspended"
    assert "leave_cgroup" in [r["call"] for r in sandbox.events(process, "--kind", "privilege")]


@pytest.mark.guest
def test_a_throttled_job_runs_at_its_share_and_recovers(sandbox):
    """Waiting for a CPU counts as running, so the load on the machine does not matter."""
    (marked,) = touch(sandbox, "marked")
    thresholds = {"throttle": 10, "pause": 1000, "suspend": 2000}
    marker = rule_on("read", marked, "alert", score=100)
    sandbox.use(marker, throttle="30%", half_life="1s", thresholds=thresholds)
    process = sandbox.start("sh", "-c", 'echo $$; true < "$0"; while :; do :; done', marked)
    schedstat = Path(f"/proc/{process.stdout.readline().strip()}/schedstat")

    def share(seconds):
        def sample():
            stat = dict(map(str.split, (process.cgroup / "cpu.stat").read_text().splitlines()))
            runnable = sum(map(int, schedstat.read_text().split()[:2]))
            return runnable - 1000 * int(stat.get("throttled_usec", 0)), time.monotonic_ns()

        before = sample()
        time.sleep(seconds)
        after = sample()
        return (after[0] - before[0]) / (after[1] - before[1])

    def state():
        return sandbox.warden.sandbox(process.id)["state"]

    wait_for(lambda: state() == "throttled", "the throttle")
    assert share(2) == pytest.approx(0.3, abs=0.12)
    wait_for(lambda: state() == "running", "the recovery")
    assert share(1) > 0.7
