// What the adapters for pi's extensions and OpenClaw's plugins share.

import type { Action } from "headstall:agent/commands@1.0.0";
import type { Lifetime } from "headstall:agent/state@1.0.0";
import type { ToolCall, ToolSpec } from "headstall:agent/types@1.0.0";
import { textOf } from "../harness/conversation.ts";
import { partsOf } from "../harness/pi-messages.ts";
import { attempt, progressIn, requestFor, type Ask } from "./dialogs.ts";
import { Variables } from "./variables.ts";

export type Handler = (event: any, context: any) => any;

interface Surface {
  events: Record<string, string[]>;
  gates: string[];
  lostGates: string[];
}

declare global {
  /** From the build. */
  var MANIFEST_HOOKS: string[];
}

/** The manifest comes from reading the source, which cannot show what a package registers. */
export function requireServed({ events, gates, lostGates }: Surface, name: string): void {
  if (lostGates.includes(name)) {
    throw new Error(`Headstall cannot serve \`${name}\`, which may guard the agent`);
  }
  if (gates.includes(name) && !MANIFEST_HOOKS.includes(events[name][0])) {
    throw new Error(`it registers \`${name}\`; add [hooks.${events[name][0]}] to its plugin.toml`);
  }
}

/** An extension as it has registered itself, for one call. */
export class Extension {
  tools = new Map<string, any>();
  commands = new Map<string, any>();
  #handlers = new Map<string, { handler: Handler; priority: number }[]>();
  variables!: Variables;

  on(event: string, handler: Handler, priority = 0): void {
    const all = [...(this.#handlers.get(event) ?? []), { handler, priority }];
    this.#handlers.set(
      event,
      all.sort((one, other) => other.priority - one.priority),
    );
  }

  handlers(...events: string[]): Handler[] {
    return events.flatMap((event) => this.#handlers.get(event) ?? []).map((one) => one.handler);
  }

  /** Each handler's result, in order. */
  async emit(name: string, event: object, context: unknown): Promise<any[]> {
    const results = [];
    for (const handler of this.handlers(name)) {
      results.push(await handler(event, context));
    }
    return results.filter(Boolean);
  }

  /** Gives `work` the variables of the last call, and keeps its changes unless it throws. */
  async serve<T>(lifetime: Lifetime, work: () => Promise<T>): Promise<T> {
    this.variables = new Variables(lifetime);
    const result = await work();
    this.variables.save();
    return result;
  }

  specs(): ToolSpec[] {
    return [...this.tools.values()].map(
      ({ name, description = "", parameters = { type: "object" } }) => {
        return {
          name,
          description,
          parameters: JSON.stringify(parameters),
          catalogMode: { tag: "automatic" },
        };
      },
    );
  }

  /** `execute` gives the result in pi's shape, which is OpenClaw's too. */
  async callTool(call: ToolCall, execute: (ask: Ask) => Promise<any>) {
    const ended = await this.#attempt(call.extra, execute);
    if ("dialog" in ended) {
      return { content: [], files: [], extra: requestFor(ended) };
    }
    const { result } = ended;
    const content = partsOf(
      typeof result === "string" ? result : (result?.content ?? JSON.stringify(result)),
    );
    if (result?.isError) {
      this.variables.save();
      throw textOf(content);
    }
    return { content, files: [] };
  }

  async runCommand(extra: string | undefined, run: (ask: Ask) => Promise<Action>): Promise<Action> {
    const ended = await this.#attempt(extra, run);
    return "dialog" in ended ? { tag: "other", val: requestFor(ended) } : ended.result;
  }

  async #attempt<T>(extra: string | undefined, handler: (ask: Ask) => Promise<T>) {
    const ended = await attempt(progressIn(extra), handler);
    if ("dialog" in ended) {
      this.variables.reset();
    }
    return ended;
  }
}

/** `served`, where any other member throws by its name when it is used. So a gate fails closed. */
export function onlyThese<T extends object>(name: string, served: T, others: string[]): T {
  for (const key of others) {
    const get = () => {
      throw new Error(`Headstall cannot serve \`${name}.${key}\``);
    };
    Object.defineProperty(served, key, { get });
  }
  return served;
}

/** An object whose members all do nothing, for what only draws on a terminal. */
export function inert(keys: string[]): Record<string, () => void> {
  return Object.fromEntries(keys.map((key) => [key, () => {}]));
}
