// Numbers and times for people. Times are in the viewer's zone unless useUtc() was called.

/** @type {Intl.DateTimeFormatOptions} */
const CLOCK = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
/** @type {Intl.DateTimeFormatOptions} */
const DATE = { ...CLOCK, year: "numeric", month: "short", day: "numeric", timeZoneName: "short" };
let clockFormat = new Intl.DateTimeFormat(undefined, CLOCK);
let dateFormat = new Intl.DateTimeFormat(undefined, DATE);

export function useUtc() {
  clockFormat = new Intl.DateTimeFormat(undefined, { ...CLOCK, timeZone: "UTC" });
  dateFormat = new Intl.DateTimeFormat(undefined, { ...DATE, timeZone: "UTC" });
}

/** @param {string | number | undefined} time */
export function millis(time) {
  return new Date(time ?? 0).getTime();
}

/** @param {string | number | undefined} time */
export function clock(time) {
  return clockFormat.format(millis(time));
}

/** @param {string | number | undefined} time */
export function dateTime(time) {
  return dateFormat.format(millis(time));
}

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${Math.max(0, Math.round(ms))} ms`;
  const seconds = Math.floor(ms / 1000);
  const [minutes, hours] = [Math.floor(seconds / 60), Math.floor(seconds / 3600)];
  if (!minutes) return `${seconds} s`;
  if (!hours) return `${minutes} min ${seconds % 60} s`;
  return hours < 48 ? `${hours} h ${minutes % 60} min` : `${Math.floor(hours / 24)} days`;
}

/** @param {number | undefined} bytes */
export function size(bytes = 0) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(bytes, 1)) / 3));
  const amount = bytes / 1000 ** power;
  return `${amount.toFixed(power && amount < 10 ? 1 : 0)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

/** @param {number | undefined} value */
export function whole(value = 0) {
  return Math.round(value).toLocaleString();
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function plural(count, noun) {
  return `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * As a shell would need it, so that the bounds of each argument can be seen.
 * @param {Process | undefined} process
 */
export function quotedArgv(process) {
  const quote = (/** @type {string} */ word) =>
    /^[\p{L}\p{N}_@%+=:,./-]+$/u.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
  return process?.argv?.map(quote).join(" ") || process?.exe || "";
}

/**
 * For an agent's shell, the command as the model wrote it.
 * @param {Process | undefined} process
 */
export function commandLine(process) {
  return process?.command ?? quotedArgv(process);
}
