// The audit log, the newest first.

import { account } from "../account.js";
import { download } from "../api.js";
import { facts, moment, visible } from "../format.js";
import { Action, Empty, Table } from "../ui/controls.js";
import { useList, whenLoaded } from "../ui/loading.js";
import { Page } from "../ui/page.js";
import { html } from "../vendor/page.js";

/** @typedef {{ id: string, at: string, tenant: string, action: string, detail: object }} Audited */

export function Audit() {
  const isOperator = account.value?.isOperator;
  const url = isOperator ? "/admin/audit" : "/v1/audit";
  const list = useList(
    `${url}?newest_first=true&limit=100`,
    ({ entries }) => /** @type {Audited[]} */ (entries),
  );
  const row = (/** @type {Audited} */ { id, at, tenant, action, detail }) => {
    const fields = Object.entries(detail).filter(([, value]) => value !== null);
    const words = fields.map(
      ([name, value]) => `${name}: ${typeof value === "string" ? value : JSON.stringify(value)}`,
    );
    const cells = [
      moment(at),
      ...(isOperator ? [tenant] : []),
      html`<code>${action}</code>`,
      html`<p class="quiet long">${visible(facts(...words))}</p>`,
    ];
    return { key: id, cells };
  };
  const buttons = html`<${Action} work=${() => download(url, "audit.json")}>Download<//>`;
  return html`<${Page} title="Audit log" buttons=${buttons}>
    ${whenLoaded(list, (entries) =>
      entries.length
        ? html`<${Table}
              name="Entries"
              headings=${["When", ...(isOperator ? ["Tenant"] : []), "What", "Details"]}
              rows=${entries.map(row)}
            />${list.more}`
        : html`<${Empty} title="Nothing has been logged yet"
            >Installs, approvals, blocked calls and changes to tokens or secrets will be listed
            here.<//
          >`,
    )}
  <//>`;
}
