// A sandbox's snapshots, how its workspace differs from one of them, and undo.
import { explain, get, hasRole, may, post, session } from "./api.js";
import { confirmDialog } from "./dialog.js";
import { badge, fill, firstThenAll, h, note, panel } from "./dom.js";
import { clock, plural, size, whole } from "./format.js";
import { tell } from "./notice.js";

const CHANGES_SHOWN = 50;
const PATCH_LINES_SHOWN = 500;
const PREVIEWED = 8;
const ON_THE_HOST =
  "A hub cannot reach a workspace. Use cgwarden diff and cgwarden undo on the host.";
/** @type {Record<string, string>} */
const CAUSES = {
  start: "at the start",
  prompt: "at a prompt",
  call: "before a call",
  manual: "taken by hand",
  undo: "before an undo",
};
/** @type {Record<string, [string, string]>} each change's tone, and what undo does about it */
const CHANGES = {
  added: ["approve", "remove"],
  modified: ["pause", "put back"],
  deleted: ["deny", "bring back"],
};

/** @param {Snapshot} snapshot */
function snapshotLabel({ time, cause, files, bytes, complete }) {
  const words = [clock(time), CAUSES[cause] ?? cause, plural(files, "file"), size(bytes)];
  return words.join(" · ") + (complete ? "" : " · incomplete");
}

/** @param {Diff} diff */
function countsText({ added = 0, modified = 0, deleted = 0, git = 0 }) {
  const counts = Object.entries({ added, modified, deleted, "in .git": git });
  return counts.flatMap(([what, count]) => (count ? [`${whole(count)} ${what}`] : [])).join(", ");
}

/** @param {Change | undefined} change */
function drawPatch(change) {
  if (!change) return note("It no longer differs.");
  if (!change.patch)
    return note(`No text to show${change.no_patch ? `: ${change.no_patch}` : ""}.`);
  const row = (/** @type {string} */ line) =>
    h("div", { "data-sign": line[0] }, line.replaceAll("\t", "    ") || " ");
  return firstThenAll(change.patch.replace(/\n$/, "").split("\n"), PATCH_LINES_SHOWN, (lines) =>
    h("pre", "patch", lines.map(row)),
  );
}

export class SnapshotPanel {
  constructor() {
    this.sandbox = "";
    /** What the list was fetched for; it is fetched again when this changes. */
    this.listedFor = "";
    /** @type {Snapshot[]} */
    this.snapshots = [];
    this.loading = new AbortController();
    this.choice = h("select", {
      "aria-label": "Snapshot",
      change: () => session.hub || this.compare(),
    });
    const compare = h("button", { click: () => this.compare() }, "Compare with now");
    this.controls = h("div", "filters", this.choice, !session.hub && compare);
    this.body = h("div");
    this.node = panel("Snapshots", this.controls, this.body);
    this.node.classList.add("snapshots");
    this.node.hidden = true;
  }

  /** @param {string} route */
  path(route) {
    return `sandboxes/${encodeURIComponent(this.sandbox)}/${route}`;
  }

  /**
   * Comparing reads the workspace, so it waits until somebody asks.
   * @param {Story} story
   */
  async show({ sandbox, kinds, changes }) {
    const state = `${kinds.snapshot} ${session.collector}`;
    if (!kinds.snapshot || state === this.listedFor) return;
    [this.sandbox, this.listedFor] = [sandbox.id, state];
    const hadSome = this.snapshots.length > 0;
    const skip = changes.filter((record) => record.op === "skip").at(-1);
    let problem = `None is kept.${skip?.reason ? ` The last was skipped: ${skip.reason}.` : ""}`;
    try {
      this.snapshots = (await get(this.path("snapshots"))).snapshots;
    } catch (error) {
      [this.snapshots, problem] = [[], explain(error)];
    }
    const chosen = this.choice.value;
    fill(
      this.choice,
      this.snapshots.map((snapshot) =>
        h(
          "option",
          { value: snapshot.id, selected: snapshot.id === chosen },
          snapshotLabel(snapshot),
        ),
      ),
    );
    this.node.hidden = false;
    this.controls.hidden = !this.snapshots.length;
    if (!this.snapshots.length) fill(this.body, note(problem));
    else if (session.hub) fill(this.body, note(ON_THE_HOST));
    else if (!hadSome || this.choice.value !== chosen) fill(this.body);
  }

  async compare() {
    this.loading.abort();
    const { signal } = (this.loading = new AbortController());
    fill(this.body, note("Comparing…"));
    try {
      const query = new URLSearchParams({ from: this.choice.value });
      fill(this.body, this.drawDiff(await get(this.path(`diff?${query}`), signal)));
    } catch (error) {
      if (!signal.aborted) fill(this.body, note(explain(error)));
    }
  }

  /** @param {Diff} diff */
  drawDiff(diff) {
    const { snapshot, changes, added = 0, modified = 0, deleted = 0 } = diff;
    const counts = countsText(diff);
    const unlisted = added + modified + deleted - changes.length;
    return [
      !snapshot.complete &&
        h(
          "p",
          "warning",
          `This snapshot is incomplete: ${snapshot.reason ?? "files are missing"}.`,
        ),
      h(
        "div",
        "change",
        h("span", "wide", counts ? `Since then: ${counts}.` : "The workspace is as it was then."),
        counts &&
          may("operator") &&
          h("button", { class: "deny", click: () => this.undo(snapshot, {}) }, "Undo all"),
      ),
      firstThenAll(changes, CHANGES_SHOWN, (some) =>
        h(
          "ul",
          "",
          some.map((change) => this.changeRow(snapshot, change)),
        ),
      ),
      unlisted > 0 &&
        note(`${whole(unlisted)} more did not fit here; cgwarden diff lists them all.`),
      changes.length > 0 && !hasRole("operator") && note("Only an operator sees what files hold."),
    ];
  }

  /**
   * @param {Snapshot} snapshot
   * @param {Change} change
   */
  changeRow(snapshot, { path, path_hex: hex, change, type }) {
    const contents = h("div", { hidden: true });
    const toggle = async () => {
      contents.hidden = !contents.hidden;
      if (contents.hidden) return;
      const query = new URLSearchParams({ from: snapshot.id, patch: "true" });
      query.set(hex ? "path_hex" : "path", hex ?? path);
      try {
        /** @type {Diff} */
        const { changes } = await get(this.path(`diff?${query}`));
        fill(contents, drawPatch(changes.find((item) => item.path === path)));
      } catch (error) {
        fill(contents, note(explain(error)));
      }
    };
    const undo = () => this.undo(snapshot, hex ? { paths_hex: [hex] } : { paths: [path] });
    return h(
      "li",
      "",
      h(
        "div",
        "change",
        badge(CHANGES[change]?.[0] ?? "none", change),
        h("code", "wide", path, type === "folder" && "/"),
        may("operator") && [
          type !== "folder" && h("button", { click: toggle }, "Show"),
          h("button", { click: undo }, "Undo"),
        ],
      ),
      contents,
    );
  }

  /**
   * The workspace may have changed since it was compared, so the question rests on a dry run.
   * @param {Snapshot} snapshot
   * @param {{paths?: string[], paths_hex?: string[]}} which
   */
  async undo(snapshot, which) {
    /** @type {(dryRun: boolean) => Promise<Diff>} */
    const send = (dryRun) =>
      post("sandboxes", this.sandbox, "undo", { to: snapshot.id, ...which, dry_run: dryRun });
    const plan = await send(true).catch((error) => tell(explain(error)));
    if (!plan) return;
    if (!countsText(plan)) return tell("There is nothing to undo any more.");
    const row = (/** @type {Change} */ { path, change }) =>
      h("li", "", h("span", "quiet", `${CHANGES[change]?.[1]} `), h("code", "", path));
    confirmDialog({
      title: `Go back to ${clock(snapshot.time)}?`,
      body: [
        h("p", "", `This takes back: ${countsText(plan)}.`),
        h("ul", "", plan.changes.slice(0, PREVIEWED).map(row)),
        plan.changes.length > PREVIEWED && h("p", "quiet", "… and more."),
        h("p", "quiet", "A snapshot is taken first, so this can be undone too."),
      ],
      label: "Undo",
      danger: true,
      act: async () => {
        const { failed, changes } = await send(false);
        const first = changes.find((item) => item.error);
        await this.compare();
        if (!failed) return tell("Undone.");
        const text = `${plural(failed, "path")} could not be restored`;
        this.body.prepend(
          h("p", "warning", text, first && `, such as ${first.path}: ${first.error}`),
        );
      },
    });
  }
}
