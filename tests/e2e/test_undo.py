"""Snapshots of live sandboxes: when they are taken, what waits for them, and undo."""

import contextlib
import fcntl
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import test_members
from harness import BINARY, ROOT, cgroup_path, is_frozen, rule, wait_for
from test_containers import Container
from workspaces import GIT_ENV, changes, git, picture, project, records, take, write

BOX = ["--name", "box"]
NOBODY = 65534
members = test_members.members


def run(warden, script, flags=()):
    done = warden.run("sh", "-ec", script, flags=[*BOX, *flags], env={**warden.env, **GIT_ENV})
    assert warden.events("--kind", "approval") == []
    return done


def start_shell(warden, flags=()):
    """A sandbox that runs each line that is written to it, once its first snapshot is over."""
    shell = warden.start("sh", flags=[*BOX, *flags], stdin=subprocess.PIPE)
    warden.sandbox("box")
    wait_for(lambda: warden.events("--kind", "snapshot"), "the first snapshot")
    return shell


def send(shell, line):
    shell.stdin.write(f"{line}; echo done $?\n")
    shell.stdin.flush()


def do(shell, line):
    send(shell, line)
    assert shell.stdout.readline() == "done 0\n"


def causes(warden):
    return [snapshot["cause"] for snapshot in warden.json("snapshots", "box")]


@contextlib.contextmanager
def store_locked(warden):
    """Keeps the worker waiting, as long work on the same workspace would."""
    (folder,) = (warden.state / "snapshots").glob("?" * 32)
    lock = os.open(folder, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    try:
        yield
    finally:
        os.close(lock)


@pytest.fixture
def own_work(warden):
    """A workspace that belongs to nobody, and that this user can reach."""
    folder = Path(tempfile.mkdtemp(prefix="cgw-undo-"))
    os.chown(folder, NOBODY, NOBODY)
    usual, warden.work = warden.work, folder
    yield folder
    warden.work = usual
    shutil.rmtree(folder)


def test_work_that_git_discards_comes_back(warden):
    project(warden.work)
    before, status = picture(warden.work), git(warden.work, "status", "--porcelain", "--ignored")
    done = run(warden, "git reset -q --hard; git status -s; git clean -qfdx")
    assert not (warden.work / "a.env").exists()
    assert "cgwarden undo box" in done.stderr.splitlines()[-1]

    warden.cli("undo", "box", "--yes")
    assert picture(warden.work) == before
    assert git(warden.work, "status", "--porcelain", "--ignored") == status

    by_id = {record["id"]: record for record in warden.events()}
    calls = [by_id[s["ref"]] for s in warden.json("snapshots", "box") if s["cause"] == "call"]
    assert calls[0]["process"]["argv"][:2] == ["git", "reset"] and calls[0]["snapshot"] is True
    assert calls[0] in warden.json("replay")


def test_an_edit_that_the_agent_made_and_discarded_comes_back(warden):
    project(warden.work)
    run(warden, "rm link; echo mine >src/main.c; git checkout -q -- src/main.c; git clean -qfd")
    warden.cli("undo", "box", "--yes")
    assert (warden.work / "src/main.c").read_text() == "mine\n"
    assert (warden.work / "notes/new.md").exists() and not (warden.work / "link").is_symlink()


def test_a_programs_own_recursive_delete_comes_back_with_what_it_had_just_written(warden):
    project(warden.work)
    write(warden.work, {f"many/{n}": str(n) for n in range(300)})
    write(warden.work, {"many/late": "late"})
    before = picture(warden.work)
    (warden.work / "many/late").unlink()
    program = "import os, shutil; open('many/late', 'w').write('late'); shutil.rmtree('.', True)"
    run(warden, f'{sys.executable} -c "{program}"')
    assert os.listdir(warden.work) == []
    warden.cli("undo", "box", "--yes")
    assert picture(warden.work) == before
    assert causes(warden).count("call") < 30


def test_a_change_from_outside_is_saved_and_a_live_sandbox_goes_on_after_an_undo(warden):
    write(warden.work, {"a": "a", "b": "old", "node_modules/x": "x"})
    shell = start_shell(warden)
    do(shell, "rm a")
    write(warden.work, {"b": "new"})
    do(shell, "rm b")
    do(shell, "rm -r node_modules")
    assert causes(warden) == ["start", "call", "call"]

    cgroup = cgroup_path(warden.sandbox("box")["cgroup"])
    with store_locked(warden):
        undo = warden.spawn(warden.argv("undo", "box", "--yes"))
        wait_for(lambda: is_frozen(cgroup), "the undo to freeze the sandbox")
    assert undo.wait() == 0
    do(shell, 'test "$(cat b)" = new && test ! -e a')
    assert records(warden, "restore")[0]["by"] == "root"


@pytest.mark.parametrize("victim", [None, "collector"])
def test_a_call_waits_for_its_snapshot(warden, victim):
    warden.daemon()
    shell = start_shell(warden)
    do(shell, "echo work >f")

    def marked():
        return [record for record in warden.events() if record.get("snapshot")]

    cgroup = cgroup_path(warden.sandbox("box")["cgroup"])
    with store_locked(warden):
        send(shell, "rm f")
        wait_for(lambda: is_frozen(cgroup), "the call to be held")
        assert len(marked()) == 1
        if victim:
            warden.stop(signal.SIGKILL)
            warden.daemon()
            wait_for(lambda: len(marked()) == 2, "the call's retry")
        assert (warden.work / "f").exists()
    assert shell.stdout.readline() == "done 0\n"
    warden.cli("undo", "box", "--yes")
    assert (warden.work / "f").read_text() == "work\n"
    assert all(s["files"] == 1 for s in warden.json("snapshots") if s["cause"] == "call")


def test_the_command_does_not_wait_long_for_the_first_snapshot(warden):
    warden.daemon()
    warden.run("true")
    with store_locked(warden):
        command = warden.start("echo", "started", flags=BOX)
        assert command.stdout.readline() == "started\n"
        wait_for(lambda: not warden.control("ps")["sandboxes"], "its end")
        later = warden.spawn(warden.argv("snapshot", "box"))
    assert later.wait() == 0
    assert causes(warden) == ["start", "manual"]


def test_a_person_is_asked_only_about_what_could_not_be_saved(warden):
    write(warden.work, {"data/big1": bytes(200000), "data/big2": bytes(200000), "small": "s"})
    shell = start_shell(warden, ["--profile", warden.rules({"snapshots": {"max_size": "100kB"}})])
    wait_for(lambda: records(warden, "skip"), "the skip record")
    assert "past its limit of 100" in records(warden, "skip")[0]["reason"]
    assert warden.json("snapshots")[0]["complete"] is False
    do(shell, "rm small")

    send(shell, "rm data/big1 2>&-")
    request = warden.request()
    (finding,) = request["event"]["findings"]
    assert finding["name"] == "snapshot-failed" and "data/big1" in finding["message"]
    warden.cli("deny", request["id"])
    assert shell.stdout.readline() == "done 126\n"
    assert (warden.work / "data/big1").exists()

    write(warden.work, {"data/big3": bytes(200000)})
    send(shell, "rm data/big2 data/big3")
    warden.cli("approve", warden.request()["id"])
    assert shell.stdout.readline() == "done 0\n"
    assert "the snapshot is not complete" in shell.communicate()[1]
    assert request["id"] in [r["id"] for r in warden.json("replay") if r.get("action") == "pause"]
    failed = warden.cli("undo", "box", "--yes", check=False)
    assert failed.returncode == 1 and "data/big2: the snapshot could not save it" in failed.stderr


def children(pid):
    return [int(n) for n in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def idle_worker(warden):
    (worker,) = [
        pid
        for pid in children(warden.collector.pid)
        if b"snapshot-worker" in Path(f"/proc/{pid}/cmdline").read_bytes()
    ]
    wait_for(lambda: not children(worker), "the first job to end")
    return worker


@pytest.mark.parametrize("op", ["take", "skip"])
def test_a_snapshot_that_outlasts_its_sandbox_is_recorded_with_its_labels(warden, op):
    warden.daemon()
    start_shell(warden).communicate()
    worker = idle_worker(warden)
    with store_locked(warden):
        warden.run("true", flags=["--name", "short", "--label", "team=red"])
        (end,) = wait_for(
            lambda: warden.events("--sandbox", "short", "--where", "op=end"), "its end"
        )
        if op == "skip":
            os.kill(*wait_for(lambda: children(worker), "the job"), signal.SIGKILL)
    (late,) = wait_for(lambda: warden.events("--sandbox", "short", "--kind", "snapshot"), op)
    assert late["op"] == op
    assert late["sandbox"]["labels"] == {"team": "red"}
    assert late["sandbox"] == end["sandbox"]


def test_a_worker_that_dies_leads_to_a_question_and_is_replaced(warden):
    warden.daemon()
    write(warden.work, {"f": "f"})
    shell = start_shell(warden)
    worker = idle_worker(warden)
    with store_locked(warden):
        send(shell, "rm f")
        for pid in [*wait_for(lambda: children(worker), "the job"), worker]:
            os.kill(pid, signal.SIGKILL)
        request = warden.request()
    assert "worker ended" in request["event"]["findings"][0]["message"]
    assert "worker ended" in records(warden, "skip")[0]["reason"]
    warden.cli("approve", request["id"])
    assert shell.stdout.readline() == "done 0\n"
    assert causes(warden) == ["start", "call"]


def test_an_approved_call_gets_a_snapshot(warden):
    asks = warden.rules(rule("asks", "process_creation", {"Image|endswith": "/truncate"}, "pause"))
    shell = start_shell(warden, ["--rules", asks])
    send(shell, "echo work >f; truncate -s0 f")
    request = warden.request()
    warden.cli("approve", request["id"])
    assert shell.stdout.readline() == "done 0\n"
    assert warden.json("snapshots", "box")[-1]["ref"] == request["id"]
    warden.cli("undo", "box", "--yes")
    assert (warden.work / "f").read_text() == "work\n"


def test_the_worker_has_only_the_rights_of_the_sandboxs_user(warden, own_work):
    write(own_work, {"mine/f": "mine", "locked/g": "g", "roots/secret": "secret", "shared/h": "h"})
    subprocess.run(
        ["chown", "-R", f"{NOBODY}:{NOBODY}", "mine", "locked"], cwd=own_work, check=True
    )
    (own_work / "roots").chmod(0o700)
    (own_work / "locked").chmod(0o555)
    before = picture(own_work)
    script = "rm -r mine; chmod 755 locked; echo x >locked/g; chmod 0 locked/g locked"
    done = run(warden, script, ["--user", f"{NOBODY}:{NOBODY}"])
    assert "cannot save roots: Permission denied" in done.stderr
    assert warden.json("snapshots")[0]["files"] == 3
    warden.cli("undo", "box", "--yes")
    assert picture(own_work) == before

    (own_work / "shared/h").unlink()
    failed = warden.cli("undo", "box", "--yes", check=False)
    assert "cannot restore shared/h: Permission denied" in failed.stderr


def test_a_workspace_in_another_mount_namespace_is_found_live_and_afterwards(warden, cgroups):
    volume, seen = warden.folder / "the volume", warden.folder / "app"
    write(volume, {"src/f": "kept"})
    seen.mkdir()
    warden.daemon()
    folder = cgroups.make("container")
    script = (
        'mount --bind "$0" "$1"; cd "$1"; echo ready; read line; rm -r src; echo gone; read line'
    )
    command = cgroups.argv(folder, "unshare", "--mount", "sh", "-c", script, volume, seen)
    inside = warden.spawn(command, stdin=subprocess.PIPE)
    assert inside.stdout.readline() == "ready\n"
    warden.cli("watch", folder, *BOX, "--workspace", seen)
    saved = take(warden)
    print(file=inside.stdin, flush=True)
    assert inside.stdout.readline() == "gone\n"
    assert changes(warden) == {"src/f": "deleted"}
    inside.communicate("\n")
    warden.cli("unwatch", "box")
    warden.cli("undo", "box", "--yes", "--to", saved)
    assert (volume / "src/f").read_text() == "kept" and os.listdir(seen) == []


def test_a_container_is_saved_before_its_delete_and_restored_after_its_end(warden, cgroups):
    selector = {"annotation": {"cgwarden.io/watch": "true"}, "workspace": "/app"}
    warden.configure({"sandboxes": [selector]})
    warden.daemon()
    write(warden.work, {"src/f": "old"})
    container = Container(warden, cgroups)
    volume = {"destination": "/app", "source": str(warden.work), "options": ["bind"]}
    container.config["mounts"].append({**volume, "type": "bind"})
    process = container.start("echo new >/app/src/f; rm -r /app/src; echo $?")
    assert process.communicate()[0] == "0\n" and os.listdir(warden.work) == []
    wait_for(lambda: not warden.control("ps")["sandboxes"], "its end")
    warden.cli("undo", container.name, "--yes")
    assert (warden.work / "src/f").read_text() == "new\n"


def test_a_member_reaches_only_their_own_snapshots(warden, members):
    owner, other = members()
    done = owner.cli("run", *BOX, "--", "sh", "-c", "echo mine >f; rm f")
    assert done.returncode == 0, done.stderr
    assert other.cli("snapshots", "--json").stdout == ""
    for command in (["snapshots"], ["snapshot"], ["diff"], ["undo", "--yes"]):
        assert "no snapshots of a sandbox" in other.cli(*command, "box").stderr
    assert owner.cli("undo", "box", "--yes").returncode == 0
    assert ((owner.home / "f").read_text(), (owner.home / "f").stat().st_uid) == (
        "mine\n",
        owner.uid,
    )


def test_where_snapshots_are_off(warden):
    warden.daemon()
    at_home = {**warden.env, "HOME": str(warden.work)}
    off = [["--profile", "observe"], ["--workspace", "/"]]
    off += [["--profile", warden.rules({"snapshots": {"enabled": False}})]]
    for flags, env in [*((flags, warden.env) for flags in off), ([], at_home)]:
        done = warden.run("sh", "-c", "touch f; rm f; touch g", flags=flags, env=env)
        assert "undo" not in done.stderr and "snapshot" not in done.stderr
    assert warden.events("--kind", "snapshot") == [] and warden.json("snapshots") == []
    on = warden.rules({"snapshots": {"enabled": True}})
    assert warden.run("true", flags=["--profile", on], env=at_home).stderr == ""
    assert len(warden.json("snapshots")) == 1


def test_the_demo_brings_a_destroyed_project_back(warden):
    env = {**warden.env, "TMPDIR": str(warden.folder)}
    shown = warden.spawn([ROOT / "demo/run", BINARY], env=env).communicate()[0]
    before, after = shown.split("Taking that back")
    assert "What is left of the project: 0 files" in before
    assert "a week of ideas" in after and "hello, world" in after
