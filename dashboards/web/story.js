// The parts of a sandbox's story that its page in the console and its report both show.
import { badge, firstThenAll, h, note, omittedNote, panel, tiles } from "./dom.js";
import { clock, duration, millis, size, whole } from "./format.js";
import { processTree } from "./processes.js";
import { actionBadge, answerLine, describe, findingList, outcomeBadge } from "./record.js";

const ORDER_OPS = ["suspend", "resume", "kill", "timeout", "set", "refreeze", "reject", "restore"];
const INCIDENTS_SHOWN = 100;

/** @typedef {(record: Entry) => Child} Extra something more to show beside a record */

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

/** @param {Entry} record */
function answerTo({ outcome, time }) {
  if (!outcome?.answer) return outcome?.asked && badge("none", "no answer");
  return [
    answerLine({ ...outcome, answer: outcome.answer }),
    h("span", "quiet", ` after ${duration(millis(outcome.answered) - millis(time))}`),
  ];
}

/**
 * @param {Entry} record
 * @param {Extra} [extra]
 */
function incident(record, extra) {
  const { verb, subject } = describe(record);
  const answer = answerTo(record);
  // The line with the answer says the same as these two outcomes.
  const said =
    record.outcome?.asked === "before" && ["done", "refused"].includes(record.outcome.state);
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
        record.op && record.kind !== "tool"
          ? h("span", "", subject)
          : [h("span", "verb", verb), h("code", "", subject)],
        !said && outcomeBadge(record),
        actionBadge(record),
      ),
      record.tool?.id &&
        record.kind !== "tool" &&
        h("div", "quiet", `In the tool call ${record.tool.name} (${record.tool.id})`),
      answer && h("div", "", answer),
      record.findings && findingList(record.findings),
      extra?.(record),
    ),
  );
}

/**
 * @param {Entry[]} records
 * @param {string} kind the list's class
 * @param {Extra} [extra]
 */
function incidentList(records, kind, extra) {
  return firstThenAll(records, INCIDENTS_SHOWN, (some) =>
    h(
      "ol",
      kind,
      some.map((record) => incident(record, extra)),
    ),
  );
}

/**
 * What the rules stopped and who answered, and what people did of their own accord.
 * @param {Pick<Story, "interventions" | "changes" | "omitted">} story
 * @param {Extra} [extra]
 */
export function interventionPanel({ interventions, changes, omitted }, extra) {
  const orders = changes.filter((r) => !r.request && ORDER_OPS.includes(r.op ?? ""));
  const all = [...interventions, ...orders].sort((a, b) => a.seq - b.seq);
  return panel(
    "Interventions",
    all.length ? incidentList(all, "incidents", extra) : note("Nothing was stopped."),
    omittedNote(omitted.interventions, "interventions"),
    omittedNote(omitted.changes, "answers and changes of state"),
  );
}

/**
 * What passed under a grant, and the findings that stopped nothing.
 * @param {Pick<Story, "alerts" | "granted" | "omitted">} story
 * @param {Extra} [extra]
 */
export function alertPanels({ alerts, granted, omitted }, extra) {
  /** @type {[string, Entry[], Child][]} */
  const parts = [
    ["Passed under a grant", granted, omittedNote(omitted.granted, "calls")],
    ["Other findings", alerts, omittedNote(omitted.alerts, "findings")],
  ];
  return parts.map(
    ([title, records, rest]) =>
      records.length > 0 && panel(title, incidentList(records, "incidents scroll", extra), rest),
  );
}

/** @param {Pick<Story, "processes" | "omitted">} story */
export function processPanel({ processes, omitted }) {
  return panel("Process tree", processTree(processes), omittedNote(omitted.processes, "programs"));
}
