// The incident report. analysis/report.c joins it with its imports and its data into one file.
import { badge, chips, fill, h, panel } from "./dom.js";
import { dateTime, plural, useUtc } from "./format.js";
import { riskChart, riskFrame } from "./risk.js";
import {
  alertPanel,
  interventionPanel,
  processPanel,
  storyTiles,
  storyWarnings,
  targetPanel,
} from "./story.js";

/** @param {Story} story */
function summaryText({ sandbox, kinds, files, destinations, changes, omitted }) {
  const took = (/** @type {Target[]} */ targets, /** @type {number} */ more) => [
    new Set(targets.filter((t) => t.failed < t.count).map((t) => t.subject)).size,
    more,
  ];
  const amount = (/** @type {number[]} */ [count, more], /** @type {string} */ noun) =>
    (more ? "over " : "") + plural(count, noun);
  const answered = (/** @type {string} */ op) =>
    changes.filter((record) => record.request && record.op === op).length;
  const places = destinations.filter((target) => target.verb !== "listen");
  const requests = answered("request")
    ? ` Of ${plural(answered("request"), "request")} for approval: ${answered("approve")} ` +
      `approved, ${answered("deny")} refused, ${answered("timeout")} timed out.`
    : "";
  return (
    `The sandbox made ${plural(kinds.exec ?? 0, "attempt")} to run a program, changed ` +
    `${amount(took(files, omitted.files), "file")} and reached ` +
    `${amount(took(places, omitted.destinations), "destination")}. The rules made ` +
    `${plural(sandbox.findings ?? 0, "finding")} and ` +
    `${plural(sandbox.interventions ?? 0, "intervention")}.${requests}`
  );
}

/** @param {Sandbox} sandbox */
function particulars(sandbox) {
  const rows = [
    ["Started", dateTime(sandbox.started)],
    sandbox.ended ? ["Ended", dateTime(sandbox.ended)] : ["Last record", dateTime(sandbox.latest)],
    ["Host", sandbox.host],
    ["Sandbox id", sandbox.id],
    ["Profile", sandbox.profile],
    ["Workspace", sandbox.workspace],
  ];
  const lists = [
    ["Gates", chips(sandbox.gates)],
    ["Labels", chips(sandbox.labels)],
  ];
  return h(
    "dl",
    "particulars",
    [...rows, ...lists].map(
      ([name, value]) =>
        Boolean(value?.length) && h("div", "", h("dt", "", name), h("dd", "", value)),
    ),
  );
}

/** @param {Story} story */
function drawReport(story) {
  const { sandbox, omitted } = story;
  const { made, version } = document.body.dataset;
  const name = sandbox.name ?? sandbox.id;
  fill(/** @type {Element} */ (document.querySelector("title")), `${name}: incident report`);
  document.body.append(
    h(
      "main",
      "report",
      h(
        "header",
        "",
        h("p", "eyebrow", "cgwarden incident report"),
        h("div", "title", h("h1", "", name), badge(sandbox.state)),
      ),
      storyWarnings(story),
      panel("Summary", h("p", "lead", summaryText(story)), particulars(sandbox)),
      storyTiles(story),
      panel(
        "Risk",
        riskChart(sandbox, [...story.alerts, ...story.interventions], riskFrame(sandbox, 0)),
      ),
      interventionPanel(story),
      alertPanel(story),
      processPanel(story),
      targetPanel("Files changed", story.files, omitted.files),
      targetPanel("Destinations", story.destinations, omitted.destinations),
      h(
        "footer",
        "quiet small",
        `Made by cgwarden ${version} on ${dateTime(made)}. Times are UTC. ` +
          "This page is not signed: cgwarden verify checks the journal or bundle that it came from.",
      ),
    ),
  );
}

useUtc();
drawReport(JSON.parse(document.getElementById("story")?.textContent ?? ""));
