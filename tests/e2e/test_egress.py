"""Deciding on the destination in a connection's bytes: proxy requests, TLS names, Host headers."""

import signal
import subprocess

import pytest
from harness import GUEST, TIMEOUT, is_frozen, released_binary, rule, wait_for
from network import (
    ELSEWHERE,
    HTTP_PROXY,
    LISTS,
    LOCAL_PROXY,
    PROXY,
    SHARED,
    SOCKS_PROXY,
    destinations,
    network_fixtures,
    python,
)
from sandboxes import outcomes

guest = pytest.mark.guest
network, way, sandbox = network_fixtures("watched" if GUEST else "run")
DENYING = LISTS | {"otherwise": "deny"}
HELLO = """
    def hello(name, padding=0):
        tls.set_alpn_protocols(["p" * 250] * (padding // 250) or ["h"])
        out = ssl.MemoryBIO()
        try:
            tls.wrap_bio(ssl.MemoryBIO(), out, server_hostname=name).do_handshake()
        except ssl.SSLWantReadError:
            return out.read()
"""


def curl(sandbox, url, *flags):
    script = 'curl -qs "$@" || echo failed'
    return ["sh", "-c", script, "sh", "--cacert", sandbox.network.certificate, *flags, url]


def held(sandbox, process):
    """Waits for the question and the freeze, and returns the request's id and its net."""
    request = sandbox.request(process)
    wait_for(lambda: is_frozen(process.cgroup), "the freeze")
    return request["id"], request["event"]["net"]


@pytest.mark.parametrize(
    "proxy, scheme",
    [
        pytest.param(f"http://{HTTP_PROXY}", "https", marks=guest),
        (f"http://{HTTP_PROXY}", "http"),
        (f"socks5h://{SOCKS_PROXY}", "https"),
        (f"socks5://{SOCKS_PROXY}", "http"),
        (f"http://{LOCAL_PROXY}", "https"),
    ],
)
def test_a_proxy_hears_of_a_name_only_once_it_is_allowed(sandbox, network, proxy, scheme):
    log, via = "socks" if "socks" in proxy else "http", proxy.split("//")[1]
    port = 443 if scheme == "https" else 80
    process = sandbox.start(*curl(sandbox, f"{scheme}://allowed.test/hello", "-x", proxy))
    assert outcomes(process) == ["hello"]
    assert destinations(sandbox, process) == [("proxy", "allowed.test", port, via)]

    def heard():
        return any(word in network.log(log) for word in ("elsewhere.test", ELSEWHERE))

    for answer, output in (("deny", "failed"), ("approve", "hello")):
        process = sandbox.start(*curl(sandbox, f"{scheme}://elsewhere.test/hello", "-x", proxy))
        request, net = held(sandbox, process)
        assert (net["host"], net["port"], net["via"]) == ("elsewhere.test", port, via)
        assert not heard()
        sandbox.warden.cli(answer, request)
        assert outcomes(process) == [output]
        assert heard() == (answer == "approve")
    assert network.requests == ["allowed.test/hello", "elsewhere.test/hello"]
    answers = [record["op"] for record in sandbox.events(process, "--kind", "approval")]
    assert answers == ["request", "approve", "proceed"]
    assert len(destinations(sandbox, process)) == 1


@pytest.mark.parametrize(
    "scheme, named_by", [pytest.param("https", "tls", marks=guest), ("http",) * 2]
)
def test_two_names_on_one_address_are_told_apart(sandbox, network, scheme, named_by):
    port = 443 if scheme == "https" else 80
    process = sandbox.start(*curl(sandbox, f"{scheme}://allowed.test/hello"))
    assert outcomes(process) == ["hello"]
    assert destinations(sandbox, process) == [(named_by, "allowed.test", port, None)]

    for answer, output in (("deny", "failed"), ("approve", "hello")):
        command = curl(sandbox, f"{scheme}://other.test/hello", "--connect-to", "::allowed.test:")
        process = sandbox.start(*command)
        request, net = held(sandbox, process)
        assert (net["host"], net["ip"], net["lookup"]) == ("other.test", SHARED, "allowed.test")
        assert network.requests == ["allowed.test/hello"]
        sandbox.warden.cli(answer, request)
        assert outcomes(process) == [output]
    assert network.requests == ["allowed.test/hello", "other.test/hello"]


def test_a_false_name_opens_nothing(sandbox, network):
    sandbox.use(allow=DENYING)
    for url, *flags in (
        ("https://allowed.test/hello", "--resolve", f"allowed.test:443:{ELSEWHERE}"),
        ("http://elsewhere.test/hello", "-H", "Host: allowed.test"),
        ("http://elsewhere.test/hello", "-H", "Host: allowed.test", "-x", HTTP_PROXY),
        ("https://allowed.test/hello", "--connect-to", "::elsewhere.test:", "-x", HTTP_PROXY),
        ("https://other.test/hello", "--connect-to", "::allowed.test:", "-x", HTTP_PROXY),
    ):
        assert outcomes(sandbox.start(*curl(sandbox, url, *flags))) == ["failed"], flags
    assert network.requests == []


@pytest.mark.parametrize("host", ["localhost", "odd%name"])
def test_loopback_is_a_shared_address_like_any_other_once_it_is_closed(sandbox, host):
    sandbox.use(allow={"egress": ["local.test"], "loopback": False, "otherwise": "deny"})
    command = curl(sandbox, "http://local.test/hello")
    assert outcomes(sandbox.start(*command)) == ["hello"]
    assert outcomes(sandbox.start(*command, "-H", f"Host: {host}")) == ["failed"]


def test_a_lookup_after_the_connect_does_not_rename_it(sandbox, network):
    sandbox.use(allow=DENYING)
    source = r"""
        peer = socket.create_connection(("allowed.test", 80))
        socket.gethostbyname("other.test")
        peer.sendall(b"GET /hello HTTP/1.1\r\nHost: other.test\r\n\r\n")
        try:
            print(peer.recv(12))
        except OSError:
            print(b"")
    """
    assert outcomes(sandbox.start(*python(source))) == ["b''"]
    assert network.requests == []


@pytest.mark.parametrize(
    "how", [pytest.param("two writes", marks=guest), "byte records", "two segments"]
)
def test_a_hello_in_pieces_is_held_whole(sandbox, network, how):
    source = (
        HELLO
        + r"""
    data = hello("other.test", 1500)
    peer = socket.create_connection(("allowed.test", int(sys.argv[1])))
    peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if sys.argv[2] == "byte records":
        records = [data[:3] + bytes([0, 1, byte]) for byte in data[5:305]]
        data = b"".join(records) + data[:3] + len(data[305:]).to_bytes(2, "big") + data[305:]
    print(len(data))
    if sys.argv[2] == "two writes":
        peer.sendall(data[:60])
        input()
        data = data[60:]
    peer.sendall(data)
    input()
    """
    )
    sink = network.sink()
    process = sandbox.start(*python(source, sink.port, how))
    length = int(process.stdout.readline())
    if how == "two writes":
        sandbox.warden.control("sync")
        process.stdin.write("\n")
        process.stdin.flush()
    request, net = held(sandbox, process)
    assert (net["host"], sink.received) == ("other.test", b"")
    sandbox.warden.cli("approve", request)
    wait_for(lambda: len(sink.received) == length > 1500, "the whole hello")


@pytest.mark.parametrize(
    "first",
    [
        "GET http://allowed.test/ HTTP/1.1\r\n\r\n",
        "PUT http://allowed.test/ HTTP/1.1\r\nContent-Length: 100000\r\n\r\n" + "x" * 100000,
        "PUT http://allowed.test/ HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
        "1c\r\nGET http://in.a.body/ HTTP/1\r\n0\r\n\r\n",
        "CONNECT allowed.test:443 HTTP/1.1\r\n\r\n",
    ],
    ids=["plain", "body", "chunks", "tunnel that the proxy refused"],
)
def test_a_later_request_on_a_kept_connection_is_decided(sandbox, network, first):
    sink = network.sink()
    sandbox.use(allow=LISTS | {"proxies": [f"{PROXY}:{sink.port}"]})
    later = "GET http://other.test/ HTTP/1.1\r\n\r\n"
    source = """
        peer = socket.create_connection((sys.argv[1], int(sys.argv[2])))
        for request in sys.argv[3:]:
            peer.sendall(request.encode())
            input()
    """
    process = sandbox.start(*python(source, PROXY, sink.port, first, later))
    wait_for(lambda: sink.received == first.encode(), "the first request")
    process.stdin.write("\n")
    process.stdin.flush()
    request, net = held(sandbox, process)
    assert (net["host"], sink.received) == ("other.test", first.encode())
    sandbox.warden.cli("approve", request)
    wait_for(lambda: sink.received == (first + later).encode(), "the later request")


@pytest.mark.parametrize("said", ["EHLO me\r\n", "P", "GET key", "\x05"])
def test_other_protocols_go_by_their_address(sandbox, network, said):
    sink = network.sink(b"220 the server speaks first\r\n")
    source = """
        peer = socket.create_connection(("allowed.test", int(sys.argv[1])))
        print(peer.recv(3).decode())
        peer.sendall(sys.argv[2].encode())
        input()
    """
    process = sandbox.start(*python(source, sink.port, said))
    assert process.stdout.readline() == "220\n"
    wait_for(lambda: sink.received == said.encode(), "its bytes")
    assert destinations(sandbox, process) == []


@pytest.mark.parametrize(
    "data",
    [
        'b"SSH-2.0-client\\r\\n"',
        'hello("allowed.test")',
        'b"CONNECT allowed.test%2eevil:443 HTTP/1.1\\r\\n\\r\\n"',
    ],
)
def test_what_cannot_be_read_is_held_at_a_proxy(sandbox, network, data):
    sink = network.sink()
    hop = f"127.0.0.1:{sink.port}"
    sandbox.use(allow=LISTS | {"proxies": [hop]})
    source = f"""{HELLO}
    peer = socket.create_connection(("127.0.0.1", {sink.port}))
    peer.sendall({data})
    input()
    """
    process = sandbox.start(*python(source))
    request, net = held(sandbox, process)
    assert (net, sink.received) == ({"protocol": "tcp", "named_by": "proxy", "via": hop}, b"")
    assert f"an unreadable destination behind {hop}" in sandbox.warden.cli("pending").stdout
    sandbox.warden.cli("approve", request)
    wait_for(lambda: sink.received, "its bytes")


def test_a_socket_that_a_child_has_under_another_number_is_reset(sandbox, network):
    sandbox.use(allow=DENYING)
    script = r"""
        exec 7<>/dev/tcp/$0/3128
        printf 'CONNECT other.test:443 HTTP/1.1\r\n\r\n' | cat >&7
        cat <&7; echo ended
    """
    assert outcomes(sandbox.start("bash", "-c", script, PROXY)) == ["ended"]
    assert "other.test" not in network.log("http")


def test_without_a_list_other_protocols_do_not_wait_for_the_collector(sandbox, network):
    sandbox.use()
    sink = network.sink()
    source = """
        peers = [socket.create_connection((sys.argv[1], int(sys.argv[2]))) for _ in range(2)]
        input("ready\\n")
        peers[0].sendall(b"GET / HTTP/1.1\\r\\nHost: other.test\\r\\n\\r\\n")
        peers[1].sendall(b"metric 1")
        input()
    """
    process = sandbox.start(*python(source, SHARED, sink.port))
    assert process.stdout.readline() == "ready\n"
    sandbox.warden.collector.send_signal(signal.SIGSTOP)
    try:
        print(file=process.stdin, flush=True)
        assert wait_for(lambda: sink.received, "its bytes") == b"metric 1"
    finally:
        sandbox.warden.collector.send_signal(signal.SIGCONT)
    wait_for(lambda: b"other.test" in sink.received, "the request")


def orphans_tries(network, port):
    """How often each closed socket that still has bytes for the port has tried to send them."""
    rows = network.inside(lambda: open("/proc/thread-self/net/tcp").readlines())  # noqa: SIM115
    fields = (row.split() for row in rows[1:])
    return [int(f[8]) for f in fields if f[2].endswith(f":{port:04X}") and f[3] == "04"]


@pytest.mark.parametrize("name", ["allowed.test", pytest.param("other.test", marks=guest)])
def test_bytes_of_a_closed_socket_keep_their_verdict_after_the_sandbox(sandbox, network, name):
    sink = network.sink()
    sandbox.use(allow=DENYING | {"proxies": [f"{PROXY}:{sink.port}"]})
    request = f"CONNECT {name}:443 HTTP/1.1\r\n\r\n"
    source = """
        peer = socket.create_connection((sys.argv[1], int(sys.argv[2])))
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
        peer.sendall(sys.argv[3].encode())
        peer.close()
    """
    process = sandbox.start(*python(source, PROXY, sink.port, request))
    outcomes(process)
    sandbox.warden.control("unwatch", sandbox=process.id)
    if name == "allowed.test":
        wait_for(lambda: sink.received == request.encode(), "the request")
        return
    (tries,) = orphans_tries(network, sink.port)
    wait_for(lambda: orphans_tries(network, sink.port) != [tries], "TCP's next try")
    assert sink.received == b""


def test_rules_and_grants_go_by_the_name_behind_a_proxy(sandbox, network):
    selection = {"DestinationHostname": "other.test", "Via": HTTP_PROXY}
    sandbox.use(rule("other", "network_connection", selection, "pause"))
    script = 'for n in 1 2; do curl -qs -x "$0" http://other.test/hello; done'
    process = sandbox.start("sh", "-c", script, HTTP_PROXY)
    request, _ = held(sandbox, process)
    sandbox.warden.cli("approve", request, "--scope", "host")
    assert outcomes(process) == ["hello"] * 2
    found = sandbox.events(process, "--findings")
    assert [record["action"] for record in found] == ["pause", "alert"]


def test_a_name_does_not_bring_the_question_about_its_connect_again(sandbox, network):
    sandbox.use(
        rule("port", "network_connection", {"DestinationPort": 443}, "pause"),
        limits=[{"connect": 1, "per": "1h"}],
    )
    resolve = ("--resolve", f"allowed.test:443:{SHARED}")
    process = sandbox.start(*curl(sandbox, "https://allowed.test/hello", *resolve))
    sandbox.warden.cli("approve", sandbox.request(process)["id"])
    assert outcomes(process) == ["hello"]
    assert destinations(sandbox, process) == [("tls", "allowed.test", 443, None)]


@pytest.mark.parametrize(
    "egress, url, flags",
    [
        ([HTTP_PROXY], "https://other.test/hello", ("-x", HTTP_PROXY)),
        (["proxy.test"], "http://other.test/hello", ("-x", "socks5h://proxy.test:1080")),
        (["localhost"], "https://other.test/hello", ("-x", LOCAL_PROXY)),
        (["192.0.2.0/28"], "https://other.test/hello", ()),
        ([], "http://127.0.0.1/hello", ("-H", "Host: myapp.test")),
        (["db.corp.test"], "https://db/hello", ()),
        (["allowed6.test"], "https://allowed6.test/hello", ()),
    ],
)
def test_a_profile_of_the_last_release_allows_what_it_allowed(sandbox, egress, url, flags):
    sandbox.use(allow={"egress": egress, "otherwise": "deny"})
    assert outcomes(sandbox.start(*curl(sandbox, url, *flags))) == ["hello"]


def test_a_wide_entry_does_not_open_a_listed_proxy(sandbox):
    sandbox.use(allow={"egress": ["192.0.2.8/31"], "proxies": [HTTP_PROXY], "otherwise": "deny"})
    command = curl(sandbox, "https://other.test/hello", "-x", HTTP_PROXY)
    assert outcomes(sandbox.start(*command)) == ["failed"]


def test_a_profile_learnt_behind_a_proxy_lists_what_lay_behind_it(sandbox):
    sandbox.use(enforce=False)
    fetch = curl(sandbox, "https://allowed.test/hello", "-x", HTTP_PROXY)
    process = sandbox.start(*fetch)
    assert outcomes(process) == ["hello"]
    assert destinations(sandbox, process) == [("proxy", "allowed.test", 443, HTTP_PROXY)]
    (learnt,) = sandbox.warden.json("learn", process.id)
    lists = {key: learnt["allow"][key] for key in ("egress", "proxies", "loopback")}
    assert lists == {"egress": ["allowed.test:443"], "proxies": [HTTP_PROXY], "loopback": False}
    assert f'  proxies: ["{HTTP_PROXY}"]\n' in sandbox.warden.cli("learn", process.id).stdout

    sandbox.use(allow=lists | {"otherwise": "deny"})
    assert outcomes(sandbox.start(*fetch)) == ["hello"]
    other = curl(sandbox, "https://other.test/hello", "-x", HTTP_PROXY)
    assert outcomes(sandbox.start(*other)) == ["failed"]


def test_bytes_stay_held_without_a_collector_and_across_a_restart(sandbox, network):
    sink = network.sink()
    sandbox.use(allow=LISTS | {"proxies": [f"{PROXY}:{sink.port}"]})
    requests = [f"GET http://{name}.test/ HTTP/1.1\r\n\r\n" for name in ("allowed", "other")]
    source = """
        peer = socket.create_connection((sys.argv[1], int(sys.argv[2])))
        for request in sys.argv[3:]:
            input("ready\\n")
            peer.sendall(request.encode())
        input("ready\\n")
    """
    process = sandbox.start(*python(source, PROXY, sink.port, *requests))
    assert process.stdout.readline() == "ready\n"
    for sent in ("", requests[0]):
        sandbox.warden.stop(signal.SIGKILL)
        try:
            process.stdin.write("\n")
            process.stdin.flush()
            assert process.stdout.readline() == "ready\n"
            assert sink.received == sent.encode()
        finally:
            sandbox.warden.daemon("--no-default-rules")
        wait_for(lambda: sink.received == requests[0].encode(), "the allowed request")
    request, net = held(sandbox, process)
    assert net["host"] == "other.test"
    sandbox.warden.stop(signal.SIGKILL)
    sandbox.warden.daemon("--no-default-rules")
    assert sink.received == requests[0].encode()
    sandbox.warden.cli("approve", request)
    wait_for(lambda: sink.received == "".join(requests).encode(), "the approved request", TIMEOUT)


def test_only_the_name_is_kept(sandbox):
    source = r"""
        peer = socket.create_connection((sys.argv[1], 3128))
        word = "-".join(["not", "for", "the", "record"])
        head = f"GET http://u:{word}@allowed.test/{word} HTTP/1.1\r\nX: {word}\r\n\r\n"
        peer.sendall(head.encode())
        print(peer.recv(4).decode())
    """
    process = sandbox.start(*python(source, PROXY))
    assert outcomes(process) == ["HTTP"]
    assert destinations(sandbox, process) == [("proxy", "allowed.test", 80, HTTP_PROXY)]
    assert "not-for-the-record" not in str(sandbox.events(process)) + sandbox.warden.log.read_text()


def test_replay_reaches_the_same_decisions(sandbox):
    sandbox.use(allow=DENYING)
    script = 'for n in allowed other; do curl -qs -x "$0" http://$n.test/hello; done; true'
    process = sandbox.start("sh", "-c", script, HTTP_PROXY)
    assert outcomes(process) == ["hello"]
    live = sandbox.events(process, "--findings")
    replayed = sandbox.warden.json("replay", "--sandbox", process.id)
    replayed = [record for record in replayed if record.get("findings")]
    assert [(r["id"], r["action"]) for r in replayed] == [(live[0]["id"], "deny")]


def test_after_an_upgrade_old_connections_go_on_and_new_ones_are_read(warden, cgroups, network):
    sink = network.sink()
    profile = {"allow": {"egress": ["allowed.test"], "otherwise": "deny"}}
    selector = {"cgroup": f"{cgroups.parent}/*", "profile": "listed"}
    warden.configure({"profiles": {"listed": profile}, "sandboxes": [selector]})
    warden.collector = warden.spawn([released_binary(), *warden.argv("daemon")[1:]])
    wait_for(lambda: warden.control("ps"), "the released collector")
    source = r"""
        def connect():
            return socket.create_connection(("allowed.test", int(sys.argv[1])))
        old = connect()
        input("ready\n")
        new = connect()
        input("ready\n")
        old.sendall(b"old")
        new.sendall(b"GET / HTTP/1.1\r\nHost: other.test\r\n\r\n")
        try:
            new.recv(1)
        except OSError:
            pass
    """
    inside = cgroups.argv(cgroups.make("box"), *python(source, str(sink.port)))
    process = warden.spawn([*network.enter, *inside], stdin=subprocess.PIPE)
    # The second restart shows that the maps which the last release lacked have been pinned.
    for _ in range(2):
        assert process.stdout.readline() == "ready\n"
        warden.stop(signal.SIGKILL)
        warden.daemon()
        print(file=process.stdin, flush=True)
    assert process.wait(TIMEOUT) == 0
    wait_for(lambda: sink.ended == 2, "the end of both connections")
    assert sink.received == b"old"
    assert [record["net"]["host"] for record in warden.events("--findings")] == ["other.test"]
