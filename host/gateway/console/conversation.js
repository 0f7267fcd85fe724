// One open session: what is stored of it, and the turn that is running in it.
//
// A turn's events come by two ways: at once to its sender, and a little later to all who follow the
// session. Both have the same ids, so each event is taken from whichever brings it first.

/** @import { Question, Session, Step } from "./types.js" */
import { Refusal, events, get, hasStatus, path, request } from "./api.js";
import { report } from "./prompts.js";

const RECONNECT_MS = [500, 2000, 5000, 15_000];
/** After each of these, the history ends with a new prompt. */
export const PROMPTS = new Set(["started", "steered", "revision"]);
/** The last step of a turn, and of `/compact`. */
export const ENDS = new Set(["result", "compacted", "command", "heartbeat"]);
/** After each of these, the trajectory or the open questions have changed. */
const CHANGES = new Set(["question", "approval", "tool_result", "compaction"]);

/**
 * @typedef {object} Live
 * @property {Step[]} events With each run of text joined into one.
 * @property {number} [prompt] The id of the entry that its latest events come after.
 * @property {boolean} [hasEnded]
 */

export class Conversation {
  /** @type {Session | undefined} Absent until its first message is stored. */
  session;
  /** @type {Step[]} */
  steps = [];
  /** @type {Question[]} */
  questions = [];
  /** @type {Live | undefined} */
  live;
  /** @type {{ text: string, isTaken?: boolean, isWaiting?: boolean }[]} Sent, and not yet stored. */
  outbox = [];
  /** @type {{ text: string, answer: string, after: number }[]} The history keeps no commands. */
  commands = [];
  isLoaded = false;
  isOffline = false;

  #closed = new AbortController();
  #url;
  #onChange;
  #lastEvent = 0n;
  #isFollowing = false;
  #loading = Promise.resolve();
  #isQueued = false;
  #isHistoryStale = true;

  /** @param {string} id @param {() => void} onChange */
  constructor(id, onChange) {
    this.id = id;
    this.#url = path`/v1/sessions/${id}`;
    this.#onChange = onChange;
  }

  get isRunning() {
    return this.live?.prompt !== undefined && !this.live.hasEnded;
  }

  /** A running turn goes on without its reader. */
  close() {
    this.#closed.abort();
  }

  /** Rejects only if the gateway has not taken the message. @param {string} text @param {string} [agent] */
  async send(text, agent) {
    /** @type {Conversation["outbox"][number]} */
    const sent = { text };
    this.outbox.push(sent);
    this.#onChange();
    try {
      const options = { json: { text, agent }, signal: this.#closed.signal };
      const stream = await events("POST", `${this.#url}/messages`, options);
      const result = await this.#read(stream, sent);
      // Without a runtime, it was a command or it never started a turn.
      if (result && !result.runtime) {
        if (result.error) throw new Refusal(200, result);
        await this.load();
        this.commands.push({
          text,
          answer: result.text ?? "Stopped.",
          after: this.session?.messages.length ?? 0,
        });
      } else await this.load();
    } finally {
      this.outbox = this.outbox.filter((other) => other !== sent);
      this.#onChange();
    }
  }

  async stop() {
    const live = this.live;
    const { interrupted } = await (await request("POST", `${this.#url}/interrupt`)).json();
    // A turn whose gateway has crashed never sends a result.
    if (live && !interrupted) {
      live.hasEnded = true;
      await this.load();
    }
  }

  /** Fetches what is stored. Calls that come during a fetch share the next one. */
  load({ history = true } = {}) {
    this.#isHistoryStale ||= history;
    if (!this.#isQueued) {
      this.#isQueued = true;
      this.#loading = this.#loading.then(() => this.#fetch()).catch(report);
    }
    return this.#loading;
  }

  async #fetch() {
    const { live, outbox } = this;
    const [hadEnded, taken] = [live?.hasEnded, outbox.filter((sent) => sent.isTaken)];
    const [history, signal] = [this.#isHistoryStale, this.#closed.signal];
    this.#isQueued = this.#isHistoryStale = false;
    try {
      const [steps, questions] = await Promise.all([
        get(`${this.#url}/trajectory`, signal),
        openQuestions(signal),
      ]);
      // After the steps, so that a turn which has ended there is whole here.
      const session = history ? await get(this.#url, signal) : this.session;
      this.session = session;
      this.steps = steps;
      this.questions = questions.filter((question) => question.session === this.id);
      if (!this.#isFollowing) void this.#follow();
    } catch (error) {
      this.#isHistoryStale ||= history;
      if (!hasStatus(error, 404)) throw error;
      [this.session, this.steps, this.questions] = [undefined, [], []];
    }
    if (history) {
      // `/new` has taken away the entries that these came after.
      this.commands = this.commands.filter(
        ({ after }) => after <= (this.session?.messages.length ?? 0),
      );
      this.outbox = this.outbox.filter((sent) => !taken.includes(sent));
      if (live)
        live.prompt = this.session?.messages.findLast(({ role }) => role === "user")?.id ?? 0;
      // A turn that has ended is replayed too, to each new follower.
      const isOver = hadEnded || ENDS.has(this.steps.at(-1)?.type ?? "");
      if (isOver && live === this.live) this.live = undefined;
    }
    this.isLoaded = true;
    this.#onChange();
  }

  /**
   * @param {AsyncIterable<[bigint | undefined, Step]>} stream
   * @param {Conversation["outbox"][number]} sent
   */
  async #read(stream, sent) {
    try {
      for await (const [id, event] of stream) {
        sent.isWaiting = event.type === "waiting";
        sent.isTaken ||= event.type === "started" || event.type === "joined";
        if (event.type === "joined") void this.load();
        this.#take(id, event);
        if (event.type === "result") return event;
      }
    } catch {
      // The turn goes on, and following the session brings the rest.
    }
  }

  async #follow() {
    const { signal } = this.#closed;
    this.#isFollowing = true;
    for (let failures = 0; !signal.aborted; failures++) {
      try {
        const after = this.#lastEvent ? `?after=${this.#lastEvent}` : "";
        const stream = await events("GET", `${this.#url}/events${after}`, { signal });
        this.isOffline = false;
        if (failures) void this.load();
        failures = 0;
        for await (const [id, event] of stream) this.#take(id, event);
      } catch (error) {
        if (hasStatus(error, 401) || hasStatus(error, 403) || hasStatus(error, 404)) {
          report(error);
          break;
        }
      }
      this.isOffline = true;
      this.#onChange();
      await new Promise((resolve) =>
        setTimeout(resolve, RECONNECT_MS[failures] ?? RECONNECT_MS.at(-1)),
      );
    }
    this.#isFollowing = this.isOffline = false;
  }

  /** @param {bigint | undefined} id @param {Step} event */
  #take(id, event) {
    this.#onChange();
    if (id === undefined || id <= this.#lastEvent) return;
    this.#lastEvent = id;
    if (event.type === "started") this.live = { events: [] };
    const { live } = this;
    const last = live?.events.at(-1);
    if (last?.type === event.type && ["text", "reasoning"].includes(event.type))
      last.text += event.text;
    else live?.events.push(event);
    if (live && event.type === "result") live.hasEnded = true;
    if (PROMPTS.has(event.type) || event.type === "result") void this.load();
    else if (CHANGES.has(event.type)) void this.load({ history: !live });
  }
}

/** Those of the tenant's own sessions. @param {AbortSignal} [signal] @returns {Promise<Question[]>} */
export async function openQuestions(signal) {
  const lists = await Promise.all([get("/v1/approvals", signal), get("/v1/questions", signal)]);
  return lists.flat().filter((question) => !question.user);
}
