"""Only the request that a person means is answered, and the page says what an answer does."""

import pytest
from console_client import PHONE, Site, card_of, centre, chromium, panel_of, tab
from harness import TIMEOUT, rule
from playwright.sync_api import expect

SENTENCE = "just a dry run, ja and d'accord "
TALL = {"viewport": {"width": 1200, "height": 1800}}
# Longer than a key waits before it answers. It gives a wrong answer time to be sent.
KEY_DELAY_MS = 1100


@pytest.fixture(scope="module")
def module_site(module_warden):
    return Site(module_warden)


@pytest.fixture
def site(module_site):
    yield module_site
    module_site.refuse_all()


@pytest.fixture(scope="module")
def link(module_site):
    return module_site.link("ann")


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


def button(page, request, name="Approve"):
    return card_of(page, request).get_by_role("button", name=name)


def boxes(page):
    return [card.bounding_box() for card in page.locator("article").all()]


def posts_of(page):
    posts = []
    page.on("request", lambda sent: sent.method == "POST" and posts.append(sent.url))
    return posts


def test_a_card_says_what_is_at_stake(site, browser, link):
    (site.warden.work / "doomed").mkdir()
    (site.warden.work / "doomed/notes").touch()
    (site.warden.work / "<b>").symlink_to("doomed")
    held = rule("wipe", "process_creation", {"Program": "rm"}, "pause")
    site.warden.start("rm", "-r", "<b>/", flags=["--rules", site.warden.rules(held)])
    request = site.warden.request()
    with tab(browser, link) as page:
        expect(card_of(page, request)).to_contain_text(
            "At stake: 1 file, of which a snapshot takes 1 first; <b>/ leads to /"
        )


def test_answers_move_nothing_and_take_no_typing_for_keys(site, browser, link):
    first, second, third = (site.hold()[1] for _ in range(3))
    with tab(browser, link, **TALL) as page:
        page.clock.install()
        posts = posts_of(page)
        expect(button(page, third)).to_be_enabled()
        before, spot = boxes(page), centre(button(page, first))
        page.mouse.click(*spot)
        reason = card_of(page, third).get_by_label("Reason")
        reason.press_sequentially(SENTENCE)
        expect(card_of(page, first)).to_contain_text("approved by ann")
        site.warden.cli("deny", third["id"], "--reason", "a long story " * 60)
        expect(card_of(page, third)).to_contain_text("a long story")
        page.clock.fast_forward("02:00")
        page.keyboard.type(f"{SENTENCE}\nja")
        page.wait_for_timeout(KEY_DELAY_MS)
        expect(reason).to_be_focused()
        assert boxes(page) == before

        page.mouse.click(*spot)
        expect(page.locator(".notice")).to_have_text(
            "Nothing was sent. This request is no longer open."
        )
        assert len(posts) == 1
    assert [r["id"] for r in site.warden.pending()] == [second["id"]]


@pytest.mark.full
def test_a_click_on_a_card_that_has_just_moved_there_is_turned_down_aloud(site, browser, link):
    first, second = (site.hold()[1] for _ in range(2))
    with tab(browser, link, **TALL) as page:
        page.clock.install()
        posts = posts_of(page)
        button(page, first).click()
        expect(card_of(page, first)).to_contain_text("approved by ann")
        page.clock.pause_at(page.evaluate("Date.now() / 1000 + 5"))
        page.get_by_role("button", name="Clear answered").click()
        expect(page.locator("article")).to_have_count(1)
        page.clock.run_for(700)
        page.mouse.click(*centre(button(page, second)))
        expect(page.locator(".notice")).to_contain_text("Nothing was sent")
        assert len(posts) == 1
        page.clock.resume()
        button(page, second, "Refuse").click()
        expect(card_of(page, second)).to_contain_text("refused by ann")


def test_a_sentence_outside_any_field_answers_nothing(site, browser, link):
    child, request, made = site.hold()
    with tab(browser, link) as page:
        posts = posts_of(page)
        expect(button(page, request)).to_be_enabled()
        for sentence in ("just a", "and so on", "a day", "dada", "jam ja"):
            page.keyboard.press("Escape")
            card_of(page, request).locator(".held").click()
            page.keyboard.type(sentence)
            expect(page.locator(".notice")).to_contain_text("looks like typing")
        button(page, request).focus()
        page.keyboard.type("it is fine\n")
        card_of(page, request).get_by_label("Approve what").focus()
        page.keyboard.type("a the")
        expect(card_of(page, request).get_by_label("Approve what")).to_have_value("action")
        page.wait_for_timeout(KEY_DELAY_MS)
        assert not posts

        card_of(page, request).locator(".held").click()
        page.keyboard.press("a")
        assert child.wait(TIMEOUT) == 0
    assert made.exists()


@pytest.mark.full
def test_keys_do_not_answer_a_card_that_is_out_of_view(site, browser, link):
    requests = [site.hold()[1] for _ in range(3)]
    with tab(browser, link, viewport={"width": 1000, "height": 600}) as page:
        posts = posts_of(page)
        expect(button(page, requests[2])).to_be_enabled()
        page.keyboard.press("j")
        page.evaluate("scrollTo(0, 700)")
        expect(card_of(page, requests[0]).locator(".held")).not_to_be_in_viewport()
        for key in "ad":
            page.keyboard.press(key)
            expect(page.locator(".notice")).to_contain_text("out of view")
        button(page, requests[0]).evaluate("button => button.focus({preventScroll: true})")
        page.keyboard.press("Enter")
        page.wait_for_timeout(KEY_DELAY_MS)
        assert not posts


def test_on_a_phone_a_linked_request_stays_with_its_answer_and_shows_whole(site, browser, link):
    site.hold()
    linked = site.hold("word " * 100 + "the-end")[1]
    other = site.hold()[1]
    with tab(browser, link, **PHONE) as page:
        expect(card_of(page, other)).to_be_visible()
        page.goto(f"{site.url}/#/requests/{linked['id']}")
        expect(card_of(page, linked)).to_be_focused()
        held = card_of(page, linked).locator(".held")
        expect(held).to_contain_text("the-end")
        assert held.evaluate("box => box.scrollHeight <= box.clientHeight")
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        before = boxes(page)
        site.warden.cli("deny", linked["id"])
        expect(card_of(page, linked)).to_contain_text("refused by")
        assert boxes(page) == before

        page.reload()
        expect(panel_of(page, "in your link")).to_contain_text("refused by")
        expect(page.get_by_role("link", name="2 waiting")).to_be_visible()
        expect(page.locator("article")).to_have_count(0)
        page.goto(f"{site.url}/#/requests/{linked['id']}99")
        expect(page.locator("main")).to_contain_text("check its id")
        site.warden.cli("kill", other["sandbox"]["id"])
        page.goto(f"{site.url}/#/requests/{other['id']}")
        expect(page.locator("main")).to_contain_text("its sandbox has ended")


@pytest.mark.full
def test_a_command_that_needs_scrolling_says_so(site, browser, link):
    request = site.hold("\x01" * 500)[1]
    longer = site.hold("word " * 2000 + "the-end")[1]
    with tab(browser, link, **PHONE) as page:
        expect(card_of(page, request)).to_contain_text("scroll to its end")
        held = card_of(page, longer).locator(".held")
        held.press("End")
        expect(held).to_contain_text("the-end")


@pytest.mark.full
def test_a_grant_is_reported_only_where_one_was_made(site, browser, link):
    once, granted = (site.hold()[1] for _ in range(2))
    with tab(browser, link, **TALL) as page:
        scope, lasting = (card_of(page, granted).locator(f"[name={n}]") for n in ("scope", "for"))
        scope.select_option("rule")
        lasting.select_option("once")
        expect(scope).to_have_value("action")
        scope.select_option("rule")
        button(page, granted).click()
        expect(card_of(page, granted)).to_contain_text("(whole rule, for 10m)")
        site.warden.cli("approve", once["id"], "--scope", "rule", "--for", "once")
        expect(card_of(page, once).locator(".outcome")).to_have_text("approved by root")


@pytest.mark.full
def test_a_card_about_the_past_says_that_refusing_suspends(site, browser, link):
    flags = [*site.profile(gate=["exec"]), "--name", "past"]
    site.warden.start("sh", "-c", ": > questioned-1; sleep 600", flags=flags)
    request = site.warden.request()
    with tab(browser, link) as page:
        expect(card_of(page, request)).to_contain_text("already happened")
        expect(card_of(page, request)).to_contain_text("refusing suspends it")
        button(page, request, "Refuse and suspend").click()
        expect(card_of(page, request).locator(".outcome")).to_contain_text("suspended by ann")
        assert site.warden.sandbox("past")["state"] == "suspended"
        page.goto(f"{site.url}/#/sandboxes/past")
        for title in ("Interventions", "Timeline"):
            row = panel_of(page, title).locator("li", has_text="/questioned-1").last
            expect(row).to_contain_text("happened")
        assert "refused" not in page.locator("main").inner_text()
    site.warden.cli("kill", "past")


@pytest.mark.full
def test_each_tab_keeps_its_own_identity(site, browser, link):
    def another(address):
        other = page.context.new_page()
        other.goto(address)
        return other

    with tab(browser, link) as page:
        expect(page.locator(".who")).to_contain_text("ann")
        expect(another(site.link("val", "viewer")).locator(".who")).to_contain_text("val")
        expect(another(f"{site.url}/#token=cgw_bad").get_by_role("alert")).to_contain_text(
            "unknown"
        )
        page.goto(f"{site.url}/#token=cgw_worse")
        expect(page.locator(".notice")).to_contain_text("still ann")
        page.reload()
        expect(page.locator(".who")).to_contain_text("ann")
        fresh = another(site.url)
        expect(fresh.locator(".who")).to_contain_text("ann")
        fresh.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("Token")).to_be_visible()


@pytest.mark.full
def test_many_requests_with_long_arguments_can_be_listed_and_answered(site, browser, link):
    requests = [site.hold("x" * 100_000)[1] for _ in range(2)]
    for _ in range(58):
        site.warden.start("sh", "-c", 'touch held-long "$@"', "sh", "x" * 100_000)
    api = site.user("lister", "viewer")
    with tab(browser, link) as page:
        expect(page.locator("article")).to_have_count(60)
        assert len(api.get("requests")) == 60
        assert len(api.call("GET", "session").text) < 5000
        button(page, requests[1], "Refuse").click()
        expect(card_of(page, requests[1])).to_contain_text("refused by ann")
    answer = api.get(f"requests/{requests[1]['id']}")
    assert answer["event"]["truncated"] == ["process.argv"]
    assert len(str(answer)) < 20_000
