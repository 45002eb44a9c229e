// The HTTP API, and what it last said of this person and of the collector.
import { tabToken } from "./token.js";

const SESSION_PATIENCE_MS = 5000;
const RECONNECT_MS = 2000;
const ROLES = ["viewer", "approver", "operator"];

/** @type {Session} */
export const session = { name: "", role: "viewer", collector: "unreachable", time: "" };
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
    this.sentence = `${this.message[0].toUpperCase()}${this.message.slice(1)}.`;
  }
}

/** @param {unknown} error */
export function explain(error) {
  if (error instanceof ApiError) return error.sentence;
  if (!(error instanceof TypeError || error instanceof DOMException)) console.error(error);
  return "The console cannot be reached.";
}

/**
 * @param {string} path
 * @param {RequestInit} [options]
 * @param {string | null} [token]
 */
export async function call(path, options, token = tabToken()) {
  const headers = { Authorization: `Bearer ${encodeURIComponent(token ?? "")}` };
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
  return (await call(path, { method: "POST", body: JSON.stringify(body) })).json();
}

/**
 * @param {string | null} token
 * @returns {Promise<Session>}
 */
export async function sessionOf(token) {
  const signal = AbortSignal.timeout(SESSION_PATIENCE_MS);
  return (await call("session", { signal }, token)).json();
}

export async function refreshSession() {
  const unknown = { collector: "unreachable", requests: undefined, unanswered: undefined };
  try {
    Object.assign(session, unknown, await sessionOf(tabToken()));
    clockOffset = Date.parse(session.time) - Date.now();
  } catch (error) {
    Object.assign(session, unknown);
    throw error;
  }
}

/** The server's time: a phone's clock may be minutes off, and requests expire by the other. */
export function now() {
  return Date.now() + clockOffset;
}

/**
 * @param {string} role
 * @param {string} other
 */
export function outranks(role, other) {
  return ROLES.indexOf(role) > ROLES.indexOf(other);
}

/** @param {string} role */
export function hasRole(role) {
  return !outranks(role, session.role);
}

/**
 * Whether an order that needs this role can be given now.
 * @param {string} role
 */
export function may(role) {
  return session.collector === "live" && hasRole(role);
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
