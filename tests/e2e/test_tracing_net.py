"""Connects, listens, datagrams and DNS, as traced and as held by the cgroup gate."""

import contextlib
import random
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from harness import free_port, is_frozen, program, rule, scaled, wait_for
from tracing import PROFILES, python, titles, tracer_fixtures

shared, tracer = tracer_fixtures()
guest = pytest.mark.guest
each_way = pytest.mark.parametrize(
    "way, profile", [("run", "observe"), ("run", "standard"), ("entered", "standard")]
)
each_profile = pytest.mark.parametrize("profile", PROFILES)


def rule_on_port(port, action):
    return rule(f"port {port}", "network_connection", {"DestinationPort": port}, action)


@pytest.fixture
def receivers():
    """Three UDP sockets on loopback."""
    with contextlib.ExitStack() as stack:
        made = [stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)) for _ in range(3)]
        for receiver in made:
            receiver.bind(("127.0.0.1", 0))
            receiver.setblocking(False)
        yield made


def ports_of(sockets):
    return [each.getsockname()[1] for each in sockets]


def received(receiver):
    count = 0
    with contextlib.suppress(BlockingIOError):
        while receiver.recv(9):
            count += 1
    return count


@guest
@each_way
def test_connects_have_their_address_and_result(tracer, listener, way, profile):
    loopback = rule("loopback", "network_connection", {"DestinationIp|cidr": "127.0.0.0/8"})
    elsewhere = rule("elsewhere", "network_connection", {"DestinationIp|cidr": "127.0.0.0/8"})
    elsewhere["detection"]["condition"] = "not selection"
    tracer.use(loopback, elsewhere)
    source = """
        import socket, sys
        port, bound, six = int(sys.argv[1]), socket.socket(), socket.socket(socket.AF_INET6)
        socket.socket(socket.AF_INET6).connect(("::ffff:127.0.0.1", port))
        eager = socket.socket()
        eager.setblocking(False)
        eager.connect_ex(("127.0.0.1", port))
        bound.bind(("127.0.0.2", 0))
        socket.socket().connect_ex(bound.getsockname())
        six.bind(("::1", 0))
        six.listen()
        socket.socket(socket.AF_INET6).connect(six.getsockname())
        socket.socket().connect(("0.0.0.0", port))
        socket.socket(type=socket.SOCK_DGRAM).connect(("127.0.0.3", port))
        print(bound.getsockname()[1], six.getsockname()[1])
    """
    records = getattr(tracer, way)(*python(source, str(listener.port)), profile=profile)
    refusing, six = map(int, records.output.split())
    connects = records.where("connect")
    assert connects.values("net.ip", "net.port", "net.protocol") == [
        ("127.0.0.1", listener.port, "tcp"),
        ("127.0.0.1", listener.port, "tcp"),
        ("127.0.0.2", refusing, "tcp"),
        ("::1", six, "tcp"),
        ("0.0.0.0", listener.port, "tcp"),
        ("127.0.0.3", listener.port, "udp"),
    ]
    assert [records.result_of(r) for r in connects] == ["ok", "ok", "ECONNREFUSED", *["ok"] * 3]
    assert (titles(connects[0]), titles(connects[3])) == (["loopback"], ["elsewhere"])
    assert {"gate" in record for record in connects} == {profile == "standard"}
    assert records.one("listen")["net"] == {"ip": "::1", "port": six, "protocol": "tcp"}


@guest
@each_profile
def test_unix_sockets_go_by_their_real_path(tracer, profile):
    (tracer.work / "alias").symlink_to("real.sock")
    source = r"""
        import os, socket
        servers = [socket.socket(socket.AF_UNIX) for _ in range(2)]
        for server, name in zip(servers, ("real.sock", f"\0cgw-{os.getpid()}")):
            server.bind(name)
            server.listen()
        for name in ("alias", f"\0cgw-{os.getpid()}", "none.sock"):
            socket.socket(socket.AF_UNIX).connect_ex(name)
    """
    records = tracer.run(*python(source), profile=profile)
    names = [f"{tracer.work}/real.sock", f"@cgw-{records.one('exec')['process']['pid']}"]
    assert records.where("listen").values("net.path") == names
    connects = records.where("connect", net__protocol="unix")
    assert connects.values("net.path") == [*names, f"{tracer.work}/none.sock"]
    assert [records.result_of(record) for record in connects] == ["ok", "ok", "ENOENT"]


@guest
@each_way
@pytest.mark.parametrize("call", ["sendto", "sendmsg", "sendmmsg"])
def test_one_socket_sends_to_three_ports(tracer, receivers, call, way, profile):
    ports = ports_of(receivers)
    records = getattr(tracer, way)(program("workload"), call, *map(str, ports), profile=profile)
    assert records.output == "3\n"
    assert records.where("connect").values("net.ip", "net.port", "net.protocol") == [
        ("127.0.0.1", port, "udp") for port in ports
    ]
    assert [received(receiver) for receiver in receivers] == [1, 1, 1]


@guest
def test_a_sendmmsg_is_held_whole_and_stops_at_a_refused_port(tracer, receivers):
    ports = ports_of(receivers)
    tracer.use(rule_on_port(ports[1], "pause"))
    for answer, sent, counts in (("approve", "3\n", [1, 1, 1]), ("deny", "1\n", [1, 0, 0])):
        process = tracer.enter(
            program("workload"), "sendmmsg", *map(str, ports), profile="standard"
        )
        request = tracer.warden.request()
        wait_for(lambda folder=process.cgroup: is_frozen(folder), "the freeze")
        assert [received(receiver) for receiver in receivers] == [0, 0, 0]
        tracer.warden.cli(answer, request["id"])
        assert tracer.finish(process, process.name).output == sent
        assert [received(receiver) for receiver in receivers] == counts


@guest
def test_a_connect_that_a_signal_ends_is_reported(tracer):
    source = """
        import signal, socket
        server = socket.create_server(("127.0.0.1", 0), backlog=0)
        first = socket.create_connection(server.getsockname())
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        socket.socket().connect(server.getsockname())
    """
    records = tracer.run(*python(source), check=False)
    assert records.status == 128 + signal.SIGALRM
    assert records.where("connect").values("result") == ["ok", "EINTR"]


@guest
def test_a_connect_through_io_uring_fails_closed_under_a_gate(tracer, listener):
    for profile, result in (("standard", "EPERM"), ("observe", "ok")):
        command = (program("workload"), "uring-connect", str(listener.port))
        records = tracer.entered(*command, profile=profile)
        assert records.output == f"{result}\n"
        assert records.where("connect").values("net.port", "result")[0] == (listener.port, result)
    wait_for(lambda: listener.accepted)
    assert listener.accepted == 1


@guest
def test_the_restart_code_reaches_no_program_under_signals(tracer, receivers):
    rounds, port = scaled(4000), ports_of(receivers)[0]
    command = (program("workload"), "connects", str(rounds), str(port))
    records = tracer.entered(*command, profile="standard")
    assert records.output == "0 failed\n"
    assert len(records.where("connect")) == 4 * rounds
    assert all("gate" in record for record in records.where("connect"))


@guest
def test_a_call_waits_without_spinning_while_there_is_no_collector(tracer, listener):
    source = """
        import socket, sys
        input("ready\\n")
        socket.create_connection(("127.0.0.1", int(sys.argv[1])))
    """
    process = tracer.enter(*python(source, str(listener.port)), profile="standard")
    assert process.stdout.readline() == "ready\n"
    tracer.warden.stop(signal.SIGKILL)
    try:
        process.stdin.write("\n")
        process.stdin.flush()
        wait_for(lambda: ") T " in Path(f"/proc/{process.pid}/stat").read_text(), "the stop")
        assert listener.accepted == 0
    finally:
        tracer.start()
    records = tracer.finish(process, process.name)
    connect = records.one("connect", net__port=listener.port)
    assert "gate" in connect and connect["process"] == records.one("exec")["process"]
    wait_for(lambda: listener.accepted == 1)


@pytest.fixture
def resolver(tracer):
    """dnsmasq on its own loopback address, and a wrapper that makes it a command's resolver."""
    address = f"127.53.{random.randrange(256)}.{random.randrange(1, 255)}"
    server = tracer.warden.spawn(
        [
            *("dnsmasq", "--no-daemon", "--no-resolv", "--no-hosts", "--conf-file=/dev/null"),
            *("--bind-interfaces", f"--listen-address={address}", "--local=/test/"),
            "--host-record=api.test,127.0.0.1,::1",
            "--host-record=other.test,127.0.0.9",
            "--cname=www.test,other.test",
        ],
        stderr=subprocess.DEVNULL,
    )

    def listens():
        assert server.poll() is None, "dnsmasq ended"
        with socket.socket() as probe:
            return probe.connect_ex((address, 53)) == 0

    wait_for(listens, "dnsmasq")
    (tracer.work / "resolv.conf").write_text(f"nameserver {address}\n")
    script = 'mount --bind resolv.conf /etc/resolv.conf && exec "$@"'
    yield ["unshare", "-m", "sh", "-c", script, "sh"]
    server.kill()


LOOKUPS = """
    import socket, sys
    for name in sys.argv[2:]:
        try:
            print(name, socket.socket().connect_ex((name, int(sys.argv[1]))))
        except socket.gaierror:
            print(name, "unknown")
"""


@guest
@each_profile
@pytest.mark.parametrize("options", ["", "use-vc"])
def test_answers_are_recorded_and_name_later_connects(tracer, resolver, profile, options):
    port = free_port()
    with (tracer.work / "resolv.conf").open("a") as settings:
        settings.write(f"options {options}\n")
    source = LOOKUPS + '    socket.getaddrinfo("api.test", 0, socket.AF_INET6)\n'
    names = ("API.test", "www.test", "none.test", "127.0.0.8")
    records = tracer.run(*python(source, port, *names), profile=profile, through=resolver)
    answers = records.where("dns").values("dns.name", "dns.answers", "result")
    assert answers[:3] == [
        ("api.test", ["127.0.0.1"], "ok"),
        ("www.test", ["127.0.0.9"], "ok"),
        ("none.test", None, "ENOENT"),
    ]
    assert answers[-1] == ("api.test", ["::1"], "ok")
    assert set(records.where("dns").values("process.id")) == {records.one("exec")["process"]["id"]}
    assert records.where("connect", net__port=port).values("net.ip", "net.host") == [
        ("127.0.0.1", "api.test"),
        ("127.0.0.9", "www.test"),
        ("127.0.0.8", None),
    ]


def test_an_egress_list_can_name_hosts(tracer, resolver, listener):
    server = (tracer.work / "resolv.conf").read_text().split()[1]
    allow = {
        "egress": [f"api.test:{listener.port}", f"{server}:53"],
        "loopback": False,
        "otherwise": "deny",
    }
    profile = tracer.warden.rules({"extends": "standard", "allow": allow})
    command = python(LOOKUPS, listener.port, "127.0.0.1", "other.test", "api.test")
    records = tracer.run(*command, profile=profile, through=resolver)
    assert records.output.splitlines() == ["127.0.0.1 1", "other.test 1", "api.test 0"]
    wait_for(lambda: listener.accepted == 1)


@guest
def test_bytes_are_counted_once(tracer):
    source = """
        import socket
        pair = [socket.socket(type=socket.SOCK_DGRAM) for _ in range(2)]
        pair[0].bind(("127.0.0.1", 0))
        pair[1].connect(pair[0].getsockname())
        for _ in range(100):
            pair[1].send(bytes(972))
            pair[0].recv(972)
    """
    process = tracer.enter(*python(source))
    tracer.finish(process, process.name)
    process.cgroup.rmdir()
    for records in (tracer.records(process.name), tracer.run(*python(source))):
        for field in ("usage.sent_bytes", "usage.received_bytes"):
            assert sum(filter(None, records.where("usage").values(field))) == 100 * 1000


@guest
def test_a_connect_that_does_not_wait_is_recorded_with_its_failure(tracer):
    source = """
        import select, socket
        def start(port):
            client = socket.socket()
            client.setblocking(False)
            client.connect_ex(("127.0.0.1", port))
            return client
        # A full queue drops further handshakes, which are tried again after a second.
        server = socket.create_server(("127.0.0.1", 0), backlog=0)
        port = server.getsockname()[1]
        queued, given_up, refused = start(port), start(port), start(port)
        given_up.close()
        server.close()
        select.select([], [refused], [])
        start(port)
        print(port)
    """
    records = tracer.run(*python(source))
    port = int(records.output)
    assert records.where("connect", net__port=port).values("result") == ["ok"] * 3 + [
        "ECONNREFUSED"
    ]
    later = records.where("result", call="connect", net__port=port)
    assert later.values("result") == ["ECONNABORTED", "ECONNREFUSED"]
