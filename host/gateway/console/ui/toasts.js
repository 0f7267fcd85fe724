// Telling the user that something worked, or why it did not.

/** @import { Signal } from "../vendor/page.js" */
import { sentence } from "../format.js";
import { html, signal } from "../vendor/page.js";

const SHOWN_MS = 6000;

/** @type {Signal<{ text: string, isFailure: boolean } | undefined>} */
const toast = signal(undefined);

/** @param {unknown} error */
export const explain = (error) => sentence(error instanceof Error ? error.message : String(error));

/** A failure stays until it is dismissed. @param {unknown} error */
export const report = (error) => void (toast.value = { text: explain(error), isFailure: true });

/** @param {string} text */
export function tell(text) {
  const own = (toast.value = { text, isFailure: false });
  setTimeout(() => toast.value === own && dismiss(), SHOWN_MS);
}

export const dismiss = () => void (toast.value = undefined);

export function Toasts() {
  const { text, isFailure } = toast.value ?? {};
  return html`<div class="toasts">
    <div role="status">${text && !isFailure && html`<p class="toast">${text}</p>`}</div>
    ${
      isFailure &&
      html`<div class="toast bad" role="alert">
        <p class="grow">${text}</p>
        <button onClick=${dismiss}>Dismiss</button>
      </div>`
    }
  </div>`;
}
