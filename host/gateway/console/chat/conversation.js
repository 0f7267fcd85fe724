// One open session: its stored history, and the messages that are on their way to it.
//
// A turn is shown either from its events or from the history, and never from both. It passes from the
// one to the other when the history is fetched after its end.

/** @import { Turn } from "../stream/state.js" */
/** @import { Entry, Remark, Result, Session } from "../types.js" */
/** @import { Signal } from "../vendor/page.js" */
/** @import { Draft } from "./drafts.js" */
import { Refusal, get, hasStatus, path, request } from "../api.js";
import { outage, sessions, turnsOf } from "../stream/state.js";
import { explain } from "../ui/toasts.js";
import { batch, computed, effect, signal } from "../vendor/page.js";
import { randomId } from "./drafts.js";

const RETRY_MS = 2000;

/**
 * @typedef {object} History
 * @property {Session} [session] Absent if there is no such session.
 * @property {Entry[]} entries With no gap, up to the last.
 * @property {Remark[]} remarks
 * @property {number} settled A turn that starts at or before this entry is shown from the history.
 * @typedef {{ session: Session, last_entry: number, messages: Entry[], remarks: Remark[] }} Part
 * @typedef {{ id: string, draft: Pick<Draft, "text" | "attachments">, isAccepted?: boolean }} Sent
 */

/** @type {History} */
const NONE = { entries: [], remarks: [], settled: 0 };

/** @type {Map<string, Sent["draft"]>} What each message said, which saves fetching it back. */
export const said = new Map();
/** @type {Map<string, Conversation>} */
const recent = new Map();

/** @param {Turn[]} turns */
const promptsOf = (turns) =>
  turns.flatMap(({ events }) => events.flatMap((event) => event.prompts ?? []));

/** The last few stay, so that going back to one is instant. @param {string} id */
export function conversationOf(id, isNew = false) {
  const conversation = recent.get(id) ?? new Conversation(id, isNew);
  recent.delete(id);
  recent.set(id, conversation);
  for (const old of [...recent.keys()].slice(0, -8)) recent.delete(old);
  return conversation;
}

export class Conversation {
  /** @type {Signal<History | undefined>} */
  history = signal(undefined);
  /** @type {Signal<string | undefined>} Why the history cannot be fetched. */
  problem = signal(undefined);
  /** @type {Signal<Sent[]>} */
  sent = signal([]);
  /** @type {Signal<{ key: string, after: number, text: string, result: Result }[]>} The history keeps no commands. */
  commands = signal([]);

  /** The stream's word on it, if it is among the recent ones. */
  #listed = computed(() => sessions.value?.find(({ id }) => id === this.id));
  session = computed(() => this.#listed.value ?? this.history.value?.session);
  turns = computed(() =>
    turnsOf(this.id).value.filter(({ first }) => first > (this.history.value?.settled ?? 0)),
  );
  lastEntry = computed(() => this.history.value?.entries.at(-1)?.id ?? 0);
  /** The messages that no turn has taken, from any tab. */
  waiting = computed(() => {
    for (const { message } of promptsOf(this.turns.value)) this.#taken.add(message);
    const queued = (this.session.value?.waiting ?? []).map(({ id, text }, index) => {
      if (id && text && !said.has(id)) said.set(id, { text, attachments: [] });
      const draft = said.get(id ?? "") ?? {
        text: text ?? "(A long message, or one with a picture)",
        attachments: [],
      };
      return { id: id ?? `${index}`, draft };
    });
    const unlisted = this.sent.value.filter(({ id }) => queued.every((other) => other.id !== id));
    return [...queued, ...unlisted].filter(({ id }) => !this.#taken.has(id));
  });

  #url;
  #taken = new Set();
  #loading = Promise.resolve();
  #isQueued = false;
  #isOpen = false;
  /** Messages keep their order, however long each takes to upload. */
  #sending = Promise.resolve();

  /** @param {string} id @param {boolean} isNew */
  constructor(id, isNew) {
    this.id = id;
    this.#url = path`/v1/sessions/${id}`;
    if (isNew) this.history.value = NONE;
  }

  /** Keeps it fresh until the result is called. */
  open() {
    let last = "";
    const stop = effect(() => {
      const reason = this.#reasonToLoad();
      if (reason && reason !== last) void this.load();
      last = reason || last;
    });
    // The stream says nothing of a session that is not among the recent ones.
    const check = () => void (document.hidden || this.#listed.value || this.load());
    document.addEventListener("visibilitychange", check);
    this.#isOpen = true;
    return () => {
      this.#isOpen = false;
      stop();
      document.removeEventListener("visibilitychange", check);
    };
  }

  /** Each new reason takes one request. A message of this tab's needs one, when its turn has ended. */
  #reasonToLoad() {
    const [history, listed, turns] = [this.history.value, this.#listed.value, this.turns.value];
    if (!history) return "first";
    if (!sessions.value || outage.value) return "";
    if (!listed) return history.session ? `gone since ${history.session.updated}` : "";
    const { created, updated } = history.session ?? {};
    if (listed.created !== created) return `made ${listed.created}`;
    if (!listed.is_running && listed.updated !== updated) return `ended ${listed.updated}`;
    const prompts = promptsOf(turns);
    const lacking = prompts.findLast(
      ({ entry, message }) => entry > this.lastEntry.value && !said.has(message),
    );
    const hasGap = turns.length > 0 && turns[0].first > this.lastEntry.value + 1;
    return lacking || hasGap ? `needs ${(lacking ?? prompts[0]).entry}` : "";
  }

  /** Fetches what is new. Calls that come during a fetch share the next one. */
  load() {
    if (!this.#isQueued) {
      this.#isQueued = true;
      this.#loading = this.#loading.then(() => this.#fetch());
    }
    return this.#loading;
  }

  async #fetch() {
    this.#isQueued = false;
    const [turns, accepted] = [
      turnsOf(this.id).peek(),
      this.sent.peek().filter((one) => one.isAccepted),
    ];
    let before = this.history.peek() ?? NONE;
    try {
      /** @type {Part} */
      let part = await get(`${this.#url}/conversation?after=${this.lastEntry.peek()}`);
      // `/new` has put another session under this id.
      if (before.session && before.session.created !== part.session.created) {
        [before, part] = [NONE, await get(`${this.#url}/conversation`)];
        this.commands.value = [];
      }
      const { session, last_entry, messages } = part;
      const start = messages[0]?.id ?? last_entry + 1;
      const kept = before.entries.at(-1)?.id === start - 1 ? before : NONE;
      const over = turns
        .filter(({ hasEnded }) => hasEnded || !session.is_running)
        .map(({ id }) => id);
      const hasLeft = (/** @type {Sent} */ one) =>
        accepted.includes(one) &&
        !session.is_running &&
        !session.waiting?.some(({ id }) => id === one.id);
      for (const { id } of this.sent.peek().filter(hasLeft)) this.#taken.add(id);
      batch(() => {
        this.problem.value = undefined;
        this.sent.value = this.sent.value.filter(({ id }) => !this.#taken.has(id));
        turnsOf(this.id).value = turnsOf(this.id).value.filter(({ id }) => !over.includes(id));
        this.history.value = {
          session,
          entries: [...kept.entries, ...messages],
          remarks: [...kept.remarks.filter(({ after }) => after < start - 1), ...part.remarks],
          settled: session.is_running ? before.settled : last_entry,
        };
      });
    } catch (error) {
      this.problem.value = hasStatus(error, 404) ? undefined : explain(error);
      if (hasStatus(error, 404)) this.history.value = NONE;
      else
        setTimeout(
          () => this.#isOpen && this.load(),
          Math.max(RETRY_MS, error instanceof Refusal ? error.waitMs : 0),
        );
    }
  }

  loadEarlier() {
    const done = this.#loading.then(async () => {
      const history = this.history.peek();
      const first = history?.entries[0]?.id ?? 1;
      if (!history || first === 1) return;
      /** @type {Part} */
      const { session, messages, remarks } = await get(`${this.#url}/conversation?before=${first}`);
      if (session.created !== history.session?.created) return;
      const later = history.remarks.filter(({ after }) => after >= first);
      this.history.value = {
        ...history,
        entries: [...messages, ...history.entries],
        remarks: [...remarks, ...later],
      };
    });
    this.#loading = done.catch(() => {});
    return done;
  }

  /** Rejects if the gateway has not said that it has the message. @param {Draft & { key: string }} draft */
  async send(draft) {
    const { key: id, text, attachments, agent, model, thinking } = draft;
    /** @type {Sent} */
    const sent = { id, draft };
    const last = this.lastEntry.value;
    said.set(id, draft);
    this.sent.value = [...this.sent.value.filter((other) => other.id !== id), sent];
    const post = () =>
      request("POST", `${this.#url}/messages`, {
        json: { text, attachments, agent, model, thinking },
        headers: { prefer: "respond-async", "idempotency-key": id },
      });
    // A command may wait for the running turn, and `/stop` must not wait for that.
    const posted = text.startsWith("/") ? post() : this.#sending.then(post);
    if (!text.startsWith("/"))
      this.#sending = posted.then(
        () => {},
        () => {},
      );
    try {
      const response = await posted;
      sent.isAccepted = response.status === 202;
      const result = await response.json();
      if (sent.isAccepted) return void (result.state === "waiting" || this.load());
      await this.load();
      // The history itself says what was undone.
      if (/^\/undo\b/i.test(text) && this.lastEntry.value > last) return;
      this.commands.value = [
        ...this.commands.value,
        { key: id, after: this.lastEntry.value, text, result },
      ];
    } finally {
      if (!sent.isAccepted) this.sent.value = this.sent.value.filter((other) => other !== sent);
    }
  }

  /** The key is the same in every tab, so the turn is tried once. @param {Pick<Draft, "model" | "thinking">} choices */
  retry({ model, thinking }) {
    const key = `retry-${this.session.value?.updated.replace(/\D/g, "") ?? randomId()}`;
    return this.send({
      key,
      text: "Try again, from where you stopped.",
      attachments: [],
      model,
      thinking,
    });
  }

  /** @param {string} command @returns {Promise<string>} */
  async ask(command) {
    const response = await request("POST", `${this.#url}/messages`, { json: { text: command } });
    return (await response.json()).text;
  }

  /** Stops the turn that the user sees, and no later one. */
  stop() {
    const turn = this.turns.value.at(-1);
    return request("POST", `${this.#url}/interrupt${turn ? path`?turn=${turn.id}` : ""}`);
  }
}
