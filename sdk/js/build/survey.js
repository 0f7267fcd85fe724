// Reads what an extension registers and uses from its source. None of its code runs.

import { existsSync, readFileSync, statSync } from "node:fs";
import { isBuiltin } from "node:module";
import { dirname, relative, resolve } from "node:path";
import { PORTABLE } from "./bundle.js";
import { PEERS, SERVED } from "./peers.js";
import { walk } from "./tools.js";

/** @typedef {{name: string, place: string}} Use A name, with the `file:line` that has it. */

export class Survey {
  /** @type {Use[]} The first arguments of `on`. The name is empty if it is not written out. */
  events = [];
  /** @type {(Use & {purpose: string})[]} */
  commands = [];
  /** @type {(Use & {owner: string})[]} The members of `api`, `ctx`, `ui` and `sessionManager`. */
  members = [];
  /** @type {Use[]} What it uses of Node.js and of its program's own packages. */
  imports = [];
  /** @type {Use[]} The name is empty if it is not written out. */
  tools = [];
  /** @type {Use[]} */
  strings = [];
  /** @type {Set<string>} Every identifier and string, to tell what it may return. */
  words = new Set();
  /** @type {Set<string>} */
  modules = new Set();
  #files = new Set();

  /** @param {string} entry */
  constructor(entry) {
    this.root = dirname(entry);
    this.#read(entry);
  }

  /** @param {string} file */
  #read(file) {
    if (this.#files.has(file) || file.endsWith(".json")) {
      return;
    }
    this.#files.add(file);
    const code = readFileSync(file, "utf8");
    const placeOf = (/** @type {any} */ node) =>
      `${relative(this.root, file)}:${code.slice(0, node.start).split("\n").length}`;
    const apis = apiNames(code, file);
    walk(code, file, (node, above) => {
      const source =
        node.source?.value ?? (node.callee?.name === "require" && node.arguments[0]?.value);
      if (typeof source === "string" && node.importKind !== "type") {
        this.#follow(source, node, file, placeOf(node));
      } else if (node.type === "MemberExpression" && !node.computed) {
        const [name, place, owner] = [node.property.name, placeOf(node), nameOf(node.object)];
        this.#noteMember({ name, place, owner: apis.has(owner) ? "api" : owner }, above.at(-1));
      } else if (node.type === "PrivateIdentifier" && above.at(-1).type === "PropertyDefinition") {
        this.imports.push({
          name: `the private field #${node.name}, which is not kept`,
          place: placeOf(node),
        });
      } else if (
        node.type === "Identifier" ||
        typeof node.value === "string" ||
        node.type === "TemplateElement"
      ) {
        const name = node.name ?? node.value.cooked ?? node.value;
        this.words.add(name);
        this.strings.push(
          ...(node.name || !/_|^https:/.test(name) ? [] : [{ name, place: placeOf(node) }]),
        );
      }
    });
  }

  /**
   * @param {Use & {owner: string}} member
   * @param {any} parent
   */
  #noteMember(member, parent) {
    const { name, place, owner } = member;
    const [first, second] = parent.arguments ?? [];
    const field = (/** @type {string} */ key) =>
      textOf(
        (second?.properties ?? first?.properties)?.find(
          (/** @type {any} */ one) => one.key?.name === key,
        )?.value,
      );
    if (owner === "api" && name === "on") {
      this.events.push({ name: textOf(first), place });
    } else if (name === "registerTool") {
      this.tools.push({ name: field("name"), place });
    } else if (name === "registerCommand") {
      this.commands.push({
        name: textOf(first) || field("name"),
        purpose: field("description"),
        place,
      });
    } else if (owner === "process") {
      this.imports.push({ name: `process.${name}`, place });
    }
    this.members.push(member);
  }

  /**
   * @param {string} source
   * @param {any} node
   * @param {string} file
   * @param {string} place
   */
  #follow(source, node, file, place) {
    this.modules.add(source);
    if (source.startsWith(".")) {
      // TypeScript names a file by what it compiles to.
      const base = resolve(dirname(file), source);
      const ends = ["", ".ts", ".js", "/index.ts", "/index.js"];
      const paths = [...ends.map((end) => base + end), base.replace(/\.([cm]?)js$/, ".$1ts")];
      const found = paths.find((path) => existsSync(path) && statSync(path).isFile());
      return found && this.#read(found);
    }
    if (isBuiltin(source) && !PORTABLE.test(source)) {
      this.imports.push({ name: source, place });
    } else if (PEERS.test(source) && !source.endsWith("pi-tui")) {
      const values = (node.specifiers ?? []).filter(
        (/** @type {any} */ one) => one.importKind !== "type",
      );
      const names = values.map((/** @type {any} */ one) => (one.imported ?? one.local).name);
      const unserved = names.filter((/** @type {string} */ name) => !SERVED.includes(name));
      this.imports.push(
        ...unserved.map((/** @type {string} */ name) => ({ name: `${name} of ${source}`, place })),
      );
    }
  }
}

/**
 * The names that a file has for the object on which it registers: the usual ones, and the first
 * parameter of its default export or of `register`.
 *
 * @param {string} code
 * @param {string} file
 */
function apiNames(code, file) {
  const names = new Set(["api", "pi"]);
  walk(code, file, (node, above) => {
    const parent = above.at(-1);
    const isEntry =
      parent?.type === "ExportDefaultDeclaration" ||
      /^(register|activate)$/.test((node.id ?? parent?.key)?.name);
    const [first] = node.params ?? [];
    if (
      first?.name &&
      (isEntry || /(ExtensionAPI|PluginApi)\b/.test(code.slice(first.start, first.end)))
    ) {
      names.add(first.name);
    }
  });
  return names;
}

/**
 * The last name in `a.b` or `(a as T)`, without a leading `_`.
 *
 * @param {any} node
 * @returns {string}
 */
function nameOf(node) {
  return node.expression
    ? nameOf(node.expression)
    : (node.name ?? node.property?.name ?? "").replace(/^_/, "");
}

/** @param {any} node */
function textOf(node) {
  const text = node?.quasis?.length === 1 ? node.quasis[0].value.cooked : node?.value;
  return typeof text === "string" ? text : "";
}
