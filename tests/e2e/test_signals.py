"""A signal to a process outside the sandbox is held, however it is sent. Others cost no question.

Each signal here is for one process of the test's own. tests/guest/test_signals_to_many.py has those
for groups, for all processes and by name.
"""

import runpy
import signal
import subprocess

import pytest
from harness import BINARY, GUEST, TIMEOUT, is_frozen, released_binary, rule, scaled, wait_for
from sandboxes import CLASSES, PROGRAMS, PYTHON, WAY_NAMES, outcomes, sandbox_fixtures

way, sandbox = sandbox_fixtures(*dict.fromkeys([*WAY_NAMES, *["wrapper"] * (not GUEST)]))
# A container cannot name a process of the host.
not_in_a_container = pytest.mark.parametrize(
    "way", [name for name in WAY_NAMES if name not in ("runc", "wrapper")], indirect=True
)
SENDER = [*PYTHON, PROGRAMS / "signals.py"]
was_signalled = runpy.run_path(str(PROGRAMS / "signals.py"))["was_signalled"]
SENDING = ["kill", "tkill", "tgkill", "sigqueue", "tgsigqueue", "pidfd", "folder"]
OWNING = ["setown", "setown_ex", "ioctl"]
GATED = [*CLASSES, "signal"]


def on_signals(action):
    return rule("signalled", "process_signal", {"TargetImage|endswith": "/sleep"}, action)


def signal_records(sandbox, process):
    return sandbox.events(process, "--kind", "signal")


@pytest.fixture
def bystander():
    """It blocks SIGUSR1, so that /proc shows whether it was sent one."""
    process = subprocess.Popen(
        ["sleep", "1000"],
        start_new_session=True,
        preexec_fn=lambda: signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1]),
    )
    yield process
    process.kill()
    process.wait()


@pytest.mark.guest
@not_in_a_container
def test_every_way_to_signal_outside_is_refused_and_a_probe_is_not(sandbox, bystander):
    ways = [*SENDING, *OWNING, "ptrace"]
    sandbox.use(on_signals("deny"), gate=GATED)
    process = sandbox.start(*SENDER, "outside", bystander.pid, *ways, "probe")
    assert "signal" in process.gates
    assert outcomes(process) == [f"{way} EPERM" for way in ways] + ["probe ok"]
    assert not was_signalled(bystander.pid)
    records = signal_records(sandbox, process)
    calls = ["kill"] * len(SENDING) + ["set_owner"] * len(OWNING) + ["ptrace"]
    assert [record["call"] for record in records] == calls
    for record in records:
        assert record["target"] == {"pid": bystander.pid, "exe": "/usr/bin/sleep"}
        assert record["gate"] == process.gates["signal"]
    assert records[0]["signal"] == signal.SIGUSR1


def check_inside(sandbox, launcher, ways):
    sandbox.use(rule("any", "process_signal", {"Kind": "signal"}, "deny"), gate=GATED)
    process = sandbox.start(*launcher, *SENDER, "inside", *ways)
    assert "signal" in process.gates
    assert outcomes(process) == [f"{way} ok True" for way in ways]
    assert signal_records(sandbox, process) == []


@pytest.mark.guest
def test_signals_inside_the_sandbox_arrive_and_leave_no_record(sandbox):
    check_inside(sandbox, [], SENDING + OWNING)


@pytest.mark.guest
@not_in_a_container
def test_a_held_signal_arrives_only_once_it_is_approved(sandbox, bystander):
    sandbox.use(on_signals("pause"), gate=GATED)
    process = sandbox.start(*SENDER, "outside", bystander.pid, "pidfd", "pidfd")
    first = sandbox.request(process)
    wait_for(lambda: is_frozen(process.cgroup), "the freeze")
    assert not was_signalled(bystander.pid)
    assert (
        f"SIGUSR1 to /usr/bin/sleep (pid {bystander.pid})" in sandbox.warden.cli("pending").stdout
    )
    sandbox.warden.cli("approve", first["id"])
    assert process.stdout.readline() == "pidfd ok\n"
    assert was_signalled(bystander.pid)
    sandbox.warden.cli("deny", sandbox.request(process)["id"])
    assert outcomes(process) == ["pidfd EPERM"]
    assert len(signal_records(sandbox, process)) == 2
    answers = [record["op"] for record in sandbox.events(process, "--kind", "approval")]
    assert answers == ["request", "approve", "proceed", "request", "deny"]


@not_in_a_container
def test_without_a_gate_a_signal_is_traced(sandbox, bystander):
    sandbox.use(extends="observe")
    process = sandbox.start(*SENDER, "outside", bystander.pid, *SENDING, "probe")
    assert outcomes(process) == [f"{way} ok" for way in [*SENDING, "probe"]]
    seen = [(r["signal"], r["target"], r["result"]) for r in signal_records(sandbox, process)]
    target = {"pid": bystander.pid, "exe": "/usr/bin/sleep"}
    assert seen == [(signal.SIGUSR1, target, "ok")] * len(SENDING)


def test_a_shell_that_kills_its_children_is_not_interrupted_by_their_ends(warden):
    script = "sleep 9 & a=$!; sleep 9 & b=$!; sleep 9 & kill -9 $a $b $! || exit; wait"
    warden.run("dash", "-c", f"for i in $(seq {scaled(200)}); do {script}; done 2>&1")


def test_the_default_pack_holds_a_kill_outside(warden, bystander):
    warden.daemon()
    process = warden.start("sh", "-c", f"kill {bystander.pid}")
    request = warden.request()
    assert [finding["name"] for finding in request["event"]["findings"]] == ["outside-signal"]
    warden.cli("deny", request["id"])
    assert process.wait(TIMEOUT) == 1 and bystander.poll() is None
    replayed = [record for record in warden.json("replay") if record["kind"] == "signal"]
    assert [record["action"] for record in replayed] == ["pause"]


def test_a_filter_of_the_last_release_is_not_said_to_hold_signals(warden):
    strict = {"extends": "standard", "require_gates": True}
    warden.configure({"profiles": {"strict": strict}, "collector": {"gate": "seccomp"}})
    warden.binary = released_binary()
    warden.daemon()
    waiting = ["sh", "-c", "echo; read -r _; sleep 9 & kill $!"]
    before = warden.start(
        *waiting, flags=["--name", "before", "--profile", "strict"], stdin=subprocess.PIPE
    )
    before.stdout.readline()
    warden.stop()
    warden.binary = BINARY
    warden.daemon()
    warden.binary = released_binary()
    after = warden.start(
        *waiting, flags=["--name", "after", "--profile", "strict"], stdin=subprocess.PIPE
    )
    after.stdout.readline()
    warden.binary = BINARY
    for name, process in (("before", before), ("after", after)):
        row = warden.sandbox(name)
        assert row["state"] == "running" and "signal" in row["ungated"]
        process.communicate("\n", timeout=TIMEOUT)
        assert process.returncode == 0
