"""A QEMU guest with systemd, Docker and Podman, and a root shell in it.

All that it can reach outside is one port on this machine's loopback, `host_port`.
"""

import os
import select
import shlex
import signal
import subprocess
import time
import uuid
from pathlib import Path

from harness import ROOT, free_port

# Emulation on a busy machine is slow. Nothing waits this long unless it is broken.
PATIENCE = float(os.environ.get("CGWARDEN_TEST_TIMEOUT", "300"))
HOST_ADDRESS = "10.0.2.100"  # where the guest finds that port
READY = b"shell is ready\n"
# The emulator translates code anew for each address that it runs at, hence norandmaps.
KERNEL_OPTIONS = (
    "root=/dev/nvme0n1 rw console=ttyS0 quiet oops=panic mitigations=off norandmaps audit=0 "
    "cryptomgr.notests init_on_alloc=0 nosoftlockup tsc=reliable no_timer_check "
    "rcupdate.rcu_cpu_stall_suppress=1 nvme_core.io_timeout=600 lsm=landlock,yama,apparmor,bpf"
)


class Guest:
    """Boots a guest whose files are in `folder`, or goes on with one that is running there."""

    def __init__(self, folder, packages=()):
        self.fetch = [ROOT / "tests/system/fetch", *packages]
        self.pid_file, self.console = folder / "pid", folder / "console.log"
        self.is_new = not self.pid_file.exists()
        self.received = b""
        if self.is_new:
            self.boot(folder)
        self.input = os.open(folder / "shell.in", os.O_WRONLY)
        self.output = os.open(folder / "shell.out", os.O_RDONLY)

    def boot(self, folder):
        image = Path(subprocess.check_output(self.fetch, text=True).strip())
        folder.mkdir(exist_ok=True)
        for name in ("shell.in", "shell.out"):
            (folder / name).unlink(missing_ok=True)
            os.mkfifo(folder / name)
        self.host_port = port = free_port()
        relay = f"tcp:{HOST_ADDRESS}:{port}-cmd:busybox nc 127.0.0.1 {port}"
        network = ["-netdev", f"user,id=net,restrict=on,ipv6=off,guestfwd={relay}"]
        # It comes last, since the shell's port is named after its place among the virtio devices.
        network += ["-device", "virtio-net-pci,netdev=net,romfile="]
        # What the guest writes goes to a temporary file, and lasts across its own reboots.
        command = f"""qemu-system-x86_64 -machine q35 -accel tcg,thread=single -smp 1 -m 1536M
            -cpu qemu64,+rdrand,-cx16 -nodefaults -display none
            -drive file={image}/disk,format=raw,if=none,id=disk,snapshot=on
            -device nvme,drive=disk,serial=disk -serial file:{self.console}
            -chardev pipe,id=shell,path={folder}/shell
            -device virtio-serial-pci -device virtserialport,chardev=shell
            -daemonize -pidfile {self.pid_file} -kernel {image}/vmlinuz -append"""
        subprocess.run([*command.split(), KERNEL_OPTIONS, *network], check=True)

    def close(self):
        os.kill(int(self.pid_file.read_text()), signal.SIGTERM)

    def read_until(self, mark):
        deadline = time.monotonic() + PATIENCE + 60
        while mark not in self.received:
            left = max(deadline - time.monotonic(), 0)
            more = select.select([self.output], [], [], left)[0] and os.read(self.output, 1 << 16)
            assert more, f"the guest does not answer:\n{self.console.read_text(errors='replace')}"
            self.received += more
        before, _, self.received = self.received.partition(mark)
        return before

    def send(self, data):
        with open(self.input, "wb", closefd=False) as stream:
            stream.write(data)

    def await_boot(self):
        self.read_until(READY)

    def run(self, script, check=True):
        """Runs a script under `bash -e`, and returns what subprocess.run() would."""
        mark = uuid.uuid4().hex
        self.send(
            f"timeout -s KILL {PATIENCE} bash -ec {shlex.quote(script)} "
            "</dev/null >/run/out 2>/run/err; "
            f'printf "%s\\0" {mark} $? "$(</run/out)" "$(</run/err)"\n'.encode()
        )
        self.read_until(f"{mark}\0".encode())
        status, out, err = (self.read_until(b"\0").decode(errors="replace") for _ in range(3))
        assert not check or status == "0", f"{script}\nexit {status}: {out}\n{err}"
        return subprocess.CompletedProcess(script, int(status), out, err)

    def put(self, path, content):
        """Writes bytes or text to a file in the guest."""
        data = content.encode() if isinstance(content, str) else content
        self.send(f"head -c {len(data)} >{shlex.quote(path)}\n".encode() + data)

    def connect_to_host(self):
        self.run("""modprobe virtio_net; busybox ip link set eth0 up
            busybox ip address add 10.0.2.15/24 dev eth0
            busybox ip route add default via 10.0.2.2""")

    def reboot(self):
        """Returns the system's log of the boot that it ended."""
        self.send(b"systemctl reboot\n")
        self.await_boot()
        return self.run("journalctl --boot=-1 --output=short-monotonic").stdout
