// A tool call, as a person would read it.

/** @import { Call, Outcome } from "../types.js" */
/** @import { Children } from "../vendor/page.js" */
import { visible } from "../format.js";
import { questions } from "../stream/state.js";
import { Code, Diff, Patch } from "../ui/code.js";
import { Badge } from "../ui/controls.js";
import { html, useSignal } from "../vendor/page.js";
import { Pictures, textOf } from "./messages.js";

/** @type {Record<string, [words: string, tone: string]>} */
export const CAUSES = {
  blocked: ["blocked", "bad"],
  denied: ["denied", "bad"],
  unanswered: ["not approved in time", "warn"],
  stopped: ["stopped", "warn"],
};
/** The argument that says most about a call is the first of these that it has. */
const GISTS = ["command", "pattern", "query", "url", "path", "action", "text"];

/** @param {Pick<Call, "arguments">} call @returns {Record<string, any> | undefined} */
export function argumentsOf(call) {
  /** A large number must not be shown rounded. @param {string} _ @param {unknown} value @param {{ source?: string }} [context] */
  const exact = (_, value, context) =>
    typeof value === "number" && context?.source
      ? /** @type {any} */ (JSON).rawJSON(context.source)
      : value;
  try {
    const parsed = JSON.parse(call.arguments, exact);
    return call.arguments.trimStart().startsWith("{") ? parsed : undefined;
  } catch {
    return undefined;
  }
}

/** Every argument is shown, since a user approves what they see. @param {{ call: Call }} props */
export function Arguments({ call }) {
  const given = argumentsOf(call);
  if (!given) return html`<${Code} text=${call.arguments} />`;
  const blocks = Object.entries(given).map(([name, value]) => ({
    name,
    value,
    block: blockFor(call.name, name, given),
  }));
  const plain = blocks.filter(({ block }) => !block);
  const row = (/** @type {{ name: string, value: unknown }} */ { name, value }) => {
    const text = typeof value === "string" ? value : JSON.stringify(value, null, 2);
    return html`<dt>${visible(name)}</dt>
      <dd>
        ${text.includes("\n") ? html`<${Code} text=${text} language=${text === value ? "" : "json"} />` : html`<code>${visible(text) || '""'}</code>`}
      </dd>`;
  };
  return html`${plain.length > 0 && html`<dl class="arguments">${plain.map(row)}</dl>`}${blocks.map(({ block }) => block)}`;
}

/** The form of an argument that has one of its own. @param {string} tool @param {string} name @param {Record<string, any>} given @returns {Children} */
function blockFor(tool, name, given) {
  const [value, which] = [given[name], `${tool} ${name}`];
  const isEdit = (/** @type {any} */ edit) =>
    typeof edit?.oldText === "string" &&
    typeof edit.newText === "string" &&
    Object.keys(edit).length === 2;
  if (which === "edit edits" && Array.isArray(value) && value.every(isEdit))
    return value.map(
      ({ oldText, newText }) => html`<${Diff} before=${oldText} after=${newText} />`,
    );
  if (typeof value !== "string" || !value) return undefined;
  if (which === "exec command") return html`<${Code} text=${value} language="bash" />`;
  if (which === "write content")
    return html`<${Code} text=${value} language=${String(given.path).split(".").at(-1)} />`;
  if (which === "apply_patch input") return html`<${Patch} text=${value} />`;
}

/** @param {Call} call */
function gistOf(call) {
  const given = argumentsOf(call) ?? {};
  const patched = String(given.input).match(/^\*\*\* \w+ File: (.*)/m)?.[1];
  const texts = [
    ...GISTS.map((name) => given[name]),
    patched,
    given.questions?.[0]?.question,
    ...Object.values(given),
  ];
  return visible(texts.find((text) => typeof text === "string")?.slice(0, 200) ?? "");
}

/** @param {{ call: Call, outcome?: Outcome, output?: string, isOver: boolean }} props */
export function ToolCall({ call, outcome, output, isOver }) {
  const chosen = useSignal(/** @type {boolean | undefined} */ (undefined));
  const isAsking =
    !outcome && questions.value.some((one) => one.kind === "approval" && one.call.id === call.id);
  const [state, tone] = outcome
    ? (CAUSES[outcome.cause ?? ""] ?? (outcome.is_error ? ["failed", "bad"] : ["done", "good"]))
    : isAsking
      ? ["needs approval", "warn"]
      : isOver
        ? ["no result", "warn"]
        : [call.name === "ask_user" ? "asking" : "running", "busy"];
  const isEdit = ["edit", "apply_patch"].includes(call.name) && outcome?.is_error === false;
  const isOpen = chosen.value ?? (isEdit || (!outcome && Boolean(output)));
  const result = outcome ? textOf(outcome.content) : output;
  const toggle = (/** @type {Event} */ event) => {
    event.preventDefault();
    chosen.value = !isOpen;
  };
  return html`<details class="call" open=${isOpen}>
      <summary onClick=${toggle}>
        <strong>${call.name}</strong><span class="gist">${gistOf(call)}</span
        ><${Badge} tone=${tone}>${state}<//>
      </summary>
      ${
        isOpen &&
        html`<div class="stack">
          <${Arguments}
            call=${{ ...call, arguments: outcome?.rewritten_arguments ?? call.arguments }}
          />
          ${outcome?.rewritten_arguments && html`<p class="quiet">A plugin changed these arguments.</p>`}
          ${result && html`<div class="output" role="group" aria-label="Output" tabindex="0"><pre>${withoutColours(result)}</pre></div>`}
        </div>`
      }
    </details>
    ${outcome && html`<${Pictures} content=${outcome.content} />`}`;
}

/** @param {string} text */
const withoutColours = (text) => text.replace(/\p{Cc}\[[\d;?]*[A-Za-z]/gu, "");
