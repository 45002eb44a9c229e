"""Real clients behind real proxies: a listed name passes, and the proxy never hears of another."""

import json
import os
import subprocess
import sys
import zipfile

import pytest
from harness import CACHE, ROOT, wait_for
from network import HTTP_PROXY, LISTS, SOCKS_PROXY, destinations, network_fixtures
from sandboxes import PATH, PROGRAMS, PYTHON, outcomes

network, way, sandbox = network_fixtures("run")
full = pytest.mark.full
GO_CLIENT = ROOT / "build/programs/fetch-go"
FETCH = "import sys, urllib.request; print(urllib.request.urlopen(sys.argv[1]).read().decode())"
PIP = [sys.executable, "-m", "pip", "download", "--retries=0", "--disable-pip-version-check"]
NPM = ["npm", "view", "--fetch-retries=0", "--no-update-notifier"]
CLIENTS = {
    "git": ["git", "ls-remote", "https://{}/hello.git"],
    "pip": [*PIP, "--index-url=https://{}/simple", "hello"],
    "npm": [*NPM, "--registry=https://{}/npm", "hello", "name"],
    "node": ["node", PROGRAMS / "fetch.js", "https://{}/hello"],
    "python": [*PYTHON, "-c", FETCH, "https://{}/hello"],
    "go": [GO_CLIENT, "https://{}/hello"],
}


@pytest.fixture(scope="module", autouse=True)
def site(network):
    """A repository, a Python package and an npm package, each called hello."""
    script = """
        git init -q --bare hello.git && cd hello.git
        git update-ref refs/tags/hello $(git hash-object -w ../hello) && git update-server-info
    """
    subprocess.run(["sh", "-ec", script], cwd=network.site, check=True)
    (network.site / "simple/hello").mkdir(parents=True)
    with zipfile.ZipFile(network.site / "simple/hello/hello-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr(
            "hello-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: hello\nVersion: 1"
        )
        wheel.writestr("hello-1.dist-info/WHEEL", "Wheel-Version: 1.0\n")
    release = {"name": "hello", "version": "1.0.0"}
    package = {"name": "hello", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": release}}
    (network.site / "npm").mkdir()
    (network.site / "npm/hello").write_text(json.dumps(package))


def go_build():
    settings = {"GOCACHE": str(CACHE / "go"), "CGO_ENABLED": "0", "GOTOOLCHAIN": "local"}
    command = ["go", "build", "-o", GO_CLIENT, PROGRAMS / "fetch.go"]
    subprocess.run(command, env=os.environ | settings, check=True)


def client_start(sandbox, client, host, proxy):
    """With nothing of this machine's own settings, which may name another proxy or registry."""
    trust = ("SSL_CERT_FILE", "GIT_SSL_CAINFO", "PIP_CERT", "NODE_EXTRA_CA_CERTS")
    settings = [f"{name}={sandbox.network.certificate}" for name in trust]
    settings += [f"PATH={PATH}:{os.environ['PATH']}", f"HOME={sandbox.work}"]
    settings += ["PIP_CONFIG_FILE=/dev/null", f"npm_config_globalconfig={sandbox.work}/none"]
    settings += [f"https_proxy={proxy}"] if proxy else []
    argv = [str(word).replace("{}", host) for word in CLIENTS[client]]
    return sandbox.start("env", "-i", *settings, "sh", "-c", '"$@" || echo failed', "sh", *argv)


@pytest.mark.parametrize(
    "client, proxy",
    [
        *((client, f"http://{HTTP_PROXY}") for client in ("git", "pip", "npm", "node", "python")),
        ("git", f"socks5h://{SOCKS_PROXY}"),
        pytest.param("npm", f"socks5h://{SOCKS_PROXY}", marks=full),
        pytest.param("go", f"http://{HTTP_PROXY}", marks=full),
        pytest.param("go", f"socks5://{SOCKS_PROXY}", marks=full),
    ],
)
def test_a_client_behind_a_proxy(sandbox, network, client, proxy):
    if client == "go":
        go_build()
    log, via = "socks" if "socks" in proxy else "http", proxy.split("//")[1]
    process = client_start(sandbox, client, "allowed.test", proxy)
    output = outcomes(process)
    assert "hello" in str(output) and "failed" not in output
    assert set(destinations(sandbox, process)) == {("proxy", "allowed.test", 443, via)}
    assert "allowed.test" in network.log(log)

    for answer in (["deny"], ["approve", "--scope", "host"]):
        process = client_start(sandbox, client, "other.test", proxy)
        request = sandbox.request(process)
        assert request["event"]["net"]["host"] == "other.test"
        assert "other.test" not in network.log(log)
        sandbox.warden.cli(*answer, request["id"])
        assert ("failed" in outcomes(process)) == (answer == ["deny"])
        assert ("other.test" in network.log(log)) == (answer != ["deny"])


@full
def test_go_sorts_addresses_without_a_question(sandbox):
    """Given two addresses, it connects a UDP socket to each to learn its routes."""
    go_build()
    sandbox.use(allow=LISTS | {"egress": ["both.test:443"]})
    process = client_start(sandbox, "go", "both.test", None)
    wait_for(lambda: process.poll() is not None or sandbox.warden.pending(), "its end")
    assert (sandbox.warden.pending(), outcomes(process)) == ([], ["hello"])
    assert len(sandbox.events(process, "--where", "net.probe=true")) == 2
