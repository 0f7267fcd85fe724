// The operator's own Codex threads, here and on paired nodes.

import { get, path, send } from "../api.js";
import { moment, sentence } from "../format.js";
import { Action, Badge, Table } from "../ui/controls.js";
import { ask, confirmLoss } from "../ui/dialogs.js";
import { useEvery, useLoad, whenLoaded } from "../ui/loading.js";
import { Page, Section } from "../ui/page.js";
import { html, useSignal } from "../vendor/page.js";

/**
 * @import { Children } from "../vendor/page.js"
 * @typedef {{ id: string, title: string, model: string, folder: string, updated: number }} Thread
 * @typedef {{ runtime: string, threads: Thread[], error?: string }} Catalog
 * @typedef {{ id: string, name: string, state: string, seen: string, catalogs: Catalog[] }} Node
 */

const REFRESH_MS = 5000;
/** @type {Record<string, string>} */
const TONES = { waiting: "warn", online: "good", offline: "bad" };

export function Threads() {
  const search = useSignal("");
  const own = useLoad(() => get(path`/admin/threads?search=${search.value}`), [search.value]);
  const nodes = useLoad(() => get("/admin/nodes"), []);
  useEvery(nodes.reload, REFRESH_MS);

  const buttons = (/** @type {string} */ runtime, /** @type {Thread} */ { id, title }) => {
    const url = path`/admin/threads/${runtime}/${id}`;
    const branch = async () => {
      const { session, text } = await send("POST", `${url}/branch`);
      const body = html`<p>${text}</p>
        <p>To go on, run this in the folder to work in:</p>
        <code>headstall chat --session ${session}</code>`;
      await ask({ title: "The branch is ready", body });
    };
    const archive = () =>
      confirmLoss("Archive", "this thread", "Agree only if no other program is using it.", () =>
        send("POST", `${url}/archive`).then(own.reload),
      );
    return html`<${Action} label="Continue ${title} as a branch" work=${branch}>Continue<//>
      <${Action} label="Archive ${title}" tone="danger" work=${archive}>Archive<//>`;
  };
  const searchBox = html`<input
    type="search"
    aria-label="Search titles"
    placeholder="Search titles"
    onChange=${(/** @type {{ target: HTMLInputElement }} */ { target }) => (search.value = target.value)}
  />`;
  return html`<${Page} title="Threads">
    <${Section}
      title="On this machine"
      about="A branch leaves its thread as it is."
      buttons=${searchBox}
    >
      ${whenLoaded(own, (/** @type {Catalog[]} */ all) => all.map((one) => table("this machine", one, buttons)))}
    <//>
    <${Section} title="On nodes" about="A node's threads can only be listed.">
      ${whenLoaded(nodes, (/** @type {Node[]} */ all) =>
        all.length
          ? all.map((node) => html`<${Card} key=${node.id} node=${node} reload=${nodes.reload} />`)
          : html`<p class="quiet">
              Set <code>nodes.enabled</code> in the config, and run
              <code>headstall node ${location.origin}</code> on another machine.
            </p>`,
      )}
    <//>
  <//>`;
}

/** @param {string} place @param {Catalog} catalog @param {(runtime: string, thread: Thread) => Children} [buttons] */
function table(place, { runtime, threads, error }, buttons) {
  if (error) return html`<p class="note warn">${sentence(error)}.</p>`;
  if (!threads.length) return html`<p class="quiet">There is no thread of ${runtime}.</p>`;
  const rows = threads.map((thread) => {
    const { id, title, model, folder, updated } = thread;
    const cells = [
      title,
      model,
      html`<p class="long">${folder}</p>`,
      new Date(updated * 1000).toLocaleString(),
    ];
    return { key: id, cells: buttons ? [...cells, buttons(runtime, thread)] : cells };
  });
  const headings = ["Title", "Model", "Folder", "Last used", ...(buttons ? [""] : [])];
  return html`<${Table}
    name="Threads of ${runtime} on ${place}"
    headings=${headings}
    rows=${rows}
  />`;
}

/** @param {{ node: Node, reload: () => Promise<void> }} props */
function Card({ node: { id, name, state, seen, catalogs }, reload }) {
  const url = path`/admin/nodes/${id}`;
  const approve = () =>
    ask({
      title: `Pair ${name}?`,
      body: html`<p>Agree only if your machine has printed the id <code>${id}</code>.</p>`,
      verb: "Pair",
      work: () => send("POST", `${url}/approve`).then(reload),
    });
  const remove = () =>
    confirmLoss("Remove", name, "Its threads are no longer listed.", () =>
      send("DELETE", url).then(reload),
    );
  return html`<article class="card stack" aria-label=${name}>
    <div class="row">
      <h3 class="grow">${name}</h3>
      <${Badge} tone=${TONES[state]}>${state}<//>
      ${state === "waiting" && html`<${Action} work=${approve}>Pair<//>`}
      <${Action} tone="danger" work=${remove}>Remove<//>
    </div>
    <p class="quiet"><code>${id}</code> · last heard from on ${moment(seen)}</p>
    ${catalogs.map((catalog) => table(name, catalog))}
  </article>`;
}
