"""cgwarden as its Debian package installs it in the guest, and the engines beside it."""

import json
import shlex
import shutil
import subprocess
import time
import uuid

from guest import PATIENCE
from harness import CACHE, json_lines, rule

RULES = (
    rule(
        "ask-first", "process_creation", {"CommandLine|startswith": "/bin/rm /work/held"}, "pause"
    ),
    rule("never", "process_creation", {"CommandLine|startswith": "/bin/rm /work/denied"}, "deny"),
)
WATCHED = {"annotation": {"cgwarden.io/watch": "true"}, "profile": "standard"}
# The runtime is set up as docs/containers.md says. The rest is because there is no network.
DOCKER_SETTINGS = {
    "runtimes": {"cgwarden": {"path": "/usr/bin/cgwarden-runc"}},
    "bridge": "none",
    "iptables": False,
}
OVERRIDES = "/etc/systemd/system/cgwarden.service.d"
IMAGE = "localhost/tools:1"
PODMAN_5 = (
    "env CONTAINERS_HELPER_BINARY_DIR=/opt/podman5/bin /opt/podman5/bin/podman "
    "--root /var/lib/podman5 --runroot /run/podman5 --tmpdir /run/libpod5"
)
# For each way to start a container: the engine's command, and the options of its `run`.
ENGINES = {
    "docker": ("docker", "--runtime cgwarden"),
    "podman-crun": ("podman --runtime /usr/bin/cgwarden-crun", ""),
    "podman-runc": ("podman --runtime /usr/bin/cgwarden-runc", ""),
    # Debian's Podman has a bbolt database. This one has a storage of its own, with SQLite.
    "podman5": (f"{PODMAN_5} --runtime /usr/bin/cgwarden-runc", ""),
}


def wait_for(condition, what):
    """Polls slowly, because each look takes time from the guest's one processor."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.5)
    return value


def config_make(gate, sandboxes=(WATCHED,), **sections):
    return {"rules": ["rules"], "sandboxes": sandboxes, "collector": {"gate": gate}, **sections}


def conda_fetch(name, *packages):
    """Installs programs that Debian 12 lacks into the test cache, and returns their prefix."""
    prefix = CACHE / name
    if not (prefix / "complete").exists():
        assert shutil.which("micromamba"), f"install micromamba: it fetches {name} for this test"
        create = ["micromamba", "create", "--quiet", "--yes", "--channel", "conda-forge"]
        subprocess.run([*create, "--prefix", prefix, *packages], check=True)
        (prefix / "complete").touch()
    return prefix


def package_make(source, target="deb"):
    """Packages the binary that is built in that source tree, and returns the package's bytes."""
    done = subprocess.run(["make", "-s", "-C", source, target], text=True, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return (source / done.stdout.split()[-1]).read_bytes()


class Job:
    """A command that runs in the guest's background, apart from the shell of the tests."""

    def __init__(self, guest, command):
        self.guest, self.file = guest, f"/run/job-{uuid.uuid4().hex[:8]}"
        script = f"{command} >{self.file}.out 2>&1; echo $? >{self.file}"
        guest.run(f"setsid bash -c {shlex.quote(script)} &>/dev/null &")

    def status(self):
        """Its exit status as text, which is empty while it runs."""
        return self.guest.run(f'echo "$(<{self.file})"', check=False).stdout

    def output(self):
        return self.guest.run(f'echo "$(<{self.file}.out)"', check=False).stdout

    def wait(self):
        return int(wait_for(self.status, "a job to end"))


class Container:
    """One that shares the guest's /work. It idles unless it is given a command."""

    def __init__(self, host, engine, command="/bin/sleep 1d", options=""):
        self.host, self.name = host, f"box-{uuid.uuid4().hex[:6]}"
        self.engine, runtime = ENGINES[engine]
        host.image_import(self.engine.partition(" --runtime")[0])
        host.containers.append(self)
        self.id = host.run(
            f"{self.engine} run --detach {runtime} {options} --name {self.name} --network none "
            f"--stop-signal KILL --volume /work:/work {IMAGE} {command}"
        ).stdout

    def do(self, verb, *rest, check=True):
        return self.host.run(f"{self.engine} {verb} {self.name} {' '.join(rest)}", check=check)

    def start_job(self, command):
        return Job(self.host.guest, f"{self.engine} exec {self.name} {command}")

    def assert_refuses(self):
        denied = self.host.file_make("denied")
        done = self.do("exec", "/bin/rm", denied, check=False)
        assert "not permitted" in done.stdout + done.stderr and self.host.exists(denied)

    def sandbox(self):
        (row,) = [row for row in self.host.json("ps") if row["cgroup"].count(self.id)]
        return row


class Host:
    def __init__(self, guest, package):
        self.guest, self.run, self.package = guest, guest.run, package
        self.containers, self.images, self.config = [], set(), None
        self.run(f"mkdir -p /etc/docker /work {OVERRIDES}; chmod 777 /work")
        # On a busy machine the emulator can stand still for longer than the unit would wait.
        patient = "[Service]\nTimeoutStartSec=1h\nWatchdogSec=1h\n"
        guest.put(f"{OVERRIDES}/patient.conf", patient)
        guest.put("/etc/docker/daemon.json", json.dumps(DOCKER_SETTINGS))

    def install(self, package=None):
        """Installs or upgrades. A configuration is written first, which saves a restart."""
        if not self.config or not self.exists("/etc/cgwarden/cgwarden.yaml"):
            self.config_write(config_make("lsm"))
        self.guest.put("/root/cgwarden.deb", package or self.package)
        self.run("dpkg --install --force-confold /root/cgwarden.deb")

    def config_write(self, config):
        self.config = config
        self.run("mkdir -p /etc/cgwarden/rules")
        self.guest.put("/etc/cgwarden/rules/tests.yml", "\n---\n".join(map(json.dumps, RULES)))
        self.guest.put("/etc/cgwarden/cgwarden.yaml", json.dumps(config))

    def configure(self, *args, **sections):
        if self.config != config_make(*args, **sections):
            self.config_write(config_make(*args, **sections))
            self.run("systemctl restart cgwarden")

    def image_import(self, engine):
        if engine == "docker":
            self.run("systemctl start docker")
        if engine not in self.images:
            self.images.add(engine)
            self.run(f"""cd $(mktemp -d); mkdir bin; cp /bin/busybox bin
                for applet in sh rm sleep; do ln bin/busybox bin/$applet; done
                tar -c bin | {engine} import - {IMAGE}""")

    def podman_5_install(self):
        """Debian 12's libseccomp is too old for it, and it does not start without netavark."""
        prefix = conda_fetch("podman-5.8", "--no-deps", "podman=5.8.2", "libseccomp", "netavark")
        self.run("mkdir -p /opt/podman5/{bin,lib}")
        for path in (prefix / "bin/podman", *prefix.glob("lib*/podman/netavark")):
            self.guest.put(f"/opt/podman5/bin/{path.name}", path.read_bytes())
        library = "lib/libseccomp.so.2"
        self.guest.put(f"/opt/podman5/{library}", (prefix / library).read_bytes())
        self.run("chmod +x /opt/podman5/bin/*")

    def json(self, command):
        return json_lines(self.run(f"cgwarden {command} --json").stdout)

    def request(self):
        """Waits for an open request, and returns it."""
        (request,) = wait_for(lambda: self.json("pending"), "a request")
        return request

    def file_make(self, kind):
        """A file whose removal by /bin/rm is `held` or `denied`, as kind says."""
        path = f"/work/{kind}-{uuid.uuid4().hex[:6]}"
        self.guest.put(path, "whole")
        return path

    def exists(self, path):
        return self.run(f"test -e {path}", check=False).returncode == 0

    def is_frozen(self, sandbox):
        return "frozen 1" in self.run(f"cat /sys/fs/cgroup{sandbox['cgroup']}/cgroup.events").stdout

    def clean_up(self):
        self.run("systemctl start cgwarden")
        for row in self.json("ps"):
            self.run(f"cgwarden kill {row['id']}", check=False)
        while self.containers:
            self.containers.pop().do("rm --force", check=False)
