// Bundles a plugin with its packages, into one module that imports only the contract.

import { isBuiltin } from "node:module";
import { dirname, join, relative, resolve } from "node:path";
import { SDK, fail, rolldown } from "./tools.js";

const ENTRY = "\0entry";
const HOST = "\0host:";
const ABSENT = "\0absent:";
/** Its files for browsers use the `TextEncoder` that it is here to supply. */
const ENCODING = "/@exodus/bytes/";
const CONTRACT = /^headstall:agent\/([a-z0-9-]+)@1\.0\.0$/;
/** The modules of Node.js that only compute. `unenv` has them in plain JavaScript. */
export const PORTABLE =
  /^(?:node:)?(assert|buffer|events|path|path\/posix|punycode|querystring|string_decoder|url|util)$/;

/**
 * @param {string} entry The code of the first module.
 * @param {import("./contract.js").Contract} contract
 * @param {import("rolldown").Plugin[]} plugins
 */
export async function bundle(entry, contract, plugins) {
  /** @type {Map<string, Set<string>>} By each module that is missing, the files that import it. */
  const missing = new Map();
  let output;
  try {
    const build = await rolldown({
      input: ENTRY,
      platform: "browser",
      tsconfig: false,
      transform: { target: "es2024", define: { "process.env.NODE_ENV": '"production"' } },
      plugins: [...plugins, resolver(entry, contract, missing)],
      logLevel: "silent",
    });
    [output] = (
      await build.generate({ sourcemap: "hidden", codeSplitting: false, dir: "." })
    ).output;
  } catch (error) {
    fail(/** @type {Error} */ (error).message);
  }
  // Code that is never reached has been dropped by now, with its imports.
  const [name] = output.imports.filter((one) => missing.has(one));
  if (name) {
    const files = [...(missing.get(name) ?? [])].map((file) => relative(".", file)).join(", ");
    const fix = isBuiltin(name)
      ? "which only Node.js has; a plugin has no files, sockets or processes, so use a package for browsers"
      : `which is not installed; run \`npm install ${/^(@[^/]+\/)?[^/]+/.exec(name)?.[0]}\``;
    fail(`${files} imports \`${name}\`, ${fix}`);
  }
  return output;
}

/**
 * @param {string} entry
 * @param {import("./contract.js").Contract} contract
 * @param {Map<string, Set<string>>} missing
 * @returns {import("rolldown").Plugin}
 */
function resolver(entry, contract, missing) {
  const inPlugin = resolve("plugin.js");
  return {
    name: "headstall",
    async resolveId(source, importer = inPlugin, { kind }) {
      if (source === ENTRY || importer.startsWith(HOST)) {
        return { id: source, external: CONTRACT.test(source) };
      }
      if (CONTRACT.test(source)) {
        return { id: HOST + source, moduleSideEffects: false };
      }
      if (source.startsWith("wasi:")) {
        return { id: source, external: true };
      }
      const [, inSdk] = /^@headstall\/sdk\/?(.*)$/.exec(source) ?? [];
      if (inSdk !== undefined) {
        return join(SDK, `${inSdk || "index"}.ts`);
      }
      const from = importer === ENTRY ? inPlugin : importer;
      if (source.startsWith(".") && from.includes(ENCODING)) {
        return resolve(dirname(from), source);
      }
      const portable = source.replace(PORTABLE, "unenv/node/$1");
      const found =
        (await this.resolve(source, from, { kind })) ?? (await this.resolve(portable, inPlugin));
      if (found && !found.external) {
        return found;
      }
      // A package may load these only once it has found itself on Node.js.
      if (kind !== "import-statement" && from.includes("/node_modules/")) {
        return ABSENT + source;
      }
      missing.set(portable, (missing.get(portable) ?? new Set()).add(from));
      return { id: portable, external: true, moduleSideEffects: false };
    },
    load(id) {
      if (id.startsWith(ABSENT)) {
        const message = `a package has loaded \`${id.slice(ABSENT.length)}\`, which a plugin does not have`;
        return `throw new Error(${JSON.stringify(message)}); module.exports = {};`;
      }
      return id === ENTRY
        ? entry
        : id.startsWith(HOST)
          ? hostModule(id.slice(HOST.length), contract)
          : null;
    },
  };
}

/**
 * @param {string} source
 * @param {import("./contract.js").Contract} contract
 */
function hostModule(source, contract) {
  const members =
    contract.membersOf(source.replace(CONTRACT, "$1")) ?? fail(`the contract has no \`${source}\``);
  const wrapped = [
    ...members.functions.map((name) => [
      name,
      `/* @__PURE__ */ importFunction(host.${name}, "${name}")`,
    ]),
    ...members.resources.map((name) => [name, `importResource(host.${name})`]),
  ];
  return [
    `import host from "${source}";`,
    `import { importFunction, importResource } from ${JSON.stringify(join(SDK, "runtime/imports.ts"))};`,
    ...wrapped.map(([name, value]) => `export const ${name} = ${value};`),
    `export default { ${wrapped.map(([name]) => name)} };`,
  ].join("\n");
}
