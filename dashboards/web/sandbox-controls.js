// A sandbox's link and its suspend, resume and kill buttons, wherever it is shown.
import { may, post, session } from "./api.js";
import { confirmDialog } from "./dialog.js";
import { h } from "./dom.js";

/** @type {Record<string, [string, string]>} */
const ORDERS = {
  suspend: ["Suspend", "Every process in it is frozen until someone resumes or kills it."],
  resume: ["Resume", "Its processes go on from where they were frozen."],
  kill: ["Kill", "Every process in it ends at once. This cannot be undone."],
};

/** @type {Record<string, string>} */
const WARNINGS = { host_root: "has the host's root", writable_cgroupfs: "can write to cgroupfs" };

/** @param {SandboxName} sandbox */
export function sandboxLink({ id, name }) {
  return h("a", { class: "name", href: `#/sandboxes/${encodeURIComponent(id)}` }, name ?? id);
}

/**
 * Only a hub's console names hosts.
 * @param {string | undefined} name
 * @param {boolean} [connected]
 */
export function hostLink(name, connected) {
  if (!session.hub || !name) return null;
  return [
    h("a", { class: "host", href: `#/hosts/${encodeURIComponent(name)}` }, name),
    connected === false && h("span", "small caution", " not connected"),
  ];
}

/**
 * A hub shows what many hosts say, and one that talks nonsense must not hide the others.
 * @template T
 * @param {{id: string, host?: string}} item
 * @param {() => T} draw
 */
export function drawnOrWarning({ id, host }, draw) {
  try {
    return draw();
  } catch (error) {
    if (!session.hub) throw error;
    return h("p", "warning", hostLink(host), ` describes ${id} in a way that cannot be shown.`);
  }
}

/**
 * Whether the collector has it now. One that only the journal knows says when it was last seen.
 * @param {Sandbox} sandbox
 */
export function isLive(sandbox) {
  return !sandbox.latest;
}

/**
 * @param {Sandbox} sandbox
 * @param {string} verb
 * @param {() => void} onDone
 */
function confirmOrder(sandbox, verb, onDone) {
  const [label, effect] = ORDERS[verb];
  const reason = h("input", { maxlength: 1000, placeholder: "Optional; goes into the journal" });
  confirmDialog({
    title: `${label} ${sandbox.name ?? sandbox.id}?`,
    body: [h("p", "quiet", effect), h("label", "", "Reason", reason)],
    label,
    danger: verb === "kill",
    act: () => post("sandboxes", sandbox.id, verb, { reason: reason.value }).then(onDone),
  });
}

/**
 * @param {Sandbox} sandbox
 * @param {() => void} onDone
 */
export function sandboxButtons(sandbox, onDone) {
  if (!isLive(sandbox) || !may("operator")) return [];
  return [sandbox.state === "suspended" ? "resume" : "suspend", "kill"].map((verb) =>
    h(
      "button",
      { class: verb === "kill" && "deny", click: () => confirmOrder(sandbox, verb, onDone) },
      ORDERS[verb][0],
    ),
  );
}

/**
 * For example "seccomp: exec, connect".
 * @param {Labels | undefined} gates
 */
export function describeGates(gates = {}) {
  const kinds = [...new Set(Object.values(gates))].filter((gate) => gate !== "none");
  const classes = (/** @type {string} */ gate) =>
    Object.keys(gates).filter((c) => gates[c] === gate);
  return kinds.map((gate) => `${gate}: ${classes(gate).join(", ")}`).join(" · ") || "no gates";
}

/**
 * What weakens the watch on a sandbox.
 * @param {Sandbox} sandbox
 */
export function cautions({ warnings = [], ungated = [], frozen_reason }) {
  const texts = warnings.map((word) => WARNINGS[word] ?? word);
  if (frozen_reason) texts.unshift(`frozen ${frozen_reason}`);
  if (ungated.length) texts.push(`no gate for ${ungated.join(", ")}`);
  return texts.length > 0 && h("div", "small caution", texts.join(" · "));
}
