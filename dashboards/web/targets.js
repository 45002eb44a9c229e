// The files that a sandbox changed, folded by folder, and the places that it connected to.
import { badge, fill, firstThenAll, h, note, omittedNote, panel, table } from "./dom.js";
import { clock, size, whole } from "./format.js";

const TARGETS_UNFOLDED = 40;
const FOLDER_LEAST = 5;
const FOLDERS_SHOWN = 20;
const TARGETS_SHOWN = 100;
/** @type {[string, string][]} */
const TARGET_COLUMNS = [
  ["First", "time roomy"],
  ["How", "quiet"],
  ["What", "wide"],
  ["Times", "number"],
];

/** A live page is drawn again as the sandbox goes on, and these stay open then. */
const openFolders = new Set();

/** @param {Target} target */
function targetRow(target) {
  const { verb, subject, first, count, failed, refused = 0, unconfirmed, level } = target;
  const { sent_bytes: sent, received_bytes: received = 0 } = target;
  /**
   * @param {number | undefined} some
   * @param {string} tone
   * @param {string} what
   */
  const share = (some, tone, what) =>
    Boolean(some) && [" ", badge(tone, some === count ? what : `${whole(some)} × ${what}`)];
  return [
    clock(first),
    verb,
    [
      h("code", "", subject),
      level && [" ", badge(level)],
      share(refused, "deny", "refused"),
      share(failed - refused, "none", "no effect"),
      share(unconfirmed, "none", "approved, not seen to run"),
      sent !== undefined && h("span", "quiet", ` ${size(sent)} sent, ${size(received)} received`),
    ],
    whole(count),
  ];
}

/** @param {Target[]} targets */
function targetTable(targets) {
  return (
    targets.length > 0 &&
    firstThenAll(targets, TARGETS_SHOWN, (some) => table(TARGET_COLUMNS, some.map(targetRow)))
  );
}

/** @param {Target} target */
function pathOf(target) {
  return target.path ?? target.subject;
}

/**
 * The deepest folder that holds them all, with its last slash.
 * @param {Target[]} targets
 */
function commonFolder(targets) {
  let folder = pathOf(targets[0]).replace(/[^/]*$/, "");
  for (const target of targets)
    while (!pathOf(target).startsWith(folder)) folder = folder.replace(/[^/]*\/$/, "");
  return folder;
}

/**
 * A folder's rows are drawn when it is opened.
 * @param {Target[]} targets
 * @param {Folder[]} folders those with more files than are listed
 */
function foldedFolder(targets, folders) {
  const path = commonFolder(targets);
  const below = folders.filter((folder) => `${folder.path}/`.startsWith(path));
  const partial = folders.some((folder) => path.startsWith(`${folder.path}/`));
  const count = below.reduce((sum, folder) => sum + folder.unlisted, targets.length);
  const body = h("div");
  const toggle = () => {
    if (details.open) openFolders.add(path);
    else openFolders.delete(path);
    if (details.open && !body.firstChild) fill(body, foldedTargets(targets, folders));
  };
  const details = h(
    "details",
    { class: "folder", open: openFolders.has(path), toggle },
    h(
      "summary",
      "",
      h("code", "", path),
      h("span", "count", `${partial && !below.length ? "at least " : ""}${whole(count)} changes`),
    ),
    body,
  );
  return details;
}

/**
 * @param {Target[]} targets
 * @param {Folder[]} folders
 * @returns {Child}
 */
function foldedTargets(targets, folders) {
  if (targets.length <= TARGETS_UNFOLDED) return targetTable(targets);
  const top = commonFolder(targets);
  /** @type {Map<string, Target[]>} */
  const groups = new Map();
  for (const target of targets) {
    const path = pathOf(target);
    const folder = path.slice(0, path.indexOf("/", top.length) + 1);
    if (!groups.get(folder)?.push(target)) groups.set(folder, [target]);
  }
  const large = [...groups].filter(([folder, some]) => folder && some.length >= FOLDER_LEAST);
  const folded = new Set(large.flatMap(([, some]) => some));
  large.sort(([, a], [, b]) => b.length - a.length);
  return [
    firstThenAll(large, FOLDERS_SHOWN, (shown) =>
      shown.map(([, some]) => foldedFolder(some, folders)),
    ),
    targetTable(targets.filter((target) => !folded.has(target))),
  ];
}

/**
 * Those with findings come first, and are never folded.
 * @param {string} title
 * @param {Target[]} targets
 * @param {number} omitted
 * @param {Folder[]} [folders] for files
 */
export function targetPanel(title, targets, omitted, folders) {
  const found = targets.filter((target) => target.level);
  const plain = targets.filter((target) => !target.level);
  const body =
    folders && plain.length > TARGETS_UNFOLDED
      ? [targetTable(found), foldedTargets(plain, folders)]
      : targetTable([...found, ...plain]);
  return panel(title, targets.length ? body : note("None."), omittedNote(omitted, "calls"));
}
