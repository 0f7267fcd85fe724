// Reads the plugin's copy of the WIT, and fits it and its types to JavaScript.

import { readFileSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";

const FUNCTION = /^ {4}%?([a-z0-9-]+): (async )?func\b([^;]*);/gm;

/** @param {string} name */
export const camelCase = (name) => name.replace(/[-_](.)/g, (_, letter) => letter.toUpperCase());

export class Contract {
  /** @param {string} folder */
  constructor(folder) {
    const names = readdirSync(folder).filter((name) => name.endsWith(".wit"));
    this.files = new Map(names.map((name) => [name, readFileSync(join(folder, name), "utf8")]));
  }

  /** @param {string} name */
  #interface(name) {
    const pattern = new RegExp(`^interface ${name} \\{[^]*?^\\}`, "m");
    return [...this.files.values()].map((text) => pattern.exec(text)?.[0]).find(Boolean);
  }

  /**
   * The names that an interface's module has, or `undefined` if there is no such interface.
   *
   * @param {string} name
   */
  membersOf(name) {
    const text = this.#interface(name);
    const all = (/** @type {RegExp} */ pattern) =>
      [...(text ?? "").matchAll(pattern)].map((found) => found[1]);
    const resources = all(/^ {4}resource ([a-z0-9-]+)/gm).map((one) => camelCase(`-${one}`));
    return text ? { functions: all(FUNCTION).map(camelCase), resources } : undefined;
  }

  /** @param {string} hook As a manifest names it. */
  interfaceOf(hook) {
    const names = [
      ...[...this.files.values()].join("\n").matchAll(/^interface (\S+-hooks) /gm),
    ].map((found) => found[1]);
    return names.find((name) => this.membersOf(name)?.functions.includes(camelCase(hook))) ?? "";
  }

  /**
   * Makes an export's functions async, which the host takes as it does the others. A harness's
   * `contract` and `claim` stay as they are.
   *
   * @param {string} name
   * @param {string[]} hooks Those that the manifest names.
   */
  exportAsync(name, hooks) {
    const before = this.#interface(name) ?? "";
    const after =
      name === "harness" ? before : before.replace(/^( {4}[%a-z0-9-]+): func/gm, "$1: async func");
    this.files.forEach((text, file) =>
      this.files.set(
        file,
        text.replace(before, () => after),
      ),
    );
    const signatures = [...after.matchAll(FUNCTION)].map(([, key, isAsync, rest]) => {
      const isRequired = !name.endsWith("-hooks") || hooks.map(camelCase).includes(camelCase(key));
      const result = rest.split("-> ")[1] ?? "_";
      const [, value = result, error] = /^result<(.*), (string|error)>$/.exec(result) ?? [];
      const gives = this.#shapeOf(value, name);
      return [camelCase(key), { isAsync: Boolean(isAsync), isRequired, error, gives }];
    });
    return Object.fromEntries(signatures);
  }

  /**
   * @param {string} type
   * @param {string} owner The interface that names it.
   * @returns {unknown} A `Shape` of the runtime's.
   */
  #shapeOf(type, owner) {
    const [, wrapper, inner] = /^(list|option)<(.*)>$/.exec(type) ?? [];
    if (wrapper) {
      return { [wrapper]: this.#shapeOf(inner, owner) };
    }
    if (type === "json" || type.includes("<")) {
      return type;
    }
    const text = (this.#interface(owner) ?? "").replace(/\/\/.*|%/g, "");
    const find = (/** @type {string} */ pattern) => new RegExp(pattern).exec(text)?.slice(1) ?? [];
    const [source] = find(`use (\\S+)\\.\\{(?:[^}]*[\\s,])?${type}[\\s,}]`);
    const [alias] = find(`type ${type} = (.*);`);
    if (source || alias) {
      return this.#shapeOf(alias ?? type, source ?? owner);
    }
    const [kind, body] = find(`(record|variant|enum) ${type} \\{([^}]*)`);
    if (!kind) {
      return type;
    }
    // A comma between angle brackets parts no members.
    const members = body.split(/,(?![^<]*>)/).filter((one) => one.trim());
    const parts = members.map((one) => one.trim().split(/: |[()]/));
    if (kind === "enum") {
      return { enum: parts.map(([key]) => key) };
    }
    const entries = parts.map(([key, own = "_"]) => [
      kind === "record" ? camelCase(key) : key,
      this.#shapeOf(own, owner),
    ]);
    return { [kind]: Object.fromEntries(entries) };
  }
}

/**
 * Lets a function that a plugin exports return a promise.
 *
 * @param {string} folder What `jco guest-types` has written.
 */
export function allowPromises(folder) {
  const isExport = /-(hooks|tool-provider|commands|context-engine)\.d\.ts$/;
  for (const name of readdirSync(join(folder, "interfaces")).filter((one) => isExport.test(one))) {
    const file = join(folder, "interfaces", name);
    const text = readFileSync(file, "utf8");
    writeFileSync(
      file,
      text.replace(/^( *export function .*\)): (.*);$/gm, "$1: $2 | Promise<$2>;"),
    );
  }
}
