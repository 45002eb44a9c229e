// A question before an order that is hard to take back.
import { explain } from "./api.js";
import { fill, h } from "./dom.js";

/**
 * It stays open until act() has succeeded, and shows why if it fails.
 * @param {{title: string, body: Child, label: string, danger: boolean, act: () => Promise<void>}} question
 */
export function confirmDialog({ title, body, label, danger, act }) {
  const problem = h("p", { class: "warning", role: "alert", hidden: true });
  const dialog = h("dialog", { class: "panel", close: () => dialog.remove() });
  const cancel = h("button", { type: "button", click: () => dialog.close() }, "Cancel");
  const confirm = h("button", danger ? "danger" : "primary", label);
  /** @param {Event} event */
  const submit = async (event) => {
    event.preventDefault();
    cancel.disabled = confirm.disabled = true;
    try {
      await act();
      dialog.close();
    } catch (error) {
      fill(problem, explain(error)).hidden = false;
    }
    cancel.disabled = confirm.disabled = false;
  };
  const buttons = h("div", "buttons", cancel, confirm);
  document.body.append(
    fill(dialog, h("form", { submit }, h("h1", "", title), body, problem, buttons)),
  );
  dialog.showModal();
}
