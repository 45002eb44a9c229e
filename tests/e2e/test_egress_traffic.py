"""Bytes by destination, and what is decided by the address in a packet or by a harder lookup."""

import contextlib
import json
import re
import signal
import socket
import threading

import pytest
from harness import GUEST, rule, wait_for
from network import (
    ELSEWHERE,
    HTTP_PROXY,
    LISTS,
    PROXY,
    SHARED,
    network_fixtures,
    python,
)
from sandboxes import outcomes

guest = pytest.mark.guest
network, way, sandbox = network_fixtures("watched" if GUEST else "run")
UPLOAD = r"""
    port, size = int(sys.argv[1]), int(sys.argv[2])
    peer = socket.create_connection(("allowed.test", port))
    peer.recv(50_000, socket.MSG_WAITALL)
    peer.sendall(bytes(size))
"""


def totals(sandbox, process, host):
    flows = sandbox.events(process, "--kind", "flow", "--where", f"net.host={host}")
    return [sum(flow["usage"][key] for flow in flows) for key in ("sent_bytes", "received_bytes")]


def taken(receiver):
    packets = []
    with contextlib.suppress(BlockingIOError):
        while True:
            packets.append(receiver.recv(999))
    return packets


@pytest.mark.parametrize("enforce", [pytest.param(True, marks=guest), False])
def test_a_flow_has_the_bytes_that_the_server_counted(sandbox, network, enforce):
    sandbox.use(enforce=enforce, allow=LISTS)
    sink = network.sink(bytes(50_000))
    process = sandbox.start(*python(UPLOAD, sink.port, 5_000_000))
    outcomes(process)
    wait_for(lambda: sink.ended, "the end of the upload")
    sandbox.warden.control("unwatch", sandbox=process.id)
    assert totals(sandbox, process, "allowed.test") == [len(sink.received), 50_000]
    (connect,) = sandbox.events(process, "--kind", "connect", "--where", f"net.port={sink.port}")
    for flow in sandbox.events(process, "--kind", "flow"):
        assert (flow["ref"], flow["net"]) == (connect["id"], connect["net"])
        assert flow["process"]["id"] == connect["process"]["id"]


def test_an_open_connection_is_sampled_and_counted_once_across_a_restart(sandbox, network):
    sink = network.sink(bytes(50_000))
    source = UPLOAD + "    input()\n    peer.sendall(bytes(7))\n"
    process = sandbox.start(*python(source, sink.port, 1000))
    wait_for(lambda: totals(sandbox, process, "allowed.test") == [1000, 50_000], "a sample")
    sandbox.warden.stop(signal.SIGKILL)
    sandbox.warden.daemon("--no-default-rules")
    process.communicate("\n")
    wait_for(lambda: totals(sandbox, process, "allowed.test")[0] > 1000, "the last bytes")
    assert totals(sandbox, process, "allowed.test") == [1007, 50_000]


def test_bytes_through_a_proxy_count_for_what_lies_behind_it(sandbox, network):
    sink = network.sink()
    sandbox.use(allow={"egress": ["*.test"], "proxies": [PROXY]})
    sizes = {"allowed.test": 1000, "other.test": 300_000}
    source = r"""
        peer = socket.create_connection((sys.argv[1], int(sys.argv[2])))
        for name, size in zip(sys.argv[3::2], sys.argv[4::2]):
            head = f"PUT http://{name}/ HTTP/1.1\r\nContent-Length: {size}\r\n\r\n".encode()
            peer.sendall(head + bytes(int(size)))
            print(len(head) + int(size))
        input()
    """
    process = sandbox.start(*python(source, PROXY, sink.port, *sum(sizes.items(), ())))
    written = [int(process.stdout.readline()) for _ in sizes]
    wait_for(lambda: len(sink.received) == sum(written), "both requests")
    process.communicate("\n")
    assert [totals(sandbox, process, name)[0] for name in sizes] == written


def test_the_rule_on_large_uploads_and_the_report_say_where_to(warden, network):
    sink = network.sink(bytes(50_000))
    command = warden.argv("run", "--name", "up", "--", *python(UPLOAD, sink.port, 120_000_000))
    job = warden.spawn([*network.enter, *command])
    assert job.wait() == 0
    (record,) = warden.events("--where", "findings.name=large-upload")
    assert f"went to allowed.test:{sink.port}." in record["findings"][-1]["message"]
    report = warden.cli("report", "up").stdout
    assert f'"subject":"allowed.test:{sink.port}"' in report
    assert '"sent_bytes":120000000,"received_bytes":50000' in report
    for format, path in (("ecs", ("source", "bytes")), ("ocsf", ("traffic", "bytes_out"))):
        lines = warden.cli("events", "--kind", "flow", "--format", format).stdout.splitlines()
        assert sum(json.loads(line)[path[0]][path[1]] for line in lines) == 120_000_000


def test_an_upload_counts_though_it_leaves_after_the_sandbox_has_ended(warden, network):
    """The server reads nothing until then, so nearly all of it waits in the sockets."""
    source = """
        for _ in range(int(sys.argv[2])):
            with socket.create_connection(("allowed.test", int(sys.argv[1]))) as peer:
                SO_SNDBUFFORCE = 32
                peer.setsockopt(socket.SOL_SOCKET, SO_SNDBUFFORCE, 30_000_000)
                peer.sendall(bytes(20_000_000))
    """
    with network.listen() as server:
        for name, count in (("under", 4), ("over", 5)):
            upload = python(source, server.getsockname()[1], count)
            job = warden.spawn([*network.enter, *warden.argv("run", "--name", name, "--", *upload)])
            assert job.wait() == 0
            for _ in range(count):
                with server.accept()[0] as peer, peer.makefile("rb") as stream:
                    assert len(stream.read()) == 20_000_000
    found = warden.events("--where", "findings.name=large-upload")
    assert [record["sandbox"]["name"] for record in found] == ["over"]


def test_a_rule_can_read_flows(sandbox):
    selection = {"DestinationHostname": "allowed.test", "Via": HTTP_PROXY, "ReceivedBytes|gt": 5}
    sandbox.use(rule("traffic", "network_flow", selection))
    process = sandbox.start("curl", "-qs", "-x", HTTP_PROXY, "http://allowed.test/hello")
    assert outcomes(process) == ["hello"]
    assert [record["kind"] for record in sandbox.events(process, "--findings")] == ["flow"]


@guest
def test_a_udp_connect_is_a_question_only_once_it_sends(sandbox, network):
    receiver = network.receiver(ELSEWHERE)
    source = """
        for port in (53, 65535, int(sys.argv[2])):
            peer = socket.socket(type=socket.SOCK_DGRAM)
            peer.connect((sys.argv[1], port))
        input("probed\\n")
        peer.send(b"first")
        input()
        try:
            print(peer.send(b"second"))
        except OSError as error:
            print(error.strerror)
    """
    for answer, packets, last in (
        ("deny", [], "Operation not permitted"),
        ("approve", [b"first", b"second"], "6"),
    ):
        process = sandbox.start(*python(source, *receiver.getsockname()))
        assert process.stdout.readline() == "probed\n"
        assert sandbox.events(process, "--findings") == []
        print(file=process.stdin, flush=True)
        request = sandbox.request(process)
        assert (request["event"]["net"]["ip"], taken(receiver)) == (ELSEWHERE, [])
        sandbox.warden.cli(answer, request["id"])
        settled = ("--where", "op=proceed") if packets else ("--kind", "result")
        wait_for(lambda p=process, s=settled: sandbox.events(p, *s), "the verdict")
        arrived = wait_for(lambda: taken(receiver), "the first datagram") if packets else []
        assert process.communicate("\n")[0] == f"{last}\n"
        assert arrived + taken(receiver) == packets


@pytest.mark.parametrize("kind", ["SOCK_DGRAM", pytest.param("SOCK_RAW", marks=guest)])
def test_ping_and_raw_sockets_go_by_the_address_in_their_packets(sandbox, network, kind):
    sandbox.use(allow={"egress": [SHARED], "otherwise": "deny"})
    listed, other = (network.receiver(ip, socket.SOCK_RAW, 1) for ip in (SHARED, ELSEWHERE))
    source = """
        sender = socket.socket(type=getattr(socket, sys.argv[1]), proto=socket.IPPROTO_ICMP)
        for address in sys.argv[2:]:
            try:
                sender.sendto(bytes.fromhex("0800f7ff00000000"), (address, 0))
            except OSError as error:
                assert (sys.argv[1], error.strerror) == ("SOCK_DGRAM", "No buffer space available")
        input()
    """
    process = sandbox.start(*python(source, kind, ELSEWHERE, SHARED))
    wait_for(lambda: taken(listed), "the allowed packet")
    assert taken(other) == []
    connects = sandbox.events(process, "--kind", "connect", "--where", "net.ip=*")
    assert [(r["net"]["ip"], r.get("action")) for r in connects] == [
        (ELSEWHERE, "deny"),
        (SHARED, None),
    ]


def test_multipath_tcp_looks_unsupported(sandbox):
    source = """
        try:
            socket.socket(proto=socket.IPPROTO_MPTCP)
        except OSError as error:
            print(error.strerror)
    """
    assert outcomes(sandbox.start(*python(source))) == ["Protocol not supported"]


def test_a_name_found_through_a_search_domain_matches_the_list(sandbox, network):
    sandbox.use(allow={"egress": ["db"], "otherwise": "deny"})
    fetch = ("curl", "-qs", "--cacert", network.certificate, "https://db/hello")
    assert outcomes(sandbox.start(*fetch)) == ["hello"]
    # The domain must be one that the sandbox started with.
    sandbox.use(allow={"egress": ["allowed"], "otherwise": "deny"})
    source = 'print(socket.socket().connect_ex(("allowed.test", 80)))'
    assert outcomes(sandbox.start("env", "LOCALDOMAIN=test", *python(source))) == ["1"]


def test_a_dns_answer_in_several_segments_names_its_address(sandbox, network):
    question = b"\x05split\x04test\0\0\1\0\1"
    answer = b"id\x81\x80\0\1\0\1\0\0\0\0" + question + b"\xc0\x0c\0\1\0\1\0\0\0\x09\0\4"
    message = len(answer + b"addr").to_bytes(2, "big") + answer + socket.inet_aton(SHARED)

    def serve(server):
        with server, server.accept()[0] as client:
            for piece in (message[:1], message[1:2], message[2:20], message[20:]):
                client.recv(1)
                client.sendall(piece)

    server = network.inside(socket.create_server, (ELSEWHERE, 53))
    threading.Thread(target=serve, args=(server,), daemon=True).start()
    sandbox.use(allow={"egress": ["split.test", f"{ELSEWHERE}:53"], "otherwise": "deny"})
    source = """
        resolver, message = socket.create_connection((sys.argv[1], 53)), b""
        for _ in range(4):
            resolver.sendall(bytes(1))
            message += resolver.recv(99)
        print(socket.socket().connect_ex((socket.inet_ntoa(message[-4:]), 80)))
    """
    assert outcomes(sandbox.start(*python(source, ELSEWHERE))) == ["0"]


@pytest.mark.full
def test_a_browser_shows_the_bytes_of_each_destination(warden, network):
    from console_client import chromium, tab  # The guests have no Playwright.

    sink = network.sink(bytes(50_000))
    command = warden.argv("run", "--name", "up", "--", *python(UPLOAD, sink.port, 2_000_000))
    assert warden.spawn([*network.enter, *command]).wait() == 0
    report = warden.folder / "up.html"
    warden.cli("report", "up", "-o", report)
    with chromium() as browser, tab(browser, report.as_uri(), offline=True) as page:
        row = page.locator("tr", has_text=f"allowed.test:{sink.port}").last.inner_text()
    assert re.search(r"2(\.0+)? MB sent, 50(\.0)? kB received", row), row
