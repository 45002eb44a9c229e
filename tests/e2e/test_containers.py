"""Real runc containers on a busybox root, through the OCI hook and the runtime wrapper."""

import json
import shutil
import subprocess

import pytest
from harness import BINARY, ROOT, TIMEOUT, rule, wait_for
from sandboxes import WRAPPER, bundle_make, outcomes, rule_on, runc_argv

WATCH = "cgwarden.io/watch"
APPLETS = ["sh", "rm", "cat", "echo", "chmod", "mkdir", "true"]


@pytest.fixture(scope="module")
def host(module_warden):
    rules = [rule_on("exec", "/asked", "pause"), rule_on("write", "/guarded", "deny")]
    rules.append(rule("no-sh-c", "process_creation", {"CommandLine": "sh -c forbidden"}, "deny"))
    module_warden.configure(
        {
            "rules": [str(module_warden.rules(*rules))],
            "profiles": {"strict": {"extends": "production", "require_gates": True}},
            "sandboxes": [
                {"annotation": {"tier": "strict"}, "profile": "strict"},
                {"container": {"name": "agent-*", "label": {"team": "ml"}}},
                {"annotation": {WATCH: "true"}, "profile": "production", "labels": {"via": "oci"}},
            ],
        }
    )
    module_warden.daemon("--no-default-rules")
    return module_warden


class Container:
    def __init__(self, warden, cgroups):
        self.warden, self.name = warden, cgroups.parent[1:]
        self.bundle = warden.folder / f"bundle {self.name}"
        self.config = bundle_make(self.bundle, [], f"{cgroups.parent}/container")
        self.root = self.bundle / "rootfs"
        (self.root / "bin").mkdir()
        shutil.copy(shutil.which("busybox"), self.root / "bin")
        for applet in APPLETS:
            (self.root / "bin" / applet).symlink_to("/bin/busybox")
        for name in ("asked", "guarded"):
            (self.root / name).write_text("whole")

    def add_hook(self, **annotations):
        """As an engine does with the hooks.d file."""
        entry = json.loads((ROOT / "contrib/oci/cgwarden.json").read_text())
        hook = {
            **entry["hook"],
            "path": str(BINARY),
            "env": [f"CGWARDEN_STATE={self.warden.state}"],
        }
        self.config["hooks"] = {stage: [hook] for stage in entry["stages"]}
        self.config["annotations"] = annotations

    def start(self, script, runtime=WRAPPER):
        self.config["process"]["args"] = ["sh", "-c", script]
        (self.bundle / "config.json").write_text(json.dumps(self.config))
        return self.runtime(runtime, "run", "--bundle", self.bundle, self.name)

    def runtime(self, runtime, *args):
        return self.warden.spawn(runc_argv(self.warden, runtime, *args), stdin=subprocess.PIPE)

    def events(self, *flags):
        return [
            r for r in self.warden.events(*flags) if r.get("sandbox", {}).get("name") == self.name
        ]


@pytest.fixture
def container(host, cgroups):
    return Container(host, cgroups)


def test_the_wrapper_gates_a_container_from_its_first_exec(host, container):
    container.config["annotations"] = {"io.kubernetes.cri.image-name": "busybox:1"}
    process = container.start("echo x > /guarded || echo refused; /bin/rm /asked; echo $?")
    request, row = host.request(), host.sandbox(container.name)
    assert row["gates"] == dict.fromkeys(
        ["exec", "connect", "write", "delete", "signal"], "seccomp"
    )
    assert (row["profile"], row["labels"]) == ("production", {"via": "oci"})
    assert request["event"]["process"]["exe"] == "/bin/busybox"
    assert request["event"]["sandbox"]["container"] == {"id": container.name, "image": "busybox:1"}
    assert (container.root / "asked").exists()
    host.cli("approve", request["id"])
    assert outcomes(process) == ["refused", "0"]
    assert not (container.root / "asked").exists()
    assert (container.root / "guarded").read_text() == "whole"

    first = next(record for record in container.events() if "process" in record)
    assert (first["kind"], first["process"]["argv"][0], first["gate"]) == ("exec", "sh", "seccomp")
    wait_for(lambda: "end" in [r["op"] for r in container.events("--kind", "sandbox")], "its end")


def test_the_first_exec_can_be_refused(container):
    process = container.start("forbidden")
    assert "operation not permitted" in process.communicate(timeout=TIMEOUT)[1]
    assert process.returncode != 0


def test_a_process_that_joins_later_is_gated_too(host, container):
    process = container.start("echo ready; cat")
    assert process.stdout.readline() == "ready\n"
    script = "echo x > /guarded || echo refused"
    joined = container.runtime(WRAPPER, "exec", container.name, "sh", "-c", script)
    assert outcomes(joined) == ["refused"]
    assert outcomes(process) == []


def test_the_containers_own_profile_still_holds(container):
    """One that forbids by default, as Docker's does; it lacks mkdir, and chmod 777."""
    names = subprocess.check_output(
        ["cc", "-dM", "-E", "-include", "sys/syscall.h", "-"], input=b""
    )
    calls = {word[4:] for word in names.decode().split() if word.startswith("SYS_")}
    not_777 = [{"index": 1, "value": 0o777, "op": "SCMP_CMP_NE"}]
    container.config["linux"]["seccomp"] = {
        "defaultAction": "SCMP_ACT_ERRNO",
        "syscalls": [
            {"names": sorted(calls - {"mkdir", "mkdirat", "chmod"}), "action": "SCMP_ACT_ALLOW"},
            {"names": ["chmod"], "action": "SCMP_ACT_ALLOW", "args": not_777},
        ],
    }
    steps = ["cat /asked", "echo x > /new", "chmod 600 /new", "chmod 777 /new", "mkdir /folder"]
    script = "".join(f"{step} >> /log; echo $?; " for step in (*steps, "echo x > /guarded"))
    assert outcomes(container.start(script)) == ["0", "0", "0", "1", "1", "1"]
    assert [r.get("gate") for r in container.events("--kind", "change")] == ["seccomp", None]


def test_the_hook_alone_gives_the_cgroup_gate(host, container):
    container.add_hook(**{WATCH: "true"})
    process = container.start("echo ready; cat", "runc")
    assert process.stdout.readline() == "ready\n"
    assert host.sandbox(container.name)["gates"] == {"connect": "cgroup"}
    assert outcomes(process) == []
    assert container.events("--kind", "exec")[0]["process"]["argv"][:2] == ["sh", "-c"]


@pytest.mark.parametrize("runtime", ["runc", WRAPPER], ids=["hook", "wrapper"])
def test_a_container_that_no_entry_matches_is_left_alone(container, runtime):
    container.add_hook(**{WATCH: "false"})
    assert outcomes(container.start("echo x > /guarded; /bin/rm /asked; echo $?", runtime)) == ["0"]
    assert not container.events()


@pytest.mark.parametrize(
    "runtime, starts", [("runc", False), (WRAPPER, True)], ids=["hook", "wrapper"]
)
def test_require_gates(container, runtime, starts):
    container.add_hook(tier="strict")
    process = container.start("echo x > /ran", runtime)
    errors = process.communicate(timeout=TIMEOUT)[1]
    assert (container.root / "ran").exists() == starts
    assert ("require_gates" in errors) != starts


def test_without_a_collector_the_container_does_not_start(warden, cgroups):
    container = Container(warden, cgroups)
    process = container.start("echo x > /ran")
    assert "no collector" in process.communicate(timeout=TIMEOUT)[1]
    assert process.returncode == 1
    assert sorted(path.name for path in container.bundle.iterdir()) == ["config.json", "rootfs"]
    assert not (container.root / "ran").exists()


def test_preparing_keeps_every_value_and_can_be_repeated(host):
    process = {"args": ['a"1\\', "é-2"], "rlimits": [{"hard": 2**64 - 1, "soft": -1}]}
    config = {"ociVersion": "1.0.2", "process": process, "hooks": None, "linux": {"seccomp": None}}
    once = host.cli("oci-hook", "--prepare", input=json.dumps(config)).stdout
    assert json.loads(once)["process"] == process
    assert json.loads(host.cli("oci-hook", "--prepare", input=once).stdout) == json.loads(once)


@pytest.mark.parametrize("flags", [[], ["--prepare"]])
@pytest.mark.parametrize("text", ["", "{", "[]", '{"id": "x", "pid": "1"}', "[" * 100000], ids=len)
def test_bad_input_gets_one_line(host, flags, text):
    done = host.cli("oci-hook", *flags, input=text, check=False)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)


LONG_ID = "0123456789abcdef" * 4


def docker_prepare(host, folder, settings):
    """Prepares a container whose files lie as Docker's do. tests/system has the real Docker."""
    own = folder / "data root/containers" / LONG_ID
    own.mkdir(parents=True)
    (own / "config.v2.json").write_text(settings)
    mounts = [{"destination": "/etc/hostname", "source": str(own / "hostname")}]
    config = {"ociVersion": "1.0.2", "mounts": mounts, "annotations": {WATCH: "false"}}
    flags = ["--prepare", "--bundle", folder / LONG_ID]
    return host.cli("oci-hook", *flags, input=json.dumps(config), check=False)


@pytest.mark.parametrize(
    ("name", "labels", "chosen"),
    [
        ("/agent-1", {"team": "ml", "long": "x" * 100000}, True),
        ("/agent-1", {"team": "web"}, False),
        ("/agent-1", None, False),
        ("/other", {"team": "ml"}, False),
    ],
)
def test_a_docker_container_is_chosen_by_its_name_and_labels(host, tmp_path, name, labels, chosen):
    settings = {"Name": name, "Config": {"Image": "busybox", "Labels": labels}}
    prepared = json.loads(docker_prepare(host, tmp_path, json.dumps(settings)).stdout)
    assert ("linux" in prepared) == chosen


def test_a_container_whose_engine_cannot_be_understood_does_not_start(host, tmp_path):
    done = docker_prepare(host, tmp_path, '{"Name": ')
    assert (done.returncode, done.stdout) == (1, "")
    assert "config.v2.json" in done.stderr
