"""What every gate promises, whichever way the sandbox was entered."""

import contextlib
import errno
import json
import os
import socket

import pytest
from harness import ARCH, TIMEOUT, Listener, is_frozen, rule, scaled, wait_for
from sandboxes import (
    CLASSES,
    LANGUAGES,
    PROGRAMS,
    PYTHON,
    WAY_NAMES,
    attempt,
    check_refused_and_approved,
    outcomes,
    rule_on,
    sandbox_fixtures,
)

pytestmark = pytest.mark.guest
way, sandbox = sandbox_fixtures(*WAY_NAMES)


def make_files(sandbox, *names):
    for name in names:
        (sandbox.work / name).write_text("whole")
    return [sandbox.work / name for name in names]


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("gate_class", CLASSES)
def test_refused_calls_have_no_effect_and_an_approved_one_has(
    sandbox, gate_class, language, listener
):
    check_refused_and_approved(sandbox, language, gate_class, listener)


@pytest.mark.parametrize("action, result", [("deny", "EPERM"), ("alert", "ok")])
def test_every_alias_is_gated(sandbox, action, result):
    inside = f"{sandbox.work}/guarded/"
    targets = ("file_access", "file_delete", "file_change", "file_rename")
    sandbox.use()
    process = sandbox.start(*PYTHON, PROGRAMS / "aliases.py", inside)
    assert process.stdout.readline() == "ready\n"
    sandbox.use(
        *(rule(name, name, {"TargetFilename|startswith": inside}, action) for name in targets),
        rule("source", "file_rename", {"SourceFilename|startswith": inside}, action),
        rule("exec", "process_creation", {"Image|startswith": inside}, action),
        rule("unix", "network_connection", {"SocketPath|startswith": inside}, action),
    )
    print(file=process.stdin, flush=True)
    report = json.loads(outcomes(process)[0])
    assert report["results"] == dict.fromkeys(report["results"], result)
    assert len(report["results"]) == {"amd64": 36, "arm64": 22}[ARCH]
    assert report["unchanged"] == (action == "deny")


def test_another_name_for_the_same_file_is_refused_too(sandbox):
    (sandbox.work / "real").mkdir()
    (guarded,) = make_files(sandbox, "real/file")
    (sandbox.work / "link").symlink_to(guarded.parent)
    (sandbox.work / "direct").symlink_to("link/file")
    names = ["link/file", "real/../real//file", "./link/../real/file", f"/proc/self/root{guarded}"]
    sandbox.use(rule_on("write", guarded, "deny"), rule_on("delete", guarded, "deny"))
    for gate_class, more in (("write", ["direct", "/proc/self/cwd/direct"]), ("delete", [])):
        rounds = [word for name in names + more for word in (1, name)]
        process = sandbox.start(*attempt("c", gate_class, *rounds))
        assert outcomes(process) == ["EPERM"] * len(names + more)
    assert guarded.read_text() == "whole"


def test_a_denied_request_fails_and_its_retries_do_not_ask_again(sandbox):
    (target,) = make_files(sandbox, "file")
    sandbox.use(rule_on("exec", target, "pause"))
    process = sandbox.start(*attempt("c", "exec", 1, target, 20, target))
    sandbox.warden.cli("deny", sandbox.request(process)["id"], "--reason", "still needed")
    assert outcomes(process) == ["EPERM"] * 21
    assert target.exists()
    records = sandbox.events(process)
    assert [r["op"] for r in records if r["kind"] == "approval"] == ["request", "deny"]
    reasons = [r["reason"] for r in records if r.get("result") == "EPERM"]
    assert len(reasons) == 21
    assert all("still needed" in reason for reason in reasons)


def test_an_unanswered_request_is_refused_when_its_time_is_up(sandbox):
    (target,) = make_files(sandbox, "file")
    sandbox.use(rule_on("delete", target, "pause"), approval_timeout="300ms")
    process = sandbox.start(*attempt("c", "delete", 1, target))
    assert outcomes(process) == ["EPERM"]
    assert target.exists()
    assert [r["op"] for r in sandbox.events(process, "--kind", "approval")] == [
        "request",
        "timeout",
    ]


@pytest.mark.parametrize(
    "scope, covered",
    [("action", ["a/1"]), ("dir", ["a/1", "a/2"]), ("rule", ["a/1", "a/2", "b/1"])],
)
def test_a_grant_covers_its_scope_and_no_more(sandbox, scope, covered):
    for folder in "abc":
        (sandbox.work / folder).mkdir()
    names = ["a/1", "a/2", "b/1", "c/1"]
    make_files(sandbox, *names)
    other = rule("other", "file_event", {"TargetFilename|endswith": "/c/1"}, "pause")
    both = {"TargetFilename|startswith": [f"{sandbox.work}/a/", f"{sandbox.work}/b/"]}
    sandbox.use(rule("both", "file_event", both, "pause"), other)
    process = sandbox.start(*attempt("c", "write", 1, "a/1", *(w for n in names for w in (2, n))))
    first = sandbox.request(process)
    sandbox.warden.cli("approve", first["id"], "--scope", scope, "--for", "sandbox")
    held = sandbox.request(process)["event"]["file"]["path"]
    assert held == str(sandbox.work / names[len(covered)])
    assert [name for name in names if (sandbox.work / name).read_text() != "whole"] == covered


def test_an_approval_covers_the_retry_of_a_caller_that_gave_up(sandbox):
    (target,) = make_files(sandbox, "file")
    sandbox.use(rule_on("exec", target, "pause"))
    process = sandbox.start("sh", "-c", "(/bin/rm $0); echo $?; /bin/rm $0; echo $?", target)
    request = sandbox.request(process)
    wait_for(lambda: is_frozen(process.cgroup), "the freeze")
    os.kill(request["event"]["process"]["pid"], 9)
    sandbox.warden.cli("approve", request["id"])
    assert outcomes(process) == ["137", "0"]
    assert not target.exists()


@pytest.mark.parametrize("answer", ["resume", "kill", "timeout"])
def test_suspend_refuses_the_call_and_freezes(sandbox, answer):
    target, other = make_files(sandbox, "file", "other")
    timeout = "500ms" if answer == "timeout" else "never"
    sandbox.use(rule_on("delete", target, "suspend"), suspend_timeout=timeout)
    process = sandbox.start(*attempt("c", "delete", 1, target, 1, other))
    if answer != "timeout":
        wait_for(lambda: is_frozen(process.cgroup), "the freeze")
        assert sandbox.warden.sandbox(process.id)["state"] == "suspended"
        assert other.exists()
        sandbox.warden.cli(answer, process.name)
    if answer == "resume":
        assert outcomes(process) == ["EPERM", "ok"]
    else:
        assert process.wait(TIMEOUT) in (137, -9)
    assert (target.exists(), other.exists()) == (True, answer != "resume")


def test_kill_ends_the_sandbox_before_the_call(sandbox):
    (target,) = make_files(sandbox, "file")
    sandbox.use(rule_on("exec", target, "kill"))
    process = sandbox.start("sh", "-c", "sleep 600 & /bin/rm $0; echo survived", target)
    assert process.communicate(timeout=TIMEOUT)[0] == ""
    assert process.returncode in (137, -9)
    assert target.exists()


def test_a_connect_is_decided_after_the_read_before_it(sandbox, listener):
    """Each try has a process and an address of its own, so none profits from an earlier one."""
    tries = scaled(1000)
    (marked,) = make_files(sandbox, "marked")
    steps = [rule_on("read", marked, "alert"), rule_on("connect", listener.port, "alert")]
    correlation = {
        "title": "Read, then connect",
        "id": "7d0c0f0e-58d1-4f0b-8a57-0d6f3c1e9b21",
        "correlation": {
            "type": "temporal_ordered",
            "rules": [s["name"] for s in steps],
            "group-by": ["ProcessId"],
            "timespan": "10m",
        },
        "level": "high",
        "cgwarden": {"action": "pause", "score": 0},
    }
    sandbox.use(*steps, correlation, gate=["exec", "connect"])
    load = sandbox.start("sh", "-c", "while :; do true </etc/passwd; done")
    script = f"""
import os, socket
def connect(ip, reads):
    if child := os.fork():
        return print(os.waitpid(child, 0)[1] >> 8)
    client = socket.socket()
    if reads:
        os.open({str(marked)!r}, os.O_RDONLY)
    os._exit(client.connect_ex((ip, {listener.port})))
for number in range({tries}):
    connect(f"127.1.{{number // 250}}.{{number % 250 + 1}}", True)
connect("127.0.0.1", False)
"""
    process = sandbox.start(*PYTHON, "-c", script)
    for _ in range(tries):
        sandbox.warden.control("deny", id=sandbox.request(process)["id"])
    assert outcomes(process) == [str(errno.EPERM)] * tries + ["0"]
    assert load.poll() is None


def test_32_held_threads_wait_for_their_answers_and_stop_nobody_else(sandbox):
    files = make_files(sandbox, *(f"file-{number}" for number in range(32)))
    (free,) = make_files(sandbox, "free")
    sandbox.use(rule_on("delete", sandbox.work / "file-*", "pause"))
    process = sandbox.start(*attempt("c", "delete", "32x", sandbox.work / "file-"))
    sandbox.request(process)
    other = sandbox.start(*attempt("c", "write", scaled(2000), free))
    assert outcomes(other) == ["ok"] * scaled(2000)

    approved = set()
    for number in range(32):
        request = sandbox.request(process)
        assert {str(file) for file in files if not file.exists()} <= approved
        if number % 2:
            approved.add(request["event"]["file"]["path"])
        assert sandbox.warden.control("approve" if number % 2 else "deny", id=request["id"])["ok"]
    assert sorted(outcomes(process)) == ["EPERM"] * 16 + ["ok"] * 16
    assert {str(file) for file in files if not file.exists()} == approved


def test_a_held_connect_reaches_no_listener_while_other_threads_try(sandbox, listener):
    with contextlib.closing(Listener()) as free:
        sandbox.use(rule_on("connect", listener.port, "pause"))
        process = sandbox.start(*attempt("c", "connect", 4, listener.port))
        request = sandbox.request(process)
        other = sandbox.start(*attempt("c", "connect", scaled(200), free.port))
        assert outcomes(other) == ["ok"] * scaled(200)
    assert listener.accepted == 0
    sandbox.warden.cli("approve", request["id"], "--for", "sandbox")

    def all_answered():
        for waiting in sandbox.warden.pending():
            sandbox.warden.control("approve", id=waiting["id"])
        return listener.accepted == 4

    wait_for(all_answered, "four connections")
    assert outcomes(process) == ["ok"] * 4


def test_a_datagram_to_a_refused_port_is_not_sent(sandbox):
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        server.setblocking(False)
        sandbox.use(rule_on("connect", server.getsockname()[1], "deny"))
        script = f"""
import socket
client, to = socket.socket(type=socket.SOCK_DGRAM), {server.getsockname()}
for send in (lambda: client.sendto(b"x", to), lambda: client.sendmsg([b"x"], [], 0, to)):
    try:
        send()
    except OSError as error:
        print(error.errno)
"""
        assert outcomes(sandbox.start(*PYTHON, "-c", script)) == ["1", "1"]
        with pytest.raises(BlockingIOError):
            server.recv(1)


def test_a_script_is_held_with_its_interpreter_and_whole_argv(sandbox):
    script = sandbox.work / "job.sh"
    script.write_text('#!/bin/sh -e\necho "$# ran"\n')
    script.chmod(0o755)
    sandbox.use(rule("job", "process_creation", {"Image|endswith": "/job.sh"}, "pause"))
    process = sandbox.start("./job.sh", "a b", "x" * 20000)
    request = sandbox.request(process)
    held = request["event"]["process"]
    assert held["argv"] == ["/bin/sh", "-e", "./job.sh", "a b", "x" * 20000]
    assert (held["script"], held["exe"]) == (str(script), os.path.realpath("/bin/sh"))
    sandbox.warden.cli("approve", request["id"])
    assert outcomes(process) == ["2 ran"]


def test_a_thaw_from_outside_is_undone_and_lets_nothing_through(sandbox):
    (target,) = make_files(sandbox, "file")
    sandbox.use(rule_on("delete", target, "pause"))
    process = sandbox.start(*attempt("c", "delete", 1, target))
    request = sandbox.request(process)
    for _ in range(scaled(20)):
        wait_for(lambda: is_frozen(process.cgroup), "the freeze")
        (process.cgroup / "cgroup.freeze").write_text("0")
        wait_for(lambda: (process.cgroup / "cgroup.freeze").read_text() == "1\n", "a new freeze")
    assert target.exists()
    assert "refreeze" in [record["op"] for record in sandbox.events(process, "--kind", "sandbox")]
    sandbox.warden.cli("approve", request["id"])
    assert outcomes(process) == ["ok"]
