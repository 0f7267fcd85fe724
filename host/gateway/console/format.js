// Values, in words.

/** @import { Usage } from "./types.js" */

/** @param {number} value */
export const number = (value) => value.toLocaleString();

/** @param {number} value */
export const compact = (value) => value.toLocaleString([], { notation: "compact" });

/** @param {number} cost */
export const dollars = (cost) =>
  cost.toLocaleString("en-US", {
    style: "currency",
    currency: "USD",
    maximumFractionDigits: cost >= 1 ? 2 : cost >= 0.001 ? 4 : 6,
  });

/** @param {Usage} usage */
export const tokens = ({ input, output, cost }) =>
  `${number(input)} in, ${number(output)} out${cost === undefined ? "" : `, ${dollars(cost)}`}`;

/** @param {number} ms */
export function duration(ms) {
  /** @type {[string, number][]} */
  const units = [
    ["day", 864e5],
    ["hour", 36e5],
    ["minute", 6e4],
    ["second", 1e3],
  ];
  const [unit, length] = units.find(([, length]) => ms >= length) ?? ["millisecond", 1];
  const unitDisplay = length > 1e3 ? "long" : "short";
  return (ms / length).toLocaleString([], {
    style: "unit",
    unit,
    unitDisplay,
    maximumFractionDigits: 1,
  });
}

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(3, Math.floor(Math.log2(bytes || 1) / 10));
  return `${number(Number((bytes / 1024 ** power).toFixed(2)))} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

/** The time if it is today, and else the day. @param {string} at */
export function when(at) {
  const date = new Date(at);
  return date.toDateString() === new Date().toDateString()
    ? date.toLocaleTimeString([], { timeStyle: "short" })
    : date.toLocaleDateString([], { dateStyle: "medium" });
}

/** @param {string} at */
export const moment = (at) =>
  new Date(at).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });

/** The gateway's messages start with a small letter, as a model's name must. @param {string} text */
export const sentence = (text) =>
  text.replace(/^[a-z](?=[a-z']*(?:[ ,;]|$))/, (one) => one.toUpperCase());

/** @param {unknown[]} parts */
export const facts = (...parts) => parts.filter(Boolean).join(" · ");

/** Spells out characters that would hide or reorder text: users approve what they see. @param {string} text */
export const visible = (text) =>
  text.replace(
    /[^\P{Cc}\n\t]|[\p{Cf}\p{Zl}\p{Zp}]/gu,
    (mark) => `\\u{${mark.codePointAt(0)?.toString(16)}}`,
  );

/** The ledger's days are in UTC. @param {number} ms */
export const dayOf = (ms) => new Date(ms).toISOString().slice(0, 10);
