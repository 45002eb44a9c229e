"""The timeline, the story and the report say what happened, and no more."""

import json
import re

import pytest
from console_client import Site, chromium, panel_of, standalone, tab
from harness import TIMEOUT, Listener, free_port
from playwright.sync_api import expect

SCRIPT = """
mkdir -p .git/hooks locked; : > .git/hooks/pre-commit; cat .git/hooks/pre-commit
: > draft; mv draft final; : > scratch; rm scratch
curl -s http://127.0.0.1:$1/; curl -s http://127.0.0.1:$2/
PATH=/nowhere:/etc/passwd:/bin:/usr/bin env touch held-no
touch held-1; touch held-2
"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture(scope="module")
def job(module_warden):
    """Its first request is refused. Its second is approved with a grant, which covers the third."""
    site, server, closed = Site(module_warden), Listener(), free_port()
    ann = site.user("ann", "approver")
    flags = ["--name", "job"]
    child = site.warden.start("sh", "-c", SCRIPT, "sh", server.port, closed, flags=flags)
    ann.post(f"requests/{site.warden.request()['id']}/deny")
    ann.post(f"requests/{site.warden.request()['id']}/approve", {"scope": "rule", "for": "10m"})
    assert child.wait(TIMEOUT) == 0
    server.close()
    site.warden.control("sync")
    return site, ann, server.port, closed


def test_the_story_counts_what_took_effect(job):
    _, api, _, _ = job
    story = api.get("sandboxes/job/story")
    programs = [(p["command"].split()[0], p["outcome"]) for p in story["processes"]]
    ran = ["sh", "mkdir", "cat", "mv", "rm", "curl", "curl", "env", "touch", "touch"]
    assert [name for name, outcome in programs if outcome == "done"] == ran
    assert [row for row in programs if row[1] != "done"] == [("touch", "refused")]
    totals = story["totals"]
    assert (totals["programs"], totals["files"], totals["temporary_files"]) == (len(ran), 4, 2)
    outcomes = [(r["outcome"]["state"], r["outcome"]["by"]) for r in story["interventions"]]
    assert outcomes == [("refused", "ann"), ("done", "ann")]
    assert story["sandbox"]["interventions"] == 2


def test_a_connect_that_failed_is_not_reached(job):
    _, api, listening, closed = job
    story = api.get("sandboxes/job/story")
    failures = {d["subject"]: d["failed"] for d in story["destinations"] if d["verb"] == "tcp"}
    assert failures == {f"127.0.0.1:{listening}": 0, f"127.0.0.1:{closed}": 1}
    assert story["totals"]["reached"] == 1


def test_the_timeline_shows_outcomes_and_git_and_finds_host_and_port(job, browser):
    site, api, port, _ = job
    with tab(browser, f"{site.url}/#token={api.token}") as page:
        page.get_by_role("link", name="Sandboxes").click()
        page.get_by_role("link", name="job").click()
        rows = page.locator(".timeline summary")
        expect(rows.filter(has_text="runtouch held-no").last).to_contain_text("refused by ann")
        expect(rows.filter(has_text="runtouch held-1")).to_contain_text("approved by ann")
        expect(rows.filter(has_text=re.compile(r"write.*/\.git/hooks/pre"))).to_have_count(1)
        expect(rows.filter(has_text=re.compile(r"read.*/\.git/hooks/pre"))).to_have_count(0)
        page.get_by_label("Search the timeline").fill(f"127.0.0.1:{port}")
        expect(rows.filter(has_text="runtouch")).to_have_count(0)
        expect(rows.filter(has_text=f"connect127.0.0.1:{port}")).to_have_count(1)


@pytest.mark.full
def test_a_call_under_a_grant_names_who_gave_it(job, browser):
    site, api, _, _ = job
    with tab(browser, f"{site.url}/#token={api.token}") as page:
        expect(page.locator(".who")).to_contain_text("ann")
        page.goto(f"{site.url}/#/sandboxes/job")
        for title in ("Timeline", "Passed under a grant"):
            row = panel_of(page, title).locator("li", has_text="runtouch held-2")
            expect(row).to_contain_text("granted by ann")


def test_an_outcome_does_not_depend_on_the_page_or_the_filter(job):
    _, api, _, _ = job
    whole = api.get("events?sandbox=job&outcomes=true&limit=10000")
    calls = [r for r in whole if r["kind"] in ("exec", "connect")]
    assert {r["outcome"]["state"] for r in calls} == {"done", "failed", "refused"}
    for record in calls:
        query = f"kind={record['kind']}&after={record['seq'] - 1}&limit=1&outcomes=true"
        assert api.get(f"events?sandbox=job&{query}") == [record]


def write_records(path, records):
    lines = []
    for seq, record in enumerate(records, 1):
        time = f"2026-01-01T00:00:00.{seq:06}Z"
        sandbox = {"id": "s", "name": "s", "workspace": "/w"}
        lines.append({"id": f"r-{seq}", "seq": seq, "time": time, "sandbox": sandbox, **record})
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def write(path, **more):
    return {"kind": "open", "file": {"path": path, "access": "write"}, **more}


def approval(op, **more):
    return {"kind": "approval", "op": op, "request": "r-1", **more}


HELD = write("/w/f", gate="seccomp", action="pause")
TRACED = write("/w/f", result="ok", action="pause")
ASK, YES, NO = approval("request"), approval("approve"), approval("deny")
SAVING = write("/w/f", gate="seccomp", snapshot=True, thread=7)
UNSAVED = {**HELD, "thread": 7, "stored": {"complete": False}}
FAILURE = {"kind": "result", "call": "open", "ref": "r-1", "result": "EACCES"}


@pytest.mark.parametrize(
    ("records", "state", "changed"),
    [
        ([HELD, ASK], "held", 0),
        ([HELD, ASK, NO], "refused", 0),
        ([HELD, ASK, approval("timeout")], "refused", 0),
        ([HELD, ASK, YES], "approved", 0),
        ([HELD, ASK, YES, approval("proceed")], "done", 1),
        ([HELD, ASK, YES, FAILURE], "failed", 0),
        (
            [HELD, ASK, *[write("/dev/null", gate="lsm")] * 9000, YES, approval("proceed")],
            "done",
            1,
        ),
        ([{**HELD, "enforced": False}], "done", 1),
        ([{**HELD, "action": "deny"}, ASK, YES], "refused", 0),
        ([SAVING, UNSAVED, approval("deny", request="r-2")], "refused", 0),
        ([TRACED, ASK, NO], "done", 1),
        ([{**TRACED, "action": "kill"}], "done", 1),
        ([{**TRACED, "result": "EROFS"}, ASK, YES], "failed", 0),
    ],
)
def test_what_became_of_a_call(warden, records, state, changed):
    html = warden.cli("report", write_records(warden.work / "r.jsonl", records), "s").stdout
    story = json.loads(re.search(r'id="story">(.*?)</script>', html)[1])
    assert story["interventions"][0]["outcome"]["state"] == state
    assert story["totals"]["files"] == changed


@pytest.mark.full
def test_the_report_of_a_large_sandbox_is_folded_and_short(warden, browser):
    def connect(port, protocol="tcp", **more):
        net = {"ip": "127.0.0.1", "port": port, "protocol": protocol}
        return {"kind": "connect", "net": net, "result": "ok", **more}

    shell = {"id": "1-1", "pid": 1, "argv": ["sh", "-c", "wrap 'make all'"], "command": "make all"}
    records = [{"kind": "exec", "process": shell, "result": "ok"}]
    for n in range(2, 3002):
        process = {"id": f"{n}-1", "pid": n, "argv": ["cc", f"{n}.c"], "parent": {"id": "1-1"}}
        records.append({"kind": "exec", "process": process, "result": "ok"})
    records += [write(f"/w/node_modules/p{n // 20}/{n}.js", result="ok") for n in range(8000)]
    records += [write("/w/src/main.c", result="ok"), connect(1), connect(2), connect(53, "udp")]
    records.append(connect(2, kind="result", call="connect", result="ETIMEDOUT"))
    report = warden.work / "r.html"
    warden.cli("report", write_records(warden.work / "r.jsonl", records), "s", "-o", report)
    with tab(browser, report.as_uri(), locale="en-US") as page:
        expect(panel_of(page, "Summary")).to_contain_text(
            "ran 3,001 programs, changed 8,001 files and reached 1 destination."
        )
        assert page.locator("*").count() < 3000
        expect(page.locator(".tree li").first).to_have_text("make all")
        files = panel_of(page, "Files changed")
        expect(files.get_by_role("row", name="/w/src/main.c")).to_be_visible()
        expect(files.locator("summary")).to_have_text("/w/node_modules/8,000 changes")
        files.locator("summary").click()
        files.get_by_text("/w/node_modules/p7/").click()
        expect(files.get_by_role("row", name="/p7/141.js")).to_be_visible()
        panel_of(page, "Process tree").get_by_role("button", name="Show all").click()
        expect(page.locator(".tree li")).to_have_count(3001)


@pytest.mark.full
def test_sandboxes_can_be_sorted_by_risk(warden, browser):
    risks = {"calm": 1, "wild": 90, "last": 20}
    found = {"findings": [{"rule": "r", "level": "low"}], "action": "alert"}
    records = [write("/f", sandbox={"id": n, "name": n}, risk=r, **found) for n, r in risks.items()]
    link, _ = standalone(warden, write_records(warden.work / "r.jsonl", records))
    with tab(browser, link) as page:
        expect(page.locator(".sandboxes .name")).to_have_text(["last", "wild", "calm"])
        page.get_by_label("Sort sandboxes").select_option("risk")
        expect(page.locator(".sandboxes .name")).to_have_text(["wild", "last", "calm"])
