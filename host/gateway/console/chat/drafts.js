// What the user has typed and chosen for each session. It outlasts a reload and a new token.

/** @import { Signal } from "../vendor/page.js" */
import { effect, signal } from "../vendor/page.js";

/**
 * @typedef {{ name: string, data: string }} Attachment The data is a `data:` URL.
 * @typedef {object} Draft
 * @property {string} text
 * @property {Attachment[]} attachments Only in memory, since they may be large.
 * @property {string} [agent]
 * @property {string} [model]
 * @property {string} [thinking]
 * @property {string} [key] Of an attempt to send this very draft, which may have arrived.
 */

/** @type {Map<string, Signal<Draft>>} */
const drafts = new Map();

/** @param {string} session Empty for a new one. */
export function draftOf(session) {
  const known = drafts.get(session);
  if (known) return known;
  const name = `draft ${session}`;
  /** @type {Signal<Draft>} */
  const draft = signal({
    text: "",
    ...JSON.parse(sessionStorage.getItem(name) ?? "{}"),
    attachments: [],
  });
  effect(() => {
    try {
      sessionStorage.setItem(name, JSON.stringify({ ...draft.value, attachments: undefined }));
    } catch {
      // The storage is full, and the draft is still on the page.
    }
  });
  drafts.set(session, draft);
  return draft;
}

/** @param {string} session @param {Partial<Draft>} change */
export function edit(session, change) {
  const draft = draftOf(session);
  draft.value = { ...draft.peek(), key: undefined, ...change };
}

/** Puts a message that was not taken before whatever has been typed since. @param {string} session @param {Draft} sent */
export function restore(session, sent) {
  const { text, attachments } = draftOf(session).peek();
  if (!text && !attachments.length) return edit(session, sent);
  edit(session, {
    text: `${sent.text}\n\n${text}`,
    attachments: [...sent.attachments, ...attachments],
  });
}

/** @param {File} file @returns {Promise<Attachment>} */
export function readAttachment(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: file.name, data: String(reader.result) });
    reader.onerror = () =>
      reject(new Error(`${file.name} cannot be read; a folder cannot be attached`));
    reader.readAsDataURL(file);
  });
}

/** `crypto.randomUUID` is not there without HTTPS. */
export const randomId = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(8)), (byte) =>
    byte.toString(16).padStart(2, "0"),
  ).join("");
