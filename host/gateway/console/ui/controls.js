// The controls that every page uses.

/** @import { Children } from "../vendor/page.js" */
/** @import { IconName } from "./icons.js" */
import { download, objectUrl, pictureType, playableType } from "../api.js";
import { size } from "../format.js";
import { html, useEffect, useId, useRef, useSignal } from "../vendor/page.js";
import { Icon } from "./icons.js";
import { dismiss, report, tell } from "./toasts.js";

/** Longer than a double click, whose second half may land on what the first has changed. */
const REST_MS = 700;

/** False until a component has been on the page for `ms`. @param {number} ms */
export function useArmed(ms) {
  const isArmed = useSignal(false);
  useEffect(() => {
    const timer = setTimeout(() => (isArmed.value = true), ms);
    return () => clearTimeout(timer);
  }, []);
  return isArmed.value;
}

/**
 * A button that does its `work` once for a double click, and reports a failure. It is never
 * `disabled`, which would take the focus from it.
 * @param {{ work: () => unknown, tone?: string, icon?: IconName, label?: string, isOff?: boolean, submits?: boolean, children?: Children }} props
 */
export function Action({ work, tone = "", icon, label, isOff, submits, children }) {
  const [isBusy, isResting] = [useSignal(false), useSignal(false)];
  const press = async (/** @type {Event & { currentTarget: HTMLButtonElement }} */ event) => {
    event.preventDefault();
    if (isOff || isBusy.value || isResting.value) return;
    if (submits && !event.currentTarget.form?.reportValidity()) return;
    isBusy.value = isResting.value = true;
    setTimeout(() => (isResting.value = false), REST_MS);
    dismiss();
    await (async () => work())().catch(report);
    isBusy.value = false;
  };
  return html`<button
    type=${submits ? "submit" : "button"}
    class="${tone} ${isOff || isBusy.value ? "off" : ""}"
    aria-disabled=${isOff || isBusy.value || isResting.value}
    aria-label=${label}
    title=${label}
    onClick=${press}
  >
    ${icon && html`<${Icon} name=${icon} />`}${children}
  </button>`;
}

/** @param {string} text */
export async function copy(text) {
  if (!navigator.clipboard)
    throw new Error("a page can copy only over HTTPS; select the text instead");
  await navigator.clipboard.writeText(text);
  tell("Copied.");
}

/** A button that opens the file chooser. @param {{ take: (files: File[]) => unknown, tone?: string, icon?: IconName, label?: string, accept?: string, children?: Children }} props */
export function FilePicker({ take, accept, ...button }) {
  const input = useRef(/** @type {HTMLInputElement | null} */ (null));
  const choose = async (/** @type {{ currentTarget: HTMLInputElement }} */ { currentTarget }) => {
    const files = [...(currentTarget.files ?? [])];
    currentTarget.value = "";
    if (files.length) await (async () => take(files))().catch(report);
  };
  return html`<${Action} ...${button} work=${() => input.current?.click()} />
    <input ref=${input} type="file" multiple hidden accept=${accept} onChange=${choose} />`;
}

/** The handlers for an element that files can be dropped on. @param {(files: File[]) => unknown} take */
export function useDrop(take) {
  const isOver = useSignal(false);
  /** @param {boolean} stays */
  const handle = (stays) => (/** @type {DragEvent} */ event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    isOver.value = stays;
    const files = [...event.dataTransfer.files];
    if (event.type === "drop") (async () => take(files))().catch(report);
  };
  const [onDragOver, onDragLeave, onDrop] = [handle(true), handle(false), handle(false)];
  return { onDragOver, onDragLeave, onDrop, "data-dropping": isOver.value };
}

/** @param {{ tone?: string, children?: Children }} props */
export const Badge = ({ tone = "", children }) =>
  html`<span class="badge ${tone}">${children}</span>`;

/** An input with its label. @param {{ label: string, hint?: string, [attribute: string]: unknown }} props */
export function Input({ label, hint, ...attributes }) {
  const id = useId();
  return html`<div class="field">
    <label for=${id}>${label}</label>
    <input id=${id} autocomplete="off" aria-describedby=${hint && `${id}-hint`} ...${attributes} />
    ${hint && html`<p id="${id}-hint" class="quiet">${hint}</p>`}
  </div>`;
}

/** @param {{ legend: string, name: string, choices: [value: string, words: string][], chosen: string[] }} props */
export const Checkboxes = ({ legend, name, choices, chosen }) =>
  html`<fieldset>
    <legend>${legend}</legend>
    ${choices.map(
      ([value, words]) =>
        html`<label class="choice">
          <input
            type="checkbox"
            name=${name}
            value=${value}
            defaultChecked=${chosen.includes(value)}
          />
          <span><code>${value}</code> ${words}</span>
        </label>`,
    )}
  </fieldset>`;

/** A heading that ends with `#` is over numbers. @param {{ name: string, headings: string[], rows: { key: string, cells: Children[] }[] }} props */
export function Table({ name, headings, rows }) {
  const style = headings.map((heading) =>
    heading.endsWith("#") ? "number" : heading ? "" : "buttons",
  );
  const heading = (/** @type {string} */ text, /** @type {number} */ at) =>
    html`<th class=${style[at]}>
      ${text.replace("#", "") || html`<span class="unseen">Actions</span>`}
    </th>`;
  return html`<div class="table" role="group" aria-label=${name} tabindex="0">
    <table>
      <thead>
        <tr>
          ${headings.map(heading)}
        </tr>
      </thead>
      <tbody>
        ${rows.map(
          ({ key, cells }) =>
            html`<tr key=${key}>
              ${cells.map((cell, at) => html`<td class=${style[at]}>${cell}</td>`)}
            </tr>`,
        )}
      </tbody>
    </table>
  </div>`;
}

/** What an empty page says to do first. @param {{ title: string, children?: Children }} props */
export const Empty = ({ title, children }) =>
  html`<div class="empty">
    <h2>${title}</h2>
    <p class="quiet">${children}</p>
  </div>`;

/** A figure, perhaps as a share of a limit. @param {{ name: string, value: number, max?: number | null, show: (value: number) => string }} props */
export const Tile = ({ name, value, max, show }) =>
  html`<div class="card tile">
    <dt class="quiet">${name}</dt>
    <dd>
      <strong>${show(value)}</strong>
      ${
        typeof max === "number" &&
        html`<span class="quiet"> of ${show(max)}</span>
          <progress
            class=${value >= max ? "bad" : ""}
            max=${max || 1}
            value=${value}
            aria-label=${name}
          />`
      }
    </dd>
  </div>`;

/** A file to download, which is also shown if it is a picture, a sound or a video. @param {{ url: string, name: string, bytes?: number }} props */
export function Download({ url, name, bytes }) {
  const source = useSignal("");
  // A file of unknown size may be far too large to load unasked.
  const type = pictureType(name) ?? (bytes === undefined ? undefined : playableType(name));
  useEffect(() => {
    // The button below says why, if the file cannot be had.
    if (type)
      objectUrl(url, type).then(
        (made) => (source.value = made),
        () => {},
      );
    return () => URL.revokeObjectURL(source.value);
  }, [url]);
  return html`<div class="download">
    ${
      source.value &&
      (type?.startsWith("image/")
        ? html`<img src=${source.value} alt=${name} />`
        : html`<${type?.split("/")[0]} controls src=${source.value} aria-label=${name} />`)
    }
    <${Action} icon="file" label="Download ${name}" work=${() => download(url, name)}>
      ${name} ${bytes !== undefined && html`<span class="quiet">${size(bytes)}</span>`}
    <//>
  </div>`;
}
