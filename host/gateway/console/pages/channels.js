// Bots in chat apps, and the people who may talk to them.

import { get, path, send } from "../api.js";
import { sentence } from "../format.js";
import { Action, Badge, Empty, Input, Table } from "../ui/controls.js";
import { ask, confirmLoss } from "../ui/dialogs.js";
import { useEvery, useList, whenLoaded } from "../ui/loading.js";
import { Section } from "../ui/page.js";
import { html, useSignal } from "../vendor/page.js";

/**
 * @typedef {{ name: string, help: string, is_secret: boolean, is_required: boolean }} Setting
 * @typedef {{ channel: string, settings: Setting[] }} Connector
 * @typedef {{ channel: string, account: string, state: string, reason?: string, webhook_path?: string, last_ignored?: string, last_undelivered?: string }} Bot
 * @typedef {{ account: string, sender: string, name: string, code?: string, is_owner: boolean }} Person
 */

/** @type {Record<string, string>} */
const TONES = { connected: "good", connecting: "warn", retrying: "warn", stopped: "bad" };
const REFRESH_MS = 5_000;

/** @param {{ connector: Connector, isNew: boolean }} props */
const Fields = ({ connector, isNew }) =>
  connector.settings.map(
    ({ name, help, is_secret, is_required }) =>
      html`<${Input}
        key=${connector.channel + name}
        label=${name}
        name=${name}
        hint=${help}
        type=${is_secret ? "password" : "text"}
        required=${isNew && is_required}
      />`,
  );

/** @param {{ connectors: Connector[] }} props */
function NewBot({ connectors }) {
  const chosen = useSignal(connectors[0]);
  const choose = (/** @type {{ target: HTMLSelectElement }} */ { target }) =>
    (chosen.value = connectors[target.selectedIndex]);
  return html`<div class="field">
      <label for="platform">Platform</label>
      <select id="platform" name="channel" onChange=${choose}>
        ${connectors.map(({ channel }) => html`<option>${channel}</option>`)}
      </select>
    </div>
    <${Input} label="Name" name="account" required defaultValue="default" />
    <${Fields} connector=${chosen.value} isNew />`;
}

/** What is left empty stays as it is. @param {FormData} form */
const read = (form) => Object.fromEntries([...form].filter(([, value]) => String(value).trim()));

/** @param {{ channel: unknown, account: unknown }} bot */
const urlOf = ({ channel, account }) =>
  path`/v1/channels/${String(channel)}?account=${String(account)}`;

export function Channels() {
  const list = useList("/v1/channels");
  useEvery(list.reload, REFRESH_MS);
  const add = async () =>
    ask({
      title: "Add a bot",
      body: html`<${NewBot} connectors=${await get("/v1/connectors")} />`,
      verb: "Add",
      work: (form) => {
        const { channel, account, ...keys } = read(form);
        return send("PATCH", urlOf({ channel, account }), keys).then(list.reload);
      },
    });
  return html`<${Section}
    title="Channels"
    about="Bots in chat apps. A stranger who writes to one gets a code, and can talk once you approve it."
    buttons=${html`<${Action} work=${add}>Add a bot<//>`}
  >
    ${whenLoaded(list, (/** @type {Bot[]} */ bots) =>
      bots.length
        ? bots.map((bot) => html`<${Card} key=${urlOf(bot)} bot=${bot} reload=${list.reload} />`)
        : html`<${Empty} title="No bots yet">Add one, and talk to your agent in a chat app.<//>`,
    )}
  <//>`;
}

/** @param {{ bot: Bot, reload: () => Promise<void> }} props */
function Card({ bot, reload }) {
  const [name, isOff] = [`${bot.channel}/${bot.account}`, bot.state === "disabled"];
  const change = (/** @type {object} */ keys) => send("PATCH", urlOf(bot), keys).then(reload);
  const edit = async () => {
    /** @type {Connector[]} */
    const connectors = await get("/v1/connectors");
    const own = connectors.find(({ channel }) => channel === bot.channel) ?? { settings: [] };
    const body = html`<p class="quiet">What you leave empty stays as it is.</p>
      <${Fields} connector=${own} />`;
    await ask({ title: `Change ${name}`, body, verb: "Save", work: (form) => change(read(form)) });
  };
  const remove = () =>
    confirmLoss("Remove", name, "Its token is deleted, and its sessions stay.", () =>
      send("DELETE", urlOf(bot)).then(reload),
    );
  const notes = [
    bot.reason,
    bot.webhook_path && `it takes webhooks at ${location.origin}${bot.webhook_path}`,
    bot.last_ignored && `it last ignored a message ${bot.last_ignored}`,
    bot.last_undelivered &&
      `the last message that may not have arrived was ${bot.last_undelivered}`,
  ];
  return html`<article class="card stack" aria-label=${name}>
    <div class="row">
      <h3 class="grow">${name}</h3>
      <${Badge} tone=${TONES[bot.state]}>${bot.state}<//>
    </div>
    ${notes.map((note) => note && html`<p class="quiet long">${sentence(note)}</p>`)}
    <${People} bot=${bot} />
    <div class="row">
      <${Action} work=${() => change({ enabled: isOff })}>${isOff ? "Enable" : "Disable"}<//>
      <${Action} work=${edit}>Change<//>
      <${Action} tone="danger" work=${remove}>Remove<//>
    </div>
  </article>`;
}

/** @param {{ bot: Bot }} props */
function People({ bot }) {
  const url = path`/v1/channels/${bot.channel}/people`;
  const list = useList(url);
  useEvery(list.reload, REFRESH_MS);
  const row = (/** @type {Person} */ { sender, name, code, is_owner }) => {
    const approve = (/** @type {boolean} */ is_owner) => () =>
      send("POST", url, { code, is_owner }).then(list.reload);
    const remove = () => send("DELETE", url + path`/${sender}`).then(list.reload);
    const standing = code ? `waits, with the code ${code}` : is_owner ? "owner" : "paired";
    const buttons = html`${
        code &&
        html`<${Action} label="Approve ${sender}" work=${approve(false)}>Approve<//>
          <${Action} label="Approve ${sender} as an owner" work=${approve(true)}>As an owner<//>`
      } <${Action} tone="danger" label="Remove ${sender}" work=${remove}>Remove<//>`;
    return { key: sender, cells: [name, sender, standing, buttons] };
  };
  return whenLoaded(list, (/** @type {Person[]} */ all) => {
    const people = all.filter(({ account }) => account === bot.account);
    return people.length
      ? html`<${Table}
            name="People of ${bot.channel}/${bot.account}"
            headings=${["Name", "Id", "State", ""]}
            rows=${people.map(row)}
          />${list.more}`
      : html`<p class="quiet">
          Nobody is paired yet. Write to the bot, and your code shows here.
        </p>`;
  });
}
