"""Where people see prompts and tool calls: the question, trees, the console, the report, sinks."""

import contextlib
import json
import re

import pytest
from console_client import (
    HOSTILE,
    HOSTILE_SHOWN,
    Site,
    assert_only_text,
    card_of,
    chromium,
    panel_of,
    tab,
)
from harness import json_lines, wait_for
from playwright.sync_api import expect
from receivers import Webhook
from tool_sessions import PRELUDE, PYTHON, Session
from workstation import Screen

PROMPT = f"tidy the logs {HOSTILE}"
JOB = f"""
hook(event="prompt", text="look around")
tool("c1", "/bin/true one; /bin/true two")
hook(event="prompt", text={PROMPT!r})
tool("c2", "/bin/true; touch held-file")
"""


@pytest.fixture(scope="module")
def chat():
    with Webhook() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def site(module_warden, chat):
    def file(name, **more):
        return {"name": name, "type": "file", "path": str(module_warden.folder / name), **more}

    slack = chat.sink(module_warden, format="slack", select="approvals")
    sinks = [
        slack | {"name": "discreet-chat"},
        slack | {"name": "chat", "prompts": True},
        file("ecs", format="ecs"),
        file("ocsf", format="ocsf", prompts=True),
    ]
    return Site(module_warden, exporters=sinks)


@pytest.fixture(scope="module")
def refused(site):
    """A session whose one question was shown by `pending`, and refused."""
    session = Session(site.warden).script(JOB)
    request = session.request()
    session.pending = site.warden.cli("pending", "--sandbox", session.name).stdout
    site.warden.cli("deny", request["id"])
    session.finish()
    return session


def test_pending_shows_the_prompt_and_the_call_above_the_action(refused):
    rows = r"prompt +tidy the logs .*\n +call +shell .*touch held-file.*\n +exec +touch held-file"
    assert re.search(rows, refused.pending) and "\x1b" not in refused.pending


def test_so_does_the_terminal(site):
    warden = site.warden
    run = warden.argv("run", "--state", warden.state, "--", *PYTHON, "-c", PRELUDE + JOB)
    with contextlib.closing(
        Screen(warden.folder / "tmux", ["env", "-C", warden.work, *run])
    ) as screen:
        shown = screen.wait("Answer:")
        screen.enter("no")
        screen.wait("exit 0")
    rows = r"Prompt +tidy the logs .*?Tool +shell .*?touch held-file.*?Action +exec touch held-file"
    assert re.search(rows, shown, re.DOTALL), shown


def test_the_tree_groups_by_prompt_and_call(refused):
    def label(record):
        if record["kind"] == "tool":
            return record["tool"].get("id") or record["tool"]["text"][:4]
        return record["process"]["argv"][-1]

    _, *rows = refused.warden.json("events", "--sandbox", refused.name, "--tree")
    assert list(dict.fromkeys((row["depth"], label(row)) for row in rows)) == [
        (2, "look"),
        (3, "c1"),
        (4, "/bin/true one; /bin/true two"),
        (5, "one"),
        (5, "two"),
        (2, "tidy"),
        (3, "c2"),
        (4, "/bin/true; touch held-file"),
        (5, "/bin/true"),
        (5, "held-file"),
    ]
    text = refused.warden.cli("events", "--sandbox", refused.name, "--tree").stdout
    assert '├─ prompt "look around"' in text and "└─ call shell {" in text


def test_sinks_carry_the_call_and_get_prompts_only_if_asked(refused, chat):
    def exported(name):
        path = refused.warden.folder / name

        def complete():
            text = path.read_text() if path.exists() else ""
            return '"op":"end"' in text and text[: text.rindex("\n")]

        return wait_for(complete, f"the sink {name}")

    ecs, ocsf = exported("ecs"), exported("ocsf")
    assert "tidy the logs" in ocsf and not re.search('"text":"(tidy|look)|message":"[^"]*tidy', ecs)
    (held, *_) = [d for d in json_lines(ecs) if d["cgwarden"].get("action") == "pause"]
    assert held["gen_ai"] == {"tool": {"name": "shell", "call": {"id": "c2"}}}
    calls = [d["api"] for d in json_lines(ocsf) if d["class_uid"] == 6003]
    assert {"operation": "shell", "request": {"uid": "c1"}} in calls

    def questions():
        texts = [json.dumps(message) for message in chat.records]
        found = [text for text in texts if "Tool call: shell" in text and refused.name in text]
        return len(found) == 2 and found

    assert sorted("Prompt: tidy" in text for text in wait_for(questions)) == [False, True]


def test_the_console_and_the_report(site):
    session = Session(site.warden).script(JOB + 'call("c3", name="last")')
    request = session.request()
    with chromium() as browser, tab(browser, site.link("viewer-of-tools")) as page:
        card = card_of(page, request)
        expect(card.locator(".intent dd").first).to_contain_text(HOSTILE_SHOWN)
        expect(card.locator(".intent dd").last).to_contain_text("touch held-file")
        assert (
            card.locator(".intent").bounding_box()["y"] < card.locator(".held").bounding_box()["y"]
        )
        assert_only_text(page)
        card.get_by_role("button", name="Refuse").click()
        session.finish()

        page.goto(f"{site.url}/#/sandboxes/{request['sandbox']['id']}")
        timeline = panel_of(page, "Timeline")
        expect(timeline.locator(".call-heading").first).to_have_text("In the tool call shell (c2)")
        expect(timeline.locator(".in-call", has_text="/bin/true two").first).to_be_visible()
        expect(timeline).not_to_contain_text("tools/socket")
        assert_only_text(page)

    report = site.warden.folder / "report.html"
    site.warden.cli("report", session.name, "--output", report)
    with chromium() as browser, tab(browser, report.as_uri()) as page:
        steps = ["look around", "call shell", "tidy the logs", "call shell", "call last"]
        expect(panel_of(page, "Process tree").locator(".reported")).to_contain_text(steps)
        expect(panel_of(page, "Interventions")).to_contain_text("In the tool call shell (c2)")
        assert_only_text(page)
