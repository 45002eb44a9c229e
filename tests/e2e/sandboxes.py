"""The ways into a sandbox, behind one interface, so that every gate faces the same tests.

CGWARDEN_TEST_WAYS lists those that the `sandbox` fixture goes through, separated by commas.
"""

import contextlib
import json
import os
import subprocess
import uuid
from pathlib import Path

import pytest
from conftest import warden_for
from harness import (
    BINARY,
    ROOT,
    TIMEOUT,
    Cgroups,
    Listener,
    cgroup_mount,
    cgroup_path,
    is_frozen,
    program,
    rule,
    scaled,
    wait_for,
)

WAY_NAMES = os.environ.get("CGWARDEN_TEST_WAYS", "run").split(",")
CLASSES = ["exec", "connect", "write", "delete", "read"]
PROGRAMS = ROOT / "tests/programs"
PYTHON = ["/usr/bin/python3", "-SBu"]
LANGUAGES = ["sh", "python", "node", "c"]
WRAPPER = ROOT / "contrib/oci/cgwarden-runc"
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
AFTER_A_LINE = ["sh", "-c", 'read -r _ && exec "$@"', "sh"]


def attempt(language, gate_class, *rounds):
    """The command line of tests/programs/attempt in one language."""
    if language == "c":
        return [program("attempt"), gate_class, *rounds]
    shell = "bash" if gate_class == "connect" else "sh"
    interpreter = {"sh": [shell], "python": PYTHON, "node": ["node"]}[language]
    suffix = {"sh": "sh", "python": "py", "node": "js"}[language]
    return [*interpreter, PROGRAMS / f"attempt.{suffix}", gate_class, *rounds]


def rule_on(gate_class, target, action, **extra):
    """A rule on what attempt does to target, which may end in a star."""
    category, selection = {
        "exec": (
            "process_creation",
            {"Image|endswith": "/rm", "CommandLine|endswith": str(target)},
        ),
        "connect": ("network_connection", {"DestinationPort": target}),
        "write": ("file_event", {"TargetFilename": str(target)}),
        "delete": ("file_delete", {"TargetFilename": str(target)}),
        "read": ("file_access", {"TargetFilename": str(target)}),
    }[gate_class]
    return rule(f"{action}-{gate_class}", category, selection, action, **extra)


def runc_argv(warden, runtime, *args):
    """runc sees only cgroup v2, so that it leaves nothing in any v1 hierarchy."""
    script = 'mount --bind "$0" /sys/fs/cgroup && exec "$@"'
    settings = ["env", f"CGWARDEN={BINARY}", runtime, "--root", warden.folder / "runc"]
    return ["unshare", "--mount", "sh", "-c", script, cgroup_mount(), *settings, *args]


def bundle_make(folder, argv, cgroup, cwd="/", shared=()):
    """A bundle whose root is empty but for the host folders in shared."""
    (folder / "rootfs").mkdir(parents=True)
    binds = [{"destination": str(p), "source": str(p), "options": ["rbind"]} for p in shared]
    config = {
        "ociVersion": "1.0.2",
        "root": {"path": "rootfs"},
        "process": {
            "args": [str(word) for word in argv],
            "cwd": str(cwd),
            "env": [f"PATH={PATH}"],
            "user": {"uid": 0, "gid": 0},
        },
        "mounts": [
            {"destination": "/proc", "type": "proc", "source": "proc"},
            {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
            *binds,
        ],
        "linux": {"cgroupsPath": cgroup, "namespaces": [{"type": "pid"}, {"type": "mount"}]},
    }
    (folder / "config.json").write_text(json.dumps(config))
    return config


class Way:
    """Starts commands in sandboxes, on a collector that has only the rules that it is given."""

    config = {}

    def __init__(self, warden, cgroups):
        self.warden, self.cgroups = warden, cgroups
        self.rules_file = warden.folder / "rules.yml"
        self.started = []
        self.work = warden.work
        self.write_settings([], {})
        warden.serve("--no-default-rules")

    def write_settings(self, rules, profile):
        inert = rule("inert", "process_creation", {"Image": "/no/such/program"})
        self.rules_file.write_text("\n---\n".join(json.dumps(r) for r in (inert, *rules)))
        # A snapshot freezes a sandbox for a moment, which a test would take for a rule's doing.
        usual = {"extends": "standard", "gate": CLASSES, "snapshots": {"enabled": False}}
        profile = usual | profile
        settings = {"rules": [str(self.rules_file)], "profiles": {"tested": profile}}
        self.warden.configure({**settings, **self.config})

    def use(self, *rules, **profile):
        """Sets the rules, and the profile of later sandboxes. By default it gates every class."""
        self.write_settings(rules, profile)
        self.warden.cli("reload")

    def start(self, *argv):
        """Returns a Popen with the sandbox's name, its gates and the folder of its cgroup."""
        name = f"box-{uuid.uuid4().hex[:8]}"
        process = self.launch(name, [*AFTER_A_LINE, *map(str, argv)])
        row = self.warden.sandbox(name)
        process.name, process.id, process.gates = name, row["id"], row["gates"]
        process.cgroup = cgroup_path(row["cgroup"])
        self.started.append(process)
        process.stdin.write("\n")
        process.stdin.flush()
        return process

    def spawn(self, argv):
        # Nobody reads the lines about 500 refusals as they come, so a pipe would fill.
        with (self.warden.folder / "stderr").open("a") as errors:
            return self.warden.spawn(argv, stdin=subprocess.PIPE, stderr=errors, cwd=self.work)

    def watch(self, name):
        procs = self.cgroups.folder / name / "cgroup.procs"

        def waiting():
            with contextlib.suppress(OSError):
                pids = procs.read_text().split()
                return any(
                    b"read -r _" in Path(f"/proc/{p}/cmdline").read_bytes()[:20] for p in pids
                )

        wait_for(waiting, "the workload to start")
        self.warden.cli("watch", procs.parent, "--name", name, "--profile", "tested")

    def container(self, name, argv, runtime):
        folder = self.warden.folder / name
        system = [p for p in map(Path, ("/usr", "/bin", "/lib", "/lib64", "/etc")) if p.exists()]
        shared = [*(p for p in system if not p.is_symlink()), ROOT, self.work]
        bundle_make(folder, argv, f"{self.cgroups.parent}/{name}", self.work, shared)
        for link in filter(Path.is_symlink, system):
            (folder / "rootfs" / link.name).symlink_to(link.readlink())
        return self.spawn(runc_argv(self.warden, runtime, "run", "--bundle", folder, name))

    def request(self, process):
        """Waits until the sandbox has an open request."""

        def requests():
            assert process.poll() is None, f"it ended unasked: {process.stdout.read()}"
            return self.warden.control("pending", sandbox=process.id)["requests"]

        return wait_for(requests, "a request")[0]

    def events(self, process, *flags):
        return self.warden.events("--sandbox", process.id, *flags)

    def reset(self):
        for process in self.started:
            self.warden.control("kill", sandbox=process.id)
            process.wait(TIMEOUT)
            self.warden.control("unwatch", sandbox=process.id)
        self.started.clear()
        self.work = self.warden.work / uuid.uuid4().hex[:8]
        self.work.mkdir()


class Run(Way):
    def launch(self, name, argv):
        return self.spawn(
            self.warden.argv("run", "--name", name, "--profile", "tested", "--", *argv)
        )


class RunWithSeccomp(Run):
    """Also where the kernel has a better gate."""

    config = {"collector": {"gate": "seccomp"}}


class Watched(Way):
    """A cgroup whose process is older than its enrolment."""

    def launch(self, name, argv):
        process = self.spawn(self.cgroups.argv(self.cgroups.make(name), *argv))
        self.watch(name)
        return process


class WatchedWithoutLsm(Watched):
    config = RunWithSeccomp.config


class Runc(Way):
    """A container that knows nothing of cgwarden."""

    def launch(self, name, argv):
        process = self.container(name, argv, "runc")
        self.watch(name)
        return process


class RuncWithWrapper(Way):
    config = {"sandboxes": [{"annotation": {"cgwarden.io/watch": "true"}, "profile": "tested"}]}

    def launch(self, name, argv):
        return self.container(name, argv, WRAPPER)


WAYS = {
    "run": Run,
    "seccomp": RunWithSeccomp,
    "watched": Watched,
    "watched-without-lsm": WatchedWithoutLsm,
    "runc": Runc,
    "wrapper": RuncWithWrapper,
}


def outcomes(process):
    """Ends its input, and returns its lines once it has exited well."""
    output, _ = process.communicate(timeout=TIMEOUT)
    assert process.returncode == 0, output
    return output.splitlines()


def sandbox_fixtures(*names):
    """`way, sandbox = sandbox_fixtures("run")`: a module's tests share a collector for each way."""

    @pytest.fixture(scope="module", params=names)
    def way(request):
        kind = WAYS[request.param]
        settings = kind.config.get("collector", {})
        with contextlib.closing(Cgroups()) as cgroups, warden_for(settings) as warden:
            yield kind(warden, cgroups)

    @pytest.fixture
    def sandbox(way):
        way.reset()
        yield way
        way.reset()

    return way, sandbox


def check_refused_and_approved(sandbox, language, gate_class, listener):
    """Hundreds of refused calls have no effect, and then an approved one has. Returns the gate."""
    tries = scaled(500)
    with contextlib.closing(Listener()) as other:
        refused, asked = sandbox.work / "refused", sandbox.work / "asked"
        refused.write_text("whole")
        asked.write_text("whole")
        targets = (other.port, listener.port) if gate_class == "connect" else (refused, asked)
        sandbox.use(
            rule_on(gate_class, targets[0], "deny"), rule_on(gate_class, targets[1], "pause")
        )
        process = sandbox.start(*attempt(language, gate_class, tries, targets[0], 1, targets[1]))

        request = sandbox.request(process)
        wait_for(lambda: is_frozen(process.cgroup), "the freeze")
        assert (asked.read_text(), listener.accepted) == ("whole", 0)
        assert request["event"]["gate"] == process.gates[gate_class]
        sandbox.warden.cli("approve", request["id"])

        assert outcomes(process) == ["EPERM"] * tries + ["ok"]
        assert (refused.read_text(), other.accepted) == ("whole", 0)
    if gate_class == "connect":
        wait_for(lambda: listener.accepted == 1, "the approved connection")
    after = asked.read_text() if asked.exists() else None
    assert after == {"exec": None, "delete": None, "write": "changed"}.get(gate_class, "whole")
    actions = [record["action"] for record in sandbox.events(process, "--findings")]
    assert (actions.count("deny"), actions.count("pause")) == (tries, 1)
    return process.gates[gate_class]
