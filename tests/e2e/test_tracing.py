"""Processes and files are reported as the kernel saw them."""

import collections
import contextlib
import functools
import http.server
import os
import re
import shutil
import signal
import subprocess
import threading

import pytest
from harness import TIMEOUT, call_number, program, program_32_bit, rule, scaled, wait_for
from tracing import PROFILES, PYTHON, get, python, titles, tracer_fixtures

shared, tracer = tracer_fixtures()
guest = pytest.mark.guest
each_profile = pytest.mark.parametrize("profile", PROFILES)
SH, TRUE, ENV = (os.path.realpath(f"/bin/{name}") for name in ("sh", "true", "env"))

JOB = """set -e
git init -q repo && cd repo
echo 'int main(void) { return 7; }' > main.c
git add main.c && git -c user.name=t -c user.email=t@localhost commit -qm first
cc -o main main.c && curl -sS --noproxy '*' "$1" && git log --format=%s
exec ./main"""


@contextlib.contextmanager
def http_server(folder):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server.server_port
        server.shutdown()


def unhex(text):
    return os.fsdecode(bytes.fromhex(text.replace("\\x", "")))


def strace_calls(folder):
    """What succeeded, by kind, in the files of strace -ff -y -xx."""
    seen = {kind: collections.Counter() for kind in ("exec", "open", "connect")}
    for log in folder.iterdir():
        pid = int(log.suffix[1:])
        for line in log.read_text().splitlines():
            if found := re.match(r'execve\(".*?", \[(.*?)\], .* = 0$', line):
                seen["exec"][pid, tuple(map(unhex, re.findall(r'"(.*?)"', found[1])))] += 1
            elif found := re.match(r"(?:open|creat).* = \d+<(.*)>$", line):
                seen["open"][pid, unhex(found[1])] += 1
            elif found := re.match(r'connect.*htons\((\d+)\), sin_addr=inet_addr\("(.*?)"', line):
                seen["connect"][pid, unhex(found[2]), int(found[1])] += 1
    return seen


@each_profile
def test_a_real_job_is_unchanged_and_agrees_with_strace(tracer, profile):
    bare, logs = tracer.work / "bare", tracer.work / "logs"
    bare.mkdir()
    logs.mkdir()
    (tracer.work / "page").write_text("served\n")
    loop = "while :; do cat page; sleep 0.02; done"
    outside = tracer.warden.spawn(["sh", "-c", loop], cwd=tracer.work, stdout=subprocess.DEVNULL)
    with http_server(tracer.work) as port:
        job = ["sh", "-c", JOB, "job", f"http://127.0.0.1:{port}/page"]
        alone = subprocess.run(job, cwd=bare, capture_output=True, text=True)
        strace = ["strace", "-ff", "-y", "-xx", "-s", "99999", "-o", logs / "of"]
        calls = "trace=execve,open,openat,openat2,creat,connect"
        records = tracer.run(*strace, "-e", calls, *job, profile=profile, check=False)
    outside.kill()

    assert (records.status, records.output) == (alone.returncode, alone.stdout)
    assert (alone.returncode, alone.stdout) == (7, "served\nfirst\n")
    straced = strace_calls(logs)
    ours = {kind: collections.Counter() for kind in straced}
    for record in records:
        pid, kind = get(record, "process.pid"), record["kind"]
        if kind not in ours or get(record, "process.exe").endswith("/strace"):
            continue
        if kind == "exec" and records.result_of(record) == "ok":
            ours[kind][pid, tuple(record["process"]["argv"])] += 1
        elif kind == "open" and records.result_of(record) == "ok":
            ours[kind][pid, record["file"]["path"]] += 1
        elif kind == "connect" and "ip" in record["net"]:
            ours[kind][pid, record["net"]["ip"], record["net"]["port"]] += 1
    assert ours == straced
    assert len(ours["exec"]) > 8 and len(ours["open"]) > 100 and len(ours["connect"]) == 1
    everything = tracer.warden.events()
    assert not [r for r in everything if outside.pid == get(r, "process.parent.pid")]


@guest
def test_paths_are_real_whatever_they_were_called(tracer):
    work = tracer.work
    (work / "d").mkdir()
    (work / "a/b").mkdir(parents=True)
    (work / "a/key").write_text("")
    (work / "l").symlink_to(work / "a/b")
    source = """
        import os, sys
        top = os.getcwd()
        os.chdir("d")
        open("x", "w")
        here = os.open(".", os.O_RDONLY)
        os.chdir("/")
        os.open("../d/x", os.O_RDWR, dir_fd=here)
        x = os.open(top + "/l/../key", os.O_RDONLY)
        os.open(f"/proc/self/fd/{x}", os.O_RDONLY | os.O_TRUNC)
        os.open("/dev/stdout", os.O_WRONLY)
    """
    records = tracer.run(*python(source))
    fields = ("file.path", "file.access", "file.created", "file.directory", "process.cwd")
    assert records.under(work).values(*fields) == [
        (f"{work}/d/x", "write", True, None, f"{work}/d"),
        (f"{work}/d", "read", None, True, f"{work}/d"),
        (f"{work}/d/x", "write", None, None, "/"),
        (f"{work}/a/key", "read", None, None, "/"),
        (f"{work}/a/key", "write", None, None, "/"),
    ]
    assert set(records.under(work).values("file.resolved", "result")) == {(None, "ok")}
    assert records.one("open", file__path="/dev/stdout")["file"]["resolved"] is False


@guest
def test_deletes_renames_changes_and_failures(tracer):
    work = tracer.work
    (work / "d").mkdir()
    (work / "d/a").write_text("a")
    source = """
        import contextlib, os
        d = os.open("d", os.O_PATH)
        os.chmod("d/a", 0o4750)
        os.truncate("./d//a", 0)
        os.link("a", "b", src_dir_fd=d)
        os.symlink("../b", "s", dir_fd=d)
        os.rename("b", "c", dst_dir_fd=d)
        os.mkfifo("d/../fifo", 0o600)
        c = os.open("d/c", os.O_RDWR)
        os.fchmod(c, 0o600)
        os.ftruncate(c, 1)
        os.ftruncate(os.memfd_create("no file"), 1)
        os.unlink("c", dir_fd=d)
        for fails in (lambda: os.rmdir("d"), lambda: open("d/none"), lambda: open("d", "w")):
            with contextlib.suppress(OSError):
                fails()
    """
    records = tracer.run(*python(source))
    fields = ("kind", "file.change", "file.path", "file.from", "file.mode", "result")
    assert records.under(work).values(*fields) == [
        ("open", None, f"{work}/d", None, None, "ok"),
        ("change", "chmod", f"{work}/d/a", None, "4750", "ok"),
        ("change", "truncate", f"{work}/d/a", None, None, "ok"),
        ("change", "link", f"{work}/b", f"{work}/d/a", None, "ok"),
        ("change", "symlink", f"{work}/d/s", "../b", None, "ok"),
        ("rename", None, f"{work}/d/c", f"{work}/b", None, "ok"),
        ("change", "mknod", f"{work}/fifo", None, "10600", "ok"),
        ("open", None, f"{work}/d/c", None, None, "ok"),
        ("change", "chmod", f"{work}/d/c", None, "0600", "ok"),
        ("change", "truncate", f"{work}/d/c", None, None, "ok"),
        ("delete", None, f"{work}/d/c", None, None, "ok"),
        ("delete", None, f"{work}/d", None, None, "ENOTEMPTY"),
        ("open", None, f"{work}/d/none", None, None, "ENOENT"),
        ("open", None, f"{work}/d", None, None, "EISDIR"),
    ]
    assert len(records.where("change")) == 7
    assert records.one("open", result="EISDIR")["file"]["resolved"] is False
    assert records.one("delete", result="ENOTEMPTY")["file"]["directory"] is True


@guest
@each_profile
def test_long_names_and_command_lines_are_whole(tracer, profile):
    name = tracer.work / ("n" * 40)
    shutil.copy(TRUE, name)
    tracer.use(rule("marker", "process_creation", {"CommandLine|endswith": "END-MARKER"}))
    source = """
        import subprocess, sys
        subprocess.run([sys.argv[1]])
        for size in (8000, 20000, 131000):
            subprocess.run(["sh", "-c", ": " + "x" * size + " END-" + "MARKER"])
        subprocess.run(["true", *map(str, range(2000))])
        subprocess.run(["true", "", "y" * 100000, "z" * 100000, ""])
    """
    records = tracer.run(*python(source, name), profile=tracer.lenient(profile))
    assert records.one("exec", process__exe=name)["process"]["argv"] == [str(name)]
    shells = records.where("exec", process__exe=SH)
    assert [len(r["process"]["argv"][2]) for r in shells] == [8013, 20013, 131013]
    assert [(titles(r), r.get("truncated")) for r in shells] == [(["marker"], None)] * 3
    many, cut = records.where("exec", process__exe=TRUE)
    assert many["process"]["argv"] == ["true", *map(str, range(2000))]
    assert cut["truncated"] == ["process.argv"]
    assert bool(titles(cut)) == (profile == "standard")
    assert cut["process"]["argv"] == ["true", "", "y" * 100000, "z" * (131072 - 100008)]
    assert set(records.where("exit").values("process.exit_code")) == {0}


@guest
@each_profile
def test_a_script_and_its_interpreter_are_both_reported(tracer, profile):
    for name, line in (("s.sh", "#!/bin/sh -e"), ("e.sh", "#!/usr/bin/env sh")):
        (tracer.work / name).write_text(f"{line}\n/bin/true $0\n:\n")
        (tracer.work / name).chmod(0o755)
    tracer.use(
        rule("script", "process_creation", {"Image|endswith": ["/s.sh", "/e.sh"]}),
        rule("shell", "process_creation", {"Image|endswith": "/sh"}),
    )
    records = tracer.run("sh", "-c", "./s.sh x; ./e.sh y; :", profile=profile)
    direct, via_env = (str(tracer.work / name) for name in ("s.sh", "e.sh"))
    execs = records.where("exec")
    assert execs.values("process.exe", "process.script", "process.argv")[1:] == [
        (SH, direct, ["/bin/sh", "-e", "./s.sh", "x"]),
        (TRUE, None, ["/bin/true", "./s.sh"]),
        (ENV, via_env, ["/usr/bin/env", "sh", "./e.sh", "y"]),
        (SH, via_env, ["sh", "./e.sh", "y"]),
        (TRUE, None, ["/bin/true", "./e.sh"]),
    ]
    assert execs[1]["process"]["invoked"] == "/bin/sh"
    assert sorted(titles(execs[1])) == sorted(titles(execs[4])) == ["script", "shell"]
    assert execs[2]["process"]["ancestors"] == [direct, SH, SH]
    assert execs[2]["process"]["parent"]["id"] == execs[1]["process"]["id"]


@guest
@each_profile
def test_any_bytes_can_be_recovered_and_matched(tracer, profile):
    odd = b'odd\xff\n"\\x41-end'
    tracer.use(
        rule("argument", "process_creation", {"CommandLine|endswith": "x41-end"}),
        rule("name", "file_event", {"TargetFilename|endswith": "x41-end"}),
    )
    records = tracer.run("touch", odd, profile=profile)

    def recover(text):
        return re.sub(rb"\\x(..)", lambda hit: bytes.fromhex(hit[1].decode()), text.encode())

    started, opened = records.one("exec"), records.one("open", file__access="write")
    assert started["escaped"] and opened["escaped"]
    assert recover(started["process"]["argv"][1]) == odd
    assert recover(opened["file"]["path"]) == bytes(tracer.work) + b"/" + odd
    assert (titles(started), titles(opened)) == (["argument"], ["name"])


@guest
@each_profile
def test_a_second_thread_execs(tracer, profile):
    rounds = scaled(1000)
    records = tracer.run(program("workload"), "thread-execs", rounds, profile=profile)
    first, *execs = records.where("exec")
    children = [int(pid) for pid in records.output.split()]
    assert [(r["process"]["pid"], r["process"]["parent"]["id"]) for r in execs] == [
        (pid, first["process"]["id"]) for pid in children
    ]
    assert len(children) == rounds
    exits = records.where("exit").values("process.id", "process.exit_code")
    assert exits == [(r["process"]["id"], 0) for r in (*execs, first)]


@guest
def test_a_process_has_one_exit_with_its_status(tracer):
    source = """
        import os, signal, threading, time
        for end in (lambda: os._exit(3), lambda: os.kill(os.getpid(), signal.SIGTERM)):
            for _ in range(10):
                if not os.fork():
                    for _ in range(4):
                        threading.Thread(target=time.sleep, args=[999]).start()
                    threading.Thread(target=end).start()
                    time.sleep(999)
                os.wait()
    """
    exits = tracer.run(*python(source)).where("exit")
    assert exits.values("process.exit_code", "process.signal") == (
        [(3, None)] * 10 + [(None, signal.SIGTERM)] * 10 + [(0, None)]
    )


@guest
@each_profile
def test_a_failed_exec_has_its_errno_and_a_search_of_path_has_no_record(tracer, profile):
    (tracer.work / "text").write_text("not a program\0")
    (tracer.work / "text").chmod(0o755)
    source = """
        import contextlib, os
        for name in ("./none", "./text"):
            with contextlib.suppress(OSError):
                os.execv(name, [name, "arg"])
        open("after", "w")
    """
    records = tracer.run(*python(source), profile=profile)
    first, failed = records.where("exec")
    assert records.result_of(failed) == "ENOEXEC"
    assert failed["process"]["exe"] == f"{tracer.work}/text"
    assert failed["process"]["argv"] == ["./text", "arg"]
    assert records.one("open", file__access="write")["process"]["exe"] == first["process"]["exe"]


@guest
@each_profile
def test_an_unlinked_program_and_a_memfd_have_clean_names(tracer, profile):
    for name in ("gone", "here (deleted)"):
        shutil.copy(TRUE, tracer.work / name)
    source = """
        import os
        gone, memory = os.open("gone", os.O_RDONLY), os.memfd_create("payload")
        os.write(memory, open("gone", "rb").read())
        os.unlink("gone")
        memory, writable = os.open(f"/proc/self/fd/{memory}", os.O_RDONLY), memory
        os.close(writable)
        for target in (gone, memory, "./here (deleted)"):
            if not os.fork():
                os.execve(target, ["x"], {})
            assert os.wait()[1] == 0
    """
    execs = tracer.run(*python(source), profile=profile).where("exec", process__argv=["x"])
    assert execs.values("process.exe", "process.deleted", "process.memfd") == [
        (f"{tracer.work}/gone", True, None),
        ("/memfd:payload", None, True),
        (f"{tracer.work}/here (deleted)", None, None),
    ]


@guest
def test_paths_on_overlay_and_bind_mounts_and_in_a_chroot_are_the_sandboxs(tracer):
    work = tracer.work
    script = f"""set -e
        mount -t tmpfs layers . && cd {work} && mkdir lower upper scratch merged bound
        echo a > lower/a && echo b > lower/b
        mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=scratch overlay merged
        mount --bind merged bound
        read line < merged/a; echo more >> merged/a; mv merged/a merged/c; rm merged/b
        read line < bound/c
        {" ".join(PYTHON)} -c 'import os; os.chroot("bound"); os.chdir("/"); open("c")'"""
    records = tracer.run("unshare", "-m", "sh", "-c", script)
    assert records.under(work / "merged").values("kind", "file.path", "file.access") == [
        ("open", f"{work}/merged/a", "read"),
        ("open", f"{work}/merged/a", "write"),
        ("rename", f"{work}/merged/c", None),
        ("delete", f"{work}/merged/b", None),
    ]
    assert records.under(work / "bound").values("file.path") == [f"{work}/bound/c"]
    assert records.one("open", file__path="/c")["process"]["cwd"] == "/"
    assert not records.under(work / "upper")
    calls = records.where("privilege").values("call", "file.path")
    assert {("unshare", None), ("mount", f"{work}/bound"), ("chroot", None)} <= set(calls)


@guest
def test_a_deep_path_is_whole_up_to_path_max_and_flagged_beyond(tracer):
    source = """
        import os
        cases = ("d", 100, "deep"), ("e" * 250, 15, "long"), ("f" * 250, 2, "cut")
        for step, depth, name in cases:
            for _ in range(depth):
                os.mkdir(step)
                os.chdir(step)
            open(name, "w")
        os.unlink("cut")
    """
    records = tracer.run(*python(source))
    deep, long, cut = records.where("open", file__access="write")
    folder = f"{tracer.work}{'/d' * 100}"
    assert (deep["file"]["path"], deep.get("truncated")) == (f"{folder}/deep", None)
    assert long["file"]["path"] == f"{folder}{('/' + 'e' * 250) * 15}/long"
    assert "truncated" not in long
    for record in (cut, records.one("delete")):
        assert "file.path" in record["truncated"]
        assert re.fullmatch(r"\.\.\./e.*f/cut", record["file"]["path"])


@guest
def test_a_32_bit_program(tracer, listener):
    built = program_32_bit()
    records = tracer.entered(built, str(listener.port), profile="standard")
    work = tracer.work
    assert records.under(work).values("kind", "file.path") == [
        ("open", f"{work}/made"),
        ("rename", f"{work}/moved"),
        ("delete", f"{work}/moved"),
    ]
    assert records.where("connect").values("net.protocol", "net.port") == [
        ("tcp", listener.port),
        ("udp", listener.port),
    ]
    assert all("gate" in record for record in records.where("connect"))
    assert records.where("exec").values("process.exe") == [str(built), TRUE]
    wait_for(lambda: listener.accepted == 1)


@guest
def test_calls_that_need_privilege_are_reported_also_when_they_fail(tracer):
    source = f"""
        import ctypes, os
        syscall = ctypes.CDLL(None).syscall
        os.setuid(65534)
        syscall({call_number("mount")}, b"none", b"target", b"tmpfs", 0, 0)
        syscall({call_number("ptrace")}, 16, os.getpid(), 0, 0)
        syscall({call_number("ptrace")}, 2, os.getpid(), 0, 0)
        syscall({call_number("setns")}, -1, 0)
        syscall({call_number("bpf")}, -1, 0, 0)
        syscall({call_number("finit_module")}, -1, b"", 0)
    """
    calls = tracer.run(*python(source)).where("privilege")
    assert calls.values("call") == ["mount", "ptrace", "setns", "bpf", "module_load"]
    assert "ok" not in calls.values("result")
    assert set(calls.values("process.uid", "process.user")) == {(65534, "nobody")}


@guest
def test_io_uring_is_reported_with_its_opens_and_as_a_gap(tracer):
    (tracer.work / "through-ring").write_text("")
    records = tracer.entered(program("workload"), "uring-open", "through-ring")
    assert records.one("privilege", call="io_uring")["result"] == "ok"
    assert any("io_uring" in gap["reason"] for gap in records.where("gap"))
    assert records.one("open", file__path=tracer.work / "through-ring")["result"] == "ok"


@guest
def test_ancestry_holds_when_a_parents_pid_is_reused(tracer):
    source = """
        import os, time
        wake, woken = os.pipe()
        parent = os.fork()
        if not parent:
            if not os.fork():
                os.read(wake, 1)
                os.execv("/bin/true", ["orphan"])
            os._exit(0)
        os.waitpid(parent, 0)
        with open("/proc/sys/kernel/ns_last_pid", "w") as last:
            last.write(str(parent - 1))
        again = os.fork()
        if not again:
            os.execv("/bin/true", ["impostor"])
        assert again == parent
        os.waitpid(again, 0)
        os.write(woken, b".")
        os.wait()
    """
    records = tracer.run("unshare", "--pid", "--fork", *python(source))
    orphan = records.one("exec", process__argv=["orphan"])["process"]
    impostor = records.one("exec", process__argv=["impostor"])["process"]
    assert orphan["parent"]["id"] == records.where("exit")[0]["process"]["id"] != impostor["id"]
    assert orphan["parent"]["argv"][0] == PYTHON[0]
    assert len(orphan["ancestors"]) == 3


def test_a_collector_in_a_pid_namespace_reports_that_namespaces_ids(warden):
    script = "echo $$; \"$0\" -c 'echo $$'; :"
    command = warden.argv("run", "--", "sh", "-c", script, "sh")
    run = warden.spawn(["unshare", "--pid", "--fork", "--mount-proc", *command])
    output, errors = run.communicate()
    assert run.returncode == 0, errors
    outer, inner = warden.json("events", "--kind", "exec")
    assert [outer["process"]["pid"], inner["process"]["pid"]] == list(map(int, output.split()))
    assert inner["process"]["parent"]["id"] == outer["process"]["id"]


def test_without_btf_the_command_is_not_run(warden):
    mask = 'mount -t tmpfs none /sys/kernel/btf && exec "$@"'
    command = warden.argv("run", "--", "touch", "ran")
    run = warden.spawn(["unshare", "-m", "sh", "-c", mask, "sh", *command])
    _, errors = run.communicate()
    assert run.returncode == 125
    assert errors.count("\n") == 1 and "CONFIG_DEBUG_INFO_BTF" in errors
    assert not (warden.work / "ran").exists()


def test_a_path_that_another_thread_rewrites_gives_no_false_name(tracer):
    (tracer.work / "b").touch()
    source = """
        import ctypes, os, threading
        libc = ctypes.CDLL(None)
        os.mkfifo("pipe")
        name = ctypes.create_string_buffer(b"pipe")
        opener = threading.Thread(target=libc.open, args=(name, os.O_RDONLY))
        opener.start()
        while "wait_for_partner" not in open(f"/proc/self/task/{opener.native_id}/wchan").read():
            pass
        name.value = b"b"
        os.open("pipe", os.O_WRONLY)
        opener.join()
        print("done")
        input()
    """
    process = tracer.enter(*python(source))
    assert process.stdout.readline() == "done\n"
    opened = tracer.records(process.name).under(tracer.work).one("open", file__access="read")
    assert opened["file"] == {"path": str(tracer.work / "pipe"), "access": "read"}
    process.communicate("\n", timeout=TIMEOUT)
