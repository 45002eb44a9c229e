// A record in words.
import { badge, h } from "./dom.js";
import { commandLine, duration, plural, size, whole } from "./format.js";

/** @type {Record<string, string>} */
const OP_WORDS = {
  start: "started",
  set: "profile or labels changed",
  suspend: "suspended",
  resume: "resumed",
  kill: "killed",
  recover: "throttle lifted",
  end: "ended",
  refreeze: "frozen again after a thaw from outside",
  request: "asked for approval",
  approve: "answered yes",
  deny: "answered no",
  timeout: "timed out",
  proceed: "the approved call went ahead",
  reject: "a caller inside the sandbox tried the control API",
  lost: "events lost",
  missing: "not watched",
  expired: "records expired",
  take: "workspace saved",
  restore: "workspace restored",
  skip: "workspace not saved whole",
  expire: "snapshot expired",
  stop: "stopped",
};

/** @type {Record<string, [string, string]>} for a request that held its call, and one that did not */
const ANSWER_WORDS = {
  approve: ["approved", "accepted afterwards"],
  deny: ["refused", "sandbox suspended"],
  timeout: ["timed out", "timed out, sandbox suspended"],
};

/** @type {Record<string, string>} */
const ACTION_WORDS = {
  throttle: "throttled",
  pause: "paused",
  suspend: "suspended",
  kill: "killed",
};

const LEVELS = ["informational", "low", "medium", "high", "critical"];

/** @param {Finding[] | undefined} findings */
export function gravestFirst(findings = []) {
  return [...findings].sort(
    (a, b) => LEVELS.indexOf(b.level ?? "") - LEVELS.indexOf(a.level ?? ""),
  );
}

/** @param {Entry} record */
function describeNet({ net = {} }) {
  if (net.path) return net.path;
  const address = net.ip?.includes(":") ? `[${net.ip}]` : net.ip;
  const via = net.via ? ` via ${net.via}` : "";
  if (!net.host && !address) return `an unreadable destination${via}`;
  return `${net.host ?? address}:${net.port}${net.host && net.ip ? ` (${net.ip})` : ""}${via}`;
}

/** @param {Entry} record */
function describeSignal({ signal, call, target = {} }) {
  const how = call && call !== "kill" ? ` by ${call}` : "";
  const scope = { all: "all processes, such as ", group: "the process group of " };
  const pid = target.pid ? ` (pid ${target.pid})` : "";
  const whom = `${target.scope ? scope[target.scope] : ""}${target.exe ?? "a process"}${pid}`;
  return `${whom} with signal ${signal}${how}`;
}

/** @param {Entry} record */
function describeChange(record) {
  let what = OP_WORDS[record.op ?? ""] ?? record.op ?? "";
  if (record.op === "state") what = `now ${record.state}`;
  if (record.op === "annotate") what = `finding marked ${record.justified ? "justified" : "false"}`;
  if (record.count && record.op === "restore") what += ` (${plural(record.count, "path")})`;
  else if (record.count) what = `${whole(record.count)} ${what}`;
  return what + (record.by ? ` by ${record.by}` : "") + (record.reason ? `: ${record.reason}` : "");
}

/** @param {Usage | undefined} usage */
export function describeUsage(usage = {}) {
  return [
    `${duration(usage.cpu_ms ?? 0)} CPU`,
    usage.memory_bytes && `${size(usage.memory_bytes)} memory`,
    usage.sent_bytes && `${size(usage.sent_bytes)} sent`,
    usage.sent_to && `most to ${usage.sent_to}`,
    usage.received_bytes && `${size(usage.received_bytes)} received`,
    usage.tasks && plural(usage.tasks, "task"),
  ]
    .filter(Boolean)
    .join(" · ");
}

/** @param {Process | Program | undefined} process */
export function describeExit(process) {
  if (process?.signal) return `signal ${process.signal}`;
  return process?.exit_code ? `exit ${process.exit_code}` : "";
}

/** @param {Tool} tool */
export function toolCall({ name, id, input }) {
  return [name ?? id, input].filter(Boolean).join(" ");
}

/**
 * @param {Entry} record
 * @returns {[string, string]}
 */
function describeTool({ op, tool = {} }) {
  if (op === "prompt") return ["prompt", tool.text ?? "(not recorded)"];
  const marks = tool.marks ? ` [${tool.marks.join(", ")}]` : "";
  if (op === "result" && tool.text) return ["returned", `${toolCall(tool)}${marks}: ${tool.text}`];
  return [op === "result" ? "returned" : "call", toolCall(tool) + marks];
}

/** @type {Record<string, (record: Entry) => [string, string | undefined]>} */
const DESCRIBERS = {
  exec: (r) => ["run", commandLine(r.process)],
  exit: (r) => ["exit", commandLine(r.process)],
  open: (r) => [r.file?.access ?? "open", r.file?.path],
  delete: (r) => ["delete", r.file?.path],
  rename: (r) => ["rename", `${r.file?.from} → ${r.file?.path}`],
  change: ({ file = {} }) => [
    file.change ?? "change",
    [file.mode, file.path, file.from && `→ ${file.from}`].filter(Boolean).join(" "),
  ],
  connect: (r) => ["connect", describeNet(r)],
  flow: ({ usage: { sent_bytes: sent = 0, received_bytes: received = 0 } = {}, ...r }) => [
    "traffic",
    `${describeNet(r)}: ${size(sent)} sent, ${size(received)} received`,
  ],
  listen: (r) => ["listen", describeNet(r)],
  dns: (r) => ["resolve", [r.dns?.name, r.dns?.answers?.join(", ")].filter(Boolean).join(" → ")],
  privilege: (r) => ["call", [r.call, r.file?.path].filter(Boolean).join(" ")],
  signal: (r) => ["signal", describeSignal(r)],
  usage: (r) => ["use", describeUsage(r.usage)],
  tool: describeTool,
  result: (r) => {
    const [verb, subject] = DESCRIBERS[r.call ?? ""]?.({ ...r, call: "" }) ?? ["of", r.ref];
    return ["result", `${verb} ${subject}${r.reason ? `: ${r.reason}` : ""}`];
  },
};

/** @param {Entry} record */
export function describe(record) {
  const [verb, subject] = DESCRIBERS[record.kind]?.(record) ?? [
    record.kind,
    describeChange(record),
  ];
  return { verb, subject: subject ?? "" };
}

/**
 * What the rules did to the sandbox. What they did to the call is for outcomeBadge() to say.
 * @param {Pick<Entry, "action" | "enforced">} record
 */
export function actionBadge({ action = "alert", enforced }) {
  if (enforced === false && action !== "alert") return badge("none", `would ${action}`);
  return ACTION_WORDS[action] ? badge(action, ACTION_WORDS[action]) : null;
}

/**
 * What became of a call, unless it simply happened and nobody had a doubt.
 * @param {Pick<Entry, "outcome" | "grant" | "action" | "enforced" | "result">} record
 */
export function outcomeBadge({ outcome, grant, action = "alert", enforced, result }) {
  if (!outcome) return result && result !== "ok" ? badge("none", result) : null;
  const by = outcome.by ? ` by ${outcome.by}` : "";
  switch (outcome.state) {
    case "refused":
      if (outcome.asked !== "before") return badge("deny", "refused");
      return badge("deny", outcome.answer === "timeout" ? "timed out" : `refused${by}`);
    case "failed":
      return badge("none", `failed${outcome.result ? `: ${outcome.result}` : ""}`);
    case "held":
      return badge("pause", "held");
    case "approved":
      return badge("approve", `approved${by}, not seen to run`);
    case "done":
      if (outcome.asked === "before") return badge("approve", `approved${by}`);
      if (grant) return badge("approve", `granted by ${grant.by ?? "an approval"}`);
      return action !== "alert" && enforced !== false ? badge("high", "happened") : null;
    default:
      return null;
  }
}

/**
 * The verb and the subject on one line, and what stands out about the record.
 * @param {Entry} record
 */
export function recordLine(record) {
  const { verb, subject } = describe(record);
  const exit = record.kind === "exit" && describeExit(record.process);
  const title = subject.slice(0, 2000);
  return [
    h("span", "verb", verb),
    subject === record.file?.path
      ? h("span", { class: "subject path", title }, h("bdo", { dir: "ltr" }, subject))
      : h("span", { class: "subject", title }, subject.slice(0, 500)),
    h(
      "span",
      "marks",
      exit && badge("none", exit),
      gravestFirst(record.findings)
        .slice(0, 1)
        .map((f) => badge(f.level ?? "none", f.title ?? f.name)),
      record.outcome?.asked !== "before" && actionBadge(record),
      outcomeBadge(record),
    ),
  ];
}

/** @param {Finding[] | undefined} findings */
export function findingList(findings = []) {
  const item = (/** @type {Finding} */ finding) =>
    h(
      "li",
      "",
      badge(finding.level ?? "none", finding.level?.replace("informational", "info")),
      h(
        "div",
        "",
        h("strong", "", finding.title ?? finding.name ?? finding.rule),
        h(
          "span",
          "quiet small",
          [
            finding.score ? ` score ${whole(finding.score)}` : "",
            finding.shadow ? " · in shadow" : "",
            finding.author && finding.author !== "cgwarden" ? ` · rule by ${finding.author}` : "",
          ].join(""),
        ),
        finding.message && h("div", "quiet", finding.message),
      ),
    );
  return h("ul", "findings", gravestFirst(findings).map(item));
}

/** @param {Omit<Answer, "id">} answer */
export function answerLine({ answer, by, approvers, reason, scope, for: lasting, asked }) {
  const what = scope === "action" ? "this action" : `whole ${scope === "dir" ? "folder" : scope}`;
  const grant =
    lasting &&
    lasting !== "once" &&
    `${what}, for ${lasting === "sandbox" ? "this sandbox" : lasting}`;
  return h(
    "span",
    "answer",
    asked === "afterwards" && h("span", "quiet", "Asked when it was over: "),
    badge(answer, ANSWER_WORDS[answer]?.[Number(asked === "afterwards")]),
    by && answer !== "timeout" && [" by ", h("strong", "", approvers?.join(" and ") ?? by)],
    grant && h("span", "quiet", ` (${grant})`),
    reason && [" ", h("q", "", reason)],
  );
}
