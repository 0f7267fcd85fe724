// A tenant's settings: a tab for each kind, and the editor for its config.

import { may } from "../account.js";
import { request } from "../api.js";
import { sentence } from "../format.js";
import { linkTo, route } from "../route.js";
import { Action } from "../ui/controls.js";
import { useLoad, whenLoaded } from "../ui/loading.js";
import { Page, Section } from "../ui/page.js";
import { explain, tell } from "../ui/toasts.js";
import { html, useSignal } from "../vendor/page.js";
import { Channels } from "./channels.js";
import { Secrets } from "./secrets.js";
import { Tokens } from "./tokens.js";
import { Users } from "./users.js";
import { Webhooks } from "./webhooks.js";

const EXAMPLE = `{
  models: { providers: { openai: { apiKey: "\${OPENAI_KEY}" } } },
  agents: { defaults: { model: "openai/gpt-5.5" } },
}`;
const UNSAVED = "unsaved config";

const TABS = [
  { id: "config", name: "Config", scope: "settings", View: Config },
  { id: "secrets", name: "Secrets", scope: "settings", View: Secrets },
  { id: "channels", name: "Channels", scope: "settings", View: Channels },
  { id: "tokens", name: "Tokens", scope: "tokens", View: Tokens },
  { id: "webhooks", name: "Webhooks", scope: "webhooks", View: Webhooks },
  { id: "users", name: "Users", scope: "users", View: Users },
];

export const SETTINGS_SCOPES = TABS.map(({ scope }) => scope);

export function Settings() {
  const tabs = TABS.filter(({ scope }) => may(scope));
  const open = tabs.find(({ id }) => id === route.value.item) ?? tabs[0];
  return html`<${Page} title="Settings">
    <nav class="row tabs" aria-label="Settings">
      ${tabs.map((tab) => html`<a href=${linkTo("settings", tab.id)} aria-current=${tab === open && "page"}>${tab.name}</a>`)}
    </nav>
    <${open.View} base="/v1" />
  <//>`;
}

function Config() {
  /** @typedef {{ text: string, tag: string }} Version */
  const edited = useSignal(
    /** @type {Version | null} */ (JSON.parse(sessionStorage.getItem(UNSAVED) ?? "null")),
  );
  const notes = useSignal(/** @type {{ tone: string, text: string }[]} */ ([]));
  const loaded = useLoad(async () => {
    const response = await request("GET", "/v1/config");
    return {
      text: await response.text(),
      tag: response.headers.get("etag")?.replace("W/", "") ?? "*",
    };
  }, []);
  const keep = (/** @type {Version | null} */ version) =>
    sessionStorage.setItem(UNSAVED, JSON.stringify((edited.value = version)));
  const save = async (/** @type {Version} */ { text, tag }) => {
    try {
      const { warnings } = await (
        await request("PUT", "/v1/config", { body: text, headers: { "if-match": tag } })
      ).json();
      notes.value = warnings.map((/** @type {string} */ warning) => ({
        tone: "warn",
        text: sentence(warning),
      }));
      await loaded.reload();
      keep(null);
      tell("Saved. It holds from the next turn.");
    } catch (error) {
      notes.value = [{ tone: "bad", text: explain(error) }];
    }
  };
  const discard = () => {
    keep(null);
    notes.value = [];
    return loaded.reload();
  };
  return html`<${Section}
    title="Config"
    about="Your agents, models and plugins' settings, in JSON5. It adds to the operator's."
  >
    ${whenLoaded(loaded, (stored) => {
      const shown = edited.value ?? stored;
      return html`<textarea
          class="editor"
          aria-label="Config"
          spellcheck=${false}
          value=${shown.text}
          onInput=${(/** @type {{ target: HTMLTextAreaElement }} */ { target }) => keep({ ...shown, text: target.value })}
        />
        <div class="stack" role="alert">
          ${notes.value.map(({ tone, text }) => html`<p class="note ${tone}">${text}</p>`)}
        </div>
        <div class="row">
          <${Action} tone="primary" isOff=${!edited.value} work=${() => save(shown)}>Save<//>
          <${Action} isOff=${!edited.value} work=${discard}>Discard changes<//>
        </div>
        ${
          stored.text === "{}" &&
          html`<p class="quiet">
              You need nothing here to start. To use a key of your own, store it under Secrets, and
              write:
            </p>
            <pre tabindex="0">${EXAMPLE}</pre>`
        }`;
    })}
  <//>`;
}
