"""SCTP, UDP-Lite and vsock, which many kernels lack. A guest has no vsock device, only loopback."""

import platform
import socket

import pytest
from harness import GUEST, wait_for
from network import ELSEWHERE, SHARED, network_fixtures, python
from sandboxes import outcomes

# Only that guest is given the modules.
__test__ = bool(GUEST) and platform.machine() == "x86_64"
pytestmark = pytest.mark.guest
network, way, sandbox = network_fixtures("watched")
VSOCK_LOOPBACK = 1


def has_input(receiver):
    try:
        return bool(receiver.recv(99))
    except BlockingIOError:
        return False


@pytest.mark.parametrize("kind, protocol", [("SOCK_SEQPACKET", 132), ("SOCK_DGRAM", 136)])
def test_sctp_and_udp_lite_go_by_the_address_in_their_packets(sandbox, network, kind, protocol):
    sandbox.use(allow={"egress": [SHARED], "otherwise": "deny"})
    servers = [network.receiver(ip, getattr(socket, kind), protocol) for ip in (ELSEWHERE, SHARED)]
    for server in servers if kind == "SOCK_SEQPACKET" else ():
        server.listen()
    source = """
        senders = []
        for address, port in zip(sys.argv[3::2], sys.argv[4::2]):
            senders.append(socket.socket(type=getattr(socket, sys.argv[1]), proto=int(sys.argv[2])))
            senders[-1].sendto(b"message", socket.MSG_DONTWAIT, (address, int(port)))
        input()
    """
    addresses = [part for server in servers for part in server.getsockname()]
    process = sandbox.start(*python(source, kind, protocol, *addresses))
    wait_for(lambda: has_input(servers[1]), "the allowed message")
    assert not has_input(servers[0])
    assert {record["net"]["ip"] for record in sandbox.events(process, "--findings")} == {ELSEWHERE}


def test_vsock_is_held_by_the_egress_list(sandbox):
    with socket.socket(socket.AF_VSOCK) as server:
        server.bind((VSOCK_LOOPBACK, 5000))
        server.listen()
        sandbox.use(allow={"egress": ["1.vsock:5000"], "otherwise": "deny"})
        source = "for port in (5000, 5001): print(socket.socket(40).connect_ex((1, port)))"
        command = python(source)
        assert outcomes(sandbox.start(*command)) == ["0", "1"]
        profile = sandbox.warden.argv("run", "--profile", "tested", "--", *command)
        assert sandbox.warden.spawn(profile).communicate()[0].split() == ["0", "1"]
