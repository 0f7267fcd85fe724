// Signing in and out, and choosing the page by the address.

/** @import { Tenant } from "./types.js" */
import { get, hasStatus, token } from "./api.js";
import { offerAgents, showChat } from "./chat.js";
import { byId, field } from "./dom.js";
import { showPlugins } from "./plugins.js";
import { dismiss, explain, report } from "./prompts.js";
import { showUsage } from "./usage.js";

const REFUSED = "That token is not valid. It may have been replaced or revoked.";

/** @type {Record<string, (id?: string) => Promise<void>>} */
const PAGES = { chat: showChat, plugins: showPlugins, usage: showUsage };

async function route() {
  if (byId("app").hidden) return;
  const [, name, id] = location.hash.split("/");
  const page = Object.hasOwn(PAGES, name) ? name : "chat";
  dismiss();
  for (const other of Object.keys(PAGES)) {
    byId(other).hidden = other !== page;
    byId(`to-${other}`).ariaCurrent = other === page ? "page" : null;
  }
  await PAGES[page](id ? decodeURIComponent(id) : undefined);
}

async function enter() {
  try {
    /** @type {Tenant} */
    const tenant = await get("/v1/tenant");
    byId("tenant").textContent = tenant.id;
    offerAgents(tenant.agents);
  } catch (error) {
    if (hasStatus(error, 401)) token.forget();
    return askForToken(hasStatus(error, 401) ? REFUSED : explain(error));
  }
  field("token").value = "";
  byId("sign-in").hidden = true;
  byId("app").hidden = false;
  await route().catch(report);
}

/** @param {string} problem */
function askForToken(problem) {
  byId("sign-in").hidden = false;
  byId("sign-in-error").textContent = problem;
  field("token").focus();
}

byId("sign-in-form").addEventListener("submit", (event) => {
  event.preventDefault();
  const typed = field("token").value.trim();
  // A header cannot hold every character.
  if (!/^[!-~]+$/.test(typed)) return askForToken(REFUSED);
  token.set(typed);
  void enter();
});
// Both of these load the page again, so that nothing of one tenant is left for the next.
byId("sign-out").addEventListener("click", () => {
  token.forget();
  location.replace(location.pathname);
});
addEventListener("unauthorized", () => location.reload());
addEventListener("hashchange", () => route().catch(report));
byId("dismiss").addEventListener("click", dismiss);

if (token.get()) void enter();
else askForToken("");
