"""aliases.py FOLDER: makes every system call that can act on a file there, and prints the results.

It fills the folder first, and then waits for a line, so that the test can set its rules.
"""

import ctypes
import errno
import json
import os
import shutil
import socket
import stat
import struct
import sys
from pathlib import Path

NAMES = """open open-rdwr open-trunc openat openat2 creat truncate ftruncate chmod fchmod fchmodat
unlink unlinkat rename-from renameat-from renameat2-from exchange read readat readat2"""
CWD, EMPTY_PATH, REMOVEDIR, EXCHANGE = -100, 0x1000, 0x200, 2
libc = ctypes.CDLL(None, use_errno=True)
libseccomp = ctypes.CDLL("libseccomp.so.2")


def call(name, *args):
    """None for a call that this architecture lacks, as arm64 lacks open."""
    number = libseccomp.seccomp_syscall_resolve_name(name.encode())
    if number < 0:
        return None
    words = [ctypes.c_long(a) if isinstance(a, int) else a for a in args]
    return "ok" if libc.syscall(number, *words) >= 0 else errno.errorcode[ctypes.get_errno()]


def start(name, *args):
    """An exec that succeeds does not return, so a child makes it."""
    if child := os.fork():
        status = os.waitpid(child, 0)[1]
        return errno.errorcode.get(status >> 8, status) if status else "ok"
    os._exit(getattr(errno, call(name, *args)))


def connect(path):
    with socket.socket(socket.AF_UNIX) as client:
        return errno.errorcode.get(client.connect_ex(path), "ok")


def attempt(folder, inside, program, to_truncate, to_chmod):
    def at(name):
        return bytes(folder / name)

    def how(flags):
        return struct.pack("QQQ", flags, 0, 0), 24

    argv = (ctypes.c_char_p * 2)(b"true", None)
    return {
        "execve": start("execve", at("true"), argv, 0),
        "execveat": start("execveat", inside, b"true", argv, 0, 0),
        "fexecve": start("execveat", program, b"", argv, 0, EMPTY_PATH),
        "connect": connect(at("socket")),
        "read": call("open", at("read"), os.O_RDONLY),
        "readat": call("openat", inside, b"readat", os.O_RDONLY),
        "readat2": call("openat2", inside, b"readat2", *how(os.O_RDONLY)),
        "open": call("open", at("open"), os.O_WRONLY),
        "open-rdwr": call("open", at("open-rdwr"), os.O_RDWR),
        "open-trunc": call("open", at("open-trunc"), os.O_RDONLY | os.O_TRUNC),
        "open-creat": call("open", at("new"), os.O_RDONLY | os.O_CREAT, 0o600),
        "openat": call("openat", inside, b"openat", os.O_WRONLY | os.O_TRUNC),
        "openat2": call("openat2", inside, b"openat2", *how(os.O_WRONLY | os.O_TRUNC)),
        "creat": call("creat", at("creat"), 0o600),
        "truncate": call("truncate", at("truncate"), 0),
        "ftruncate": call("ftruncate", to_truncate, 0),
        "chmod": call("chmod", at("chmod"), 0o777),
        "fchmod": call("fchmod", to_chmod, 0o777),
        "fchmodat": call("fchmodat", inside, b"fchmodat", 0o777),
        "link": call("link", b"e", at("link")),
        "linkat": call("linkat", CWD, b"e", inside, b"linkat", 0),
        "symlink": call("symlink", b"e", at("symlink")),
        "symlinkat": call("symlinkat", b"e", inside, b"symlinkat"),
        "mknod": call("mknod", at("mknod"), stat.S_IFIFO | 0o600, 0),
        "mknodat": call("mknodat", inside, b"mknodat", stat.S_IFIFO | 0o600, 0),
        "rename-to": call("rename", b"a", at("rename-to")),
        "renameat-to": call("renameat", CWD, b"b", inside, b"renameat-to"),
        "renameat2-to": call("renameat2", CWD, b"c", inside, b"renameat2-to", 0),
        "exchange": call("renameat2", inside, b"exchange", CWD, b"d", EXCHANGE),
        "rename-from": call("rename", at("rename-from"), b"out-1"),
        "renameat-from": call("renameat", inside, b"renameat-from", CWD, b"out-2"),
        "renameat2-from": call("renameat2", inside, b"renameat2-from", CWD, b"out-3", 0),
        "unlink": call("unlink", at("unlink")),
        "unlinkat": call("unlinkat", inside, b"unlinkat", 0),
        "unlinkat-folder": call("unlinkat", inside, b"unlinkat-folder", REMOVEDIR),
        "rmdir": call("rmdir", at("rmdir")),
    }


def survey(folder):
    found = {name: os.lstat(folder / name) for name in os.listdir(folder)}
    return {name: (status.st_size, status.st_mode, status.st_ino) for name, status in found.items()}


def main(folder):
    for name in ("rmdir", "unlinkat-folder"):
        (folder / name).mkdir(parents=True)
    for path in (*(folder / name for name in NAMES.split()), *map(Path, "abcde")):
        path.write_text("whole")
    shutil.copy("/bin/true", folder)
    opened = [os.open(folder / name, os.O_PATH) for name in (".", "true")]
    opened += [os.open(folder / name, os.O_RDWR) for name in ("ftruncate", "fchmod")]
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(folder / "socket"))
        server.listen()
        before = survey(folder)
        print("ready")
        input()
        results = {name: result for name, result in attempt(folder, *opened).items() if result}
    print(json.dumps({"results": results, "unchanged": before == survey(folder)}))


main(Path(sys.argv[1]))
