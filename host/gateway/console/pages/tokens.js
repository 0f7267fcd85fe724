// The tokens that a tenant has beside its main one.

import { account, may } from "../account.js";
import { path, send } from "../api.js";
import { when } from "../format.js";
import { Action, Checkboxes, Empty, Input, Table } from "../ui/controls.js";
import { ask, confirmLoss, showOnce } from "../ui/dialogs.js";
import { useList, whenLoaded } from "../ui/loading.js";
import { Section } from "../ui/page.js";
import { html } from "../vendor/page.js";

/** @typedef {{ id: string, name?: string, scopes: string[], created: string, expires?: string }} Token */

/** @type {[string, string][]} */
const SCOPES = [
  ["chat", "sends messages and reads sessions"],
  ["approvals", "allows or denies calls"],
  ["files", "reads and changes the workspace"],
  ["usage", "reads what was spent"],
  ["cron", "schedules work for the agent"],
  ["audit", "reads the audit log and timelines"],
  ["settings", "changes the config, secrets and plugins"],
  ["webhooks", "changes webhooks"],
  ["users", "acts for any end user"],
  ["tokens", "makes and revokes tokens"],
];

/** @param {{ base: string }} props */
export function Tokens({ base }) {
  const list = useList(`${base}/tokens`);
  const add = async () => {
    let token = "";
    const scopes = SCOPES.filter(([scope]) => account.value?.isOperator || may(scope));
    const isMade = await ask({
      title: "Make a token",
      body: html`<${Input} label="Name" name="name" required placeholder="What it is for" />
        <${Checkboxes} legend="What it may do" name="scopes" choices=${scopes} chosen=${["chat"]} />
        <${Input}
          label="Days until it expires"
          name="days"
          type="number"
          min="1"
          hint="Leave this empty for one that lasts until it is revoked."
        />`,
      verb: "Make it",
      work: async (form) => {
        const ttlSeconds = Number(form.get("days")) * 86_400 || undefined;
        ({ token } = await send("POST", `${base}/tokens`, {
          name: form.get("name"),
          scopes: form.getAll("scopes"),
          ttlSeconds,
        }));
        await list.reload();
      },
    });
    if (isMade) await showOnce("Your new token", token);
  };
  const row = (/** @type {Token} */ { id, name = id, scopes, created, expires }) => {
    const work = () => send("DELETE", base + path`/tokens/${id}`).then(list.reload);
    const revoke = () =>
      confirmLoss(
        "Revoke",
        name,
        "It stops working at once, and so do the tokens that it has made.",
        work,
      );
    const button = html`<${Action}
      tone="plain"
      icon="trash"
      label="Revoke ${name}"
      work=${revoke}
    />`;
    return {
      key: id,
      cells: [
        name,
        html`<p class="long">${scopes.join(", ")}</p>`,
        when(created),
        expires ? when(expires) : "Never",
        button,
      ],
    };
  };
  return html`<${Section}
    title="Tokens"
    about="Give each program one that can do only what it needs."
    buttons=${html`<${Action} work=${add}>Make a token<//>`}
  >
    ${whenLoaded(list, (tokens) =>
      tokens.length
        ? html`<${Table}
              name="Valid tokens"
              headings=${["Name", "Scopes", "Made", "Expires", ""]}
              rows=${tokens.map(row)}
            />${list.more}`
        : html`<${Empty} title="There is only the main token"
            >Make one for your backend or a script, and keep the main one to yourself.<//
          >`,
    )}
  <//>`;
}
