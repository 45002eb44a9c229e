"""Ordinary mishaps, one at a time: none opens a gate or thaws a sandbox, and each is said."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys

import pytest
from faults import (
    HOUR,
    Clock,
    block_damage,
    disk_fill,
    disk_free,
    fill,
    gaps,
    journal_back_up,
    small_disk,
)
from harness import (
    BINARY,
    GUEST,
    TIMEOUT,
    cgroup_path,
    is_frozen,
    released_binary,
    rule,
    wait_for,
)
from journal_format import segments
from sandboxes import attempt, outcomes, rule_on, sandbox_fixtures

way, sandbox = sandbox_fixtures("run", *["watched"] * bool(GUEST))

# For each line that it is given, it tries to remove the guarded file and says how that went.
TRIES = 'echo ready; while read -r _; do rm "$0" 2>/dev/null; echo $?; done'
REFUSED = "126\n"


class Job:
    """A sandbox from run in which a denied command can be tried."""

    def __init__(self, warden, name="job", flags=()):
        self.warden, self.name = warden, name
        self.process = warden.start(
            *("sh", "-c", TRIES, warden.work / "guarded"),
            flags=["--name", name, *flags],
            stdin=subprocess.PIPE,
        )
        assert self.process.stdout.readline() == "ready\n"
        row = warden.sandbox(name)
        self.id, self.cgroup = row["id"], cgroup_path(row["cgroup"])

    def state(self):
        return self.warden.sandbox(self.id)["state"]

    def suspend(self, *flags):
        self.warden.cli("suspend", self.id, *flags)
        wait_for(lambda: is_frozen(self.cgroup), "the freeze")

    def check_held(self):
        assert (self.state(), (self.cgroup / "cgroup.freeze").read_text()) == ("suspended", "1\n")

    def check_gated(self):
        self.process.stdin.write("\n")
        self.process.stdin.flush()
        assert self.process.stdout.readline() == REFUSED
        assert (self.warden.work / "guarded").exists()


def guard(warden, **config):
    (warden.work / "guarded").touch()
    rules = warden.rules(rule_on("exec", warden.work / "guarded", "deny"))
    warden.configure({"rules": [str(rules)], **config})


def restart(warden, how=signal.SIGKILL):
    warden.stop(how)
    warden.daemon()


def test_a_sandbox_with_resolvers_of_its_own_outlives_restarts(warden, cgroups):
    warden.configure({"sandboxes": [{"cgroup": f"{cgroups.parent}/*"}]})
    warden.daemon()
    (warden.work / "resolv.conf").write_text("nameserver 127.0.0.11\n")
    own_resolver = 'mount --bind resolv.conf /etc/resolv.conf && exec "$@"'
    inside = cgroups.argv(cgroups.make("box"), "sleep", "600")
    warden.spawn(["unshare", "-m", "sh", "-c", own_resolver, "sh", *inside])
    wait_for(lambda: warden.events("--where", "op=set"), "its resolvers")
    first = warden.sandbox("box")["id"]
    warden.cli("suspend", "box")
    for _ in range(3):
        restart(warden, signal.SIGTERM)
        assert [(row["id"], row["state"]) for row in warden.json("ps")] == [(first, "suspended")]
    assert not gaps(warden, "--where", "op=missing")


def test_a_freeze_that_is_not_ours_is_never_lifted(warden, cgroups):
    folder = cgroups.make("box")
    warden.daemon()
    warden.spawn(cgroups.argv(folder, "sleep", "600"))
    warden.cli("watch", folder)
    (folder / "cgroup.freeze").write_text("1")
    restart(warden)
    warden.cli("suspend", "box")
    restart(warden, signal.SIGTERM)
    warden.cli("resume", "box")
    row = warden.sandbox("box")
    assert (row["state"], row["frozen"]) == ("running", True)
    assert "docker pause" in row["frozen_reason"]
    assert (folder / "cgroup.freeze").read_text() == "1\n"

    # One of ours is, also by a later collector.
    (folder / "cgroup.freeze").write_text("0")
    warden.cli("suspend", "box")
    restart(warden)
    warden.cli("resume", "box")
    wait_for(lambda: not is_frozen(folder), "the thaw")


@pytest.mark.guest
@pytest.mark.parametrize("gate_class", ["delete", "connect"])
@pytest.mark.parametrize("change", ["set", "reload"])
def test_a_held_call_gets_its_answer_after_its_gate_is_taken_away(
    sandbox, listener, gate_class, change
):
    file = sandbox.work / "file"
    file.touch()
    target = file if gate_class == "delete" else listener.port
    sandbox.use(rule_on(gate_class, target, "pause"))
    held = sandbox.start(*attempt("c", gate_class, 1, target))
    request = sandbox.request(held)
    if change == "set":
        sandbox.warden.cli("set", held.id, "--profile", "observe")
    else:
        sandbox.use(gate=["exec"])
    sandbox.warden.cli("deny", request["id"])
    assert outcomes(held) == ["EPERM"]
    assert (file.exists(), listener.accepted) == (True, 0)


def test_an_older_journal_holds_what_it_cannot_account_for(warden):
    guard(warden)
    warden.daemon()
    quiet, changed = Job(warden, "quiet"), Job(warden, "changed")
    restore = journal_back_up(warden)
    changed.suspend()
    unknown = Job(warden, "unknown", ["--label", "role=coder"])
    warden.stop()
    restore()
    warden.daemon()

    assert quiet.state() == "running" and not gaps(warden, "--where", "sandbox.name=quiet")
    assert "older copy" in gaps(warden, "--where", "sandbox.name=changed")[0]
    assert "does not have" in gaps(warden, "--where", "sandbox.name=unknown")[0]
    assert warden.sandbox(unknown.id)["labels"] == {"role": "coder"}
    restart(warden)
    for job in (changed, unknown):
        job.check_held()
        warden.cli("resume", job.name)
        job.check_gated()
    restart(warden)
    assert [row["state"] for row in warden.json("ps")] == ["running"] * 3


@pytest.mark.parametrize("followed", [True, False], ids=["in the middle", "at the end"])
def test_a_flipped_bit_in_a_suspension_thaws_nothing(warden, followed):
    guard(warden)
    warden.daemon()
    job, other = Job(warden), Job(warden, "other")
    job.suspend("--reason", "a closer look")
    if followed:
        warden.run("true")
    warden.stop(signal.SIGKILL)
    block_damage(warden, "a closer look")
    warden.daemon()
    job.check_held()
    assert "damaged" in gaps(warden, "--where", "sandbox.name=job")[0]
    other.check_gated()


def test_on_a_full_disk_a_suspension_lasts_and_an_operator_can_kill(warden):
    guard(warden)
    with small_disk(warden.state / "journal"):
        warden.daemon()
        job, doomed, other = Job(warden), Job(warden, "doomed"), Job(warden, "other")
        disk_fill(warden)
        assert "No space left" in warden.json("suspend", "job")[0]["journal_error"]
        refused = warden.cli("resume", "job", check=False)
        assert refused.returncode == 1 and "No space left" in refused.stderr

        restart(warden)
        job.check_held()
        warden.cli("kill", "doomed")
        assert doomed.process.wait(TIMEOUT) == 128 + signal.SIGKILL
        disk_free(warden)
        other.check_gated()
        restart(warden)
        job.check_held()
        assert "could not be written" in gaps(warden, "--where", "sandbox.name=job")[0]
        assert warden.json("verify")[0]["ok"]


def test_retention_frees_a_full_disk(warden):
    with small_disk(warden.state / "journal", "4m"):
        for _ in range(4):
            warden.run("true")
        fill(warden.state / "journal/ballast")
        warden.configure({"journal": {"max_size": "100kB"}})
        before = segments(warden.state)
        warden.daemon()
        wait_for(lambda: not before[0].exists(), "retention")
        wait_for(lambda: warden.run("true", check=False).returncode == 0, "room")


def test_run_does_not_take_over_the_sandboxes_of_a_stopped_daemon(warden):
    guard(warden)
    warden.daemon()
    job = Job(warden)
    warden.stop()
    plain = subprocess.run([BINARY, "run", "--", "true"], **warden.options({}))
    assert plain.returncode == 125 and "systemctl start cgwarden" in plain.stderr
    warden.daemon()
    job.check_gated()


def test_run_does_not_put_another_runs_sandboxes_under_its_own_rules(warden):
    guard(warden)
    job = Job(warden)
    job.process.send_signal(signal.SIGSTOP)
    os.kill(warden.control("status")["pid"], signal.SIGKILL)
    wait_for(lambda: not warden.control("status"), "the collector's end")
    plain = subprocess.run([BINARY, "run", "--", "true"], **warden.options({}))
    assert plain.returncode == 125 and str(warden.config) in plain.stderr
    job.process.send_signal(signal.SIGCONT)
    job.check_gated()


def test_a_daemon_takes_over_from_the_collector_that_run_started(warden):
    guard(warden)
    job = Job(warden)
    assert warden.control("status")["transient"]
    warden.daemon()
    assert job.state() == "running"
    job.check_gated()


def test_requests_time_out_and_risk_decays_after_the_clock_steps_back(warden):
    asks = rule("asks", "process_creation", {"Image|endswith": "/rm"}, "pause", score=40)
    profile = {"approval_timeout": "3s", "half_life": "200ms"}
    warden.configure({"rules": [str(warden.rules(asks))], "profiles": {"brief": profile}})
    clock = Clock(warden)
    warden.daemon(env=clock.env)
    (warden.work / "guarded").touch()
    job = Job(warden, flags=["--profile", "brief"])
    clock.step(-HOUR)
    job.check_gated()
    assert warden.events("--where", "op=timeout")
    wait_for(lambda: warden.sandbox("job")["risk"] < 1, "the risk to decay")
    assert ["the clock was set back" in gap for gap in gaps(warden)].count(True) == 1
    times = [record["time"] for record in warden.events()]
    assert times == sorted(times) and len(times) > 10


def test_a_journal_that_is_deleted_is_begun_again(warden):
    guard(warden)
    warden.daemon()
    job = Job(warden)
    shutil.rmtree(warden.state / "journal")
    wait_for(lambda: warden.control("status").get("journal_loss"), "the loss to be noticed")
    job.check_gated()
    assert "deleted or replaced" in gaps(warden)[0]
    assert warden.json("events", "--findings", check=False)[-1]["action"] == "deny"
    doctor = warden.cli("doctor", check=False)
    assert doctor.returncode == 1 and "deleted or replaced" in doctor.stdout
    restart(warden)
    assert job.state() == "running"
    job.check_gated()


def test_without_its_state_folder_a_collector_ends_and_the_next_holds_all(warden):
    guard(warden)
    warden.daemon()
    job = Job(warden)
    for name in ("journal", "keys"):
        shutil.rmtree(warden.state / name)
    for name in ("lock", "control.sock"):
        (warden.state / name).unlink()
    assert warden.collector.wait(TIMEOUT) == 1
    warden.daemon()
    job.check_held()
    warden.cli("resume", "job")
    job.check_gated()


def test_a_collector_with_too_few_descriptors_changes_nothing(warden):
    guard(warden)
    warden.daemon()
    job, frozen = Job(warden), Job(warden, "frozen")
    frozen.suspend()
    warden.stop()
    for limit in (8, 20, 40, 60, 80):
        argv = ["prlimit", f"--nofile={limit}", *warden.argv("daemon")]
        done = subprocess.run(argv, timeout=TIMEOUT, **warden.options({}))
        assert done.returncode == 1, done.stderr
        assert "Too many open files" in done.stderr or "file descriptors" in done.stderr
        assert is_frozen(frozen.cgroup)
    warden.daemon()
    frozen.check_held()
    job.check_gated()
    assert not gaps(warden, "--where", "op=missing")


def test_pending_works_with_many_long_requests(warden):
    warden.daemon("--rules", warden.rules(rule_on("exec", "*", "pause")))
    long = "x" * 120_000
    for _ in range(50):
        warden.start("sh", "-c", 'rm "$0"; :', long, stderr=subprocess.DEVNULL)
    wait_for(lambda: warden.control("status")["requests"] == 50, "the requests")
    assert 0 < sum(request.get("cut", False) for request in warden.pending()) < 50
    shown = [request["event"]["process"]["argv"] for request in warden.json("pending")]
    assert shown == [["rm", long]] * 50


def test_an_exec_under_way_when_the_collector_dies_has_one_record(warden):
    """The collector dies between the two sightings of an exec that a frozen process makes."""
    warden.daemon()
    script = 'echo ready; i=0; until [ -e stop ]; do i=$((i+1)); /bin/true $i; done; echo "$i"'
    job = warden.start("sh", "-c", script)
    assert job.stdout.readline() == "ready\n"
    for _ in range(12):
        # Each reply is a flush, so the journal ends wherever the exec happens to be.
        for _ in range(20):
            warden.control("sync")
        restart(warden)
    (warden.work / "stop").touch()
    count = int(job.communicate(timeout=TIMEOUT)[0])
    execs = warden.events("--kind", "exec", "--where", "process.exe=*/true")
    numbers = [int(record["process"]["argv"][1]) for record in execs]
    assert count > 12 and numbers == list(range(1, count + 1))


IMPOSTOR = """
import os, socket, sys
control = socket.socket(socket.AF_UNIX)
control.connect(sys.argv[1])
control.sendall(sys.argv[2].encode() + b"\\n")
if os.fork():
    os._exit(0)
print(control.makefile().readline(), end="")
"""
TAKE_PID = """
import ctypes, signal, sys
wanted = ctypes.c_int(int(sys.argv[1]))
arguments = (ctypes.c_uint64 * 11)(0, 0, 0, 0, signal.SIGCHLD, 0, 0, 0, ctypes.addressof(wanted), 1)
pid = ctypes.CDLL(None).syscall(435, arguments, ctypes.sizeof(arguments))
if pid:
    print(pid, flush=True)
sys.stdin.read()
"""


@pytest.mark.guest
def test_a_caller_whose_pid_an_outsider_has_taken_cannot_approve(sandbox):
    warden, file = sandbox.warden, sandbox.work / "file"
    file.touch()
    sandbox.use(rule_on("delete", file, "pause"))
    held = sandbox.start(*attempt("c", "delete", 1, file))
    request = sandbox.request(held)
    order = json.dumps({"op": "approve", "id": request["id"]})
    script = 'echo ready; read -r _; "$@" & pid=$!; wait; echo $pid; read -r _'
    argv = [sys.executable, "-S", "-c", IMPOSTOR, warden.state / "control.sock", order]
    flags = ["--profile", "observe"]
    inside = warden.start("sh", "-c", script, "sh", *argv, flags=flags, stdin=subprocess.PIPE)
    assert inside.stdout.readline() == "ready\n"
    warden.collector.send_signal(signal.SIGSTOP)
    try:
        inside.stdin.write("\n")
        inside.stdin.flush()
        pid = inside.stdout.readline()
        outsider = warden.spawn([sys.executable, "-S", "-c", TAKE_PID, pid], stdin=subprocess.PIPE)
        assert outsider.stdout.readline() == pid
    finally:
        warden.collector.send_signal(signal.SIGCONT)
    reply = json.loads(inside.stdout.readline())
    outsider.communicate()
    inside.communicate()
    assert not reply["ok"] and "inside a sandbox" in reply["error"]
    assert sandbox.request(held)["id"] == request["id"] and file.exists()


def test_a_runtime_may_hand_over_on_several_lines_but_only_a_listener(warden):
    warden.daemon()
    state = json.dumps({"ociVersion": "1.0.2", "fds": ["seccompFd"], "pid": 1}, indent=2)
    with socket.socket(socket.AF_UNIX) as control, open("/dev/null") as other:
        control.connect(str(warden.state / "control.sock"))
        socket.send_fds(control, [state[:30].encode()], [other.fileno()])
        control.sendall(state[30:].encode())
        assert "no seccomp listener" in json.loads(control.makefile().readline())["error"]


def test_an_upgrade_keeps_the_last_releases_sandboxes_with_their_run_and_keeper(warden):
    (warden.work / "guarded").touch()
    (asked := warden.work / "asked").touch()
    rules = [rule_on("exec", warden.work / "guarded", "deny"), rule_on("exec", asked, "pause")]
    warden.configure({"rules": [str(warden.rules(*rules))]})
    warden.binary = released_binary()
    warden.daemon()
    job, frozen = Job(warden), Job(warden, "frozen")
    frozen.suspend()
    held = warden.start("rm", asked)
    request = warden.request()
    warden.stop()

    warden.binary = BINARY
    warden.daemon()
    assert not gaps(warden, "--where", "op=missing")
    job.check_gated()
    frozen.check_held()
    warden.cli("approve", request["id"])
    assert held.wait(TIMEOUT) == 0 and not asked.exists()
    warden.cli("resume", "frozen")
    frozen.check_gated()
    # A run of that release starts a sandbox with the new collector, too.
    warden.binary = released_binary()
    Job(warden, "later").check_gated()
    warden.binary = BINARY
    assert warden.json("verify")[0]["ok"]


def test_verbose_says_how_each_verdict_fell(warden):
    guard(warden)
    warden.daemon("--verbose")
    Job(warden).check_gated()
    lines = warden.log.read_text().splitlines()
    assert any("job: allowed at the" in line and "no rule stops it" in line for line in lines)
    refused = next(line for line in lines if "job: refused at the" in line)
    assert "exec rm" in refused and "deny-exec" in refused
    assert any("tried" in line and "deny-exec" in line for line in lines)
