// Signing in to a hub through its identity provider. The tab keeps a secret while it is away at the
// provider, so a code that was fetched in any other place is of no use here.
import { ApiError } from "./api.js";

const PENDING_KEY = "cgwarden-sign-in";

/**
 * @param {string} step
 * @param {object} [body]
 */
async function ask(step, body) {
  const response = await fetch(
    `auth/${step}`,
    body && { method: "POST", body: JSON.stringify(body) },
  );
  const reply = await response.json().catch(() => ({}));
  if (!response.ok) throw new ApiError(response.status, reply);
  return reply;
}

/** @returns {Promise<{hub?: boolean, issuer?: string}>} empty for a host's own console */
export function describeProvider() {
  return ask("provider").catch(() => ({}));
}

export async function goToProvider() {
  const { url, secret, redirect_uri: home } = await ask("start", {});
  if (new URL(home).origin !== location.origin)
    throw new ApiError(400, { error: `sign in at ${home}, which the hub has as its console.url` });
  sessionStorage.setItem(PENDING_KEY, JSON.stringify({ secret, hash: location.hash }));
  location.assign(url);
}

export function isBackFromProvider() {
  return new URLSearchParams(location.search).has("state");
}

/**
 * Also puts back the address that the person had come for, such as a link to a request.
 * @returns {Promise<string>} the session's token
 */
export async function finishSignIn() {
  const query = Object.fromEntries(new URLSearchParams(location.search));
  const { secret, hash = "" } = JSON.parse(sessionStorage.getItem(PENDING_KEY) ?? "{}");
  sessionStorage.removeItem(PENDING_KEY);
  history.replaceState(null, "", `${location.pathname}${hash}`);
  if (!secret) throw new ApiError(400, { error: "this sign-in was not begun in this tab" });
  if (query.error)
    throw new ApiError(403, {
      error: `the provider says: ${query.error_description ?? query.error}`,
    });
  return (await ask("finish", { secret, code: query.code, state: query.state })).token;
}
