// Serves an extension of pi's as a plugin.

import type { Action } from "headstall:agent/commands@1.0.0";
import type { Decision, FinishedCall } from "headstall:agent/tool-hooks@1.0.0";
import type { Prompt } from "headstall:agent/prompt-hooks@1.0.0";
import type { AnsweredCall } from "headstall:agent/result-hooks@1.0.0";
import type * as types from "headstall:agent/types@1.0.0";
import { textOf } from "../harness/conversation.ts";
import { contentFor, partsOf } from "../harness/pi-messages.ts";
import { State, settings } from "../index.ts";
import { explore, type Ask } from "./dialogs.ts";
import { Extension, inert, onlyThese, requireServed, type Handler } from "./extension.ts";
import surface from "./surface.json" with { type: "json" };
import { keepVariable } from "./variables.ts";

const { cosmetic, unserved } = surface.pi;
const NO_ANSWER: Ask = async () => undefined;

/** pi's name for the shell tool is `bash`. */
const nameFor = (tool: string) => (tool === "exec" ? "bash" : tool);

class PiExtension extends Extension {
  /** What `appendEntry` has added, which pi keeps in its session's file. */
  entries: object[] = [];
  notices: string[] = [];
  /** A message for the model, which only a command can send. */
  message?: string;
  isInCommand = false;
  session = "";

  async setUp(factory: (pi: unknown) => unknown): Promise<this> {
    const flags = new Map<string, unknown>(Object.entries(settings()));
    const listeners = new Extension();
    keepVariable("entries", () => this.entries);
    const api = {
      ...inert(cosmetic.api),
      on: (name: string, handler: Handler) => (
        requireServed(surface.pi, name),
        this.on(name, handler)
      ),
      registerTool: (tool: any) => this.tools.set(tool.name, tool),
      registerCommand: (name: string, command: object) =>
        this.commands.set(name.toLowerCase(), command),
      registerFlag: (name: string, flag: any) => flags.has(name) || flags.set(name, flag.default),
      getFlag: (name: string) => flags.get(name),
      appendEntry: (customType: string, data: unknown) =>
        this.entries.push({ type: "custom", customType, data }),
      sendUserMessage: (content: string | unknown[]) => {
        if (!this.isInCommand) {
          throw new Error("Headstall serves `pi.sendUserMessage` only in a command");
        }
        this.message = partsOf(content)
          .map((part) => textOf([part]))
          .join("\n");
      },
      events: {
        on: (name: string, listener: any) => listeners.on(name, listener),
        emit: (name: string, data: unknown) =>
          listeners.handlers(name).forEach((one) => one(data, undefined)),
      },
    };
    await factory(onlyThese("pi", api, unserved.api));
    return this;
  }

  /** Without `ask`, the extension is told that there is no user to ask. */
  context(ask?: Ask, isIdle = false) {
    const put = (question: string, options: string[] = []) =>
      (ask ?? NO_ANSWER)({ question, options });
    const same = (...given: string[]) => given.at(-1);
    const ui = {
      ...inert(cosmetic.ui),
      theme: { fg: same, bg: same, bold: same, italic: same, strikethrough: same },
      notify: (text: string) => (this.isInCommand ? this.notices.push(text) : console.info(text)),
      select: async (title: string, options: string[]) => {
        const answer = (await put(title, options))?.trim().toLowerCase();
        return options.find((option) => option.trim().toLowerCase() === answer);
      },
      confirm: async (title: string, text = "") =>
        /^y(es)?$/i.test((await put(`${title}\n${text}`.trim(), ["Yes", "No"])) ?? ""),
      input: (title: string) => put(title),
      editor: (title: string) => put(title),
    };
    const [getEntries, getSessionId] = [() => this.entries, () => this.session];
    const sessionManager = onlyThese(
      "ctx.sessionManager",
      { getEntries, getBranch: getEntries, getSessionId },
      unserved.sessionManager,
    );
    const context = {
      ui: onlyThese("ctx.ui", ui, unserved.ui),
      sessionManager,
      hasUI: Boolean(ask),
      mode: "rpc",
    };
    return onlyThese(
      "ctx",
      { ...context, isIdle: () => isIdle, waitForIdle: async () => {} },
      unserved.ctx,
    );
  }

  /** Each handler's result. */
  fire(type: string, event: object = {}, ask?: Ask): Promise<any[]> {
    return this.emit(type, Object.assign(event, { type }), this.context(ask));
  }

  /** In pi a session starts before any command, and here with its first turn. */
  async start(): Promise<void> {
    const state = new State("session");
    if (this.handlers("session_start").length > 0 && !state.get("started")) {
      await this.fire("session_start", { reason: "startup" });
      this.variables.save();
      state.set("started", true);
    }
  }
}

/** The plugin's exports. The host calls only those that the manifest names. */
export function wrapPi(factory: (pi: any) => unknown) {
  const handle =
    <Given, Result>(work: (pi: PiExtension, given: Given) => Promise<Result>) =>
    async (scope: types.Scope, given: Given) => {
      const pi = await new PiExtension().setUp(factory);
      pi.session = scope.session;
      return pi.serve("session", async () => (await pi.start(), work(pi, given)));
    };
  const tell = (type: string, event: object = {}) =>
    handle(async (pi) => void (await pi.fire(type, event)));
  return {
    toolHooks: { beforeToolCall: handle(gate), afterToolCall: handle(afterCall) },
    resultHooks: { onToolResult: handle(changeResult) },
    promptHooks: { beforeAgentRun: handle(checkInput), beforePromptBuild: handle(changePrompt) },
    lifecycleHooks: {
      sessionStart: handle(async () => {}),
      sessionEnd: tell("session_shutdown"),
      agentEnd: tell("agent_end", { messages: [] }),
    },
    compactionHooks: {
      beforeCompaction: handle(async (pi) => {
        const results = await pi.fire("session_before_compact");
        return results.some((result) => result.cancel)
          ? "the extension has cancelled it"
          : undefined;
      }),
      afterCompaction: tell("session_compact"),
    },
    toolProvider: {
      listTools: async () => (await new PiExtension().setUp(factory)).specs(),
      callTool: handle(callTool),
    },
    commands: { runCommand: handle(runCommand) },
  };
}

function eventOf(call: types.ToolCall) {
  return { toolName: nameFor(call.name), toolCallId: call.id, input: JSON.parse(call.arguments) };
}

function gate(pi: PiExtension, call: types.ToolCall) {
  return explore(pi.variables, async (ask): Promise<Decision> => {
    const event = { type: "tool_call", ...eventOf(call) };
    const before = JSON.stringify(event.input);
    for (const handler of pi.handlers("tool_call")) {
      const result = await handler(event, pi.context(ask));
      if (result?.block) {
        return { tag: "block", val: result.reason ?? "the extension has blocked it" };
      }
    }
    // A handler changes a call by changing its input in place.
    const after = JSON.stringify(event.input);
    return after === before ? { tag: "pass" } : { tag: "rewrite", val: after };
  });
}

async function afterCall(pi: PiExtension, { call, result }: FinishedCall) {
  const event = { toolName: nameFor(call.name), toolCallId: call.id, isError: result.isError };
  await pi.fire("tool_execution_end", {
    ...event,
    result: { content: contentFor(result.content) },
  });
}

async function changeResult(pi: PiExtension, { call, result }: AnsweredCall) {
  const event = {
    type: "tool_result",
    ...eventOf(call),
    content: contentFor(result.content),
    isError: result.isError,
  };
  const before = JSON.stringify(event.content);
  for (const handler of pi.handlers("tool_result")) {
    event.content = (await handler(event, pi.context()))?.content ?? event.content;
  }
  return JSON.stringify(event.content) === before ? undefined : partsOf(event.content);
}

async function checkInput(pi: PiExtension, input: types.Part[]) {
  pi.isInCommand = true;
  const results = await pi.fire("input", { text: textOf(input), source: "interactive" });
  if (results.some(({ action }) => action === "transform")) {
    throw new Error("Headstall cannot serve an `input` handler that changes the message");
  }
  const val = pi.notices.join("\n") || "the extension has handled it";
  return results.some(({ action }) => action === "handled")
    ? { tag: "block", val }
    : { tag: "pass" };
}

async function changePrompt(pi: PiExtension, { input, system, tools }: Prompt) {
  const options = {
    selectedTools: tools.map(nameFor),
    sections: {} as Record<string, string>,
    skills: [],
  };
  const event = {
    type: "before_agent_start",
    prompt: textOf(input ?? []),
    systemPrompt: system ?? "",
    systemPromptOptions: options,
  };
  const messages = [];
  for (const handler of pi.handlers("before_agent_start")) {
    const result = await handler(event, pi.context());
    event.systemPrompt = result?.systemPrompt ?? event.systemPrompt;
    messages.push(textOf(partsOf(result?.message?.content)));
  }
  await pi.fire("agent_start");
  // An addition is passed as one, so that it does not undo other plugins' changes.
  const isAdded = event.systemPrompt.startsWith(system ?? "");
  const added = [
    isAdded ? event.systemPrompt.slice(system?.length) : "",
    ...Object.values(options.sections),
  ];
  return {
    system: isAdded ? undefined : event.systemPrompt,
    appendSystem: added.join("\n\n").trim() || undefined,
    appendContext: messages.join("\n\n").trim() || undefined,
  };
}

function callTool(pi: PiExtension, call: types.ToolCall) {
  return pi.callTool(call, async (ask) => {
    const [tool, input] = [pi.tools.get(call.name), JSON.parse(call.arguments)];
    const { signal } = new AbortController();
    return tool.execute(
      call.id,
      tool.prepareArguments?.(input) ?? input,
      signal,
      () => {},
      pi.context(ask),
    );
  });
}

function runCommand(
  pi: PiExtension,
  { name, arguments: words, isRunning, extra }: types.Invocation,
) {
  pi.isInCommand = true;
  return pi.runCommand(extra, async (ask): Promise<Action> => {
    await pi.commands.get(name).handler(words, pi.context(ask, !isRunning));
    return pi.message
      ? { tag: "send", val: pi.message }
      : { tag: "say", val: pi.notices.join("\n") || "Done." };
  });
}
