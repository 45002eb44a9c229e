"""The cgroup gate alone: connects in a cgroup that has no seccomp filter."""

import os
import signal
from pathlib import Path

import pytest
import sandboxes
from harness import is_frozen, wait_for
from sandboxes import LANGUAGES, attempt, check_refused_and_approved, outcomes, rule_on
from test_tracing_cgroups import stopped

pytestmark = pytest.mark.guest
way, sandbox = sandboxes.sandbox_fixtures("watched-without-lsm")


@pytest.mark.parametrize("language", LANGUAGES)
def test_refused_connects_have_no_effect_and_an_approved_one_has(sandbox, language, listener):
    assert check_refused_and_approved(sandbox, language, "connect", listener) == "cgroup"


def test_a_class_without_a_gate_is_frozen_afterwards_and_claims_no_refusal(sandbox):
    target = sandbox.work / "file"
    target.touch()
    sandbox.use(rule_on("delete", target, "deny"))
    process = sandbox.start("sh", "-c", "rm $0; read -r _; echo went on", target)
    request = sandbox.request(process)
    assert "delete" not in process.gates
    assert (request["event"]["action"], request["event"]["result"]) == ("pause", "ok")
    wait_for(lambda: is_frozen(process.cgroup), "the freeze")
    sandbox.warden.cli("deny", request["id"])
    assert sandbox.warden.sandbox(process.id)["state"] == "suspended"
    sandbox.warden.cli("resume", process.name)
    assert outcomes(process) == ["went on"]


def test_a_gate_stays_until_the_thread_has_read_its_refusal(sandbox, listener):
    """The thread reads it at its next try, and here it is kept from that for a while."""
    warden = sandbox.warden
    sandbox.use(rule_on("connect", listener.port, "pause"))
    held = sandbox.start(*attempt("c", "connect", 1, listener.port))
    request = sandbox.request(held)
    pid = request["event"]["process"]["pid"]

    def is_stopped():
        return "State:\tT" in Path(f"/proc/{pid}/status").read_text()

    wait_for(lambda: is_frozen(held.cgroup), "the freeze")
    os.kill(pid, signal.SIGSTOP)
    warden.cli("deny", request["id"])
    wait_for(
        lambda: is_stopped() and (held.cgroup / "cgroup.freeze").read_text() == "0\n", "a thaw"
    )
    with stopped(warden.collector):
        os.kill(pid, signal.SIGCONT)
        wait_for(is_stopped, "it to ask again and to tire of waiting")
        (held.cgroup / "cgroup.freeze").write_text("1")
    wait_for(lambda: sandbox.events(held, "--kind", "result"), "the refusal")
    warden.cli("set", held.id, "--profile", "observe")
    os.kill(pid, signal.SIGCONT)
    (held.cgroup / "cgroup.freeze").write_text("0")
    assert outcomes(held) == ["EPERM"]
    assert listener.accepted == 0
