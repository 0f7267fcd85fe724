// Why each turn went as it did: its trajectory, step by step.

/** @import { Conversation } from "./conversation.js" */
/** @import { Item } from "./dom.js" */
/** @import { Step } from "./types.js" */
import { ENDS } from "./conversation.js";
import { badge, h } from "./dom.js";
import { duration, facts, number, sentence, tokens, when } from "./format.js";

/** @typedef {{ kind: string, name?: string, state?: string, detail?: string, ms?: number }} Row */

/** @type {Record<string, string>} */
const TONES = {
  ...Object.fromEntries(
    ["completed", "pass", "allowed", "answered"].map((state) => [state, "good"]),
  ),
  ...Object.fromEntries(["ask", "rewrite", "revise", "running"].map((state) => [state, "warn"])),
  ...Object.fromEntries(["failed", "block", "denied"].map((state) => [state, "bad"])),
};

/** Steps of other types are left out. @type {Record<string, (step: Step, turn: Step[]) => Row | false>} */
const ROWS = {
  selection: ({ runtime, models, rule }) => ({
    kind: "Runtime",
    name: runtime,
    detail: facts(models.join(", "), rule),
  }),
  model_request: ({ model, usage, error, aside, duration_ms }) => ({
    kind: "Model call",
    name: model,
    ms: duration_ms,
    state: error ? "failed" : undefined,
    detail: facts(usage && tokens(usage), aside && "not kept in the history", error?.message),
  }),
  tool_call: ({ id, name, arguments: json }, turn) => {
    const result = turn.find((step) => step.type === "tool_result" && step.call_id === id);
    return {
      kind: "Tool",
      name,
      ms: result?.duration_ms,
      state: result?.is_error ? "failed" : undefined,
      detail: json,
    };
  },
  hook: ({ plugin, hook, decision, detail }) => ({
    kind: "Hook",
    name: plugin,
    state: decision,
    detail: facts(hook, detail),
  }),
  question: ({ kind, id, fields }, turn) => {
    const reply = turn.find((step) => step.type === "answer" && step.question === id);
    return (
      kind === "input" && { kind: "Question", detail: facts(fields[0]?.question, reply?.missing) }
    );
  },
  approval: ({ approved }) => ({ kind: "Approval", state: approved ? "allowed" : "denied" }),
  compaction: ({ trigger, failure, tokens_before: before, tokens_after: after }) => ({
    kind: "Compaction",
    name: trigger,
    state: failure ? "failed" : undefined,
    detail: facts(
      before && `${number(before)} tokens before`,
      after && `${number(after)} after`,
      failure,
    ),
  }),
  context_engine: ({ plugin, stage }) => ({ kind: "Context", name: plugin, detail: stage }),
  retry: ({ attempt, delay_ms, error }) => ({
    kind: "Retry",
    name: `${attempt}`,
    ms: delay_ms,
    detail: error.message,
  }),
  fallback: ({ model, error }) => ({ kind: "Fallback", name: model, detail: error.message }),
  revision: ({ instruction }) => ({ kind: "Revision", detail: instruction }),
  steered: ({ messages }) => ({ kind: "Steered", detail: `${messages} more from the user` }),
  notice: ({ message }) => ({ kind: "Notice", detail: message }),
  truncated: () => ({ kind: "Cut short", detail: "The turn has more steps than are kept." }),
  result: ({ status, usage, error }) => ({
    kind: sentence(status ?? "ended"),
    detail: facts(usage && tokens(usage), error?.message),
  }),
};

/** What is not a turn, by the type of its last step. */
const ERRANDS = new Map([
  ["compacted", "/compact"],
  ["command", "Command"],
  ["heartbeat", "Heartbeat"],
]);

/** The latest turn first. @param {Conversation} conversation @returns {Item[]} */
export function timeline({ steps, live }) {
  return runs(steps)
    .reverse()
    .map((stored, index) => {
      const isLive = index === 0 && live?.prompt !== undefined;
      const all = isLive ? [...stored, ...unstored(live.events, stored)] : stored;
      const { type, status, error, turn } = stored[stored.length - 1];
      const errand = ERRANDS.get(type);
      const ending = errand ? (error ? "failed" : "completed") : (status ?? "unfinished");
      const state = isLive ? "running" : ending;
      const took = Date.parse(stored[stored.length - 1].at) - Date.parse(stored[0].at);
      const make = () =>
        h(
          "details",
          { className: "turn", open: index === 0 },
          h(
            "summary",
            "",
            h("strong", "", errand ?? `Turn ${turn}`),
            h("span", "gist", facts(when(stored[0].at), !isLive && duration(took))),
            badge(state, TONES[state]),
          ),
          h(
            "ol",
            "",
            ...all.map((step) =>
              row(Object.hasOwn(ROWS, step.type) && ROWS[step.type](step, all), step.type),
            ),
          ),
        );
      // The key changes as a turn stops being the latest, which folds it.
      return { key: `${stored[0].at} ${index === 0}`, version: `${all.length} ${state}`, make };
    });
}

/** The steps of an errand have the number of the turn before, and are set apart. @param {Step[]} steps */
function runs(steps) {
  let ends = 0;
  const runOf = (/** @type {Step} */ { turn, type }) => `${turn} ${ENDS.has(type) ? ends++ : ends}`;
  return [...Map.groupBy(steps, runOf).values()];
}

/**
 * Steps are stored only with the next entry, so a running turn's events are ahead of them.
 * @param {Step[]} events @param {Step[]} stored
 */
function unstored(events, stored) {
  const shared = Map.groupBy(
    stored.filter(({ decision }) => decision !== "pass"),
    ({ type }) => type,
  );
  return events.filter(({ type }) => !shared.get(type)?.pop());
}

/** @param {Row | false} row @param {string} type */
function row(row, type) {
  if (!row) return null;
  const { kind, name, state, detail, ms } = row;
  return h(
    "li",
    `step ${type}`,
    h(
      "div",
      "",
      h("strong", "", kind),
      " ",
      name && h("span", "name", name),
      " ",
      state && badge(state, TONES[state]),
      typeof ms === "number" && h("span", "took", duration(ms)),
    ),
    detail && h("p", { className: "quiet", title: detail }, detail),
  );
}
