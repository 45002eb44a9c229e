// On a hub: the signed policies, and what the hosts have made of them. The page can change none of
// it, since that takes a key which the hub never has.
import { get } from "./api.js";
import { badge, chips, h, panel, slot } from "./dom.js";
import { dateTime, plural, whole } from "./format.js";
import { hostLink } from "./sandbox-controls.js";

const FILES_SHOWN = 12;

/** @param {Policy} policy */
function stateBadge({ in_force: inForce, waiting, refused, complete }) {
  if (refused) return badge("deny", "refused");
  if (waiting) return badge("pause", "rolling out");
  if (!inForce) return badge("none", "on no host");
  return complete ? badge("running", "in force") : badge("low", "on its first hosts");
}

/**
 * @param {string} what
 * @param {string[]} names
 */
function fileList(what, names) {
  const more = names.length - FILES_SHOWN;
  return (
    names.length > 0 &&
    h(
      "div",
      "headline small",
      h("span", "quiet", what),
      names.slice(0, FILES_SHOWN).map((name) => h("span", "chip", name)),
      more > 0 && h("span", "quiet", `and ${whole(more)} more`),
    )
  );
}

/** @param {Policy} policy */
function drawPolicy(policy) {
  const { serial, labels, files, restores, refusals } = policy;
  const counts = [
    `in force on ${plural(policy.in_force, "host")}`,
    policy.waiting && `${whole(policy.waiting)} waiting`,
    policy.refused && `refused by ${whole(policy.refused)}`,
  ];
  const facts = [
    `pushed ${dateTime(policy.pushed)} by ${policy.by}`,
    `key ${policy.key.slice(0, 12)}`,
    restores && `a rollback to ${restores}`,
  ];
  return h(
    "li",
    "",
    h(
      "div",
      "headline",
      h("strong", "", serial),
      stateBadge(policy),
      Object.keys(labels).length ? chips(labels) : h("span", "quiet", "for every host"),
      h("span", "reach", counts.filter(Boolean).join(" · ")),
    ),
    h("div", "quiet small", facts.filter(Boolean).join(" · ")),
    fileList("Rules", files.rules),
    fileList("Profiles", files.profiles),
    refusals.map(({ host, error }) => h("p", "warning", hostLink(host), ": ", error)),
  );
}

/** @param {Policy[]} policies */
function drawPolicies(policies) {
  if (policies.length) return panel("Newest first", h("ul", "policies", policies.map(drawPolicy)));
  return h(
    "div",
    "empty",
    h("h2", "", "No policy has been pushed"),
    h("p", "quiet", "Each host has its own rules until then."),
  );
}

/** @returns {Page} */
export function policyPage() {
  const list = slot(drawPolicies);
  return {
    node: h(
      "div",
      "stack",
      h("div", "title", h("h1", "", "Policy")),
      list.node,
      h(
        "p",
        "quiet small",
        "A change takes the signing key, which the hub never has: see ",
        h("code", "", "cgwarden-hub policy --help"),
        ".",
      ),
    ),
    refresh: async () => list.show(await get("policies")),
  };
}
