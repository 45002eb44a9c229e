// The frame around the pages: signing in, navigation, and keeping the open page fresh.
import {
  ApiError,
  call,
  explain,
  hasRole,
  outranks,
  refreshSession,
  session,
  sessionOf,
  watch,
} from "./api.js";
import { auditPage } from "./audit.js";
import { fill, h, slot } from "./dom.js";
import { plural } from "./format.js";
import { healthPage } from "./health.js";
import { hostPage, hostsPage } from "./hosts.js";
import { notice, tell } from "./notice.js";
import { policyPage } from "./policy.js";
import { finishSignIn, isBackFromProvider } from "./provider.js";
import { requestsPage } from "./requests.js";
import { sandboxPage } from "./sandbox.js";
import { sandboxesPage } from "./sandboxes.js";
import { signInForm } from "./sign-in.js";
import {
  forgetToken,
  onSignOutElsewhere,
  rememberedToken,
  rememberToken,
  setTabToken,
  tabToken,
} from "./token.js";

const REFRESH_MS = 2000;
const LEAST_GAP_MS = 150;
const BAD_TOKEN = "That token is unknown, expired or revoked.";
/** @type {Record<string, (id: string) => Page>} by the name of each one's tab */
const PAGES = {
  requests: (id) => requestsPage(id, refresh),
  sandboxes: (id) => (id ? sandboxPage(id, refresh) : sandboxesPage(refresh)),
  health: healthPage,
  hosts: (id) => (id ? hostPage(id, refresh) : hostsPage(refresh)),
  policy: policyPage,
  audit: auditPage,
};
const LINK_WORDS = {
  live: "live",
  stopped: "no collector",
  silent: "offline",
  unreachable: "offline",
  none: "read-only",
};

const main = h("main");
const trouble = h("p", { class: "warning trouble", role: "alert", hidden: true });
const bar = slot(drawBar);
/** @type {Page | null} */
let page = null;
let streaming = new AbortController();
let [pageError, sessionError, waiting] = ["", "", 0];

function tabs() {
  if (!session.hub) return ["requests", "sandboxes", "health"];
  return ["requests", "sandboxes", "hosts", "policy", ...(hasRole("operator") ? ["audit"] : [])];
}

function place() {
  const [, tab, id] = location.hash.split("/");
  const known = tabs().includes(tab);
  try {
    return { tab: known ? tab : "requests", id: decodeURIComponent(id ?? "") };
  } catch {
    return { tab: known ? tab : "requests", id };
  }
}

/** @param {{tab: string, counts: Record<string, number>, link: string, name: string, role: string}} state */
function drawBar(state) {
  const tab = (/** @type {string} */ name) =>
    h(
      "a",
      { href: `#/${name}`, "aria-current": name === state.tab && "page" },
      `${name[0].toUpperCase()}${name.slice(1)}`,
      state.counts[name] > 0 && h("span", "waiting", state.counts[name]),
    );
  return h(
    "header",
    "bar",
    h("a", { class: "brand", href: "#/" }, h("img", { src: "web/icon.svg", alt: "" }), "cgwarden"),
    h("nav", "", tabs().map(tab)),
    h("span", { class: "link", "data-link": state.link }, state.link),
    h("span", "who", state.name, h("span", "quiet", ` · ${state.role}`)),
    h("button", { class: "plain", click: endSession }, "Sign out"),
  );
}

/** What a person must know wherever they have scrolled to: that the page may be out of date. */
function troubleText() {
  const stale = "What you see may be out of date.";
  if (session.collector === "unreachable") return `Offline. ${sessionError} ${stale}`;
  if (session.collector === "silent") return `Offline: the collector does not answer. ${stale}`;
  if (session.collector === "stopped" && waiting)
    return `Offline: no collector is running. ${plural(waiting, "request")} will wait for one.`;
  return pageError;
}

function showState() {
  const { name, role, collector, requests, unanswered } = session;
  // While nobody can say how many wait, the last count stands.
  waiting = requests?.length ?? unanswered ?? waiting;
  const counts = { requests: waiting, hosts: session.alerts ?? 0 };
  bar.show({ tab: place().tab, counts, link: LINK_WORDS[collector], name, role });
  document.title = waiting ? `(${waiting}) cgwarden` : "cgwarden";
  const text = troubleText();
  if (text !== trouble.textContent) fill(trouble, text);
  trouble.hidden = !text;
}

/** @param {unknown} error */
function isBadToken(error) {
  return error instanceof ApiError && (error.status === 401 || error.status === 429);
}

/**
 * Returns a function that runs the job one at a time, and once more if it was called meanwhile.
 * @param {() => Promise<void>} job
 */
function oneAtATime(job) {
  let [busy, again] = [false, false];
  return async () => {
    again = true;
    if (busy) return;
    busy = true;
    while (again && page) {
      again = false;
      await job();
      await new Promise((resolve) => setTimeout(resolve, LEAST_GAP_MS));
    }
    busy = false;
  };
}

const refreshPage = oneAtATime(async () => {
  const asked = page;
  const failure = await asked?.refresh().then(() => "", explain);
  if (asked === page) pageError = failure ?? "";
  showState();
});

// This does not wait for the page, whose requests can take long, so an outage shows at once.
const refresh = oneAtATime(async () => {
  const token = tabToken();
  try {
    await refreshSession();
  } catch (error) {
    if (isBadToken(error) && token === tabToken())
      return signOut(session.hub ? explain(error) : BAD_TOKEN);
    sessionError = explain(error);
  }
  showState();
  refreshPage();
});

/** A browser has few connections for each server, so tabs that are out of sight give theirs up. */
function restartStream() {
  streaming.abort();
  streaming = new AbortController();
  // Something changes all the time in a fleet, so there only the inbox follows each change.
  const onChange = () => (!session.hub || place().tab === "requests") && refresh();
  if (page && !document.hidden) watch(onChange, streaming.signal);
}

function showPage() {
  const { tab, id } = place();
  page?.close?.();
  pageError = "";
  page = PAGES[tab](id);
  fill(main, page.node);
  refresh();
}

/** @param {string} why */
function askForToken(why) {
  page?.close?.();
  page = null;
  restartStream();
  fill(document.body, signInForm(why, signIn));
}

/** @param {string} why */
function signOut(why) {
  forgetToken();
  askForToken(why);
}

async function endSession() {
  const ending = session.hub && call("session/end", { method: "POST" });
  signOut("");
  try {
    await ending;
  } catch (error) {
    if (!page && !isBadToken(error))
      askForToken(`Your session is forgotten here, but has not ended. ${explain(error)}`);
  }
}

async function open() {
  // A failure here shows up again in the first refresh, which deals with it.
  await refreshSession().catch(() => {});
  if (session.collector === "none" && location.hash.length <= "#/".length)
    history.replaceState(null, "", "#/sandboxes");
  fill(document.body, bar.node, main, notice, trouble);
  showPage();
  restartStream();
}

/**
 * A token is tried before it replaces anything. New tabs start with the strongest good one.
 * @param {string} token
 */
async function signIn(token) {
  try {
    const { role } = await sessionOf(token);
    const other = rememberedToken();
    const remembered = other && other !== token && (await sessionOf(other).catch(() => null));
    if (!remembered || !outranks(remembered.role, role)) rememberToken(token);
  } catch (error) {
    if (isBadToken(error))
      return page ? tell(`${BAD_TOKEN} You are still ${session.name}.`) : askForToken(BAD_TOKEN);
  }
  setTabToken(token);
  await open();
}

function followAddress() {
  const offered = location.hash.match(/^#token=(.+)/);
  if (offered) {
    history.replaceState(null, "", "#/");
    if (page) showPage();
    signIn(offered[1]);
  } else if (page) showPage();
  else if (tabToken()) open();
  else askForToken("");
}

document.addEventListener("visibilitychange", restartStream);
window.addEventListener("hashchange", followAddress);
onSignOutElsewhere(() => signOut(""));
setInterval(refresh, REFRESH_MS);
if (isBackFromProvider()) finishSignIn().then(signIn, (error) => askForToken(explain(error)));
else followAddress();
