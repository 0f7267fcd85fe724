// Keeps an extension's variables from one call to the next, each of which has a fresh instance.
//
// The build has each declaration call `keepVariable`. Those that run while the extension sets itself
// up are its state. Their values are stored, so no handler runs twice to rebuild them.

import type { Lifetime } from "headstall:agent/state@1.0.0";
import { Timer } from "../globals/timers.ts";
import { State } from "../index.ts";

interface Variable {
  name: string;
  get(): unknown;
  /** Absent for a constant, whose content may still change. */
  set?(value: unknown): void;
}

/** A tag, and what goes with it. */
type Stored = [string, any?];

const KEY = "variables";
const variables = new Map<string, Variable>();
let isSettingUp = true;

export function keepVariable(name: string, get: Variable["get"], set?: Variable["set"]): void {
  let key = name;
  // A function that runs twice in the set-up has two of each variable.
  for (let count = 2; isSettingUp && variables.has(key); count++) {
    key = `${name}#${count}`;
  }
  if (isSettingUp) {
    variables.set(key, { name, get, set });
  }
}

export class Variables {
  #state: State;
  #restored = new Map<string, string>();

  /** Ends the set-up, and gives each variable the value that the last call left. */
  constructor(lifetime: Lifetime) {
    isSettingUp = false;
    this.#state = new State(lifetime);
    this.#restore(Object.entries(this.#state.get<Record<string, Stored>>(KEY) ?? {}));
    variables.forEach((variable, key) =>
      this.#restored.set(key, JSON.stringify(encode(variable.get()))),
    );
  }

  /** The variables that this call has changed. */
  #changes(): [string, Stored][] {
    const now = [...variables].map(([key, { get }]): [string, Stored] => [key, encode(get())]);
    return now.filter(([key, value]) => JSON.stringify(value) !== this.#restored.get(key));
  }

  /** Takes this call's changes back. */
  reset(): void {
    this.#restore(this.#changes().map(([key]) => [key, JSON.parse(this.#restored.get(key)!)]));
  }

  /** It reads again, since another of the plugin's calls may have stored other variables since. */
  save(): void {
    const changes = this.#changes();
    changes.forEach(([key, value]) => this.#restored.set(key, JSON.stringify(value)));
    if (changes.length > 0) {
      this.#state.set(KEY, { ...this.#state.get<object>(KEY), ...Object.fromEntries(changes) });
    }
  }

  #restore(values: [string, Stored][]): void {
    for (const [key, stored] of values) {
      const variable = variables.get(key);
      const value = variable && decode(stored, variable.get(), variable.name);
      variable?.set?.(value);
    }
  }
}

function encode(value: any, above: unknown[] = []): Stored {
  const inner = (one: unknown) => encode(one, [...above, value]);
  if (value === null || value instanceof Timer) {
    // A timer has ended with its call.
    return ["plain", null];
  }
  switch (typeof value) {
    case "undefined":
      return ["plain"];
    case "string":
    case "boolean":
      return ["plain", value];
    case "number":
    case "bigint":
      return [typeof value, String(value)];
  }
  if (typeof value !== "object" || above.includes(value) || value instanceof Promise) {
    return ["same"];
  }
  if (value instanceof Date || value instanceof RegExp) {
    return value instanceof Date
      ? ["date", String(+value)]
      : ["regexp", [value.source, value.flags]];
  }
  if (value instanceof Map) {
    return ["map", [...value].map((pair) => pair.map(inner))];
  }
  if (value instanceof Set || Array.isArray(value)) {
    return [value instanceof Set ? "set" : "array", [...value].map(inner)];
  }
  const isPlain = [Object.prototype, null].includes(Object.getPrototypeOf(value));
  // A getter is not called, since it may have effects.
  const fields = Object.entries(Object.getOwnPropertyDescriptors(value)).filter(
    ([, field]) => field.enumerable && "value" in field,
  );
  return [isPlain ? "object" : "instance", fields.map(([key, field]) => [key, inner(field.value)])];
}

/** It fills `current` in where it can, so that a constant and what refers to it stay right. */
function decode([tag, data]: Stored, current: any, name: string): unknown {
  const fresh = (one: Stored) => decode(one, undefined, name);
  switch (tag) {
    case "plain":
      return data;
    case "number":
      return Number(data);
    case "bigint":
      return BigInt(data);
    case "date":
      return new Date(Number(data));
    case "regexp":
      return new RegExp(data[0], data[1]);
    case "array": {
      const items = data.map((one: Stored, at: number) => decode(one, current?.[at], name));
      return Array.isArray(current)
        ? Object.assign(current, items, { length: items.length })
        : items;
    }
    case "set": {
      const [set, items] = [current instanceof Set ? current : new Set(), data.map(fresh)];
      set.clear();
      items.forEach((item: unknown) => set.add(item));
      return set;
    }
    case "map": {
      const map = current instanceof Map ? current : new Map();
      const pairs = data.map(([key, one]: Stored[]) => [
        fresh(key),
        decode(one, map.get(fresh(key)), name),
      ]);
      map.clear();
      pairs.forEach(([key, one]: unknown[]) => map.set(key, one));
      return map;
    }
  }
  const isObject = current !== null && ["object", "function"].includes(typeof current);
  if (!isObject && tag !== "object") {
    throw new Error(
      `\`${name}\` holds a function or a class's instance, which cannot be kept between calls`,
    );
  }
  return tag === "same" ? current : decodeFields(data, isObject ? current : {}, name);
}

function decodeFields(fields: [string, Stored][], object: any, name: string): unknown {
  const kept = new Set(fields.map(([key]) => key));
  for (const [key, field] of Object.entries(Object.getOwnPropertyDescriptors(object))) {
    if (field.enumerable && "value" in field && !kept.has(key)) {
      Reflect.deleteProperty(object, key);
    }
  }
  for (const [key, stored] of fields) {
    const value = decode(stored, Object.hasOwn(object, key) ? object[key] : undefined, name);
    Reflect.defineProperty(object, key, {
      value,
      enumerable: true,
      writable: true,
      configurable: true,
    });
  }
  return object;
}
