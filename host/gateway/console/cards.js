// What a turn is waiting to hear: an approval, or answers.

/** @import { Item } from "./dom.js" */
/** @import { Call, Field, Question } from "./types.js" */
import { path, request } from "./api.js";
import { h } from "./dom.js";
import { callArguments, when } from "./format.js";
import { action } from "./prompts.js";

/** @typedef {(reply: { decision: string } | { values: string[] }) => Promise<unknown>} Answer */

/** @param {Question} question @param {() => void} onSettled @returns {Item} */
export function card(question, onSettled) {
  const { id, kind, expires } = question;
  const url = kind === "approval" ? path`/v1/approvals/${id}` : path`/v1/questions/${id}`;
  /** @type {Answer} */
  const answer = (json) => request("POST", url, { json }).finally(onSettled);
  const make = () => {
    const title = kind === "approval" ? "Approval needed" : "The agent asks";
    return h(
      "section",
      { className: "card ask stack", ariaLabel: title },
      h("header", "row apart", h("h2", "", title), h("span", "quiet", `Expires ${when(expires)}`)),
      ...(kind === "approval"
        ? approval(question.call, question.reasons, answer)
        : [form(question.fields, answer)]),
    );
  };
  return { key: id, make };
}

/** @param {Call} call @param {string[]} reasons @param {Answer} answer */
function approval(call, reasons, answer) {
  return [
    h("p", "", "The agent wants to call ", h("code", "", call.name), "."),
    h("pre", "", callArguments(call.arguments)),
    ...reasons.map((reason) => h("p", "quiet", reason)),
    h(
      "div",
      "row",
      action("Allow once", "primary", () => answer({ decision: "allow-once" })),
      action("Allow always", "", () => answer({ decision: "allow-always" })),
      action("Deny", "danger", () => answer({ decision: "deny" })),
    ),
  ];
}

/** @param {Field[]} fields @param {Answer} answer */
function form(fields, answer) {
  const inputs = fields.map(({ secret, options }) =>
    h("input", {
      type: secret ? "password" : "text",
      required: true,
      autocomplete: "off",
      placeholder: options.length ? "Choose below, or write your own" : "",
    }),
  );
  const submit = action(
    "Answer",
    "primary",
    async () => element.reportValidity() && answer({ values: inputs.map(({ value }) => value) }),
  );
  // Enter in a field presses it.
  submit.type = "submit";
  /** @type {HTMLFormElement} */
  const element = h(
    "form",
    { className: "stack", onsubmit: (event) => event.preventDefault() },
    ...fields.flatMap(({ question, options }, index) => [
      h("label", "", question, inputs[index]),
      options.length > 0 &&
        h(
          "div",
          "row",
          ...options.map((option) =>
            h(
              "button",
              { type: "button", className: "chip", onclick: () => (inputs[index].value = option) },
              option,
            ),
          ),
        ),
    ]),
    h(
      "div",
      "row",
      submit,
      action("Skip", "", () => answer({ decision: "deny" })),
    ),
  );
  return element;
}
