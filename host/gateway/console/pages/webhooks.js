// Webhooks, and how their deliveries went.

import { get, path, send } from "../api.js";
import { moment } from "../format.js";
import { Code } from "../ui/code.js";
import { Action, Badge, Checkboxes, Empty, Input, Table } from "../ui/controls.js";
import { ask, confirmLoss, showOnce } from "../ui/dialogs.js";
import { useEvery, useList, whenLoaded } from "../ui/loading.js";
import { Section } from "../ui/page.js";
import { tell } from "../ui/toasts.js";
import { html } from "../vendor/page.js";

/**
 * @typedef {{ id: string, url: string, events: string[], enabled: boolean }} Webhook
 * @typedef {{ id: string, event: string, status: string, attempts: { at: string, status?: number, error?: string }[] }} Delivery
 */

/** @type {[string, string][]} */
const EVENTS = [
  ["turn.completed", "a turn has its answer"],
  ["turn.failed", "a turn failed"],
  ["turn.interrupted", "a turn was stopped"],
  ["approval.requested", "a call waits for approval"],
  ["question.asked", "the agent has a question"],
  ["heartbeat.notified", "a heartbeat has news"],
  ["cron.completed", "a scheduled job has an answer for webhooks"],
  ["cron.failed", "a scheduled job keeps failing"],
  ["generation.ended", "a video or other media is ready, or has failed"],
  ["cap.warning", "spending is near a cap"],
  ["cap.reached", "spending has reached a cap"],
];
/** @type {Record<string, string>} */
const TONES = { delivered: "good", pending: "warn", failed: "bad" };
const REFRESH_MS = 15_000;

/** @param {Webhook} [webhook] */
const fields = (webhook) =>
  html`<${Input}
      label="Address"
      name="url"
      type="url"
      required
      placeholder="https://"
      defaultValue=${webhook?.url}
    />
    <${Checkboxes}
      legend="Tell it when"
      name="events"
      choices=${EVENTS}
      chosen=${webhook?.events ?? EVENTS.map(([name]) => name)}
    />`;

/** @param {FormData} form */
const read = (form) => ({ url: form.get("url"), events: form.getAll("events") });

export function Webhooks() {
  const list = useList("/v1/webhooks");
  const add = async () => {
    let secret = "";
    const work = async (/** @type {FormData} */ form) => {
      ({ secret } = await send("POST", "/v1/webhooks", read(form)));
      await list.reload();
    };
    if (await ask({ title: "Add a webhook", body: fields(), verb: "Add", work }))
      await showOnce("The secret that signs its deliveries", secret);
  };
  return html`<${Section}
    title="Webhooks"
    about="Deliveries are signed as Standard Webhooks, and are tried again if they fail."
    buttons=${html`<${Action} work=${add}>Add a webhook<//>`}
  >
    ${whenLoaded(list, (/** @type {Webhook[]} */ webhooks) =>
      webhooks.length
        ? webhooks.map(
            (webhook) =>
              html`<${Card} key=${webhook.id} webhook=${webhook} reload=${list.reload} />`,
          )
        : html`<${Empty} title="No webhooks yet"
            >Add one, and your server hears when a turn ends or needs approval.<//
          >`,
    )}
  <//>`;
}

/** @param {{ webhook: Webhook, reload: () => Promise<void> }} props */
function Card({ webhook, reload }) {
  const [{ url: address, enabled, events }, url] = [webhook, path`/v1/webhooks/${webhook.id}`];
  const deliveries = useList(`${url}/deliveries?limit=10`);
  useEvery(deliveries.reload, REFRESH_MS);
  const change = (/** @type {object} */ json) => send("PATCH", url, json).then(reload);
  const edit = () =>
    ask({
      title: "Change the webhook",
      body: fields(webhook),
      verb: "Save",
      work: (form) => change(read(form)),
    });
  const remove = () =>
    confirmLoss("Remove", "this webhook", "Deliveries that wait are dropped.", () =>
      send("DELETE", url).then(reload),
    );
  const inspect = async (/** @type {Delivery} */ { id, event }) => {
    const own = url + path`/deliveries/${id}`;
    const text = JSON.stringify(JSON.parse((await get(own)).body), null, 2);
    const work = () => send("POST", `${own}/retry`).then(deliveries.reload);
    if (
      await ask({
        title: event,
        body: html`<${Code} text=${text} language="json" />`,
        verb: "Send again",
        work,
      })
    )
      tell("It will be sent again.");
  };
  const row = (/** @type {Delivery} */ delivery) => {
    const { id, event, status, attempts } = delivery;
    const last = attempts.at(-1);
    const cells = [
      html`<${Action} tone="plain name" work=${() => inspect(delivery)}>${event}<//>`,
      html`<${Badge} tone=${TONES[status]}>${status}<//>`,
      last ? moment(last.at) : "Not yet",
      html`<p class="long">${last?.error ?? last?.status}</p>`,
    ];
    return { key: id, cells };
  };
  return html`<article class="card stack" aria-label=${address}>
    <div class="row">
      <h3 class="grow">${address}</h3>
      <${Badge} tone=${enabled ? "good" : ""}>${enabled ? "enabled" : "disabled"}<//>
    </div>
    <p class="quiet">${events.join(", ")}</p>
    ${whenLoaded(deliveries, (all) =>
      all.length
        ? html`<${Table}
              name="Deliveries to ${address}"
              headings=${["Event", "State", "Last try", "Answer"]}
              rows=${all.map(row)}
            />${deliveries.more}`
        : html`<p class="quiet">Nothing has been sent to it yet.</p>`,
    )}
    <div class="row">
      <${Action} work=${() => change({ enabled: !enabled })}>${enabled ? "Disable" : "Enable"}<//>
      <${Action} work=${edit}>Change<//>
      <${Action} tone="danger" work=${remove}>Remove<//>
    </div>
  </article>`;
}
