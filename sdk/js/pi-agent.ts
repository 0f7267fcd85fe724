// Runs an `Agent` of pi-agent-core as a harness.

import type { Agent, AgentState, AgentTool, StreamFn } from "@earendil-works/pi-agent-core";
import {
  createAssistantMessageEventStream,
  getCurrentSystemPrompt,
  getCurrentTools,
  type AssistantMessage,
} from "@earendil-works/pi-ai";
import type { Turn } from "headstall:agent/turn@1.0.0";
import type { Part, Usage } from "headstall:agent/types@1.0.0";
import { text, type Outcome } from "./harness/calls.ts";
import { textOf } from "./harness/conversation.ts";
import { contentFor, messagesFor, messagesOf, partsOf } from "./harness/pi-messages.ts";
import { harnessOf, type Run } from "./harness/run.ts";
import type { Harness } from "./index.ts";
import { describe } from "./runtime/errors.ts";

export interface PiTurn {
  /** Asks the turn's model. Its replies stream to the user and go in the history. */
  streamFn: StreamFn;
  /** The model, the system prompt, Headstall's tools, and the session so far. */
  initialState: Pick<AgentState, "model" | "systemPrompt" | "tools" | "messages">;
  /** Puts the agent's own tools behind the user's hooks. */
  own(tools: AgentTool<any>[]): AgentTool<any>[];
  turn: Turn;
}

/** The agent that `create` returns goes on from its messages until it has answered. */
export function piHarness(create: (turn: PiTurn) => Agent | Promise<Agent>): Harness {
  return harnessOf(async (run) => {
    const agent = await create({
      streamFn: streamFnOf(run),
      initialState: {
        model: modelOf(run),
        systemPrompt: run.turn.systemPrompt(),
        tools: hostTools(run),
        messages: messagesFor(run.conversation.start, emptyReply(run)),
      },
      own: (tools) => tools.map((tool) => ownTool(run, tool)),
      turn: run.turn,
    });
    run.signal.addEventListener("abort", () => agent.abort());
    await agent.continue();
    const last = agent.state.messages.findLast((message) => message.role === "assistant");
    if (!last || last.stopReason === "error" || last.stopReason === "aborted") {
      throw new Error(last?.errorMessage ?? "the agent has not answered");
    }
    return textOf(partsOf(last.content));
  });
}

function modelOf(run: Run): AgentState["model"] {
  const { name, provider, api, thinking, contextWindow, maxOutputTokens } = run.models.current;
  return {
    id: name,
    name,
    provider,
    api,
    baseUrl: "",
    reasoning: Boolean(thinking),
    input: ["text", "image"],
    cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 },
    contextWindow: contextWindow ?? 0,
    maxTokens: maxOutputTokens ?? 0,
  };
}

/** The host prices requests, so the costs here are zero. */
function emptyReply(run: Run, counted?: Usage): AssistantMessage {
  const { name: model, provider, api } = run.models.current;
  const count = (key: Exclude<keyof Usage, "extra">) => Number(counted?.[key] ?? 0);
  const [cacheRead, cacheWrite, output] = [
    count("cacheRead"),
    count("cacheWrite"),
    count("output"),
  ];
  const input = count("input") - cacheRead - cacheWrite;
  const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, total: 0 };
  const usage = {
    input,
    output,
    cacheRead,
    cacheWrite,
    totalTokens: count("input") + output,
    cost,
  };
  return {
    role: "assistant",
    content: [],
    api,
    provider,
    model,
    usage,
    stopReason: "stop",
    timestamp: Date.now(),
  };
}

function streamFnOf(run: Run): StreamFn {
  return async (_model, { messages }, options) => {
    const events = createAssistantMessageEventStream();
    try {
      const reply = await run.ask({
        system: getCurrentSystemPrompt(messages),
        messages: messages.flatMap(messagesOf),
        tools: getCurrentTools(messages).map(({ name, description, parameters }) => ({
          name,
          description,
          parameters,
        })),
        maxOutputTokens: options?.maxTokens,
        temperature: options?.temperature,
      });
      const said: Part[] = [{ tag: "reasoning", val: reply.reasoning }, text(reply.text)];
      const calls = reply.calls.map((val): Part => ({ tag: "tool-call", val }));
      const content = contentFor([...said.filter((part) => part.val), ...calls]);
      const reason = reply.stop.tag === "length" ? "length" : calls.length > 0 ? "toolUse" : "stop";
      events.push({
        type: "done",
        reason,
        message: { ...emptyReply(run, reply.usage), content, stopReason: reason },
      });
    } catch (thrown) {
      const reason = run.signal.aborted ? "aborted" : "error";
      events.push({
        type: "error",
        reason,
        error: { ...emptyReply(run), stopReason: reason, errorMessage: describe(thrown) },
      });
    }
    return events;
  };
}

function resultFor({ content, isError }: Outcome) {
  return { content: contentFor(content), isError };
}

function hostTools(run: Run): AgentTool[] {
  return run.hostTools.map((spec) => ({
    ...spec,
    label: spec.name,
    execute: async (id, input) => ({
      details: {},
      ...resultFor(await run.calls.ofHost(id, spec.name, input)),
    }),
  }));
}

function ownTool(run: Run, tool: AgentTool<any>): AgentTool<any> {
  run.ownTools.add(tool.name);
  return {
    ...tool,
    async execute(id, input, ...rest) {
      let result = { details: {} };
      const outcome = await run.calls.own(id, tool.name, input, async (input) => {
        const { content, isError = false } = (result = await tool.execute(id, input, ...rest));
        return { content: partsOf(content), isError };
      });
      return { ...result, ...resultFor(outcome) };
    },
  };
}
