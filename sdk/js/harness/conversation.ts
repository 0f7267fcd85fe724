// Relates a loop's own list of messages to the host's history.
//
// The host's copy has what a loop's cannot hold: signed reasoning, compactions and steering. So as
// long as the loop has only added to what it was given, a request names the host's conversation.

import type { Turn } from "headstall:agent/turn@1.0.0";
import type { ContextItem, Message, Part } from "headstall:agent/types@1.0.0";

const MOST_ENTRIES_OF_A_TURN = 100_000;

export class Conversation {
  /** What the loop starts from. The last is the user's. */
  start: Message[];
  /** The keys of the messages that the loop and the host both have. */
  #shared: string[];
  /** By key, the entries of this turn's replies. */
  #replies = new Map<string, bigint>();
  #steering: Message[] = [];

  constructor(turn: Turn) {
    // The turn has replies already if a hook has sent its answer back.
    const entries = turn.history(turn.firstEntry(), MOST_ENTRIES_OF_A_TURN);
    const own = entries.flatMap(({ body }) => (body.tag === "message" ? [body.val] : []));
    const answered = own.slice(0, own.findLastIndex(({ tag }) => tag !== "user") + 1);
    this.start = [...turn.past(), ...answered, { tag: "user", val: turn.input() }];
    this.#shared = this.start.map(keyOf).filter(Boolean);
  }

  add(message: Message, entry?: bigint): void {
    const key = keyOf(message);
    this.#shared.push(...(key ? [key] : []));
    if (entry) {
      this.#replies.set(key, entry);
    }
  }

  addSteering(parts: Part[]): void {
    this.#steering.push({ tag: "user", val: parts });
  }

  contextFor(messages: Message[]): ContextItem[] {
    const keyed = messages.map((message) => ({ message, key: keyOf(message) }));
    const own = keyed.filter(({ key }) => key);
    const item = ({ message, key }: (typeof own)[number]): ContextItem => {
      const entry = this.#replies.get(key);
      return entry
        ? { tag: "entries", val: { first: entry, last: entry } }
        : { tag: "message", val: message };
    };
    const start = own.slice(0, this.#shared.length).map(({ key }) => key);
    if (isSame(start, this.#shared)) {
      return [{ tag: "conversation" }, ...own.slice(start.length).map(item)];
    }
    const steering = this.#steering.map((val): ContextItem => ({ tag: "message", val }));
    return [...own.map(item), ...steering];
  }
}

export function textOf(parts: Part[]): string {
  return parts.map((part) => (part.tag === "text" ? part.val : "")).join("");
}

/** Empty for a message that a loop may drop. Each loop words a failed call in its own way. */
function keyOf(message: Message): string {
  const ofParts = (parts: Part[]) => {
    const marks = parts.map((part) => (part.tag === "tool-call" ? part.val.id : part.tag));
    return textOf(parts) + marks.filter((mark) => mark !== "text" && mark !== "reasoning");
  };
  switch (message.tag) {
    case "tool-result":
      return `r${message.val.callId} ${message.val.isError ? "" : ofParts(message.val.content)}`;
    case "other":
      return "";
    default:
      return ofParts(message.val) && message.tag + ofParts(message.val);
  }
}

/** Results that follow each other may be in any order. */
function isSame(ours: string[], theirs: string[]): boolean {
  const results = new Set(theirs.filter((key) => key.startsWith("r")));
  const fits = (key: string, at: number) =>
    key === theirs[at] || (results.has(key) && results.has(theirs[at]));
  return ours.length === theirs.length && ours.every(fits);
}
