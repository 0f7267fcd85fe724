// Telling the user of a failure, and asking before a step that matters.

/** @import { Child } from "./dom.js" */
import { hasStatus } from "./api.js";
import { byId, h } from "./dom.js";
import { sentence } from "./format.js";

/** @param {unknown} error */
export function report(error) {
  if (error instanceof DOMException && error.name === "AbortError") return;
  if (hasStatus(error, 401)) return void dispatchEvent(new Event("unauthorized"));
  byId("problem").hidden = false;
  byId("problem-text").textContent = explain(error);
}

export function dismiss() {
  byId("problem").hidden = true;
}

/** @param {unknown} error */
export const explain = (error) => sentence(error instanceof Error ? error.message : String(error));

/**
 * A button that cannot be pressed again while its work goes on, and that reports a failure.
 * @param {string} text @param {string} className @param {() => Promise<unknown>} work
 */
export function action(text, className, work) {
  const button = h("button", { type: "button", className }, text);
  button.addEventListener("click", async () => {
    if (button.ariaDisabled) return;
    button.ariaDisabled = "true";
    dismiss();
    await work().catch(report);
    button.ariaDisabled = null;
  });
  return button;
}

/**
 * @param {string} title @param {string} verb @param {"primary" | "danger"} tone
 * @param {Child[]} body
 * @returns {Promise<boolean>}
 */
export function confirm(title, verb, tone, ...body) {
  const dialog = h(
    "dialog",
    { className: "card stack", ariaLabel: title },
    h("h2", "", title),
    ...body,
    h(
      "div",
      "row end",
      h("button", { autofocus: true, onclick: () => dialog.close() }, "Cancel"),
      h("button", { className: tone, onclick: () => dialog.close("yes") }, verb),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    });
  });
}
