"""Reaches files by awkward names. Each open and exec comes after a marker that says which it is."""

import contextlib
import os
import shutil
import sys
from pathlib import Path

here = Path.cwd()


def mark(case):
    with contextlib.suppress(OSError):
        os.open(f"/case/{case}", os.O_RDONLY)


def opens(case, name, flags=os.O_RDONLY, **options):
    mark(case)
    with contextlib.suppress(OSError):
        os.close(os.open(name, flags, **options))


def runs(case, program, *argv):
    mark(case)
    if not os.fork():
        os.execve(program, argv, {"PATH": "/usr/bin"})
    assert os.wait()[1] == 0, case


def script(name, text):
    Path(name).write_text(text)
    Path(name).chmod(0o755)


Path("a/b").mkdir(parents=True)
Path("a/key").touch()
Path("l").symlink_to(here / "a/b")
Path("dangling").symlink_to("a/made")
Path("loop").symlink_to("loop")
folder = os.open("a/b", os.O_PATH)
key = os.open("a/key", os.O_RDONLY)
opens("dirfd", "../b/../key", dir_fd=folder)
opens("link-dotdot", "l/../key")
opens("above-root", f"/../..{here}/a/./key")
opens("dangling", "dangling", os.O_WRONLY | os.O_CREAT)
opens("dev-fd", f"/dev/fd/{key}")
opens("thread-self", "/proc/thread-self/cwd/a/key")
opens("folder", "l/")
opens("pipe", "/dev/stdout", os.O_WRONLY)
opens("no-folder", "none/file", os.O_WRONLY | os.O_CREAT)
opens("loop", "loop")
opens("bytes", b'\xff\n"', os.O_WRONLY | os.O_CREAT)
Path("odd (deleted)").touch()
opens("odd", "l/../../odd (deleted)")

script("inner", "#!  /bin/sh   -e  \nexit 0\n")
script("outer", "#!./inner one two\n")
script("by-env", "#!/usr/bin/env sh\nexit 0\n")
runs("nested", "./outer", "ignored", "x")
runs("env", "l/../../by-env", "ignored")
inherited = os.open("inner", os.O_RDONLY)
os.set_inheritable(inherited, True)
runs("script-by-fd", inherited, "ignored")
shutil.copy("/bin/true", "gone")
gone = os.open("gone", os.O_RDONLY)
os.unlink("gone")
runs("deleted", gone, "gone")
memory = os.memfd_create("payload")
os.write(memory, Path("/bin/true").read_bytes())
runs("memfd", f"/proc/self/fd/{memory}", "payload")
runs("long", "/bin/true", "true", *["x" * 1000] * 200)

Path("a/b/absolute").symlink_to("/key")
os.chroot("a")
os.chdir("/b")
opens("chroot-link", "absolute")
opens("chroot-dotdot", "../../../key")
opens("chroot-plain", "new", os.O_WRONLY | os.O_CREAT)
sys.stdout.write("done\n")
