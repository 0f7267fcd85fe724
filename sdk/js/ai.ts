// Runs a loop on Vercel's `ai` as a harness.

import type {
  LanguageModelV4,
  LanguageModelV4CallOptions,
  LanguageModelV4Content,
  LanguageModelV4GenerateResult,
  LanguageModelV4Message,
  LanguageModelV4StreamPart,
} from "@ai-sdk/provider";
import { jsonSchema, type ModelMessage, type Tool, type ToolSet } from "ai";
import type { Turn } from "headstall:agent/turn@1.0.0";
import type { Message, Part } from "headstall:agent/types@1.0.0";
import { parseArguments, text, type Outcome } from "./harness/calls.ts";
import { textOf } from "./harness/conversation.ts";
import { harnessOf, type Run } from "./harness/run.ts";
import type { Harness } from "./index.ts";

export interface AiTurn {
  /** The turn's model. Its replies stream to the user and go in the history. */
  model: LanguageModelV4;
  /** The same model, for work that the user and the history should not get. */
  asideModel: LanguageModelV4;
  instructions: string;
  /** The session so far, which ends in the user's message. */
  messages: ModelMessage[];
  /** Headstall's tools. */
  tools: ToolSet;
  /** Puts the loop's own tools behind the user's hooks. */
  own<T extends ToolSet>(tools: T): T;
  abortSignal: AbortSignal;
  turn: Turn;
}

/** `loop` returns the turn's answer. */
export function aiHarness(loop: (turn: AiTurn) => PromiseLike<string>): Harness {
  return harnessOf(async (run) =>
    loop({
      model: modelOf(run, false),
      asideModel: modelOf(run, true),
      instructions: run.turn.systemPrompt(),
      messages: messagesFor(run.conversation.start),
      tools: hostTools(run),
      own: (tools) => ownTools(run, tools),
      abortSignal: run.signal,
      turn: run.turn,
    }),
  );
}

function modelOf(run: Run, aside: boolean): LanguageModelV4 {
  const doGenerate = (options: LanguageModelV4CallOptions) => generate(run, options, aside);
  return {
    specificationVersion: "v4",
    provider: run.models.current.provider,
    modelId: run.models.current.name,
    supportedUrls: {},
    doGenerate,
    async doStream(options) {
      const { content, warnings, usage, finishReason } = await doGenerate(options);
      const parts: LanguageModelV4StreamPart[] = [
        { type: "stream-start", warnings },
        ...content.flatMap(streamed),
        { type: "finish", usage, finishReason },
      ];
      const start = (into: ReadableStreamDefaultController) => {
        parts.forEach((part) => into.enqueue(part));
        into.close();
      };
      return { stream: new ReadableStream({ start }) };
    },
  };
}

async function generate(run: Run, options: LanguageModelV4CallOptions, aside: boolean) {
  const { prompt, toolChoice, maxOutputTokens, temperature, topP, responseFormat } = options;
  const tools = (options.tools ?? []).flatMap((tool) => {
    const isOffered =
      toolChoice?.type === "tool" ? toolChoice.toolName === tool.name : toolChoice?.type !== "none";
    return tool.type === "function" && isOffered
      ? [{ name: tool.name, description: tool.description ?? "", parameters: tool.inputSchema }]
      : [];
  });
  const system = prompt.flatMap((message) => (message.role === "system" ? [message.content] : []));
  if (responseFormat?.type === "json") {
    system.push(
      `Answer with only JSON, of this schema: ${JSON.stringify(responseFormat.schema ?? {})}`,
    );
  }
  const requireTool = toolChoice?.type === "required" || toolChoice?.type === "tool";
  const messages = prompt.flatMap(messagesOf);
  const settings = { maxOutputTokens, temperature, topP, requireTool, aside };
  const reply = await run.ask({ system: system.join("\n\n"), messages, tools, ...settings });

  const said = [
    { type: "reasoning", text: reply.reasoning },
    { type: "text", text: reply.text },
  ] as const;
  const calls = reply.calls.map((call) => {
    return {
      type: "tool-call",
      toolCallId: call.id,
      toolName: call.name,
      input: call.arguments,
    } as const;
  });
  const { input, output, cacheRead, cacheWrite } = reply.usage;
  const [total, read, written] = [input, cacheRead, cacheWrite].map(Number);
  const reasons = {
    finished: calls.length > 0 ? "tool-calls" : "stop",
    length: "length",
    refusal: "content-filter",
    other: "other",
  } as const;
  const ignored = (
    ["stopSequences", "topK", "presencePenalty", "frequencyPenalty", "seed"] as const
  ).filter((name) => options[name] !== undefined);
  return {
    content: [...said.filter((part) => part.text), ...calls],
    finishReason: { unified: reasons[reply.stop.tag], raw: undefined },
    usage: {
      inputTokens: { total, noCache: total - read - written, cacheRead: read, cacheWrite: written },
      outputTokens: { total: Number(output), text: undefined, reasoning: undefined },
    },
    warnings: ignored.map((feature) => ({ type: "unsupported", feature })),
  } satisfies LanguageModelV4GenerateResult;
}

function streamed(part: LanguageModelV4Content): LanguageModelV4StreamPart[] {
  if (part.type !== "text" && part.type !== "reasoning") {
    return [part];
  }
  const { type, text: delta } = part;
  return [
    { type: `${type}-start`, id: type },
    { type: `${type}-delta`, id: type, delta },
    { type: `${type}-end`, id: type },
  ];
}

function hostTools(run: Run): ToolSet {
  const tools = run.hostTools.map(({ name, description, parameters }): [string, Tool] => [
    name,
    {
      description,
      inputSchema: jsonSchema(parameters),
      execute: (input, { toolCallId }) => run.calls.ofHost(toolCallId, name, input),
      toModelOutput: ({ output }) => outputFor(output),
    },
  ]);
  return Object.fromEntries(tools);
}

function ownTools<T extends ToolSet>(run: Run, tools: T): T {
  const outcomes = new Map<string, Outcome>();
  const guard = (name: string, tool: any): Tool => ({
    ...tool,
    async execute(input: unknown, options: { toolCallId: string }) {
      const { toolCallId } = options;
      let output: any;
      const outcome = await run.calls.own(toolCallId, name, input, async (input) => {
        output = await tool.execute(input, options);
        // A tool that reports its progress gives its output last.
        output = output?.[Symbol.asyncIterator] ? (await Array.fromAsync(output)).at(-1) : output;
        const plain = { type: typeof output === "string" ? "text" : "json", value: output ?? null };
        return outcomeOf((await tool.toModelOutput?.({ toolCallId, input, output })) ?? plain);
      });
      if (outcome.isError) {
        throw new Error(textOf(outcome.content));
      }
      outcomes.set(toolCallId, outcome);
      return output;
    },
    toModelOutput: ({ toolCallId }: { toolCallId: string }) => outputFor(outcomes.get(toolCallId)!),
  });
  const guarded = Object.entries(tools).map(([name, tool]) => {
    run.ownTools.add(name);
    return [name, tool.execute ? guard(name, tool) : tool];
  });
  return Object.fromEntries(guarded);
}

function outputFor({ content, isError }: Outcome): any {
  if (isError || content.every((part) => part.tag === "text")) {
    return { type: isError ? "error-text" : "text", value: textOf(content) };
  }
  const value = content.map((part) =>
    part.tag === "image"
      ? { type: "file", mediaType: part.val.mediaType, data: { type: "data", data: part.val.data } }
      : { type: "text", text: textOf([part]) },
  );
  return { type: "content", value };
}

function outcomeOf(output: any): Outcome {
  const { type, value, reason } = output;
  const content =
    type === "content"
      ? value.flatMap(partOf)
      : [
          text(
            type.endsWith("json") ? JSON.stringify(value) : (value ?? reason ?? "It was denied."),
          ),
        ];
  return { content, isError: type.startsWith("error") || type === "execution-denied" };
}

function partOf(part: any): Part[] {
  if (part.type === "text") {
    return [text(part.text)];
  }
  if (part.type === "tool-call") {
    const val = { id: part.toolCallId, name: part.toolName, arguments: JSON.stringify(part.input) };
    return [{ tag: "tool-call", val }];
  }
  const data = part.data?.data ?? part.data;
  if (!part.mediaType?.startsWith("image/") || data instanceof URL) {
    return [];
  }
  const val = {
    mediaType: part.mediaType,
    // It is decoded only if the host's own copy will not do.
    get data() {
      return typeof data === "string" ? Uint8Array.fromBase64(data) : data;
    },
  };
  return [{ tag: "image", val }];
}

function messagesOf(message: LanguageModelV4Message): Message[] {
  switch (message.role) {
    case "system":
      return [];
    case "tool":
      return message.content.flatMap((part): Message[] =>
        part.type === "tool-result"
          ? [{ tag: "tool-result", val: { callId: part.toolCallId, ...outcomeOf(part.output) } }]
          : [],
      );
    default:
      return [{ tag: message.role, val: message.content.flatMap(partOf) }];
  }
}

function messagesFor(messages: Message[]): ModelMessage[] {
  const names = new Map<string, string>();
  const partFor = (part: Part): any[] => {
    switch (part.tag) {
      case "image":
        return [{ type: "file", ...part.val }];
      case "tool-call":
        names.set(part.val.id, part.val.name);
        return [
          {
            type: "tool-call",
            toolCallId: part.val.id,
            toolName: part.val.name,
            input: parseArguments(part.val),
          },
        ];
      default:
        return part.tag === "other" ? [] : [{ type: part.tag, text: part.val }];
    }
  };
  return messages.flatMap((message): ModelMessage[] => {
    if (message.tag !== "tool-result") {
      return message.tag === "other"
        ? []
        : [{ role: message.tag, content: message.val.flatMap(partFor) }];
    }
    const [toolCallId, output] = [message.val.callId, outputFor(message.val)];
    const toolName = names.get(toolCallId) ?? "tool";
    return [{ role: "tool", content: [{ type: "tool-result", toolCallId, toolName, output }] }];
  });
}
