"""A small internet in a network namespace of the test's own: a resolver, two sites on one address,
a real HTTP proxy and a real SOCKS server. Nothing in it can reach anything else."""

import contextlib
import ctypes
import functools
import http.server
import os
import socket
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import sandboxes
from conftest import warden_for
from harness import Cgroups, wait_for

RESOLVER, PROXY, SHARED, ELSEWHERE = "192.0.2.53", "192.0.2.8", "192.0.2.10", "192.0.2.66"
SHARED6 = "2001:db8::10"
NAMES = {
    "allowed.test": SHARED,
    "other.test": SHARED,
    "elsewhere.test": ELSEWHERE,
    "proxy.test": PROXY,
    "db.corp.test": SHARED,
    "allowed6.test": SHARED6,
    "local.test": "127.0.0.1",
    "both.test": f"{SHARED},{SHARED6}",
}
HTTP_PROXY, SOCKS_PROXY, LOCAL_PROXY = f"{PROXY}:3128", f"{PROXY}:1080", "127.0.0.1:3128"
CLONE_NEWNET = 0x40000000
LISTS = {"egress": ["allowed.test"], "proxies": [HTTP_PROXY, SOCKS_PROXY]}


class Files(http.server.SimpleHTTPRequestHandler):
    """Serves a folder under any name, and notes what was asked of which."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_request(self, *_):
        self.server.requests.append(f"{self.headers['Host'].split(':')[0]}{self.path}")

    def log_message(self, *_):
        pass


class Sink:
    """A TCP server that keeps all that it is sent, after a greeting of its own."""

    def __init__(self, listening, greeting=b""):
        self.socket, self.greeting = listening, greeting
        self.port = listening.getsockname()[1]
        self.received = bytearray()
        self.ended = 0
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                connection, _ = self.socket.accept()
                threading.Thread(target=self.read, args=(connection,), daemon=True).start()

    def read(self, connection):
        with connection, contextlib.suppress(OSError):
            connection.sendall(self.greeting)
            while data := connection.recv(1 << 20):
                self.received += data
        self.ended += 1

    def close(self):
        self.socket.shutdown(socket.SHUT_RDWR)
        self.socket.close()


class Network:
    """`enter` starts a command in it. Its own sockets are made by inside()."""

    def __init__(self, folder):
        self.folder, self.site = folder, folder / "site"
        self.site.mkdir(parents=True)
        (self.site / "hello").write_text("hello\n")
        self.requests = []
        self.stack = contextlib.ExitStack()

    def open(self):
        (self.folder / "resolv.conf").write_text(f"nameserver {RESOLVER}\nsearch corp.test\n")
        script = f"""
            mount --bind {self.folder}/resolv.conf /etc/resolv.conf
            ip link set lo up mtu 1500
            for ip in {RESOLVER} {PROXY} {SHARED} {ELSEWHERE} {SHARED6}; do
                ip address add $ip dev lo
            done
            echo 0 2147483647 > /proc/sys/net/ipv4/ping_group_range
            echo ready; exec cat
        """
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.holder = self.spawn(["unshare", "--net", "--mount", "sh", "-ec", script], **pipes)
        assert self.holder.stdout.readline() == b"ready\n"
        self.enter = ["nsenter", f"--target={self.holder.pid}", "--net", "--mount", "--wd=."]
        self.serve(
            "dns",
            (RESOLVER, 53),
            *("dnsmasq", "--no-daemon", "--no-resolv", "--no-hosts", "--conf-file=/dev/null"),
            *("--bind-interfaces", f"--listen-address={RESOLVER}", "--local=/#/"),
            *(f"--host-record={name},{ip}" for name, ip in NAMES.items()),
        )
        settings = self.folder / "tinyproxy.conf"
        settings.write_text("Port 3128\nLogLevel Connect\nTimeout 600\n")
        self.serve("http", (PROXY, 3128), "stdbuf", "-oL", "tinyproxy", "-d", "-c", settings)
        self.serve("socks", (PROXY, 1080), "microsocks", "-i", PROXY, "-p", "1080")
        self.serve_site()
        return self

    def spawn(self, argv, **options):
        child = self.stack.enter_context(subprocess.Popen(argv, **options))
        self.stack.callback(child.kill)
        return child

    def serve(self, name, address, *argv):
        with (self.folder / f"{name}.log").open("a") as log:
            server = self.spawn([*self.enter, *argv], stdout=log, stderr=log)

        def listens():
            assert server.poll() is None, self.log(name)
            with self.inside(socket.socket) as probe:
                return probe.connect_ex(address) == 0

        wait_for(listens, f"the {name} server")

    def serve_site(self):
        self.certificate, key = self.folder / "site.pem", self.folder / "site.key"
        names = ",".join(f"DNS:{name}" for name in (*NAMES, "db"))
        subprocess.run(
            [
                *("openssl", "req", "-x509", "-newkey", "ec", "-nodes", "-days", "2"),
                *("-pkeyopt", "ec_paramgen_curve:P-256", "-subj", "/CN=test site"),
                *("-addext", f"subjectAltName={names}", "-keyout", key, "-out", self.certificate),
            ],
            check=True,
            capture_output=True,
        )
        self.tls = tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self.certificate, key)
        for port in (80, 443):
            handler = functools.partial(Files, directory=self.site)
            server = http.server.ThreadingHTTPServer(("", 0), handler, bind_and_activate=False)
            server.socket.close()
            server.socket = self.listen(port)
            if port == 443:
                server.socket = tls.wrap_socket(server.socket, True, False)
            server.requests, server.handle_error = self.requests, lambda *_: None
            threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
            self.stack.callback(server.server_close)
            self.stack.callback(server.shutdown)

    def inside(self, make, *args, **options):
        """Calls make on a thread that is in the namespace. A socket stays where it was made."""

        def call():
            with open(f"/proc/{self.holder.pid}/ns/net") as namespace:
                if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), CLONE_NEWNET):
                    raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
            return make(*args, **options)

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(call).result()

    def listen(self, port=0):
        options = {"family": socket.AF_INET6, "dualstack_ipv6": True, "backlog": 1024}
        return self.inside(socket.create_server, ("::", port), **options)

    def sink(self, greeting=b""):
        return self.stack.enter_context(contextlib.closing(Sink(self.listen(), greeting)))

    def receiver(self, address, kind=socket.SOCK_DGRAM, protocol=0):
        """A socket that does not block, for datagrams or raw packets."""
        made = self.stack.enter_context(self.inside(socket.socket, socket.AF_INET, kind, protocol))
        made.bind((address, 0))
        made.setblocking(False)
        return made

    def log(self, name):
        return (self.folder / f"{name}.log").read_text(errors="replace")

    def forget(self):
        self.requests.clear()
        for name in ("http", "socks"):
            os.truncate(self.folder / f"{name}.log", 0)

    def close(self):
        self.stack.close()


def way_into(network, name, warden, cgroups):
    """A way of sandboxes.py whose sandboxes start in the network."""

    class InNetwork(sandboxes.WAYS[name]):
        def spawn(self, argv):
            return super().spawn([*network.enter, *argv])

    way = InNetwork(warden, cgroups)
    way.network = network
    return way


def network_fixtures(*names):
    """`network, way, sandbox = network_fixtures("run")`, as sandboxes.sandbox_fixtures()."""

    @pytest.fixture(scope="module")
    def network(tmp_path_factory):
        with contextlib.closing(Network(tmp_path_factory.mktemp("network"))) as made:
            yield made.open()

    @pytest.fixture(scope="module", params=names)
    def way(request, network):
        settings = sandboxes.WAYS[request.param].config.get("collector", {})
        with contextlib.closing(Cgroups()) as cgroups, warden_for(settings) as warden:
            yield way_into(network, request.param, warden, cgroups)

    @pytest.fixture
    def sandbox(way, network):
        way.reset()
        network.forget()
        way.use(gate=["connect"], allow=LISTS)
        yield way
        way.reset()

    return network, way, sandbox


def python(source, *args):
    """A script with the usual modules, and `tls`, a client that trusts any server."""
    start = "import os, socket, sys, time\n"
    if "tls" in source:
        start += "import ssl; tls = ssl._create_unverified_context()\n"
    lines = source.strip("\n").splitlines()
    indent = len(lines[0]) - len(lines[0].lstrip())
    return [*sandboxes.PYTHON, "-c", start + "\n".join(line[indent:] for line in lines), *args]


def destinations(sandbox, process):
    """The connects that were read from its bytes, as (named_by, host, port, via)."""
    nets = (record["net"] for record in sandbox.events(process, "--kind", "connect"))
    return [
        (net["named_by"], net.get("host"), net.get("port"), net.get("via"))
        for net in nets
        if net.get("named_by", "dns") != "dns"
    ]
