// The plugins page: what each may do, and looking after the tenant's own.

/** @import { Plugin } from "./types.js" */
import { Refusal, get, path, request } from "./api.js";
import { badge, byId, field, h } from "./dom.js";
import { facts, sentence } from "./format.js";
import { action, confirm, dismiss, report } from "./prompts.js";

const ORIGINS = {
  bundled: "bundled",
  loaded: "the operator's",
  installed: "the operator's",
  tenant: "yours",
};

export async function showPlugins() {
  /** @type {Plugin[]} */
  const plugins = await get("/v1/plugins");
  plugins.sort((a, b) => Number(b.origin === "tenant") - Number(a.origin === "tenant"));
  byId("plugin-list").replaceChildren(...plugins.map(card));
}

/** @param {Plugin} plugin */
function card(plugin) {
  const { id, version, description, enabled, problem } = plugin;
  return h(
    "article",
    { className: "card stack", ariaLabel: id },
    h(
      "header",
      "row",
      h("h2", "", id),
      h("span", "quiet grow", version),
      plugin.is_harness && badge("harness"),
      badge(ORIGINS[plugin.origin]),
      enabled ? badge("enabled", "good") : badge("disabled", "warn"),
    ),
    description && h("p", "", description),
    problem && h("p", "note bad", sentence(problem)),
    ...(plugin.permissions.length
      ? grants("Grants", plugin.permissions)
      : [h("p", "quiet", "It has no grants.")]),
    provenance(plugin),
    plugin.origin === "tenant" && controls(plugin),
  );
}

/** @param {Plugin} plugin */
function provenance({ digest, signer }) {
  return h(
    "p",
    { className: "quiet", title: digest },
    facts(digest.slice(0, 19), signer && `signed by ${signer}`),
  );
}

/** Each permission reads `grant: what it allows`. @param {string} title @param {string[]} permissions */
function grants(title, permissions) {
  const rows = permissions.map((permission, index) => {
    const [, grant, words = permission] = permission.match(/^([\w -]+): (.*)$/s) ?? [];
    const isRepeat = permissions[index - 1]?.startsWith(`${grant}: `);
    return h("li", "", h("strong", "", !isRepeat && grant), " ", h("span", "", words));
  });
  return rows.length ? [h("h3", "", title), h("ul", "grants", ...rows)] : [];
}

/** @param {Plugin} plugin */
function controls({ id, enabled, previous }) {
  const url = path`/v1/plugins/${id}`;
  const change = (/** @type {Parameters<typeof request>} */ ...call) =>
    request(...call).then(showPlugins);
  return h(
    "div",
    "row",
    action(enabled ? "Disable" : "Enable", "", () =>
      change("PATCH", url, { json: { enabled: !enabled } }),
    ),
    previous && action(`Roll back to ${previous}`, "", () => change("POST", `${url}/rollback`)),
    action(
      "Remove",
      "danger",
      async () =>
        (await confirm(
          `Remove ${id}?`,
          "Remove",
          "danger",
          h("p", "", "What it has stored goes with it."),
        )) && change("DELETE", url),
    ),
  );
}

/** @param {File[]} files A plugin, and perhaps its signature. */
async function upload(files) {
  const isSignature = (/** @type {File} */ file) => file.name.endsWith(".minisig");
  const [plugins, signature] = [
    files.filter((file) => !isSignature(file)),
    files.find(isSignature),
  ];
  if (plugins.length !== 1)
    throw new Error("choose one .wasm file, with its .minisig if it has one");
  /** @type {Record<string, string>} */
  const headers = { "content-type": "application/wasm" };
  if (signature)
    headers["headstall-signature"] = btoa(
      String.fromCharCode(...new Uint8Array(await signature.arrayBuffer())),
    );
  // A copy, so that what is installed is what was agreed to, even if the file changes meanwhile.
  const options = { body: new Blob([await plugins[0].arrayBuffer()]), headers };
  try {
    await request("POST", "/v1/plugins", options);
  } catch (error) {
    if (!(error instanceof Refusal && error.code === "consent_needed")) throw error;
    if (await consent(error.body)) await request("POST", "/v1/plugins?yes=true", options);
  }
  await showPlugins();
}

/** @param {{ plugin: Plugin, gained: string[], lost: string[], warnings: string[] }} proposal */
function consent({ plugin, gained, lost, warnings }) {
  return confirm(
    `Install ${plugin.id} ${plugin.version}?`,
    "Agree and install",
    "primary",
    plugin.description && h("p", "", plugin.description),
    ...warnings.map((warning) => h("p", "note warn", sentence(warning))),
    ...grants("It asks for", gained),
    ...grants(
      "It keeps",
      plugin.permissions.filter((permission) => !gained.includes(permission)),
    ),
    ...grants("It gives up", lost),
    provenance(plugin),
  );
}

const picker = field("plugin-files");
byId("add-plugin").addEventListener("click", () => picker.click());
picker.addEventListener("change", async () => {
  const files = [...(picker.files ?? [])];
  if (!files.length) return;
  picker.value = "";
  dismiss();
  byId("plugin-status").textContent = "Uploading and checking…";
  await upload(files).catch(report);
  byId("plugin-status").textContent = "";
});
