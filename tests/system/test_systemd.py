"""The package and its unit under a real systemd."""

import subprocess

import pytest
from harness import RELEASE, ROOT, released_binary
from host import Container, config_make, package_make, wait_for


def remover_start(host, denied, first=":"):
    """A container that tries to remove the file when DENIED.go is written to."""
    host.run(f"mkfifo {denied}.go")
    script = f"{first}; read go <{denied}.go; /bin/rm {denied}; echo $? >{denied}.status"
    return Container(host, "docker", f"/bin/sh -c '{script}'")


def removal_status(host, denied):
    return wait_for(lambda: host.run(f"cat {denied}.status", check=False).stdout, "the removal")


def test_a_docker_container_is_held_and_stays_gated_while_the_unit_is_stopped(host):
    host.configure("lsm")
    held, denied = host.file_make("held"), host.file_make("denied")
    container = remover_start(host, denied, first=f"/bin/rm {held}")
    request = host.request()
    assert request["event"]["gate"] == "lsm" and host.exists(held)
    assert request["sandbox"]["name"] == container.name
    host.run(f"cgwarden approve {request['id']}")
    wait_for(lambda: not host.exists(held), "the approved command")

    host.run(f"systemctl stop cgwarden; echo >{denied}.go")

    def is_stopped_or_done():
        states = host.run("ps -C sh -o state=", check=False).stdout
        return "T" in states or host.exists(f"{denied}.status")

    wait_for(is_stopped_or_done, "the denied command to wait for a collector")
    assert host.exists(denied) and not host.exists(f"{denied}.status")
    host.run("systemctl start cgwarden")
    assert removal_status(host, denied) == "126" and host.exists(denied)


@pytest.mark.full
def test_the_service_runs_as_the_packages_user(host):
    sink = {"type": "file", "path": "/var/log/cgwarden/all.jsonl"}
    host.configure("seccomp", exporters=[sink], console={"listen": 7466})
    host.run("cgwarden run -- /bin/echo seen-by-the-sink")
    search = f"grep -q seen-by-the-sink {sink['path']}"
    wait_for(lambda: host.run(search, check=False).returncode == 0, "a delivery")
    assert host.run("pgrep --count --euid cgwarden-service --full ' service '").stdout == "1"
    token = host.run("cgwarden token create ops").stdout
    host.run(
        f"busybox wget -qO- --header 'Authorization: Bearer {token}' "
        "http://127.0.0.1:7466/api/v1/sandboxes; cgwarden token revoke ops"
    )
    as_service = "cd /var/lib/cgwarden; runuser -u cgwarden-service -- sh -c"
    host.run(f"{as_service} 'cat journal/*.cgj' >/dev/null")
    for command in ("cat keys/journal.key", ">>journal/head", ">>/etc/cgwarden/cgwarden.yaml"):
        assert "Permission denied" in host.run(f"{as_service} '{command}'", check=False).stderr


@pytest.mark.full
def test_doctor_says_what_an_engine_lacks(host):
    def checks():
        return {row["check"]: row for row in host.json("doctor")}

    host.configure("seccomp")
    assert all(checks()[name]["ok"] for name in ("docker", "podman", "containers"))
    host.run("cd /etc; mv docker/daemon.json docker/aside; cp cgwarden/cgwarden.yaml aside")
    try:
        host.run("echo >/etc/cgwarden/cgwarden.yaml")
        lacking = checks()
    finally:
        host.run("cd /etc; mv docker/aside docker/daemon.json; mv aside cgwarden/cgwarden.yaml")
    assert '{"cgwarden": {"path": "/usr/bin/cgwarden-runc"}}' in lacking["docker"]["detail"]
    assert "cgwarden.io/watch" in lacking["containers"]["detail"]
    assert not lacking["docker"]["ok"] and not lacking["containers"]["ok"]


@pytest.mark.full
def test_a_plain_run_does_not_take_the_stopped_daemons_sandboxes(host):
    host.configure("seccomp")
    denied = host.file_make("denied")
    remover_start(host, denied)
    # Opening the pipe waits until the container's shell has started.
    host.run(f"exec 3>{denied}.go; systemctl stop cgwarden; echo >&3")
    assert host.run("cgwarden run -- /bin/true", check=False).returncode != 0
    host.run("systemctl start cgwarden")
    assert removal_status(host, denied) == "126" and host.exists(denied)


@pytest.mark.full
def test_a_reboot_waits_for_no_sandbox_and_a_container_comes_back_gated(host):
    """A boot is dear, so the machine goes down under one gate and comes up under the other."""
    host.configure("lsm")
    container = Container(host, "docker", options="--restart always")
    runs = []
    for name, script in (("held", "/bin/rm /work/held"), ("deaf", "echo >/work/deaf; sleep 1d")):
        command = f"cgwarden run --name {name} -- sh -c 'trap \"\" TERM HUP; {script}'"
        runs.append(host.run(f"cd /work; setsid {command} &>/dev/null & echo $!").stdout)
    host.request()
    wait_for(lambda: host.exists("/work/deaf"), "the second sandbox")
    before = {row["id"]: row["name"] for row in host.json("ps")}
    # Without their `run`, nothing but the collector knows these two.
    host.run(f"rm /work/deaf; kill -KILL {' '.join(runs)}")
    host.config_write(config_make("seccomp"))

    assert "timed out" not in host.guest.reboot()
    host.run("systemctl start cgwarden docker")
    (after,) = wait_for(lambda: host.json("ps"), "the container")
    assert after["gates"]["exec"] == "seccomp"
    assert after["name"] == container.name and after["id"] not in before
    records = [r for r in host.json("events --kind sandbox") if r["sandbox"]["id"] in before]
    killed = [r for r in records if r.get("reason") == "the machine is shutting down"]
    assert {record["sandbox"]["name"] for record in killed} == {"held", "deaf"}
    assert {r["sandbox"]["id"] for r in records if r["op"] == "end"} == set(before)
    container.assert_refuses()
    host.run("cgwarden verify")


@pytest.fixture(scope="module")
def released_package(tmp_path_factory):
    """Made by the release's own scripts, round the binary that is already built."""
    source = tmp_path_factory.mktemp("release")
    archive = subprocess.check_output(
        ["git", "-c", "safe.directory=*", "archive", RELEASE], cwd=ROOT
    )
    subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
    (source / "build").mkdir()
    (source / "build/cgwarden").symlink_to(released_binary())
    (source / "Makefile").write_text(
        "VERSION = 0.1.0\nBUILD = build\nall:\ninclude mk/install.mk\n"
    )
    return package_make(source)


@pytest.mark.full
@pytest.mark.parametrize("gate", ["seccomp", "lsm"])
def test_an_upgrade_from_the_last_release_keeps_a_container_held(host, released_package, gate):
    host.run("dpkg --purge cgwarden; rm -r /var/lib/cgwarden; userdel cgwarden-service")
    host.config_write(config_make(gate))
    host.install(released_package)
    try:
        container, held = Container(host, "docker"), host.file_make("held")
        removal = container.start_job(f"/bin/rm {held}")
        request = host.request()
    finally:
        host.install()
    assert host.request()["id"] == request["id"] and request["event"]["gate"] == gate
    sandbox = container.sandbox()
    assert sandbox["state"] == "paused" and host.is_frozen(sandbox) and host.exists(held)
    host.run(f"cgwarden approve {request['id']}")
    assert removal.wait() == 0, removal.output()
    assert not host.exists(held)
    container.assert_refuses()
    host.run("id cgwarden-service; cgwarden verify")


@pytest.mark.full
def test_the_package_is_not_purged_under_a_live_sandbox(host):
    """After the upgrade, so that its restart also shows that the old pins are not in the way."""
    host.configure("lsm")
    denied = host.file_make("denied")
    container = remover_start(host, denied)
    refused = host.run("dpkg --purge cgwarden", check=False)
    assert refused.returncode != 0 and container.name in refused.stderr
    host.run("systemctl stop cgwarden")
    assert "systemctl start cgwarden" in host.run("dpkg --purge cgwarden", check=False).stderr
    host.run("systemctl start cgwarden")
    container.assert_refuses()

    host.run(f"cgwarden unwatch {container.name}; dpkg --purge cgwarden")
    try:
        assert host.run("ls /sys/fs/bpf; pgrep cgwarden", check=False).stdout == ""
        assert host.exists("/var/lib/cgwarden/journal")
        host.run(f"echo >{denied}.go")
        assert removal_status(host, denied) == "0"
    finally:
        host.install()
