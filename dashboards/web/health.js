// Is the monitor itself well: the collector, noisy rules, sinks that lag, gaps in the record.
import { get, now } from "./api.js";
import { badge, h, note, panel, slot, table, tiles } from "./dom.js";
import { dateTime, duration, millis, whole } from "./format.js";
import { describe } from "./record.js";
import { sandboxLink } from "./sandbox-controls.js";

/** @param {Health} health */
function drawCollector({ collector, error, damaged, complete }) {
  const warnings = [
    ...(collector?.rules.warnings.slice(0, 10) ?? []),
    collector?.journal_error && `The journal cannot be written: ${collector.journal_error}`,
    error && `The journal cannot be read: ${error}`,
    damaged > 0 && "Parts of the journal are damaged; cgwarden verify says where.",
    !complete && "The journal is still being read, so these figures will grow.",
  ];
  return [
    warnings.map((text) => text && h("p", "warning", text)),
    collector
      ? tiles([
          ["Collector up for", duration(now() - millis(collector.started))],
          ["Rules in force", whole(collector.rules.rules)],
          ["Records", whole(collector.seq)],
          ["Events lost", whole(collector.lost)],
          ["Version", collector.version],
        ])
      : h("p", "quiet", "No collector runs on this journal."),
  ];
}

/** @param {RuleTally[]} rules */
function drawRules(rules) {
  const sorted = [...rules].sort((a, b) => b.hits - a.hits);
  const row = (/** @type {RuleTally} */ rule) => {
    const bar = h("span", "share");
    bar.style.width = `${(100 * rule.hits) / sorted[0].hits}%`;
    return [
      [h("div", "", rule.title ?? rule.rule), h("code", "quiet small", rule.name ?? rule.rule)],
      badge(rule.level ?? "none"),
      bar,
      whole(rule.hits),
      whole(rule.interventions),
      rule.unjustified ? badge("pause", whole(rule.unjustified)) : "0",
    ];
  };
  return panel(
    "Rules by hits",
    rules.length
      ? table(
          [
            ["Rule", "wide"],
            ["Level", "roomy"],
            ["", "shares roomy"],
            ["Hits", "number"],
            ["Intervened", "number roomy"],
            ["False", "number"],
          ],
          sorted.map(row),
        )
      : note("No rule has matched yet."),
    rules.some((rule) => rule.unjustified) &&
      note(h("code", "", "cgwarden tune"), " proposes filters for the findings marked false."),
  );
}

/** @param {Sink[]} sinks */
function drawSinks(sinks) {
  const row = (/** @type {Sink} */ sink) => [
    [h("div", "", sink.name), sink.last_error && h("div", "small caution", sink.last_error)],
    sink.lag
      ? badge("pause", `${sink.lag_at_most ? "up to " : ""}${whole(sink.lag)} behind`)
      : badge("running", "up to date"),
    whole(sink.delivered),
    whole(sink.rejected),
    whole(sink.errors),
  ];
  return panel(
    "Sinks",
    sinks.length
      ? table(
          [
            ["Sink", "wide"],
            ["Lag", ""],
            ["Delivered", "number roomy"],
            ["Rejected", "number"],
            ["Errors", "number roomy"],
          ],
          sinks.map(row),
        )
      : note("No exporter is configured."),
  );
}

/** @param {Entry[]} gaps */
function drawGaps(gaps) {
  const row = (/** @type {Entry} */ gap) => [
    dateTime(gap.time),
    gap.sandbox ? sandboxLink(gap.sandbox) : "all",
    describe(gap).subject,
  ];
  return panel(
    "Gaps",
    gaps.length
      ? table(
          [
            ["When", "time roomy"],
            ["Sandbox", ""],
            ["What", "wide"],
          ],
          gaps.map(row),
        )
      : note("The record has no gaps."),
  );
}

export function healthPanels() {
  const collector = slot(drawCollector);
  const [rules, sinks, gaps] = [slot(drawRules), slot(drawSinks), slot(drawGaps)];
  return {
    node: h("div", "slot", collector.node, rules.node, sinks.node, gaps.node),
    /** @param {Health} health */
    show(health) {
      collector.show(health);
      rules.show(health.rules);
      sinks.show(health.sinks);
      gaps.show(health.gaps);
    },
  };
}

/** @returns {Page} */
export function healthPage() {
  const panels = healthPanels();
  return {
    node: h("div", "stack", h("div", "title", h("h1", "", "Health")), panels.node),
    refresh: async () => panels.show(await get("health")),
  };
}
