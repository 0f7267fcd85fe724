// The usage page: the ledger's totals for a range of days, and how much of the quotas is used.

/** @import { Counted, Tenant, Total } from "./types.js" */
import { download, get } from "./api.js";
import { byId, field, h } from "./dom.js";
import { dollars, number, size } from "./format.js";
import { dismiss, report } from "./prompts.js";

/** @type {Counted[]} */
const COLUMNS = ["requests", "input", "output", "cache_read", "cache_write"];
const DAY_MS = 86_400_000;

let latest = 0;

export async function showUsage() {
  const ticket = ++latest;
  /** @type {[{ totals: Total[] }, Tenant]} */
  const [{ totals }, tenant] = await Promise.all([get(ledger("totals")), get("/v1/tenant")]);
  if (ticket !== latest) return;
  const sum = (/** @type {Counted} */ column) =>
    number(totals.reduce((all, total) => all + total[column], 0));
  byId("sums").replaceChildren(
    tile("Requests", sum("requests")),
    tile("Input tokens", sum("input")),
    tile("Output tokens", sum("output")),
    tile("Read from cache", sum("cache_read")),
  );
  const rows = totals.map((total) =>
    h(
      "tr",
      "",
      h("td", "", total.model),
      h("td", "", total.payer),
      ...COLUMNS.map((column) => h("td", "", number(total[column]))),
      h("td", "", total.cost === undefined ? "Unknown" : dollars(total.cost)),
    ),
  );
  const none = h(
    "tr",
    "",
    h("td", { className: "quiet", colSpan: COLUMNS.length + 3 }, "No requests in these days."),
  );
  byId("totals").replaceChildren(...(rows.length ? rows : [none]));
  byId("quotas").replaceChildren(
    quota("Tokens today", tenant.tokens_today, tenant.quotas.tokensPerDay, number),
    quota("Storage", tenant.stored_bytes, tenant.quotas.storedMib * 2 ** 20, size),
  );
}

/** @param {"totals" | "csv"} format */
function ledger(format) {
  const range = ["from", "to"].map((end) => [end, field(end).value]).filter(([, day]) => day);
  return `/v1/usage?${new URLSearchParams([["format", format], ...range])}`;
}

/** @param {string} name @param {string} value @param {Node[]} more */
function tile(name, value, ...more) {
  return h("div", "card", h("dt", "quiet", name), h("dd", "", h("strong", "", value), ...more));
}

/** @param {string} name @param {number} used @param {number} max @param {(value: number) => string} show */
function quota(name, used, max, show) {
  return tile(
    name,
    show(used),
    h("span", "quiet", ` of ${show(max)}`),
    h("progress", { max: max || 1, value: used, ariaLabel: name }),
  );
}

field("from").valueAsDate = new Date(Date.now() - 29 * DAY_MS);
field("to").valueAsDate = new Date();
byId("period").addEventListener("submit", (event) => event.preventDefault());
byId("period").addEventListener("change", () => showUsage().then(dismiss, report));
byId("csv").addEventListener("click", () => download(ledger("csv"), "usage.csv").catch(report));
