// One turn of a loop that a library owns. The adapters only translate between it and this.

import type { Request } from "headstall:agent/model@1.0.0";
import { standingOf } from "headstall:agent/native@1.0.0";
import { list, offered } from "headstall:agent/tools@1.0.0";
import type { Turn } from "headstall:agent/turn@1.0.0";
import type { Message, Part } from "headstall:agent/types@1.0.0";
import type { Harness } from "../index.ts";
import { payloadOf } from "../runtime/errors.ts";
import { Calls, text } from "./calls.ts";
import { Compactor } from "./compaction.ts";
import { Conversation } from "./conversation.ts";
import { Models, type Answer } from "./models.ts";

export interface Spec {
  name: string;
  description: string;
  parameters: any;
}

export interface Question {
  system: string;
  messages: Message[];
  tools: Spec[];
  requireTool?: boolean;
  maxOutputTokens?: number;
  temperature?: number;
  topP?: number;
  /** Keeps the reply from the user and from the history. */
  aside?: boolean;
}

const NOTICES: Record<string, string> = {
  length: "The answer stops at the model's output limit. Raise its maxTokens for more.",
  refusal: "The provider cut the answer short on grounds of policy.",
};

export class Run {
  turn: Turn;
  models: Models;
  conversation: Conversation;
  calls: Calls;
  hostTools: Spec[];
  /** The names of the loop's own tools whose calls come to `calls.own`. */
  ownTools = new Set<string>();
  signal: AbortSignal;
  /** The last failed request. A library may keep no more of it than its message. */
  failure: unknown;
  #compactor: Compactor;
  #hasAsked = false;

  constructor(turn: Turn) {
    this.turn = turn;
    this.models = new Models(turn);
    this.conversation = new Conversation(turn);
    this.calls = new Calls(this.conversation);
    this.#compactor = new Compactor(turn, this.models);
    const specs = new Map(list().map((tool) => [tool.name, tool]));
    // The tool that searches a large catalog is on offer, and not in the list.
    this.hostTools = [...new Set([...specs.keys(), ...offered()])].map((name) => ({
      name,
      description: specs.get(name)?.description ?? "",
      parameters: JSON.parse(specs.get(name)?.parameters ?? '{"type":"object"}'),
    }));
    const stop = new AbortController();
    this.signal = stop.signal;
    turn.cancelled().then(
      () => stop.abort(),
      () => {},
    );
  }

  async ask(question: Question): Promise<Answer> {
    try {
      const answer = await this.#send(await this.#requestFor(question));
      if (!question.aside) {
        this.#keep(answer);
      }
      this.failure = undefined;
      return answer;
    } catch (thrown) {
      throw (this.failure = thrown);
    }
  }

  async #requestFor(question: Question): Promise<Omit<Request, "model">> {
    const { system, messages, tools, requireTool = false, aside = false } = question;
    for (const message of messages) {
      if (message.tag === "tool-result") {
        await this.calls.adopt(message.val);
      }
    }
    const steering = !aside && this.#hasAsked && (await this.turn.steering(false));
    if (steering) {
      await this.turn.acceptSteering();
      this.conversation.addSteering(steering);
    }
    const onOffer = new Set(offered());
    const own = tools.filter(({ name }) => this.ownTools.has(name));
    const names = tools.filter((tool) => !own.includes(tool)).map(({ name }) => name);
    const unknown = names.find((name) => this.hostTools.every((tool) => tool.name !== name));
    if (unknown) {
      throw new Error(`the tool \`${unknown}\` would skip the hooks; pass it through \`own\``);
    }
    const allowed = own.filter(({ name }) => !standingOf(name).isForbidden);
    return {
      system,
      context: this.conversation.contextFor(messages),
      tools: names.filter((name) => onOffer.has(name)),
      maxOutputTokens: question.maxOutputTokens,
      extra: JSON.stringify({
        temperature: question.temperature,
        top_p: question.topP,
        tools: allowed,
      }),
      requireTool,
      aside,
    };
  }

  async #send(request: Omit<Request, "model">): Promise<Answer> {
    // A loop that has changed its messages manages their size by itself.
    const mayCompact = request.context[0]?.tag === "conversation";
    for (let overflows = 0; ;) {
      try {
        if (mayCompact) {
          await this.#compactor.makeRoom(request);
        }
        return await this.models.ask(request);
      } catch (thrown) {
        const cause = payloadOf(thrown);
        const isTooLong = cause?.code === "context_overflow" && mayCompact && overflows++ < 3;
        if (isTooLong && (await this.#compactor.compact(request, "overflow").catch(() => false))) {
          this.turn.emit({ tag: "retry", val: { attempt: overflows, delayMs: 0n, cause } });
        } else if (!cause || !this.models.fallBack(cause)) {
          throw thrown;
        }
      }
    }
  }

  #keep({ text: said, calls, entry, stop }: Answer): void {
    const parts = [text(said), ...calls.map((val): Part => ({ tag: "tool-call", val }))];
    this.conversation.add({ tag: "assistant", val: parts }, entry);
    this.calls.expect(calls);
    this.#hasAsked = true;
    if (calls.length === 0 && NOTICES[stop.tag]) {
      this.turn.emit({ tag: "notice", val: NOTICES[stop.tag] });
    }
  }
}

/** A harness that takes any model, and whose turns `loop` answers. */
export function harnessOf(loop: (run: Run) => Promise<string>): Harness {
  return {
    contract: () => ({
      execution: { tag: "embedded" },
      loopOwner: { tag: "harness" },
      historyOwner: { tag: "host" },
      dynamicTools: true,
      dynamicToolHooks: true,
      nativeToolHooks: { tag: "gate" },
      contextEngine: (["ingest", "assemble", "after-turn", "compact"] as const).map(tagged),
      compaction: (["trigger", "outcome", "summary", "entries"] as const).map(tagged),
      unsupported: [],
    }),

    claim: () => ({ tag: "accepts" }),

    async runTurn(turn) {
      const run = new Run(turn);
      try {
        return { text: await loop(run) };
      } catch (thrown) {
        throw run.failure ?? thrown;
      }
    },

    async compact(turn, focus) {
      const context: Request["context"] = [{ tag: "conversation" }];
      const request = { context, tools: [], requireTool: false, aside: true };
      await new Compactor(turn, new Models(turn)).compact(request, "manual", focus ?? undefined);
    },
  };
}

function tagged<T>(tag: T): any {
  return { tag };
}
