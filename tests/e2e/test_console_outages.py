"""What the console says while the collector is missing, hung or stopping."""

import contextlib
import os
import signal
import socket
import time
from pathlib import Path

import pytest
from console_client import PHONE, RULES, Site, card_of, chromium, standalone, tab
from harness import TIMEOUT, wait_for
from playwright.sync_api import expect


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


def test_a_new_install_waits_and_a_request_outlives_its_collector(warden, browser):
    def start():
        warden.daemon("--no-default-rules", "--rules", warden.rules(*RULES))

    link, api = standalone(warden)
    with tab(browser, link, **PHONE) as page:
        expect(page.get_by_role("heading", name="Waiting for a collector")).to_be_visible()
        assert not warden.state.exists()
        start()
        child = warden.start("sh", "-c", 'touch held-1 "$0"', "long " * 200)
        request = warden.request()
        card = card_of(page, request)
        card.get_by_role("button", name="Approve").scroll_into_view_if_needed()
        assert page.evaluate("scrollY") > 0

        warden.collector.send_signal(signal.SIGSTOP)
        expect(page.get_by_role("alert")).to_contain_text("does not answer")
        expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)
        expect(page.locator(".link")).to_have_text("offline")

        warden.stop(signal.SIGKILL)
        expect(page.get_by_role("alert")).to_contain_text("1 request will wait")
        card.get_by_role("button", name="Approve").click()
        expect(page.locator(".notice")).to_contain_text("not confirmed")
        assert api.call("GET", f"requests/{request['id']}").status == 503
        late = page.context.new_page()
        late.goto(link)
        expect(late.locator(".empty")).to_contain_text("1 request had no answer")
        late.close()

        start()
        expect(page.get_by_role("alert")).to_be_hidden()
        card.get_by_role("button", name="Approve").click()
        child.wait(TIMEOUT)
    assert (warden.work / "held-1").exists()


@pytest.mark.full
def test_a_bundle_opens_on_its_sandboxes(warden, browser):
    (warden.work / "r.jsonl").write_text('{"kind":"exit","sandbox":{"id":"s","name":"kept"}}\n')
    with tab(browser, standalone(warden, "r.jsonl")[0]) as page:
        expect(page.get_by_role("heading", name="Sandboxes")).to_be_visible()
        expect(page.locator(".link")).to_have_text("read-only")
    assert warden.cli("console", "missing.cgb", check=False).returncode == 1


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def threads(pid):
    return len(list(Path(f"/proc/{pid}/task").iterdir()))


@pytest.mark.full
def test_searches_end_with_their_client_and_with_the_daemon(warden):
    """Measured in the service's own CPU time, against one search that is waited for."""

    def search_many(stack):
        for _ in range(40):
            client = stack.enter_context(socket.create_connection(("127.0.0.1", site.port)))
            request = f"GET /api/v1/{search} HTTP/1.0\r\nAuthorization: Bearer {api.token}\r\n\r\n"
            client.sendall(request.encode())
        wait_for(lambda: threads(service) >= idle + 30, "the searches")

    site = Site(warden)
    api = site.user("seeker", "viewer")
    warden.run("python3", "-c", "for i in range(200_000): open('f', 'w').close()")
    warden.control("sync")
    # Of the collector's helpers, only the service has given up root.
    (service,) = [
        pid
        for pid in warden.helpers()
        if "\nUid:\t0\t" not in Path(f"/proc/{pid}/status").read_text()
    ]
    search, idle = "events?q=nowhere&where=file.path%3D*", threads(service)
    start = cpu_seconds(service)
    assert api.get(search) == []
    one = cpu_seconds(service) - start

    with contextlib.ExitStack() as stack:
        search_many(stack)
    left = cpu_seconds(service)
    wait_for(lambda: threads(service) <= idle, "the searches to end")
    assert cpu_seconds(service) - left < 10 * one

    with contextlib.ExitStack() as stack:
        search_many(stack)
        last = left = cpu_seconds(service)
        warden.collector.terminate()
        while warden.collector.poll() is None:
            with contextlib.suppress(OSError):
                last = cpu_seconds(service)
            time.sleep(0.02)
        assert last - left < 10 * one
