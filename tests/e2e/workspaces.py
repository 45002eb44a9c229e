"""Builds, changes and describes workspaces, for the tests of snapshots."""

import hashlib
import os
import shutil
import stat
import subprocess
from pathlib import Path

MIB = 1 << 20
GIT_ENV = {
    "GIT_CONFIG_GLOBAL": "/dev/null",
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    **{f"GIT_{who}_NAME": "test" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_EMAIL": "test@example.com" for who in ("AUTHOR", "COMMITTER")},
}
ODD_NAMES = [
    b"a",
    b"b",
    b"-rf",
    b"two words",
    b"line\nbreak",
    b"\xff\xfe",
    b"\x1b[2J",
    b"*",
    b"...",
]
ODD_NAMES += ["é".encode(), "e\u0301".encode(), b"back\\x41slash", b"n" * 255, b".hidden", b"A"]


def git(folder, *args):
    command = ["git", "-c", "safe.directory=*", "-C", folder, *args]
    return subprocess.check_output(command, env={**os.environ, **GIT_ENV}, text=True)


def write(folder, files):
    for name, content in files.items():
        path = Path(folder) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def digest(path):
    """Of a file's size and its data that is not zeros, so that holes are not read."""
    found = hashlib.sha256()
    with open(path, "rb", buffering=0) as file:
        size, offset = os.fstat(file.fileno()).st_size, 0
        while offset < size:
            try:
                offset = os.lseek(file.fileno(), offset, os.SEEK_DATA) // MIB * MIB
            except OSError:
                break
            piece = os.pread(file.fileno(), MIB, offset)
            if piece.count(0) != len(piece):
                found.update(b"%d:" % offset + piece)
            offset += MIB
    return size, found.hexdigest()


def paths_in(folder):
    found = []
    for parent, folders, files in os.walk(os.fsencode(folder)):
        found += [os.path.join(parent, name) for name in folders + files]
    return sorted(found)


def picture(folder):
    """All that undo promises about a folder: by path, the type and mode, owner and content."""
    top = os.fsencode(folder)
    seen = {b".": os.stat(top).st_mode}
    for path in paths_in(top):
        status, content = os.lstat(path), None
        if stat.S_ISLNK(status.st_mode):
            content = os.readlink(path)
        elif stat.S_ISREG(status.st_mode):
            content = digest(path)
        seen[os.path.relpath(path, top)] = (oct(status.st_mode), status.st_uid, content)
    return seen


def project(folder):
    """A repository with staged, unstaged, untracked and ignored work."""
    write(folder, {"src/main.c": "int main;\n", "run.sh": "true\n", ".gitignore": "*.env\n"})
    git(folder, "init", "-q")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "first")
    write(folder, {"staged.txt": "staged\n"})
    git(folder, "add", "staged.txt")
    write(folder, {"src/main.c": "int main(void);\n", "notes/new.md": "new\n", "a.env": "K=1\n"})
    (folder / "run.sh").chmod(0o755)
    (folder / "a.env").chmod(0o600)
    (folder / "empty/nested").mkdir(parents=True)
    (folder / "link").symlink_to("src/main.c")


def remove(path):
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)


def make_at_random(path, random, files):
    kind = random.choice(
        ["file"] * 5 + ["folder"] * 4 + ["link", "sparse", "large", "hard", "pipe"]
    )
    if kind == "folder":
        os.mkdir(path)
    elif kind == "link":
        os.symlink(random.choice([b"/etc", b"..", b"nowhere", b"\xff"]), path)
    elif kind == "pipe":
        os.mkfifo(path)
    elif kind == "hard" and (others := [f for f in files if os.path.isfile(f)]):
        os.link(random.choice(others), path)
    else:
        with open(path, "wb") as file:
            if kind == "sparse":
                file.seek(random.randrange(5 << 30))
            size = random.choice([MIB, 2 * MIB + 1] if kind == "large" else [0, 1, 300, 5000])
            file.write(random.choice([random.randbytes(size), b"text " * (size // 5), bytes(size)]))
            if kind == "sparse":
                file.truncate(file.tell() + random.choice([0, 1, 3 * MIB]))


def change_at_random(folder, random):
    """Makes, replaces, edits, moves or removes one thing."""
    paths = [path for path in paths_in(folder) if not os.path.islink(path)]
    folders = [os.fsencode(folder), *filter(os.path.isdir, paths)]
    files = list(filter(os.path.isfile, paths))
    place = os.path.join(random.choice(folders), random.choice(ODD_NAMES))
    how = random.choice(["make"] * 6 + ["swap", "edit", "edit", "mode", "move", "remove"])
    chosen = random.choice(paths) if paths else place
    if how == "edit" and files:
        # The same size and the same modification time: only the content tells.
        chosen = random.choice(files)
        before = os.stat(chosen)
        with open(chosen, "r+b") as file:
            file.seek(random.randrange(before.st_size or 1))
            file.write(random.randbytes(1))
        os.utime(chosen, ns=(before.st_atime_ns, before.st_mtime_ns))
    elif how == "mode" and paths:
        os.chmod(chosen, random.choice([0, 0o400, 0o555, 0o644, 0o755, 0o2775, 0o4711]))
    elif how == "move" and paths and not os.path.lexists(place) and not place.startswith(chosen):
        os.rename(chosen, place)
    elif how == "remove":
        remove(chosen)
    else:
        place = chosen if how == "swap" else place
        remove(place)
        make_at_random(place, random, files)


def store_size(warden):
    return sum(p.stat().st_size for p in (warden.state / "snapshots").rglob("*") if p.is_file())


def take(warden, sandbox="box"):
    return warden.json("snapshot", sandbox)[0]["id"]


def changes(warden, *flags, sandbox="box"):
    return {item["path"]: item["change"] for item in warden.json("diff", sandbox, *flags)}


def records(warden, op):
    return [record for record in warden.events("--kind", "snapshot") if record["op"] == op]
