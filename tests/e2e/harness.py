"""Drives the built binary as a user would, and cleans up after it."""

import contextlib
import ctypes
import itertools
import json
import os
import signal
import socket
import subprocess
import threading
import time
import uuid
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("CGWARDEN_BINARY", ROOT / "build/cgwarden"))
CACHE = Path(os.environ.get("CGWARDEN_TEST_CACHE", Path.home() / ".cache/cgwarden-tests"))
DATA = Path(os.environ.get("CGWARDEN_TEST_DATA", ROOT.parent / "shared/data"))
HELPERS = (b"daemon", b"keeper", b"service", b"snapshot-worker")
RELEASE = "3daeb22"
SCALE = float(os.environ.get("CGWARDEN_TEST_SCALE", "1"))
GATE = os.environ.get("CGWARDEN_TEST_GATE")
GUEST = os.environ.get("CGWARDEN_TEST_GUEST")
ARCH = os.environ.get("CGWARDEN_TEST_ARCH", "arm64" if os.uname().machine == "aarch64" else "amd64")
COMPILER = tuple(os.environ.get("CGWARDEN_TEST_CC", "cc").split())
TIMEOUT = float(os.environ.get("CGWARDEN_TEST_TIMEOUT", "120"))


def scaled(count):
    """A count of tries, made smaller where the machine is emulated."""
    return max(2, round(count * SCALE))


def wait_for(condition, what="the condition", timeout=TIMEOUT):
    """Polls until condition() is true, and returns its value."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)
    return value


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def json_lines(text):
    return [json.loads(line) for line in text.split("\n") if line]


def cgroup_mount():
    for line in Path("/proc/self/mountinfo").read_text().splitlines():
        if " - cgroup2 " in line:
            return Path(line.split()[4])
    raise AssertionError("cgroup v2 is not mounted")


def cgroup_path(path):
    """The folder of a cgroup that is given by its path in the hierarchy."""
    return cgroup_mount() / str(path).lstrip("/")


def is_frozen(folder):
    return "frozen 1" in (folder / "cgroup.events").read_text()


def cgroup_destroy(folder):
    def removed():
        try:
            (folder / "cgroup.kill").write_text("1")
            for inner, _, _ in os.walk(folder, topdown=False):
                os.rmdir(inner)
        except OSError:
            pass
        return not folder.exists()

    wait_for(removed, f"{folder} to be removed")


def rule(name, category, selection, action="alert", level="high", **extra):
    """A Sigma rule as a dictionary; extra goes under its cgwarden key."""
    return {
        "title": name,
        "id": str(uuid.uuid5(uuid.NAMESPACE_URL, name)),
        "name": name,
        "logsource": {"product": "linux", "category": category},
        "detection": {"selection": selection, "condition": "selection"},
        "level": level,
        "cgwarden": {"action": action, "score": 0, **extra},
    }


class Warden:
    """cgwarden on a state folder of its own. Commands start in the empty folder `work`."""

    def __init__(self, folder):
        self.folder = folder
        self.state = folder / "state"
        self.work = folder / "work"
        self.work.mkdir(parents=True)
        self.config = folder / "cgwarden.yaml"
        self.configure({})
        self.log = folder / "collector.log"
        self.binary = BINARY
        self.collector = None
        self.children = []
        self.seen_cgroups = set()  # for a test that destroys the journal
        self.numbers = itertools.count()
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("SUDO_")}
        self.env["CGWARDEN_STATE"] = str(self.state)

    def configure(self, config):
        """Sets the configuration, as a dictionary or as YAML text."""
        if GATE and isinstance(config, dict):
            config = {**config, "collector": {"gate": GATE, **config.get("collector", {})}}
        self.config.write_text(config if isinstance(config, str) else json.dumps(config))

    def rules(self, *documents):
        """Writes rules or a profile, as dictionaries or YAML text, and returns the file."""
        path = self.folder / f"file-{next(self.numbers)}.yml"
        texts = (d if isinstance(d, str) else json.dumps(d) for d in documents)
        path.write_text("\n---\n".join(texts) + "\n")
        return path

    def argv(self, *args):
        """The whole command line, with --config after the subcommand."""
        words = [a if isinstance(a, bytes) else str(a) for a in args]
        named = 2 if words[0] in ("rules", "token") else 1
        return [str(self.binary), *words[:named], "--config", str(self.config), *words[named:]]

    def options(self, given):
        chosen = {"env": self.env, "cwd": self.work, "text": True, **given}
        if chosen["text"]:
            chosen.setdefault("errors", "surrogateescape")
        if "input" not in chosen:
            chosen.setdefault("stdin", subprocess.DEVNULL)
        chosen.setdefault("stdout", subprocess.PIPE)
        chosen.setdefault("stderr", subprocess.PIPE)
        chosen.setdefault("start_new_session", True)
        return chosen

    def cli(self, *args, check=True, timeout=TIMEOUT, **options):
        done = subprocess.run(self.argv(*args), timeout=timeout, **self.options(options))
        assert not check or done.returncode == 0, f"{args}: exit {done.returncode}: {done.stderr}"
        return done

    def json(self, *args, **options):
        return json_lines(self.cli(*args, "--json", **options).stdout)

    def spawn(self, argv, **options):
        """Any process, ended with the test."""
        child = subprocess.Popen(argv, **self.options(options))
        self.children.append(child)
        return child

    def run(self, *command, flags=(), **options):
        """cgwarden run FLAGS -- COMMAND, to its end."""
        return self.cli("run", *flags, "--", *command, **options)

    def start(self, *command, flags=(), **options):
        """The same in the background."""
        return self.spawn(self.argv("run", *flags, "--", *command), **options)

    def daemon(self, *flags, under=(), **options):
        """Starts the collector, perhaps under a launcher, and waits until it is ready."""
        with self.log.open("a") as log:
            argv = [*under, *self.argv("daemon", *flags)]
            self.collector = self.spawn(argv, stdout=log, stderr=log, **options)

        def ready():
            assert self.collector.poll() is None, self.log.read_text()
            return (self.control("status") or {}).get("transient") is False

        wait_for(ready, "the collector")
        return self.collector

    def serve(self, *flags):
        """Starts the collector, or has the one that runs read the configuration again."""
        if self.collector and self.collector.poll() is None:
            self.cli("reload")
        else:
            self.daemon(*flags)

    def stop(self, how=signal.SIGTERM):
        """Ends the collector that daemon() started."""
        self.collector.send_signal(how)
        self.collector.send_signal(signal.SIGCONT)
        status = self.collector.wait(TIMEOUT)
        assert how != signal.SIGTERM or status == 0, self.log.read_text()

    def control(self, op, **members):
        """One request on the control socket; None if no collector listens."""
        with socket.socket(socket.AF_UNIX) as control, contextlib.suppress(OSError, ValueError):
            folder = os.open(self.state, os.O_PATH)
            try:
                control.settimeout(TIMEOUT)
                control.connect(f"/proc/self/fd/{folder}/control.sock")
            finally:
                os.close(folder)
            control.sendall(json.dumps({"op": op, **members}).encode() + b"\n")
            return json.loads(control.makefile("rb").readline())
        return None

    def events(self, *flags):
        """The records so far, with all that a running collector has seen."""
        self.control("sync")
        return self.json("events", *flags)

    def pending(self):
        return (self.control("pending") or {}).get("requests", [])

    def request(self):
        """Waits for an open request, and returns the oldest."""
        return wait_for(self.pending, "a request")[0]

    def sandbox(self, name):
        """Waits for a sandbox, and returns its row of ps."""

        def rows():
            listed = (self.control("ps") or {}).get("sandboxes", [])
            return [row for row in listed if name in (row["name"], row["id"])]

        row = wait_for(rows, f"sandbox {name}")[0]
        self.seen_cgroups.add(row["cgroup"])
        return row

    def own_cgroups(self):
        done = self.cli("events", "--kind", "sandbox", "--json", check=False)
        paths = {record.get("cgroup", "") for record in json_lines(done.stdout)}
        paths |= self.seen_cgroups
        return [cgroup_path(path) for path in paths if path.startswith("/cgwarden-")]

    def helpers(self):
        """The pids of the collectors and their children on this state folder."""
        pids = []
        for entry in Path("/proc").glob("[0-9]*/cmdline"):
            with contextlib.suppress(OSError):
                words = entry.read_bytes().split(b"\0")
                if bytes(self.state) in words and words[1] in HELPERS:
                    pids.append(int(entry.parent.name))
        return pids

    def close(self):
        if self.collector and self.collector.poll() is None:
            self.collector.send_signal(signal.SIGCONT)
        for row in (self.control("ps") or {}).get("sandboxes", []):
            owned = row["cgroup"].startswith("/cgwarden-")
            self.control("finish" if owned else "unwatch", sandbox=row["id"])
        for child in self.children:
            child.kill()
        for pid in self.helpers():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        for folder in self.own_cgroups():
            cgroup_destroy(folder)
        for child in self.children:
            child.wait(TIMEOUT)
            for stream in (child.stdin, child.stdout, child.stderr):
                with contextlib.suppress(OSError, AttributeError):
                    stream.close()
        wait_for(lambda: not self.helpers(), "the collector to end")
        while os.path.ismount(self.state / "bpf"):
            subprocess.run(["umount", "-l", self.state / "bpf"], check=True)


class Cgroups:
    """Cgroups of the test's own, under one parent."""

    def __init__(self):
        self.parent = f"/cgwtest-{uuid.uuid4().hex[:10]}"  # in the hierarchy
        self.folder = cgroup_path(self.parent)
        self.folder.mkdir()

    def make(self, name):
        (self.folder / name).mkdir(parents=True)
        return self.folder / name

    @staticmethod
    def argv(folder, *command):
        """A command line that joins the cgroup and then becomes the command."""
        return ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', folder, *command]

    def close(self):
        cgroup_destroy(self.folder)


class Listener:
    """A loopback TCP server that counts connections, and closes each at once."""

    def __init__(self):
        self.socket = socket.create_server(("127.0.0.1", 0), backlog=4096)
        self.port = self.socket.getsockname()[1]
        self.accepted = 0
        self.thread = threading.Thread(target=self.serve, daemon=True)
        self.thread.start()

    def serve(self):
        with contextlib.suppress(OSError):
            while True:
                connection, _ = self.socket.accept()
                self.accepted += 1
                connection.close()

    def close(self):
        self.socket.shutdown(socket.SHUT_RDWR)
        self.thread.join()
        self.socket.close()


def program(name, *flags, compiler=COMPILER):
    """Builds tests/programs/NAME.c, if need be, and returns the executable."""
    source = ROOT / "tests/programs" / f"{name}.c"
    built = BINARY.parent / "programs" / "".join((name, *flags))
    if not built.exists() or built.stat().st_mtime < source.stat().st_mtime:
        built.parent.mkdir(parents=True, exist_ok=True)
        compile_flags = ["-O2", "-Wall", "-Wextra", "-Werror", "-D_GNU_SOURCE", "-pthread"]
        subprocess.run([*compiler, *compile_flags, *flags, "-o", built, source], check=True)
    return built


def call_number(name):
    """That of a system call on this architecture."""
    number = ctypes.CDLL("libseccomp.so.2").seccomp_syscall_resolve_name(name.encode())
    assert number >= 0, f"{ARCH} has no {name}"
    return number


def program_32_bit():
    """tests/programs/calls32.c. The compiler for arm64 has no 32-bit mode, but its linker has."""
    bare = ("-nostdlib", "-static", "-fno-stack-protector")
    if ARCH == "amd64":
        return program("calls32", "-m32", *bare)
    linker = "--ld-path=aarch64-linux-gnu-ld"
    return program("calls32", *bare, compiler=("clang-16", "--target=armv7-linux-gnueabi", linker))


def released_binary():
    """The last release, built from this repository's history into the cache."""
    folder = CACHE / f"release-{RELEASE}"
    subprocess.run([ROOT / "tests/build-release", RELEASE, folder], check=True)
    return folder / "build/cgwarden"
