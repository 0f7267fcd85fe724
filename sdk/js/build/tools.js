// The compilers, which come with jco, and how a failure reaches the author.

import { spawnSync } from "node:child_process";
import { realpathSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";

/** @type {{jco: string, [key: string]: any}} What `headstall` has passed. */
export const order = JSON.parse(process.argv[2]);
export const SDK = dirname(dirname(fileURLToPath(import.meta.url)));

/** @param {string} name */
function ofJco(name) {
  return import(pathToFileURL(createRequire(realpathSync(order.jco)).resolve(name)).href);
}

/** @type {typeof import("rolldown")} */
export const { rolldown, RolldownMagicString } = await ofJco("rolldown");
/** @type {typeof import("rolldown/parseAst")} */
const { parseAst } = await ofJco("rolldown/parseAst");

/**
 * @param {string} message
 * @returns {never}
 */
export function fail(message) {
  console.error(`error: ${message}`);
  process.exit(1);
}

/**
 * Returns what jco has said if it fails.
 *
 * @param {string[]} words
 */
export function jco(...words) {
  const { status, stderr, error } = spawnSync(order.jco, words, { encoding: "utf8" });
  return status === 0 ? undefined : (error?.message ?? stderr);
}

/**
 * Calls `visit` with each node of a file, and the nodes around it, the nearest last.
 *
 * @param {string} code
 * @param {string} file
 * @param {(node: any, above: any[]) => void} visit
 */
export function walk(code, file, visit) {
  /** @type {any[]} */
  const above = [];
  const descend = (/** @type {any} */ node) => {
    if (Array.isArray(node)) {
      node.forEach(descend);
    } else if (typeof node?.type === "string") {
      visit(node, above);
      above.push(node);
      Object.values(node).forEach(descend);
      above.pop();
    }
  };
  descend(
    parseAst(
      code,
      { lang: /\.[cm]?ts$/.test(file) ? "ts" : file.endsWith(".tsx") ? "tsx" : "js" },
      file,
    ),
  );
}
