// Conveniences over the contract, whose own modules are `headstall:agent/NAME@1.0.0`.

import { get as getConfig } from "headstall:agent/config@1.0.0";
import { get, set, type Lifetime } from "headstall:agent/state@1.0.0";

export type { HostError } from "./runtime/errors.ts";
export type * from "headstall:agent/types@1.0.0";
export type { Turn } from "headstall:agent/turn@1.0.0";
export { MODEL_URL, modelFetch } from "./harness/model-fetch.ts";

export type Harness = typeof import("headstall:agent/harness@1.0.0");
export type ToolHooks = Partial<typeof import("headstall:agent/tool-hooks@1.0.0")>;
export type ToolProvider = typeof import("headstall:agent/tool-provider@1.0.0");
export type Commands = typeof import("headstall:agent/commands@1.0.0");

/** The plugin's `config` in Headstall's config. */
export function settings<T = Record<string, unknown>>(): T {
  return JSON.parse(getConfig());
}

/** Values that outlast a call, as JSON. Needs `state = true` under `[grants]`. */
export class State {
  #lifetime: Lifetime;

  constructor(lifetime: Lifetime) {
    this.#lifetime = lifetime;
  }

  get<T>(key: string): T | undefined {
    const stored = get(this.#lifetime, key);
    return stored ? JSON.parse(new TextDecoder().decode(stored)) : undefined;
  }

  /** `undefined` removes the key. */
  set(key: string, value: unknown): void {
    const json = JSON.stringify(value);
    set(this.#lifetime, key, json === undefined ? undefined : new TextEncoder().encode(json));
  }
}
