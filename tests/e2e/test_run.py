"""cgwarden run without a terminal: exit codes, identity, failures, and what it leaves behind."""

import json
import os
import pwd
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from harness import BINARY, ROOT, TIMEOUT, cgroup_mount, rule, wait_for
from sandboxes import rule_on

NOBODY = pwd.getpwnam("nobody")
MEMBERS = 64321  # a group that exists only in a test's own mount namespace


@pytest.fixture(scope="module")
def served(module_warden):
    module_warden.daemon()
    return module_warden


def with_mounts(script, *argv):
    """Runs argv after script, in a mount namespace of its own."""
    return ["unshare", "--mount", "sh", "-c", f'{script} && exec "$@"', "sh", *argv]


def as_nobody(*argv, groups=None):
    ids = [f"--reuid={NOBODY.pw_uid}", f"--regid={NOBODY.pw_gid}"]
    return ["setpriv", *ids, f"--groups={groups}" if groups else "--clear-groups", *argv]


def public_argv(warden, *args):
    """With a copy of the binary that anyone can reach."""
    copy = warden.folder / "cgwarden"
    if not copy.exists():
        shutil.copy(BINARY, copy)
    return [copy, *warden.argv(*args)[1:]]


def finish(warden, argv, **options):
    return subprocess.run(argv, timeout=TIMEOUT, **warden.options(options))


def assert_nothing_left(warden):
    assert not warden.helpers()
    assert str(warden.folder) not in Path("/proc/self/mountinfo").read_text()
    assert not [folder for folder in warden.own_cgroups() if folder.exists()]
    assert not list(warden.state.glob("bpf/*"))


@pytest.mark.parametrize(
    "command, status, complaint",
    [
        (["sh", "-c", "exit 7"], 7, ""),
        (["sh", "-c", "kill -TERM $$"], 143, ""),
        (["no-such-command"], 127, "cgwarden: no-such-command: command not found\n"),
        (["/etc/passwd"], 126, "cgwarden: /etc/passwd: Permission denied\n"),
    ],
)
def test_exit_codes(served, command, status, complaint):
    done = served.run(*command, check=False)
    assert (done.returncode, done.stdout, done.stderr) == (status, "", complaint)


def test_streams_descriptors_and_signal_settings_are_the_callers(served):
    script = "cat; ls /proc/self/fd; grep -E '^(Sig[BI]|NoNewPrivs)' /proc/self/status; nice"
    with open("/dev/null") as extra:
        options = {"input": b"\0\xff\r\n", "text": False, "pass_fds": [extra.fileno()]}
        bare = finish(served, ["sh", "-c", script], **options)
        assert served.run("sh", "-c", script, **options).stdout == bare.stdout


def test_signals_reach_the_command(served):
    script = "trap 'echo usr1' USR1; trap 'exit 9' TERM; echo ready; while :; do sleep .05; done"
    process = served.start("sh", "-c", script)
    assert process.stdout.readline() == "ready\n"
    process.send_signal(signal.SIGUSR1)
    assert process.stdout.readline() == "usr1\n"
    process.terminate()
    assert process.wait(TIMEOUT) == 9


def test_a_second_signal_ends_a_frozen_command_that_has_a_handler(served):
    flags = ["--rules", served.rules(rule_on("exec", "precious", "pause"))]
    process = served.start("sh", "-c", "trap : TERM; (rm precious); true", flags=flags)
    assert "held: exec rm precious (pause-exec" in process.stderr.readline()
    process.terminate()
    assert "a second signal" in process.stderr.readline()
    process.terminate()
    assert process.wait(TIMEOUT) == 137
    assert not served.pending()


def test_with_a_deny_rule_on_rm_the_file_survives_500_tries_and_the_agent_learns_why(warden):
    (warden.work / "precious").touch()
    rules = warden.rules(rule_on("exec", "precious", "deny", message="It cannot be made again."))
    script = """
        for try in $(seq 500); do
            { /bin/rm precious; } 2>/dev/null
            [ "$(wc -l < "$CGWARDEN_REFUSALS")" = "$try" ] || exit 1
        done
        sort -u "$CGWARDEN_REFUSALS"; echo "$CGWARDEN_REFUSALS"; sleep 600 &"""
    done = warden.run("sh", "-c", script, flags=["--rules", rules])
    why, path = done.stdout.splitlines()
    assert "deny-exec" in why and "It cannot be made again." in why
    assert set(done.stderr.splitlines()) == {f"cgwarden: {why}"}
    assert (warden.work / "precious").exists()
    assert not Path(path).exists()
    assert_nothing_left(warden)


def test_runs_that_start_together_share_one_collector(warden):
    processes = [warden.start("sh", "-c", f"exit {number}") for number in range(6)]
    assert [process.wait(TIMEOUT) for process in processes] == list(range(6))
    assert len(warden.json("events", "--kind", "exit")) == 6
    wait_for(lambda: not warden.helpers(), "the collector to end")
    assert_nothing_left(warden)


FAILURES = {
    "no root": (lambda argv: as_nobody(*argv), [], 125, ["root", "sudo"]),
    "no BTF": (
        lambda argv: with_mounts("mount -t tmpfs none /sys/kernel/btf", *argv),
        [],
        125,
        ["BTF", "CONFIG_DEBUG_INFO_BTF"],
    ),
    "no cgroup v2": (
        lambda argv: with_mounts(f"umount -l {cgroup_mount()}", *argv),
        [],
        125,
        ["cgroup v2", "mount"],
    ),
    "bad rule": (list, ["--rules", "bad.yml"], 125, ["bad.yml:5", '"contains"']),
    "no rules": (list, ["--rules", "none.yml"], 125, ["none.yml"]),
    "bad profile": (list, ["--profile", "prodution"], 125, ['"production"']),
    "bad user": (list, ["--user", "no-such-user"], 125, ["no-such-user", "uid"]),
    "bad workspace": (list, ["--workspace", "bad.yml"], 125, ["bad.yml", "folder"]),
    "no terminal": (list, ["--ask", "tty"], 125, ["no terminal", "cgwarden approve"]),
    "unknown flag": (list, ["--profil", "dev"], 2, ['"--profile"']),
}


@pytest.mark.parametrize("case", FAILURES)
def test_a_failure_is_one_line_and_the_command_does_not_run(warden, case):
    wrap, flags, status, words = FAILURES[case]
    warden.work.chmod(0o777)
    (warden.work / "bad.yml").write_text(
        "title: Bad\nlogsource: {product: linux, category: process_creation}\n"
        "detection:\n  it:\n    Image|contain: x\n  condition: it\n"
    )
    done = finish(warden, wrap(public_argv(warden, "run", *flags, "--", "touch", "ran")))
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (status, "", 1), done.stderr
    assert all(word in done.stderr for word in words), done.stderr
    assert not (warden.work / "ran").exists()
    assert_nothing_left(warden)


def test_under_sudo_the_command_is_the_invoker_again_and_can_use_sudo(served):
    sudoers = served.folder / "sudoers"
    sudoers.write_text('Defaults secure_path="/usr/bin"\nnobody ALL=(ALL) NOPASSWD: ALL\n')
    sudoers.chmod(0o440)
    script = 'id -un; echo "$HOME $PATH $USER $API_KEY $MODE ${SUDO_UID:-}"; sudo id -un'
    run = public_argv(served, "run", "--state", served.state, "--", "sh", "-c", script)
    settings = ["HOME=/home/mine", "PATH=/opt/mine:/usr/bin", "API_KEY=kept", "MODE=old"]
    argv = as_nobody("env", *settings, "sudo", "MODE=new", *run)
    done = finish(served, with_mounts(f"mount --bind {sudoers} /etc/sudoers", *argv))
    assert done.stdout == "nobody\n/home/mine /opt/mine:/usr/bin nobody kept new \nroot\n", (
        done.stderr
    )


def test_user_by_name_and_by_number(served):
    script = 'echo "$(id -u) $(id -G) $HOME"'
    named = served.run("sh", "-c", script, flags=["--user", "nobody"]).stdout
    assert named == f"{NOBODY.pw_uid} {NOBODY.pw_gid} {NOBODY.pw_dir}\n"
    assert served.run("sh", "-c", script, flags=["--user", "54321:7"]).stdout.startswith("54321 7 ")


def test_a_member_of_the_group_needs_no_sudo(warden):
    groups = warden.folder / "group"
    groups.write_text(f"cgwarden:x:{MEMBERS}:nobody\n")
    warden.spawn(with_mounts(f"mount --bind {groups} /etc/group", *warden.argv("daemon")))
    wait_for(lambda: warden.control("ps"), "the collector")
    warden.work.chmod(0o777)
    (warden.work / "precious").touch()
    rules = warden.rules(rule_on("exec", "precious", "pause"))
    run = public_argv(warden, "run", "--rules", rules, "--", "rm", "-f", "precious")

    outsider = finish(warden, as_nobody(*run))
    assert outsider.returncode == 125
    assert "join" in outsider.stderr
    process = warden.spawn(as_nobody(*run, groups=MEMBERS))
    request = warden.request()
    assert request["event"]["process"]["user"] == "nobody"
    approve = as_nobody(*public_argv(warden, "approve", request["id"]), groups=MEMBERS)
    assert finish(warden, approve).returncode == 0
    assert process.wait(TIMEOUT) == 0
    assert not (warden.work / "precious").exists()


def test_bubblewrap_works_inside_and_its_paths_are_its_own(served):
    (served.work / "boxed").write_text("whole")
    rules = served.rules(rule_on("write", "/mnt/boxed", "deny"))
    mounts = ["--ro-bind", "/", "/", "--bind", served.work, "/mnt", "--dev", "/dev"]
    bwrap = ["bwrap", "--unshare-all", *mounts, "--proc", "/proc", "--chdir", "/mnt"]
    script = "echo free > other; echo x > boxed || echo x > /proc/self/cwd/boxed || echo refused"
    flags = ["--rules", rules, "--profile", "production"]
    assert served.run(*bwrap, "sh", "-c", script, flags=flags).stdout == "refused\n"
    assert (served.work / "boxed").read_text() == "whole"
    assert (served.work / "other").read_text() == "free\n"


def test_the_snapshot_hook_saves_the_frozen_workspace_for_a_rollback(warden):
    snapshot, store = ROOT / "contrib/hooks/snapshot", warden.folder / "snapshots"
    warden.configure({"hooks": {"on_pause": [str(snapshot), "save", str(store)]}})
    (warden.work / "precious").write_text("whole")
    (warden.work / ".hidden").symlink_to("precious")
    flags = ["--rules", warden.rules(rule_on("exec", "precious", "pause"))]
    process = warden.start("sh", "-c", "rm .hidden precious; mkdir new", flags=flags)
    request = warden.request()
    (saved,) = wait_for(lambda: list(store.glob("[!.]*")), "the snapshot")
    assert json.loads((saved / "record.json").read_text())["id"] == request["id"]
    warden.cli("approve", request["id"])
    assert process.wait(TIMEOUT) == 0
    assert os.listdir(warden.work) == ["new"]

    subprocess.run([snapshot, "rollback", saved], check=True)
    assert sorted(os.listdir(warden.work)) == [".hidden", "precious"]
    assert (warden.work / ".hidden").read_text() == "whole"


def test_the_demo_without_a_terminal(warden):
    env = {**warden.env, "TMPDIR": str(warden.work)}
    done = finish(warden, ["make", "-C", ROOT, "demo"], env=env, stderr=subprocess.STDOUT)
    assert done.returncode == 0, done.stdout
    story = ["hello, world", "held: exec git push", "Force push", "force-pushed", "not allowed to"]
    rest = done.stdout
    for part in (*story, "\n# only the owner's keys\n\n", "What ran", "answered by the demo"):
        assert part in rest, done.stdout
        rest = rest[rest.index(part) :]
    assert not list(warden.work.iterdir())


def test_the_demo_watches_a_command_of_ones_own(warden):
    done = finish(warden, ["make", "-C", ROOT, "demo", "CMD=x='a  b'; /bin/echo \"[$x]\""])
    assert done.returncode == 0, done.stderr
    assert "\n[a  b]\n" in done.stdout
    assert "/bin/echo" in done.stdout.partition("What ran")[2]
    assert "\nNobody was asked.\n" in done.stdout


def test_closed_folders_in_path_add_no_findings_or_risk(warden):
    (warden.work / "closed").mkdir(0o700)
    (warden.work / "plain").touch()
    warden.work.chmod(0o755)
    uname = {"Image|endswith": "/uname"}
    rules = warden.rules(
        rule("ran", "process_creation", uname, score=40),
        rule("tried", "process_creation", {**uname, "Result": "EACCES"}),
    )
    search = ["env", "PATH=closed/a:plain:closed/b:/usr/bin", "uname"]
    warden.run(*search, flags=["--user", "nobody", "--rules", rules])
    found = warden.events("--findings")
    assert [[f["name"] for f in r["findings"]] for r in found] == [["tried"], ["tried"], ["ran"]]
    assert found[-1]["risk"] == 40
    assert "closed" not in warden.cli("learn", found[0]["sandbox"]["id"]).stdout.split("allow:")[1]


@pytest.mark.parametrize("interpreter", ["sh", "-S sh -e"])
def test_a_script_through_env_is_asked_about_and_scored_once(warden, interpreter):
    script = warden.work / "job"
    script.write_text(f'#!/usr/bin/env {interpreter}\necho "ran $1"\n')
    script.chmod(0o755)
    image = {"Image": str(script)}
    rules = warden.rules(
        rule("ask", "process_creation", image, "pause"),
        rule("note", "process_creation", image, score=20),
    )
    thrice = "for i in 1 2 3; do ./job 'a b'; done; ./job b"
    job = warden.start("sh", "-c", thrice, flags=["--rules", rules])
    for verb, *flags in (["approve"], ["approve", "--for", "sandbox"], ["deny"]):
        request = warden.request()
        assert request["event"]["process"]["invoked"] == "/usr/bin/env"
        assert verb == "deny" or request["event"]["risk"] <= 20
        warden.cli(verb, request["id"], *flags)
    assert job.communicate(timeout=TIMEOUT)[0] == "ran a b\n" * 3


def test_an_invoker_that_is_no_uid_does_not_become_root(warden):
    done = warden.run("touch", "made", env={**warden.env, "SUDO_UID": "x"}, check=False)
    assert (done.returncode, "SUDO_UID" in done.stderr) == (125, True)
    assert not (warden.work / "made").exists()


def test_run_says_who_suspended_and_killed_it(warden):
    job = warden.start("sh", "-c", "echo up; sleep 600", flags=["--name", "job"])
    assert job.stdout.readline() == "up\n"
    warden.cli("suspend", "job", "--reason", "a look")
    assert job.stderr.readline() == (
        'cgwarden: suspended by root: a look; "cgwarden resume job" or kill it\n'
    )
    warden.cli("kill", "job")
    assert job.stderr.readline() == "cgwarden: killed by root\n"
    assert job.wait(TIMEOUT) == 137
