// Asking before a step that matters.

/** @import { Children, Signal } from "../vendor/page.js" */
import { route } from "../route.js";
import { effect, html, signal, useLayoutEffect, useRef, useSignal } from "../vendor/page.js";
import { Action, copy, useArmed } from "./controls.js";
import { explain } from "./toasts.js";

/** So that the second half of a double click does not agree. */
const ARMING_MS = 500;

/**
 * @typedef {object} Request
 * @property {string} title
 * @property {Children} [body]
 * @property {string} [verb] Without one, the dialog can only be closed.
 * @property {string} [tone]
 * @property {(form: FormData) => Promise<unknown>} [work] If it fails, the dialog stays and says why.
 */

/** @type {Signal<Request & { settle: (hasAgreed: boolean) => void } | undefined>} */
const open = signal(undefined);

// Back and Forward close it.
effect(() => void (route.value && open.peek()?.settle(false)));

/** Resolves with whether the user agreed, once the work is done. @param {Request} request @returns {Promise<boolean>} */
export function ask(request) {
  open.peek()?.settle(false);
  return new Promise((resolve) => {
    const own = {
      ...request,
      settle: (/** @type {boolean} */ hasAgreed) => {
        if (open.peek() === own) open.value = undefined;
        resolve(hasAgreed);
      },
    };
    open.value = own;
  });
}

/** @param {string} verb @param {string} what @param {string} consequence @param {() => Promise<unknown>} work */
export const confirmLoss = (verb, what, consequence, work) =>
  ask({ title: `${verb} ${what}?`, body: html`<p>${consequence}</p>`, verb, tone: "danger", work });

/** @param {string} title @param {string} secret */
export const showOnce = (title, secret) =>
  ask({
    title,
    body: html`<p>Copy it now. It is not shown again.</p>
      <div class="row">
        <code class="grow secret">${secret}</code>
        <${Action} icon="copy" work=${() => copy(secret)}>Copy<//>
      </div>`,
  });

export const Dialogs = () => open.value && html`<${Dialog} key=${open.value} ...${open.value} />`;

/** @param {NonNullable<typeof open.value>} props */
function Dialog({ title, body, verb, tone = "primary", work, settle }) {
  const element = useRef(/** @type {HTMLDialogElement | null} */ (null));
  const [problem, isArmed] = [useSignal(""), useArmed(ARMING_MS)];
  useLayoutEffect(() => {
    const dialog = element.current;
    dialog?.showModal();
    // The start of a long text must be in view, so no button gets the focus.
    /** @type {HTMLElement | null | undefined} */
    const first =
      dialog?.querySelector("input:not([type=checkbox])") ?? dialog?.querySelector("h2");
    first?.focus();
    // Closing gives the focus back to where it was.
    return () => dialog?.close();
  }, []);
  // One who has typed into it has seen it.
  const hasTyped = useSignal(false);
  const keepFocus = (/** @type {MouseEvent} */ event) =>
    event.detail > 1 && !isArmed && event.preventDefault();
  const agree = async () => {
    try {
      await work?.(new FormData(element.current?.querySelector("form") ?? undefined));
      settle(true);
    } catch (error) {
      problem.value = explain(error);
    }
  };
  return html`<dialog
    onMouseDown=${keepFocus}
    ref=${element}
    aria-label=${title}
    onClose=${() => settle(false)}
  >
    <form onInput=${() => (hasTyped.value = true)}>
      <h2 tabindex="-1">${title}</h2>
      <div class="stack body" role="group" aria-label="Details" tabindex="0">${body}</div>
      ${problem.value && html`<p class="note bad" role="alert">${problem.value}</p>`}
      <div class="row end">
        <button type="button" onClick=${() => settle(false)}>${verb ? "Cancel" : "Close"}</button>
        ${verb && html`<${Action} submits tone=${tone} isOff=${!isArmed && !hasTyped.value} work=${agree}>${verb}<//>`}
      </div>
    </form>
  </dialog>`;
}
