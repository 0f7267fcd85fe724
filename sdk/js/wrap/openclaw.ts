// Serves a plugin of OpenClaw's that registers hooks, tools or commands.

import type { Draft, Outgoing } from "headstall:agent/answer-hooks@1.0.0";
import type { Prompt } from "headstall:agent/prompt-hooks@1.0.0";
import type { AnsweredCall } from "headstall:agent/result-hooks@1.0.0";
import type { FinishedCall } from "headstall:agent/tool-hooks@1.0.0";
import type * as types from "headstall:agent/types@1.0.0";
import { textOf } from "../harness/conversation.ts";
import { contentFor, partsOf } from "../harness/pi-messages.ts";
import { settings } from "../index.ts";
import { Extension, requireServed, type Handler } from "./extension.ts";
import surface from "./surface.json" with { type: "json" };

/** `openclaw.plugin.json`. */
interface Manifest {
  id?: string;
  configSchema?: object;
}

/** OpenClaw fills in the schema's defaults, and a guard may rest on one. */
function withDefaults(given: any, schema: any = {}): any {
  const value = given === undefined ? schema.default : given;
  if (Array.isArray(value)) {
    return value.map((item) => withDefaults(item, schema.items));
  }
  if (typeof value !== "object" || value === null) {
    return value;
  }
  const filled = Object.entries(schema.properties ?? {})
    .map(([key, own]) => [key, withDefaults(value[key], own)])
    .filter(([, own]) => own !== undefined);
  return { ...value, ...Object.fromEntries(filled) };
}

class OpenClawPlugin extends Extension {
  context: Record<string, unknown> = {};

  /** A plugin tests for the other members before it uses them, so they are absent. */
  async setUp(entry: any, manifest: Manifest, scope?: types.Scope): Promise<this> {
    const { turn: runId } = JSON.parse(scope?.extra ?? "{}");
    const sessionKey = scope && `agent:${scope.agent}:${scope.session}`;
    this.context = { agentId: scope?.agent, sessionId: scope?.session, sessionKey, runId };
    const api = {
      id: manifest.id ?? entry.id,
      logger: console,
      pluginConfig: withDefaults(settings(), manifest.configSchema),
      on: (name: string, handler: Handler, { priority, matcher }: any = {}) => {
        requireServed(surface.openclaw, name);
        const fits = (event: any) =>
          !matcher ||
          matcher.some((one: string) => one.toLowerCase() === event.toolName.toLowerCase());
        this.on(name, (event, context) => fits(event) && handler(event, context), priority);
      },
      registerTool: (tool: any) => {
        const made = typeof tool === "function" ? tool(this.context) : tool;
        [made ?? []].flat().forEach((one) => this.tools.set(one.name, one));
      },
      registerCommand: (command: any) => this.commands.set(command.name.toLowerCase(), command),
    };
    const get = (target: any, key: string) =>
      target[key] ??
      (String(key).startsWith("register") ? () => requireServed(surface.openclaw, key) : undefined);
    await (entry.register ?? entry.activate ?? entry).call(entry, new Proxy(api, { get }));
    return this;
  }

  fire(name: string, event: object): Promise<any[]> {
    return this.emit(name, event, this.context);
  }
}

/** The plugin's exports. The host calls only those that the manifest names. */
export function wrapOpenClaw(entry: unknown, manifest: Manifest = {}) {
  const handle =
    <Given, Result>(work: (plugin: OpenClawPlugin, given: Given) => Promise<Result>) =>
    async (scope: types.Scope, given: Given) => {
      const plugin = await new OpenClawPlugin().setUp(entry, manifest, scope);
      // In OpenClaw, one copy of a plugin serves all sessions.
      return plugin.serve("plugin", () => work(plugin, given));
    };
  const tell = (...names: string[]) =>
    handle(async (plugin) => {
      for (const name of names) {
        await plugin.fire(name, { ...plugin.context, messageCount: 0 });
      }
    });
  return {
    toolHooks: { beforeToolCall: handle(gate), afterToolCall: handle(afterCall) },
    resultHooks: { toolResultPersist: handle(changeStored) },
    promptHooks: { beforeAgentRun: handle(checkInput), beforePromptBuild: handle(changePrompt) },
    answerHooks: { beforeAgentFinalize: handle(review), messageSending: handle(checkOutgoing) },
    lifecycleHooks: {
      sessionStart: tell("session_start"),
      sessionEnd: tell("before_reset", "session_end"),
      agentEnd: handle(endTurn),
    },
    compactionHooks: {
      beforeCompaction: tell("before_compaction"),
      afterCompaction: tell("after_compaction"),
    },
    toolProvider: {
      listTools: async () => (await new OpenClawPlugin().setUp(entry, manifest)).specs(),
      callTool: handle((plugin, call: types.ToolCall) =>
        plugin.callTool(call, async () =>
          plugin.tools.get(call.name).execute(call.id, JSON.parse(call.arguments)),
        ),
      ),
    },
    commands: { runCommand: handle(runCommand) },
  };
}

async function gate(plugin: OpenClawPlugin, call: types.ToolCall) {
  const event = { toolName: call.name, toolCallId: call.id, params: JSON.parse(call.arguments) };
  const before = JSON.stringify(event.params);
  const results = await plugin.fire("before_tool_call", event);
  const blocked = results.find((result) => result.block);
  const asked = results.find((result) => result.requireApproval)?.requireApproval;
  const changes = results.findLast((result) => result.params)?.params;
  const after = JSON.stringify({ ...event.params, ...changes });
  if (blocked) {
    return { tag: "block", val: blocked.blockReason ?? "the plugin has blocked it" };
  }
  if (asked && after !== before) {
    throw new Error("a gate cannot both ask about a call and change it");
  }
  if (asked) {
    return { tag: "ask", val: [asked.title, asked.description].filter(Boolean).join(": ") };
  }
  return after === before ? { tag: "pass" } : { tag: "rewrite", val: after };
}

async function afterCall(plugin: OpenClawPlugin, { call, result, ran, durationMs }: FinishedCall) {
  await plugin.fire("after_tool_call", {
    toolName: call.name,
    toolCallId: call.id,
    // A call that has not run may have malformed arguments.
    params: ran ? JSON.parse(call.arguments) : {},
    result: { content: contentFor(result.content) },
    error: result.isError ? textOf(result.content) : undefined,
    durationMs: Number(durationMs),
  });
}

async function changeStored(plugin: OpenClawPlugin, { call, result }: AnsweredCall) {
  const names = { toolName: call.name, toolCallId: call.id };
  let message = {
    role: "toolResult",
    ...names,
    content: contentFor(result.content),
    isError: result.isError,
  };
  for (const handler of plugin.handlers("tool_result_persist")) {
    message = (await handler({ ...names, message }, plugin.context))?.message ?? message;
  }
  return partsOf(message.content);
}

async function checkInput(plugin: OpenClawPlugin, input: types.Part[]) {
  const prompt = textOf(input);
  await plugin.fire("message_received", { from: "user", content: prompt, timestamp: Date.now() });
  const results = await plugin.fire("before_agent_run", { prompt, messages: [] });
  // The `reason` is private, and any shape but a pass blocks.
  const blocked = results.find(({ outcome }) => outcome !== "pass");
  return blocked
    ? { tag: "block", val: blocked.message ?? "the plugin has blocked it" }
    : { tag: "pass" };
}

async function changePrompt(plugin: OpenClawPlugin, { input }: Prompt) {
  const results: any[] = [];
  for (const name of ["agent_turn_prepare", "before_prompt_build", "before_agent_start"]) {
    results.push(...(await plugin.fire(name, { prompt: textOf(input ?? []), messages: [] })));
  }
  const all = (key: string) => results.map((result) => result[key]).filter(Boolean);
  const joined = (key: string) => all(key).join("\n\n") || undefined;
  const lists: string[][] = all("toolsAllow");
  return {
    system: all("systemPrompt")[0],
    prependSystem: joined("prependSystemContext"),
    appendSystem: joined("appendSystemContext"),
    prependContext: joined("prependContext"),
    appendContext: joined("appendContext"),
    toolsAllow: lists[0]?.filter((name) => lists.every((list) => list.includes(name))),
  };
}

async function review(plugin: OpenClawPlugin, { text, revisions }: Draft) {
  const event = { ...plugin.context, lastAssistantMessage: text, stopHookActive: revisions > 0 };
  const results = await plugin.fire("before_agent_finalize", event);
  const reasons = results
    .filter(({ action }) => action === "revise")
    .map(({ retry, reason }) => retry?.instruction ?? reason);
  const isFinal = reasons.length === 0 || results.some(({ action }) => action === "finalize");
  return isFinal ? { tag: "pass" } : { tag: "revise", val: reasons.join("\n") };
}

async function checkOutgoing(plugin: OpenClawPlugin, { text }: Outgoing) {
  const results = await plugin.fire("message_sending", { to: "user", content: text });
  const cancelled = results.find((result) => result.cancel);
  const content = results.findLast((result) => result.content !== undefined)?.content ?? text;
  if (cancelled) {
    return { tag: "cancel", val: cancelled.cancelReason ?? "the plugin has cancelled it" };
  }
  return content === text ? { tag: "pass" } : { tag: "rewrite", val: content };
}

async function endTurn(plugin: OpenClawPlugin, { outcome, durationMs }: types.EndedTurn) {
  const [success, error] = [
    outcome.tag === "completed",
    outcome.tag === "failed" ? outcome.val.message : undefined,
  ];
  await plugin.fire("agent_end", { messages: [], success, error, durationMs: Number(durationMs) });
}

async function runCommand(plugin: OpenClawPlugin, { name, arguments: args }: types.Invocation) {
  const context = {
    ...plugin.context,
    args,
    commandBody: `/${name} ${args}`.trim(),
    isAuthorizedSender: true,
  };
  return { tag: "say", val: (await plugin.commands.get(name).handler(context))?.text ?? "Done." };
}
