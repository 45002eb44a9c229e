import { explain } from "./api.js";
import { fill, h } from "./dom.js";
import { describeProvider, goToProvider } from "./provider.js";

/**
 * @param {{hub?: boolean, issuer?: string}} server
 * @param {(error: unknown) => void} onFailure
 */
function waysIn({ hub, issuer }, onFailure) {
  const code = (/** @type {string} */ command) => h("code", "", command);
  if (!hub) {
    const link = ["Open the link that ", code("sudo cgwarden console"), " prints, "];
    return h("p", "quiet", link, "or paste a token from ", code("cgwarden token create"), ".");
  }
  const click = () => goToProvider().catch(onFailure);
  return [
    issuer &&
      h(
        "button",
        { type: "button", class: "primary", click },
        `Continue with ${new URL(issuer).host}`,
      ),
    h(
      "p",
      "quiet",
      issuer ? "Or paste" : "Paste",
      " a token from ",
      code("cgwarden-hub token create"),
      ".",
    ),
  ];
}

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
  const ways = h("div", "slot");
  const problem = h("p", { class: "warning", role: "alert", hidden: !why }, why);
  const withToken = h("button", "primary", "Sign in");
  describeProvider().then((server) => {
    fill(
      ways,
      waysIn(server, (error) => (fill(problem, explain(error)).hidden = false)),
    );
    withToken.classList.toggle("primary", !server.issuer);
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
    ways,
    problem,
    h("label", "", "Token", input),
    withToken,
  );
}
