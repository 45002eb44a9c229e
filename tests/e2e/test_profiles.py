"""Profiles on live sandboxes: contexts, set, reload, grants, timeouts and limits."""

import signal
import subprocess

import pytest
from harness import TIMEOUT, rule, wait_for


def marked(word, action):
    return rule(word, "process_creation", {"CommandLine|startswith": f"env {word}"}, action)


class Shell:
    """A shell in a sandbox named box, given one command at a time."""

    def __init__(self, warden, *flags):
        flags = ["--name", "box", "--ask", "none", *flags]
        self.process = warden.start("sh", flags=flags, stdin=subprocess.PIPE)
        assert self.passes("true")

    def begin(self, command):
        self.process.stdin.write(f"({command}) 2>/dev/null; echo $?\n")
        self.process.stdin.flush()

    def succeeded(self):
        return self.process.stdout.readline() == "0\n"

    def passes(self, command):
        self.begin(command)
        return self.succeeded()


def profile(warden, **keys):
    """A request that no test expects is refused soon, so that the test fails and does not hang."""
    return ["--profile", warden.rules({"approval_timeout": "60s", **keys})]


def asked(warden, shell, command, *answer):
    """Runs a command that must be held, answers, and says whether it then succeeded."""
    shell.begin(command)
    warden.cli(answer[0], warden.request()["id"], *answer[1:])
    return shell.succeeded()


def test_the_same_write_passes_in_dev_is_held_in_production_and_noted_in_observe(warden):
    (warden.work / "etc").mkdir()
    script = "mount --bind etc /etc/opt && echo $0 >> /etc/opt/app.conf"
    target = warden.work / "etc/app.conf"
    # The default pack decides, on a folder of the test's own that only the sandbox sees under /etc.
    command = ["unshare", "--mount", "sh", "-c", script]
    warden.daemon()
    for name in ("dev", "observe"):
        warden.run(*command, name, flags=["--profile", name, "--name", name])
        (noted,) = warden.events("--sandbox", name, "--findings", "--kind", "open")
        assert (noted["action"], noted.get("enforced", True)) == ("alert", name == "dev")
    job = warden.start(*command, "production", flags=["--profile", "production", "--ask", "none"])
    request = warden.request()
    assert request["event"]["file"]["path"] == "/etc/opt/app.conf"
    assert target.read_text() == "dev\nobserve\n"
    warden.cli("approve", request["id"])
    assert job.wait(TIMEOUT) == 0 and target.read_text().endswith("production\n")


def test_reload_swaps_rules_and_a_bad_file_keeps_the_old_ones(warden):
    rules = warden.rules(marked("A", "deny"))
    warden.daemon("--rules", rules)
    shell = Shell(warden)

    def in_force():
        return [word for word in "ABC" if not shell.passes(f"env {word}=1 true")]

    assert in_force() == ["A"]
    good = rules.read_text()
    rules.write_text(good.replace("env A", "env B"))
    warden.cli("reload")
    assert in_force() == ["B"]

    rules.write_text(good.replace("deny", "dney"))
    done = warden.cli("reload", check=False)
    assert done.returncode == 1 and f"{rules}:1:" in done.stderr
    complaints = warden.log.read_text().count("dney")
    warden.collector.send_signal(signal.SIGHUP)
    wait_for(lambda: warden.log.read_text().count("dney") > complaints, "the complaint")
    assert in_force() == ["B"]

    rules.write_text(good.replace("env A", "env C"))
    warden.collector.send_signal(signal.SIGHUP)
    wait_for(lambda: in_force() == ["C"], "the new rules")


def test_set_changes_profile_and_labels_and_keeps_the_sandboxs_rules(warden):
    for_interns = rule("intern", "process_creation", {"Label.role": "intern"}, "deny")
    shell = Shell(warden, "--rules", warden.rules(marked("A", "alert"), for_interns))
    assert shell.passes("env A=1 true")
    warden.cli("set", "box", *profile(warden, rules={"A": "deny"}))
    assert not shell.passes("env A=1 true") and shell.passes("env true")
    refused = warden.cli("set", "box", "--profile", "prodution", check=False)
    assert refused.returncode == 1 and 'did you mean "production"' in refused.stderr
    warden.cli("set", "box", "--label", "role=intern")
    assert not shell.passes("env true")
    warden.cli("set", "box", "--profile", "observe")
    assert shell.passes("env A=1 true") and warden.sandbox("box")["profile"] == "observe"
    warden.control("sync")
    assert warden.cli("replay", "--diff").stdout == ""


def test_grants_and_refusals_spare_a_second_question(warden):
    for folder in ("a", "b"):
        (warden.work / folder).mkdir()
    flags = profile(warden, gate=["exec", "write"], allow={"write": []})
    shell = Shell(warden, "--rules", warden.rules(marked("ASK", "pause")), *flags)
    assert asked(warden, shell, "env ASK=1 true", "approve")
    assert asked(warden, shell, "env ASK=1 true", "approve", "--for", "sandbox")
    assert shell.passes("env ASK=1 true")
    assert not asked(warden, shell, "env ASK=2 true", "deny")
    assert not shell.passes("env ASK=2 true")
    assert asked(warden, shell, "env ASK=3 true", "approve", "--scope", "rule", "--for", "1h")
    assert shell.passes("env ASK=4 true")
    assert asked(warden, shell, "echo > a/1", "approve", "--scope", "dir")
    assert shell.passes("echo > a/2")
    assert not asked(warden, shell, "echo > b/1", "deny")
    assert not list((warden.work / "b").iterdir())
    assert sum(r["op"] == "request" for r in warden.events("--kind", "approval")) == 6


def test_a_host_grant_covers_its_other_ports(warden, listener):
    shell = Shell(warden, *profile(warden, allow={"egress": [], "loopback": False}))
    connect = "bash -c ': > /dev/tcp/{}/{}'".format
    asked(warden, shell, connect("127.0.0.1", 1), "approve", "--scope", "host")
    assert shell.passes(connect("127.0.0.1", listener.port))
    assert not asked(warden, shell, connect("127.0.0.2", listener.port), "deny")


def test_an_unanswered_call_is_refused_and_a_forgotten_sandbox_is_killed(warden):
    flags = profile(warden, approval_timeout="200ms", suspend_timeout="200ms")
    rules = warden.rules(marked("ASK", "pause"), marked("STOP", "suspend"))
    script = "env ASK=1 touch asked; touch went-on; env STOP=1 true; touch survived"
    done = warden.run("sh", "-c", script, flags=["--rules", rules, *flags], check=False)
    assert done.returncode == 128 + signal.SIGKILL
    assert [path.name for path in warden.work.iterdir()] == ["went-on"]
    timeouts = [record["kind"] for record in warden.events() if record.get("op") == "timeout"]
    assert timeouts == ["approval", "sandbox"]


def test_a_rate_limit_refuses_exactly_the_excess(warden):
    flags = profile(warden, limits=[{"exec": 6, "per": "1h", "action": "deny"}])
    done = warden.run(
        "/bin/sh", "-c", "for i in 1 2 3 4 5 6 7 8; do /bin/echo $i; done; :", flags=flags
    )
    assert done.stdout.split() == list("12345")


@pytest.mark.parametrize(
    ("limit", "script"),
    [
        ({"cpu_ms": 100, "per": "1h"}, "while :; do :; done"),
        ({"tasks": 2}, "sleep 99 | sleep 99 | cat"),
    ],
    ids=["cpu_ms", "tasks"],
)
def test_a_resource_limit_acts(warden, limit, script):
    warden.configure({"collector": {"usage_interval": "100ms"}})
    flags = profile(warden, limits=[{**limit, "action": "kill"}])
    assert (
        warden.run("sh", "-c", script, flags=flags, check=False).returncode == 128 + signal.SIGKILL
    )
    finding = warden.events("--findings")[0]["findings"][0]
    assert finding["name"] == f"limit-{next(iter(limit))}"
