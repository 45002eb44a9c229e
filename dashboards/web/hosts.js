// On a hub: the fleet with its alerts, and one host with its own health.
import { get, hasRole, now, post } from "./api.js";
import { confirmDialog } from "./dialog.js";
import { badge, chips, h, note, panel, slot, table, tiles } from "./dom.js";
import { dateTime, duration, millis, whole } from "./format.js";
import { healthPanels } from "./health.js";
import { hostLink } from "./sandbox-controls.js";

const SHOWN = 200;
/** @type {Record<string, string>} */
const STATE_TONES = { connected: "running", silent: "deny" };
/** @type {Record<string, string>} */
const POLICY_TONES = { taken: "running", waiting: "pause", refused: "deny" };

/** @param {Host} host */
function stateBadge({ state }) {
  return badge(STATE_TONES[state] ?? "none", state);
}

/** @param {Host} host */
function policyBadge({ policy_state: state }) {
  return state ? badge(POLICY_TONES[state], state) : h("span", "quiet", "none");
}

/** @param {Host} host */
function lastSeen({ state, seen }) {
  return state === "connected" ? "now" : `${duration(now() - millis(seen))} ago`;
}

/**
 * @param {HostAlert[]} alerts
 * @param {() => void} refresh
 */
function drawAlerts(alerts, refresh) {
  const close = (/** @type {HostAlert} */ { id, host, text }) =>
    confirmDialog({
      title: `Close this alert about ${host}?`,
      body: [
        h("p", "", text),
        h("p", "quiet", "The audit log notes that you have looked into it."),
      ],
      label: "Close alert",
      danger: false,
      act: () => post("alerts", `${id}`, "close", {}).then(refresh),
    });
  const row = (/** @type {HostAlert} */ alert) => [
    hostLink(alert.host),
    badge("deny", alert.kind),
    alert.text,
    dateTime(alert.opened),
    hasRole("operator") && h("button", { click: () => close(alert) }, "Close"),
  ];
  /** @type {[string, string][]} */
  const columns = [
    ["Host", ""],
    ["Kind", "roomy"],
    ["What", "wide"],
    ["Since", "time roomy"],
    ["", ""],
  ];
  return alerts.length > 0 && panel("Alerts", table(columns, alerts.map(row)));
}

/** @param {FleetCounts} counts */
function drawCounts({ hosts, sandboxes, requests, queued_answers: queued }) {
  return tiles([
    ["Connected", whole(hosts.connected)],
    ["Silent", whole(hosts.silent)],
    ["Stopped", whole(hosts.stopped)],
    ["Live sandboxes", whole(sandboxes)],
    ["Open requests", whole(requests)],
    ["Answers on their way", whole(queued)],
  ]);
}

/** @param {{hosts: Host[], searching: boolean}} found */
function drawHosts({ hosts, searching }) {
  const row = (/** @type {Host} */ host) => [
    h("div", "headline", hostLink(host.name), chips(host.labels)),
    stateBadge(host),
    lastSeen(host),
    host.version,
    policyBadge(host),
    whole(host.sandboxes),
    whole(host.requests),
  ];
  /** @type {[string, string][]} */
  const columns = [
    ["Host", "wide"],
    ["State", ""],
    ["Seen", "time roomy"],
    ["Version", "quiet roomy"],
    ["Policy", ""],
    ["Sandboxes", "number roomy"],
    ["Requests", "number roomy"],
  ];
  const invite = ["No host yet. Start with ", h("code", "", "cgwarden-hub invite"), "."];
  return panel(
    "Fleet",
    hosts.length ? table(columns, hosts.map(row)) : note(searching ? "No host matches." : invite),
    hosts.length === SHOWN && note(`These are the first ${SHOWN}. Search to find another.`),
  );
}

/**
 * @param {() => void} refresh
 * @returns {Page}
 */
export function hostsPage(refresh) {
  const [counts, list] = [slot(drawCounts), slot(drawHosts)];
  const alerts = slot((/** @type {HostAlert[]} */ open) => drawAlerts(open, refresh));
  const search = h("input", {
    type: "search",
    "aria-label": "Search hosts",
    placeholder: "Name, label or state",
    input: refresh,
  });
  const title = h("div", "title", h("h1", "", "Hosts"), search);
  return {
    node: h("div", "stack", title, counts.node, alerts.node, list.node),
    async refresh() {
      const q = search.value.trim();
      const [health, open, hosts] = await Promise.all([
        get("health"),
        get(`alerts?limit=${SHOWN}`),
        get(`hosts?${new URLSearchParams({ q, limit: `${SHOWN}` })}`),
      ]);
      counts.show(health.fleet);
      alerts.show(open);
      list.show({ hosts, searching: Boolean(q) });
    },
  };
}

/**
 * @param {Host} host
 * @param {() => void} refresh
 */
function drawHeading(host, refresh) {
  const revoke = () =>
    confirmDialog({
      title: `Revoke ${host.name}?`,
      body: h(
        "p",
        "quiet",
        "The hub refuses its key for good. Its requests can then only be answered on the host.",
      ),
      label: "Revoke",
      danger: true,
      act: () => post("hosts", host.name, "revoke", {}).then(refresh),
    });
  const facts = [
    `enrolled ${dateTime(host.enrolled)}`,
    host.seen && `last heard from ${dateTime(host.seen)}`,
    host.policy ? `policy ${host.policy}` : "no policy from the hub",
  ];
  return h(
    "header",
    "",
    h(
      "div",
      "title",
      h("h1", "", host.name),
      stateBadge(host),
      h(
        "div",
        "buttons",
        hasRole("operator") &&
          host.state !== "revoked" &&
          h("button", { class: "deny", click: revoke }, "Revoke"),
      ),
    ),
    h(
      "div",
      "headline small",
      h("span", "quiet", facts.filter(Boolean).join(" · ")),
      chips(host.labels),
    ),
    host.policy_error && h("div", "small caution", `It refuses its policy: ${host.policy_error}`),
  );
}

/**
 * @param {string} name
 * @param {() => void} refresh
 * @returns {Page}
 */
export function hostPage(name, refresh) {
  const heading = slot((/** @type {Host} */ host) => drawHeading(host, refresh));
  const alerts = slot((/** @type {HostAlert[]} */ open) => drawAlerts(open, refresh));
  const health = healthPanels();
  const query = new URLSearchParams({ host: name });
  return {
    node: h("div", "stack", heading.node, alerts.node, health.node),
    async refresh() {
      /** @type {Host} */
      const host = await get(`hosts/${encodeURIComponent(name)}`);
      const connected = host.state === "connected";
      // A time that moves with every poll would draw the button anew under the pointer.
      heading.show({ ...host, seen: connected ? "" : host.seen });
      alerts.show(await get(`alerts?${query}`));
      health.node.hidden = !connected;
      if (connected) health.show(await get(`health?${query}`));
    },
  };
}
