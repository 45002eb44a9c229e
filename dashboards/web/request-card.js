// One request: what is held and why, and the form that answers it.
import { ApiError, explain, get, may, now, post, session } from "./api.js";
import { chips, fill, h } from "./dom.js";
import { clock, commandLine, duration, millis, whole } from "./format.js";
import { answerLine, describe, findingList, recordLine } from "./record.js";
import { sandboxLink } from "./sandbox-controls.js";

const RECENT_SHOWN = 6;
const RECENT_FETCHED = 18;
const LEAD_UP_PATIENCE_MS = 1500;
const URGENT_MS = 30_000;
const LONG_SUBJECT = 600;
const LIFETIMES = [
  ["once", "this once"],
  ["10m", "10 minutes"],
  ["1h", "1 hour"],
  ["sandbox", "the sandbox's life"],
];

/** @param {Entry} event */
function heldAction(event) {
  const { verb, subject } = describe(event);
  const { cwd, user, exe } = event.process ?? {};
  // Line breaks in a script are kept, and marked so that they cannot pass for a wrapped line.
  const lines = subject.split("\n").map((line, i) => [i > 0 && h("span", "break", "↵"), line]);
  const long = subject.length > LONG_SUBJECT || lines.length > 8;
  const facts = [
    ["program", exe],
    ["in", cwd],
    ["as", user],
  ].filter(([, value]) => value);
  return [
    h("p", "eyebrow", event.gate ? `Wants to ${verb}` : `Paused after this had happened: ${verb}`),
    h("pre", { class: "held", tabindex: long && 0 }, lines),
    long &&
      h("p", "warning", `This is ${whole(subject.length)} characters long: scroll to its end.`),
    event.truncated &&
      h("p", "warning", `Too long to record in full: ${event.truncated.join(", ")}.`),
    h(
      "p",
      "facts",
      facts.map(([name, value]) => h("span", "", `${name} `, h("code", "", value))),
    ),
  ];
}

/** @param {Entry} event */
function ancestry({ process, kind }) {
  const older = (process?.ancestors ?? []).slice(process?.parent ? 1 : 0).reverse();
  const chain = [...older, commandLine(process?.parent), commandLine(process)].filter(
    (command, i, all) => command && command !== all[i - 1],
  );
  const row = (/** @type {string} */ command, /** @type {number} */ depth) => {
    const item = h(
      "li",
      { class: depth ? "child" : undefined, title: command.slice(0, 2000) },
      h("span", "subject", command.slice(0, 500)),
    );
    item.style.setProperty("--depth", String(Math.min(depth, 6)));
    return item;
  };
  return h(
    "div",
    "",
    h("h3", "", "Ancestry"),
    chain.length > (kind === "exec" ? 1 : 0)
      ? h("ol", "tree", chain.map(row))
      : h("p", "quiet", "This is the sandbox's first program."),
  );
}

/**
 * The last few records, with findings before all else, and of repeats only the latest.
 * @param {Entry[]} records
 */
function telling(records) {
  const shown = (/** @type {Entry} */ record) =>
    JSON.stringify([describe(record), record.result, record.findings?.map(({ rule }) => rule)]);
  const oldest = records.sort((a, b) => a.seq - b.seq);
  const unique = [...new Map(oldest.map((record) => [shown(record), record])).values()];
  const newest = unique.sort((a, b) => b.seq - a.seq);
  const found = newest.filter((record) => record.findings).slice(0, RECENT_SHOWN / 2);
  return [...new Set([...found, ...newest])].slice(0, RECENT_SHOWN).sort((a, b) => a.seq - b.seq);
}

/**
 * The request's own recent records are mostly libraries being loaded: only their findings count.
 * @param {OpenRequest} request
 */
export async function leadUp({ recent = [], event, sandbox }) {
  const query = new URLSearchParams({
    sandbox: sandbox.id,
    before: `${event.seq}`,
    order: "desc",
    limit: `${RECENT_FETCHED}`,
    brief: "true",
  });
  const records = telling([
    ...recent.filter((record) => record.findings),
    ...(await get(`events?${query}`, AbortSignal.timeout(LEAD_UP_PATIENCE_MS)).catch(() => [])),
  ]);
  const row = (/** @type {Entry} */ record) =>
    h("li", "row", h("time", "", clock(record.time)), recordLine(record));
  return h(
    "div",
    "",
    h("h3", "", "What led up to it", sandboxLink({ ...sandbox, name: "Timeline" })),
    records.length ? h("ol", "", records.map(row)) : h("p", "quiet", "Nothing came before it."),
  );
}

/** @param {Entry} event */
function scopesFor(event) {
  const scopes = [["action", "exactly this"]];
  if (event.file) scopes.push(["dir", "the whole folder"]);
  if (event.net?.ip || event.net?.host) scopes.push(["host", "the whole host"]);
  if (event.findings) scopes.push(["rule", "all that its rules match"]);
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
   * @param {HTMLElement} context from leadUp(): a card must not grow once its buttons show
   * @param {() => void} onAnswer
   */
  constructor(request, context, onAnswer) {
    const { event, sandbox } = request;
    this.request = request;
    this.onAnswer = onAnswer;
    this.closedAt = 0;
    this.sending = false;
    this.timeLeft = h("span", "time-left");
    this.meter = h("div", "meter");
    this.reason = h("input", {
      name: "reason",
      maxlength: 1000,
      autocomplete: "off",
      placeholder: "Optional; goes into the journal",
    });
    this.scope = select("scope", scopesFor(event));
    this.lifetime = select("for", LIFETIMES);
    this.problem = h("p", { class: "warning", role: "alert", hidden: true });
    this.controls = h("fieldset", "");
    this.footer = h("footer", "", this.problem, this.drawControls());
    this.node = h(
      "article",
      { class: "request", tabindex: -1, "data-id": request.id },
      this.meter,
      h(
        "header",
        "",
        sandboxLink(sandbox),
        h("span", "quiet", sandbox.profile),
        chips(sandbox.labels),
        h("span", "quiet risk", `risk ${whole(event.risk)}`),
        this.timeLeft,
      ),
      h(
        "div",
        "body",
        heldAction(event),
        findingList(event.findings),
        h("div", "context", ancestry(event), context),
      ),
      this.footer,
    );
    this.tick();
  }

  drawControls() {
    if (!may("approver")) return h("p", "quiet", "A viewer's token cannot answer requests.");
    // A wider grant that lasts for one call would be no wider.
    this.scope.addEventListener("change", () => {
      if (this.scope.value !== "action" && this.lifetime.value === "once")
        this.lifetime.value = "10m";
    });
    this.reason.addEventListener("keydown", ({ key }) => {
      if (key === "Escape" || key === "Enter") this.node.focus();
    });
    const button = (
      /** @type {string} */ verb,
      /** @type {string} */ label,
      /** @type {string} */ key,
    ) =>
      h("button", { class: verb, "aria-keyshortcuts": key, click: () => this.answer(verb) }, label);
    return fill(
      this.controls,
      h("label", "reason", "Reason", this.reason),
      h("label", "", "Approve what", this.scope),
      h("label", "", "For", this.lifetime),
      button("deny", "Refuse", "d"),
      button("approve", "Approve", "a"),
    );
  }

  tick() {
    const { expires, event } = this.request;
    if (this.closedAt) return;
    if (!expires)
      return void fill(this.timeLeft, `waiting for ${duration(now() - millis(event.time))}`);
    const left = Math.max(millis(expires) - now(), 0);
    fill(this.timeLeft, left < 1000 ? "timing out" : `${duration(left)} left`);
    this.meter.style.width = `${Math.min(100, (100 * left) / (millis(expires) - millis(event.time)))}%`;
    this.node.classList.toggle("urgent", left < URGENT_MS);
  }

  /** @param {string} verb */
  async answer(verb) {
    if (this.closedAt || this.controls.disabled || !may("approver")) return;
    const grant = verb === "approve" ? { scope: this.scope.value, for: this.lifetime.value } : {};
    const body = { ...grant, reason: this.reason.value };
    this.node.focus({ preventScroll: true });
    this.sending = this.controls.disabled = true;
    try {
      await post("requests", this.request.id, verb, body);
      this.close(answerLine({ ...body, answer: verb, by: session.name }));
    } catch (error) {
      if (error instanceof ApiError && error.status === 409) this.closeByOther(error.body, true);
      else fill(this.problem, explain(error)).hidden = false;
    }
    this.sending = this.controls.disabled = false;
    this.onAnswer();
  }

  /**
   * @param {Partial<Answer> & {error?: string}} other
   * @param {boolean} tooLate whether this person had tried to answer as well
   */
  closeByOther(other, tooLate) {
    this.close([
      tooLate && h("strong", "", "Already answered, so yours did not count: "),
      other.answer ? answerLine({ ...other, answer: other.answer }) : other.error,
    ]);
  }

  /** @param {Child} outcome */
  close(outcome) {
    this.closedAt = Date.now();
    this.footer.style.minHeight = `${this.footer.offsetHeight}px`;
    fill(this.footer, h("p", { class: "outcome", role: "status" }, outcome));
    fill(this.timeLeft);
    this.node.classList.add("closed");
  }

  /** After the card has moved, a click that was meant for its neighbour must not land on it. */
  holdStill() {
    this.controls.disabled = true;
    setTimeout(() => (this.controls.disabled = this.sending), 600);
  }
}
