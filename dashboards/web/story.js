// The parts of a sandbox's story that its page in the console and its report both show.
import { badge, fill, h, note, panel, table, tiles } from "./dom.js";
import { clock, duration, millis, size, whole } from "./format.js";
import { processTree } from "./processes.js";
import { actionBadge, answerLine, describe, findingList } from "./record.js";

const ANSWER_OPS = ["approve", "deny", "timeout"];
const ORDER_OPS = ["suspend", "resume", "kill", "timeout", "set", "refreeze", "reject"];
/** @type {[string, string][]} */
const TARGET_COLUMNS = [
  ["First", "time"],
  ["How", "quiet"],
  ["What", "wide"],
  ["Times", "number"],
];

/** @typedef {(record: Entry) => Child} Extra something more to show beside a record */

/**
 * @param {number} count
 * @param {string} what
 */
function omittedNote(count, what) {
  return (
    count > 0 &&
    note(`${whole(count)} more ${what} did not fit here; cgwarden events lists them all.`)
  );
}

/** @param {Story} story */
export function storyTiles({ sandbox, records, usage }) {
  return tiles([
    ["Peak risk", whole(sandbox.peak_risk)],
    ["Findings", whole(sandbox.findings)],
    ["Interventions", whole(sandbox.interventions)],
    ["Records", whole(records)],
    ["Duration", duration(millis(sandbox.latest) - millis(sandbox.started))],
    ["CPU", duration(usage.cpu_ms ?? 0)],
    ["Sent", size(usage.sent_bytes)],
  ]);
}

/** @param {Story} story */
export function storyWarnings({ changes, damaged }) {
  const gaps = changes.filter((record) => record.kind === "gap");
  const texts = [...new Set(gaps.map((gap) => describe(gap).subject))].slice(0, 20);
  if (damaged) texts.unshift("parts of the journal are damaged; run cgwarden verify");
  return texts.map((text) => h("p", "warning", h("strong", "", "Gap in the record: "), text));
}

/**
 * @param {Entry} record
 * @param {Child} outcome
 * @param {Extra} [extra]
 */
function incident(record, outcome, extra) {
  const { verb, subject } = describe(record);
  return h(
    "li",
    "",
    h("time", "", clock(record.time)),
    h(
      "div",
      "",
      h(
        "div",
        "headline",
        record.op ? h("span", "", subject) : [h("span", "verb", verb), h("code", "", subject)],
        actionBadge(record),
      ),
      outcome && h("div", "", outcome),
      record.findings && findingList(record.findings),
      extra?.(record),
    ),
  );
}

/**
 * What the rules stopped and who answered, and what people did of their own accord.
 * @param {Pick<Story, "interventions" | "changes" | "omitted">} story
 * @param {Extra} [extra]
 */
export function interventionPanel({ interventions, changes, omitted }, extra) {
  const about = (/** @type {string[]} */ ops) =>
    new Map(
      changes.filter((r) => r.request && ops.includes(r.op ?? "")).map((r) => [r.request, r]),
    );
  const [asked, answers] = [about(["request"]), about(ANSWER_OPS)];
  const outcome = (/** @type {Entry} */ record) => {
    const answer = answers.get(record.id);
    if (!answer) return asked.has(record.id) && badge("none", "no answer");
    const wait = duration(millis(answer.time) - millis(record.time));
    return [
      answerLine({ ...answer, answer: answer.op ?? "", for: answer.duration }),
      h("span", "quiet", ` after ${wait}`),
    ];
  };
  const orders = changes.filter((r) => !r.request && ORDER_OPS.includes(r.op ?? ""));
  const all = [...interventions, ...orders].sort((a, b) => a.seq - b.seq);
  return panel(
    "Interventions",
    all.length
      ? h(
          "ol",
          "incidents",
          all.map((r) => incident(r, outcome(r), extra)),
        )
      : note("Nothing was stopped."),
    omittedNote(omitted.interventions, "interventions"),
    omittedNote(omitted.changes, "answers and changes of state"),
  );
}

/**
 * @param {Pick<Story, "alerts" | "omitted">} story
 * @param {Extra} [extra]
 */
export function alertPanel({ alerts, omitted }, extra) {
  return (
    alerts.length > 0 &&
    panel(
      "Other findings",
      h(
        "ol",
        "incidents scroll",
        alerts.map((record) => incident(record, null, extra)),
      ),
      omittedNote(omitted.alerts, "findings"),
    )
  );
}

/** @param {Pick<Story, "processes" | "omitted">} story */
export function processPanel({ processes, omitted }) {
  return panel("Process tree", processTree(processes), omittedNote(omitted.processes, "programs"));
}

/** @param {Target} target */
function targetRow({ verb, subject, first, count, failed, level }) {
  const failure = failed === count ? "no effect" : `${whole(failed)} without effect`;
  return [
    clock(first),
    verb,
    [
      h("code", "", subject),
      level && [" ", badge(level)],
      failed > 0 && [" ", badge("none", failure)],
    ],
    whole(count),
  ];
}

/**
 * Those with findings come first.
 * @param {string} title
 * @param {Target[]} targets
 * @param {number} omitted
 * @param {number} [shown] how many to draw before the person asks for the rest
 */
export function targetPanel(title, targets, omitted, shown = Infinity) {
  const sorted = [...targets].sort((a, b) => Number(!a.level) - Number(!b.level));
  const body = h("div");
  const draw = (/** @type {Target[]} */ some) =>
    fill(body, table(TARGET_COLUMNS, some.map(targetRow)));
  const rest = h("button", { click: () => draw(sorted) }, `Show all ${whole(targets.length)}`);
  draw(sorted.slice(0, shown));
  if (targets.length > shown) body.append(note(rest));
  return panel(
    [title, h("span", "count", whole(targets.length))],
    targets.length ? body : note("None."),
    omittedNote(omitted, "calls"),
  );
}
