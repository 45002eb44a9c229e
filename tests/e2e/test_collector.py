"""The collector as its operator meets it: commands, enrolment, configuration and its helpers."""

import json
import os
import signal
import socket
import subprocess

import pytest
from harness import BINARY, cgroup_mount, is_frozen, rule, wait_for

HOLD_TRUE = rule("hold-true", "process_creation", {"Image|endswith": "/true"}, "pause")


def one_line(done, status=1):
    assert done.returncode == status, done.stderr
    assert done.stderr.count("\n") == 1, done.stderr
    return done.stderr


def test_every_command_has_help_with_an_example():
    overview = subprocess.run([BINARY, "--help"], capture_output=True, text=True, check=True).stdout
    rows = [line for line in overview.split("Example:")[0].splitlines() if line.startswith("  ")]
    names = [row[2:16].strip() for row in rows]
    assert {"run", "approve", "rules check", "oci-hook", "token create"} <= set(names)
    for name in names:
        shown = subprocess.check_output([BINARY, *name.split(), "--help"], text=True)
        assert f"cgwarden {name}" in shown.split("Example:")[1], name


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["aprove"], 'did you mean "approve"'),
        (["ps", "--jsno"], 'did you mean "--json"'),
        (["ps", "extra"], "unexpected argument"),
        (["approve"], "needs ID"),
        (["approve", "1", "--scope", "dri"], 'did you mean "dir"'),
        (["approve", "1", "--for", "soon"], "duration"),
        (["approve", "1", "--reason"], "needs a value"),
        (["set", "x", "--label", "bare"], "KEY=VALUE"),
        (["annotate", "1", "maybe"], "true or false"),
    ],
)
def test_wrong_usage(warden, args, said):
    assert said in one_line(warden.cli(*args, check=False), 2)


def test_one_collector_a_folder(warden):
    assert "no collector is running" in one_line(warden.cli("ps", check=False))
    warden.daemon()
    assert "already running" in one_line(warden.cli("daemon", check=False))
    assert "no live sandbox" in one_line(warden.cli("suspend", "nothing", check=False))
    assert warden.cli("approve", "12345", check=False).returncode == 1
    warden.stop()
    assert not warden.helpers()
    assert not (warden.state / "control.sock").exists()


@pytest.mark.parametrize("by", ["run", pytest.param("pattern", marks=pytest.mark.full)])
def test_an_idle_collector_costs_system_calls_nothing_and_misses_none_later(warden, cgroups, by):
    def traces_calls():
        folder = f"/proc/{warden.collector.pid}/fdinfo"
        return subprocess.run(["grep", "-rqs", "tp_name:.sys_exit", folder]).returncode == 0

    warden.daemon()
    assert traces_calls()
    wait_for(lambda: not traces_calls(), "the program to be detached")
    command = ["cat", "/etc/passwd"]
    if by == "run":
        warden.run(*command)
    else:
        warden.configure({"sandboxes": [{"cgroup": f"{cgroups.parent}/*"}]})
        warden.cli("reload")
        subprocess.run(
            cgroups.argv(cgroups.make("late"), *command), capture_output=True, check=True
        )
    assert warden.events("--kind", "open", "--where", "file.path=/etc/passwd")


def test_a_state_folder_longer_than_a_socket_address(warden):
    warden.state = warden.folder / ("long" * 40)
    warden.env["CGWARDEN_STATE"] = str(warden.state)
    assert warden.run("echo", "fits").stdout == "fits\n"


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ("exporter: []\n", ':1: unknown key "exporter" (did you mean "exporters"?)'),
        ("\nsandboxes:\n- {cgroup: /a/*, profile: standrd}\n", ':3: unknown profile "standrd"'),
        ("sandboxes:\n- {profile: dev}\n", ':2: give either "cgroup" or "annotation"'),
        ("sandboxes:\n- {cgroup: /}\n", ":2: the root cgroup"),
        ("collector: {ring_size: 3MB}\n", ":1: ring_size: expected a power of two"),
        ("hooks: {on_pause: [/no/such/hook]}\n", ":1: cannot run the hook"),
    ],
)
def test_a_mistake_in_the_configuration_names_its_line(warden, config, said):
    warden.configure(config)
    assert said in one_line(warden.cli("daemon", check=False))
    assert not os.path.ismount(warden.state / "bpf")


def test_enrolments_that_are_refused(warden, cgroups):
    own, inner = cgroups.make("own"), cgroups.make("outer/inner")
    warden.daemon()
    (own / "cgroup.procs").write_text(str(warden.collector.pid))
    warden.cli("watch", inner, "--name", "inner")
    for cgroup, said in [
        (cgroup_mount(), "root cgroup"),
        ("/", "root cgroup"),
        (own, "holds the collector"),
        (inner, "overlaps"),
        (inner.parent, "overlaps"),
        (cgroups.make("outer/inner/deeper"), "overlaps"),
        (cgroups.folder / "absent", "not a cgroup"),
    ]:
        assert said in one_line(warden.cli("watch", cgroup, check=False))
    assert [row["name"] for row in warden.json("ps")] == ["inner"]
    warden.cli("unwatch", "inner")
    warden.stop()


def test_watch_suspend_set_and_unwatch(warden, cgroups):
    folder = cgroups.make("job")
    warden.daemon()
    warden.spawn(cgroups.argv(folder, "sleep", "600"))
    wait_for((folder / "cgroup.procs").read_text, "the job")
    [row] = warden.json("watch", f"{cgroups.parent}/job", "--label", "a=1", "--label", "b=2")
    assert (row["name"], row["profile"], row["state"]) == ("job", "standard", "running")
    assert row["gates"]["connect"] in ("cgroup", "lsm")
    assert row["warnings"] == ["host_root", "writable_cgroupfs"]

    [row] = warden.json("set", row["id"], "--profile", "observe", "--label", "a=", "--label", "c=3")
    assert (row["labels"], row["gates"]) == ({"b": "2", "c": "3"}, {})
    warden.cli("suspend", "job", "--reason", "a look")
    wait_for(lambda: is_frozen(folder), "the freeze")
    assert "suspended" in warden.cli("ps").stdout
    warden.cli("unwatch", "job")
    assert not is_frozen(folder)
    told = [(r["op"], r.get("reason")) for r in warden.events("--kind", "sandbox")]
    assert [op for op, _ in told] == ["start", "set", "suspend", "state", "end"]
    assert ("suspend", "a look") in told
    assert not os.path.ismount(warden.state / "bpf")


def test_what_starts_after_a_kill_in_a_selected_cgroup_is_a_new_sandbox(warden, cgroups):
    warden.configure({"sandboxes": [{"cgroup": f"{cgroups.parent}/*"}]})
    folder = cgroups.make("unit")
    warden.daemon()
    job = warden.spawn(cgroups.argv(folder, "sleep", "600"))
    first = warden.sandbox("unit")["id"]
    wait_for(lambda: warden.events("--kind", "exec"), "the job")
    warden.cli("kill", "unit")
    assert job.wait() == -signal.SIGKILL
    wait_for(lambda: warden.sandbox("unit")["id"] != first, "the next sandbox")
    subprocess.run(cgroups.argv(folder, "/bin/true"), check=True)
    assert warden.events("--kind", "exec")[-1]["sandbox"]["id"] == warden.sandbox("unit")["id"]


def test_pending_says_what_why_and_what_led_up_to_it(warden):
    warden.daemon("--rules", warden.rules(HOLD_TRUE))
    job = warden.start("sh", "-c", "ls >/dev/null; /bin/true '\033[2J'", flags=["--name", "job"])
    request = warden.request()
    assert request["recent"][-1]["process"]["argv"] == ["ls"]
    shown = warden.cli("pending").stdout
    assert request["id"] in shown and "hold-true" in shown
    assert "\\x1b[2J" in shown and "\033" not in shown
    warden.cli("approve", request["event"]["seq"])
    assert job.wait() == 0
    assert "already" in one_line(warden.cli("deny", request["id"], check=False))


def test_usage_adds_up(warden):
    warden.configure({"collector": {"usage_interval": "100ms"}})
    script = """
import socket, time
ballast = b"x" * 50_000_000
server = socket.create_server(("127.0.0.1", 0))
client = socket.create_connection(server.getsockname())
other, _ = server.accept()
for _ in range(100):
    client.sendall(b"x" * 10_000)
    other.recv(10_000, socket.MSG_WAITALL)
while time.process_time() < 0.7:
    pass
"""
    warden.run("/usr/bin/python3", "-c", script)
    usage = [record["usage"] for record in warden.events("--kind", "usage")]
    assert 700 <= sum(u["cpu_ms"] for u in usage) < 1500
    assert 1_000_000 <= sum(u["sent_bytes"] for u in usage) < 1_200_000
    assert 1_000_000 <= sum(u["received_bytes"] for u in usage) < 1_200_000
    assert max(u["memory_bytes"] for u in usage) > 50_000_000
    assert max(u["tasks"] for u in usage) == 1


def test_the_service_manager_hears_of_readiness_and_liveness(warden):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        warden.env["NOTIFY_SOCKET"] = str(warden.folder / "notify")
        manager.bind(warden.env["NOTIFY_SOCKET"])
        manager.settimeout(60)
        warden.daemon()
        assert [manager.recv(64), manager.recv(64)] == [b"READY=1", b"WATCHDOG=1"]


def test_nonsense_on_the_control_socket_is_answered(warden):
    warden.daemon()
    with socket.socket(socket.AF_UNIX) as control:
        control.connect(str(warden.state / "control.sock"))
        lines = [b"\xff{", b"[]", b'{"op":"pss"}', b'{"op":"keep"}', b'{"op":"create","pid":1}']
        control.sendall(b"\n".join([*lines, b'{"op":"status"}\n']))
        replies = control.makefile("rb")
        assert [json.loads(replies.readline())["ok"] for _ in range(6)] == [False] * 5 + [True]


def test_doctor(warden):
    checks = {check["check"]: check for check in warden.json("doctor")}
    assert all(checks[name]["ok"] for name in ("root", "btf", "cgroup_v2", "gate_exec"))
    assert not checks["collector"]["ok"]
    warden.configure("jornal: {}\n")
    done = warden.cli("doctor", check=False)
    assert done.returncode == 1
    assert 'did you mean "journal"' in done.stdout


def test_an_egress_list_allows_the_resolver_that_the_sandbox_started_with(warden, cgroups):
    profile = {"allow": {"egress": [], "loopback": False, "otherwise": "deny"}}
    selector = {"cgroup": f"{cgroups.parent}/*", "profile": "closed"}
    warden.configure({"profiles": {"closed": profile}, "sandboxes": [selector]})
    warden.daemon()
    (warden.work / "resolv.conf").write_text("nameserver 127.0.0.11\n")
    script = """
import socket
def reach(address):
    return socket.socket(socket.AF_INET, socket.SOCK_DGRAM).connect_ex((address, 53))
print(reach("127.0.0.11"))
open("/etc/resolv.conf", "w").write("nameserver 127.0.0.12")
print(reach("127.0.0.12"))
"""
    own_resolver = 'mount --bind resolv.conf /etc/resolv.conf && exec "$@"'
    inside = cgroups.argv(cgroups.make("box"), "/usr/bin/python3", "-c", script)
    job = warden.spawn(["unshare", "-m", "sh", "-c", own_resolver, "sh", *inside])
    assert job.communicate(timeout=60)[0].split() == ["0", "1"]


def test_rules_check_names_a_rule_that_a_profile_lets_defeat_the_kernels_filter(warden):
    slow = rule("by-program", "file_event", {"Program": "sed"})
    quick = rule("by-path", "file_event", {"TargetFilename|endswith": ".pem"}, "deny")
    flags = ["--rules", warden.rules(slow, quick)]
    assert len(warden.json("rules", "check", *flags)) == 1
    named, _ = warden.json("rules", "check", "--leases", *flags)
    assert "rule by-program may match any open for writing" in named["note"]
    warden.configure({"profiles": {"strict": {"rules": {"by-program": "pause"}}}})
    named, _ = warden.json("rules", "check", *flags)
    assert "profile strict, rule by-program makes every open for writing wait" in named["note"]
