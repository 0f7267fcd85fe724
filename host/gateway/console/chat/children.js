// The tree of a session's children, with the progress and the cost of each.

/** @import { Usage } from "../types.js" */
import { get, path, send } from "../api.js";
import { facts, tokens } from "../format.js";
import { linkTo } from "../route.js";
import { sessions } from "../stream/state.js";
import { Action, Badge } from "../ui/controls.js";
import { useEvery, useLoad } from "../ui/loading.js";
import { html } from "../vendor/page.js";

/** @typedef {{ id: string, session: string, depth: number, label: string, runtime: string, status: string, tool?: string, calls: number, usage: Usage }} Child */

const REFRESH_MS = 1500;
/** @type {Record<string, string>} */
const TONES = { running: "busy", ok: "good", error: "bad" };

/** @param {{ id: string }} props */
export function Children({ id }) {
  const own = sessions.value?.filter(({ parent }) => parent === id) ?? [];
  return (
    own.length > 0 && html`<${Tree} id=${id} version=${own.map(({ updated }) => updated).join()} />`
  );
}

/** @param {{ id: string, version: string }} props */
function Tree({ id, version }) {
  /** @type {{ value?: Child[], reload: () => Promise<void> }} */
  const { value: all = [], reload } = useLoad(
    () => get(path`/v1/sessions/${id}/children`),
    [version],
  );
  const running = all.filter(({ status }) => status === "running").length;
  useEvery(() => running && reload(), REFRESH_MS);
  const stop = () => send("POST", path`/v1/sessions/${id}/interrupt`).then(reload);
  return (
    all.length > 0 &&
    html`<details class="children" open=${running > 0}>
      <summary>
        Children: ${running ? `${running} of ${all.length} running` : `${all.length} ended`}
      </summary>
      <ul>
        ${all.map((child) => row(child, child.depth - all[0].depth))}
      </ul>
      ${running > 0 && html`<${Action} icon="stop" work=${stop}>Stop them all<//>`}
    </details>`
  );
}

/** @param {Child} child @param {number} level */
const row = ({ id, session, label, runtime, status, tool, calls, usage }, level) =>
  html`<li key=${id} class="row" style=${{ paddingLeft: `${1.2 * level}rem` }}>
    <a href=${linkTo("chat", session)}>${label}</a>
    <${Badge} tone=${TONES[status] ?? "warn"}>${status}<//>
    <span class="quiet"
      >${facts(runtime, tool && `using ${tool}`, calls && `calls: ${calls}`, tokens(usage))}</span
    >
  </li>`;
