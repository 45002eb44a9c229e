"""What the tracing tests share: a collector with no rules of its own, and ways to read it."""

import contextlib
import re
import subprocess
import textwrap
import uuid
from pathlib import Path

import pytest
from conftest import fresh_warden, warden_for
from harness import TIMEOUT, Cgroups, json_lines, rule

PYTHON = ["/usr/bin/python3", "-ISBu"]
INERT = rule("inert", "process_creation", {"Image": "/no/such/program"})
# Under the first the probes make every record; under the second the gates make some.
PROFILES = ["observe", "standard"]


def python(source, *args):
    return [*PYTHON, "-c", textwrap.dedent(source), *args]


def get(record, field):
    for key in field.split("."):
        record = (record or {}).get(key)
    return record


class Records(list):
    """One sandbox's records; `output` is what its command printed."""

    output = ""

    def where(self, kind, **fields):
        """Those of a kind with these values; file__path stands for file.path."""
        wanted = {key.replace("__", "."): value for key, value in fields.items()}
        wanted = {k: str(v) if isinstance(v, Path) else v for k, v in wanted.items()}
        return Records(
            r for r in self if r["kind"] == kind and all(get(r, k) == v for k, v in wanted.items())
        )

    def one(self, kind, **fields):
        found = self.where(kind, **fields)
        assert len(found) == 1, f"{len(found)} of {kind} {fields} among {self.where(kind)[-8:]}"
        return found[0]

    def under(self, folder):
        return Records(r for r in self if (get(r, "file.path") or "").startswith(f"{folder}/"))

    def values(self, *fields):
        rows = [tuple(get(record, field) for field in fields) for record in self]
        return rows if len(fields) > 1 else [row[0] for row in rows]

    def result_of(self, record):
        """A gated call has a record of its own for a result other than ok."""
        later = self.where("result", ref=record["id"])
        return record.get("result") or (later[0]["result"] if later else "ok")


def titles(record):
    return [finding["title"] for finding in record.get("findings", [])]


class Tracer:
    """A collector that enrols the children of PROFILE/ under the test's own cgroup."""

    def __init__(self, warden, cgroups, **collector):
        self.warden, self.cgroups, self.work = warden, cgroups, warden.work
        self.collector = collector
        self.rules_file = warden.folder / "rules.yml"
        for profile in PROFILES:
            cgroups.make(profile)
        self.configure()
        self.start()

    def start(self):
        self.warden.serve("--no-default-rules")

    def configure(self, *rules):
        self.warden.rules(INERT, *rules).replace(self.rules_file)
        patterns = [
            {"cgroup": f"{self.cgroups.parent}/{p}/*", "profile": p, "labels": {"via": p}}
            for p in PROFILES
        ]
        self.warden.configure(
            {"rules": [str(self.rules_file)], "sandboxes": patterns, "collector": self.collector}
        )

    def use(self, *rules):
        self.configure(*rules)
        self.warden.cli("reload")

    def lenient(self, profile):
        """That profile, but no built-in check and no risk stops the sandbox."""
        rules = {"cut-command-line": "alert", "exec-mismatch": "alert"}
        return self.warden.rules({"extends": profile, "sensitivity": 0, "rules": rules})

    def records(self, sandbox, *flags):
        return Records(self.warden.events("--sandbox", sandbox, *flags))

    def run(self, *command, profile="observe", through=(), check=True):
        """The records of cgwarden run, which is itself started through a wrapper if given."""
        name = f"box-{uuid.uuid4().hex[:8]}"
        argv = self.warden.argv("run", "--name", name, "--profile", profile, "--", *command)
        return self.finish(self.warden.spawn([*through, *argv], cwd=self.work), name, check)

    def enter(self, *command, profile="observe"):
        """Starts a command in a new cgroup that a pattern matches."""
        name = f"box-{uuid.uuid4().hex[:8]}"
        folder = self.cgroups.make(f"{profile}/{name}")
        argv = self.cgroups.argv(folder, *command)
        process = self.warden.spawn(argv, cwd=self.work, stdin=subprocess.PIPE)
        process.name, process.cgroup = name, folder
        return process

    def entered(self, *command, profile="observe", check=True):
        process = self.enter(*command, profile=profile)
        return self.finish(process, process.name, check)

    def finish(self, process, name, check=True):
        output, errors = process.communicate(timeout=TIMEOUT)
        assert not check or process.returncode == 0, f"exit {process.returncode}: {errors}"
        records = self.records(name)
        records.output, records.status = output, process.returncode
        return records

    def count(self, *flags):
        """The number of records, without holding them."""
        self.warden.control("sync")
        events = self.warden.spawn(self.warden.argv("events", *flags, "--json"))
        lines = subprocess.run(["wc", "-l"], stdin=events.stdout, capture_output=True, check=True)
        assert events.wait(TIMEOUT) == 0
        return int(lines.stdout)

    def map_sizes(self):
        """The entries in each of the collector's hash maps, by name."""
        sizes = {}
        for info in Path(f"/proc/{self.warden.collector.pid}/fdinfo").iterdir():
            with contextlib.suppress(FileNotFoundError):
                if found := re.search(r"map_type:\t1\n.*map_id:\t(\d+)", info.read_text(), re.S):
                    name = bpftool("map", "show", "id", found[1])["name"]
                    sizes[name] = len(bpftool("map", "dump", "id", found[1]))
        assert {"enrolled", "members", "threads"} <= set(sizes)
        return sizes

    def heap_kib(self):
        status = Path(f"/proc/{self.warden.collector.pid}/status").read_text()
        return int(re.search(r"RssAnon:\s*(\d+)", status)[1])


def bpftool(*words):
    done = subprocess.run(["bpftool", "-j", *words], capture_output=True, text=True, check=True)
    return json_lines(done.stdout)[0]


@contextlib.contextmanager
def fresh_tracer(**collector):
    with contextlib.closing(Cgroups()) as cgroups, fresh_warden() as warden:
        yield Tracer(warden, cgroups, **collector)


def tracer_fixtures(**collector):
    """`shared, tracer = tracer_fixtures()`: a module's tests share the collector, not a folder."""

    @pytest.fixture(scope="module")
    def shared():
        with contextlib.closing(Cgroups()) as cgroups, warden_for(collector) as warden:
            yield Tracer(warden, cgroups, **collector)

    @pytest.fixture
    def tracer(shared):
        shared.work = shared.warden.work / uuid.uuid4().hex[:8]
        shared.work.mkdir()
        yield shared
        if shared.rules_file.read_text().count("\n---\n"):
            shared.use()

    return shared, tracer
