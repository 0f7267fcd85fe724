// What was used and spent, by day: one tenant's by model, or for the operator all tenants'.

/** @import { Total } from "../types.js" */
import { account, may } from "../account.js";
import { download, get } from "../api.js";
import { compact, dayOf, dollars, number } from "../format.js";
import { sessions } from "../stream/state.js";
import { Action, Empty, Input, Table, Tile } from "../ui/controls.js";
import { useEvery, useLoad, whenLoaded } from "../ui/loading.js";
import { Page, Section } from "../ui/page.js";
import { html, useSignal } from "../vendor/page.js";
import { Chart } from "./chart.js";
import { Limits } from "./limits.js";

const DAY_MS = 86_400_000;
const REFRESH_MS = 60_000;
const MAX_BARS = 400;

export function Usage() {
  const isOperator = account.value?.isOperator;
  // An end that the user has not chosen moves on with the date.
  const chosen = useSignal({ from: "", to: "" });
  const range = () => ({
    from: chosen.value.from || dayOf(Date.now() - 29 * DAY_MS),
    to: chosen.value.to || dayOf(Date.now()),
  });
  const ledger = (/** @type {string} */ rest) =>
    `/${isOperator ? "admin" : "v1"}/usage?${new URLSearchParams(range())}&${rest}`;
  const loaded = useLoad(
    () =>
      Promise.all([
        get(ledger("format=totals&by=day")),
        may("settings") ? get("/v1/tenant") : undefined,
      ]),
    [chosen.value, sessions.value?.find(({ is_running }) => !is_running)?.updated],
  );
  useEvery(loaded.reload, REFRESH_MS);
  const end = (/** @type {string} */ label, /** @type {"from" | "to"} */ name) =>
    html`<${Input}
      label=${label}
      type="date"
      value=${range()[name]}
      onChange=${(/** @type {{ target: HTMLInputElement }} */ { target }) => target.value && (chosen.value = { ...chosen.value, [name]: target.value })}
    />`;
  const buttons = html`<${Action}
    work=${() => download(ledger("format=csv&by=user,day"), "usage.csv")}
    >Download CSV<//
  >`;
  return html`<${Page} title=${isOperator ? "Spend" : "Usage"} buttons=${buttons}>
    <div class="row period">
      ${end("From", "from")}${end("To", "to")}<span class="quiet">Days are in UTC.</span>
    </div>
    ${whenLoaded(loaded, ([{ totals }, tenant]) => [
      totals.length
        ? html`<${Totals} totals=${totals} ...${range()} isOperator=${isOperator} />`
        : html`<${Empty} title="No requests in these days"
            >Once a model has answered a message, what it cost is here.<//
          >`,
      tenant &&
        html`<${Section} title="Limits" about="The operator sets these."
          ><${Limits} ...${tenant}
        /><//>`,
    ])}
  <//>`;
}

/** @param {{ totals: Total[], from: string, to: string, isOperator: boolean }} props */
function Totals({ totals, from, to, isOperator }) {
  const sum = (/** @type {"requests" | "input" | "output" | "cost"} */ field) =>
    totals.reduce((all, total) => all + (total[field] ?? 0), 0);
  const unpriced = [
    ...new Set(totals.flatMap(({ cost, model }) => (cost === undefined ? model : []))),
  ];
  const isInMoney = sum("cost") > 0;
  const count = Math.min(MAX_BARS, (Date.parse(to) - Date.parse(from)) / DAY_MS + 1);
  const days = Array.from({ length: count }, (_, index) =>
    dayOf(Date.parse(to) - (count - 1 - index) * DAY_MS),
  );
  const points = totals.map(({ day, tenant, model, cost = 0, input, output }) => ({
    day,
    series: isOperator ? tenant : model,
    value: isInMoney ? cost : input + output,
  }));
  const rows = totals
    .toSorted((a, b) => b.day.localeCompare(a.day))
    .map(({ day, tenant, model, payer, requests, estimated, input, output, cost }, index) => ({
      key: `${index}`,
      cells: [
        day,
        ...(isOperator ? [tenant] : []),
        model,
        payer,
        `${number(requests)}${estimated ? ` (${number(estimated)} estimated)` : ""}`,
        number(input),
        number(output),
        cost === undefined ? "No price" : dollars(cost),
      ],
    }));
  const headings = [
    "Day",
    ...(isOperator ? ["Tenant"] : []),
    "Model",
    "Paid by",
    "Requests#",
    "In#",
    "Out#",
    "Cost#",
  ];
  return html`<dl class="tiles">
      ${isInMoney && html`<${Tile} name="Cost" value=${sum("cost")} show=${dollars} />`}
      <${Tile} name="Requests" value=${sum("requests")} show=${number} />
      <${Tile} name="Tokens in" value=${sum("input")} show=${compact} />
      <${Tile} name="Tokens out" value=${sum("output")} show=${compact} />
    </dl>
    ${unpriced.length > 0 && html`<p class="note">No price is known for ${unpriced.join(", ")}, so that cost is left out.</p>`}
    <${Chart}
      name="${isInMoney ? "Cost" : "Tokens"} by day and ${isOperator ? "tenant" : "model"}"
      days=${days}
      points=${points}
      show=${isInMoney ? dollars : compact}
    />
    <${Table} name="Usage by day" headings=${headings} rows=${rows} />`;
}
