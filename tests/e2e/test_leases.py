"""Bursts of harmless calls pass without a verdict, and nothing else passes with them."""

import os
import signal
from pathlib import Path

import pytest
from harness import GUEST, is_frozen, rule, wait_for
from sandboxes import PYTHON, rule_on, sandbox_fixtures

guest = pytest.mark.guest
way, sandbox = sandbox_fixtures("run")
# What passes under a lease: opens at the seccomp gate, and execs at the lsm gate of a guest.
KIND = "exec" if GUEST else "open"
BURST = 10 if GUEST else 200
PRELUDE = f"""
import os, sys
def call(name):
    try:
        if {bool(GUEST)}:
            os.waitpid(os.posix_spawn("/usr/bin/touch", ["touch", name], {{}}), 0)
        else:
            open(name, "w").close()
    except PermissionError:
        return "refused"
    return "ok"
def burst():
    for number in range({BURST}):
        call("free")
"""


def start(sandbox, script):
    """Each line of its input is run after a burst. It is returned once a lease has been used."""
    serve = "for line in sys.stdin:\n    burst()\n    print(eval(line))"
    process = sandbox.start(*PYTHON, "-c", PRELUDE + script + "\n" + serve)
    wait_for(lambda: ask(process, "1") and passed(sandbox, process, KIND), "a call to pass")
    return process


def tell(process, expression):
    process.stdin.write(expression + "\n")
    process.stdin.flush()


def ask(process, expression):
    tell(process, expression)
    return process.stdout.readline().strip()


def passed(sandbox, process, kind):
    calls = sandbox.events(process, "--kind", kind)
    return [r for r in calls if "gate" not in r and r.get("file", {}).get("access") != "read"]


def guard(path, action):
    if GUEST:
        return rule("guard", "process_creation", {"Arguments|contains": path.name}, action)
    return rule_on("write", path, action)


@guest
def test_a_guarded_call_in_a_burst_is_refused_and_every_call_is_recorded(sandbox):
    guarded = sandbox.work / "guarded"
    sandbox.use(guard(guarded, "deny"))
    process = start(sandbox, "")

    def count():
        where = "process.argv=free" if GUEST else "file.path=*/free"
        return len(sandbox.events(process, "--kind", KIND, "--where", where))

    before = count()
    assert [ask(process, "call('guarded')") for _ in range(3)] == ["refused"] * 3
    assert not guarded.exists()
    assert count() == before + 3 * BURST


@guest
def test_no_call_overtakes_what_stops_the_sandbox(sandbox):
    """The rule reads the result, so the read itself cannot be held, and is scored late."""
    selection = {"TargetFilename|endswith": "/secret", "Result": "ENOENT"}
    sandbox.use(rule("probe", "file_access", selection, "suspend"))
    script = """def probe():
    try:
        open(os.path.abspath("secret"))
    except OSError:
        return call("marker")"""
    process = start(sandbox, script)
    tell(process, "probe()")
    wait_for(lambda: is_frozen(process.cgroup), "the freeze")
    assert not (sandbox.work / "marker").exists()


@guest
def test_new_rules_end_a_lease(sandbox):
    sandbox.use()
    process = start(sandbox, "")
    tell(process, "all(call('later') for _ in range(10**9))")
    wait_for((sandbox.work / "later").exists, "the loop")
    sandbox.use(guard(sandbox.work / "later", "pause"))
    request = sandbox.request(process)
    # One call may have been under way, and is then questioned after it has happened.
    if "gate" not in request["event"]:
        sandbox.warden.cli("approve", request["id"])
        assert "gate" in sandbox.request(process)["event"]
    assert len(sandbox.events(process, "--findings")) < BURST


@guest
def test_calls_wait_again_when_the_collector_does_not_answer(sandbox):
    sandbox.use()
    process = start(sandbox, "")
    tell(process, "all(call(f'n{n}') for n in range(10**9))")
    wait_for((sandbox.work / "n5").exists, "the loop")
    os.kill(sandbox.warden.collector.pid, signal.SIGSTOP)
    try:
        procs = (process.cgroup / "cgroup.procs").read_text

        def waits():
            # It sleeps in its notification, or has been stopped for want of a verdict.
            tasks = [Path(f"/proc/{pid}") for pid in procs().split()]
            if GUEST:
                return any(" T " in (task / "stat").read_text() for task in tasks)
            looks = {(task / "status").read_text() for task in tasks for _ in range(2000)}
            return len(looks) == 1

        wait_for(lambda: passing_errors(waits), "the calls to stop")
    finally:
        os.kill(sandbox.warden.collector.pid, signal.SIGCONT)
    made = len(list(sandbox.work.iterdir()))
    wait_for(lambda: len(list(sandbox.work.iterdir())) > made, "the calls to go on")


def passing_errors(look):
    """A process may end while it is being looked at."""
    try:
        return look()
    except OSError:
        return False


@guest
def test_a_node_without_a_type_is_no_plain_change(sandbox):
    sandbox.use(rule("nodes", "file_change", {"Change": "mknod"}, "deny"))
    script = """def node():
    try:
        os.mknod("node")
    except PermissionError:
        return 'refused'"""
    assert ask(start(sandbox, script), "node()") == "refused"
    assert not (sandbox.work / "node").exists()


@guest
def test_a_rule_on_long_names_holds_only_those(sandbox):
    sandbox.use(rule("long", "file_event", {"TargetFilename|re": "[^/]{100,}$"}, "deny"))
    script = """def write(name):
    try:
        open(name, "w").close()
    except PermissionError:
        return 'refused'"""
    process = start(sandbox, script)
    assert [ask(process, f"write('x' * {size})") for size in (99, 100)] == ["None", "refused"]
    ask(process, "write('short')")
    short = sandbox.events(process, "--where", "file.path=*/short")
    assert short and not (GUEST and "gate" in short[0])


@guest
def test_a_chroot_in_a_burst_hides_no_file(sandbox):
    (sandbox.work / "jail").mkdir()
    sandbox.use(rule_on("write", sandbox.work / "jail/guarded", "deny"))
    script = """def enter():
    os.chroot("jail")
    try:
        open("/guarded", "w")
    except PermissionError:
        return 'refused'"""
    assert ask(start(sandbox, script), "enter()") == "refused"
    assert not (sandbox.work / "jail/guarded").exists()


def test_a_delete_does_not_overtake_the_open_that_shows_another_name(sandbox):
    """This is not for a guest, since the lsm gate holds no call for a name yet to be learnt."""
    store, link = sandbox.work / "store", sandbox.work / "a/b/c/d/.keep"
    store.mkdir()
    (store / "key").touch()
    link.parent.mkdir(parents=True)
    link.symlink_to(store)
    sandbox.use(rule("kept", "file_delete", {"TargetFilename|contains": "/.keep/"}, "deny"))
    script = f"""def remove():
    try:
        os.unlink("key", dir_fd=os.open("{link}", os.O_DIRECTORY))
    except PermissionError:
        return 'refused'"""
    assert ask(start(sandbox, script), "remove()") == "refused"
    assert (store / "key").exists()


@guest
def test_no_exec_overtakes_a_write_to_a_device(sandbox):
    """Unlike one to /dev/null, such a write can begin what the exec completes."""
    steps = [
        rule("device", "file_event", {"TargetFilename": "/dev/zero"}),
        rule("touch", "process_creation", {"Image|endswith": "/touch"}),
    ]
    order = {"type": "temporal_ordered", "rules": ["device", "touch"], "timespan": "1h"}
    sandbox.use(*steps, {"title": "both", "correlation": order, "cgwarden": {"action": "pause"}})
    process = start(sandbox, "")
    tell(process, "open('/dev/zero', 'r+'), os.execv('/usr/bin/touch', ['touch', 'marker'])")
    assert "gate" in sandbox.request(process)["event"]
    assert not (sandbox.work / "marker").exists()


def use_snapshots(sandbox):
    saving = rule("saving", "file_delete", {"InWorkspace": True}, "alert", snapshot=True)
    sandbox.use(saving | {"level": "informational"}, snapshots={"enabled": True})


@guest
def test_deletes_elsewhere_do_not_keep_a_snapshot_fresh(sandbox):
    use_snapshots(sandbox)
    for name in ["first", "second"]:
        (sandbox.work / name).write_text("old")
    script = """import os, time
os.unlink("first")
for pause in [0] * 200 + [0.005] * 100:
    try:
        os.unlink("/no such file")
    except OSError:
        time.sleep(pause)
os.unlink("second")"""
    flags = ["--name", sandbox.work.name, "--profile", "tested"]
    sandbox.warden.run(*PYTHON, "-c", script, flags=flags, cwd=sandbox.work)
    taken = sandbox.warden.events("--sandbox", sandbox.work.name, "--kind", "snapshot")
    assert len([record for record in taken if "ref" in record]) == 2


@guest
def test_deletes_pass_after_a_snapshot_until_something_is_written(sandbox):
    use_snapshots(sandbox)
    for number in range(400):
        (sandbox.work / f"f{number}").write_text("old")
    script = """import os
for number in range(399):
    os.unlink(f"f{number}")
open("f399", "w").write("new")
os.unlink("f399")"""
    flags = ["--name", sandbox.work.name, "--profile", "tested"]
    sandbox.warden.run(*PYTHON, "-c", script, flags=flags, cwd=sandbox.work)
    deletes = sandbox.warden.events("--sandbox", sandbox.work.name, "--kind", "delete")
    assert len(deletes) == 400
    assert "gate" in deletes[0] and "gate" in deletes[-1]
    assert any("gate" not in record for record in deletes)
    sandbox.warden.cli("undo", sandbox.work.name, "--yes")
    assert (sandbox.work / "f399").read_text() == "new"
