// Short messages. They float over the page and let clicks through, so that they move nothing.
import { fill, h } from "./dom.js";

const SHOWN_MS = 7000;

export const notice = h("p", { class: "notice", role: "status", hidden: true });
let hiding = 0;

/** @param {string} text replaces the one that is shown; empty to show none */
export function tell(text) {
  fill(notice, text).hidden = !text;
  clearTimeout(hiding);
  hiding = setTimeout(() => (notice.hidden = true), SHOWN_MS);
}
