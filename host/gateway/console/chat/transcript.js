// What was said: the stored history, then the turns that are shown from their events, then what waits.
//
// A piece has the same key whether it is live or stored, so it keeps its place, its selection and
// whether it is folded when its turn ends.

/** @import { Turn } from "../stream/state.js" */
/** @import { Entry, Outcome, Part, Remark, Step, Usage } from "../types.js" */
/** @import { Children } from "../vendor/page.js" */
/** @import { Conversation, History } from "./conversation.js" */
import { dollars, duration, sentence } from "../format.js";
import { html, useMemo } from "../vendor/page.js";
import { ToolCall, argumentsOf } from "./calls.js";
import { said } from "./conversation.js";
import {
  Compaction,
  CommandAnswer,
  Ending,
  Footer,
  Note,
  Prompt,
  REVISED,
  Reasoning,
  Reply,
  UNDONE,
  contentOf,
  textOf,
} from "./messages.js";

const CHANGES_FILES = new Set(["write", "edit", "exec", "apply_patch"]);

/** Collects the pieces, and numbers the texts that follow each prompt. */
class Pieces {
  /** @type {Children[]} */
  all = [];
  #prompt = 0;
  #count = 0;

  /** @param {string} key @param {unknown} View @param {object} props */
  add(key, View, props) {
    this.all.push(html`<${View} key=${key} ...${props} />`);
  }

  /** @param {number} entry @param {Part[]} content */
  prompt(entry, content) {
    [this.#prompt, this.#count] = [entry, 0];
    this.add(`prompt ${entry}`, Prompt, { content });
  }

  /** @param {string} type @param {string} text */
  words(type, text) {
    if (text.trim())
      this.add(`words ${this.#prompt} ${this.#count++}`, type === "text" ? Reply : Reasoning, {
        text,
      });
  }
}

/** @param {{ conversation: Conversation }} props */
export function Transcript({ conversation }) {
  const { history, turns, waiting, commands, session } = conversation;
  const end = turns.value[0]?.first ?? Infinity;
  const isAtRest = end === Infinity && !session.value?.is_running && !waiting.value.length;
  // Preact skips what it is given again, so text that streams costs the same in a long session.
  const past = useMemo(
    () => (history.value ? stored(conversation, history.value, end, isAtRest) : []),
    [history.value, commands.value, end, isAtRest],
  );
  const present = new Pieces();
  for (const turn of turns.value) live(present, turn, history.value?.entries ?? []);
  for (const { key, ...command } of commands.value.filter(({ after }) => after >= end))
    present.add(key, CommandAnswer, command);
  const isQueued = turns.value.some(({ hasEnded }) => !hasEnded);
  for (const { id, draft } of waiting.value)
    present.add(`waiting ${id}`, Prompt, { content: contentOf(draft), isQueued });
  return html`<div class="transcript">${[...past, ...present.all]}</div>`;
}

/** The entries before `end`. @param {Conversation} conversation @param {History} history @param {number} end @param {boolean} isAtRest */
function stored(conversation, { entries: all, remarks }, end, isAtRest) {
  const [pieces, entries] = [new Pieces(), all.filter(({ id }) => id < end)];
  const outcomes = new Map(
    all.flatMap((entry) => (entry.role === "tool" ? [[entry.call_id, entry]] : [])),
  );
  const remarksAfter = Map.groupBy(remarks, ({ after }) => after);
  const commandsAfter = Map.groupBy(conversation.commands.value, ({ after }) => after);
  const last = entries.at(-1)?.id ?? 0;
  /** @type {(Entry & { role: "assistant" })[]} */
  let replies = [];
  const undoable = entries.findLast((entry) =>
    entry.role === "user"
      ? textOf(entry.content).startsWith(UNDONE)
      : entry.role === "assistant" &&
        entry.content.some((part) => part.type === "tool_call" && CHANGES_FILES.has(part.name)),
  );

  const finish = (/** @type {number} */ id, endsTurn = false) => {
    const isLast = id === last && isAtRest;
    for (const [index, remark] of (remarksAfter.get(id) ?? []).entries()) {
      pieces.words("text", remark.unfinished_text ?? "");
      pieces.add(`remark ${id} ${index}`, Ending, {
        remark,
        conversation: isLast && remark === remarks.at(-1) && conversation,
      });
    }
    const mayUndo = isAtRest && replies.includes(/** @type {any} */ (undoable));
    if (endsTurn && replies.length)
      pieces.add(`footer ${id}`, Footer, {
        ...summaryOf(replies),
        conversation,
        entry: id,
        mayUndo,
      });
    if (endsTurn) replies = [];
    for (const { key, ...command } of commandsAfter.get(id) ?? [])
      pieces.add(key, CommandAnswer, command);
  };
  finish((entries[0]?.id ?? 1) - 1);
  for (const [index, entry] of entries.entries()) {
    if (entry.role === "user") pieces.prompt(entry.id, entry.content);
    else if (entry.role === "compaction") pieces.add(`compaction ${entry.id}`, Compaction, entry);
    else if (entry.role === "assistant") {
      replies.push(entry);
      for (const part of entry.content) {
        if (part.type === "tool_call")
          storedCall(pieces, part, outcomes.get(part.id), !conversation.session.peek()?.is_running);
        else if (part.type !== "image") pieces.words(part.type, part.text);
      }
    }
    const next = entries[index + 1];
    finish(entry.id, next ? next.role === "user" : isAtRest || end !== Infinity);
  }
  return pieces.all;
}

/** @param {Pieces} pieces @param {Part & { type: "tool_call" }} call @param {Outcome | undefined} outcome @param {boolean} isOver */
function storedCall(pieces, call, outcome, isOver) {
  if (call.name !== "message" || outcome?.is_error !== false)
    return pieces.add(`call ${call.id}`, ToolCall, { call, outcome, isOver });
  const { text, message } = argumentsOf(call) ?? {};
  pieces.words("text", String(text ?? message ?? ""));
}

/** @param {(Entry & { role: "assistant" })[]} replies */
function summaryOf(replies) {
  const parts = replies.flatMap(({ content }) => content);
  const usages = replies.flatMap(({ usage }) => usage ?? []);
  const sum = (/** @type {keyof Usage} */ field) =>
    usages.reduce((all, usage) => all + (usage[field] ?? 0), 0);
  const cost = usages.every((usage) => usage.cost !== undefined) ? sum("cost") : undefined;
  return {
    text: parts.flatMap((part) => (part.type === "text" ? part.text : [])).at(-1),
    model: replies.findLast(({ model }) => model)?.model,
    usage: usages.length ? { input: sum("input"), output: sum("output"), cost } : undefined,
  };
}

/** @param {Pieces} pieces @param {Turn} turn @param {Entry[]} entries */
function live(pieces, { id, first, events, hasEnded }, entries) {
  const ofCall = Map.groupBy(events, ({ call_id }) => call_id);
  for (const [index, event] of events.entries()) {
    const key = `${id} ${index}`;
    for (const { entry, message } of event.prompts ?? []) {
      const [known, draft] = [entries[entry - (entries[0]?.id ?? 0)], said.get(message)];
      pieces.prompt(entry, known?.role === "user" ? known.content : draft ? contentOf(draft) : []);
    }
    if (event.type === "text" || event.type === "reasoning") pieces.words(event.type, event.text);
    else if (event.type === "message") pieces.words("text", event.text);
    else if (event.type === "compaction") pieces.add(key, Compaction, event);
    else if (event.type === "tool_call")
      liveCall(pieces, event, ofCall.get(event.id) ?? [], hasEnded);
    else if (event.type === "result") {
      /** @type {Remark} */
      const remark = { after: first, result: /** @type {any} */ (event) };
      pieces.add(key, Ending, { remark });
    } else if (noteOn(event)) pieces.add(key, Note, { text: noteOn(event) });
  }
}

/** @param {Pieces} pieces @param {Step} call @param {Step[]} events @param {boolean} isOver */
function liveCall(pieces, call, events, isOver) {
  const [result, output] = ["tool_result", "tool_output"].map((wanted) =>
    events.find(({ type }) => type === wanted),
  );
  if (call.name === "message" && result?.is_error === false) return;
  const outcome = result && { ...result, content: [{ type: "text", text: result.text }] };
  pieces.add(`call ${call.id}`, ToolCall, { call, outcome, output: output?.text, isOver });
}

/** @param {Step} event */
function noteOn({ type, message, error, delay_ms, model, spent, cap, period }) {
  if (type === "notice") return sentence(message);
  if (type === "retry")
    return `${sentence(error.message.split("; ")[0])}. Trying again in ${duration(delay_ms)}.`;
  if (type === "fallback")
    return `${sentence(error.message.split("; ")[0])}. Going on with ${model}.`;
  if (type === "revision") return REVISED;
  if (type === "cap_warning")
    return `${dollars(spent)} of the ${period}'s cap of ${dollars(cap)} is spent.`;
}
