"""What only the lsm gate promises. These need a kernel that allows it, so they run in guests."""

import errno
import json
import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from harness import ROOT, TIMEOUT, is_frozen, program, rule, scaled, wait_for
from sandboxes import CLASSES, PYTHON, attempt, outcomes, rule_on, sandbox_fixtures

pytestmark = pytest.mark.guest
way, sandbox = sandbox_fixtures("watched")
FILE_KINDS = ("open", "delete", "rename", "change")


def counts(sandbox, *args):
    process = sandbox.start(program("lsm_calls"), *args)
    return process, json.loads(outcomes(process)[0])


def records_on(sandbox, process, path):
    return sandbox.events(process, "--where", f"file.path={path}")


def test_it_is_chosen_named_and_preferred_by_run(sandbox):
    active = Path("/sys/kernel/security/lsm").read_text().split(",")
    assert sandbox.warden.control("status")["lsm"] == ("bpf_lsm" if "bpf" in active else "fmod_ret")
    kept = sandbox.work / "kept"
    kept.touch()
    sandbox.use(rule_on("exec", kept, "deny"))
    assert sandbox.start("cat").gates == dict.fromkeys([*CLASSES, "signal"], "lsm")
    done = sandbox.warden.run("rm", kept, flags=["--name", "launched"], check=False)
    assert (done.returncode, kept.exists()) == (126, True)
    (refused,) = sandbox.warden.events("--sandbox", "launched", "--findings")
    assert refused["gate"] == "lsm"


def test_doctor_and_ps_name_it(sandbox):
    sandbox.use()
    process = sandbox.start("cat")
    (row,) = [row for row in sandbox.warden.cli("ps").stdout.splitlines() if process.name in row]
    assert "lsm" in row
    checks = {check["check"]: check for check in sandbox.warden.json("doctor")}
    assert checks["lsm"]["detail"] == sandbox.warden.control("status")["lsm"]
    assert all(checks[f"gate_{name}"]["detail"].startswith("lsm") for name in CLASSES)


def test_a_reload_gives_a_running_sandbox_its_new_filter(sandbox):
    target = sandbox.work / "file"
    target.touch()
    sandbox.use()
    process = sandbox.start("sh", "-c", 'while read -r _; do true <"$0"; echo $?; done', target)
    for rules in ([], [rule_on("read", target, "deny")], []):
        sandbox.use(*rules)
        process.stdin.write("\n")
        process.stdin.flush()
        assert (process.stdout.readline() != "0\n") == bool(rules)
    opens = [record for record in records_on(sandbox, process, target) if record["kind"] == "open"]
    assert [record.get("gate") for record in opens] == [None, "lsm", None]


def test_a_rule_on_modes_asks_about_no_other_operation(sandbox):
    selection = {"Change": "chmod", "Mode|re": "^[4-7]...$"}
    sandbox.use(rule("setuid", "file_change", selection, "deny"))
    script = ": >a; chmod 755 a; ln -s a b; mv b c; rm c; chmod 4755 a; echo $?"
    process = sandbox.start("sh", "-c", script)
    assert outcomes(process) == ["1"]
    changes = [record for record in sandbox.events(process) if record["kind"] in FILE_KINDS]
    assert {record["kind"] for record in changes} == set(FILE_KINDS)
    assert [record["file"].get("mode") for record in changes if "gate" in record] == ["4755"]


def test_empty_strings_are_read_as_such(sandbox):
    """An empty argument hides none of the later ones, and an empty path is the descriptor's."""
    sandbox.use(rule("last", "process_creation", {"CommandLine|endswith": " refused"}, "deny"))
    source = sandbox.work / "source"
    source.touch()
    script = """import ctypes, os
for last in "allowed", "refused":
    for before in "", "x" * 4095:
        print(os.spawnv(os.P_WAIT, "/bin/true", ["true", before, last]))
ctypes.CDLL(None).linkat(os.open("source", os.O_PATH), b"", -100, b"linked", 0x1000)"""
    process = sandbox.start(*PYTHON, "-c", script)
    assert outcomes(process) == ["0", "0", "127", "127"]
    assert not [record for record in sandbox.events(process) if "truncated" in record]
    (link,) = records_on(sandbox, process, sandbox.work / "linked")
    assert link["file"]["from"] == str(source)


def test_a_read_is_held_whatever_name_it_comes_by(sandbox):
    for folder in ("real", "bound"):
        (sandbox.work / folder).mkdir()
    secret = sandbox.work / "real/secret"
    secret.write_text("the secret\n")
    (sandbox.work / "link").symlink_to(secret)
    sandbox.use(rule("secret", "file_access", {"TargetFilename|endswith": "/secret"}, "pause"))
    script = """mount --bind real bound
        for name in link bound/secret real/../real/./secret; do
            read -r line <$name && echo "$line" >>seen
            echo $?
        done"""
    process = sandbox.start("unshare", "--mount", "sh", "-c", script)
    seen = sandbox.work / "seen"
    seen.touch()
    for number, path in enumerate((secret, sandbox.work / "bound/secret")):
        request = sandbox.request(process)
        wait_for(lambda: is_frozen(process.cgroup), "the freeze")
        assert (request["event"]["file"]["path"], seen.read_text()) == (str(path), "")
        assert request["event"]["gate"] == "lsm"
        sandbox.warden.control(("deny", "approve")[number], id=request["id"])
    # The third name is the file that was refused.
    assert [status == "0" for status in outcomes(process)] == [False, True, False]
    assert seen.read_text() == "the secret\n"


@pytest.mark.parametrize("then", [":", "umount -l ."], ids=["attached", "detached"])
def test_a_bind_mount_under_another_name_does_not_hide_a_file(sandbox, then):
    for folder in ("real", "other"):
        (sandbox.work / folder).mkdir()
    secret = sandbox.work / "real/secret"
    secret.write_text("the secret\n")
    sandbox.use(rule_on("read", secret, "pause"))
    script = f"mount --bind real other; cd other; {then}; read -r line <secret; echo $line"
    process = sandbox.start("unshare", "--mount", "sh", "-ec", script)
    request = sandbox.request(process)
    assert str(secret) in request["event"]["file"]["names"]
    sandbox.warden.control("approve", id=request["id"])
    assert outcomes(process) == ["the secret"]


def test_a_rename_is_refused_for_its_source_in_another_mount(sandbox):
    for folder in ("real", "other"):
        (sandbox.work / folder).mkdir()
    kept = sandbox.work / "real/kept"
    kept.touch()
    sandbox.use(rule("away", "file_rename", {"SourceFilename": str(kept)}, "deny"))
    script = "mount --bind real other; mv other/kept other/moved 2>/dev/null; echo $?"
    assert outcomes(sandbox.start("unshare", "--mount", "sh", "-c", script)) == ["1"]
    assert kept.exists()


def test_a_thread_that_rewrites_the_path_changes_nothing(sandbox):
    for name in "ab":
        (sandbox.work / name).write_text(name)
    sandbox.use(rule_on("read", sandbox.work / "b", "deny"))
    _, seen = counts(sandbox, "race", scaled(1000))
    assert (seen["b"], seen["other"]) == (0, 0)
    assert min(seen["a"], seen["refused"]) >= scaled(1000)


def test_a_thread_that_rewrites_argv_never_runs_the_refused_one(sandbox):
    refuse = {"Image|endswith": "/touch", "CommandLine|endswith": " b"}
    sandbox.use(rule("b", "process_creation", refuse, "deny"))
    _, seen = counts(sandbox, "argv", scaled(1000), "/usr/bin/touch")
    assert sum(seen.values()) == scaled(1000)
    assert (sandbox.work / "a").exists() == bool(seen["ran"])
    assert not (sandbox.work / "b").exists()


def test_5000_gated_opens_under_a_timer_see_no_eintr(sandbox):
    target = sandbox.work / "file"
    target.touch()
    # The filter knows only the path, so each of these opens is asked about, and allowed.
    by_another = {"TargetFilename": str(target), "Image": "/no/such/program"}
    sandbox.use(rule("another", "file_access", by_another, "deny"))
    before = sandbox.warden.control("status")["events"].get("open", 0)
    process, seen = counts(sandbox, "timer", 5000, target)
    assert (seen["opened"], seen["interrupted"]) == (5000, 0)
    assert seen["ticks"] > 0
    assert before + 5000 <= sandbox.warden.control("status")["events"]["open"]
    assert [r.get("gate") for r in records_on(sandbox, process, target)] == ["lsm"] * 5000


@pytest.fixture(params=["tmpfs", "overlay"])
def folder(request, sandbox):
    """tmpfs caches no missing name; an overlay opens every file twice."""
    top = sandbox.work / "top"
    for name in ("top", "lower", "upper", "scratch"):
        (sandbox.work / name).mkdir()
    if request.param == "tmpfs":
        (top / "old").write_text("whole")
        yield top
        return
    (sandbox.work / "lower/old").write_text("whole")
    layers = "lowerdir=lower,upperdir=upper,workdir=scratch"
    subprocess.run(["mount", "-t", "overlay", "-o", layers, "-", top], cwd=sandbox.work, check=True)
    yield top
    subprocess.run(["umount", "-l", top], check=True)


def test_a_creation_is_held_once_and_o_excl_then_succeeds(sandbox, folder):
    sandbox.use(rule_on("write", folder / "*", "pause"))
    # With noclobber the shell creates with O_EXCL.
    process = sandbox.start("sh", "-ec", "echo again >|$0/old; set -C; echo made >$0/new", folder)
    request = sandbox.request(process)
    assert request["event"]["file"] == {"path": str(folder / "old"), "access": "write"}
    wait_for(lambda: is_frozen(process.cgroup), "the freeze")
    assert (folder / "old").read_text() == "whole"
    sandbox.warden.control("approve", id=request["id"])
    request = sandbox.request(process)
    wait_for(lambda: is_frozen(process.cgroup), "the freeze")
    assert request["event"]["file"]["created"] and not (folder / "new").exists()
    sandbox.warden.control("approve", id=request["id"])
    assert outcomes(process) == []
    assert [(folder / name).read_text() for name in ("old", "new")] == ["again\n", "made\n"]
    assert len(records_on(sandbox, process, folder / "*")) == 2


def test_an_exchange_is_refused_for_either_name(sandbox):
    for name in ("guarded", "free"):
        (sandbox.work / name).write_text(name)
    sandbox.use(rule("onto", "file_rename", {"TargetFilename|endswith": "/guarded"}, "deny"))
    script = """import ctypes
libc = ctypes.CDLL(None, use_errno=True)
for a, b in (b"guarded", b"free"), (b"free", b"guarded"):
    print(libc.renameat2(-100, a, -100, b, 2), ctypes.get_errno())"""
    assert outcomes(sandbox.start(*PYTHON, "-c", script)) == ["-1 1"] * 2
    assert (sandbox.work / "guarded").read_text() == "guarded"


def test_io_uring_fails_closed_and_is_recorded(sandbox):
    guarded, free = sandbox.work / "guarded", sandbox.work / "free"
    guarded.write_text("whole")
    free.touch()
    sandbox.use(*(rule_on(name, guarded, "deny") for name in ("read", "write", "delete")))
    process, results = counts(sandbox, "ring", guarded)
    assert set(results.values()) == {-errno.EPERM}
    assert guarded.read_text() == "whole"
    assert [r["result"] for r in records_on(sandbox, process, guarded)] == ["EPERM"] * 4


def test_io_uring_works_where_no_rule_could_object(sandbox):
    free = sandbox.work / "free"
    free.touch()
    sandbox.use(rule_on("read", sandbox.work / "guarded", "deny"))
    process, results = counts(sandbox, "ring", free)
    assert min(results.values()) >= 0 and not free.exists()
    opens = [r["file"]["access"] for r in records_on(sandbox, process, free) if r["kind"] == "open"]
    assert opens == ["read", "read", "write"]


def test_scripts_run_by_scripts_are_decided_on_the_final_argv(sandbox):
    for name, text in (("inner", '#!/bin/sh\necho "$@"\n'), ("outer", "#!./inner  one word \n")):
        (sandbox.work / name).write_text(text)
        (sandbox.work / name).chmod(0o755)
    sandbox.use()
    process = sandbox.start("sh", "-c", "./outer x; ./outer $(printf %070000d 0 0 | fold -w 999)")
    short, long = outcomes(process)
    assert (short, len(long) > 140000) == ("one word ./outer x", True)
    first, second = sandbox.events(process, "--kind", "exec", "--where", "process.script=*")
    assert first["process"]["argv"] == ["/bin/sh", "./inner", "one word", "./outer", "x"]
    assert (first["gate"], second["truncated"]) == ("lsm", ["process.argv"])


def test_a_program_that_binfmt_misc_starts_is_asked_about_and_runs(sandbox):
    job = sandbox.work / "job.cgwtest"
    job.write_text("echo ran $1\n")
    job.chmod(0o755)
    sandbox.use()
    misc = sandbox.work / "misc"
    misc.mkdir()
    subprocess.run(["mount", "-t", "binfmt_misc", "-", misc], check=True)
    try:
        (misc / "register").write_text(":cgwtest:E::cgwtest::/bin/sh:")
        process = sandbox.start("./job.cgwtest", "x")
        assert outcomes(process) == ["ran x"]
    finally:
        subprocess.run(["umount", misc], check=True)
    (asked,) = sandbox.events(process, "--kind", "exec")
    assert (asked["gate"], asked["process"]["argv"]) == ("lsm", ["/bin/sh", "./job.cgwtest", "x"])


@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM], ids=["stream", "dgram"])
def test_a_unix_socket_is_known_by_its_own_path(sandbox, kind):
    real = sandbox.work / "real.sock"
    (sandbox.work / "link").symlink_to(real)
    sandbox.use(rule("socket", "network_connection", {"SocketPath": str(real)}, "deny"))
    with socket.socket(socket.AF_UNIX, kind) as server:
        server.bind(str(real))
        if kind == socket.SOCK_STREAM:
            server.listen()
        script = f"import _socket; print(_socket.socket(1, {kind:d}).connect_ex('link'))"
        assert outcomes(sandbox.start(*PYTHON, "-c", script)) == [str(errno.EPERM)]


def test_without_a_collector_a_call_stops_retrying_and_the_next_one_decides(sandbox):
    guarded, free = sandbox.work / "guarded", sandbox.work / "free"
    guarded.touch()
    free.touch()
    sandbox.use(rule_on("delete", guarded, "deny"))
    script = f"read -r _; read -r _ <{free}; echo unasked; exec {attempt('c', 'delete')[0]} $*"
    process = sandbox.start("sh", "-c", f"echo ready; {script}", "-", "delete", 1, guarded, 1, free)
    assert process.stdout.readline() == "ready\n"
    sandbox.warden.stop(signal.SIGKILL)
    process.stdin.write("\n")
    process.stdin.flush()
    assert process.stdout.readline() == "unasked\n"
    stat = Path(f"/proc/{process.pid}/stat")

    def parked():
        return len({stat.read_text() for _ in range(50)}) == 1 and " T " in stat.read_text()

    wait_for(parked, "the exec to stop retrying")
    assert os.readlink(f"/proc/{process.pid}/exe") == os.path.realpath("/bin/sh")
    sandbox.warden.daemon("--no-default-rules")
    assert outcomes(process) == ["EPERM", "ok"]


def test_a_count_of_execs_stops_the_very_exec_that_reaches_it(sandbox):
    started = rule("started", "process_creation", {"Image|endswith": "/true"}, "alert")
    count = {"type": "event_count", "rules": ["started"], "timespan": "1h"}
    storm = {"title": "Storm", "correlation": count | {"condition": {"gte": 30}}}
    sandbox.use(started, storm | {"cgwarden": {"action": "deny"}})
    process = sandbox.start("sh", "-c", "n=0; while /bin/true; do n=$((n+1)); done; echo $n")
    assert outcomes(process) == ["29"]
    execs = sandbox.events(process, "--kind", "exec", "--where", "process.exe=*/true")
    assert len(execs) == 30
    assert any("gate" not in record for record in execs)


def test_a_build_asks_about_under_one_file_operation_in_a_hundred(sandbox):
    """The project's own sources, under the default rules."""
    archive = sandbox.work / "source.tar"
    folders = ["Makefile", "mk", "scripts", "common", "journal", "rules", "collector", "cli"]
    subprocess.run(["tar", "cf", archive, "-C", ROOT, *folders], check=True)
    sources = sorted((ROOT / "common/base").glob("*.c"), key=lambda path: path.stat().st_size)
    objects = [
        f"build/obj/common/base/{source.stem}.o" for source in sources[: scaled(len(sources))]
    ]
    # The last file is one that the rules do want to see, and then allow.
    script = """mkdir -p tree/.git/hooks; cd tree; tar xf "$0"; make -s CFLAGS=-O0 "$@"
        : >.git/hooks/pre-push.sample"""
    sandbox.use()
    flags = ["--name", "build", "--rules", ROOT / "rules/default"]
    command = ["sh", "-ec", script, archive, *objects]
    sandbox.warden.run(*command, flags=flags, cwd=sandbox.work, timeout=10 * TIMEOUT)
    records = sandbox.warden.events("--sandbox", "build")
    assert "read=lsm" in json.dumps(records[0]).replace('": "', "=")
    operations = [record for record in records if record["kind"] in FILE_KINDS]
    asked = [record["file"]["path"] for record in operations if "gate" in record]
    print(f"asked about {len(asked)} of {len(operations)} file operations")
    assert len(operations) > 500
    assert asked[-1] == f"{sandbox.work}/tree/.git/hooks/pre-push.sample"
    assert len(asked) < len(operations) / 100, asked
