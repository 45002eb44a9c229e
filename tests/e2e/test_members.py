"""What the members of the cgwarden group can and cannot do."""

import contextlib
import errno
import json
import os
import shutil
import socket
import subprocess

import pytest
from harness import BINARY, TIMEOUT, json_lines, rule, wait_for

GROUP, FIRST, SECOND = 64100, 64101, 64102
ASK = rule("ask", "process_creation", {"Image|endswith": "/true"}, "pause")


class Member:
    def __init__(self, warden, uid):
        self.warden, self.uid, self.home = warden, uid, warden.folder / str(uid)
        self.home.mkdir()
        os.chown(self.home, uid, uid)
        self.options = {"user": uid, "group": uid, "extra_groups": [GROUP], "cwd": self.home}

    def cli(self, *args):
        return self.warden.cli(*args, check=False, **self.options)

    def hold(self, name):
        process = self.warden.start("/bin/true", flags=["--name", name], **self.options)
        sandbox = self.warden.sandbox(name)["id"]
        requests = wait_for(lambda: self.warden.control("pending", sandbox=sandbox)["requests"])
        return process, requests[0]["id"]

    @contextlib.contextmanager
    def identity(self):
        """Connections made meanwhile are this member's."""
        groups = os.getgroups()
        os.setgroups([GROUP])
        os.seteuid(self.uid)
        try:
            yield
        finally:
            os.seteuid(0)
            os.setgroups(groups)

    def control(self, op, **members):
        with self.identity():
            return self.warden.control(op, **members)


@pytest.fixture
def members(warden):
    """Starts a collector that alone sees the group, and returns two members."""

    def start(**rights):
        warden.binary = shutil.copy(BINARY, warden.folder / "cgwarden")
        warden.configure({"rules": [str(warden.rules(ASK))], "members": rights})
        (groups := warden.folder / "group").write_text(f"cgwarden:x:{GROUP}:\n")
        script = f'mount --bind {groups} /etc/group && exec "$@"'
        warden.daemon(under=["unshare", "-m", "sh", "-c", script, "sh"])
        return Member(warden, FIRST), Member(warden, SECOND)

    return start


def test_a_member_cannot_see_answer_or_weaken_what_is_not_theirs(warden, members):
    owner, other = members()
    process, request = owner.hold("theirs")
    assert [row["name"] for row in json_lines(owner.cli("ps", "--json").stdout)] == ["theirs"]
    assert other.control("ps")["sandboxes"] == other.control("pending")["requests"] == []
    assert other.control("pending", id=request)["requests"] == []
    for op in ("approve", "deny"):
        assert other.control(op, id=request)["errno"] == errno.EPERM
    for op in ("pending", "suspend", "resume", "kill", "set", "attach", "finish", "unwatch"):
        assert other.control(op, sandbox="theirs", profile="observe")["errno"] == errno.EPERM
    for op in ("reload", "watch", "container", "keep", "annotate"):
        assert "needs root" in other.control(op)["error"]
    assert [waiting["id"] for waiting in warden.pending()] == [request]

    assert owner.control("approve", id=request, by="root")["ok"]
    assert process.wait(TIMEOUT) == 0
    assert warden.events("--where", "op=approve")[0]["by"] == str(FIRST)
    assert "already approved" in owner.control("deny", id=request)["error"]
    assert "approved" not in other.control("deny", id=request)["error"]


def test_members_cannot_go_below_the_profiles_that_they_are_given(warden, members):
    member, _ = members(profiles=["production", "standard"])
    own_rules, own_profile = warden.rules(ASK | {"name": "own"}), warden.rules({"enforce": False})
    for flags in (
        ["--profile", "observe"],
        ["--profile", own_profile],
        ["--no-default-rules"],
        ["--rules", own_rules],
        ["--workspace", "/"],
    ):
        refused = member.cli("run", *flags, "--", "echo", "ran")
        assert (refused.returncode, refused.stdout) == (125, ""), flags
        assert "on this host" in refused.stderr
    assert member.cli("run", "--profile", "standard", "--", "echo", "ran").stdout == "ran\n"

    member.hold("job")
    assert warden.sandbox("job")["profile"] == "production"
    assert "production standard" in member.cli("set", "job", "--profile", "dev").stderr
    assert member.cli("set", "job", "--profile", "standard").returncode == 0
    warden.cli("set", "job", "--profile", "observe")


def test_members_who_may_not_answer_can_still_refuse_and_stop(warden, members):
    member, _ = members(may_answer=False)
    process, request = member.hold("job")
    assert member.cli("suspend", "job").returncode == 0
    for args in (["approve", request], ["resume", "job"], ["set", "job", "--profile", "observe"]):
        assert "ask an operator" in member.cli(*args).stderr
    assert member.cli("deny", request).returncode == 0
    warden.cli("resume", "job")
    assert process.wait(TIMEOUT) == 126


def test_what_one_member_can_make_the_collector_hold_is_bounded(warden, members):
    greedy, other = members(max_sandboxes=2)
    greedy.hold("one")
    greedy.hold("two")
    assert "2 sandboxes at once" in greedy.cli("run", "--", "echo").stderr
    large = warden.rules(ASK | {"name": "large", "description": "x" * (1 << 20)})
    assert "1 MiB" in other.cli("run", "--rules", large, "--", "echo").stderr

    with contextlib.ExitStack() as stack, greedy.identity():
        answered = 0
        for _ in range(100):
            control = stack.enter_context(socket.socket(socket.AF_UNIX))
            control.connect(str(warden.state / "control.sock"))
            with contextlib.suppress(OSError, ValueError):
                control.sendall(b'{"op":"sync"}\n')
                answered += json.loads(control.recv(4096))["ok"]
        os.seteuid(0)
        assert 0 < answered <= 34
        assert other.cli("run", "--", "echo", "ran").stdout == "ran\n"


def test_a_profile_for_members_must_exist(warden):
    warden.configure("members:\n  profiles: [standrd]\n")
    done = subprocess.run(warden.argv("daemon"), timeout=TIMEOUT, **warden.options({}))
    assert ':2: unknown profile "standrd"' in done.stderr
