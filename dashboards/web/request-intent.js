// What the agent says that it was asked, and is doing, above the action on a request's card.
import { h } from "./dom.js";
import { toolCall } from "./record.js";

const SHOWN_CHARACTERS = 300;

/**
 * @param {string} label
 * @param {string} text
 */
function intentRow(label, text) {
  const start = `${text.slice(0, SHOWN_CHARACTERS)}…`;
  const value =
    text.length > SHOWN_CHARACTERS
      ? h("details", "", h("summary", "", start), h("pre", "", text))
      : text;
  return [h("dt", "", label), h("dd", "", value)];
}

/** @param {OpenRequest} request */
export function intent({ tool, event }) {
  const rows = [
    tool?.text && intentRow("Prompt", tool.text),
    tool?.name && event.op !== "call" && intentRow("Tool call", toolCall(tool)),
  ].filter(Boolean);
  const title = "As the agent reports it. Only the action below was seen by cgwarden.";
  return rows.length > 0 && h("dl", { class: "intent", title }, rows);
}
