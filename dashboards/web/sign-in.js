import { h } from "./dom.js";

/**
 * @param {string} why the last token did not do; may be empty
 * @param {(token: string) => void} onToken
 */
export function signInForm(why, onToken) {
  const input = h("input", {
    type: "password",
    required: true,
    autofocus: true,
    placeholder: "cgw_…",
  });
  /** @param {Event} event */
  const submit = (event) => {
    event.preventDefault();
    onToken(input.value.trim().replace(/^.*#token=/, ""));
  };
  return h(
    "form",
    { class: "panel sign-in", submit },
    h("img", { src: "web/icon.svg", alt: "" }),
    h("h1", "", "Sign in to cgwarden"),
    h(
      "p",
      "quiet",
      "Open the link that ",
      h("code", "", "sudo cgwarden console"),
      " prints, or paste a token from ",
      h("code", "", "cgwarden token create"),
      ".",
    ),
    why && h("p", { class: "warning", role: "alert" }, why),
    h("label", "", "Token", input),
    h("button", "primary", "Sign in"),
  );
}
