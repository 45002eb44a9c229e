// The first page: open requests, oldest first, and the latest answers.
import { ApiError, get, may, session } from "./api.js";
import { h, panel, slot } from "./dom.js";
import { clock } from "./format.js";
import { answerLine, describe } from "./record.js";
import { leadUp, RequestCard } from "./request-card.js";
import { sandboxLink } from "./sandbox-controls.js";

const LINGER_MS = 6000;
const KEYS = [
  ["j", "next"],
  ["k", "previous"],
  ["r", "reason"],
  ["a", "approve"],
  ["d", "refuse"],
];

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
        answer.event?.sandbox && sandboxLink(answer.event.sandbox),
        h("span", "quiet", verb),
        h("code", "", subject.slice(0, 300)),
      ),
      h("div", "", answerLine(answer)),
    ),
  );
}

/** @param {boolean} live */
function nothingWaits(live) {
  return h(
    "div",
    "empty",
    h("img", { src: "web/icon.svg", alt: "" }),
    h("h2", "", "Nothing is waiting for you"),
    h(
      "p",
      "quiet",
      live
        ? "When a rule holds an action, it appears here at once."
        : "No collector runs on this journal, so there is nothing to answer.",
    ),
  );
}

/**
 * The answer to a request that is no longer open.
 * @param {string} id
 * @returns {Promise<Partial<Answer> & {error?: string}>}
 */
async function lookUp(id) {
  try {
    return await get(`requests/${encodeURIComponent(id)}`);
  } catch (error) {
    if (!(error instanceof ApiError) || error.status !== 404) throw error;
    return { error: "This request is no longer open: its sandbox has ended or was suspended." };
  }
}

/** @param {(Partial<Answer> & {error?: string}) | null} linked */
function drawLinked(linked) {
  if (!linked?.answer) return linked?.error && h("p", "warning", linked.error);
  return panel(
    "The request in your link has been answered",
    h("ol", "incidents", answeredRow(/** @type {Answer} */ (linked))),
  );
}

class RequestsPage {
  /**
   * @param {string} wanted the id of the request that a link named; may be empty
   * @param {() => void} refresh
   */
  constructor(wanted, refresh) {
    this.wanted = wanted;
    this.onAnswer = refresh;
    /** @type {Map<string, RequestCard>} */
    this.cards = new Map();
    this.list = h("div", { class: "stack", "aria-live": "polite" });
    this.linked = slot(drawLinked);
    this.empty = slot((/** @type {boolean[]} */ [none, live]) => none && nothingWaits(live));
    this.answers = slot(
      (/** @type {Answer[]} */ answers) =>
        answers.length > 0 &&
        panel("Recently answered", h("ol", "incidents", answers.map(answeredRow))),
    );
    const keys = KEYS.map(([key, what]) => h("span", "", h("kbd", "", key), what));
    this.node = h(
      "div",
      "stack narrow",
      h("div", "title", h("h1", "", "Requests"), may("approver") && h("p", "keys", keys)),
      this.linked.node,
      this.empty.node,
      this.list,
      this.answers.node,
    );
    this.timer = setInterval(() => this.cards.forEach((card) => card.tick()), 500);
  }

  /** @param {OpenRequest[]} open */
  async refresh(open) {
    for (const request of open.filter(({ id }) => !this.cards.has(id))) {
      const card = new RequestCard(request, await leadUp(request), this.onAnswer);
      this.cards.set(request.id, card);
      this.list.append(card.node);
    }
    const ids = new Set(open.map(({ id }) => id));
    for (const [id, card] of this.cards) if (!ids.has(id)) await this.retire(id, card);
    this.empty.show([this.cards.size === 0, session.live]);
    if (this.wanted) {
      const card = this.cards.get(this.wanted);
      if (card) card.node.focus();
      else this.linked.show(await lookUp(this.wanted));
      this.wanted = "";
    }
    this.answers.show(await get("answers"));
  }

  /**
   * An answered card says by whom and stays a while, so the next does not jump under the pointer.
   * @param {string} id
   * @param {RequestCard} card
   */
  async retire(id, card) {
    if (!card.closedAt) {
      const answer = await lookUp(id);
      if (!card.sending && !card.closedAt) card.closeByOther(answer, false);
    } else if (Date.now() - card.closedAt > LINGER_MS) {
      const all = [...this.cards.values()];
      all.slice(all.indexOf(card) + 1).forEach((moved) => moved.holdStill());
      card.node.remove();
      this.cards.delete(id);
    }
  }

  /**
   * Only a card that has the focus is answered by a key, never one that has just appeared.
   * @param {string} key
   */
  onKey(key) {
    const all = [...this.cards.values()];
    const at = all.findIndex((card) => card.node.contains(document.activeElement));
    if (key === "j" || key === "k") {
      const ahead = key === "j" ? all.slice(at + 1) : all.slice(0, Math.max(at, 0)).reverse();
      ahead.find((card) => !card.closedAt)?.node.focus();
    } else if (at >= 0 && (key === "a" || key === "d")) {
      all[at].answer(key === "a" ? "approve" : "deny");
    } else if (at >= 0 && key === "r") {
      all[at].reason.focus();
    } else {
      return false;
    }
    return true;
  }

  close() {
    clearInterval(this.timer);
  }
}

/**
 * @param {string} wanted
 * @param {() => void} refresh
 * @returns {Page}
 */
export function requestsPage(wanted, refresh) {
  return new RequestsPage(wanted, refresh);
}
