"""A collector takes the kernel's state over from the one before it, or leaves it as it is."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
from harness import BINARY, ROOT, TIMEOUT, released_binary, wait_for
from sandboxes import attempt, rule_on

EACH_LINE = ["sh", "-c", 'echo ready; while read -r _; do "$@"; done', "sh"]


def answer(process):
    print(file=process.stdin, flush=True)
    return process.stdout.readline().strip()


def pins(warden):
    """Those in the state folder, or in the host's BPF file system if it has one."""
    folders = [warden.state / "bpf", *Path("/sys/fs/bpf").glob("cgwarden-*")]
    return sorted(str(pin) for folder in folders if folder.is_dir() for pin in folder.iterdir())


def refused_connects(warden, cgroups, listener):
    """A watched process that tries a denied connect for each line."""
    process = warden.spawn(
        cgroups.argv(cgroups.folder, *EACH_LINE, *attempt("c", "connect", "1", str(listener.port))),
        stdin=subprocess.PIPE,
    )
    assert process.stdout.readline() == "ready\n"
    assert warden.control("watch", cgroup=cgroups.parent)["ok"]
    return process


@pytest.fixture
def guarded(warden, listener):
    target = warden.work / "guarded"
    target.touch()
    rules = [rule_on("exec", target, "deny"), rule_on("connect", listener.port, "deny")]
    warden.configure({"rules": [str(warden.rules(*rules))]})
    return target


def test_the_pins_and_the_keeper_of_the_last_release_go_on(warden, cgroups, listener, guarded):
    def released(*args):
        return [released_binary(), *warden.argv(*args)[1:]]

    warden.collector = warden.spawn(released("daemon"))
    wait_for(lambda: warden.control("ps"), "the released collector")
    command = [*EACH_LINE, *attempt("c", "exec", "1", guarded)]
    launched = warden.spawn(released("run", "--name", "old", "--", *command), stdin=subprocess.PIPE)
    assert launched.stdout.readline() == "ready\n"
    watched = refused_connects(warden, cgroups, listener)
    assert (answer(launched), answer(watched)) == ("EPERM", "EPERM")

    warden.stop(signal.SIGKILL)
    warden.daemon()
    assert (answer(launched), answer(watched)) == ("EPERM", "EPERM")
    assert (guarded.exists(), listener.accepted) == (True, 0)
    assert released_binary() in [Path(os.readlink(f"/proc/{p}/exe")) for p in warden.helpers()]
    before, after = warden.events("--sandbox", "old", "--findings", "--kind", "exec")
    assert ("pipe" in before["process"], "pipe" in after["process"]) == (False, True)
    assert warden.events("--kind", "gap", "--where", "op=lost") == []


def test_a_start_with_too_few_descriptors_leaves_the_pins(warden, cgroups, listener, guarded):
    warden.daemon()
    watched = refused_connects(warden, cgroups, listener)
    warden.stop(signal.SIGKILL)
    before = pins(warden)
    assert any(pin.endswith("/map_board") for pin in before)
    for limit in (5, 6, 7, 8, 10, 14, 20, 30):
        start = warden.spawn(["prlimit", f"--nofile={limit}", *warden.argv("daemon")])
        errors = start.communicate(timeout=TIMEOUT)[1]
        assert (start.returncode != 0, pins(warden)) == (True, before), errors
    warden.daemon()
    assert (answer(watched), listener.accepted) == ("EPERM", 0)


def test_pins_that_would_not_last_are_refused(warden):
    script = 'mount -t bpf -o ro bpf /sys/fs/bpf && exec "$@"'
    start = warden.spawn(["unshare", "--mount", "sh", "-c", script, "sh", *warden.argv("daemon")])
    errors = start.communicate(timeout=TIMEOUT)[1]
    assert start.returncode != 0 and "/sys/fs/bpf is read-only" in errors


def test_the_programs_compile_with_headers_that_know_task_work(tmp_path):
    (tmp_path / "linux").mkdir()
    (tmp_path / "linux/bpf.h").write_text(
        "#pragma once\n#include_next <linux/bpf.h>\n"
        "#ifndef BPF_STREAM_STDOUT\nstruct bpf_task_work { __u64 __opaque; };\n#endif\n"
    )
    compiler = f"CLANG=$(firstword $(shell command -v clang-16 clang)) -I{tmp_path} -fsyntax-only"
    target = tmp_path / "bpf/cgwarden.bpf.o"
    make = ["make", "-sC", ROOT, f"BUILD={tmp_path}", compiler, "LLVM_STRIP=:", target]
    assert subprocess.run(make).returncode == 0


def test_a_keeper_refuses_to_run_without_its_collector():
    done = subprocess.run([BINARY, "keeper"], capture_output=True, text=True, timeout=TIMEOUT)
    assert done.returncode == 1 and "started by the collector" in done.stderr
