"""Ways to do harm to a collector of the test's own, and to its journal."""

import contextlib
import errno
import shutil
import struct
import subprocess

from harness import ROOT, wait_for
from journal_format import RECORDS, segments, unpack

HOUR = 3600


@contextlib.contextmanager
def small_disk(folder, size="1m"):
    folder.mkdir(parents=True)
    options = f"size={size},mode=700"
    subprocess.run(["mount", "-t", "tmpfs", "-o", options, "none", folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "-l", folder], check=True)


def fill(path):
    with path.open("ab", buffering=0) as ballast:
        try:
            while True:
                ballast.write(bytes(4096))
        except OSError as error:
            assert error.errno == errno.ENOSPC


def disk_fill(warden):
    """Fills the journal's small disk, and then the room that is left in its last page."""

    def failing():
        fill(warden.state / "journal/ballast")
        warden.control("annotate", id="filler", reason=ROOT.joinpath("LICENSE").read_text()[:4000])
        return warden.control("status").get("journal_error")

    wait_for(failing, "the journal to fail")


def disk_free(warden):
    (warden.state / "journal/ballast").unlink()
    wait_for(lambda: not warden.control("status").get("journal_error"), "the journal to recover")


def bit_flip(path, offset):
    with path.open("r+b") as file:
        file.seek(offset)
        byte = file.read(1)[0]
        file.seek(offset)
        file.write(bytes([byte ^ 0x10]))


def block_damage(warden, text):
    """Flips a bit in the first block of the last segment that holds the text."""
    path = segments(warden.state)[-1]
    data, at = path.read_bytes(), 0
    while True:
        summary_length, body_length = struct.unpack_from("<II", data, at + 12)
        body = at + 28 + summary_length
        if data[at + 8] == RECORDS and text.encode() in unpack(data[body : body + body_length]):
            return bit_flip(path, body + body_length // 2)
        at = body + body_length + 32


def journal_empty(warden):
    for path in (warden.state / "journal").iterdir():
        path.unlink(missing_ok=True)


def journal_back_up(warden):
    """Returns a function that puts this copy back."""
    warden.control("sync")
    backup = warden.folder / "backup"
    shutil.rmtree(backup, ignore_errors=True)
    # Retention may remove a segment meanwhile.
    with contextlib.suppress(shutil.Error):
        shutil.copytree(warden.state / "journal", backup)

    def restore():
        journal_empty(warden)
        shutil.copytree(backup, warden.state / "journal", dirs_exist_ok=True)

    return restore


class Clock:
    """The wall clock of the collectors that are started with `env`, and of nothing else."""

    def __init__(self, warden):
        shim, self.file = warden.folder / "clock_shim.so", warden.folder / "clock"
        source = ROOT / "tests/faults/clock_shim.c"
        subprocess.run(["cc", "-shared", "-fPIC", "-D_GNU_SOURCE", "-o", shim, source], check=True)
        self.file.write_bytes(bytes(8))
        self.env = {**warden.env, "LD_PRELOAD": str(shim), "CLOCK_SHIM_FILE": str(self.file)}
        self.shift = 0

    def step(self, seconds):
        self.shift += seconds
        with self.file.open("r+b", buffering=0) as file:
            file.write(struct.pack("q", self.shift * 10**9))


def gaps(warden, *flags):
    """The reasons of the gap records. The journal may be damaged."""
    warden.control("sync")
    found = warden.json("events", "--kind", "gap", *flags, check=False)
    return [record.get("reason", "") for record in found]
