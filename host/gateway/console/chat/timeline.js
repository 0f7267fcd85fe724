// Why each turn went as it did: its trajectory, step by step.

/** @import { Step } from "../types.js" */
/** @import { Conversation } from "./conversation.js" */
import { get, path } from "../api.js";
import { duration, facts, number, sentence, tokens, when } from "../format.js";
import { Badge } from "../ui/controls.js";
import { useLoad, whenLoaded } from "../ui/loading.js";
import { html } from "../vendor/page.js";
import { CAUSES } from "./calls.js";

/** @typedef {{ kind: string, name?: string, state?: string, detail?: string, ms?: number }} Row */

/** @type {Record<string, string[]>} */
const TONES = {
  good: ["completed", "pass", "allowed"],
  warn: ["ask", "rewrite", "revise", "stopped", "cut off", "not approved in time"],
  bad: ["failed", "block", "blocked", "denied"],
  busy: ["running"],
};

/** What is not a turn, by the type of its last step. */
const ERRANDS = new Map([
  ["compacted", "/compact"],
  ["command", "Command"],
  ["heartbeat", "Heartbeat"],
  ["cron", "Scheduled job"],
  ["generation", "Generated media"],
]);

/** Steps of other types are left out. @type {Record<string, (step: Step, turn: Step[]) => Row | false>} */
const ROWS = {
  selection: ({ runtime, models }) => ({
    kind: "Runtime",
    name: runtime,
    detail: models.join(", "),
  }),
  model_request: ({ model, usage, estimate, error, aside, duration_ms }) => {
    const wasStopped = error?.code === "cancelled";
    const spent = estimate ? `about ${tokens(estimate)}` : usage && tokens(usage);
    return {
      kind: "Model call",
      name: model,
      ms: duration_ms,
      state: wasStopped ? "stopped" : error && "failed",
      detail: facts(spent, aside && "not kept in the history", !wasStopped && error?.message),
    };
  },
  tool_call: ({ id, name, arguments: json }, turn) => {
    const result = turn.find((step) => step.type === "tool_result" && step.call_id === id);
    const state = CAUSES[result?.cause]?.[0] ?? (result?.is_error ? "failed" : undefined);
    return { kind: "Tool", name, ms: result?.duration_ms, state, detail: json };
  },
  hook: ({ plugin, hook, decision, detail }) => ({
    kind: "Hook",
    name: plugin,
    state: decision,
    detail: facts(hook, detail),
  }),
  question: ({ kind, id, fields }, turn) => {
    const reply = turn.find((step) => step.type === "answer" && step.question === id);
    if (kind === "input")
      return { kind: "Question", detail: facts(fields[0]?.question, reply?.missing) };
    const state = reply?.missing
      ? "not approved in time"
      : reply && (reply.answer === "deny" ? "denied" : "allowed");
    return { kind: "Approval", state };
  },
  compaction: ({ trigger, failure, tokens_before: before, tokens_after: after }) => ({
    kind: "Compaction",
    name: trigger,
    state: failure && "failed",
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
  result: ({ status, error }) => ({
    kind: sentence(inWords(status ?? "ended")),
    detail: error?.message,
  }),
};

/** @param {string} status */
const inWords = (status) => (status === "interrupted" ? "stopped" : status);

/** @param {string | undefined} state */
const badge = (state) =>
  state &&
  html`<${Badge} tone=${Object.keys(TONES).find((tone) => TONES[tone].includes(state))}
    >${state}<//
  >`;

/** @param {{ conversation: Conversation }} props */
export function Timeline({ conversation: { id, session, turns } }) {
  // Steps are stored together with the next entry.
  const results = turns.value.at(-1)?.events.filter(({ type }) => type === "tool_result").length;
  const loaded = useLoad(
    () => get(path`/v1/sessions/${id}/trajectory`),
    [session.value?.updated, results],
  );
  return html`<aside class="timeline" aria-label="Timeline" tabindex="0">
    ${whenLoaded(loaded, (/** @type {Step[]} */ steps) =>
      steps.length
        ? runs(steps).map((run, index) =>
            turn(run, index === 0, index === 0 && Boolean(session.value?.is_running)),
          )
        : html`<p class="quiet">The steps of each turn will be listed here.</p>`,
    )}
  </aside>`;
}

/** The latest first. The steps of an errand have the number of the turn before, and are set apart. @param {Step[]} steps */
function runs(steps) {
  let ends = 0;
  const runOf = (/** @type {Step} */ { turn, type }) =>
    `${turn} ${type === "result" || ERRANDS.has(type) ? ends++ : ends}`;
  return [...Map.groupBy(steps, runOf).values()].reverse();
}

/** @param {Step[]} steps @param {boolean} isLatest @param {boolean} mayBeRunning */
function turn(steps, isLatest, mayBeRunning) {
  const { type, status, error, turn: count, at } = steps[steps.length - 1];
  const errand = ERRANDS.get(type);
  const state = errand
    ? error
      ? "failed"
      : "completed"
    : type === "result"
      ? inWords(status)
      : mayBeRunning
        ? "running"
        : "cut off";
  const took = Date.parse(at) - Date.parse(steps[0].at);
  return html`<details key=${steps[0].at} open=${isLatest}>
    <summary>
      <strong>${errand ?? `Turn ${count}`}</strong>
      <span class="gist">${facts(when(steps[0].at), state !== "running" && duration(took))}</span
      >${badge(state)}
    </summary>
    <ol>
      ${steps.map((step) => row(Object.hasOwn(ROWS, step.type) && ROWS[step.type](step, steps)))}
    </ol>
  </details>`;
}

/** @param {Row | false} step */
const row = (step) =>
  step &&
  html`<li>
    <div class="row">
      <span class="grow"><strong>${step.kind}</strong> ${step.name} ${badge(step.state)}</span>
      ${typeof step.ms === "number" && html`<span class="quiet">${duration(step.ms)}</span>`}
    </div>
    ${step.detail && html`<p class="quiet" title=${step.detail}>${step.detail}</p>`}
  </li>`;
