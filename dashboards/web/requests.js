// The first page: open requests, oldest first, and the latest answers.
//
// Nothing here moves under the reader. A new card is added at the end, and one that has been
// answered keeps its place and its size until the person clears it or has left the page alone.
import { ApiError, get, hasRole, session } from "./api.js";
import { fill, h, panel, slot } from "./dom.js";
import { clock, plural } from "./format.js";
import { answerLine, describe } from "./record.js";
import { RequestCard } from "./request-card.js";
import { leadUp } from "./request-details.js";
import { KEYS, RequestKeys } from "./request-keys.js";
import { drawnOrWarning, hostLink, sandboxLink } from "./sandbox-controls.js";

const FETCHED_AT_ONCE = 4;
const LEFT_ALONE_MS = 60_000;

/** @typedef {Partial<OpenRequest & Answer> & {error?: string}} Found open, answered or neither */

/** @param {Answer} answer */
function answeredRow(answer) {
  const { verb, subject } = answer.event
    ? describe(answer.event)
    : { verb: "", subject: answer.id };
  return h(
    "li",
    "",
    h("time", "", clock(answer.answered)),
    h(
      "div",
      "",
      h(
        "div",
        "headline",
        hostLink(answer.host),
        answer.event?.sandbox && sandboxLink(answer.event.sandbox),
        h("span", "quiet", verb),
        h("code", "", subject.length > 300 ? `${subject.slice(0, 300)}…` : subject),
      ),
      h("div", "", answerLine(answer)),
    ),
  );
}

/**
 * Only a collector that answers can say that nothing waits.
 * @param {Pick<Session, "collector" | "unanswered">} state
 */
function drawNoCards({ collector, unanswered }) {
  const unknown = ["Requests cannot be listed", "Some may be waiting. This page keeps trying."];
  const [title, text] = {
    live: ["Nothing is waiting for you", "When a rule holds an action, it appears here at once."],
    stopped: unanswered
      ? [
          `${plural(unanswered, "request")} had no answer when the collector stopped`,
          "Start the collector, and what still waits appears here.",
        ]
      : ["Waiting for a collector", "Once a sandbox runs, what its rules hold appears here."],
    none: ["This is a copy of a journal", "No collector runs on it, so nothing can be answered."],
    silent: unknown,
    unreachable: unknown,
  }[collector];
  return h(
    "div",
    "empty",
    h("img", { src: "web/icon.svg", alt: "" }),
    h("h2", "", title),
    h("p", "quiet", text),
  );
}

/**
 * @param {string} id
 * @returns {Promise<Found>}
 */
async function lookUp(id) {
  try {
    return await get(`requests/${encodeURIComponent(id)}`);
  } catch (error) {
    if (!(error instanceof ApiError) || error.status !== 404) throw error;
    return { error: error.sentence };
  }
}

/** @param {{found: Found, others: number}} linked a request that is not open */
function drawLinked({ found, others }) {
  return [
    found.answer
      ? panel(
          "The request in your link has been answered",
          h("ol", "incidents", answeredRow(/** @type {Answer} */ (found))),
        )
      : h("p", "warning", found.error),
    h("a", { href: "#/requests" }, `See all requests (${others} waiting)`),
  ];
}

class RequestsPage {
  /**
   * @param {string} linkedId the id of the request that a link named; may be empty
   * @param {() => void} refresh
   */
  constructor(linkedId, refresh) {
    this.linkedId = linkedId;
    this.onAnswer = refresh;
    this.lastInput = 0;
    /** @type {Map<string, RequestCard>} */
    this.cards = new Map();
    /** @type {Map<string, HTMLElement>} in the place of requests that cannot be drawn */
    this.warnings = new Map();
    this.list = h("div", { class: "stack", "aria-live": "polite" });
    this.linked = slot(drawLinked);
    this.empty = slot((/** @type {Session | null} */ state) => state && drawNoCards(state));
    this.answers = slot(
      (/** @type {Answer[]} */ answers) =>
        answers.length > 0 &&
        panel(
          "Recently answered",
          h(
            "ol",
            "incidents",
            answers.map((answer) => drawnOrWarning(answer, () => answeredRow(answer))),
          ),
        ),
    );
    this.clearer = h("button", { class: "clear", click: () => this.clear() }, "Clear answered");
    this.finder = h("button", {
      class: "primary finder",
      hidden: true,
      click: () => this.find(),
    });
    const keys = KEYS.map(([key, what]) => h("span", "", h("kbd", "", key), what));
    this.node = h(
      "div",
      "stack narrow",
      h(
        "div",
        "title",
        h("h1", "", "Requests"),
        this.clearer,
        hasRole("approver") && h("p", "keys", keys),
      ),
      this.linked.node,
      this.empty.node,
      this.list,
      this.answers.node,
      this.finder,
    );
    this.closing = new AbortController();
    const { signal } = this.closing;
    this.keys = new RequestKeys(() => [...this.cards.values()], signal);
    for (const input of ["keydown", "pointerdown", "pointermove", "scroll"])
      document.addEventListener(input, () => (this.lastInput = Date.now()), { signal });
    document.addEventListener("scroll", () => this.showHelpers(), { signal });
    this.timer = setInterval(() => this.tick(), 500);
    this.showHelpers();
  }

  open() {
    return [...this.cards.values()].filter((card) => !card.closedAt);
  }

  find() {
    this.open()[0]?.choose();
    // The second half of a double click would land on whatever has been scrolled there.
    this.cards.forEach((card) => card.settle());
  }

  clearable() {
    return [...this.cards].filter(([id, card]) => card.closedAt && id !== this.linkedId);
  }

  showHelpers() {
    const open = this.open();
    const label = `Go to ${plural(open.length, "waiting request")}`;
    this.clearer.style.visibility = this.clearable().length ? "" : "hidden";
    // It floats, so it shows only while there are no buttons that it could cover.
    this.finder.hidden = !open.length || open.some((card) => card.touchesView());
    if (this.finder.textContent !== label) fill(this.finder, label);
  }

  tick() {
    const closings = this.clearable().map(([, card]) => card.closedAt);
    const quiet = Date.now() - Math.max(this.lastInput, ...closings);
    this.cards.forEach((card) => card.tick());
    if (closings.length && !this.open().length && quiet > LEFT_ALONE_MS) this.clear();
    this.showHelpers();
  }

  clear() {
    for (const [id, card] of this.clearable()) {
      card.node.remove();
      this.cards.delete(id);
    }
    this.cards.forEach((card) => card.settle());
    this.showEmpty();
    this.showHelpers();
  }

  showEmpty() {
    const { collector, unanswered, requests } = session;
    const none = !this.cards.size && !requests?.length && !this.linkedId;
    this.empty.show(none ? /** @type {Session} */ ({ collector, unanswered }) : null);
  }

  async refresh() {
    const { collector, requests: ids = [] } = session;
    this.showEmpty();
    if (collector === "silent" || collector === "unreachable") return;
    if (this.linkedId && !this.cards.has(this.linkedId)) {
      // Another request must not stand where the person expects the one in their link.
      const found = await lookUp(this.linkedId);
      if (found.answer || found.error) return this.linked.show({ found, others: ids.length });
      await this.add(ids.includes(this.linkedId) ? ids : [...ids, this.linkedId], true);
    } else {
      await this.closeAnswered(ids);
      await this.add(ids, false);
    }
    const answers = await get("answers");
    const reading = (this.answers.node.firstElementChild?.getBoundingClientRect().top ?? 0) < 0;
    if (!reading) this.answers.show(answers);
  }

  /**
   * A request that is missing from the list may only be out of reach, so each is asked about. So is
   * one that needs several people, for its votes.
   * @param {string[]} ids of the open requests
   */
  async closeAnswered(ids) {
    for (const card of this.open()) {
      if (ids.includes(card.request.id) && !card.request.needed) continue;
      const found = await lookUp(card.request.id).catch(() => null);
      if (found?.approvers) card.showVotes(found.approvers);
      if ((found?.answer || found?.error) && !card.sending && !card.closedAt)
        card.closeByOther(found, false);
    }
  }

  /**
   * @param {string[]} ids of the open requests
   * @param {boolean} toLink whether to show them all at once, and go to the one in the link
   */
  async add(ids, toLink) {
    for (const [id, warning] of this.warnings) warning.hidden = !ids.includes(id);
    const fresh = ids.filter((id) => !this.cards.has(id) && !this.warnings.has(id));
    const build = async (/** @type {string} */ id) => {
      const found = await lookUp(id);
      if (found.answer || found.error) return [];
      const request = /** @type {OpenRequest} */ (found);
      const context = await leadUp(request).catch(() => h("div"));
      const card = drawnOrWarning(
        request,
        () => new RequestCard(request, context, id === this.linkedId, this.onAnswer),
      );
      if (card instanceof RequestCard) return [card];
      this.warnings.set(id, this.list.appendChild(card));
      return [];
    };
    const built = [];
    while (fresh.length && !this.closing.signal.aborted) {
      built.push(...(await Promise.all(fresh.splice(0, FETCHED_AT_ONCE).map(build))).flat());
      if (toLink && (fresh.length || !built.some(({ request }) => request.id === this.linkedId)))
        continue;
      for (const card of built.splice(0)) {
        this.cards.set(card.request.id, card);
        this.list.append(card.node);
        card.settle();
      }
      this.showEmpty();
    }
    if (toLink) this.cards.get(this.linkedId)?.choose();
  }

  close() {
    clearInterval(this.timer);
    this.closing.abort();
  }
}

/**
 * @param {string} linkedId
 * @param {() => void} refresh
 * @returns {Page}
 */
export function requestsPage(linkedId, refresh) {
  return new RequestsPage(linkedId, refresh);
}
