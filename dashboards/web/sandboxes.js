// Every sandbox: those that run now, the most urgent first, and then those in the journal.
import { get, now, session } from "./api.js";
import { badge, chips, fill, h, note, panel, slot } from "./dom.js";
import { dateTime, duration, millis, plural, whole } from "./format.js";
import { describeUsage } from "./record.js";
import { sparkline } from "./risk.js";
import {
  cautions,
  describeGates,
  drawnOrWarning,
  hostLink,
  isLive,
  sandboxButtons,
  sandboxLink,
} from "./sandbox-controls.js";

const URGENCY = ["paused", "suspended", "throttled"];
const PAST_SHOWN = 100;
const FROM_HUB = 300;

/** @type {Record<string, (sandbox: Sandbox) => number>} the lowest comes first */
const ORDERS = {
  urgency: (sandbox) => (isLive(sandbox) ? (URGENCY.indexOf(sandbox.state) + 4) % 4 : 0),
  risk: (sandbox) => -(sandbox.peak_risk ?? sandbox.risk),
};

/** @param {Sandbox} sandbox */
function sandboxCells(sandbox) {
  const live = isLive(sandbox);
  const age = duration((live ? now() : millis(sandbox.latest)) - millis(sandbox.started));
  const found =
    `${plural(sandbox.findings ?? 0, "finding")} · ` +
    plural(sandbox.interventions ?? 0, "intervention");
  return [
    h(
      "div",
      "identity",
      h("div", "headline", sandboxLink(sandbox), badge(sandbox.state)),
      h(
        "div",
        "headline small",
        h("span", "quiet", `${sandbox.profile} · ${age}`),
        chips(sandbox.labels),
      ),
      cautions(sandbox),
    ),
    session.hub && h("div", "host-cell", hostLink(sandbox.host, !live || sandbox.host_connected)),
    h(
      "div",
      "risk-cell",
      sparkline(sandbox, now()),
      h(
        "div",
        "",
        h("strong", "", whole(live ? sandbox.risk : sandbox.peak_risk)),
        h("div", "quiet small", live ? "risk" : "peak"),
      ),
    ),
    h(
      "div",
      "small",
      h("div", "", live ? describeUsage(sandbox.usage) : found),
      h("div", "quiet", live ? describeGates(sandbox.gates) : dateTime(sandbox.started)),
    ),
  ];
}

/** @param {Sandbox} sandbox */
function sandboxFigures(sandbox) {
  return drawnOrWarning(sandbox, () => sandboxCells(sandbox));
}

/**
 * A row's figures change every second; its buttons stay, so that focus and clicks are not lost.
 * @param {() => void} refresh
 */
function liveRow(refresh) {
  const figures = slot(sandboxFigures);
  const buttons = slot((/** @type {Sandbox} */ sandbox) =>
    h("div", "buttons", sandboxButtons(sandbox, refresh)),
  );
  const show = (/** @type {Sandbox} */ sandbox) => {
    figures.show(sandbox);
    buttons.show({
      id: sandbox.id,
      name: sandbox.name,
      state: sandbox.state,
      risk: 0,
      started: "",
    });
  };
  return { node: h("li", "", figures.node, buttons.node), show };
}

/** @param {Sandbox[]} past */
function drawPast(past) {
  return (
    past.length > 0 &&
    panel(
      [session.hub ? "Earlier" : "In the journal", h("span", "count", whole(past.length))],
      h(
        "ul",
        "sandboxes",
        past.slice(0, PAST_SHOWN).map((s) => h("li", "", sandboxFigures(s))),
      ),
      past.length > PAST_SHOWN &&
        note(`These are the first ${PAST_SHOWN}. Search to find another.`),
    )
  );
}

function nothingRuns() {
  return h(
    "div",
    "empty",
    h("h2", "", "No sandbox is running"),
    h(
      "p",
      "quiet",
      "Start one with ",
      h("code", "", "sudo cgwarden run -- COMMAND"),
      session.hub && " on a host",
    ),
  );
}

/**
 * @param {() => void} refresh
 * @returns {Page}
 */
export function sandboxesPage(refresh) {
  /** @type {Sandbox[]} */
  let all = [];
  /** @type {Map<string, ReturnType<typeof liveRow>>} */
  let rows = new Map();
  const list = h("ul", "sandboxes");
  const running = panel("Now", list);
  const [past, empty] = [
    slot(drawPast),
    slot((/** @type {boolean} */ none) => none && nothingRuns()),
  ];
  const more = note(`These are the first ${FROM_HUB} of the fleet. Search to find another.`);
  const search = h("input", {
    type: "search",
    "aria-label": "Search sandboxes",
    placeholder: session.hub ? "Name, host or label" : "Name or label",
    input: () => (session.hub ? refresh() : draw()),
  });
  const order = h(
    "select",
    { "aria-label": "Sort sandboxes", change: () => draw() },
    h("option", { value: "urgency" }, "Urgent and new first"),
    h("option", { value: "risk" }, "Highest risk first"),
  );

  function draw() {
    const words = (/** @type {Sandbox} */ s) => [
      s.name,
      s.id,
      session.hub ? s.host : "",
      s.profile,
      s.state,
      ...Object.entries(s.labels ?? {}).map((p) => p.join("=")),
    ];
    const found = all.filter((s) =>
      words(s).join(" ").toLowerCase().includes(search.value.toLowerCase()),
    );
    const rank = ORDERS[order.value];
    const live = found.sort((a, b) => rank(a) - rank(b)).filter(isLive);
    rows = new Map(live.map(({ id }) => [id, rows.get(id) ?? liveRow(refresh)]));
    live.forEach((sandbox) => rows.get(sandbox.id)?.show(sandbox));
    const nodes = [...rows.values()].map((row) => row.node);
    if (nodes.length !== list.children.length || nodes.some((node, i) => node !== list.children[i]))
      fill(list, nodes);
    running.hidden = !live.length;
    empty.show(session.collector === "live" && !all.some(isLive) && !(session.hub && search.value));
    more.hidden = !session.hub || all.length < FROM_HUB;
    past.show(found.filter((sandbox) => !isLive(sandbox)));
  }

  running.hidden = more.hidden = true;
  return {
    node: h(
      "div",
      "stack",
      h("div", "title", h("h1", "", "Sandboxes"), search, order),
      empty.node,
      running,
      past.node,
      more,
    ),
    async refresh() {
      // A fleet has too many to fetch, so there the server searches.
      const some = new URLSearchParams({ q: search.value, limit: `${FROM_HUB}` });
      all = await get(`sandboxes?all=true${session.hub ? `&${some}` : ""}`);
      draw();
    },
  };
}
