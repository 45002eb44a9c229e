// The keys of the Requests page. Their letters also occur in sentences, so a key answers only if it
// stands alone: the request is chosen and in view, and no other key follows for a moment. Any other
// character outside a field is taken for typing, and turns the keys off.
import { tell } from "./notice.js";

/** @typedef {import("./request-card.js").RequestCard} Card */

export const KEYS = [
  ["j", "next"],
  ["k", "previous"],
  ["r", "reason"],
  ["a", "approve"],
  ["d", "refuse"],
];
const ALONE_MS = 800;
const TYPING = "That looks like typing, so nothing was sent and the keys are off.";
const TURN_ON = "Escape or a click turns them on.";

export class RequestKeys {
  /**
   * @param {() => Card[]} cards in their order on the page
   * @param {AbortSignal} signal ends the listening
   */
  constructor(cards, signal) {
    this.cards = cards;
    this.off = false;
    /** The timer of an answer that has not been sent yet. */
    this.pending = 0;
    document.addEventListener("keydown", (event) => this.onKey(event), { signal });
    document.addEventListener("pointerdown", () => this.reset(), { signal });
    signal.addEventListener("abort", () => this.reset());
  }

  chosen() {
    return this.cards().find((card) => card.node.contains(document.activeElement));
  }

  reset() {
    if (this.pending) tell("Cancelled: nothing was sent.");
    else if (this.off) tell("");
    clearTimeout(this.pending);
    [this.pending, this.off] = [0, false];
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const { key, target } = event;
    const inside = (/** @type {string} */ what) =>
      target instanceof Element && target.closest(what);
    if (inside("input, dialog")) return;
    if (event.ctrlKey || event.metaKey || event.altKey) return void (this.pending && this.reset());
    if (key === "Escape" || key === "Tab") return this.reset();
    const character = [...key].length === 1 && key !== " ";
    // A list would jump to the choice that starts with that letter, and so widen an approval.
    if (inside("select")) return void ((character || key === " ") && event.preventDefault());
    if (event.repeat && this.pending) return;
    if (this.off || this.pending || (character && !KEYS.some(([own]) => own === key))) {
      this.reset();
      this.off = true;
      // Space and Enter would press a button that has the focus.
      if (inside("button")) event.preventDefault();
      return tell(`${TYPING} ${TURN_ON}`);
    }
    if (!character || event.repeat) return;
    event.preventDefault();
    if (key === "j" || key === "k") this.move(key === "j");
    else if (key === "r") this.chosen()?.askForReason();
    else this.answerSoon(key === "a" ? "approve" : "deny");
  }

  /** @param {boolean} down */
  move(down) {
    const all = this.cards();
    const chosen = this.chosen();
    const at = chosen ? all.indexOf(chosen) : -1;
    const ahead = down ? all.slice(at + 1) : all.slice(0, Math.max(at, 0)).reverse();
    ahead.find((card) => !card.closedAt)?.choose();
  }

  /** @param {string} verb */
  answerSoon(verb) {
    const card = this.chosen();
    const obstacle = () => {
      if (!card || card !== this.chosen()) return "No request is chosen: j and k choose one.";
      if (!card.isInView()) return "The chosen request is out of view.";
      return card.obstacle();
    };
    const refuse = () => tell(`Nothing was sent. ${obstacle()}`);
    if (obstacle()) return refuse();
    tell(`${verb === "approve" ? "Approving" : "Refusing"}… Any key cancels.`);
    this.pending = setTimeout(() => {
      this.pending = 0;
      if (obstacle()) refuse();
      else card?.answer(verb);
    }, ALONE_MS);
  }
}
