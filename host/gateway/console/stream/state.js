// What the stream of events has told this tab.

/** @import { Question, Session, Step } from "../types.js" */
/** @import { Signal } from "../vendor/page.js" */
import { expire, token } from "../account.js";
import { route } from "../route.js";
import { batch, effect, signal } from "../vendor/page.js";

/**
 * @typedef {object} Turn
 * @property {string} id
 * @property {number} first The id of its first entry.
 * @property {number} lastEvent
 * @property {Step[]} events With each run of text joined into one.
 * @property {boolean} hasEnded
 */

/** @type {Signal<Session[] | undefined>} The most recently used. */
export const sessions = signal(undefined);
/** @type {Signal<Question[]>} */
export const questions = signal([]);
/** @type {Signal<string | undefined>} Why the stream is not there. */
export const outage = signal(undefined);
/** @type {Signal<string[]>} The sessions whose turn ended while another page was open. */
export const unread = signal([]);

/** @type {Map<string, Signal<Turn[]>>} */
const turns = new Map();

/** The session's turns that are shown from their events, and not yet from its history. @param {string} session */
export function turnsOf(session) {
  const own = turns.get(session) ?? signal([]);
  turns.set(session, own);
  return own;
}

export function connect() {
  const port = startWorker();
  port.onmessage = ({ data }) => batch(() => take(data));
  port.postMessage(token());
  addEventListener("pagehide", () => port.postMessage(null));
  addEventListener("pageshow", ({ persisted }) => persisted && port.postMessage(token()));
  effect(() => {
    const { item } = route.value;
    unread.value = unread.peek().filter((session) => session !== item);
  });
}

/** @returns {Pick<MessagePort, "postMessage" | "onmessage">} */
function startWorker() {
  const file = "/console/stream/worker.js";
  const { trustedTypes } = /** @type {any} */ (window);
  const policy = trustedTypes?.createPolicy("worker", { createScriptURL: () => file });
  const url = policy?.createScriptURL(file) ?? file;
  // Some phones' browsers have no shared workers.
  return "SharedWorker" in window
    ? new SharedWorker(url, { type: "module" }).port
    : /** @type {any} */ (new Worker(url, { type: "module" }));
}

/** @param {Step} update */
function take(update) {
  outage.value = undefined;
  if (update.type === "sessions") sessions.value = update.sessions;
  else if (update.type === "questions") questions.value = update.questions;
  else if (update.type === "event") add(update.session, update.id, update.event);
  else if (update.status === 401) expire();
  else if (update.type === "lost") outage.value = update.reason ?? "the gateway cannot be reached";
}

/** An event may come again, when the stream resumes or another tab joins. @param {string} session @param {number} id @param {Step} event */
function add(session, id, event) {
  const own = turnsOf(session);
  const last = own.value.at(-1);
  if (event.type === "started") {
    if (own.value.some((turn) => turn.id === event.turn_id)) return;
    const first = event.prompts?.[0]?.entry ?? 0;
    const turn = { id: event.turn_id, first, lastEvent: id, events: [event], hasEnded: false };
    own.value = [...own.value.filter(({ hasEnded }) => hasEnded), turn];
  } else if (last && !last.hasEnded && id > last.lastEvent) {
    const hasEnded = event.type === "result";
    const turn = { ...last, lastEvent: id, events: withEvent(last.events, event), hasEnded };
    const isOpen = route.value.page === "chat" && route.value.item === session;
    own.value = hasEnded && !isOpen ? [] : own.value.with(-1, turn);
    if (hasEnded && !isOpen) unread.value = [...new Set(unread.value).add(session)];
  }
}

/** @param {Step[]} events @param {Step} event */
function withEvent(events, event) {
  const last = events[events.length - 1];
  const isText = (/** @type {Step} */ { type }) => type === "text" || type === "reasoning";
  if (isText(event) && last.type === event.type)
    return events.with(-1, { ...last, text: last.text + event.text });
  if (event.type === "tool_output") {
    const isOlder = (/** @type {Step} */ one) =>
      one.type === event.type && one.call_id === event.call_id;
    return [...events.filter((one) => !isOlder(one)), event];
  }
  if (event.type === "retry" || event.type === "fallback") {
    const start = events.findLastIndex((one) => !isText(one) && one.type !== "notice") + 1;
    return [...events.filter((one, index) => index < start || !isText(one)), event];
  }
  return event.type === "harness" ? events : [...events, event];
}
