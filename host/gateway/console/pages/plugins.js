// The plugins page: what each may do, and looking after the tenant's own.

/** @import { Options } from "../api.js" */
/** @import { Plugin } from "../types.js" */
import { account } from "../account.js";
import { Refusal, get, path, request, send } from "../api.js";
import { facts, sentence } from "../format.js";
import { Action, Badge, Empty, FilePicker, useDrop } from "../ui/controls.js";
import { ask, confirmLoss } from "../ui/dialogs.js";
import { useLoad, whenLoaded } from "../ui/loading.js";
import { Page, Section } from "../ui/page.js";
import { dismiss, tell } from "../ui/toasts.js";
import { html } from "../vendor/page.js";

/** The grants that can do the most harm, the worst first. */
const GRAVEST = [
  /^programs:/,
  /^login:/,
  /any host on the internet/,
  /^conversation:/,
  /^rewriting:/,
  /^tools:/,
  /^secrets:/,
  /^model:/,
];
/** A plugin could bury a grave grant under many like ones, so the rest are folded. */
const SHOWN_OF_A_KIND = 3;

export function Plugins() {
  const isOperator = account.value?.isOperator;
  const loaded = useLoad(() => get(isOperator ? "/admin/plugins" : "/v1/plugins"), []);
  const take = (/** @type {File[]} */ files) => upload(files).finally(loaded.reload);
  const drop = useDrop(take);
  const cards = (/** @type {Plugin[]} */ plugins) =>
    plugins.map(
      (plugin) => html`<${Card} key=${plugin.id} plugin=${plugin} reload=${loaded.reload} />`,
    );
  const buttons =
    !isOperator &&
    html`<${FilePicker} tone="primary" accept=".wasm,.minisig" take=${take}>Upload a plugin<//>`;
  return html`<${Page} title="Plugins" buttons=${buttons} ...${isOperator ? {} : drop}>
    ${whenLoaded(loaded, (/** @type {Plugin[]} */ plugins) => {
      const { own = [], shared = [] } = Object.groupBy(plugins, ({ origin }) =>
        origin === "tenant" ? "own" : "shared",
      );
      const about = isOperator
        ? html`Install and update them with <code>headstall plugin</code>.`
        : "The operator looks after these.";
      return html`${
          !isOperator &&
          html`<${Section} title="Yours">
            ${own.length ? cards(own) : html`<${Empty} title="You have no plugins of your own">Upload a .wasm file. You see what it asks for before any of it runs.<//>`}
          <//>`
        } <${Section} title="For all tenants" about=${about}>${cards(shared)}<//>`;
    })}
  <//>`;
}

/** @param {{ plugin: Plugin, reload: () => Promise<void> }} props */
function Card({ plugin, reload }) {
  const {
    id,
    version,
    description,
    enabled,
    problem,
    unset_secrets: unset,
    origin,
    previous,
    previous_digest,
  } = plugin;
  const url = path`/v1/plugins/${id}`;
  const rollBack = async () => {
    const target = `${url}/rollback${path`?to=${previous_digest ?? ""}`}`;
    if (await withConsent("Roll back to", target, {}).finally(reload))
      tell(`${id} is at ${previous}.`);
  };
  const remove = () =>
    confirmLoss("Remove", id, "What it has stored goes with it.", () =>
      send("DELETE", url).then(reload),
    );
  const [state, tone] = !enabled
    ? ["disabled", ""]
    : problem || unset.length
      ? ["needs set-up", "warn"]
      : ["enabled", "good"];
  return html`<article class="card stack" aria-label=${id}>
    <div class="row">
      <h3>${id}</h3>
      <span class="quiet grow">${version}</span>
      ${plugin.is_harness && html`<${Badge}>harness<//>`}<${Badge} tone=${tone}>${state}<//>
    </div>
    ${description && html`<p>${description}</p>`}
    ${problem && html`<p class="note warn">${sentence(problem)}</p>`}
    ${unset.map(
      (name) =>
        html`<p class="note warn">
          Its secret <code>${name}</code> is not set. Store a secret, and name it in the config
          as${" "} <code>plugins.entries.${id}.secrets.${name}</code>.
        </p>`,
    )}
    <details open=${origin === "tenant"}>
      <summary>What it may do</summary>
      <div class="stack">
        <${Grants} permissions=${plugin.permissions} /><${Provenance} ...${plugin} />
      </div>
    </details>
    ${
      origin === "tenant" &&
      html`<div class="row">
        <${Action} work=${() => send("PATCH", url, { enabled: !enabled }).then(reload)}
          >${enabled ? "Disable" : "Enable"}<//
        >
        ${previous && html`<${Action} work=${rollBack}>Roll back to ${previous}<//>`}
        <${Action} tone="danger" work=${remove}>Remove<//>
      </div>`
    }
  </article>`;
}

/** @param {Plugin} props */
const Provenance = ({ digest, signer }) =>
  html`<p class="quiet" title=${digest}>
    ${facts(digest.slice(0, 19), signer && `signed by ${signer}`)}
  </p>`;

/** Each permission reads `grant: what it allows`. @param {{ permissions: string[] }} props */
function Grants({ permissions }) {
  const rank = (/** @type {string} */ line) =>
    GRAVEST.findIndex((grave) => grave.test(line)) + 1 || Infinity;
  const sorted = permissions.toSorted((a, b) => rank(a) - rank(b) || 0);
  const words = (/** @type {string} */ line) =>
    html`<p class=${rank(line) <= 5 ? "grave" : ""}>${line.slice(line.indexOf(": ") + 2)}</p>`;
  const kinds = Array.from(
    Map.groupBy(sorted, (line) => line.split(": ")[0]),
    ([kind, lines]) => {
      const folded = lines.slice(SHOWN_OF_A_KIND);
      return html`<dt>${kind}</dt>
        <dd>
          ${lines.slice(0, SHOWN_OF_A_KIND).map(words)}
          ${
            folded.length > 0 &&
            html`<details>
              <summary>and ${folded.length} more</summary>
              ${folded.map(words)}
            </details>`
          }
        </dd>`;
    },
  );
  return kinds.length
    ? html`<dl class="grants">${kinds}</dl>`
    : html`<p class="quiet">It has no grants.</p>`;
}

/** @param {File[]} files A plugin, and perhaps its signature. */
async function upload(files) {
  const { plugins = [], signatures = [] } = Object.groupBy(files, ({ name }) =>
    name.endsWith(".minisig") ? "signatures" : "plugins",
  );
  if (plugins.length !== 1)
    throw new Error("choose one .wasm file, with its .minisig if it has one");
  /** @type {Record<string, string>} */
  const headers = { "content-type": "application/wasm" };
  for (const signature of signatures)
    headers["headstall-signature"] = btoa(
      String.fromCharCode(...new Uint8Array(await signature.slice(0, 4096).arrayBuffer())),
    );
  tell(`Checking ${plugins[0].name}…`);
  // A copy, so that what is installed is what was agreed to, even if the file changes meanwhile.
  const body = new Blob([await plugins[0].arrayBuffer()]);
  const installed = await withConsent("Install", "/v1/plugins?", { body, headers });
  if (installed) tell(`Installed ${installed.id} ${installed.version}.`);
}

/**
 * Posts to `url`, and again if the gateway wants consent and the user gives it.
 * @param {string} verb @param {string} url @param {Options} options @returns {Promise<Plugin | undefined>}
 */
async function withConsent(verb, url, options) {
  try {
    return await (await request("POST", url, options)).json();
  } catch (error) {
    if (!(error instanceof Refusal && error.code === "consent_needed")) throw error;
    /** @type {{ plugin: Plugin, gained: string[], lost: string[], warnings: string[] }} */
    const { plugin, gained, lost, warnings } = error.body;
    const part = (/** @type {string} */ title, /** @type {string[]} */ permissions) =>
      permissions.length > 0 &&
      html`<h3>${title}</h3>
        <${Grants} permissions=${permissions} />`;
    dismiss();
    const hasAgreed = await ask({
      title: `${verb} ${plugin.id} ${plugin.version}?`,
      body: html`${part("It asks for", gained)}
        ${warnings.map((warning) => html`<p class="note warn">${sentence(warning)}</p>`)}
        ${part(
          "It keeps",
          plugin.permissions.filter((permission) => !gained.includes(permission)),
        )}
        ${part("It gives up", lost)} ${plugin.description && html`<p>${plugin.description}</p>`}
        <${Provenance} ...${plugin} />`,
      verb: "Agree",
      work: () => request("POST", `${url}&yes=true`, options),
    });
    return hasAgreed ? plugin : undefined;
  }
}
