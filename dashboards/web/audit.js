// On a hub: who did what, newest first.
import { get } from "./api.js";
import { badge, h, note, panel, slot, table } from "./dom.js";
import { dateTime } from "./format.js";
import { hostLink } from "./sandbox-controls.js";

const SHOWN = 200;

/** @param {AuditEntry} entry */
function auditRow({ time, by, address, action, host, detail }) {
  const words = Object.entries(detail).map(
    ([key, value]) => `${key}=${typeof value === "string" ? value : JSON.stringify(value)}`,
  );
  return [
    dateTime(time),
    [h("div", "", by), h("div", "quiet small", address)],
    badge(action === "refused" ? "deny" : action, action),
    hostLink(host),
    h("code", "quiet", words.join("  ")),
  ];
}

/** @param {AuditEntry[]} entries */
function drawAudit(entries) {
  /** @type {[string, string][]} */
  const columns = [
    ["When", "time"],
    ["Who", ""],
    ["What", ""],
    ["Host", "roomy"],
    ["Details", "wide roomy"],
  ];
  return panel(
    "Newest first",
    entries.length ? table(columns, entries.map(auditRow)) : note("Nothing has been done yet."),
    entries.length === SHOWN && note(h("code", "", "cgwarden-hub audit"), " prints older entries."),
  );
}

/** @returns {Page} */
export function auditPage() {
  const list = slot(drawAudit);
  return {
    node: h("div", "stack", h("div", "title", h("h1", "", "Audit")), list.node),
    refresh: async () => list.show(await get(`audit?limit=${SHOWN}`)),
  };
}
