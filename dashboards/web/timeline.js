// A sandbox's records, newest first. The server filters and pages, so length costs nothing here.
import { call, explain } from "./api.js";
import { fill, h, note, panel } from "./dom.js";
import { clock } from "./format.js";
import { recordLine } from "./record.js";

const PAGE = 100;
const TYPING_MS = 200;
const FILTERS = [
  ["brief=true", "Notable"],
  ["", "Everything"],
  ["findings=true", "Findings"],
  ["kind=exec,exit,signal", "Programs"],
  ["kind=tool", "Prompts and tool calls"],
  ["kind=open,delete,rename,change", "Files"],
  ["kind=open&where=file.access%3Dwrite", "Writes"],
  ["kind=connect,listen,dns", "Network"],
  ["kind=approval,sandbox,result,gap", "Decisions"],
];

/** @param {Entry} record */
function timelineRow(record) {
  const details = h(
    "details",
    "",
    h("summary", "row", h("time", "", clock(record.time)), recordLine(record)),
  );
  details.addEventListener(
    "toggle",
    () => {
      const lines = JSON.stringify(record, null, 2).split("\n");
      details.append(
        h(
          "pre",
          "",
          lines.map((line) => h("div", "", line)),
        ),
      );
    },
    { once: true },
  );
  if (record.kind === "tool") return h("li", "reported", details);
  return h("li", { class: record.tool?.id && "in-call" }, details);
}

/**
 * The rows of one tool call stand under a line that names it.
 * @param {Entry[]} records
 */
function groupedRows(records) {
  return records.flatMap((record, i) => {
    const { id, name } = record.tool ?? {};
    const opens = id && record.kind !== "tool" && id !== records[i - 1]?.tool?.id;
    const heading = opens ? [h("li", "call-heading", `In the tool call ${name} (${id})`)] : [];
    return [...heading, timelineRow(record)];
  });
}

export class Timeline {
  constructor() {
    this.sandbox = "";
    this.until = "";
    this.oldest = 0;
    this.loading = new AbortController();
    this.typing = 0;
    this.filter = h(
      "select",
      { "aria-label": "Which records", change: () => this.refilter(0) },
      FILTERS.map(([value, label]) => h("option", { value }, label)),
    );
    this.search = h("input", {
      type: "search",
      "aria-label": "Search the timeline",
      placeholder: "Path, command or host:port",
      input: () => this.loadSoon(),
    });
    this.rows = h("ol");
    this.end = h("div", "end");
    this.pane = h("div", "scroll", this.rows, this.end);
    this.node = panel("Timeline", h("div", "filters", this.filter, this.search), this.pane);
    this.node.classList.add("timeline");
  }

  loadSoon() {
    // A search should find what it names, routine or not.
    if (this.filter.selectedIndex === 0) this.filter.value = "";
    this.refilter(TYPING_MS);
  }

  /**
   * Until the new rows are there, nothing may add to the old ones.
   * @param {number} delay
   */
  refilter(delay) {
    this.loading.abort();
    fill(this.end);
    clearTimeout(this.typing);
    this.typing = setTimeout(() => this.load(false), delay);
  }

  /** Shows the newest records, unless the person is reading older ones. */
  follow() {
    const reading = this.pane.scrollTop > 0 || this.rows.querySelector("[open]");
    if (!this.until && !reading && !this.pane.ariaBusy) this.load(false);
  }

  /** @param {number | null} time the replay's position; null for the present */
  seek(time) {
    // Records have nanoseconds, and the slider only milliseconds.
    this.until = time === null ? "" : new Date(time).toISOString().replace("Z", "999999Z");
    this.load(false);
  }

  /** @param {boolean} older whether to go on below the rows that are shown */
  async load(older) {
    const query = new URLSearchParams({
      sandbox: this.sandbox,
      order: "desc",
      outcomes: "true",
      limit: `${PAGE}`,
      q: this.search.value.trim(),
      until: this.until,
      before: older ? `${this.oldest}` : "",
    });
    this.loading.abort();
    const { signal } = (this.loading = new AbortController());
    this.pane.ariaBusy = "true";
    try {
      const response = await call(`events?${query}&${this.filter.value}`, { signal });
      this.draw(await response.json(), older, response.headers.has("Link"));
    } catch (error) {
      if (signal.aborted) return;
      fill(this.end, note(explain(error)));
    }
    this.pane.ariaBusy = null;
  }

  /**
   * @param {Entry[]} records
   * @param {boolean} older
   * @param {boolean} more
   */
  draw(records, older, more) {
    if (!older) fill(this.rows);
    if (!older) this.pane.scrollTop = 0;
    this.rows.append(...groupedRows(records));
    this.oldest = records.at(-1)?.seq ?? 0;
    fill(
      this.end,
      more
        ? h("button", { click: () => this.load(true) }, "Older records")
        : !this.rows.children.length && note("No record matches."),
    );
  }
}
