// What a request's card says: the action, where it comes from, and what led up to it.
import { get } from "./api.js";
import { fill, h, visible } from "./dom.js";
import { clock, commandLine, quotedArgv, whole } from "./format.js";
import { describe, recordLine } from "./record.js";
import { sandboxLink } from "./sandbox-controls.js";

const RECENT_SHOWN = 6;
const RECENT_FETCHED = 18;
const LEAD_UP_PATIENCE_MS = 1500;
// An action within both limits is shown whole, on any screen.
const WHOLE_CHARACTERS = 1500;
const WHOLE_LINES = 30;
/** More than the box of a long action holds at any width, so that it scrolls. */
const DRAWN_CHARACTERS = 4000;

/**
 * Line breaks in a script are kept, and marked so that they cannot pass for a wrapped line.
 * @param {string} text
 */
function markedLines(text) {
  return text.split("\n").map((line, i) => [i > 0 && h("span", "break", "↵"), line]);
}

/** @param {string} text */
function actionBox(text) {
  const start = text.slice(0, DRAWN_CHARACTERS);
  const lines = markedLines(start);
  if (visible(start).length <= WHOLE_CHARACTERS && lines.length <= WHOLE_LINES)
    return h("pre", "held", lines);
  const box = h("pre", { class: "held long", tabindex: 0 }, lines);
  // Laying out a very long command takes a second, so the rest waits for the first scroll.
  if (start !== text)
    box.addEventListener("scroll", () => fill(box, markedLines(text)), { once: true });
  const warning = `This is ${whole(text.length)} characters long: scroll to its end.`;
  return [box, h("p", "warning", warning)];
}

/** @param {NonNullable<Entry["stake"]>} stake */
function filesAtStake({ files, saved, partial }) {
  if (files === undefined) return "";
  if (partial && !files) return "files that could not be counted";
  const count = `${partial ? "at least " : ""}${whole(files)} ${files === 1 ? "file" : "files"}`;
  if (saved) return `${count}, of which a snapshot takes ${whole(saved)} first`;
  return files ? `${count}, in no snapshot` : count;
}

/** @param {Entry} event */
function stakeLine({ stake = {}, links }) {
  const parts = [
    filesAtStake(stake),
    ...(links?.given ?? []).map((given, i) => `${given} leads to ${links?.real?.[i]}`),
    ...Object.entries(stake.places ?? {}).map(([kind, name]) => `${kind} ${name}`),
  ].filter(Boolean);
  return parts.length > 0 && h("p", "stake", h("strong", "", "At stake: "), parts.join("; "));
}

/** @param {OpenRequest} request */
export function heldAction({ event, outcome }) {
  const { verb, subject } = describe(event);
  const { cwd, user, exe, command } = event.process ?? {};
  const facts = [
    ["program", exe],
    ["in", cwd],
    ["as", user],
    ["also known as", event.file?.names?.join(", ")],
    ["served by", event.net?.peer?.exe],
  ].filter(([, value]) => value);
  const tense = {
    held: `Wants to ${verb}`,
    refused: `Was stopped when it tried to ${verb}`,
    failed: `Has already tried this, and failed: ${verb}`,
  }[outcome.state];
  return [
    h("p", "eyebrow", tense ?? `This has already happened: ${verb}`),
    actionBox(subject),
    stakeLine(event),
    event.truncated &&
      h("p", "warning", `Too long to record in full: ${event.truncated.join(", ")}.`),
    h(
      "p",
      "facts",
      facts.map(([name, value]) => h("span", "", `${name} `, h("code", "", value))),
    ),
    command &&
      event.kind === "exec" &&
      h(
        "details",
        "small",
        h("summary", "quiet", "With the agent's wrapper"),
        h("code", "", quotedArgv(event.process)),
      ),
  ];
}

/** @param {Entry} event */
export function ancestry({ process, kind }) {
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
    outcomes: "true",
  });
  /** @type {Entry[] | null} */
  const fetched = await get(`events?${query}`, AbortSignal.timeout(LEAD_UP_PATIENCE_MS)).catch(
    () => null,
  );
  const records = telling([...recent.filter((record) => record.findings), ...(fetched ?? [])]);
  const row = (/** @type {Entry} */ record) =>
    h("li", "row", h("time", "", clock(record.time)), recordLine(record));
  return h(
    "div",
    "",
    h("h3", "", "What led up to it", sandboxLink({ ...sandbox, name: "Timeline" })),
    h("ol", "", records.map(row)),
    fetched
      ? !records.length && h("p", "quiet", "Nothing came before it.")
      : h("p", "quiet", "The journal was slow to answer: the timeline has more."),
  );
}
