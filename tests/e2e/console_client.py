"""A collector with its console, a client for the API, and a browser."""

import contextlib
import http.client
import json
import shutil
import signal
import uuid
from typing import NamedTuple

from harness import TIMEOUT, free_port, rule, wait_for

HOSTILE = "</script><img src=x onerror=document.title='owned'>\x1b[2J\u202e\"'&amp;"
HOSTILE_SHOWN = "<img src=x onerror=document.title="
PHONE = {"viewport": {"width": 390, "height": 760}, "has_touch": True}
RULES = (
    rule(
        "ask-first",
        "process_creation",
        {"Image|endswith": "/touch", "CommandLine|contains": "held-"},
        "pause",
        score=30,
        message="Somebody should look at this.",
    ),
    rule("noted", "file_event", {"TargetFilename|contains": "/noted-"}, level="low", score=5),
    rule("question", "file_event", {"TargetFilename|contains": "/questioned-"}, "pause"),
)


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self):
        return json.loads(self.text)


class Api:
    def __init__(self, port, token=None, tls=None):
        self.port, self.token, self.tls = port, token, tls

    def connect(self):
        if self.tls:
            return http.client.HTTPSConnection(
                "localhost", self.port, timeout=TIMEOUT, context=self.tls
            )
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT)

    @contextlib.contextmanager
    def open(self, method, path, body=None, **headers):
        if self.token:
            headers["Authorization"] = f"Bearer {self.token}"
        with contextlib.closing(self.connect()) as connection:
            connection.request(
                method,
                path if path.startswith("/") else f"/api/v1/{path}",
                json.dumps(body) if isinstance(body, dict) else body,
                {name.replace("_", "-"): value for name, value in headers.items()},
            )
            yield connection.getresponse()

    def call(self, method, path, body=None, **headers):
        with self.open(method, path, body, **headers) as response:
            return Reply(response.status, response.headers, response.read().decode())

    def post(self, path, body=None, **headers):
        return self.call("POST", path, body, **headers)

    def get(self, path):
        reply = self.call("GET", path)
        assert reply.status == 200, reply.text
        return reply.json

    def is_up(self):
        with contextlib.suppress(OSError):
            return self.call("GET", "/healthz").status == 200
        return False


class Site:
    """A collector that serves the console and holds every `touch held-...`."""

    def __init__(self, warden, console=(), tls=None, **config):
        self.warden, self.port, self.tls = warden, free_port(), tls
        self.url = f"http://127.0.0.1:{self.port}"
        warden.configure(
            {"console": {"listen": f"127.0.0.1:{self.port}", **dict(console)}, **config}
        )
        self.rules = warden.rules(*RULES)
        self.start()

    def start(self):
        self.warden.daemon("--no-default-rules", "--rules", self.rules)
        wait_for(Api(self.port, tls=self.tls).is_up, "the console")

    def restart(self, how=signal.SIGTERM):
        self.warden.stop(how)
        self.start()

    def link(self, name, role="approver"):
        return f"{self.url}/#token={self.user(name, role).token}"

    def profile(self, **settings):
        """The flags that run a sandbox under a profile with these settings."""
        return ["--profile", self.warden.rules({"name": "custom", **settings})]

    def refuse_all(self):
        for request in self.warden.pending():
            self.warden.control("kill", sandbox=request["sandbox"]["id"])
        wait_for(lambda: not self.warden.pending(), "the requests to end")

    def user(self, name, role):
        printed = self.warden.cli("token", "create", name, "--role", role).stdout
        assert printed.count("\n") == 1
        return Api(self.port, printed.strip(), self.tls)

    def hold(self, *more, flags=(), before="true"):
        """Starts a command that is held; returns its process, its request and the file it makes."""
        name = f"held-{uuid.uuid4().hex[:8]}"
        child = self.warden.start(
            *("sh", "-c", f'{before}; touch "$@"', "sh", name, *more),
            flags=["--name", name, *flags],
        )
        (request,) = wait_for(
            lambda: [r for r in self.warden.pending() if r["sandbox"]["name"] == name], "a request"
        )
        return child, request, self.warden.work / name

    def answers(self, request):
        records = self.warden.events("--kind", "approval")
        closing = [r for r in records if r["op"] in ("approve", "deny")]
        return [r for r in closing if r["request"] == request["id"]]


def standalone(warden, *args, **options):
    """`cgwarden console` serving by itself; returns its link and a client."""
    child = warden.spawn(warden.argv("console", "--listen", "127.0.0.1:0", *args), **options)
    link = child.stdout.readline().strip()
    assert link, child.stderr.read()
    address, token = link.split("/#token=")
    return link, Api(int(address.rsplit(":", 1)[1]), token)


@contextlib.contextmanager
def chromium():
    from playwright.sync_api import expect, sync_playwright  # the guests have no browser

    expect.set_options(timeout=TIMEOUT * 1000)
    flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        try:
            yield browser
        finally:
            browser.close()


@contextlib.contextmanager
def tab(browser, url, also=(), **options):
    """A page in a fresh profile. It fails on a script error, a policy violation or another site."""
    faults = []
    home = (url.split("#")[0], *also)

    def on_message(message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            faults.append(message.text)

    with browser.new_context(**options) as context:
        context.set_default_timeout(TIMEOUT * 1000)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", on_message)
        page.on("request", lambda sent: sent.url.startswith(home) or faults.append(sent.url))
        page.goto(url)
        yield page
    assert not faults


def card_of(page, request):
    return page.locator(f'article[data-id="{request["id"]}"]')


def panel_of(page, title):
    return page.locator("section", has=page.get_by_role("heading", name=title))


def centre(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def assert_only_text(page):
    """HOSTILE is on the page as text, with its control characters spelt out."""
    text = page.locator("body").inner_text()
    assert HOSTILE_SHOWN in text
    assert "\\x1b[2J" in text
    assert not {"\x1b", "\u202e"} & set(text)
    assert page.locator("img[src=x], [onerror]").count() == 0
    assert page.title() != "owned"
