// Messages in the shape of pi's packages.

import type { Message, Part } from "headstall:agent/types@1.0.0";
import { parseArguments, text } from "./calls.ts";

export function contentFor(parts: Part[]): any[] {
  return parts.flatMap((part): object[] => {
    switch (part.tag) {
      case "text":
        return [{ type: "text", text: part.val }];
      case "reasoning":
        return [{ type: "thinking", thinking: part.val }];
      case "image":
        return [{ type: "image", mimeType: part.val.mediaType, data: part.val.data.toBase64() }];
      case "tool-call":
        return [
          {
            type: "toolCall",
            id: part.val.id,
            name: part.val.name,
            arguments: parseArguments(part.val),
          },
        ];
      default:
        return [];
    }
  });
}

export function partsOf(content: string | any[] | undefined): Part[] {
  const blocks = typeof content === "string" ? [{ type: "text", text: content }] : (content ?? []);
  return blocks.flatMap((block): Part[] => {
    switch (block.type) {
      case "text":
        return [text(block.text)];
      case "toolCall":
        return [
          {
            tag: "tool-call",
            val: { id: block.id, name: block.name, arguments: JSON.stringify(block.arguments) },
          },
        ];
      case "image": {
        const val = {
          mediaType: block.mimeType,
          // It is decoded only if the host's own copy will not do.
          get data() {
            return Uint8Array.fromBase64(block.data);
          },
        };
        return [{ tag: "image", val }];
      }
      default:
        return [];
    }
  });
}

/** `reply` has the fields that an assistant's message needs beside its content. */
export function messagesFor(messages: Message[], reply: object = {}): any[] {
  const [names, timestamp] = [new Map<string, string>(), Date.now()];
  return messages.flatMap((message): object[] => {
    if (message.tag === "other") {
      return [];
    }
    if (message.tag === "tool-result") {
      const { callId: toolCallId, isError } = message.val;
      const [toolName, content] = [
        names.get(toolCallId) ?? "tool",
        contentFor(message.val.content),
      ];
      return [{ role: "toolResult", toolCallId, toolName, content, isError, timestamp }];
    }
    const content = contentFor(message.val);
    content.forEach((block) => block.type === "toolCall" && names.set(block.id, block.name));
    return [{ ...(message.tag === "assistant" && reply), role: message.tag, content, timestamp }];
  });
}

export function messagesOf(message: any): Message[] {
  const content = partsOf(message.content);
  if (message.role === "toolResult") {
    return [
      {
        tag: "tool-result",
        val: { callId: message.toolCallId, content, isError: message.isError },
      },
    ];
  }
  return message.role === "system" ? [] : [{ tag: message.role, val: content }];
}
