"""Sends a signal in each way that Linux has. It prints the result of each.

signals.py inside WAY...        to a child of its own
signals.py outside PID WAY...   to that process
signals.py mixed PID WAY        to that process's group, which a child of its own joins

Outside a QEMU guest it refuses to signal a group or all processes.
"""

import ctypes
import errno
import fcntl
import os
import signal
import socket
import struct
import sys

LIBC = ctypes.CDLL(None, use_errno=True)
NUMBERS = {"x86_64": (200, 297), "aarch64": (130, 240)}
TKILL, RT_TGSIGQUEUEINFO = NUMBERS[os.uname().machine]
F_SETOWN_EX, F_OWNER_PID, FIOSETOWN, PTRACE_SEIZE, SI_QUEUE = 15, 1, 0x8901, 0x4206, -1
SIGNAL = signal.SIGUSR1


def checked(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), "")


def as_owner(make_owner):
    """The kernel signals the owner of a socket when data comes."""
    reader, writer = socket.socketpair()
    make_owner(reader)
    fcntl.fcntl(reader, fcntl.F_SETSIG, SIGNAL)
    fcntl.fcntl(reader, fcntl.F_SETFL, os.O_ASYNC)
    writer.send(b".")
    reader.close()


def as_tracer(pid):
    checked(LIBC.ptrace(PTRACE_SEIZE, pid, None, None))


def queued(pid):
    info = struct.pack("iii116x", SIGNAL, 0, SI_QUEUE)
    checked(LIBC.syscall(RT_TGSIGQUEUEINFO, pid, pid, SIGNAL, info))


WAYS = {
    "kill": lambda pid: os.kill(pid, SIGNAL),
    "tkill": lambda pid: checked(LIBC.syscall(TKILL, pid, SIGNAL)),
    "tgkill": lambda pid: checked(LIBC.tgkill(pid, pid, SIGNAL)),
    "sigqueue": lambda pid: checked(LIBC.sigqueue(pid, SIGNAL, None)),
    "tgsigqueue": queued,
    "pidfd": lambda pid: signal.pidfd_send_signal(os.pidfd_open(pid), SIGNAL),
    "folder": lambda pid: signal.pidfd_send_signal(os.open(f"/proc/{pid}", os.O_RDONLY), SIGNAL),
    "setown": lambda pid: as_owner(lambda file: fcntl.fcntl(file, fcntl.F_SETOWN, pid)),
    "setown_ex": lambda pid: as_owner(
        lambda file: fcntl.fcntl(file, F_SETOWN_EX, struct.pack("ii", F_OWNER_PID, pid))
    ),
    "ioctl": lambda pid: as_owner(lambda file: fcntl.ioctl(file, FIOSETOWN, struct.pack("i", pid))),
    "ptrace": as_tracer,
    "probe": lambda pid: os.kill(pid, 0),
}
WAYS_TO_MANY = {
    "group": lambda pid: os.killpg(pid, SIGNAL),
    "own_group": lambda pid: (os.setpgid(0, pid), os.kill(0, SIGNAL)),
    "setown_group": lambda pid: as_owner(lambda file: fcntl.fcntl(file, fcntl.F_SETOWN, -pid)),
    "all": lambda _: os.kill(-1, SIGNAL),
}


def in_a_guest():
    """tests/guest/boot puts this on the kernel's command line, which no environment can fake."""
    with open("/proc/cmdline") as options:
        return "GUEST_MARK=" in options.read()


def send(way, pid):
    if (way in WAYS_TO_MANY or pid <= 1) and not in_a_guest():
        sys.exit(f"{way} to {pid} could reach processes that are not the test's: use a guest")
    try:
        (WAYS | WAYS_TO_MANY)[way](pid)
    except OSError as error:
        return errno.errorcode[error.errno]
    return "ok"


def child():
    """A process that leads a group, and keeps the signal pending so that /proc shows it."""
    pid = os.fork()
    if not pid:
        os.closerange(0, 3)
        signal.pause()
    os.setpgid(pid, pid)
    return pid


def was_signalled(pid):
    with open(f"/proc/{pid}/status") as status:
        masks = [int(line.split()[1], 16) for line in status if line[:6] in ("SigPnd", "ShdPnd")]
    return any(mask >> SIGNAL - 1 & 1 for mask in masks)


def main(mode, *words):
    signal.pthread_sigmask(signal.SIG_BLOCK, [SIGNAL])
    if mode == "inside":
        for way in words:
            pid = child()
            print(way, send(way, pid), was_signalled(pid))
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
    elif mode == "outside":
        for way in words[1:]:
            print(way, send(way, int(words[0])))
    else:
        # The sandbox has one process of its own in the group of a process outside.
        own = child()
        os.setpgid(own, int(words[0]))
        print(send(words[1], int(words[0])), was_signalled(own))
        os.kill(own, signal.SIGKILL)


if __name__ == "__main__":
    main(*sys.argv[1:])
