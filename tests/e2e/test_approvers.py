"""Requests that need several people, on a single host."""

import signal

import pytest
from console_client import Site, card_of, chromium, tab
from harness import TIMEOUT, json_lines, rule, wait_for
from playwright.sync_api import expect


@pytest.fixture(scope="module")
def site(module_warden):
    return Site(module_warden)


def hold(site, approvers=None, **more):
    return site.hold(flags=site.profile(approvers=approvers or {"ask-first": 2}), **more)


def approvals(site, request):
    records = site.warden.events("--kind", "approval")
    return [r for r in records if r["request"] == request["id"] and r["op"] != "proceed"]


def sudo(site, name, *args, **options):
    return site.warden.cli(*args, env={**site.warden.env, "SUDO_USER": name}, **options)


def told_until_held(child):
    """What run says up to its next word of the request, which it repeats for each new collector."""
    told = ""
    for line in child.stderr:
        told += line
        if line.startswith("cgwarden: held: "):
            break
    return told


def test_two_people_approve_and_a_vote_outlasts_the_collector(site):
    child, request, made = hold(site)
    told = told_until_held(child)
    assert (request["needed"], request["approvers"]) == (2, [])
    counted = sudo(site, "first", "approve", request["id"], "--reason", "looks right")
    assert "1 of 2 approvals" in counted.stdout
    # Twice, so that the vote is read once from its record and once from a checkpoint.
    for how in (signal.SIGKILL, signal.SIGTERM):
        site.restart(how)
        told += told_until_held(child)
    assert "2 different people to approve; so far first" in site.warden.cli("pending").stdout

    again = site.user("FIRST", "approver").post(f"requests/{request['id']}/approve")
    assert again.status == 403 and "has approved this request already" in again.text
    assert site.warden.cli("resume", request["sandbox"]["id"], check=False).returncode == 1
    assert not made.exists()
    last = site.user("second", "approver").post(f"requests/{request['id']}/approve")
    assert last.json == {"ok": True, "by": "second", "needed": 2, "approvers": ["first", "second"]}
    assert child.wait(TIMEOUT) == 0 and made.exists()
    told += child.stderr.read()
    assert "still held: it needs 2 different people to approve; so far first" in told
    assert "approved by first and second" in told
    report = site.warden.cli("report", request["sandbox"]["id"], "-o", "-")
    assert "first and second" in report.stdout
    assert [(r["op"], r.get("by"), r.get("approvers")) for r in approvals(site, request)] == [
        ("request", None, None),
        ("vote", "first", ["first"]),
        ("approve", "second", ["first", "second"]),
    ]
    assert site.warden.cli("replay", "--diff").returncode == 0


def test_one_refusal_ends_it(site):
    child, request, made = hold(site, {"high": 3})
    for name in ("first", "second"):
        sudo(site, name, "approve", request["id"])
    sudo(site, "first", "deny", request["id"])
    assert child.wait(TIMEOUT) != 0 and not made.exists()
    late = sudo(site, "third", "approve", request["id"], check=False)
    assert "already denied by first" in late.stderr


@pytest.mark.parametrize(
    "first, second, granted",
    [
        ([], ["--scope", "rule"], ("action", "once")),
        (["--scope", "rule"], [], (None, None)),
        (["--scope", "rule", "--for", "10m"], ["--scope", "rule"], ("rule", "600s")),
    ],
)
def test_only_what_both_agreed_to_is_granted(site, first, second, granted):
    child = site.warden.start(
        *("sh", "-c", "touch held-one; touch held-two"),
        flags=site.profile(approvers={"ask-first": 2}),
    )
    request = site.warden.request()
    sudo(site, "first", "approve", request["id"], *first)
    sudo(site, "second", "approve", request["id"], *second)
    record = approvals(site, request)[-1]
    assert (record.get("scope"), record.get("duration")) == granted
    if granted[0] == "rule":
        assert child.wait(TIMEOUT) == 0
        assert "granted by first and second" in site.warden.cli("events").stdout
    else:
        assert "held-two" in site.warden.request()["event"]["process"]["argv"]
        site.refuse_all()


@pytest.mark.parametrize(
    "approvers, needed",
    [
        ({"critical": 2}, None),
        ({"high": 2}, 2),
        ({"low": 2, "critical": 4}, 2),
        ({"low": 2, "medium": 3}, 3),
        ({"high": 3, "ask-first": 1}, None),
    ],
)
def test_a_level_counts_for_those_above_it_and_a_rule_goes_first(site, approvers, needed):
    _, request, _ = hold(site, approvers)
    assert request.get("needed") == needed
    site.refuse_all()


@pytest.mark.parametrize(
    "approvers, cause",
    [
        ({"critcal": 2}, 'unknown rule "critcal"'),
        ({"high": 0}, "1 to 9"),
        (2, "maps levels and rules to numbers"),
    ],
)
def test_a_mistake_in_approvers_starts_nothing(site, approvers, cause):
    done = site.warden.run("true", flags=site.profile(approvers=approvers), check=False)
    assert done.returncode == 125 and cause in done.stderr


def test_a_replay_counts_the_votes_under_its_own_profile(warden):
    lines = [
        '{"kind":"exec","id":"a-1","gate":"seccomp","process":{"exe":"/bin/x","argv":["x"]}}',
        '{"kind":"approval","op":"approve","request":"a-1","risk":0,"by":"first"}',
        '{"kind":"approval","op":"vote","request":"a-1","risk":0,"by":"second"}',
    ]
    rules = warden.rules(rule("ask", "process_creation", {"Image": "/bin/x"}, "pause", score=30))

    def risks(people):
        flags = ["--rules", rules, "--profile", warden.rules({"approvers": {"ask": people}})]
        done = warden.cli("replay", "-", "--json", *flags, input="\n".join(lines))
        return [record["risk"] for record in json_lines(done.stdout)]

    # An approval takes back the risk that its request added.
    assert [risks(people) for people in (1, 2, 3)] == [[30, 0, 0], [30, 30, 0], [30, 30, 30]]


@pytest.mark.full
def test_the_card_stays_open_until_the_second_person(site):
    child, request, _ = hold(site)
    with chromium() as browser, tab(browser, site.link("on-call")) as page:
        card = card_of(page, request)
        expect(card).to_contain_text("Needs 2 different people. Approved so far by 0")
        card.get_by_role("button", name="Approve").click()
        expect(card).to_contain_text("Approved so far by 1: on-call")
        card.get_by_role("button", name="Approve").click()
        expect(page.locator("body")).to_contain_text("has approved this request already")
        sudo(site, "reviewer", "approve", request["id"])
        expect(card.locator(".outcome")).to_contain_text("on-call and reviewer")
    assert wait_for(lambda: child.poll() is not None) and child.returncode == 0
