// A tenant's end users: what each has spent, their caps, and erasing one.

import { get, path, send } from "../api.js";
import { Action, Empty, Table } from "../ui/controls.js";
import { ask, confirmLoss } from "../ui/dialogs.js";
import { useList, whenLoaded } from "../ui/loading.js";
import { Section } from "../ui/page.js";
import { tell } from "../ui/toasts.js";
import { html } from "../vendor/page.js";
import { CapInputs, Spending, readCaps } from "./limits.js";

export function Users() {
  const list = useList("/v1/users?limit=100");
  const row = (/** @type {{ id: string }} */ { id }) => {
    const url = path`/v1/users/${id}`;
    const loss = "Their sessions, files and tokens go for good. The ledger and the audit log stay.";
    const erase = () => confirmLoss("Erase", id, loss, () => send("DELETE", url).then(list.reload));
    const cells = [
      html`<${Action} tone="plain name" work=${() => showUser(id, url)}>${id}<//>`,
      html`<${Action} tone="plain" icon="trash" label="Erase ${id}" work=${erase} />`,
    ];
    return { key: id, cells };
  };
  return html`<${Section}
    title="Users"
    about="The people who use the agent through your own product."
  >
    ${whenLoaded(list, (users) =>
      users.length
        ? html`<${Table}
              name="Users with a session"
              headings=${["User", ""]}
              rows=${users.map(row)}
            />${list.more}`
        : html`<${Empty} title="No users yet"
            >Have your backend make a token with a <code>user</code>. They are listed once they have
            a session.<//
          >`,
    )}
  <//>`;
}

/** @param {string} id @param {string} url */
async function showUser(id, url) {
  const { caps, spent } = await get(url);
  const body = html`<dl class="tiles">
      <${Spending} spent=${spent} caps=${caps} />
    </dl>
    <${CapInputs} caps=${caps} />`;
  if (
    await ask({
      title: id,
      body,
      verb: "Set these caps",
      work: (form) => send("PATCH", url, { caps: readCaps(form) }),
    })
  )
    tell("Saved.");
}
