// The risk curve, large and as a sparkline.
import { h, svg } from "./dom.js";
import { clock, millis, whole } from "./format.js";
import { describe, gravestFirst } from "./record.js";

/**
 * @typedef {object} Frame
 * @property {number} from
 * @property {number} to
 * @property {number} top the risk at the upper edge
 */

/**
 * Risk jumps up at a finding and sinks between them.
 * @param {RiskPoint[]} history
 * @param {number} time
 */
export function riskAt(history, time) {
  const next = history.findIndex(([at]) => at > time);
  if (next <= 0) return next ? (history.at(-1)?.[1] ?? 0) : 0;
  const [[t0, r0], [t1, r1]] = [history[next - 1], history[next]];
  return r1 > r0 ? r0 : r0 + ((r1 - r0) * (time - t0)) / (t1 - t0);
}

/**
 * @param {Frame} frame
 * @param {number} time
 */
function across({ from, to }, time) {
  return Math.min(100, Math.max(0, (100 * (time - from)) / Math.max(to - from, 1)));
}

/**
 * @param {Sandbox} sandbox
 * @param {Frame} frame
 */
function riskShape({ history = [], risk }, frame) {
  let [line, last] = ["M0,100", 0];
  for (const [time, value] of [...history, [frame.to, risk]]) {
    const [x, y] = [across(frame, time), 100 - (100 * value) / frame.top].map((n) => n.toFixed(2));
    line += value > last ? `H${x}V${y}` : `L${x},${y}`;
    last = value;
  }
  return svg(
    "svg",
    { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" },
    svg("path", { class: "area", d: `${line}V100Z` }),
    svg("path", { class: "line", d: line }),
  );
}

/**
 * @param {Sandbox} sandbox
 * @param {number} now
 * @returns {Frame}
 */
export function riskFrame(sandbox, now) {
  const peak = Math.max(sandbox.risk, ...(sandbox.history ?? []).map(([, risk]) => risk));
  const top = Math.max(peak, sandbox.thresholds?.pause || 50) * 1.12;
  return { from: millis(sandbox.started), to: sandbox.latest ? millis(sandbox.latest) : now, top };
}

/**
 * @param {Sandbox} sandbox
 * @param {number} now
 */
export function sparkline(sandbox, now) {
  return h("span", "spark", riskShape(sandbox, riskFrame(sandbox, now)));
}

/**
 * @param {HTMLElement} element
 * @param {number} left percent
 * @param {number} bottom percent
 */
function placed(element, left, bottom) {
  Object.assign(element.style, { left: `${left}%`, bottom: `${bottom}%` });
  return element;
}

/**
 * @param {Sandbox} sandbox
 * @param {number} top
 */
function riskGuides({ thresholds = {} }, top) {
  const magnitude = 10 ** Math.floor(Math.log10(top / 2));
  const step = magnitude * ([5, 2].find((n) => n * magnitude <= top / 2) ?? 1);
  const values = Array.from({ length: Math.ceil(top / step) }, (_, i) => i * step);
  const limits = Object.entries(thresholds).filter(([, value]) => value && value < top);
  return [
    values.map((value) => placed(h("div", "guide", h("span", "", value)), 0, (100 * value) / top)),
    limits.map(([name, value]) =>
      placed(
        h("div", { class: "guide limit", "data-tone": name }, h("span", "", name)),
        0,
        (100 * value) / top,
      ),
    ),
  ];
}

/**
 * @param {Sandbox} sandbox
 * @param {Entry[]} marked the records to pin on the curve
 * @param {Frame} frame
 */
export function riskChart(sandbox, marked, frame) {
  const pin = (/** @type {Entry} */ record) => {
    const { verb, subject } = describe(record);
    const time = millis(record.time);
    const tone = record.action && record.action !== "alert" ? record.action : "alert";
    const title = `${clock(time)} ${gravestFirst(record.findings)[0]?.title ?? ""}: ${verb} ${subject}`;
    return placed(
      h("span", { class: "pin", "data-tone": tone, title: title.slice(0, 300) }),
      across(frame, time),
      (100 * (record.risk ?? riskAt(sandbox.history ?? [], time))) / frame.top,
    );
  };
  const label = `Risk over time, at most ${whole(sandbox.peak_risk)}`;
  const times = [frame.from, (frame.from + frame.to) / 2, frame.to];
  return h(
    "figure",
    { class: "chart", role: "img", "aria-label": label },
    h(
      "div",
      "plot",
      riskGuides(sandbox, frame.top),
      riskShape(sandbox, frame),
      marked.slice(-300).map(pin),
      h("div", "future"),
    ),
    h(
      "div",
      "axis",
      times.map((time) => h("span", "", clock(time))),
    ),
  );
}
