"""The web console in headless Chromium, on real held commands."""

import pytest
from console_client import HOSTILE, HOSTILE_SHOWN, Site, assert_only_text, card_of, chromium, tab
from harness import TIMEOUT
from playwright.sync_api import expect


@pytest.fixture(scope="module")
def site(module_warden):
    return Site(module_warden)


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def page(site, browser):
    with tab(browser, site.warden.cli("console").stdout.strip()) as opened:
        expect(opened.get_by_role("heading", name="Requests")).to_be_visible()
        yield opened


def signed_in(site, browser, name, role, **options):
    return tab(browser, f"{site.url}/#token={site.user(name, role).token}", **options)


def test_a_held_command_appears_and_a_click_approves_or_refuses_it(site, page):
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    assert "token" not in page.url
    page.evaluate("window.neverReloaded = true")
    child, request, made = site.hold(before=": > noted-before; : > noted-before")
    card = card_of(page, request)
    for text in (f"touch {made.name}", "Somebody should look", "sh -c", "noted-before", "left"):
        expect(card).to_contain_text(text)
    expect(card.locator(".row", has_text="/noted-before")).to_have_count(1)
    assert not made.exists()
    card.get_by_label("Reason").fill("looks fine")
    card.get_by_role("button", name="Approve").click()
    assert child.wait(TIMEOUT) == 0
    assert made.exists()
    assert [(r["op"], r["reason"]) for r in site.answers(request)] == [("approve", "looks fine")]

    child, request, made = site.hold()
    card_of(page, request).get_by_role("button", name="Refuse").click()
    assert child.wait(TIMEOUT) != 0
    assert not made.exists()
    assert page.evaluate("window.neverReloaded")


def test_the_second_of_two_approvers_is_told_who_won(site, browser):
    child, request, made = site.hold()
    phone = {"viewport": {"width": 360, "height": 700}}
    with (
        signed_in(site, browser, "first", "approver") as first,
        signed_in(site, browser, "second", "approver", **phone) as second,
    ):
        on_its_way = []
        second.route("**/deny", lambda route: on_its_way.append(route))
        with second.expect_request("**/deny"):
            card_of(second, request).get_by_role("button", name="Refuse").click()
        assert second.evaluate("document.documentElement.scrollWidth") <= 360
        card_of(first, request).get_by_role("button", name="Approve").click()
        assert child.wait(TIMEOUT) == 0
        on_its_way[0].continue_()
        expect(card_of(second, request)).to_contain_text("yours did not count: approved by first")
    assert made.exists()
    assert [r["by"] for r in site.answers(request)] == ["first"]


def test_keys_answer_only_the_card_in_focus_and_links_lead_to_theirs(site, page):
    (child_a, a, _), (child_b, b, _) = site.hold(), site.hold()
    expect(card_of(page, b)).to_be_visible()
    page.keyboard.press("a")
    page.goto(f"{site.url}/#/requests/{b['id']}")
    expect(card_of(page, b)).to_be_focused()
    page.keyboard.type("rbad idea\nd")
    assert child_b.wait(TIMEOUT) != 0
    assert (site.answers(a), site.answers(b)[0]["reason"]) == ([], "bad idea")
    expect(card_of(page, b)).to_contain_text("refused by")
    page.keyboard.type("ka")
    assert child_a.wait(TIMEOUT) == 0
    page.reload()
    expect(page.locator("section", has_text="in your link")).to_contain_text("bad idea")


def test_hostile_text_stays_text_on_every_page(site, page):
    name = "noted-" + HOSTILE.replace("/", "")
    label = f"note={HOSTILE_SHOWN}1>"
    child, request, _ = site.hold(name, HOSTILE, flags=["--label", label], before=': > "$2"')
    expect(card_of(page, request).locator(".chip")).to_have_text(label)
    assert_only_text(page)
    card_of(page, request).get_by_label("Reason").fill(f"{HOSTILE_SHOWN}2>")
    card_of(page, request).get_by_role("button", name="Refuse").click()
    child.wait(TIMEOUT)
    page.get_by_role("link", name="Sandboxes").click()
    expect(page.locator(".sandboxes .chip")).to_have_text(label)
    page.get_by_role("link", name=request["sandbox"]["name"]).click()
    for part in ("Timeline", "Process tree", "Interventions", "Files changed"):
        panel = page.locator("section", has=page.get_by_role("heading", name=part))
        expect(panel).to_contain_text(HOSTILE_SHOWN)
    page.locator("summary", has_text=HOSTILE_SHOWN).first.click()
    expect(page.locator(".timeline pre")).to_be_visible()
    assert_only_text(page)


def test_a_viewer_has_no_buttons_and_a_revoked_token_is_signed_out(site, browser):
    child, request, _ = site.hold()
    with tab(browser, f"{site.url}/#/requests/{request['id']}") as page:
        page.get_by_label("Token").fill(site.user("looker", "viewer").token)
        page.keyboard.press("Enter")
        expect(card_of(page, request)).to_be_focused()
        page.keyboard.press("a")
        expect(page.get_by_role("button", name="Approve")).to_have_count(0)
        site.warden.cli("token", "revoke", "looker")
        expect(page.get_by_role("alert")).to_contain_text("revoked")
    assert not site.answers(request)
    site.warden.cli("deny", request["id"])
    child.wait(TIMEOUT)


def test_sandboxes_are_suspended_resumed_and_killed(site, page):
    child = site.warden.start("sleep", "600", flags=["--name", "sleeper"])
    page.get_by_role("link", name="Sandboxes").click()
    row = page.get_by_role("listitem").filter(has_text="sleeper")
    for order, state in (("Suspend", "suspended"), ("Resume", "running"), ("Kill", "killed")):
        row.get_by_role("button", name=order).click()
        page.get_by_role("dialog").get_by_role("button", name=order).click()
        expect(row.locator(".badge")).to_have_text(state)
    assert child.wait(TIMEOUT) == 137


def test_a_sandbox_page_filters_pages_replays_and_feeds_health(site, page):
    script = ": > noted-early; sleep 1; for i in $(seq 300); do : > late-$i; done"
    site.warden.run("sh", "-c", script, flags=["--name", "busy"])
    page.goto(f"{site.url}/#/sandboxes/busy")
    timeline = page.locator(".timeline")
    page.get_by_label("Search the timeline").fill("/LATE-29")
    expect(timeline.locator("li")).to_have_count(11)
    page.get_by_label("Search the timeline").fill("")
    page.get_by_label("Which records").select_option("Writes")
    expect(timeline.locator("li")).to_have_count(100)
    timeline.get_by_role("button", name="Older records").click()
    expect(timeline.locator("li")).to_have_count(200)

    story = site.user("reader", "viewer").get("sandboxes/busy/story")
    begin, end = (page.evaluate("Date.parse", story["sandbox"][k]) for k in ("started", "latest"))
    asleep = story["files"][0]["first"] + 500
    page.get_by_label("Replay position").fill(str(round(1000 * (asleep - begin) / (end - begin))))
    expect(timeline.locator("li")).to_have_count(1)
    expect(timeline).to_contain_text("noted-early")
    expect(page.locator(".tree .later").last).to_contain_text("seq 300")

    page.get_by_role("button", name="False finding").click()
    expect(page.get_by_role("button", name="False finding")).to_have_attribute(
        "aria-pressed", "true"
    )
    with page.expect_download() as saving:
        page.get_by_role("button", name="Save report").click()
    assert "noted-early" in saving.value.path().read_text()
    page.get_by_role("link", name="Health").click()
    expect(page.get_by_role("row", name="noted").get_by_role("cell").last).to_have_text("1")
