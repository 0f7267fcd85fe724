// One tenant, for the operator: its spending, quotas, tokens and secrets, and ending it.

/** @import { Tenant as TenantInfo, Total } from "../types.js" */
import { get, path, send } from "../api.js";
import { dayOf } from "../format.js";
import { CapInputs, Limits, readCaps } from "../pages/limits.js";
import { Secrets } from "../pages/secrets.js";
import { Tokens } from "../pages/tokens.js";
import { go } from "../route.js";
import { Action, Badge, Input } from "../ui/controls.js";
import { ask, confirmLoss, showOnce } from "../ui/dialogs.js";
import { useLoad, whenLoaded } from "../ui/loading.js";
import { Page, Section } from "../ui/page.js";
import { tell } from "../ui/toasts.js";
import { html, useRef } from "../vendor/page.js";

export const thisMonth = () => `/admin/usage?format=totals&from=${dayOf(Date.now()).slice(0, 8)}01`;

/** @param {Total[]} totals */
export const costOf = (totals) => totals.reduce((all, { cost = 0 }) => all + cost, 0);

/** @param {TenantInfo} props */
export function State({ suspended, has_token }) {
  const [state, tone] = suspended
    ? ["suspended", "bad"]
    : has_token
      ? ["active", "good"]
      : ["no token", "warn"];
  return html`<${Badge} tone=${tone}>${state}<//>`;
}

/** @param {{ id: string }} props */
export function Tenant({ id }) {
  const url = path`/admin/tenants/${id}`;
  const loaded = useLoad(
    () => Promise.all([url, `${url}/storage`, thisMonth() + path`&by=day&tenant=${id}`].map(get)),
    [],
  );
  const change = (/** @type {object} */ json) => send("PATCH", url, json).then(loaded.reload);
  const suspend = () =>
    confirmLoss(
      "Suspend",
      id,
      "Its turns stop, and its tokens do nothing until you resume it. It keeps all that it has.",
      () => change({ suspended: true }),
    );
  const rotate = async () => {
    let token = "";
    const work = async () => void ({ token } = await send("POST", `${url}/token`));
    if (
      !(await confirmLoss(
        "Replace",
        "its main token",
        "The old one stops working, and so do the tokens that it has made.",
        work,
      ))
    )
      return;
    await Promise.all([loaded.reload(), showOnce("The tenant's token", token)]);
  };
  const erase = async () => {
    const body = html`<p>
        Its sessions, files, plugins and secrets go for good. The ledger and the audit log stay.
      </p>
      <${Input} label="Type its name to agree" name="id" required />`;
    const work = async (/** @type {FormData} */ form) => {
      if (String(form.get("id")).trim() !== id)
        throw new Error(`that is not its name, which is ${id}`);
      await send("DELETE", url);
    };
    if (await ask({ title: `Erase ${id}?`, body, verb: "Erase", tone: "danger", work }))
      go("tenants");
  };
  return html`<${Page}
    title=${id}
    buttons=${loaded.value && html`<${State} ...${loaded.value[0]} />`}
  >
    ${whenLoaded(loaded, ([tenant, { stored_bytes }, { totals }]) => {
      const { caps, quotas, suspended } = /** @type {TenantInfo} */ (tenant);
      const setCaps = () =>
        ask({
          title: `What ${id} may spend`,
          body: html`<${CapInputs} caps=${caps} />`,
          verb: "Save",
          work: (form) => change({ caps: readCaps(form) }),
        });
      const today = dayOf(Date.now());
      const spent = {
        today: costOf(totals.filter((/** @type {Total} */ { day }) => day === today)),
        this_month: costOf(totals),
      };
      return html`<${Limits} ...${tenant} spent=${spent} stored_bytes=${stored_bytes} />
        <div class="row">
          <${Action} work=${setCaps}>Set caps on spending<//>
          <${Action} work=${rotate}>Replace its token<//>
          <${Action} work=${suspended ? () => change({ suspended: false }) : suspend}
            >${suspended ? "Resume" : "Suspend"}<//
          >
          <${Action} tone="danger" work=${erase}>Erase<//>
        </div>
        <${Quotas} quotas=${quotas} change=${change} />
        <${Tokens} base=${url} />
        <${Secrets} base=${url} />`;
    })}
  <//>`;
}

/** @param {{ quotas: Record<string, number>, change: (json: object) => Promise<void> }} props */
function Quotas({ quotas, change }) {
  const form = useRef(/** @type {HTMLFormElement | null} */ (null));
  const save = async () => {
    // The others go on following the config.
    const changed = [...new FormData(form.current ?? undefined)].filter(
      ([name, value]) => value !== String(quotas[name]),
    );
    await change({
      quotas: Object.fromEntries(
        changed.map(([name, value]) => [name, value ? Number(value) : null]),
      ),
    });
    form.current?.reset();
    tell("Saved. They hold from its next request.");
  };
  return html`<${Section} title="Quotas" about="Empty one, and it follows the config again.">
    <form class="stack" ref=${form}>
      <div class="fields">
        ${Object.entries(quotas).map(([name, value]) => html`<${Input} label=${name} name=${name} type="number" min="0" defaultValue=${value} />`)}
      </div>
      <div class="row"><${Action} submits work=${save}>Save quotas<//></div>
    </form>
  <//>`;
}
