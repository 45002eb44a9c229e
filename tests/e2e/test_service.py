"""The service, which runs the exporters and the console, as a user of its own."""

import contextlib
import os
import pwd
import signal
import socket
import ssl
import subprocess
from pathlib import Path

import pytest
from console_client import Api, Site
from harness import ROOT, TIMEOUT, free_port, json_lines, released_binary, wait_for
from receivers import Receiver

FILE_SINK = {"type": "file", "name": "file", "path": "out.jsonl"}
FAST = {"heartbeat": "100ms"}


def status_of(pid):
    rows = (line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return {key: value.split() for key, value in rows}


def service_child(parent):
    for children in Path(f"/proc/{parent}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            for pid in children.read_text().split():
                if b"\0service\0" in Path(f"/proc/{pid}/cmdline").read_bytes():
                    return int(pid)
    return None


def records_in(path):
    return json_lines(path.read_text().rpartition("\n")[0]) if path.exists() else []


def certificates_make(folder):
    folder.mkdir(mode=0o700, exist_ok=True)
    subprocess.run([ROOT / "tests/servers/certificates", folder], check=True)
    return folder


@pytest.fixture(scope="module")
def site(module_warden):
    sink = module_warden.folder / "out.jsonl"
    made = Site(module_warden, exporters=[FILE_SINK], collector=FAST)
    made.sink = sink
    wait_for((module_warden.state / "exporters/file.cursor").exists, "a cursor")
    return made


def test_the_service_is_not_root_and_no_thread_has_a_capability(site):
    service = service_child(site.warden.collector.pid)
    status = status_of(service)
    assert "0" not in status["Uid"] + status["Gid"] + status["Groups"]
    threads = [int(task.name) for task in Path(f"/proc/{service}/task").iterdir()]
    assert len(threads) > 2
    for pid in (*threads, service_child(service)):
        with contextlib.suppress(FileNotFoundError):
            status = status_of(pid)
            assert {int(status[name][0], 16) for name in ("CapPrm", "CapBnd")} == {0}
            assert status["NoNewPrivs"] == ["1"]


def test_it_says_which_user_it_has(site):
    uid = int(status_of(service_child(site.warden.collector.pid))["Uid"][0])
    checks = {row["check"]: row for row in site.warden.json("doctor", check=False)}
    assert f"uid {uid}" in checks["service_user"]["detail"]
    try:
        assert pwd.getpwuid(uid).pw_name == "cgwarden-service"
    except KeyError:
        assert f"run as the unassigned uid {uid}" in site.warden.log.read_text()


@pytest.mark.parametrize(
    ("command", "allowed"),
    [
        ("cat state/journal/*.cgj state/journal/head", True),
        ("echo >state/exporters/probe && rm state/exporters/probe", True),
        ("cat state/keys/journal.key", False),
        ("cat state/tokens.json", False),
        ("true >>$(ls state/journal/*.cgj | tail -n 1)", False),
        ("true >>state/journal/head", False),
        ("true >state/journal/new", False),
        ("mv state/journal/head state/exporters", False),
        ("chmod o+r state/journal/head", False),
        ("mv state/journal state/other", False),
        ("true >state/new", False),
        ("true >>cgwarden.yaml", False),
        ("true >>out.jsonl", False),
    ],
)
def test_what_the_services_user_may_do(site, command, allowed):
    if "tokens" in command:
        site.user("somebody", "viewer")
    status = status_of(service_child(site.warden.collector.pid))
    done = subprocess.run(
        ["sh", "-c", command],
        cwd=site.warden.folder,
        env={"PATH": os.defpath},
        user=int(status["Uid"][0]),
        group=int(status["Gid"][0]),
        extra_groups=[int(gid) for gid in status["Groups"]],
        capture_output=True,
    )
    assert (done.returncode == 0) == allowed, done.stderr
    assert allowed or b"Permission denied" in done.stderr or b"not permitted" in done.stderr


def test_other_users_still_cannot_read_the_journal_or_the_cursors(site):
    for folder in ("journal", "exporters"):
        path = site.warden.state / folder
        done = subprocess.run(
            ["ls", path], user=65534, group=65534, extra_groups=[], capture_output=True
        )
        assert path.is_dir() and done.returncode != 0


def test_it_passes_on_an_answer_and_sees_a_token_revoked(site):
    approver = site.user("on-call", "approver")
    child, request, made = site.hold()
    assert approver.post(f"requests/{request['id']}/approve", {}).status == 200
    assert child.wait(TIMEOUT) == 0 and made.exists()
    site.warden.cli("token", "revoke", "on-call")
    assert approver.call("GET", "sandboxes").status == 401


@pytest.mark.parametrize("victim", ["service", "broker"])
def test_it_comes_back_when_either_process_dies(site, victim):
    service = service_child(site.warden.collector.pid)
    pids = {"service": service, "broker": service_child(service)}
    os.kill(pids[victim], signal.SIGKILL)
    wait_for(lambda: not set(pids.values()) & set(site.warden.helpers()), "both to end")
    seen = len(records_in(site.sink))
    wait_for(lambda: len(records_in(site.sink)) > seen, "the next service")
    wait_for(Api(site.port).is_up, "the console")


def test_a_file_sink_in_roots_folder_rotates_and_follows_logrotate(warden):
    """The state folder is closed to others, and so is the folder above it."""
    warden.folder.chmod(0o700)
    warden.state.mkdir(mode=0o700)
    sink = warden.folder / "logs/out.jsonl"
    exporter = {"type": "file", "path": str(sink), "max_size": "1KB", "keep": 1000}
    journal = {"segment_size": "1KB"}
    warden.configure({"exporters": [exporter], "collector": FAST, "journal": journal})
    warden.daemon()
    wait_for(sink.with_suffix(".jsonl.2").exists, "two rotations")
    segments = len(list(warden.state.glob("journal/*.cgj")))
    wait_for(lambda: len(list(warden.state.glob("journal/*.cgj"))) > segments, "a new segment")
    sink.parent.rename(warden.folder / "moved")
    wait_for(lambda: records_in(sink), "a new file")
    last = warden.events()[-1]["seq"]
    warden.stop()
    files = [*warden.folder.glob("logs/*"), *warden.folder.glob("moved/*")]
    delivered = {record["seq"] for file in files for record in json_lines(file.read_text())}
    assert delivered >= set(range(1, last + 1))
    assert {(file.stat().st_uid, file.stat().st_gid) for file in files} == {(0, 0)}


def test_roots_keys_and_secrets_are_used_and_a_renewal_is_picked_up(warden):
    tls = certificates_make(warden.folder / "tls")
    (tls / "secret").write_text("Bearer only-root-reads-this\n")
    pair = {"cert_file": "tls/cert.pem", "key_file": "tls/key.pem"}

    def is_served(port):
        return Api(port, tls=ssl.create_default_context(cafile=tls / "ca.pem")).is_up()

    with Receiver(certificates=tls, client_ca=tls / "ca.pem") as receiver:
        hook = {"type": "webhook", "url": receiver.url, "select": "all", "ca_file": "tls/ca.pem"}
        hook["headers"] = {"Authorization_file": "tls/secret"}
        trust = ssl.create_default_context(cafile=tls / "ca.pem")
        site = Site(warden, console=pair, tls=trust, exporters=[hook | pair], collector=FAST)
        first = wait_for(lambda: receiver.requests, "a delivery")[0]
        assert first.headers["authorization"] == "Bearer only-root-reads-this"
        port = receiver.server.server_port
    certificates_make(tls)
    wait_for(lambda: is_served(site.port), "the console's new certificate")
    with Receiver(port, certificates=tls, client_ca=tls / "ca.pem") as receiver:
        wait_for(lambda: receiver.requests, "a delivery with the new key")


def test_kafkas_client_gets_roots_key(warden):
    """The listener is no broker: it only shakes hands, and demands the client's certificate."""
    tls = certificates_make(warden.folder / "tls")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=tls / "ca.pem")
    context.load_cert_chain(tls / "cert.pem", tls / "key.pem")
    context.verify_mode = ssl.CERT_REQUIRED
    files = {"ca": "ca.pem", "certificate": "cert.pem", "key": "key.pem"}
    properties = {f"ssl.{role}.location": str(tls / name) for role, name in files.items()}
    properties["security.protocol"] = "ssl"
    with socket.create_server(("127.0.0.1", 0)) as server:
        sink = {"type": "kafka", "brokers": f"localhost:{server.getsockname()[1]}"}
        warden.configure({"exporters": [sink | {"properties": properties}]})
        warden.daemon()
        server.settimeout(TIMEOUT)
        with context.wrap_socket(server.accept()[0], server_side=True) as connection:
            assert connection.getpeercert()["subject"] == ((("commonName", "localhost"),),)


def test_it_takes_over_from_the_last_release_and_takes_turns_with_export(warden):
    sink, port = warden.folder / "out.jsonl", free_port()
    warden.configure({"exporters": [FILE_SINK], "console": {"listen": port}, "collector": FAST})

    def released(*words):
        return [released_binary(), *warden.argv(*words)[1:]]

    token = warden.spawn(released("token", "create", "old")).communicate()[0].strip()
    warden.collector = warden.spawn(released("daemon"))
    wait_for(lambda: records_in(sink), "the release to deliver")
    warden.stop()
    for _ in range(2):
        warden.cli("export")
        seen = len(records_in(sink))
        warden.daemon()
        wait_for(lambda seen=seen: len(records_in(sink)) > seen, "more records")
        wait_for(Api(port).is_up, "the console")
        assert Api(port, token).get("events")
        warden.stop()
    delivered = [record["seq"] for record in records_in(sink)]
    assert delivered == list(range(1, len(delivered) + 1))


def test_a_collector_that_ends_at_once_still_has_its_records_delivered(warden):
    warden.configure({"exporters": [FILE_SINK]})
    for _ in range(3):
        warden.run("true")
        wait_for(lambda: not warden.helpers(), "the collector to end")
        delivered = records_in(warden.folder / "out.jsonl")
        ends = [r["id"] for r in warden.events("--kind", "sandbox") if r["op"] == "end"]
        assert ends and set(ends) <= {record["id"] for record in delivered}


def test_links_in_the_cursors_folder_give_the_service_nothing(warden):
    warden.configure({"exporters": [FILE_SINK]})
    private, absent = warden.folder / "private", warden.folder / "absent"
    private.touch(0o600)
    folder = warden.state / "exporters"
    folder.mkdir(parents=True)
    (folder / "soft").symlink_to(private)
    (folder / "hard").hardlink_to(private)
    warden.daemon()
    wait_for((folder / "file.cursor").exists, "a cursor")
    warden.stop()
    assert (private.stat().st_mode & 0o777, private.stat().st_gid) == (0o600, 0)
    (folder / "file.lock").unlink()
    (folder / "file.lock").symlink_to(absent)
    assert "cannot lock" in warden.cli("export", "--from", "1", check=False).stderr
    assert not absent.exists()


def test_without_the_capability_to_change_user_it_works_and_says_so(warden):
    sink = warden.folder / "out.jsonl"
    warden.configure({"exporters": [FILE_SINK]})
    with warden.log.open("a") as log:
        limited = ["setpriv", "--bounding-set=-setuid,-setgid", *warden.argv("daemon")]
        warden.collector = warden.spawn(limited, stderr=log)
    wait_for(lambda: records_in(sink), "a delivery")
    assert "stay root" in warden.log.read_text()
    checks = {row["check"]: row for row in warden.json("doctor", check=False)}
    assert not checks["service_user"]["ok"]
    assert "CAP_SETUID" in checks["service_user"]["detail"]
