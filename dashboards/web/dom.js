// Builds elements. Every string goes in as a text node, so nothing here can become markup.

const HIDDEN_CHARACTERS = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

/**
 * Spells out the characters that would hide or reorder text: controls, zero-width and direction
 * marks.
 * @param {string} text
 */
export function visible(text) {
  return text.replace(HIDDEN_CHARACTERS, (character) => {
    const code = character.codePointAt(0) ?? 0;
    const hex = code.toString(16);
    return code < 0x100 ? `\\x${hex.padStart(2, "0")}` : `\\u{${hex}}`;
  });
}

/**
 * Replaces the element's children.
 * @template {Element} T
 * @param {T} element
 * @param {...Child} children
 */
export function fill(element, ...children) {
  const fragment = document.createDocumentFragment();
  /** @param {Child} child */
  const add = (child) => {
    if (Array.isArray(child)) child.forEach(add);
    else if (child instanceof Node) fragment.append(child);
    else if (child || child === 0) fragment.append(visible(String(child)));
  };
  children.forEach(add);
  element.replaceChildren(fragment);
  return element;
}

/**
 * @template {Element} T
 * @param {T} element
 * @param {Record<string, unknown>} attributes a function is a listener for the event of that name
 */
function configure(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function")
      element.addEventListener(name, /** @type {EventListener} */ (value));
    else if (value !== false && value !== undefined)
      element.setAttribute(name, value === true ? "" : visible(String(value)));
  }
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {string | Record<string, unknown>} attributes or just the class
 * @param {...Child} children
 */
export function h(tag, attributes = {}, ...children) {
  const all = typeof attributes === "string" ? { class: attributes || undefined } : attributes;
  return fill(configure(document.createElement(tag), all), ...children);
}

/**
 * @param {string} tag
 * @param {Record<string, unknown>} attributes
 * @param {...Child} children
 */
export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  return fill(configure(element, attributes), ...children);
}

/**
 * @param {string} word a level, state, action or answer, which also picks the colour
 * @param {string} [label]
 */
export function badge(word, label) {
  return h("span", { class: "badge", "data-tone": word }, label ?? word);
}

/** @param {Labels | undefined} pairs */
export function chips(pairs) {
  return Object.entries(pairs ?? {}).map(([key, value]) => h("span", "chip", `${key}=${value}`));
}

/**
 * @param {Child} title
 * @param {...Child} body
 */
export function panel(title, ...body) {
  return h("section", "panel", h("h2", "", title), body);
}

/** @param {[string, Child][]} facts */
export function tiles(facts) {
  return h(
    "dl",
    "tiles",
    facts.map(([name, value]) => h("div", "", h("dt", "", name), h("dd", "", value))),
  );
}

/**
 * @param {[string, string][]} columns each one's heading and class
 * @param {Child[][]} rows
 */
export function table(columns, rows) {
  const headings = columns.map(([heading, kind]) => h("th", kind, heading));
  const cells = (/** @type {Child[]} */ row) => row.map((cell, i) => h("td", columns[i][1], cell));
  return h(
    "div",
    "scroll",
    h(
      "table",
      "",
      h("thead", "", h("tr", "", headings)),
      h(
        "tbody",
        "",
        rows.map((row) => h("tr", "", cells(row))),
      ),
    ),
  );
}

/** @param {...Child} text */
export function note(...text) {
  return h("p", "note", text);
}

/**
 * @param {number} count
 * @param {string} what
 */
export function omittedNote(count, what) {
  const text = `${count.toLocaleString()} more ${what} did not fit here`;
  return count > 0 && note(`${text}; cgwarden events lists them all.`);
}

/**
 * Draws the first items, and all of them when asked: thousands of rows take seconds to lay out.
 * @template T
 * @param {T[]} items
 * @param {number} first
 * @param {(some: T[]) => Child} draw
 */
export function firstThenAll(items, first, draw) {
  const node = h("div", "slot", draw(items.slice(0, first)));
  const click = () => fill(node, draw(items));
  if (items.length > first)
    node.append(
      note(h("button", { class: "all", click }, `Show all ${items.length.toLocaleString()}`)),
    );
  return node;
}

/**
 * A place that is drawn again only when its data changes, so that a refresh disturbs no selection,
 * and that keeps its scroll positions when it is.
 * @template T
 * @param {(data: T) => Child} draw
 */
export function slot(draw) {
  const node = h("div", "slot");
  let shown = "";
  /** @param {T} data */
  const show = (data) => {
    const key = JSON.stringify(data);
    if (key === shown) return;
    shown = key;
    const tops = [...node.querySelectorAll(".scroll")].map((pane) => pane.scrollTop);
    fill(node, draw(data));
    node.querySelectorAll(".scroll").forEach((pane, i) => (pane.scrollTop = tops[i] ?? 0));
  };
  return { node, show };
}
