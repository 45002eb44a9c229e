// The HTTP API, and the token that this browser holds for it.

const TOKEN_KEY = "cgwarden-token";
const RECONNECT_MS = 2000;
const ROLES = ["viewer", "approver", "operator"];

/** @type {Session} */
export const session = { name: "", role: "viewer", live: false, time: "" };
let clockOffset = 0;

export class ApiError extends Error {
  /**
   * @param {number} status
   * @param {{error?: string} & Partial<Answer>} body
   */
  constructor(status, body) {
    super(body.error ?? `the console answered with status ${status}`);
    this.status = status;
    this.body = body;
  }
}

/** @param {unknown} error */
export function explain(error) {
  const text = error instanceof ApiError ? error.message : "the console cannot be reached";
  if (!(error instanceof ApiError || error instanceof TypeError)) console.error(error);
  return `${text[0].toUpperCase()}${text.slice(1)}.`;
}

export function hasToken() {
  return localStorage.getItem(TOKEN_KEY) !== null;
}

/** @param {string | null} token */
export function setToken(token) {
  if (token) localStorage.setItem(TOKEN_KEY, token);
  else localStorage.removeItem(TOKEN_KEY);
}

/**
 * @param {string} path
 * @param {RequestInit} [options]
 */
export async function call(path, options) {
  const token = encodeURIComponent(localStorage.getItem(TOKEN_KEY) ?? "");
  const headers = { Authorization: `Bearer ${token}` };
  const response = await fetch(`api/v1/${path}`, { ...options, headers });
  if (!response.ok) throw new ApiError(response.status, await response.json().catch(() => ({})));
  return response;
}

/**
 * @param {string} path
 * @param {AbortSignal} [signal]
 */
export async function get(path, signal) {
  return (await call(path, { signal })).json();
}

/**
 * @param {string} collection
 * @param {string} id
 * @param {string} verb
 * @param {object} body
 */
export async function post(collection, id, verb, body) {
  const path = `${collection}/${encodeURIComponent(id)}/${verb}`;
  await call(path, { method: "POST", body: JSON.stringify(body) });
}

export async function refreshSession() {
  Object.assign(session, await get("session"));
  clockOffset = Date.parse(session.time) - Date.now();
}

/** The server's time: a phone's clock may be minutes off, and requests expire by the other. */
export function now() {
  return Date.now() + clockOffset;
}

/** @param {string} role */
export function may(role) {
  return session.live && ROLES.indexOf(session.role) >= ROLES.indexOf(role);
}

/**
 * Calls back whenever a request or a sandbox changes, until the signal aborts. EventSource cannot
 * send a token, so this reads the stream itself.
 * @param {() => void} onChange
 * @param {AbortSignal} signal
 */
export async function watch(onChange, signal) {
  while (!signal.aborted) {
    try {
      const reader = (await call("stream?kind=approval,sandbox", { signal })).body?.getReader();
      while (reader && !(await reader.read()).done) onChange();
    } catch {
      // The periodic refresh tells the person; this only has to come back.
    }
    await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
  }
}
