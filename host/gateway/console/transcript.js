// What was said: the stored history, and then the running turn's events.

/** @import { Conversation } from "./conversation.js" */
/** @import { Item } from "./dom.js" */
/** @import { Call, Delivered, Entry, Part, Step } from "./types.js" */
import { download, path } from "./api.js";
import { PROMPTS } from "./conversation.js";
import { badge, h } from "./dom.js";
import { callArguments, sentence, size } from "./format.js";
import { action } from "./prompts.js";
import { prose } from "./prose.js";

/** @typedef {{ is_error: boolean, content: Part[] }} Outcome */

/** Each of these takes back the text before it. */
const VOIDING = new Set(["retry", "fallback"]);

/** @param {Conversation} conversation @returns {Item[]} */
export function transcript({ session, steps, live, outbox, commands }) {
  const all = session?.messages ?? [];
  const prompt = live?.prompt;
  const entries = prompt === undefined ? all : all.filter(({ id }) => id <= prompt);
  const outcomes = new Map(
    all.flatMap((entry) => (entry.role === "tool" ? [[entry.call_id, entry]] : [])),
  );
  const end = prompt === undefined ? Infinity : Date.parse(entries.at(-1)?.at ?? "");
  const remarks = withFilesOnce(steps).filter(
    (step) => Date.parse(step.at) <= end && remark(step, "").length,
  );
  const remarksBefore = (/** @type {number} */ time) => {
    const count = remarks.findLastIndex((step) => Date.parse(step.at) < time) + 1;
    return remarks.splice(0, count).flatMap((step) => remark(step, step.at));
  };
  const commandsAt = (/** @type {number} */ place) =>
    commands.flatMap(({ text, answer, after }, index) =>
      Math.min(after, entries.length) !== place
        ? []
        : [
            { key: `command ${index}`, make: () => said([{ type: "text", text }]) },
            { key: `answer ${index}`, make: () => h("pre", "", answer) },
          ],
    );
  return [
    ...entries.flatMap((entry, place) => [
      ...remarksBefore(Date.parse(entry.at)),
      ...commandsAt(place),
      ...stored(entry, outcomes),
    ]),
    ...remarksBefore(Infinity),
    ...commandsAt(entries.length),
    ...(live && prompt !== undefined ? running(live.events) : []),
    ...outbox.map(({ text }, index) => ({
      key: `sent ${index}`,
      version: text,
      make: () => said([{ type: "text", text }], "pending"),
    })),
  ];
}

/** A result lists all of its turn's files, and some came with a message. @param {Step[]} steps @returns {Step[]} */
function withFilesOnce(steps) {
  const seen = new Set();
  const isNew = (/** @type {Delivered} */ { id }) => !seen.has(id) && seen.add(id);
  return steps.map((step) => (step.files ? { ...step, files: step.files.filter(isNew) } : step));
}

/** @param {Entry} entry @param {Map<string, Outcome>} outcomes @returns {Item[]} */
function stored(entry, outcomes) {
  const key = `${entry.id} ${entry.at}`;
  switch (entry.role) {
    case "user":
      return [{ key, make: () => said(entry.content) }];
    case "assistant":
      return entry.content.flatMap((part, index) =>
        part.type === "tool_call"
          ? call(part, outcomes.get(part.id), "no result")
          : words(part, `${key} ${index}`),
      );
    case "compaction":
      return [{ key, make: () => compaction(entry) }];
    default:
      return [];
  }
}

/** @param {Step[]} all @returns {Item[]} */
function running(all) {
  // The history has what came before the latest prompt.
  const events = all.slice(all.findLastIndex(({ type }) => PROMPTS.has(type)) + 1);
  /** @type {Map<string, Outcome>} */
  const outcomes = new Map();
  for (const { type, call_id, is_error, text } of events) {
    if (type === "tool_result")
      outcomes.set(call_id, { is_error, content: [{ type: "text", text }] });
  }
  return events.flatMap((event, index) => {
    const key = `live ${index}`;
    switch (event.type) {
      case "text":
      case "reasoning": {
        const next = events.find(
          ({ type }, at) => at > index && (type === "tool_call" || VOIDING.has(type)),
        );
        return next && VOIDING.has(next.type)
          ? []
          : words({ type: event.type, text: event.text }, key);
      }
      case "tool_call":
        return call(/** @type {Step & Call} */ (event), outcomes.get(event.id), "pending");
      case "compaction":
        return { key, make: () => compaction(/** @type {{}} */ (event)) };
      default:
        return remark(event, key);
    }
  });
}

/** What a turn tells the user beside the model's words. @param {Step} step @param {string} key @returns {Item[]} */
function remark(step, key) {
  const item = (/** @type {() => HTMLElement} */ make) => ({ key: `${step.type} ${key}`, make });
  if (step.type === "notice") return [item(() => h("p", "note", sentence(step.message)))];
  if (step.type === "message")
    return [item(() => h("div", "reply stack", prose(step.text), files(step.files)))];
  if (step.type !== "result" || (step.status === "completed" && !step.files?.length)) return [];
  return [
    item(() =>
      h(
        "div",
        "stack",
        step.status === "failed" && h("p", "note bad", `The turn failed: ${step.error.message}`),
        step.status === "interrupted" && h("p", "note", "The turn was stopped."),
        files(step.files),
      ),
    ),
  ];
}

/** @param {Delivered[]} delivered */
function files(delivered = []) {
  const buttons = delivered.map((file) =>
    action(`Download ${file.name} (${size(file.size)})`, "file", () =>
      download(path`/v1/files/${file.id}`, file.name),
    ),
  );
  return buttons.length > 0 && h("div", "row", ...buttons);
}

/** @param {Part[]} parts @param {string} state */
const said = (parts, state = "") => h("div", `said ${state}`, ...content(parts, "p"));

/** @param {Part[]} parts @param {"p" | "pre"} tag */
function content(parts, tag) {
  return parts.map((part) => {
    if (part.type === "image")
      return h("img", { alt: "A picture", src: `data:${part.media_type};base64,${part.data}` });
    return part.type === "text" && h(tag, "", part.text);
  });
}

/** @param {Part} part @param {string} key @returns {Item[]} */
function words(part, key) {
  if (!("text" in part) || !part.text.trim()) return [];
  const { type, text } = part;
  const make = () =>
    type === "text"
      ? h("div", "reply", prose(text))
      : h("details", "fold", h("summary", "quiet", "Reasoning"), prose(text));
  return [{ key, version: text, make }];
}

/** @param {Call} call @param {Outcome | undefined} outcome @param {string} otherwise @returns {Item} */
function call({ id, name, arguments: json }, outcome, otherwise) {
  const [state, tone] = !outcome
    ? [otherwise, ""]
    : outcome.is_error
      ? ["failed", "bad"]
      : ["done", "good"];
  const make = () =>
    h(
      "details",
      "fold",
      h(
        "summary",
        "",
        h("strong", "", name),
        h("span", "gist", json.slice(0, 200)),
        badge(state, tone),
      ),
      h("pre", "", callArguments(json)),
      ...content(outcome?.content ?? [], "pre"),
    );
  return { key: `call ${id}`, version: state + outcome?.content.length, make };
}

/** @param {{ failure?: string, summary?: string }} compaction */
function compaction({ failure, summary }) {
  return h(
    "details",
    "fold",
    h(
      "summary",
      "quiet",
      failure ? "The context could not be compacted" : "The context was compacted",
    ),
    prose(failure ?? summary ?? "The runtime gave no summary."),
  );
}
