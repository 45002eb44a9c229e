// The token that this tab signs in with. Each tab has its own, so that a link opened in one cannot
// change who acts in another. The browser also remembers one, with which a new tab starts.

const TOKEN_KEY = "cgwarden-token";

export function tabToken() {
  const token = sessionStorage.getItem(TOKEN_KEY) ?? rememberedToken();
  if (token) sessionStorage.setItem(TOKEN_KEY, token);
  return token;
}

/** @param {string} token */
export function setTabToken(token) {
  sessionStorage.setItem(TOKEN_KEY, token);
}

export function rememberedToken() {
  return localStorage.getItem(TOKEN_KEY);
}

/** @param {string} token */
export function rememberToken(token) {
  localStorage.setItem(TOKEN_KEY, token);
}

export function forgetToken() {
  if (rememberedToken() === tabToken()) localStorage.removeItem(TOKEN_KEY);
  sessionStorage.removeItem(TOKEN_KEY);
}

/**
 * Calls back when another tab signs out with the token that this one has.
 * @param {() => void} onSignOut
 */
export function onSignOutElsewhere(onSignOut) {
  window.addEventListener("storage", ({ key, oldValue, newValue }) => {
    if (key === TOKEN_KEY && !newValue && oldValue === sessionStorage.getItem(TOKEN_KEY))
      onSignOut();
  });
}
