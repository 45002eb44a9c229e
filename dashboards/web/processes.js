// The process tree, as indented rows: it may be thousands of programs deep or wide.
import { badge, firstThenAll, h, note } from "./dom.js";
import { clock } from "./format.js";
import { actionBadge, describeExit } from "./record.js";

const DEEPEST_INDENT = 12;
const PROGRAMS_SHOWN = 500;
/** @type {Record<string, [string, string]>} the tone and words for a program that has not run */
const NOT_RUN = {
  refused: ["deny", "refused"],
  held: ["pause", "held"],
  approved: ["approve", "approved, not seen to run"],
};

/** @typedef {{program: Program, depth: number, times: number, plainLeaf: boolean}} Branch */

/**
 * Depth first. Neighbouring leaves that ran the same command to the same end become one row.
 * @param {Program[]} programs each after its parent
 */
function branches(programs) {
  /** @type {number[][]} */
  const children = programs.map(() => []);
  /** @type {number[]} */
  const roots = [];
  programs.forEach(({ parent }, i) => (parent === undefined ? roots : children[parent]).push(i));
  /** @type {Branch[]} */
  const rows = [];
  const stack = roots.reverse().map((index) => [index, 0]);
  for (let top = stack.pop(); top; top = stack.pop()) {
    const [index, depth] = top;
    const [program, last] = [programs[index], rows.at(-1)];
    const plainLeaf =
      !children[index].length && !(program.level ?? program.action ?? program.result);
    if (
      plainLeaf &&
      last?.plainLeaf &&
      last.depth === depth &&
      last.program.command === program.command &&
      describeExit(last.program) === describeExit(program)
    )
      last.times++;
    else rows.push({ program, depth, times: 1, plainLeaf });
    for (const child of children[index].reverse()) stack.push([child, depth + 1]);
  }
  return rows;
}

/** @param {Branch} branch */
function branchRow({ program, depth, times }) {
  const { command, started, pid, level, action, tool } = program;
  const notRun = NOT_RUN[program.outcome ?? ""];
  const exit = !notRun && (program.result ?? describeExit(program));
  const stopped = action === "deny" ? badge("deny", "a call refused") : actionBadge({ action });
  const title = `${clock(started)} ${tool ? "as the agent reports it" : `pid ${pid}`}: ${command}`;
  const row = h(
    "li",
    { title, "data-started": started, class: depth ? "child" : undefined },
    h("span", tool ? "subject reported" : "subject", command),
    h(
      "span",
      "marks",
      times > 1 && badge("none", `×${times}`),
      exit && badge("none", exit),
      notRun ? badge(...notRun) : (stopped ?? (level && badge(level))),
    ),
  );
  row.style.setProperty("--depth", String(Math.min(depth, DEEPEST_INDENT)));
  return row;
}

/** @param {Program[]} programs */
export function processTree(programs) {
  if (!programs.length) return note("No program was seen.");
  return firstThenAll(branches(programs), PROGRAMS_SHOWN, (some) =>
    h("ol", "tree scroll", some.map(branchRow)),
  );
}
