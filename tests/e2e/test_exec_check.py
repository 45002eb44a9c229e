"""The kernel's check that the exec which ran is the one that the seccomp gate allowed."""

import collections
import os
import shutil

import pytest
from harness import program, rule, scaled
from tracing import python, tracer_fixtures

shared, tracer = tracer_fixtures(gate="seccomp")
pytestmark = pytest.mark.guest


@pytest.mark.parametrize("raced", ["path", "argument"])
def test_a_racing_thread_never_gets_a_refused_exec_to_run(tracer, raced):
    """The allowed form exits with 0 and the refused one with 1."""
    shutil.copy("/bin/true", tracer.work / "a")
    shutil.copy("/bin/false", tracer.work / "b")
    refused = {"Image|endswith": "/b"} if raced == "path" else {"CommandLine": "test b = a"}
    tracer.use(rule("refused", "process_creation", refused, "deny"))
    rounds = scaled(300)
    command = (program("workload"), f"race-{raced}", rounds)
    records = tracer.run(*command, profile=tracer.lenient("standard"))
    outcomes = collections.Counter(records.output.split())
    assert set(outcomes) <= {"allowed", "refused", "killed"}, outcomes
    assert outcomes["killed"] > 0 and outcomes.total() >= rounds
    assert len(records.where("privilege", call="exec_mismatch")) == outcomes["killed"]


def test_no_ordinary_exec_is_killed(tracer):
    work = tracer.work
    scripts = {
        "spaces": "#!  /bin/sh   -e  \n",
        "unended": "#!/bin/true",
        "nested": f"#!{work}/spaces one two\n",
        "relative": "#!spaces\n",
        "long": f"#!/bin/true {'x' * 300}\n",
        "plain": "exit 0\n",
    }
    for name, text in scripts.items():
        (work / name).write_text(text)
        (work / name).chmod(0o755)
    shutil.copy("/bin/true", work / "copy")
    os.link(work / "copy", work / "hard")
    source = """
        import ctypes, os, shutil, sys, threading
        libc = ctypes.CDLL(None)
        def script_by_fd():
            fd = os.open("spaces", os.O_RDONLY)
            os.set_inheritable(fd, True)
            os.execve(fd, ["x"], {})
        def in_chroot():
            os.chroot("/usr/..")
            os.execv("/bin/true", ["x"])
        def in_thread():
            threading.Thread(target=os.execv, args=["/bin/true", ["x"]]).start()
            threading.Event().wait()
        def after_a_failure():
            libc.execv(b"./plain", None)
            os.execv("/bin/true", ["y"])
        ways = [lambda n=n: os.execv(f"./{n}", [n, "arg"]) for n in sys.argv[1:]] + [
            lambda: libc.execv(b"/bin/true", None),
            lambda: os.execv("/proc/self/exe", ["python3", "-IS", "-c", ""]),
            lambda: os.execv("/bin/true", ["x", *["y" * 100000] * 3]),
            lambda: os.execv("/bin/true", ["x", "y" * (131072 - 3)]),
            lambda: os.execve(os.open("/bin/true", os.O_PATH), ["x"], {}),
            script_by_fd, in_chroot, in_thread, after_a_failure,
        ]
        for way in ways:
            if not os.fork():
                way()
            print(os.wait()[1])
    """
    names = [*(name for name in scripts if name != "plain"), "copy", "hard"]
    records = tracer.run(*python(source, *names), profile=tracer.lenient("standard"))
    assert records.output.split() == ["0"] * (len(names) + 9)
    assert all(record["gate"] == "seccomp" for record in records.where("exec"))
    assert not records.where("privilege", call="exec_mismatch")
