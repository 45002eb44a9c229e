// The frame around the pages: signing in, navigation, and keeping the open page fresh.
import {
  ApiError,
  explain,
  get,
  hasToken,
  refreshSession,
  session,
  setToken,
  watch,
} from "./api.js";
import { fill, h, slot } from "./dom.js";
import { healthPage } from "./health.js";
import { requestsPage } from "./requests.js";
import { sandboxPage } from "./sandbox.js";
import { sandboxesPage } from "./sandboxes.js";
import { signInForm } from "./sign-in.js";

const REFRESH_MS = 3000;
const LEAST_GAP_MS = 150;
const TABS = [
  ["requests", "Requests"],
  ["sandboxes", "Sandboxes"],
  ["health", "Health"],
];

const main = h("main");
const trouble = h("p", { class: "warning", role: "alert", hidden: true });
const bar = slot(drawBar);
/** @type {Page | null} */
let page = null;
let streaming = new AbortController();
let [busy, again, waiting] = [false, false, 0];

function place() {
  const [, tab, id] = location.hash.split("/");
  try {
    return {
      tab: TABS.some(([name]) => name === tab) ? tab : "requests",
      id: decodeURIComponent(id ?? ""),
    };
  } catch {
    return { tab: "requests", id: "" };
  }
}

/** @param {{tab: string, waiting: number, link: string, name: string, role: string}} state */
function drawBar(state) {
  const tab = (/** @type {string[]} */ [name, label]) =>
    h(
      "a",
      { href: `#/${name}`, "aria-current": name === state.tab && "page" },
      label,
      name === "requests" && state.waiting > 0 && h("span", "waiting", state.waiting),
    );
  return h(
    "header",
    "bar",
    h("a", { class: "brand", href: "#/" }, h("img", { src: "web/icon.svg", alt: "" }), "cgwarden"),
    h("nav", "", TABS.map(tab)),
    h("span", { class: "link", "data-link": state.link }, state.link),
    h("span", "who", state.name, h("span", "quiet", ` · ${state.role}`)),
    h("button", { class: "plain", click: () => signOut("") }, "Sign out"),
  );
}

/** @param {string} link */
function showBar(link) {
  bar.show({ tab: place().tab, waiting, link, name: session.name, role: session.role });
  document.title = waiting ? `(${waiting}) cgwarden` : "cgwarden";
}

/** @param {unknown} error */
function isBadToken(error) {
  return error instanceof ApiError && (error.status === 401 || error.status === 429);
}

async function refreshOnce() {
  try {
    const [open] = await Promise.all([get("requests"), refreshSession()]);
    waiting = open.length;
    showBar(session.live ? "live" : "read-only");
    await page?.refresh(open);
    trouble.hidden = true;
  } catch (error) {
    if (isBadToken(error)) return signOut("That token is unknown, expired or revoked.");
    if (!(error instanceof ApiError) || error.status === 503) showBar("offline");
    fill(trouble, explain(error)).hidden = false;
  }
}

/** Runs one refresh at a time, and one more if any was asked for meanwhile. */
async function refresh() {
  again = true;
  if (busy) return;
  busy = true;
  while (again && page) {
    again = false;
    await refreshOnce();
    await new Promise((resolve) => setTimeout(resolve, LEAST_GAP_MS));
  }
  busy = false;
}

/** A browser has few connections for each server, so tabs that are out of sight give theirs up. */
function restartStream() {
  streaming.abort();
  streaming = new AbortController();
  if (page && !document.hidden) watch(refresh, streaming.signal);
}

function showPage() {
  const { tab, id } = place();
  page?.close?.();
  if (tab === "sandboxes") page = id ? sandboxPage(id, refresh) : sandboxesPage(refresh);
  else page = tab === "health" ? healthPage() : requestsPage(id, refresh);
  fill(main, trouble, page.node);
  refresh();
}

/** @param {string} why */
function signOut(why) {
  setToken(null);
  page?.close?.();
  page = null;
  restartStream();
  fill(
    document.body,
    signInForm(why, (token) => {
      setToken(token);
      start();
    }),
  );
}

async function start() {
  const offered = location.hash.match(/^#token=(.+)/);
  if (offered) {
    setToken(offered[1]);
    history.replaceState(null, "", "#/");
  }
  if (!hasToken()) return signOut("");
  if (page && !offered) return showPage();
  // A failure here shows up again in the first refresh, which deals with it.
  await refreshSession().catch(() => {});
  if (offered && !session.live) history.replaceState(null, "", "#/sandboxes");
  fill(document.body, bar.node, main);
  showPage();
  restartStream();
}

document.addEventListener("keydown", (event) => {
  const typing =
    event.target instanceof HTMLElement && event.target.closest("input, select, dialog");
  if (typing || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  if (page?.onKey?.(event.key)) event.preventDefault();
});
document.addEventListener("visibilitychange", restartStream);
window.addEventListener("hashchange", start);
setInterval(refresh, REFRESH_MS);
start();
