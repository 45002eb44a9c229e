// The incident report. analysis/report.c joins it with its imports and its data into one file.
import { badge, chips, fill, h, panel } from "./dom.js";
import { dateTime, plural, useUtc, whole } from "./format.js";
import { riskChart, riskFrame } from "./risk.js";
import {
  alertPanels,
  interventionPanel,
  processPanel,
  storyTiles,
  storyWarnings,
} from "./story.js";
import { targetPanel } from "./targets.js";

/** @param {Story} story */
function activityText({ totals }) {
  const least = totals.complete ? "" : "at least ";
  const extras = [
    totals.temporary_files &&
      `made and removed ${plural(totals.temporary_files, "temporary file")}`,
    totals.addressed && `addressed ${plural(totals.addressed, "place")} by datagram`,
    totals.not_reached && `tried ${plural(totals.not_reached, "other place")} without success`,
  ].filter(Boolean);
  return (
    `The sandbox ran ${plural(totals.programs, "program")}, changed ` +
    `${least}${plural(totals.files, "file")} and reached ` +
    `${least}${plural(totals.reached, "destination")}.` +
    (extras.length ? ` It also ${extras.join(", ")}.` : "")
  );
}

/** @param {Story} story */
function requestsText({ interventions, alerts, granted, omitted }) {
  const outcomes = [...interventions, ...alerts, ...granted].map((record) => record.outcome);
  /**
   * @param {string} asked
   * @param {Record<string, string>} words for each answer
   * @param {string} what
   */
  const sentence = (asked, words, what) => {
    const some = outcomes.filter((outcome) => outcome?.asked === asked);
    const counts = Object.entries({ ...words, none: "unanswered" }).flatMap(([answer, word]) => {
      const count = some.filter((outcome) => (outcome?.answer ?? "none") === answer).length;
      return count ? [`${whole(count)} ${word}`] : [];
    });
    const of = omitted.interventions ? "Of the first" : "Of";
    return some.length
      ? ` ${of} ${plural(some.length, "request")} ${what}: ${counts.join(", ")}.`
      : "";
  };
  return (
    sentence(
      "before",
      { approve: "approved", deny: "refused", timeout: "timed out" },
      "for approval",
    ) +
    sentence(
      "afterwards",
      { approve: "accepted", deny: "led to a suspension", timeout: "timed out" },
      "about what had already happened",
    )
  );
}

/** @param {Story} story */
function summaryText(story) {
  const { findings = 0, interventions = 0 } = story.sandbox;
  return (
    `${activityText(story)} The rules made ${plural(findings, "finding")} and ` +
    `${plural(interventions, "intervention")}.${requestsText(story)}`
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
    ["Agent", sandbox.agent],
    ["Identity", sandbox.identity && `${sandbox.identity.subject} of ${sandbox.identity.issuer}`],
    ["Started by", sandbox.started_by],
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
      alertPanels(story),
      processPanel(story),
      targetPanel("Files changed", story.files, omitted.files, story.folders),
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

// Paper has no buttons, so lists are drawn whole for it. Folders stay as the reader left them.
window.addEventListener("beforeprint", () => {
  for (const button of document.querySelectorAll("button")) button.click();
});
useUtc();
drawReport(JSON.parse(document.getElementById("story")?.textContent ?? ""));
