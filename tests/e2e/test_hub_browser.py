"""The hub's console in Chromium, with a real OpenID provider, two hubs and two collectors."""

import contextlib
import json
import os
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from console_client import HOSTILE, PHONE, Api, assert_only_text, card_of, chromium, panel_of, tab
from fleet import Balancer, Fleet, Hub
from harness import ROOT, TIMEOUT, rule, wait_for
from playwright.sync_api import expect
from simulated_host import enrolled

PROVIDER = ROOT / "tests/servers/oidc-provider"
ROLES = [
    {"group": "on-call", "role": "approver"},
    {"group": "payments", "role": "approver", "labels": {"team": "payments"}},
    {"group": "platform", "role": "operator"},
]
GROUPS = {
    "first": ["on-call"],
    "second": ["on-call", "other"],
    "payments": ["payments"],
    "admin": ["platform"],
    "outsider": ["other"],
}


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def site():
    """People and hosts reach both hubs through one address."""
    with Fleet() as fleet:
        fleet.hubs += [Hub(fleet.folder, fleet.database) for _ in range(2)]
        balancer = fleet.cleanups.enter_context(contextlib.closing(Balancer(list(fleet.hubs))))
        ports = [hub.port for hub in fleet.hubs]
        fleet.hubs.clear()

        folder = fleet.folder / "provider"
        folder.mkdir()
        secret = "with: odd+characters&"
        client = {
            "client_id": "hub",
            "client_secret": secret,
            "redirect_uris": [f"{balancer.url}/"],
        }
        (folder / "client.json").write_text(json.dumps(client))
        (folder / "secret").write_text(secret + "\n")
        accounts = {
            name: {"email": f"{name}@example.com", "email_verified": True, "groups": groups}
            for name, groups in GROUPS.items()
        }
        (folder / "accounts.json").write_text(json.dumps(accounts))
        fleet.cleanups.callback(subprocess.run, [PROVIDER, "stop", folder], check=True)
        issuer = json.loads(subprocess.check_output([PROVIDER, "start", folder]))["issuer"]

        oidc = {"issuer": issuer, "client_id": "hub", "client_secret_file": "provider/secret"}
        for port in ports:
            fleet.hub(
                {"console": {"url": balancer.url}, "oidc": {**oidc, "roles": ROLES}}, port=port
            )
        yield SimpleNamespace(
            fleet=fleet,
            hub=fleet.hubs[0],
            url=balancer.url,
            issuer=issuer,
            pay=fleet.host("pay-1", {"team": "payments"}, via=balancer),
            web=fleet.host("web-1", {"team": "web"}, via=balancer),
        )


@contextlib.contextmanager
def signed_in(browser, site, account, place="", **options):
    with tab(browser, f"{site.url}/{place}", also=[site.issuer], **options) as page:
        page.get_by_role("button", name="Continue with").click()
        page.locator("[name=login]").fill(account)
        page.locator("[name=password]").fill("any")
        page.get_by_role("button", name="Sign-in").click()
        page.get_by_role("button", name="Continue").click()
        page.wait_for_url(f"{site.url}/**")
        yield page


def picture(page, name):
    """Set CGWARDEN_TEST_PICTURES to a folder to look at the pages."""
    if folder := os.environ.get("CGWARDEN_TEST_PICTURES"):
        page.screenshot(path=Path(folder) / f"hub-{name}.png", full_page=True)


def test_a_person_signs_in_and_answers_the_requests_of_two_hosts(browser, site):
    approved, first, made = site.pay.hold()
    denied, second, unmade = site.web.hold(HOSTILE)
    with signed_in(browser, site, "first", f"#/requests/{second['id']}") as page:
        expect(card_of(page, second)).to_contain_text("from your link")
        expect(page.locator(".who")).to_have_text("first@example.com · approver")
        assert page.url == f"{site.url}/#/requests/{second['id']}"
        expect(card_of(page, first).locator(".host")).to_have_text("pay-1")
        expect(card_of(page, second).locator(".host")).to_have_text("web-1")
        assert_only_text(page)
        picture(page, "requests")
        card_of(page, first).get_by_role("button", name="Approve").click()
        card_of(page, second).get_by_label("Reason").fill("not on a Friday")
        card_of(page, second).get_by_role("button", name="Refuse").click()
        assert (approved.wait(TIMEOUT), made.exists()) == (0, True)
        assert (denied.wait(TIMEOUT) != 0, unmade.exists()) == (True, False)
        assert [r["by"] for r in site.pay.answers(first)] == ["first@example.com"]
        assert [r["reason"] for r in site.web.answers(second)] == ["not on a Friday"]
        expect(panel_of(page, "Recently answered").locator(".host")).to_have_count(2)

        card_of(page, second).get_by_role("link", name="Timeline").click()
        expect(panel_of(page, "Timeline")).to_contain_text("touch")
        expect(page.get_by_role("button", name="Save bundle")).to_be_visible()
        assert_only_text(page)
        picture(page, "sandbox")

        session = Api(site.hub.port, page.evaluate("sessionStorage['cgwarden-token']"))
        assert session.get("session")["expires"]
        page.get_by_role("button", name="Sign out").click()
        wait_for(lambda: session.call("GET", "session").status == 401, "the session to end")
        expect(page.get_by_role("button", name="Continue with")).to_be_visible()
        picture(page, "sign-in")
    done = [e["action"] for e in site.hub.json("audit") if e["by"] == "first@example.com"]
    assert sorted(done) == ["approve", "deny", "result", "result", "sign-in", "sign-out"]


def test_two_people_complete_an_approval_and_one_with_two_sessions_cannot(browser, site):
    child, request, made = site.pay.hold(flags=site.pay.profile(approvers={"ask-first": 2}))
    with signed_in(browser, site, "first") as one, signed_in(browser, site, "first") as again:
        card_of(one, request).get_by_role("button", name="Approve").click()
        expect(card_of(again, request)).to_contain_text("so far by 1: first@example.com")
        card_of(again, request).get_by_role("button", name="Approve").click()
        expect(again.locator(".notice")).to_contain_text("already")
        assert (child.poll(), made.exists(), site.pay.answers(request)) == (None, False, [])
        with signed_in(browser, site, "second") as other:
            card_of(other, request).get_by_role("button", name="Approve").click()
            assert child.wait(TIMEOUT) == 0
        expect(card_of(one, request)).to_contain_text("first@example.com and second@example.com")
        site.hub.cli("token", "revoke", "first@example.com")
        expect(again.get_by_role("alert")).to_contain_text("revoked")
    (answer,) = site.pay.answers(request)
    assert answer["approvers"] == ["first@example.com", "second@example.com"]


@pytest.mark.full
def test_groups_decide_what_a_person_sees(browser, site):
    (_, ours, _), _ = site.pay.hold(), site.web.hold()
    with signed_in(browser, site, "outsider") as page:
        expect(page.get_by_role("alert")).to_contain_text("in no group that has a role")
    with signed_in(browser, site, "payments") as page:
        expect(card_of(page, ours)).to_be_visible()
        for name in ("Sandboxes", "Hosts", "Requests"):
            page.get_by_role("navigation").get_by_role("link", name=name).click()
            expect(page.get_by_role("heading", name=name, level=1)).to_be_visible()
            expect(page.locator("main")).to_contain_text("pay-1")
            expect(page.locator("main")).not_to_contain_text("web-1")
    site.pay.refuse_all()
    site.web.refuse_all()


def test_an_operator_looks_after_hosts_and_policies_and_a_lying_host_hides_nothing(browser, site):
    hub, folder = site.hub, site.fleet.folder
    liar = enrolled(hub, "batch-3", team="data")
    broken = liar.ask("make", sandbox=HOSTILE)
    broken["outcome"] = broken["recent"] = None
    liar.sandboxes[liar.start_sandbox("odd")["sandbox"]["id"]].update(gates=None, warnings=1)
    hub.cli("policy", "key", folder / "key")
    for name, flags in (("deploys", []), ("exports", ["--label", "team=data"])):
        (folder / f"{name}.yml").write_text(json.dumps(rule(name, "file_event", {"Image": "/x"})))
        flags = [*flags, "--key", folder / "key", "--rules", folder / f"{name}.yml"]
        hub.cli("policy", "push", "-", input=hub.cli("policy", "sign", *flags).stdout)
    liar.status["refused"] = {"serial": liar.glance()["policy"], "error": HOSTILE}
    liar.report(liar.seal(20), liar.seal(10))
    child, request, _ = site.web.hold()

    with signed_in(browser, site, "admin") as page:

        def go(name):
            page.get_by_role("navigation").get_by_role("link", name=name).click()

        expect(card_of(page, request)).to_be_visible()
        expect(page.locator("main")).to_contain_text(f"batch-3 describes {broken['id']}")
        go("Sandboxes")
        expect(panel_of(page, "Now").locator(".host-cell")).to_have_text(["web-1", "batch-3"])
        assert_only_text(page)
        picture(page, "sandboxes")
        page.get_by_role("searchbox").fill("web-1")
        expect(panel_of(page, "Now").locator("li")).to_have_count(1)
        page.get_by_role("button", name="Kill").click()
        page.get_by_role("dialog").get_by_role("button", name="Kill").click()
        assert child.wait(TIMEOUT) != 0

        go("Policy")
        expect(page.locator(".policies > li").first).to_contain_text("refused by 1")
        expect(page.locator(".policies > li").last).to_contain_text("takes no policies")
        assert_only_text(page)
        picture(page, "policy")

        go("Hosts")
        expect(panel_of(page, "Alerts")).to_contain_text("cut back or rewritten")
        picture(page, "hosts")
        page.set_viewport_size(PHONE["viewport"])
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        picture(page, "hosts-phone")
        page.set_viewport_size({"width": 1280, "height": 720})
        page.get_by_role("button", name="Close").click()
        page.get_by_role("button", name="Close alert").click()
        expect(panel_of(page, "Alerts")).to_have_count(0)
        page.get_by_role("link", name="pay-1").click()
        expect(panel_of(page, "Rules by hits")).to_be_visible()
        picture(page, "host")
        liar.status["stopping"] = True
        liar.report()
        page.goto(f"{site.url}/#/hosts/batch-3")
        page.get_by_role("button", name="Revoke").click()
        page.get_by_role("dialog").get_by_role("button", name="Revoke").click()
        expect(page.locator("main .badge").first).to_have_text("revoked")

        go("Audit")
        expect(page.locator("tbody tr").first).to_contain_text("host-revoke")
        picture(page, "audit")
        site.fleet.database.stop()
        expect(page.get_by_role("alert")).to_contain_text("cannot reach its database")
        site.fleet.database.start()
        expect(page.get_by_role("alert")).to_be_hidden()
