// The operator's list of tenants.

/** @import { Tenant as TenantInfo, Total } from "../types.js" */
import { get, send } from "../api.js";
import { compact, dollars, when } from "../format.js";
import { linkTo, route } from "../route.js";
import { Action, Empty, Input, Table } from "../ui/controls.js";
import { ask, showOnce } from "../ui/dialogs.js";
import { useList, useLoad, whenLoaded } from "../ui/loading.js";
import { Page } from "../ui/page.js";
import { html } from "../vendor/page.js";
import { State, Tenant, costOf, thisMonth } from "./tenant.js";

export function Tenants() {
  const id = route.value.page === "tenants" && route.value.item;
  return id ? html`<${Tenant} key=${id} id=${id} />` : html`<${List} />`;
}

function List() {
  const list = useList("/admin/tenants?limit=200");
  /** @type {{ value?: { totals: Total[] } }} */
  const { value: usage } = useLoad(() => get(thisMonth()), []);
  const totalsOf = Map.groupBy(usage?.totals ?? [], ({ tenant }) => tenant);
  const add = async () => {
    let token = "";
    const isAdded = await ask({
      title: "Add a tenant",
      body: html`<${Input} label="Name" name="id" required hint="Letters, digits and _ - . @" />`,
      verb: "Add",
      work: async (form) => {
        ({ token } = await send("POST", "/admin/tenants", { id: form.get("id") }));
        await list.reload();
      },
    });
    if (isAdded) await showOnce("The tenant's token", token);
  };
  const row = (/** @type {TenantInfo} */ tenant) => {
    const { id, tokens_today, created, caps } = tenant;
    const cap =
      typeof caps.dollarsPerMonth === "number" ? ` of ${dollars(caps.dollarsPerMonth)}` : "";
    const cells = [
      html`<a class="name" href=${linkTo("tenants", id)}>${id}</a>`,
      html`<${State} ...${tenant} />`,
      usage && dollars(costOf(totalsOf.get(id) ?? [])) + cap,
      compact(tokens_today),
      when(created),
    ];
    return { key: id, cells };
  };
  return html`<${Page}
    title="Tenants"
    buttons=${html`<${Action} tone="primary" work=${add}>Add a tenant<//>`}
  >
    ${whenLoaded(list, (tenants) =>
      tenants.length
        ? html`<${Table}
              name="All tenants"
              headings=${["Name", "State", "Spent this month#", "Tokens today#", "Added"]}
              rows=${tenants.map(row)}
            />${list.more}`
        : html`<${Empty} title="No tenants yet"
            >Add one for each customer or team. Each gets a token, and sees nothing of the
            others.<//
          >`,
    )}
  <//>`;
}
