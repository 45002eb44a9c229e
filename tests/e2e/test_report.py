"""The incident report: what it says, that it stands alone, and where it can be made from."""

import json
import re
import shutil
import subprocess

import pytest
from console_client import HOSTILE, HOSTILE_SHOWN, Site, assert_only_text, chromium, tab
from harness import BINARY, TIMEOUT, Listener, wait_for

PLANTED = "planted0123456789secret"
SCRIPT = """
: > "$1"; echo > kept; mv kept moved; echo > gone; rm gone; rm -f /proc/version
curl -s -H "Authorization: Bearer $3" http://127.0.0.1:$4/
(touch held-yes); touch held-no "$2"; exit 3
"""


def story_of(html):
    return json.loads(re.search(r'id="story">(.*?)</script>', html)[1])


@pytest.fixture(scope="module")
def incident(module_warden):
    """A sandbox whose first request is approved and whose second is refused."""
    warden, server = module_warden, Listener()
    site = Site(warden)
    warden.run("sh", "-c", ": > earlier-namesake", flags=["--name", "case"])
    (warden.work / "s.sh").write_text(SCRIPT.replace("$3", PLANTED))
    name = "noted-" + HOSTILE.replace("/", "")
    child = warden.start("sh", "s.sh", name, HOSTILE, "", server.port, flags=["--name", "case"])
    for person, verb, reason in (
        ("owner", "approve", "expected"),
        ("auditor", "deny", "<b>no</b>"),
    ):
        path = f"requests/{warden.request()['id']}/{verb}"
        assert site.user(person, "approver").post(path, {"reason": reason}).status == 200
    assert child.wait(TIMEOUT) == 3
    server.close()
    wait_for(lambda: not warden.json("ps"), "the sandbox's end")
    warden.stop()
    warden.cli("report", "case", "-o", warden.folder / "case.html")
    return warden, warden.folder / "case.html", server.port


def test_it_draws_the_whole_story_alone_and_hostile_text_stays_text(incident):
    _, report, port = incident
    html = report.read_text()
    assert PLANTED not in html
    assert "<img" not in html
    with chromium() as browser, tab(browser, report.as_uri(), offline=True) as page:
        page.wait_for_selector("footer")
        assert_only_text(page)
        parts = {
            section.locator("h2").inner_text().rstrip("0123456789"): section.inner_text()
            for section in page.locator("section").all()
        }
        with tab(browser, report.as_uri(), java_script_enabled=False) as plain:
            assert_only_text(plain)
            assert re.search("auditor.*<b>no</b>", plain.locator("pre").inner_text())
        assert (
            page.locator(".chart .pin").count()
            == sum(len(story_of(html)[k]) for k in ("alerts", "interventions"))
            >= 3
        )
    assert "1 approved, 1 refused" in parts["Summary"]
    assert re.search(r"held-yes.*approved\sby owner\sexpected", parts["Interventions"], re.S)
    assert re.search(r"held-no.*refused\sby auditor\s<b>no</b>", parts["Interventions"], re.S)
    assert HOSTILE_SHOWN in parts["Files changed"]
    assert "earlier-namesake" not in html
    assert f"127.0.0.1:{port}" in parts["Destinations"]
    assert "[redacted]" in parts["Process tree"]


def test_files_and_programs_are_summed_up_rightly(incident):
    warden, report, _ = incident
    story = story_of(report.read_text())
    files = {
        (f["verb"], f["subject"].replace(f"{warden.work}/", "")): (f["count"], f["failed"])
        for f in story["files"]
    }
    assert files["rename", "kept → moved"] == files["delete", "gone"] == (1, 0)
    assert files["create", "held-yes"] == (1, 0)
    assert files["delete", "/proc/version"] == (1, 1)
    root, *others = story["processes"]
    assert (root["exit_code"], "parent" in root) == (3, False)
    assert {program["parent"] for program in others} == {0}
    ran = [p["command"].split()[0] for p in others if "result" not in p]
    assert ran == ["mv", "rm", "rm", "curl", "touch"]
    assert {(p["command"][:13], p["result"]) for p in others[5:]} == {("touch held-no", "EPERM")}


def test_anyone_makes_the_same_report_from_a_bundle_or_a_copy(incident):
    warden, report, _ = incident
    wanted = story_of(report.read_text())
    away = warden.folder / "away"
    shutil.copytree(warden.state / "journal", away / "copy/journal")
    shutil.copy(BINARY, away)
    warden.cli("bundle", wanted["sandbox"]["id"], "-o", away / "case.bundle")
    subprocess.run(["chmod", "-R", "a+rX", away], check=True)
    for words in (["case.bundle"], ["case.bundle", "case"], ["--state", "copy", "case"]):
        done = subprocess.run(
            ["./cgwarden", "report", *words], cwd=away, user=65534, capture_output=True, text=True
        )
        assert story_of(done.stdout) == wanted, done.stderr


def test_an_unknown_sandbox_leaves_no_file(incident):
    warden, _, _ = incident
    done = warden.cli("report", "nobody", "-o", "none.html", check=False)
    assert (done.returncode, '"nobody"' in done.stderr) == (1, True)
    assert not (warden.work / "none.html").exists()


def test_what_does_not_fit_is_counted_and_findings_still_get_in(warden):
    def write(n, **more):
        path = {"path": f"/w/{n}", "access": "write"}
        record = {"kind": "open", "sandbox": {"id": "s"}, "file": path, "result": "ok", **more}
        return json.dumps(record) + "\n"

    lines = [write(n) for n in range(5100)]
    lines.append(write("late", findings=[{"rule": "r", "level": "high"}], action="alert"))
    (warden.work / "records.jsonl").write_text("".join(lines))
    story = story_of(warden.cli("report", "records.jsonl").stdout)
    assert (len(story["files"]), story["omitted"]["files"]) == (5001, 100)
    assert (story["files"][-1]["subject"], len(story["alerts"])) == ("/w/late", 1)


def test_a_report_of_damaged_records_is_written_and_fails(warden):
    (warden.work / "r.jsonl").write_text('{"kind":"exit","sandbox":{"id":"s"}}\n{"kind":\n')
    done = warden.cli("report", "r.jsonl", check=False)
    assert done.returncode == 1 and "could not be read" in done.stderr
    assert (story_of(done.stdout)["records"], story_of(done.stdout)["damaged"]) == (1, 1)


@pytest.mark.parametrize("pipe", ["-", "/dev/stdin"])
def test_a_report_from_a_pipe_needs_the_sandbox_named(warden, pipe):
    record = '{"kind":"exit","sandbox":{"id":"s"}}\n'
    assert story_of(warden.cli("report", pipe, "s", input=record).stdout)["records"] == 1
    done = warden.cli("report", pipe, input=record, check=False)
    assert done.returncode == 1 and "name the sandbox after it" in done.stderr
