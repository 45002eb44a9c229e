// One request and the form that answers it. Once on the page, a card keeps its size.
import { ApiError, explain, hasRole, now, post, session } from "./api.js";
import { chips, fill, h } from "./dom.js";
import { duration, millis, whole } from "./format.js";
import { tell } from "./notice.js";
import { answerLine, findingList } from "./record.js";
import { ancestry, heldAction } from "./request-details.js";
import { intent } from "./request-intent.js";
import { hostLink, sandboxLink } from "./sandbox-controls.js";

const URGENT_MS = 30_000;
/** A click that comes sooner after a card has taken its place was meant for what was there. */
const SETTLE_MS = 1000;
const LIFETIMES = [
  ["once", "this once"],
  ["10m", "10 minutes"],
  ["1h", "1 hour"],
  ["sandbox", "the sandbox's life"],
];
const AFTERWARDS =
  "No answer changes that. Approving lets the sandbox go on; " +
  "refusing suspends it, and so does a timeout.";

/**
 * An open list also jumps to a choice by its first letter, so none starts with one of the keys.
 * @param {Entry} event
 */
function scopesFor(event) {
  const scopes = [["action", "exactly this"]];
  if (event.file) scopes.push(["dir", "the whole folder"]);
  if (event.net?.ip || event.net?.host) scopes.push(["host", "the whole host"]);
  if (event.findings) scopes.push(["rule", "the whole rule"]);
  return scopes;
}

/**
 * @param {string} name
 * @param {string[][]} choices
 */
function select(name, choices) {
  return h(
    "select",
    { name },
    choices.map(([value, label]) => h("option", { value }, label)),
  );
}

export class RequestCard {
  /**
   * @param {OpenRequest} request
   * @param {HTMLElement} context from leadUp()
   * @param {boolean} linked whether it is the one that the page's address names
   * @param {() => void} onAnswer
   */
  constructor(request, context, linked, onAnswer) {
    const { event, sandbox } = request;
    this.request = request;
    this.onAnswer = onAnswer;
    this.closedAt = 0;
    this.sending = false;
    /** The timer that enables the buttons, until it has. */
    this.settling = 0;
    this.timeLeft = h("span", "time-left");
    this.meter = h("div", "meter");
    this.tally = request.needed && h("p", { class: "warning tally", role: "status" });
    this.reason = h("input", {
      name: "reason",
      maxlength: 1000,
      autocomplete: "off",
      placeholder: "Optional; goes into the journal",
    });
    this.scope = select("scope", scopesFor(event));
    this.lifetime = select("for", LIFETIMES);
    this.footer = h("footer", "", this.drawControls());
    this.node = h(
      "article",
      { class: "request", tabindex: -1, "data-id": request.id },
      this.meter,
      h(
        "header",
        "",
        hostLink(request.host, request.host_connected),
        sandboxLink(sandbox),
        h("span", "quiet", sandbox.profile),
        linked && h("span", "chip", "from your link"),
        chips(sandbox.labels),
        h("span", "gauges", h("span", "quiet", `risk ${whole(event.risk)}`), this.timeLeft),
      ),
      h(
        "div",
        "body",
        intent(request),
        heldAction(request),
        this.tally,
        findingList(event.findings),
        h("div", "context", ancestry(event), context),
      ),
      this.footer,
    );
    this.tick();
    this.showVotes(request.approvers);
  }

  /** @param {string[]} approvers who have approved a request that needs several people */
  showVotes(approvers = []) {
    const { needed } = this.request;
    const names = approvers.length ? `: ${approvers.join(", ")}` : "";
    const text = `Needs ${needed} different people. Approved so far by ${approvers.length}${names}`;
    if (this.tally && this.tally.textContent !== text) fill(this.tally, text);
  }

  drawControls() {
    if (!hasRole("approver")) return h("p", "quiet", "A viewer's token cannot answer requests.");
    const afterwards = this.request.outcome.asked === "afterwards";
    // A wider scope for one call would grant nothing, so the two lists never say that together.
    const contradicts = () => this.scope.value !== "action" && this.lifetime.value === "once";
    this.scope.addEventListener("change", () => contradicts() && (this.lifetime.value = "10m"));
    this.lifetime.addEventListener("change", () => contradicts() && (this.scope.value = "action"));
    this.reason.addEventListener("keydown", ({ key, isComposing }) => {
      if ((key === "Escape" || key === "Enter") && !isComposing && !this.closedAt) this.choose();
    });
    /**
     * @param {string} verb
     * @param {string} label
     * @param {string} key
     */
    const button = (verb, label, key) => {
      const click = (/** @type {MouseEvent} */ { detail }) => {
        // Without a pointer, it is Space or Enter on a button that may have been scrolled away.
        if (detail || this.touchesView(this.footer)) this.answer(verb);
        else tell("Nothing was sent. The chosen request is out of view.");
      };
      return h("button", { class: verb, "aria-keyshortcuts": key, click }, label);
    };
    // A disabled button lets clicks through to this, so that each is explained.
    const missed = (/** @type {Event} */ { target, currentTarget }) =>
      target === currentTarget && tell(`Nothing was sent. ${this.obstacle() || this.whyMissed()}`);
    return [
      afterwards && h("p", "warning", h("strong", "", "This is in the past. "), AFTERWARDS),
      h(
        "fieldset",
        "",
        h("label", "reason", "Reason", this.reason),
        h("label", "", "Approve what", this.scope),
        h("label", "", "For", this.lifetime),
        h(
          "div",
          { class: "answers", click: missed },
          button("deny", afterwards ? "Refuse and suspend" : "Refuse", "d"),
          button("approve", "Approve", "a"),
        ),
      ),
    ];
  }

  /** Why it cannot be answered now; empty if it can. */
  obstacle() {
    if (!hasRole("approver")) return "A viewer's token cannot answer requests.";
    if (this.closedAt) return "This request is no longer open.";
    return this.sending ? "Your answer is already on its way." : "";
  }

  whyMissed() {
    return this.settling ? "This request has only just come here: read it first." : "Click again.";
  }

  showButtons() {
    for (const button of this.footer.querySelectorAll("button"))
      button.disabled = Boolean(this.settling || this.obstacle());
  }

  /** To be called when the card has been put on the page, or moved. */
  settle() {
    clearTimeout(this.settling);
    this.settling = setTimeout(() => {
      this.settling = 0;
      this.showButtons();
    }, SETTLE_MS);
    this.showButtons();
  }

  /** @param {Element} part */
  touchesView(part = this.node) {
    const { top, bottom } = part.getBoundingClientRect();
    return bottom > 0 && top < innerHeight;
  }

  /** Whether the action can be read: all of it, or as much as half the window holds. */
  isInView() {
    const { top, bottom, height } = this.actionBox().getBoundingClientRect();
    const seen = Math.min(bottom, innerHeight) - Math.max(top, 0);
    return seen >= Math.min(height, innerHeight / 2) - 1;
  }

  actionBox() {
    return /** @type {Element} */ (this.node.querySelector(".held"));
  }

  choose() {
    this.node.focus({ preventScroll: true });
    this.node.scrollIntoView({ block: this.node.offsetHeight > innerHeight ? "start" : "nearest" });
    if (!this.isInView()) this.actionBox().scrollIntoView({ block: "nearest" });
  }

  askForReason() {
    if (this.obstacle()) tell(this.obstacle());
    // Also on a closed card: the field keeps what is typed next away from the keys.
    this.reason.focus();
  }

  tick() {
    const { expires, event } = this.request;
    if (this.closedAt) return;
    if (!expires) return void fill(this.timeLeft, `for ${duration(now() - millis(event.time))}`);
    const left = Math.max(millis(expires) - now(), 0);
    fill(this.timeLeft, left < 1000 ? "timing out" : `${duration(left)} left`);
    this.meter.style.width = `${Math.min(100, (100 * left) / (millis(expires) - millis(event.time)))}%`;
    this.node.classList.toggle("urgent", left < URGENT_MS);
  }

  /** @param {string} verb */
  async answer(verb) {
    const grant = verb === "approve" ? { scope: this.scope.value, for: this.lifetime.value } : {};
    const body = { ...grant, reason: this.reason.value };
    const { asked } = this.request.outcome;
    tell("");
    this.node.focus({ preventScroll: true });
    this.sending = true;
    this.showButtons();
    try {
      const { needed, approvers, queued } = await post("requests", this.request.id, verb, body);
      // Several people grant only what all of them have asked for, so no terms are shown then.
      const given = needed ? { approvers, reason: body.reason } : body;
      if (queued) tell("The host has not confirmed your answer yet. It is kept until it does.");
      else if (approvers?.length < needed)
        tell("Your approval is counted. It needs another person.");
      else this.close(answerLine({ ...given, answer: verb, by: session.name, asked }));
      if (needed) this.showVotes(approvers);
    } catch (error) {
      if (error instanceof ApiError && error.status === 409)
        this.closeByOther({ ...error.body, error: error.sentence }, true);
      else tell(`Your answer was not confirmed. ${explain(error)}`);
    }
    this.sending = false;
    this.showButtons();
    this.onAnswer();
  }

  /**
   * @param {Partial<Answer> & {error?: string}} other
   * @param {boolean} tooLate whether this person had tried to answer as well
   */
  closeByOther(other, tooLate) {
    this.close([
      tooLate && h("strong", "", "Already closed, so yours did not count: "),
      other.answer ? answerLine({ ...other, answer: other.answer }) : other.error,
    ]);
  }

  /**
   * The outcome covers the form and does not replace it: the card keeps its height, and a field
   * that has the focus keeps that, along with the rest of the sentence that is being typed.
   * @param {Child} outcome
   */
  close(outcome) {
    const focus = document.activeElement;
    if (focus instanceof HTMLButtonElement && this.footer.contains(focus))
      this.node.focus({ preventScroll: true });
    for (const field of [this.reason, this.scope, this.lifetime]) field.tabIndex = -1;
    this.closedAt = Date.now();
    const click = () => tell(`Nothing was sent. ${this.obstacle()}`);
    this.footer.append(h("div", { class: "outcome", role: "status", click }, h("p", "", outcome)));
    fill(this.timeLeft, "closed");
    this.node.classList.add("closed");
    this.showButtons();
  }
}
