"""What reading a connection's real destination costs, in a network namespace of its own."""

import contextlib
import ssl
import subprocess
import threading
from pathlib import Path
from socket import IPPROTO_TCP, TCP_NODELAY, socket
from statistics import median

from network import Network, python
from rig import collector, report, spread

HANDSHAKES = 40
BULK_MIB = 256
# For each line "PORT secure|plain MIB COUNT": the median time of that many connections, in ns.
CLIENT = r"""
    address, block = socket.gethostbyname("allowed.test"), bytes(1 << 20)
    for line in sys.stdin:
        port, kind, size, count = line.split()
        took = []
        for _ in range(int(count)):
            start = time.monotonic_ns()
            peer = socket.create_connection((address, int(port)))
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if kind == "secure":
                peer = tls.wrap_socket(peer, server_hostname="allowed.test")
            peer.sendall(int(size).to_bytes(4, "big"))
            for _ in range(int(size)):
                peer.sendall(block)
            peer.recv(1)
            took.append(time.monotonic_ns() - start)
            peer.close()
        print(sorted(took)[len(took) // 2])
"""


def serve(listening: socket, tls: ssl.SSLContext | None) -> None:
    """Reads as many MiB as each client announces, and answers with one byte."""
    space = bytearray(1 << 20)
    while True:
        peer = listening.accept()[0]
        peer.setsockopt(IPPROTO_TCP, TCP_NODELAY, 1)
        with tls.wrap_socket(peer, server_side=True) if tls else peer as stream:
            left = int.from_bytes(stream.recv(4), "big") << 20
            while left > 0:
                left -= stream.recv_into(space) or left
            stream.sendall(b"!")


def ask(client: subprocess.Popen, job: str) -> int:
    assert client.stdin and client.stdout
    print(job, file=client.stdin, flush=True)
    return int(client.stdout.readline())


def turns(bare: subprocess.Popen, boxed: subprocess.Popen, job: str, count: int) -> list:
    """Pairs of times: of the sandboxed client, and of the bare one on either side of it."""
    ask(boxed, job)
    pairs, before = [], ask(bare, job)
    for _ in range(count):
        inside, after = ask(boxed, job), ask(bare, job)
        pairs.append((inside, (before + after) / 2))
        before = after
    return pairs


def run(scratch: Path, rounds: int) -> None:
    listed = {"allow": {"egress": ["allowed.test"]}, "rules": {"data-volume": "off"}}
    config = {"profiles": {"listed": listed | {"extends": "standard"}}}
    with contextlib.closing(Network(scratch)) as network, collector(config=config) as warden:
        network.open()
        ports = {}
        for kind, tls in (("secure", network.tls), ("plain", None)):
            listening = network.listen()
            ports[kind] = listening.getsockname()[1]
            threading.Thread(target=serve, args=(listening, tls), daemon=True).start()
        commands = python(CLIENT), warden.argv("run", "--profile", "listed", "--", *python(CLIENT))
        bare, boxed = (warden.spawn([*network.enter, *c], stdin=subprocess.PIPE) for c in commands)

        pairs = turns(bare, boxed, f"{ports['secure']} secure 0 {HANDSHAKES}", rounds * 3)
        added = [(inside - outside) / 1e6 for inside, outside in pairs]
        report("TLS connection, bare (ms)", spread([outside / 1e6 for _, outside in pairs]))
        report("TLS connection, allowed: added (ms)", spread(added), "0.3", median(added) <= 0.3)
        for kind, what in (("secure", "TLS"), ("plain", "plain TCP")):
            pairs = turns(bare, boxed, f"{ports[kind]} {kind} {BULK_MIB} 1", rounds * 3)
            ratios = [inside / outside for inside, outside in pairs]
            met = median(ratios) <= 1.03
            report(f"upload of {BULK_MIB} MiB, {what} (ratio)", spread(ratios, 3), "1.03", met)
        boxed.communicate()
