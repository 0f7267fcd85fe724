// What has been used of the caps and the quotas, and the fields for setting caps.

/** @import { Caps, OwnTenant, Spent } from "../types.js" */
import { compact, dollars, size } from "../format.js";
import { Input, Tile } from "../ui/controls.js";
import { html } from "../vendor/page.js";

/** @param {{ spent: Spent, caps: Caps }} props */
export const Spending = ({ spent, caps }) =>
  html`<${Tile} name="Spent today" value=${spent.today} max=${caps.dollarsPerDay} show=${dollars} />
    <${Tile}
      name="Spent this month"
      value=${spent.this_month}
      max=${caps.dollarsPerMonth}
      show=${dollars}
    />`;

/** @param {OwnTenant} props */
export const Limits = ({ spent, caps, tokens_today, stored_bytes, quotas }) =>
  html`<dl class="tiles">
    <${Spending} spent=${spent} caps=${caps} />
    <${Tile} name="Tokens today" value=${tokens_today} max=${quotas.tokensPerDay} show=${compact} />
    <${Tile} name="Stored" value=${stored_bytes} max=${quotas.storedMib * 2 ** 20} show=${size} />
  </dl>`;

/** @param {{ caps: Caps }} props */
export const CapInputs = ({ caps }) =>
  html`<${Input}
      label="Dollars a day"
      name="dollarsPerDay"
      type="number"
      min="0"
      step="any"
      defaultValue=${caps.dollarsPerDay ?? ""}
    />
    <${Input}
      label="Dollars a month"
      name="dollarsPerMonth"
      type="number"
      min="0"
      step="any"
      defaultValue=${caps.dollarsPerMonth ?? ""}
      hint="Where one is empty, the usual cap holds, if there is one."
    />`;

/** @param {FormData} form */
export const readCaps = (form) =>
  Object.fromEntries(
    ["dollarsPerDay", "dollarsPerMonth"].flatMap((name) =>
      form.get(name) ? [[name, Number(form.get(name))]] : [],
    ),
  );
