// Finds which of the web's globals a bundle uses, so that it gets only their polyfills.

import { walk } from "./tools.js";

/** By the module in `globals/` that defines them, in the order in which those must load. */
const GLOBALS = {
  console: "console",
  timers: "setTimeout setInterval clearTimeout clearInterval",
  crypto: "crypto",
  encoding: "TextEncoder TextDecoder",
  events: "AbortController AbortSignal Event EventTarget",
  url: "URL URLSearchParams",
  clone: "structuredClone",
  streams: "ReadableStream WritableStream TransformStream TextEncoderStream TextDecoderStream",
  forms: "Blob File FormData",
  messages: "Headers Request Response",
  fetch: "fetch",
};

/** @param {string} code */
export function polyfillsFor(code) {
  const used = new Set();
  walk(code, "bundle.js", (node, above) => {
    const parent = above.at(-1);
    // A library may have any name for the global object, so each member of a plain name counts.
    const isKey = parent?.key === node && !parent.computed && !parent.shorthand;
    const isDeepMember = parent?.property === node && parent.object?.type !== "Identifier";
    if (node.type === "Identifier" && !isKey && !isDeepMember) {
      used.add(node.name);
    }
  });
  const isUsed = (/** @type {string} */ names) => names.split(" ").some((name) => used.has(name));
  return Object.entries(GLOBALS).flatMap(([module, names]) => (isUsed(names) ? [module] : []));
}
