"""Snapshots in the console: the list, the diff, undo, and who may do which."""

import os
import subprocess

import pytest
from console_client import HOSTILE, PHONE, Site, assert_only_text, chromium, panel_of, tab
from harness import TIMEOUT, rule, wait_for
from playwright.sync_api import expect

ODD = os.fsdecode(b"caf\xe9")


@pytest.fixture(scope="module")
def site(module_warden):
    return Site(module_warden)


@pytest.fixture(scope="module")
def operator(site):
    return site.user("ops", "operator")


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


def wreck(site, name):
    """A sandbox, ended by now, that edits, deletes and adds. Returns its workspace."""
    work = site.warden.work / name
    work.mkdir()
    for file in ("edited", "deleted", ODD):
        (work / file).write_text("the first draft\n")
    script = 'read -r _; printf "%s\\n" "$1" > edited; rm deleted caf*; : > added'
    child = site.warden.start(
        "sh", "-c", script, "sh", HOSTILE, flags=["--name", name], cwd=work, stdin=subprocess.PIPE
    )
    site.warden.sandbox(name)
    # On a busy machine the command does not wait for its first snapshot.
    wait_for(lambda: site.warden.cli("snapshots", name, "--json", check=False).stdout, "a snapshot")
    child.communicate("\n", timeout=TIMEOUT)
    site.warden.control("sync")
    return work


def compared(site, page, name):
    expect(page.locator(".who")).not_to_be_empty()
    page.goto(f"{site.url}/#/sandboxes/{name}")
    panel = panel_of(page, "Snapshots")
    panel.get_by_role("button", name="Compare with now").click()
    expect(panel).to_contain_text("1 added, 1 modified, 2 deleted")
    return panel


def test_an_operator_reads_the_diff_and_undoes_one_file_and_then_all(site, operator, browser):
    def undo(button):
        button.click()
        page.get_by_role("dialog").get_by_role("button", name="Undo").click()
        expect(page.get_by_role("dialog")).to_have_count(0)

    work = wreck(site, "wrecked")
    with tab(browser, f"{site.url}/#token={operator.token}", **PHONE) as page:
        panel = compared(site, page, "wrecked")
        panel.locator("li", has_text="edited").get_by_role("button", name="Show").click()
        expect(panel.locator(".patch")).to_contain_text("-the first draft")
        assert_only_text(page)
        assert page.evaluate("document.documentElement.scrollWidth") <= 390

        undo(panel.locator("li", has_text="caf").get_by_role("button", name="Undo"))
        assert set(os.listdir(work)) == {"edited", "added", ODD}
        panel.get_by_role("button", name="Undo all").click()
        expect(page.get_by_role("dialog")).to_contain_text("remove added")
        page.get_by_role("button", name="Cancel").click()
        assert (work / "added").exists()
        undo(panel.get_by_role("button", name="Undo all"))
        expect(panel).to_contain_text("as it was then")
        expect(panel.locator("option", has_text="before an undo")).to_have_count(2)
        expect(panel_of(page, "Interventions")).to_contain_text("by ops")
    texts = {file.name: file.read_text() for file in work.iterdir()}
    assert texts == dict.fromkeys(("edited", "deleted", ODD), "the first draft\n")


def test_other_roles_see_names_but_no_contents_and_cannot_undo(site, browser):
    work, approver = wreck(site, "watched"), site.user("ann", "approver")
    with tab(browser, f"{site.url}/#token={approver.token}") as page:
        expect(compared(site, page, "watched").get_by_role("button")).to_have_count(1)
    assert "first draft" not in approver.call("GET", "sandboxes/watched/diff").text
    assert approver.call("GET", "sandboxes/watched/diff?patch=true").status == 403
    assert approver.post("sandboxes/watched/undo").status == 403
    assert (work / "added").exists()


def test_an_undo_that_is_not_understood_restores_nothing(site, operator):
    work = wreck(site, "misread")
    for body in (
        {"path": ["edited"]},
        {"paths": []},
        {"paths": "edited"},
        {"paths": None},
        {"paths": ["../wrecked"]},
        {"paths_hex": ["zz"]},
        {"dry_run": "true"},
        {"to": "no-such-snapshot"},
    ):
        assert operator.post("sandboxes/misread/undo", body).status in (400, 404), body
    assert set(os.listdir(work)) == {"edited", "added"}
    assert operator.call("GET", "sandboxes/nobody/diff").status == 404


@pytest.mark.full
def test_a_delete_that_was_refused_for_want_of_a_snapshot_is_not_shown_as_done(site, operator):
    work = site.warden.work / "full"
    work.mkdir()
    (work / "large").write_bytes(os.urandom(200_000))
    saves = rule("saves", "file_delete", {"TargetFilename|endswith": "/large"}, snapshot=True)
    small = site.profile(extends="standard", snapshots={"max_size": "100kB"})
    flags = ["--name", "full", "--rules", site.warden.rules(saves), *small]
    child = site.warden.start("rm", "large", flags=flags, cwd=work)
    operator.post(f"requests/{site.warden.request()['id']}/deny")
    assert child.wait(TIMEOUT) != 0
    site.warden.control("sync")
    story = operator.get("sandboxes/full/story")
    assert [(f["verb"], f["count"], f["failed"]) for f in story["files"]] == [("delete", 1, 1)]
    assert story["totals"]["files"] == 0
