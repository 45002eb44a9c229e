"""The cgroup gate alone: connects in a cgroup that has no seccomp filter."""

import pytest
import sandboxes
from harness import is_frozen, wait_for
from sandboxes import LANGUAGES, check_refused_and_approved, outcomes, rule_on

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
