"""A container's suspension lasts across its restart. These are real runc containers."""

import signal

import pytest
from harness import TIMEOUT, rule, wait_for
from sandboxes import WRAPPER, outcomes
from test_containers import Container

POD = {
    "io.kubernetes.cri.container-type": "container",
    "io.kubernetes.cri.container-name": "agent",
    "io.kubernetes.cri.sandbox-namespace": "ml",
}
# The first gated call after the shell's own start leaves a mark.
MARK = "/bin/rm /asked; echo done"


def configure(warden):
    rules = [
        rule(action, "process_creation", {"CommandLine": f"/bin/true {action}"}, action)
        for action in ("suspend", "kill")
    ]
    warden.configure(
        {
            "rules": [str(warden.rules(*rules))],
            "profiles": {"forgiving": {"quarantine": False}},
            "sandboxes": [
                {"annotation": {"tier": "forgiving"}, "profile": "forgiving"},
                {"annotation": {"cgwarden.io/watch": "true"}},
            ],
        }
    )
    warden.daemon("--no-default-rules")
    return warden


@pytest.fixture(scope="module")
def host(module_warden):
    return configure(module_warden)


@pytest.fixture
def container(host, cgroups):
    return Container(host, cgroups)


def suspended(container, name=None):
    def row():
        found = container.warden.sandbox(name or container.name)
        return found if found["state"] == "suspended" else None

    return wait_for(row, "the suspension")


def stop(container, process):
    """As an engine does before it starts the container again."""
    container.runtime(WRAPPER, "kill", container.name, "KILL").wait(TIMEOUT)
    process.wait(TIMEOUT)
    wait_for(lambda: not container.warden.control("ps")["sandboxes"], "the sandbox's end")


def suspend_and_stop(container, name=None):
    process = container.start("/bin/true suspend; cat")
    first = suspended(container, name)
    stop(container, process)
    return first


def test_it_lasts_across_restarts_until_a_resume(host, container):
    first = suspend_and_stop(container)
    for _ in range(2):
        process = container.start(MARK)
        again = suspended(container)
        (order,) = host.events("--sandbox", again["id"], "--where", "op=suspend")
        assert order["by"] == "cgwarden" and order["reason"].count("quarantine") == 1
        assert first["id"] in order["reason"] and (container.root / "asked").exists()
        stop(container, process)

    process = container.start(MARK)
    host.cli("resume", suspended(container)["id"])
    assert outcomes(process) == ["done"] and not (container.root / "asked").exists()
    assert outcomes(container.start("/bin/echo free")) == ["free"]
    assert not list((host.state / "quarantine").iterdir())


def test_a_kill_by_a_rule_begins_one_and_unwatch_lifts_it(host, container):
    assert container.start("/bin/true kill; cat").wait(TIMEOUT) == 137
    process = container.start(MARK)
    host.cli("unwatch", suspended(container)["id"])
    assert outcomes(process) == ["done"]
    assert outcomes(container.start("/bin/echo free")) == ["free"]


def test_a_persons_kill_begins_none(host, container):
    process = container.start("echo ready; cat")
    assert process.stdout.readline() == "ready\n"
    host.cli("kill", container.name)
    process.wait(TIMEOUT)
    assert outcomes(container.start(MARK)) == ["done"]


def test_a_profile_can_do_without(container):
    container.config["annotations"] = {"tier": "forgiving"}
    suspend_and_stop(container)
    assert outcomes(container.start(MARK)) == ["done"]


def test_it_holds_for_a_whole_pod_and_for_no_other(host, container):
    pod = container.name
    container.config["annotations"] = {**POD, "io.kubernetes.cri.sandbox-name": pod}
    suspend_and_stop(container, f"{pod}_agent")
    container.name += "-again"
    container.config["annotations"]["io.kubernetes.cri.sandbox-namespace"] = "web"
    assert outcomes(container.start("/bin/echo free")) == ["free"]

    container.config["annotations"]["io.kubernetes.cri.sandbox-namespace"] = "ml"
    process = container.start(MARK)
    host.cli("resume", suspended(container, f"{pod}_agent")["id"])
    assert outcomes(process) == ["done"]


def test_it_outlasts_the_collector_and_an_emptied_file(warden, cgroups):
    container = Container(configure(warden), cgroups)
    suspend_and_stop(container)
    warden.stop(signal.SIGKILL)
    (note,) = (warden.state / "quarantine").iterdir()
    note.write_text("")
    warden.daemon("--no-default-rules")
    container.start(MARK)
    suspended(container)
    assert (container.root / "asked").exists()


def test_a_quarantine_that_cannot_be_stored_is_a_gap(warden, cgroups):
    container = Container(configure(warden), cgroups)
    (warden.state / "quarantine").write_text("in the way")
    suspend_and_stop(container)
    (gap,) = warden.events("--kind", "gap")
    assert "a restart may end this container's quarantine" in gap["reason"]
