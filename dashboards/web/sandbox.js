// One sandbox: its story, its timeline and the replay that ties them together.
import { call, explain, get, may, now, post } from "./api.js";
import { badge, chips, fill, h, panel, slot } from "./dom.js";
import { clock, dateTime, millis, whole } from "./format.js";
import { tell } from "./notice.js";
import { Replay } from "./replay.js";
import { riskAt, riskChart, riskFrame } from "./risk.js";
import { cautions, describeGates, hostLink, isLive, sandboxButtons } from "./sandbox-controls.js";
import { SnapshotPanel } from "./snapshots.js";
import {
  alertPanels,
  interventionPanel,
  processPanel,
  storyTiles,
  storyWarnings,
} from "./story.js";
import { targetPanel } from "./targets.js";
import { Timeline } from "./timeline.js";

/**
 * @param {Sandbox} sandbox
 * @param {string} what the route, which is also the word on the button
 * @param {string} suffix
 */
function saveButton({ id, name }, what, suffix) {
  const save = async () => {
    const response = await call(`sandboxes/${encodeURIComponent(id)}/${what}`);
    const href = URL.createObjectURL(await response.blob());
    h("a", { href, download: `${name ?? id}.${suffix}` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  };
  const click = () => save().catch((error) => tell(explain(error)));
  return h("button", { click }, `Save ${what}`);
}

/**
 * @param {Sandbox} sandbox
 * @param {() => void} refresh
 */
function drawHeading(sandbox, refresh) {
  const facts = [
    sandbox.agent,
    sandbox.profile,
    describeGates(sandbox.gates),
    `started ${dateTime(sandbox.started)}${sandbox.started_by ? ` by ${sandbox.started_by}` : ""}`,
  ].filter(Boolean);
  return h(
    "header",
    "",
    h(
      "div",
      "title",
      h("h1", "", sandbox.name ?? sandbox.id),
      badge(sandbox.state),
      sandbox.state === "paused" &&
        isLive(sandbox) &&
        h("a", { href: "#/requests" }, "See its request"),
      h(
        "div",
        "buttons",
        saveButton(sandbox, "report", "html"),
        sandbox.bundle && saveButton(sandbox, "bundle", "cgb"),
        sandboxButtons(sandbox, refresh),
      ),
    ),
    h(
      "div",
      "headline small",
      hostLink(sandbox.host, sandbox.host_connected),
      h("span", "quiet", facts.join(" · ")),
      chips(sandbox.labels),
    ),
    cautions(sandbox),
  );
}

/**
 * Lets a person say whether a finding was justified; `cgwarden tune` works from that.
 * @param {Entry[]} changes
 * @param {() => void} refresh
 */
function judgeButtons(changes, refresh) {
  const verdicts = new Map(
    changes.filter((r) => r.op === "annotate").map((r) => [r.ref, r.justified]),
  );
  return (/** @type {Entry} */ record) => {
    const row = h("div", "judge");
    const button = (/** @type {boolean} */ justified, /** @type {string} */ label) =>
      h(
        "button",
        {
          "aria-pressed": String(verdicts.get(record.id) === justified),
          click: () =>
            post("events", record.id, "annotate", { justified }).then(refresh, (error) =>
              fill(row, explain(error)),
            ),
        },
        label,
      );
    return (
      record.findings &&
      may("approver") &&
      fill(row, button(true, "Justified"), button(false, "False finding"))
    );
  };
}

class SandboxPage {
  /**
   * @param {string} id
   * @param {() => void} refresh
   */
  constructor(id, refresh) {
    this.path = `sandboxes/${encodeURIComponent(id)}`;
    /** @type {Story | null} */
    this.story = null;
    this.timeline = new Timeline();
    this.snapshots = new SnapshotPanel();
    this.replay = new Replay(() => {
      this.timeline.seek(this.replay.time);
      this.showMoment();
    });
    this.heading = slot((/** @type {Sandbox} */ sandbox) => drawHeading(sandbox, refresh));
    this.summary = h("div", "slot");
    this.chart = h("div", "slot");
    this.tree = slot(processPanel);
    this.incidents = slot(
      (
        /** @type {Pick<Story, "interventions" | "alerts" | "granted" | "changes" | "omitted">} */ part,
      ) => {
        const judge = judgeButtons(part.changes, refresh);
        return [interventionPanel(part, judge), alertPanels(part, judge)];
      },
    );
    this.targets = slot(
      (/** @type {Pick<Story, "files" | "folders" | "destinations" | "omitted">} */ part) => [
        targetPanel("Files changed", part.files, part.omitted.files, part.folders),
        targetPanel("Destinations", part.destinations, part.omitted.destinations),
      ],
    );
    this.node = h(
      "div",
      { class: "stack", hidden: true },
      this.heading.node,
      this.summary,
      panel("Risk", this.chart, this.replay.node),
      h("div", "columns lead-left", this.timeline.node, this.tree.node),
      this.incidents.node,
      this.snapshots.node,
      h("div", "columns", this.targets.node),
    );
  }

  async refresh() {
    /** @type {Sandbox} */
    const present = await get(this.path);
    const live = isLive(present);
    this.heading.show({ ...present, risk: 0, usage: {}, history: [] });
    // With its host away the story cannot change, and the hub would read the whole bundle again.
    if (this.story && present.host_connected === false) return;
    /** @type {Story} */
    const story = await get(`${this.path}/story`);
    const size = (/** @type {Story | null} */ told) => told && told.records + told.changes.length;
    const grew = size(story) !== size(this.story);
    if (live) {
      const latest = new Date(Math.max(now(), millis(story.sandbox.latest))).toISOString();
      Object.assign(story.sandbox, { latest, risk: present.risk, thresholds: present.thresholds });
    }
    this.story = story;
    this.timeline.sandbox = present.id;
    if (grew) this.timeline.follow();
    if (grew || live) this.draw(story);
    await this.snapshots.show(story);
  }

  /** @param {Story} story */
  draw(story) {
    const { sandbox, interventions, alerts, changes, granted, omitted } = story;
    const { processes, files, folders, destinations } = story;
    // During a replay the time axis stays as it was, so that the slider keeps its meaning.
    if (this.replay.time === null) this.replay.frame = riskFrame(sandbox, now());
    fill(this.summary, storyWarnings(story), storyTiles(story));
    if (this.replay.time === null)
      fill(this.chart, riskChart(sandbox, [...alerts, ...interventions], this.replay.frame));
    this.tree.show({ processes, omitted });
    this.incidents.show({ interventions, alerts, granted, changes, omitted });
    this.targets.show({ files, folders, destinations, omitted });
    this.node.hidden = false;
    this.showMoment();
  }

  showMoment() {
    if (!this.story) return;
    const [{ sandbox, changes }, { time }] = [this.story, this.replay];
    this.node.style.setProperty("--future", `${this.replay.remaining()}%`);
    for (const row of this.tree.node.querySelectorAll("li"))
      row.classList.toggle("later", time !== null && Number(row.dataset.started) > time);
    if (time === null) return void fill(this.replay.label, "Drag to go back in time.");
    const state = changes.filter((r) => r.op === "state" && millis(r.time) <= time).at(-1)?.state;
    fill(
      this.replay.label,
      `${clock(time)} · risk ${whole(riskAt(sandbox.history ?? [], time))} `,
      badge(state ?? "running"),
    );
  }

  close() {
    this.replay.stop();
  }
}

/**
 * @param {string} id
 * @param {() => void} refresh
 * @returns {Page}
 */
export function sandboxPage(id, refresh) {
  return new SandboxPage(id, refresh);
}
