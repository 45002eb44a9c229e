// The slider under the risk curve: it takes the page back to a moment in the sandbox's life.
import { fill, h } from "./dom.js";

const STEPS = 1000;
const PLAY_STEP = 10;
const PLAY_TICK_MS = 200;

export class Replay {
  /** @param {() => void} onMove */
  constructor(onMove) {
    this.onMove = onMove;
    this.frame = { from: 0, to: 0, top: 0 };
    /** @type {number | null} null while the page shows the present */
    this.time = null;
    this.playing = 0;
    this.slider = h("input", {
      type: "range",
      min: 0,
      max: STEPS,
      value: STEPS,
      "aria-label": "Replay position",
      input: () => this.moveTo(this.slider.valueAsNumber),
    });
    this.button = h(
      "button",
      { click: () => (this.playing ? this.stop() : this.play()) },
      "Replay",
    );
    this.label = h("span", "quiet");
    this.node = h("div", "replay", this.slider, h("div", "buttons", this.button, this.label));
  }

  /** @param {number} step */
  moveTo(step) {
    const { from, to } = this.frame;
    this.slider.valueAsNumber = step;
    this.time = step < STEPS ? Math.round(from + ((to - from) * step) / STEPS) : null;
    if (this.time === null) this.stop();
    this.onMove();
  }

  play() {
    if (this.time === null) this.moveTo(0);
    this.playing = setInterval(
      () => this.moveTo(this.slider.valueAsNumber + PLAY_STEP),
      PLAY_TICK_MS,
    );
    fill(this.button, "Stop");
  }

  stop() {
    clearInterval(this.playing);
    this.playing = 0;
    fill(this.button, "Replay");
  }

  /** How much of the sandbox's life lies after the position, in percent. */
  remaining() {
    return 100 - (100 * this.slider.valueAsNumber) / STEPS;
  }
}
