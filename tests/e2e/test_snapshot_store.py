"""The store, and the commands on a sandbox that has ended, without a collector."""

import json
import mmap
import os
import random
import shutil
import signal
import subprocess
import threading
import time
from pathlib import Path

import pytest
from harness import ROOT, wait_for
from workspaces import (
    MIB,
    change_at_random,
    changes,
    paths_in,
    picture,
    records,
    remove,
    store_size,
    take,
    write,
)

EXAMPLE = ROOT / "tests/formats/2/snapshots"


def begin(warden, files=None, flags=()):
    """Runs a sandbox called box over these files, and returns the id of its first snapshot."""
    write(warden.work, files or {})
    warden.run("true", flags=["--name", "box", *flags])
    wait_for(lambda: not warden.helpers(), "the collector to end")
    return wait_for(lambda: warden.json("snapshots"), "the first snapshot")[0]["id"]


def undo_to(warden, snapshot, *paths, **options):
    return warden.cli("undo", "box", "--yes", "--to", snapshot, "--", *paths, **options)


@pytest.fixture
def small_disk(warden):
    """Mounts a file system of 3 MiB on a folder."""
    mounted = []

    def mount(folder):
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=3m", "test", folder], check=True)
        mounted.append(folder)

    yield mount
    for folder in mounted:
        subprocess.run(["umount", "-l", folder], check=True)


@pytest.mark.parametrize(
    "seed", [1, *(pytest.param(n, marks=pytest.mark.full) for n in range(2, 10))]
)
def test_random_trees_come_back_exactly(warden, seed):
    seeded = random.Random(seed)
    pictures = {begin(warden): picture(warden.work)}
    for _ in range(10):
        for _ in range(20):
            change_at_random(warden.work, seeded)
        pictures[take(warden)] = picture(warden.work)
    assert max(map(len, pictures.values())) > 10
    for snapshot in seeded.sample(list(pictures), len(pictures)):
        undo_to(warden, snapshot)
        assert picture(warden.work) == pictures[snapshot]
        assert changes(warden, "--from", snapshot) == {}


def test_hard_links_holes_and_times_come_back(warden):
    write(warden.work, {"a/one": "shared"})
    one, two, sparse = (warden.work / name for name in ("a/one", "two", "sparse"))
    os.link(one, two)
    with sparse.open("wb") as file:
        file.seek(40 << 30)
        file.write(b"end")
    os.utime(sparse, ns=(0, 1234567890123456789))
    first = begin(warden)
    two.unlink()
    sparse.unlink()
    undo_to(warden, first)
    assert one.samefile(two)
    assert (sparse.stat().st_size, sparse.stat().st_mtime_ns) == (
        (40 << 30) + 3,
        1234567890123456789,
    )
    assert sparse.stat().st_blocks < 100


def test_diff_and_undo_of_chosen_paths_and_an_undo_of_that(warden):
    begin(warden, {"src/a.c": "one\ntwo\n", "src/b.c": "b\n", "logo": b"\0\1", "odd\udcff": "x"})
    write(warden.work, {"src/a.c": "one\n\x1b2\n", "new.txt": "new\n", "logo": b"\0\2"})
    (warden.work / "src/b.c").unlink()
    (warden.work / "odd\udcff").unlink()
    changed = picture(warden.work)
    assert changes(warden) == {
        "logo": "modified",
        "new.txt": "added",
        "odd\\xff": "deleted",
        "src/a.c": "modified",
        "src/b.c": "deleted",
    }
    patch = warden.cli("diff", "box", "--patch").stdout
    assert "--- a/src/a.c\n+++ b/src/a.c\n@@ -1,2 +1,2 @@\n one\n-two\n+\x1b2\n" in patch
    assert "logo (binary)" in patch and "+++ b/new.txt\n@@ -0,0 +1 @@\n+new\n" in patch

    assert "restore   src/b.c" in warden.cli("undo", "box", "--dry-run").stdout
    unanswered = warden.cli("undo", "box", check=False)
    assert unanswered.returncode == 1 and "--yes" in unanswered.stderr
    for path, complaint in {"src/typo": "neither", "../up": "outside", "": "empty"}.items():
        assert complaint in warden.cli("undo", "box", "--yes", path, check=False).stderr
    assert picture(warden.work) == changed

    warden.cli("undo", "box", "./b.c", "odd\udcff", input="y\n", cwd=warden.work / "src")
    assert set(changes(warden)) == {"logo", "new.txt", "src/a.c"}
    before_undo = warden.json("snapshots", "box")[-1]
    assert before_undo["cause"] == "undo"
    undo_to(warden, before_undo["id"])
    assert picture(warden.work) == changed

    warden.daemon()
    restores = wait_for(lambda: records(warden, "restore")[1:], "the next collector to record them")
    assert (restores[0]["stored"]["id"], restores[0]["count"]) == (before_undo["id"], 2)
    assert warden.control("ps")["sandboxes"] == []


def test_caches_and_excluded_paths_are_neither_saved_nor_touched(warden):
    profile = warden.rules({"snapshots": {"exclude": ["data/cache/", "*.log", "!vendor/.venv"]}})
    left_out = ["node_modules/x/i.js", "a/__pycache__/m.pyc", "data/cache/c", "a/run.log"]
    left_out += ["target/CACHEDIR.TAG", "venv/pyvenv.cfg"]
    saved = ["build/notes", "a/target/code.c", "data/real", "vendor/.venv/kept", "env/prod.yml"]
    first = begin(warden, dict.fromkeys(left_out + saved, "old"), ["--profile", profile])
    assert warden.json("snapshots")[0]["files"] == len(saved)
    write(warden.work, dict.fromkeys([*left_out, *saved, "added/node_modules/y", "added/z"], "new"))
    undo_to(warden, first)
    assert {(warden.work / name).read_text() for name in saved} == {"old"}
    assert {(warden.work / name).read_text() for name in left_out} == {"new"}
    assert os.listdir(warden.work / "added") == ["node_modules"]
    assert changes(warden) == {}
    assert "leave" in undo_to(warden, first, "node_modules/x", check=False).stderr


def test_the_state_folder_is_left_out_and_a_removed_workspace_comes_back(warden):
    first = begin(warden, {"f": "kept"}, ["--workspace", warden.folder])
    take(warden)
    assert changes(warden) == {}
    warden.run("true", flags=["--name", "inner"])
    before = picture(warden.work)
    shutil.rmtree(warden.work)
    warden.cli("undo", "inner", "--yes", cwd="/")
    assert picture(warden.work) == before
    undo_to(warden, first)
    assert len(warden.json("snapshots")) == 5


@pytest.mark.parametrize("in_memory", [False, True])
def test_a_write_through_a_mapping_is_seen(warden, small_disk, in_memory):
    if in_memory:
        small_disk(warden.work)
    begin(warden, {"db": bytes(4096)})
    with (warden.work / "db").open("r+b") as file:
        mapping = mmap.mmap(file.fileno(), 0)
    mapping[:1] = b"1"
    time.sleep(0.05)  # past the clock's tick, so that the file's times look trustworthy
    take(warden)
    mapping[:1] = b"2"  # the page is dirty already, so the times stay
    second = take(warden)
    mapping.close()
    (warden.work / "db").unlink()
    undo_to(warden, second)
    assert (warden.work / "db").read_bytes()[:1] == b"2"


def test_unchanged_files_are_not_read_or_stored_again_and_nothing_is_in_the_clear(warden):
    secret = b"a sentence that must not be found in the store"
    files = {f"d{n % 9}/secret-name-{n}": secret + os.urandom(200) for n in range(600)}
    write(warden.work, files)
    time.sleep(0.05)
    begin(warden)
    size, watched = store_size(warden), warden.work / "d0/secret-name-0"
    read_at = watched.stat().st_atime_ns
    take(warden)
    assert store_size(warden) - size < 1000 < size
    assert watched.stat().st_atime_ns == read_at
    stored = b"".join(p.read_bytes() for p in (warden.state / "snapshots").glob("*/*"))
    assert secret[:16] not in stored and b"secret-name" not in stored


def test_a_folder_swapped_for_a_link_leads_nowhere(warden):
    outside = warden.folder / "outside"
    names = [f"f{n}" for n in range(150)]
    write(outside, dict.fromkeys([*names[::2], "private"], "outside"))
    untouched = picture(outside)
    first = begin(warden, {f"sub/{name}": "inside" for name in names})
    before, sub, parked = picture(warden.work), warden.work / "sub", warden.work / "parked"
    stop = threading.Event()

    def swap():
        while not stop.wait(0.001):
            try:
                sub.rename(parked)
                sub.symlink_to(outside)
                time.sleep(0.001)
                sub.unlink()
                parked.rename(sub)
            except OSError:
                shutil.rmtree(parked, ignore_errors=True)

    for _ in range(4):
        for path in paths_in(warden.work)[::-1]:
            remove(path)
        sub.mkdir()
        stop.clear()
        swapper = threading.Thread(target=swap)
        swapper.start()
        try:
            undo_to(warden, first, check=False)
            assert "+outside" not in warden.cli("diff", "box", "--patch").stdout
        finally:
            stop.set()
            swapper.join()
        assert picture(outside) == untouched

    remove(sub)
    sub.symlink_to(outside)
    assert "sub/private" not in changes(warden)
    undo_to(warden, first)
    assert (picture(warden.work), picture(outside)) == (before, untouched)

    shutil.rmtree(warden.work)
    warden.work.symlink_to(outside)
    assert "symbolic link" in undo_to(warden, first, check=False).stderr
    assert picture(outside) == untouched


def job_of(command):
    """The pid of the child in which a command does its work, or None once the command is over."""
    children = Path(f"/proc/{command.pid}/task/{command.pid}/children")
    while command.poll() is None:
        if pids := children.read_text().split():
            return int(pids[0])
        time.sleep(0.0005)
    return None


@pytest.mark.parametrize("rounds", [8, pytest.param(80, marks=pytest.mark.full)])
def test_kill_at_any_point_leaves_every_listed_snapshot_whole(warden, rounds):
    seeded, known = random.Random(rounds), set()
    warden.configure({"snapshots": {"max_size": "5MB"}})
    pictures, killed = {begin(warden): picture(warden.work)}, 0

    def edit():
        write(warden.work, {f"f{seeded.randrange(30)}": seeded.randbytes(99000) for _ in range(12)})
        known.update(picture(warden.work).items())

    edit()
    started = time.monotonic()
    pictures[take(warden)] = picture(warden.work)
    usual = time.monotonic() - started
    for number in range(rounds):
        edit()
        now = picture(warden.work)
        target = warden.json("snapshots")[-1]["id"]
        words = ["undo", "box", "--yes", "--to", target] if number % 3 == 2 else ["snapshot", "box"]
        command = warden.spawn(warden.argv(*words))
        if pid := job_of(command):
            try:
                job = os.pidfd_open(pid)
                time.sleep(seeded.random() ** 2 * usual * bool(number))
                signal.pidfd_send_signal(job, signal.SIGKILL)
                os.close(job)
            except ProcessLookupError:
                pass
        command.communicate()
        killed += command.returncode != 0
        for listed in warden.json("snapshots"):
            pictures.setdefault(listed["id"], now)
        left = {item for item in picture(warden.work).items() if b".cgwarden-undo" not in item[0]}
        assert left <= known
    assert killed
    for listed in warden.json("snapshots"):
        undo_to(warden, listed["id"])
        assert picture(warden.work) == pictures[listed["id"]]


def test_a_flipped_bit_never_yields_a_wrong_file(warden):
    seeded = random.Random(3)
    files = {f"d{n % 3}/f{n}": seeded.randbytes(150) for n in range(8)}
    first = begin(warden, files)
    whole, store, pristine = (
        picture(warden.work),
        warden.state / "snapshots",
        warden.folder / "copy",
    )
    shutil.copytree(store, pristine)
    for path in sorted(pristine.glob("*/*")):
        size = path.stat().st_size
        for offset in [0, 7, 8, size - 1, *seeded.sample(range(size), 6)]:
            shutil.rmtree(store)
            shutil.copytree(pristine, store)
            damaged = bytearray(path.read_bytes())
            damaged[offset] ^= 1 << seeded.randrange(8)
            (store / path.relative_to(pristine)).write_bytes(damaged)
            for name in os.listdir(warden.work):
                remove(warden.work / name)
            done = undo_to(warden, first, check=False)
            assert done.returncode == 1 and ("damaged" in done.stderr or "key" in done.stderr)
            assert picture(warden.work).items() < whole.items()


def test_damage_is_mended_from_the_workspace_once_it_is_met(warden):
    content = os.urandom(50000)
    write(warden.work, {"f": content, "g": content})
    time.sleep(0.05)
    first = begin(warden)
    (pack,) = (warden.state / "snapshots").glob("*/*.pack")
    with pack.open("r+b") as file:
        file.seek(1000)
        file.write(b"damage")
    (warden.work / "g").unlink()
    assert (
        "cannot restore g: its saved copy is damaged" in undo_to(warden, first, check=False).stderr
    )
    take(warden)
    undo_to(warden, first)
    assert (warden.work / "g").read_bytes() == content


def test_a_full_disk_is_said_and_costs_no_earlier_snapshot(warden, small_disk):
    small_disk(warden.state / "snapshots")
    first = begin(warden, {"f": os.urandom(MIB)})
    before, size = picture(warden.work), store_size(warden)
    write(warden.work, {"f": os.urandom(3 * MIB)})
    grown = picture(warden.work)
    assert "No space left" in warden.cli("snapshot", "box", check=False).stderr
    assert "No space left" in undo_to(warden, first, check=False).stderr
    assert picture(warden.work) == grown
    assert [listed["id"] for listed in warden.json("snapshots")] == [first]
    assert store_size(warden) < size + 1000
    (warden.work / "f").unlink()
    undo_to(warden, first)
    assert picture(warden.work) == before


def test_expiry_keeps_the_limits_and_all_that_kept_snapshots_need(warden):
    warden.configure({"snapshots": {"max_size": "1MB"}})
    first = begin(warden, {"constant": os.urandom(300000), "changing": os.urandom(200000)})
    pictures = {}
    for _ in range(6):
        write(warden.work, {"changing": os.urandom(200000)})
        pictures[take(warden)] = picture(warden.work)
        assert store_size(warden) <= 1000000
    kept = [listed["id"] for listed in warden.json("snapshots")]
    assert kept == list(pictures)[-3:]
    assert "expired" in undo_to(warden, first, check=False).stderr

    write(warden.work, {"huge": os.urandom(1100000)})
    assert "store is full" in warden.cli("snapshot", "box", check=False).stderr
    (warden.work / "huge").unlink()
    for snapshot in kept:
        (warden.work / "constant").unlink()
        undo_to(warden, snapshot)
        assert picture(warden.work) == pictures[snapshot]

    warden.configure({"snapshots": {"max_age": "1ms"}})
    warden.daemon()
    wait_for(lambda: not list((warden.state / "snapshots").glob("*/*")), "all to expire")
    wait_for(lambda: len(records(warden, "expire")) == 10, "a record of each")
    assert records(warden, "expire")[0]["stored"]["id"] == first


def test_a_lost_or_wrong_key_is_said_and_a_resaved_one_works(warden):
    key, secret = warden.folder / "my.key", os.urandom(32).hex()
    key.write_text(secret)
    warden.configure({"snapshots": {"key_file": "my.key"}})
    first = begin(warden, {"f": "kept"})
    (warden.work / "f").unlink()
    key.unlink()
    assert "my.key is missing" in undo_to(warden, first, check=False).stderr
    assert "my.key is missing" in warden.run("true").stderr
    assert "is missing" in records(warden, "skip")[0]["reason"]
    for text, complaint in {"short": "16 to 4096 bytes", secret[::-1]: "another key"}.items():
        key.write_text(text)
        assert complaint in undo_to(warden, first, check=False).stderr
    key.write_bytes(f"\ufeff{secret}\r\n".encode())
    undo_to(warden, first)
    assert (warden.work / "f").read_text() == "kept"


def test_the_released_example_opens(warden):
    """Its workspace was /mnt/example, which a mount namespace of the command's own provides."""
    shutil.copytree(EXAMPLE / "store", warden.state / "snapshots")
    warden.configure({"snapshots": {"key_file": str(EXAMPLE / "example.key"), "max_age": "never"}})
    expected = json.loads((EXAMPLE / "expected.json").read_text())
    assert warden.json("snapshots", "example") == expected["snapshots"]
    (warden.work / "example").mkdir()
    inside = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /mnt && exec "$@"', warden.work]
    for snapshot, wanted in zip(expected["snapshots"], expected["pictures"], strict=True):
        undo = warden.argv("undo", "example", "--yes", "--to", snapshot["id"])
        subprocess.run([*inside, *undo], env=warden.env, check=True)
        assert repr(picture(warden.work / "example")) == wanted
