// How the gateway's process is doing.

import { get } from "../api.js";
import { number, sentence, size } from "../format.js";
import { Tile } from "../ui/controls.js";
import { useEvery, useLoad, whenLoaded } from "../ui/loading.js";
import { Page, Section } from "../ui/page.js";
import { html } from "../vendor/page.js";

const REFRESH_MS = 5000;

export function Health() {
  const loaded = useLoad(() => get("/admin/health"), []);
  useEvery(loaded.reload, REFRESH_MS);
  return html`<${Page} title="Health">
    ${whenLoaded(
      loaded,
      ({ version, problem, is_config_refused, tasks, memory_bytes, warnings }) =>
        html`<p class="note ${problem ? "bad" : "good"}" role="status">
            ${problem ? `It takes no turns. ${sentence(problem.message)}.` : "It is taking turns."}
          </p>
          ${is_config_refused && html`<p class="note warn">The latest change to the config was refused, so the one before holds. The log says why.</p>`}
          <dl class="tiles">
            <${Tile} name="Turns and jobs under way" value=${tasks} show=${number} />
            <${Tile} name="Tenants' memory" value=${memory_bytes} show=${size} />
          </dl>
          ${
            warnings.length > 0 &&
            html`<${Section} title="Warnings"
              >${warnings.map((/** @type {string} */ warning) => html`<p class="note warn">${sentence(warning)}</p>`)}<//
            >`
          }
          <p class="quiet">
            This is Headstall ${version}. With replicas, these figures are for the one that
            answered. Prometheus can read more at <code>/metrics</code>.
          </p>`,
    )}
  <//>`;
}
