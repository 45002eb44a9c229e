"""What is particular to the seccomp gate: it reads the call before the kernel does."""

import ast
import contextlib
import errno
import os
import signal
import socket
from pathlib import Path

import pytest
from harness import (
    ARCH,
    BINARY,
    GUEST,
    TIMEOUT,
    Listener,
    call_number,
    program,
    rule,
    scaled,
    wait_for,
)
from sandboxes import CLASSES, PROGRAMS, PYTHON, attempt, outcomes, rule_on, sandbox_fixtures

pytestmark = pytest.mark.guest
way, sandbox = sandbox_fixtures("seccomp")


def cases(sandbox, **profile):
    """Runs names.py, and returns the first record after each marker, with the folder taken out."""
    sandbox.reset()
    # The keeper passes by itself what no rule notices, and the kernel then names the file.
    sandbox.use(rule("noticed", "file_access", {"TargetFilename": "*"}, level="low"), **profile)
    process = sandbox.start(*PYTHON, PROGRAMS / "names.py")
    assert outcomes(process) == ["done"]
    records = [r for r in sandbox.events(process) if r["kind"] in ("open", "exec")]
    found = {}
    for marker, record in zip(records, records[1:], strict=False):
        if case := marker.get("file", {}).get("path", "").partition("/case/")[2]:
            assert ("gate" in record) == bool(profile["gate"]), record
            keys = ("exe", "invoked", "script", "argv", "deleted", "memfd")
            program = {k: v for k, v in record["process"].items() if k in keys}
            text = repr(record.get("file", program)).replace(str(sandbox.work), "$T")
            found[case] = ast.literal_eval(text)
    return found


def test_the_gate_names_files_and_programs_as_the_kernel_does(sandbox):
    gated, traced = cases(sandbox, gate=CLASSES), cases(sandbox, gate=[])
    assert len(gated) == 21
    assert gated == traced
    for case in ("dirfd", "link-dotdot", "above-root", "dev-fd", "thread-self"):
        assert (gated[case]["path"], gated[case]["access"]) == ("$T/a/key", "read")
    made = {"path": "$T/a/made", "names": ["$T/dangling"], "access": "write", "created": True}
    assert gated["dangling"] == made
    assert gated["chroot-link"]["path"] == gated["chroot-dotdot"]["path"] == "/key"
    assert gated["nested"]["argv"] == ["/bin/sh", "-e", "./inner", "one two", "./outer", "x"]
    assert (gated["deleted"]["exe"], gated["deleted"]["deleted"]) == ("$T/gone", True)


def test_a_file_without_a_name_is_one_write_inside_its_folder(warden):
    (warden.work / "d").mkdir()
    inside = {"TargetFilename|startswith": f"{warden.work}/d/"}
    rules = warden.rules(rule("inside", "file_event", inside, "pause"))
    warden.configure({"collector": {"gate": "seccomp"}})
    script = "import os; os.open('d', os.O_TMPFILE | os.O_RDWR)"
    job = warden.start(*PYTHON, "-c", script, flags=["--rules", rules, "--profile", "production"])
    request = warden.request()
    assert request["event"]["gate"] == "seccomp"
    warden.cli("approve", request["id"])
    assert job.wait(TIMEOUT) == 0
    opens = warden.events("--kind", "open", "--where", "file.access=write")
    assert [record["file"]["path"] for record in opens] == [f"{warden.work}/d/#"]


def test_bad_arguments_get_the_kernels_own_errors(sandbox):
    script = """
import ctypes, errno, os, socket, sys
libc = ctypes.CDLL(None, use_errno=True)
open("plain", "w").close()
open("orphan", "w").write("#!/no/such/interpreter")
open("itself", "w").write("#!./itself")
open("text", "w").write("no program")
for name in ("orphan", "itself", "text"):
    os.chmod(name, 0o755)
huge = (ctypes.c_char_p * 2)(b"x" * 200000, None)
tcp = socket.socket()
execve, openat, unlinkat, ftruncate, renameat, connect = map(int, sys.argv[1:])
for call in [
    *((execve, name, None, None) for name in b"none plain . plain/x orphan itself text".split()),
    (execve, b"", None, None), (execve, 8, None, None),
    (execve, b"/bin/true", 8, None), (execve, b"/bin/true", huge, None),
    *((openat, -100, name, 1) for name in (8, b"", b"x" * 5000, b"x" * 300)),
    (openat, 999, b"x", 1), (openat, 0, b"x", 1),
    (unlinkat, -100, b"none", 0), (unlinkat, -100, b".", 0), (ftruncate, 999, 0),
    (renameat, -100, b"none", -100, b"other"),
    (connect, 999, b"x" * 16, 16), (connect, 0, b"\\2\\0" * 8, 16), (connect, tcp.fileno(), 8, 16),
    (connect, tcp.fileno(), b"\\2\\0", 2), (connect, tcp.fileno(), b"x" * 200, 200),
]:
    libc.syscall(*(ctypes.c_long(a) if isinstance(a, int) else a for a in call))
    print(errno.errorcode[ctypes.get_errno()])
"""
    calls = ("execve", "openat", "unlinkat", "ftruncate", "renameat", "connect")
    argv = [*PYTHON, "-c", script, *map(call_number, calls)]
    sandbox.use(gate=[])
    bare = outcomes(sandbox.start(*argv))
    sandbox.use()
    assert outcomes(sandbox.start(*argv)) == bare
    assert {"ENOENT", "EACCES", "ELOOP", "ENOEXEC", "EFAULT", "E2BIG", "EBADF"} < set(bare)


def test_a_search_of_path_leaves_one_record(sandbox):
    sandbox.use(rule("missing", "process_creation", {"Image|startswith": "/none"}, "kill"))
    process = sandbox.start("env", "PATH=/none/a:/none/b:/usr/bin", "true")
    assert outcomes(process) == []
    programs = [r["process"]["exe"] for r in sandbox.events(process, "--kind", "exec")]
    assert programs[1:] == ["/usr/bin/env", "/usr/bin/true"]


def test_a_missing_file_is_not_scored_and_a_closed_folder_keeps_its_secrets(sandbox):
    (sandbox.work / "closed").mkdir(0o700)
    (sandbox.work / "shared").mkdir(0o770)
    os.chown(sandbox.work / "shared", 0, 4321)
    script = """
import errno, os
os.setgroups([7, 4321])
os.setuid(54321)
for name in ("closed/none", "shared/none"):
    for call in (open, lambda name: os.execv(name, [name])):
        try:
            call(name)
        except OSError as error:
            print(errno.errorcode[error.errno])
"""
    sandbox.use()
    process = sandbox.start(*PYTHON, "-c", script)
    assert outcomes(process) == ["EACCES", "EACCES", "ENOENT", "ENOENT"]
    (missing,) = sandbox.events(process, "--where", f"file.path={sandbox.work}/shared/none")
    assert (missing["result"], missing.get("gate")) == ("ENOENT", None)


def test_ways_round_the_filter_do_not_exist(sandbox):
    by_handle = call_number("open_by_handle_at")
    script = f"""
import ctypes
libc = ctypes.CDLL(None, use_errno=True)
for call in ((425, 1, bytes(120)), ({by_handle}, -100, bytes(16), 0), (0x40000000 + 39,)):
    print(libc.syscall(*call) == -1 and ctypes.get_errno())
"""
    sandbox.use()
    assert outcomes(sandbox.start(*PYTHON, "-c", script)) == [str(errno.ENOSYS)] * 3


def keeper_of(warden):
    pids = [p for p in warden.helpers() if b"keeper" in Path(f"/proc/{p}/cmdline").read_bytes()]
    return max(pids, key=lambda pid: len(os.listdir(f"/proc/{pid}/task")))


def keeper_is_asking(keeper):
    """One of its threads polls one descriptor without a timeout: for the verdict."""
    calls = (path.read_text().split() for path in Path(f"/proc/{keeper}/task").glob("*/syscall"))
    name, forever = ("poll", "ffff") if ARCH == "amd64" else ("ppoll", "0x0")
    number = str(call_number(name))
    return any(
        call[0] == number and call[2] == "0x1" and call[3].endswith(forever) for call in calls
    )


@contextlib.contextmanager
def call_in_flight(sandbox, process):
    """Has the process make its call, and keeps that between the keeper and the collector."""
    assert process.stdout.readline() == "ready\n"
    keeper = keeper_of(sandbox.warden)
    sandbox.warden.collector.send_signal(signal.SIGSTOP)
    try:
        print(file=process.stdin, flush=True)
        wait_for(lambda: keeper_is_asking(keeper), "the keeper to ask")
        yield keeper
    finally:
        sandbox.warden.collector.send_signal(signal.SIGCONT)


def swap(sandbox, call, before, after):
    """Makes a call on a buffer that a second thread changes once the gate has read it."""
    script = f"""
import ctypes, socket, threading
libc = ctypes.CDLL(None, use_errno=True)
buffer, client = ctypes.create_string_buffer({before!r}, 4096), socket.socket()
def change():
    input()
    buffer.raw = {after!r} + b"\\0"
    print("changed")
def argv(*words):
    return (ctypes.c_char_p * 3)(*(ctypes.cast(word, ctypes.c_char_p) for word in words))
print("ready")
input()
threading.Thread(target=change).start()
print({call} < 0 and ctypes.get_errno())
input()
"""
    process = sandbox.start(*PYTHON, "-c", script)
    with call_in_flight(sandbox, process):
        print(file=process.stdin, flush=True)
        assert process.stdout.readline() == "changed\n"
    return process


@pytest.mark.parametrize(
    "call, before, after",
    [
        ("libc.execv(b'/bin/rm', argv(b'rm', buffer))", b"scratch", b"guarded"),
        ("libc.execv(buffer, argv(b'rm', b'guarded'))", b"/bin/true", b"/bin/rm"),
    ],
    ids=["argv", "file"],
)
def test_an_exec_that_is_not_the_one_allowed_is_killed(sandbox, call, before, after):
    (sandbox.work / "guarded").touch()
    sandbox.use(gate=["exec"])
    process = swap(sandbox, call, before, after)
    assert process.wait(TIMEOUT) == 137
    assert (sandbox.work / "guarded").exists()


def test_a_connect_is_checked_on_the_kernels_copy_of_the_address(sandbox, listener):
    def address(port):
        return b"\2\0" + port.to_bytes(2, "big") + bytes([127, 0, 0, 1])

    with contextlib.closing(Listener()) as free:
        sandbox.use(rule_on("connect", listener.port, "deny"))
        call = "libc.connect(client.fileno(), buffer, 16)"
        process = swap(sandbox, call, address(free.port), address(listener.port))
        assert process.stdout.readline() == f"{errno.EPERM}\n"
    assert listener.accepted == 0


def test_an_open_that_is_not_the_one_allowed_is_scored_afresh(sandbox):
    guarded = sandbox.work / "guarded"
    guarded.touch()
    (sandbox.work / "scratch").touch()
    sandbox.use(rule_on("write", guarded, "deny"))
    process = swap(sandbox, "libc.open(buffer, 1)", b"scratch", b"guarded")
    record = sandbox.request(process)["event"]
    assert (record["file"]["path"], record["action"]) == (str(guarded), "pause")


def test_a_call_that_a_dead_keeper_had_taken_is_finished_by_the_next(sandbox):
    target = sandbox.work / "file"
    target.touch()
    sandbox.use(rule_on("exec", target, "deny"), gate=["exec"])
    command = attempt("c", "exec", 3, target)
    process = sandbox.start("sh", "-c", 'echo ready; read -r _; exec "$@"', "sh", *command)
    with call_in_flight(sandbox, process) as keeper:
        os.kill(keeper, signal.SIGKILL)
    assert outcomes(process) == ["EPERM"] * 3


def test_a_signal_does_not_fail_an_exec(sandbox):
    """A timer without SA_RESTART fires about once in every second call."""
    sandbox.use(gate=["exec"])
    period = 20000 if GUEST else 200
    process = sandbox.start(program("interrupted"), "timer", scaled(5000), period)
    assert outcomes(process)[0].split()[0] == "0"


@pytest.mark.parametrize("runs", [100, pytest.param(3000, marks=pytest.mark.full)])
def test_a_script_whose_children_end_while_it_execs_does_not_fail(sandbox, runs):
    sandbox.use(gate=["exec"])
    process = sandbox.start(program("interrupted"), "script", 2 if GUEST else runs)
    assert process.communicate(timeout=10 * TIMEOUT)[0].split()[0] == "0"


def test_a_child_that_ends_while_an_exec_waits_for_a_collector_does_not_fail_it(sandbox):
    sandbox.use(gate=["exec"])
    os.mkfifo(sandbox.work / "end")
    script = "(read -r _ <end) & echo $$ $!; read -r _; exec /bin/echo ok"
    process = sandbox.start("dash", "-c", script)
    shell, child = process.stdout.readline().split()
    sandbox.warden.stop(signal.SIGKILL)
    print(file=process.stdin, flush=True)
    execve = f"{call_number('execve')} "
    wait_for(lambda: Path(f"/proc/{shell}/syscall").read_text().startswith(execve), "the exec")
    (sandbox.work / "end").write_text("\n")
    wait_for(lambda: " Z " in Path(f"/proc/{child}/stat").read_text(), "the child to end")
    sandbox.warden.daemon("--no-default-rules")
    assert outcomes(process) == ["ok"]


def keeper_start(warden, *through):
    """A keeper of the test's own, and the channel to it."""
    channel, far_end = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with far_end:
        argv = ["sh", "-c", 'exec "$@" 3<&0', "sh", *through, BINARY, "keeper"]
        return warden.spawn(argv, stdin=far_end), channel


def test_the_keeper_takes_nothing_but_a_listener(warden):
    keeper, channel = keeper_start(warden)
    with channel, open(os.devnull) as other, open(os.memfd_create("calls")) as memory:
        socket.send_fds(channel, [b"box"], [other.fileno(), memory.fileno()])
    assert "is no seccomp listener" in keeper.communicate(timeout=TIMEOUT)[1]


def test_a_keeper_that_cannot_take_on_the_callers_groups_tells_it_nothing(warden):
    (warden.work / "closed").mkdir(0o700)
    warden.configure({"collector": {"gate": "seccomp"}})
    weak = ["setpriv", "--bounding-set", "-setuid,-setgid"]
    warden.collector = warden.spawn([*weak, *warden.argv("daemon")])
    wait_for(lambda: warden.control("ps"), "the collector")
    script = "import os; os.setuid(54321); os.execv('closed/none', ['none'])"
    assert "PermissionError" in warden.run(*PYTHON, "-c", script, check=False).stderr
