// What a turn is waiting to hear: an approval, or answers.

/** @import { Question } from "../types.js" */
import { hasStatus, path, send } from "../api.js";
import { duration, visible, when } from "../format.js";
import { questions } from "../stream/state.js";
import { Action, useArmed } from "../ui/controls.js";
import { tell } from "../ui/toasts.js";
import { html, useEffect, useId, useSignal } from "../vendor/page.js";
import { Arguments } from "./calls.js";

/** A card may appear under a pointer that was aimed at the last one. */
const ARMING_MS = 1000;

/** @typedef {(reply: { decision: string } | { values: string[] }) => Promise<unknown>} Answer */

/** @param {{ question: Question }} props */
export function Card({ question }) {
  const { id, kind, expires } = question;
  const title = kind === "approval" ? "Approval needed" : "The agent asks";
  /** @type {Answer} */
  const answer = async (reply) => {
    await send(
      "POST",
      path`/v1/${kind === "approval" ? "approvals" : "questions"}/${id}`,
      reply,
    ).catch((error) => {
      if (!hasStatus(error, 404)) throw error;
      tell("That was answered elsewhere, or ran out of time.");
    });
    questions.value = questions.value.filter((other) => other.id !== id);
  };
  return html`<section class="card ask stack" aria-label=${title}>
    <div class="row">
      <h2 class="grow">${title}</h2>
      <span class="quiet">Waits until ${when(expires)}</span>
    </div>
    <${kind === "approval" ? Approval : Form}
      ...${question}
      answer=${answer}
      isOff=${!useArmed(ARMING_MS)}
    />
  </section>`;
}

/** @param {Question & { kind: "approval", answer: Answer, isOff: boolean }} props */
const Approval = ({ call, reasons, always_ms, answer, isOff }) =>
  html`<p>The agent wants to call <code>${visible(call.name)}</code>.</p>
    <${Arguments} call=${call} />
    ${reasons.map((reason) => html`<p class="quiet">${reason}</p>`)}
    <div class="row">
      <${Action} tone="primary" isOff=${isOff} work=${() => answer({ decision: "allow-once" })}
        >Allow once<//
      >
      <${Action} isOff=${isOff} work=${() => answer({ decision: "allow-always" })}>
        Allow this very call for ${duration(always_ms)}
      <//>
      <${Action} tone="danger" isOff=${isOff} work=${() => answer({ decision: "deny" })}>Deny<//>
    </div>`;

/** @param {Question & { kind: "input", answer: Answer, isOff: boolean }} props */
function Form({ fields, answer, isOff }) {
  const [values, id] = [useSignal(fields.map(() => "")), useId()];
  const set = (/** @type {number} */ index, /** @type {string} */ value) =>
    (values.value = values.value.with(index, value));
  useEffect(() => {
    // One who is typing a message goes on with that.
    const { activeElement: active } = document;
    if (active === document.body || (active instanceof HTMLTextAreaElement && !active.value))
      document.getElementById(`${id}-0`)?.focus();
  }, []);
  /** An input of one line would drop the line breaks of a key. @param {number} index @param {ClipboardEvent} event */
  const paste = (index, event) => {
    const text = event.clipboardData?.getData("text") ?? "";
    if (!text.trim().includes("\n")) return;
    event.preventDefault();
    set(index, text);
  };
  return html`<form class="stack">
    ${fields.map(
      ({ question, options, secret }, index) =>
        html`<div class="field">
          <label for="${id}-${index}">${question}</label>
          <input
            id="${id}-${index}"
            type=${secret ? "password" : "text"}
            required
            autocomplete="off"
            placeholder=${options.length ? "Choose below, or write your own" : ""}
            value=${values.value[index]}
            onInput=${(/** @type {{ target: HTMLInputElement }} */ { target }) => set(index, target.value)}
            onPaste=${(/** @type {ClipboardEvent} */ event) => paste(index, event)}
          />
          ${secret && html`<p class="quiet">The model gets this. It is masked in all that this session shows or stores.</p>`}
          <div class="row">
            ${options.map(
              (option) =>
                html`<button
                  type="button"
                  aria-pressed=${values.value[index] === option}
                  onClick=${() => set(index, option)}
                >
                  ${option}
                </button>`,
            )}
          </div>
        </div>`,
    )}
    <div class="row">
      <${Action}
        submits
        tone="primary"
        isOff=${isOff}
        work=${() => answer({ values: values.value })}
        >Answer<//
      >
      <${Action} isOff=${isOff} work=${() => answer({ decision: "deny" })}>Skip<//>
    </div>
  </form>`;
}
