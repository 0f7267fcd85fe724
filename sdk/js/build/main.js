// What `headstall plugin build` runs in a plugin's folder. It writes `.headstall/component.wasm`.

import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { SourceMap } from "node:module";
import { dirname, join, relative } from "node:path";
import { bundle } from "./bundle.js";
import { Contract, allowPromises, camelCase } from "./contract.js";
import { polyfillsFor } from "./globals.js";
import { SDK, fail, jco, order } from "./tools.js";
import { wrappedFile, wrapping } from "./wrapped.js";

const SUPPLIED = ".headstall";
const WORK = join(SUPPLIED, "js");
const BUNDLE = join(WORK, "bundle.js");
const COMPONENT = join(SUPPLIED, "component.wasm");

/** @type {{script: string, interfaces: string[], hooks: string[]}} */
const { script, interfaces, hooks } = /** @type {any} */ (order);
const contract = new Contract(join(SUPPLIED, "wit"));
const inSdk = (/** @type {string} */ file) => JSON.stringify(join(SDK, file));

/**
 * Runs `work` unless it has run on the same inputs. The compilers take seconds, and their output is
 * not reproducible.
 *
 * @param {string} name
 * @param {string} output
 * @param {unknown[]} inputs
 * @param {() => void} work
 */
function unlessCurrent(name, output, inputs, work) {
  const file = join(WORK, `${name}.sha256`);
  const hash = createHash("sha256")
    .update(JSON.stringify([statSync(order.jco).ctimeMs, inputs]))
    .digest("hex");
  if (!(existsSync(output) && existsSync(file) && readFileSync(file, "utf8") === hash)) {
    rmSync(file, { force: true });
    work();
    writeFileSync(file, hash);
  }
}

mkdirSync(join(WORK, "wit"), { recursive: true });
const types = join(SUPPLIED, "types");
unlessCurrent("types", types, [...contract.files], () => {
  const words = [join(SUPPLIED, "wit"), "--world-name", "plugin", "--quiet", "--out-dir", types];
  const failure = jco("guest-types", ...words);
  return failure ? fail(failure) : allowPromises(types);
});

const exported = interfaces.map((name) => {
  const [key, signatures] = [camelCase(name), JSON.stringify(contract.exportAsync(name, hooks))];
  return `export const ${key} = exportInterface("${key}", plugin["${key}"], ${signatures});`;
});
const entry = (/** @type {string[]} */ polyfills) =>
  [
    `import ${inSdk("runtime/start.ts")};`,
    ...polyfills.map((name) => `import ${inSdk(`globals/${name}.ts`)};`),
    // A turn comes as an argument, so no import of the plugin's own would adapt its methods.
    interfaces.includes("harness")
      ? 'import { Turn } from "headstall:agent/turn@1.0.0"; Turn.prototype.scope;'
      : "",
    `import { exportInterface } from ${inSdk("runtime/exports.ts")};`,
    `import * as plugin from "./${script}";`,
    ...exported,
  ].join("\n");
const wrapped = wrappedFile();
const plugins = wrapped ? [wrapping(wrapped)] : [];
const bare = await bundle(entry([]), contract, plugins);
const { code, map, imports } = await bundle(entry(polyfillsFor(bare.code)), contract, plugins);

const sources = new SourceMap(/** @type {any} */ (map));
/** The `file:line` that a line of the bundle comes from. Lines count from 1. */
const placeOf = (/** @type {number} */ line) => {
  const found = sources.findEntry(line - 1, Infinity);
  return "originalSource" in found && found.generatedLine === line - 1
    ? `${found.originalSource}:${found.originalLine + 1}`
    : "";
};
const around = wrapped ? `${relative(".", dirname(wrapped))}/` : "";
const shorten = (/** @type {string} */ place) =>
  place.startsWith(around) ? place.slice(around.length) : place;
const isAuthors = (/** @type {string} */ place) =>
  /^[^:]+\.\w+:/.test(place) && !/node_modules|\.headstall\//.test(place);
const places = code.split("\n").map((_, at) => [at + 1, shorten(placeOf(at + 1))]);
const lines = Object.fromEntries(places.filter(([, place]) => isAuthors(String(place))));
const source = `Object.assign(globalThis, ${JSON.stringify({ AUTHORS_LINES: lines, MANIFEST_HOOKS: hooks })}); ${code}`;

// These two are a harness's in the contract's worlds, and any async export may use them.
const more = ["timers", "http-streams"].filter(
  (name) => !interfaces.includes("harness") && imports.includes(`headstall:agent/${name}@1.0.0`),
);
const world = contract.files.get("this.wit") ?? "";
contract.files.set(
  "this.wit",
  world.replace(/\}\s*$/, `${more.map((name) => `    import ${name};\n`).join("")}}\n`),
);

unlessCurrent("component", COMPONENT, [source, ...contract.files], () => {
  writeFileSync(BUNDLE, source);
  contract.files.forEach((text, name) => writeFileSync(join(WORK, "wit", name), text));
  // QuickJS, since it has async exports, and is a tenth of the size of the default engine.
  const words = ["--backend", "qjs", "--wit", join(WORK, "wit"), "--world-name", "this-plugin"];
  const failure = jco("componentize", BUNDLE, ...words, "--out", COMPONENT);
  if (failure) {
    const cause = /module evaluation: ([^]*?)\n\]/.exec(failure)?.[1] ?? failure;
    fail(
      cause
        .replace(/[^\s(]*bundle\.js:(\d+):\d+/g, (all, line) => placeOf(Number(line)) || all)
        .trim(),
    );
  }
});
