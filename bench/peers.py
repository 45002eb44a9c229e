"""auditd and Tetragon, set to record what cgwarden records. They gate nothing.

Neither can be kept to one cgroup, so they run only in a guest, where nothing else is at work.
"""

import contextlib
import os
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

import yaml
from harness import wait_for

START_PATIENCE_S = 300
AUDITD_PACKAGES = ["auditd", "libauparse0", "libwrap0"]
AUDITED = "execve,execveat,open,openat,openat2,creat,unlink,unlinkat,rename,renameat2,connect"
# Tetragon reports execs and exits without being asked.
PROBED = {
    "security_file_open": ["file"],
    "security_path_unlink": ["path", "dentry"],
    "tcp_connect": ["sock"],
}


def auditd_unpack(folder: Path) -> None:
    """Installing it would turn auditing on for the whole host."""
    download = ["apt-get", "download", "-qq", "-o", "APT::Sandbox::User=root", *AUDITD_PACKAGES]
    subprocess.run(download, cwd=folder, check=True)
    for package in folder.glob("*.deb"):
        subprocess.run(["dpkg-deb", "-x", package, folder], check=True)


@contextlib.contextmanager
def running(argv: Sequence[object], output: Path, env: dict | None = None) -> Iterator[None]:
    if "CGWARDEN_TEST_GUEST" not in os.environ:
        raise SystemExit(f"{argv[0]} would trace the whole host, so it runs only in a guest")
    with (
        output.open("w") as log,
        subprocess.Popen(list(map(str, argv)), env=env, stdout=log, stderr=log) as tool,
    ):
        try:
            yield
        finally:
            tool.terminate()


@contextlib.contextmanager
def auditd(unpacked: Path) -> Iterator[Path]:
    """With Debian's settings, but in one file. Gives its record.

    Once auditing has been on, every new task pays for it until the guest ends."""
    libraries = ":".join(map(str, unpacked.glob("**/x86_64-linux-gnu")))
    env = {**os.environ, "LD_LIBRARY_PATH": libraries}
    settings, record = unpacked / "etc/audit/auditd.conf", Path("/var/log/audit/audit.log")
    settings.write_text(settings.read_text().replace("action = ROTATE", "action = IGNORE"))
    record.parent.mkdir()
    argv = [unpacked / "sbin/auditd", "-n", "-c", settings.parent]
    with running(argv, Path("/var/log/auditd.out"), env):
        wait_for(record.exists, "auditd", START_PATIENCE_S)
        for order in ("-b 8192", f"-a always,exit -F arch=b64 -S {AUDITED}"):
            command = [str(unpacked / "sbin/auditctl"), *order.split()]
            subprocess.run(command, env=env, check=True, stdout=subprocess.DEVNULL)
        yield record


@contextlib.contextmanager
def tetragon(folder: Path) -> Iterator[Path]:
    """The folder has the program and, in bpf/, its objects. Gives its record."""
    policy, record, output = (Path(f"/var/log/tetragon.{end}") for end in ("yml", "json", "out"))
    probes = [
        {
            "call": call,
            "syscall": False,
            "args": [{"index": index, "type": kind} for index, kind in enumerate(kinds)],
        }
        for call, kinds in PROBED.items()
    ]
    head = {"apiVersion": "cilium.io/v1alpha1", "kind": "TracingPolicy"}
    policy.write_text(yaml.dump({**head, "metadata": {"name": "b"}, "spec": {"kprobes": probes}}))
    options = {
        "bpf-lib": folder / "bpf",
        "tracing-policy": policy,
        "export-filename": record,
        "export-file-max-size-mb": 500,
        "rb-size": "16M",
        "server-address": "unix:///run/tetragon.sock",
        "health-server-address": "",
    }
    argv = [folder / "tetragon", *(f"--{name}={value}" for name, value in options.items())]
    with running(argv, output):
        wait_for(lambda: "Listening for events" in output.read_text(), "Tetragon", START_PATIENCE_S)
        yield record
