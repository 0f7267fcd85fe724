// Scheduled jobs, and how their runs went.

/** @import { Usage } from "../types.js" */
import { may } from "../account.js";
import { get, path, send } from "../api.js";
import { duration, facts, moment, sentence, tokens } from "../format.js";
import { linkTo } from "../route.js";
import { sessions } from "../stream/state.js";
import { Action, Badge, Empty, Input, Table } from "../ui/controls.js";
import { ask, confirmLoss } from "../ui/dialogs.js";
import { useEvery, useList, useLoad, whenLoaded } from "../ui/loading.js";
import { Page } from "../ui/page.js";
import { html, useSignal } from "../vendor/page.js";

/**
 * @typedef {{ kind: "at" | "every" | "cron", at?: string, everyMs?: number, expr?: string, tz?: string }} Schedule
 * @typedef {{ status: string, started: string, ended: string, text?: string, error?: { message: string }, usage: Usage }} Run
 * @typedef {object} Job
 * @property {string} id
 * @property {string} name
 * @property {string} [user]
 * @property {boolean} enabled
 * @property {Schedule} schedule
 * @property {{ message: string }} payload
 * @property {{ session?: string, user?: string, chat?: { channel: string }, webhook?: string }} delivery
 * @property {string} [nextRun]
 * @property {string} [runningSince]
 * @property {Run} [lastRun]
 */

const REFRESH_MS = 3000;
const SHOWN_RUNS = 5;
const MINUTE_MS = 60_000;
const ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

/** @param {Schedule} schedule */
const inWords = ({ kind, everyMs = 0, expr, tz }) =>
  ({ at: "once", every: `every ${duration(everyMs)}`, cron: `${expr} (${tz})` })[kind];

/** As a field for a date and time has it. @param {string} at */
const onTheClock = (at) =>
  new Date(Date.parse(at) - new Date(at).getTimezoneOffset() * MINUTE_MS)
    .toISOString()
    .slice(0, 16);

/** @param {{ job?: Job }} props */
function Fields({ job }) {
  const { at, everyMs = 60 * MINUTE_MS, expr = "0 9 * * 1-5", tz = ZONE } = job?.schedule ?? {};
  const kind = useSignal(job?.schedule.kind ?? "cron");
  const choose = (/** @type {{ target: HTMLSelectElement }} */ { target }) =>
    (kind.value = /** @type {Schedule["kind"]} */ (target.value));
  return html`<${Input} label="Name" name="name" defaultValue=${job?.name} />
    <div class="field">
      <label for="task">What the agent is told</label>
      <textarea id="task" name="message" rows="3" required defaultValue=${job?.payload.message} />
    </div>
    <div class="field">
      <label for="kind">When</label>
      <select id="kind" value=${kind.value} onChange=${choose}>
        <option value="cron">At set times</option>
        <option value="every">At an interval</option>
        <option value="at">Once</option>
      </select>
    </div>
    ${kind.value === "at" && html`<${Input} label="Time" name="at" type="datetime-local" required defaultValue=${at && onTheClock(at)} />`}
    ${kind.value === "every" && html`<${Input} label="Minutes" name="minutes" type="number" min="1" step="any" required defaultValue=${everyMs / MINUTE_MS} />`}
    ${kind.value === "cron" && html`<${Input} label="Cron expression" name="expr" required defaultValue=${expr} hint="Minute, hour, day, month and weekday" /><${Input} label="Time zone" name="tz" required defaultValue=${tz} />`}
    ${
      !job &&
      may("chat") &&
      html`<div class="field">
        <label for="to">Put its answers in</label>
        <select id="to" name="to">
          <option value="">This page only</option>
          ${sessions.value?.filter((one) => !one.parent && !one.job).map(({ id, title }) => html`<option value=${id}>${title ?? id}</option>`)}
        </select>
      </div>`
    }`;
}

/** @param {FormData} form */
function read(form) {
  const { name, message, at, minutes, expr, tz, to } = Object.fromEntries(form);
  const schedule = at
    ? { at: new Date(String(at)).toISOString() }
    : minutes
      ? { everyMs: Math.round(Number(minutes) * MINUTE_MS) }
      : { expr, tz };
  return { name, schedule, payload: { message }, delivery: to ? { to } : undefined };
}

export function Cron() {
  const list = useList("/v1/cron");
  useEvery(list.reload, REFRESH_MS);
  const add = () =>
    ask({
      title: "Add a job",
      body: html`<${Fields} />`,
      verb: "Add",
      work: (form) => send("POST", "/v1/cron", read(form)).then(list.reload),
    });
  return html`<${Page} title="Schedule" buttons=${html`<${Action} work=${add}>Add a job<//>`}>
    ${whenLoaded(list, (/** @type {Job[]} */ jobs) =>
      jobs.length
        ? [
            jobs.map((job) => html`<${Card} key=${job.id} job=${job} reload=${list.reload} />`),
            list.more,
          ]
        : html`<${Empty} title="No jobs yet"
            >Add one here, or ask the agent to remind you of something.<//
          >`,
    )}
  <//>`;
}

/** @param {{ job: Job, reload: () => Promise<void> }} props */
function Card({ job, reload }) {
  const { id, name, user, enabled, delivery, nextRun, runningSince, lastRun } = job;
  const url = (rest = "") => path`/v1/cron/${id}` + rest + (user ? path`?user=${user}` : "");
  const change = (/** @type {object} */ json) => send("PATCH", url(), json).then(reload);
  const edit = () =>
    ask({
      title: "Change the job",
      body: html`<${Fields} job=${job} />`,
      verb: "Save",
      work: (form) => change(read(form)),
    });
  const remove = () =>
    confirmLoss("Remove", "this job", "It does not run again.", () =>
      send("DELETE", url()).then(reload),
    );
  const [state, tone] = runningSince
    ? ["running", "busy"]
    : enabled
      ? ["enabled", "good"]
      : ["disabled", ""];
  const to = delivery.chat?.channel ?? (delivery.webhook && "a webhook");
  return html`<article class="card stack" aria-label=${name}>
    <div class="row">
      <h2 class="grow">${name}</h2>
      ${lastRun?.error && html`<${Badge} tone="bad">failed last time<//>`}
      <${Badge} tone=${tone}>${state}<//>
    </div>
    <p class="long">${job.payload.message}</p>
    <p class="quiet">
      ${facts(inWords(job.schedule), nextRun && `next on ${moment(nextRun)}`, user && `for ${user}`, to && `to ${to}`)}
      ${delivery.session && !to && !delivery.user && html` · <a href=${linkTo("chat", delivery.session)}>its session</a>`}
    </p>
    ${lastRun && html`<${Runs} name=${name} url=${url("/runs")} latest=${lastRun.ended} />`}
    <div class="row">
      <${Action} work=${() => send("POST", url("/run")).then(reload)}>Run now<//>
      <${Action} work=${() => change({ enabled: !enabled })}>${enabled ? "Disable" : "Enable"}<//>
      <${Action} work=${edit}>Change<//>
      <${Action} tone="danger" work=${remove}>Remove<//>
    </div>
  </article>`;
}

/** @param {{ name: string, url: string, latest: string }} props */
function Runs({ name, url, latest }) {
  const runs = useLoad(
    () => get(`${url}${url.includes("?") ? "&" : "?"}limit=${SHOWN_RUNS}`),
    [latest],
  );
  const row = (/** @type {Run} */ { status, started, text, error, usage }) => ({
    key: started,
    cells: [
      moment(started),
      html`<${Badge} tone=${status === "ok" ? "good" : error ? "bad" : "warn"}>${status}<//>`,
      tokens(usage),
      html`<p class="long">${text ?? sentence(error?.message ?? "")}</p>`,
    ],
  });
  return whenLoaded(
    runs,
    (all) =>
      html`<${Table}
        name="Runs of ${name}"
        headings=${["Started", "State", "Used", "Answer"]}
        rows=${all.map(row)}
      />`,
  );
}
