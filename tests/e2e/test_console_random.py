"""Two people type, click and scroll at random, while requests come, expire and are answered and the
collector restarts. The test notes what each person saw and meant; the journal may hold no other
answer of theirs."""

import contextlib
import random
import signal
import uuid

import pytest
from console_client import PHONE, Site, chromium, standalone, tab
from playwright.sync_api import expect

WORDS = ["just", "a", "dry", "run", "and", "ja", "dad", "okay", "kara", "add"]
VERBS = {"a": "approve", "d": "deny"}

# The test's own reading of the screen, which uses nothing of the page's code.
SEEN = """() => {
  const inView = (node, share) => {
    const { top, bottom, height } = node.getBoundingClientRect();
    return Math.min(bottom, innerHeight) - Math.max(top, 0) >= height * share - 1;
  };
  const focus = document.activeElement, card = focus.closest("article");
  const buttons = [...document.querySelectorAll("article button")].filter(b => inView(b, 1));
  return {
    chosen: card && !focus.matches("input, select") && inView(card.querySelector(".held"), 1)
      ? card.dataset.id : null,
    buttons: buttons.map(button => {
      const { x, y, width, height } = button.getBoundingClientRect();
      return [button.closest("article").dataset.id, button.className, x + width/2, y + height/2];
    }),
    places: Object.fromEntries([...document.querySelectorAll("article")].map(card =>
      [card.dataset.id, [card.offsetTop, card.offsetHeight]])),
  };
}"""


class Person:
    def __init__(self, name, page, chance):
        self.name, self.page, self.chance = name, page, chance
        self.meant, self.places = set(), {}

    def look(self):
        seen = self.page.evaluate(SEEN)
        moved = {id for id, place in self.places.items() if seen["places"].get(id, place) != place}
        assert not moved, f"cards moved under {self.name}"
        self.places = seen["places"]
        return seen

    def click(self, meanwhile):
        """Aims at a button, and presses only after the world has gone on."""
        buttons = self.look()["buttons"]
        if not buttons:
            return self.choose(meanwhile)
        request, verb, x, y = self.chance.choice(buttons)
        meanwhile()
        self.page.wait_for_timeout(self.chance.choice([0, 100, 700]))
        self.meant.add((request, verb))
        self.page.mouse.click(x, y)
        return None

    def choose(self, _):
        self.page.keyboard.press("Escape")
        self.page.keyboard.press(self.chance.choice("jjk"))

    def press(self, meanwhile):
        if self.chance.random() < 0.7:
            self.choose(meanwhile)
        key = self.chance.choice("ad")
        self.meant.add((self.look()["chosen"], VERBS[key]))
        self.page.keyboard.press(key)
        self.page.wait_for_timeout(900)

    def type(self, meanwhile):
        """In the reason field or beside it. The words go on whatever happens to the card."""
        self.page.keyboard.type(self.chance.choice(["r", ""]))
        for _ in range(2):
            self.page.keyboard.type(" ".join(self.chance.sample(WORDS, 3)) + " ")
            meanwhile()

    def scroll(self, _):
        self.page.evaluate("by => scrollBy(0, by)", self.chance.randint(-600, 800))

    def clear(self, _):
        clearer = self.page.get_by_role("button", name="Clear answered")
        if clearer.is_visible():
            clearer.click()
            self.places = {}

    def act(self, meanwhile):
        acts = [self.click, self.press, self.type, self.scroll, self.choose, self.clear]
        self.chance.choices(acts, [4, 3, 3, 2, 2, 1])[0](meanwhile)
        self.look()


@pytest.mark.parametrize(
    ("seed", "steps"),
    [(1, 12), pytest.param(2, 60, marks=pytest.mark.full)],
)
def test_every_answer_is_for_the_request_that_was_seen_and_meant(warden, seed, steps):
    def arrive():
        flags = brief if chance.random() < 0.3 else []
        warden.start("sh", "-c", f"touch held-{uuid.uuid4().hex[:8]}", flags=flags)

    def meanwhile():
        waiting = warden.pending()
        if len(waiting) < 3 or chance.random() < 0.15:
            arrive()
        elif chance.random() < 0.3:
            warden.control(chance.choice(["approve", "deny"]), id=chance.choice(waiting)["id"])

    def answers():
        records = warden.events("--kind", "approval")
        return {(r["by"], r["request"], r["op"]) for r in records if r.get("by") in ("ann", "bob")}

    chance, site = random.Random(seed), Site(warden)
    brief = site.profile(approval_timeout="3s")
    # One has the collector's own console, which goes down with it; the other's stays up.
    apart = standalone(warden)[0].split("#")[0]
    links = {"ann": site.link("ann"), "bob": f"{apart}#token={site.user('bob', 'approver').token}"}
    with chromium() as browser, contextlib.ExitStack() as stack:
        people = [
            Person(name, stack.enter_context(tab(browser, link, **options)), chance)
            for (name, link), options in zip(links.items(), ({}, PHONE), strict=True)
        ]
        for _ in range(3):
            site.hold()
        for person in people:
            expect(person.page.get_by_role("button", name="Approve").nth(2)).to_be_enabled()
        step = 0
        # On a busy machine many tries come too late, so it goes on until some have counted.
        while step < steps or len(answers()) < steps // 10:
            assert step < 10 * steps, "the page takes no answers"
            if step % 30 == 6:
                site.restart(chance.choice([signal.SIGTERM, signal.SIGKILL]))
            meanwhile()
            chance.choice(people).act(meanwhile)
            step += 1
    meant = {(person.name, *answer) for person in people for answer in person.meant}
    assert answers() <= meant
