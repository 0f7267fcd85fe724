// What the build does to the files of a wrapped extension, which stay as they are on disk.

import { existsSync, readFileSync, realpathSync } from "node:fs";
import { isBuiltin } from "node:module";
import { dirname, join, relative, resolve } from "node:path";
import { PORTABLE } from "./bundle.js";
import { HELPERS, PEERS, SERVED } from "./peers.js";
import { planFor } from "./plan.js";
import { RolldownMagicString, SDK, fail, order, walk } from "./tools.js";

const STUB = "\0stub:";

/** The real path of the extension that this plugin wraps, if it wraps one. */
export function wrappedFile() {
  const path =
    existsSync("package.json") && JSON.parse(readFileSync("package.json", "utf8")).headstall?.wraps;
  if (!path) {
    return undefined;
  }
  const file = existsSync(path)
    ? realpathSync(path)
    : fail(`${path} is gone; wrap it again where it is now`);
  // A gate that has been added since would otherwise never be called.
  const added = [...planFor(file).hooks].find((hook) => !order.hooks.includes(hook));
  return added ? fail(`${path} now needs [hooks.${added}]; wrap it again`) : file;
}

/**
 * @param {string} entry
 * @returns {import("rolldown").Plugin}
 */
export function wrapping(entry) {
  const root = dirname(entry);
  /** The extension's own files: its entry, and what those import by a relative path. */
  const own = new Set([entry]);
  /** @type {Map<string, Set<string>>} By a module, the names that are imported from it. */
  const imported = new Map();
  return {
    name: "wrapped",
    async resolveId(source, importer, { kind }) {
      if (!importer || !own.has(importer)) {
        return null;
      }
      const name = source.replace(/^@sinclair\/typebox/, "typebox");
      if (PEERS.test(name) || (isBuiltin(name) && !PORTABLE.test(name))) {
        return { id: `${STUB}${name} ${importer}`, moduleSideEffects: false };
      }
      const found = await this.resolve(name, importer, { kind });
      if (found && name.startsWith(".")) {
        own.add(found.id);
      }
      // pi and OpenClaw supply TypeBox to their extensions.
      return found && !found.external ? found : this.resolve(name, resolve("plugin.js"));
    },
    load: (id) =>
      id.startsWith(STUB)
        ? stub(id.slice(STUB.length).split(" ")[0], imported.get(id) ?? new Set())
        : null,
    transform(code, id) {
      if (!own.has(id) || id.endsWith(".json")) {
        return null;
      }
      const text = new RolldownMagicString(code);
      walk(code, id, (node, above) => {
        if (node.type === "ImportDeclaration") {
          const key = `${STUB}${node.source.value} ${id}`;
          const names = node.specifiers
            .map((/** @type {any} */ one) => one.imported?.name)
            .filter(Boolean);
          imported.set(key, new Set([...(imported.get(key) ?? []), ...names]));
        } else if (isKept(node, above)) {
          text.appendLeft(node.end, `;${keeping(node, relative(root, id))}`);
        }
      });
      text.prepend(
        `import { keepVariable as $keep } from ${JSON.stringify(join(SDK, "wrap/variables.ts"))};`,
      );
      if (!/\b(import|const|let|var)\s+(\* as )?process\b/.test(code)) {
        text.prepend("const process = { env: {} };");
      }
      return { code: text.toString(), map: text.generateMap({ hires: true }).toString() };
    },
  };
}

/**
 * Whether `node` declares variables at the top of a module or of a function.
 *
 * @param {any} node
 * @param {any[]} above
 */
function isKept(node, above) {
  const [outer, parent] = [above.at(-2), above.at(-1)];
  const isAtTop =
    ["Program", "ExportNamedDeclaration"].includes(parent?.type) ||
    (parent?.type === "BlockStatement" && /Function/.test(outer?.type));
  return node.type === "VariableDeclaration" && !node.declare && isAtTop;
}

/**
 * @param {any} declaration
 * @param {string} file
 */
function keeping({ kind, declarations }, file) {
  const isFixed = (/** @type {any} */ { init }) =>
    kind === "const" && /Function|Literal|Class/.test(init?.type);
  const names = declarations.filter(
    (/** @type {any} */ one) => one.id.type === "Identifier" && !isFixed(one),
  );
  const call = (/** @type {any} */ { id: { name } }) =>
    `$keep(${JSON.stringify(`${file} ${name}`)}, () => ${name}${kind === "const" ? "" : `, ($value) => { ${name} = $value; }`});`;
  return names.map(call).join("");
}

/**
 * A module whose members throw by their names when they are used, but for the helpers.
 *
 * @param {string} source
 * @param {Set<string>} names
 */
function stub(source, names) {
  const isServed = (/** @type {string} */ name) => PEERS.test(source) && SERVED.includes(name);
  return [
    `const unserved = (name) => new Proxy(function () { throw new Error(\`Headstall cannot serve \\\`\${name}\\\` of ${source}\`); }, {`,
    `  get: (own, key) => (key in own || typeof key === "symbol" || key === "then" ? own[key] : unserved(key)),`,
    `});`,
    `export default unserved("default");`,
    ...[...names].map((name) =>
      isServed(name)
        ? `export { ${name} } from ${JSON.stringify(HELPERS)};`
        : `export const ${name} = /* @__PURE__ */ unserved("${name}");`,
    ),
  ].join("\n");
}
