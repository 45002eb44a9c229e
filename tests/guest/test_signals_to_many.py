"""Signals for a group, for all processes and by name, under both gates.

A mistake here could end any process, so these tests exist only inside a guest.
"""

import os
import signal
from pathlib import Path

import pytest
from conftest import fresh_warden
from harness import GUEST, TIMEOUT
from sandboxes import PYTHON, outcomes, sandbox_fixtures
from test_signals import (
    GATED,
    OWNING,
    SENDER,
    SENDING,
    check_inside,
    on_signals,
    signal_records,
    was_signalled,
)

__test__ = bool(GUEST)
pytestmark = pytest.mark.guest
way, sandbox = sandbox_fixtures("watched", "seccomp")
IN_NAMESPACE = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
# Process 1 starts a bystander, which is process 2 and leads a group.
INIT = """
import signal, subprocess
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
subprocess.Popen(["sleep", "1000"], process_group=0)
print(flush=True)
signal.pause()
"""
# It makes that namespace in the session of the command that it becomes, so that the two can share
# a process group.
BESIDE_A_NAMESPACE = f"""
import os, subprocess, sys
made = subprocess.Popen({[*IN_NAMESPACE, *PYTHON, "-c", INIT]}, stdout=subprocess.PIPE,
                        stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
made.stdout.readline()
with open("namespace", "w") as file:
    file.write(str(made.pid))
os.execvp(sys.argv[1], sys.argv[1:])
"""
ENTER = 'ns=/proc/$(cat namespace)/ns; exec nsenter --pid=$ns/pid_for_children -m$ns/mnt "$@"'


@pytest.fixture
def namespace_bystander(sandbox, monkeypatch):
    """The next sandbox can ENTER a new pid namespace. This then gives its bystander's real id."""
    spawn, file = sandbox.spawn, sandbox.work / "namespace"
    monkeypatch.setattr(
        sandbox, "spawn", lambda argv: spawn([*PYTHON, "-c", BESIDE_A_NAMESPACE, *argv])
    )
    yield lambda: only_child(only_child(int(file.read_text())))
    os.kill(int(file.read_text()), signal.SIGKILL)


def only_child(pid):
    return int(Path(f"/proc/{pid}/task/{pid}/children").read_text().split()[0])


def test_signals_to_many_inside_the_sandbox_arrive_and_leave_no_record(sandbox):
    check_inside(sandbox, IN_NAMESPACE, [*SENDING, *OWNING, "group", "setown_group", "all"])


@pytest.mark.parametrize(
    "how, scope, answer",
    [
        ("group", "group", "approve"),
        ("own_group", "group", "deny"),
        ("setown_group", "group", "deny"),
        ("all", "all", "approve"),
        ("all", "all", "deny"),
    ],
)
def test_a_signal_to_many_reaches_all_of_them_or_none(
    sandbox, namespace_bystander, how, scope, answer
):
    sandbox.use(on_signals("pause"), gate=GATED)
    process = sandbox.start("sh", "-c", ENTER, "sh", *SENDER, "mixed", 2, how)
    request, pid = sandbox.request(process), namespace_bystander()
    assert request["event"]["target"] == {"pid": pid, "exe": "/usr/bin/sleep", "scope": scope}
    assert not was_signalled(pid)
    sandbox.warden.cli(answer, request["id"])
    result, own_was_signalled = outcomes(process)[0].split()
    assert was_signalled(pid) == (own_was_signalled == "True") == (answer == "approve")
    # The kernel does not report that kill(-1) was refused for each process.
    assert result == ("ok" if answer == "approve" else "EPERM") or how == "all"
    assert len(signal_records(sandbox, process)) == 1


def test_a_number_of_another_pid_namespace_is_followed(sandbox, namespace_bystander):
    sandbox.use(on_signals("deny"), gate=GATED)
    process = sandbox.start("sh", "-c", ENTER, "sh", *SENDER, "outside", 2, *SENDING, *OWNING)
    assert outcomes(process) == [f"{way} EPERM" for way in SENDING + OWNING]
    targets = {record["target"]["pid"] for record in signal_records(sandbox, process)}
    assert targets == {namespace_bystander()}


@pytest.fixture
def warden():
    with fresh_warden() as made:
        yield made


def test_the_default_pack_asks_about_pkill_only_if_it_finds_a_process_outside(warden):
    warden.daemon()
    own = "sleep 1000 & until pkill -x sleep; do :; done; wait"
    warden.run(*IN_NAMESPACE, "sh", "-c", own)
    assert not [record for record in warden.events("--findings") if record["action"] != "alert"]

    bystander = warden.spawn([*PYTHON, "-c", "import signal; signal.pause()", "a-bystander"])
    process = warden.start("pkill", "-f", "a-bystande[r]")
    request = warden.request()
    assert request["event"]["target"]["pid"] == bystander.pid
    warden.cli("deny", request["id"])
    process.wait(TIMEOUT)
    assert bystander.poll() is None
