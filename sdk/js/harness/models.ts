// Asks the turn's models, with retries and fallbacks.

import { stream, type Reply, type Request } from "headstall:agent/model@1.0.0";
import { sleep } from "headstall:agent/timers@1.0.0";
import type { Turn } from "headstall:agent/turn@1.0.0";
import type { Error as Payload, ModelInfo } from "headstall:agent/types@1.0.0";
import { payloadOf } from "../runtime/errors.ts";

/** The waits before each retry, as on pi. */
const DELAYS_MS = [2_000, 4_000, 8_000];
const LONGEST_DELAY_MS = 60_000;
/** Another model would not help with these. */
const FINAL_CODES = ["blocked", "cancelled", "denied", "invalid_request", "quota_exceeded"];

export type Answer = Reply & { reasoning: string };

export class Models {
  #turn: Turn;
  #left: ModelInfo[];

  constructor(turn: Turn) {
    this.#turn = turn;
    this.#left = turn.models();
  }

  get current(): ModelInfo {
    return this.#left[0];
  }

  async ask(request: Omit<Request, "model">): Promise<Answer> {
    for (let attempt = 1; ; attempt++) {
      try {
        return await this.#receive({ ...request, model: this.current.id });
      } catch (thrown) {
        const cause = payloadOf(thrown);
        const delay = cause?.retryable ? delayFor(attempt, cause) : undefined;
        if (!cause || delay === undefined) {
          throw thrown;
        }
        this.#turn.emit({ tag: "retry", val: { attempt, delayMs: delay, cause } });
        await Promise.race([sleep(delay), this.#turn.cancelled()]);
      }
    }
  }

  /** Returns false if there is no model to go on with. */
  fallBack(cause: Payload): boolean {
    if (this.#left.length === 1 || FINAL_CODES.includes(cause.code)) {
      return false;
    }
    this.#left.shift();
    this.#turn.emit({ tag: "fallback", val: { model: this.current.id, cause } });
    return true;
  }

  /**
   * The user gets each piece at once, and the loop gets the reply whole. A library spends about a
   * millisecond on each piece, and could not take back those of a request that is retried.
   */
  async #receive(request: Request): Promise<Answer> {
    using reply = stream(request) as ReturnType<typeof stream> & Disposable;
    let reasoning = "";
    for (;;) {
      const event = await reply.next();
      if (event.tag === "done") {
        return { ...event.val, reasoning };
      }
      reasoning += event.tag === "reasoning" ? event.val : "";
      if (!request.aside && event.tag !== "other") {
        this.#turn.emit(event);
      }
    }
  }
}

function delayFor(attempt: number, { retryAfterMs }: Payload): bigint | undefined {
  const delay = attempt <= DELAYS_MS.length && Number(retryAfterMs ?? DELAYS_MS[attempt - 1]);
  return delay !== false && delay <= LONGEST_DELAY_MS ? BigInt(delay) : undefined;
}
