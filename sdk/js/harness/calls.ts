// Runs a loop's tool calls through the host, so that each passes the hooks and has one result.

import { admit, finish, screen } from "headstall:agent/native@1.0.0";
import { call as callTool, repair } from "headstall:agent/tools@1.0.0";
import type { Part, ToolCall, ToolResult } from "headstall:agent/types@1.0.0";
import { describe, payloadOf } from "../runtime/errors.ts";
import type { Conversation } from "./conversation.ts";

export type Outcome = Pick<ToolResult, "content" | "isError">;

export class Calls {
  #conversation: Conversation;
  /** The calls of the model's stored replies that the loop has not run. */
  #open = new Map<string, ToolCall>();

  constructor(conversation: Conversation) {
    this.#conversation = conversation;
  }

  expect(calls: ToolCall[]): void {
    calls.forEach((call) => this.#open.set(call.id, call));
  }

  ofHost(id: string, name: string, input: unknown): Promise<Outcome> {
    return this.#run(id, name, input, callTool);
  }

  /** `execute` gets other input only if a hook has rewritten it. */
  own<T>(id: string, name: string, input: T, execute: (input: T) => Promise<Outcome>) {
    return this.#run(id, name, input, async (call) => {
      let passed;
      try {
        passed = await screen(call);
        await admit(id, [], undefined);
      } catch (thrown) {
        if (payloadOf(thrown)?.code !== "blocked") {
          throw thrown;
        }
        return failure((thrown as Error).message);
      }
      const final = isSameJson(passed, input) ? input : JSON.parse(passed);
      return record(call, await execute(final).catch((thrown) => failure(describe(thrown))));
    });
  }

  /** Stores the result of a call that the loop has refused by itself, as for bad arguments. */
  async adopt(result: ToolResult): Promise<void> {
    const call = this.#open.get(result.callId);
    if (call) {
      this.#open.delete(call.id);
      await record(call, result);
      this.#conversation.add({ tag: "tool-result", val: result });
    }
  }

  async #run(id: string, name: string, input: unknown, run: (call: ToolCall) => Promise<Outcome>) {
    const asked = this.#open.get(id);
    this.#open.delete(id);
    const call = { id, name, arguments: JSON.stringify(input ?? {}) };
    const isAsAsked = asked?.name === name && isSameJson(asked.arguments, input);
    if (asked && !isAsAsked) {
      repair(call);
    }
    const { content, isError } = await run(isAsAsked ? asked : call);
    if (asked) {
      this.#conversation.add({ tag: "tool-result", val: { callId: id, content, isError } });
    }
    return { content, isError };
  }
}

export function text(val: string): Part {
  return { tag: "text", val: val.toWellFormed() };
}

/** Arguments that are no JSON become an empty object. */
export function parseArguments(call: ToolCall): Record<string, unknown> {
  try {
    return JSON.parse(call.arguments);
  } catch {
    return {};
  }
}

function failure(message: string): Outcome {
  return { content: [text(message)], isError: true };
}

/** A hook may change what the model reads. */
async function record(call: ToolCall, { content, isError }: Outcome): Promise<Outcome> {
  return {
    content: (await finish(call, { callId: call.id, content, isError })) ?? content,
    isError,
  };
}

function isSameJson(json: string, value: unknown): boolean {
  const sorted = (_: string, one: unknown) =>
    one && typeof one === "object" && !Array.isArray(one)
      ? Object.fromEntries(Object.entries(one).sort(([a], [b]) => (a < b ? -1 : 1)))
      : one;
  try {
    return JSON.stringify(JSON.parse(json), sorted) === JSON.stringify(value, sorted);
  } catch {
    return false;
  }
}
