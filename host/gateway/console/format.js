// Values, in words.

/** @import { Usage } from "./types.js" */

/** @param {number} value */
export const number = (value) => value.toLocaleString();

/** @param {number} cost */
export const dollars = (cost) =>
  `$${cost.toFixed(cost === 0 || cost >= 1 ? 2 : cost >= 0.001 ? 4 : 6)}`;

/** @param {Usage} usage */
export const tokens = ({ input, output, cost }) =>
  `${number(input)} in, ${number(output)} out${cost === undefined ? "" : `, ${dollars(cost)}`}`;

/** @param {number} ms */
export const duration = (ms) =>
  ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(1)} s`;

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(3, Math.floor(Math.log2(bytes || 1) / 10));
  return `${number(Number((bytes / 1024 ** power).toFixed(1)))} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

/** The time if it is today, and else the day. @param {string} at */
export function when(at) {
  const date = new Date(at);
  return date.toDateString() === new Date().toDateString()
    ? date.toLocaleTimeString([], { timeStyle: "short" })
    : date.toLocaleDateString([], { dateStyle: "medium" });
}

/** The gateway's messages start with a small letter. @param {string} text */
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {unknown[]} parts */
export const facts = (...parts) => parts.filter(Boolean).join(" · ");

/**
 * A call's arguments, indented. They are not parsed, which could round a number, and characters
 * that would hide or reorder text are spelled out: the user approves what they see.
 * @param {string} json
 */
export function callArguments(json) {
  let depth = 0;
  const line = () => `\n${"  ".repeat(Math.max(0, Math.min(depth, 12)))}`;
  const indented = json.replace(
    /("(?:[^"\\]|\\.)*"|\{\}|\[\])|\s*([{}[\],:])\s*/gs,
    (_, whole, mark) => {
      if (whole) return whole;
      if (mark === ":") return ": ";
      if ("{[".includes(mark)) depth++;
      if (!"}]".includes(mark)) return mark + line();
      depth--;
      return line() + mark;
    },
  );
  return indented.replace(/\p{Cf}/gu, (mark) => `\\u{${mark.codePointAt(0)?.toString(16)}}`);
}
