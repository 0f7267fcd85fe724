// Secrets: a tenant's own, or those that the operator keeps for it.

import { account } from "../account.js";
import { path, send } from "../api.js";
import { when } from "../format.js";
import { Action, Empty, Input, Table } from "../ui/controls.js";
import { ask, confirmLoss } from "../ui/dialogs.js";
import { useList, whenLoaded } from "../ui/loading.js";
import { Section } from "../ui/page.js";
import { tell } from "../ui/toasts.js";
import { html } from "../vendor/page.js";

/** @param {{ base: string }} props */
export function Secrets({ base }) {
  const list = useList(`${base}/secrets`);
  const urlOf = (/** @type {unknown} */ name) => base + path`/secrets/${String(name).trim()}`;
  const store = (/** @type {string | undefined} */ name) =>
    ask({
      title: name ? `Replace ${name}` : "Add a secret",
      body: html`${!name && html`<${Input} label="Name" name="name" required placeholder="OPENAI_KEY" />`}
        <${Input}
          label="Value"
          name="value"
          type="password"
          required
          hint="It is stored encrypted, and never shown again."
        />`,
      verb: "Store",
      work: async (form) => {
        const typed = String(form.get("name")).trim();
        if (!name && list.value?.some((other) => other.name === typed))
          throw new Error(
            `there is a secret ${typed} already; replace that, or choose another name`,
          );
        await send("PUT", urlOf(name ?? typed), { value: form.get("value") });
        await list.reload();
        tell("Stored.");
      },
    });
  const row = (/** @type {{ name: string, updated: string }} */ { name, updated }) => {
    const remove = () =>
      confirmLoss("Remove", name, "What needs it stops working.", () =>
        send("DELETE", urlOf(name)).then(list.reload),
      );
    const buttons = html`<${Action}
        tone="plain"
        icon="edit"
        label="Replace ${name}"
        work=${() => store(name)}
      />
      <${Action} tone="plain" icon="trash" label="Remove ${name}" work=${remove} />`;
    return { key: name, cells: [html`<code>${name}</code>`, when(updated), buttons] };
  };
  const about = account.value?.isOperator
    ? "Your config names one as ${tenant:NAME}. The tenant cannot read or change them."
    : "Your config names one as ${NAME}.";
  return html`<${Section}
    title="Secrets"
    about=${about}
    buttons=${html`<${Action} work=${() => store(undefined)}>Add a secret<//>`}
  >
    ${whenLoaded(list, (secrets) =>
      secrets.length
        ? html`<${Table}
            name="Stored secrets"
            headings=${["Name", "Changed", ""]}
            rows=${secrets.map(row)}
          />`
        : html`<${Empty} title="No secrets yet">Add a key for a model, a plugin or a tool.<//>`,
    )}
  <//>`;
}
