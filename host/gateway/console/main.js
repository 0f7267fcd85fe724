// The console's frame: signing in, the menu, and the page that the address names.

/** @import { Children } from "./vendor/page.js" */
/** @import { IconName } from "./ui/icons.js" */
import { account, may, signOut } from "./account.js";
import { Chat } from "./chat/page.js";
import { SessionList } from "./chat/sessions.js";
import { sentence } from "./format.js";
import { Health } from "./operator/health.js";
import { Tenants } from "./operator/tenants.js";
import { Threads } from "./operator/threads.js";
import { Audit } from "./pages/audit.js";
import { Cron } from "./pages/cron.js";
import { Files } from "./pages/files.js";
import { Plugins } from "./pages/plugins.js";
import { SETTINGS_SCOPES, Settings } from "./pages/settings.js";
import { Usage } from "./pages/usage.js";
import { linkTo, route } from "./route.js";
import { SignIn } from "./sign-in.js";
import { connect, outage, questions } from "./stream/state.js";
import { Dialogs } from "./ui/dialogs.js";
import { Icon } from "./ui/icons.js";
import { Empty } from "./ui/controls.js";
import { Page, isMenuOpen } from "./ui/page.js";
import { Toasts, dismiss } from "./ui/toasts.js";
import { html, render, useEffect, useLayoutEffect } from "./vendor/page.js";

/** @typedef {{ id: string, name: string, icon?: IconName, View: () => Children, scopes?: string[] }} Entry */

/** @type {Entry[]} Each takes one of its scopes. One with no icon is not in the menu. */
const TENANTS_PAGES = [
  { id: "chat", name: "Chat", View: Chat, scopes: ["chat"] },
  { id: "files", name: "Files", icon: "folder", View: Files, scopes: ["files"] },
  { id: "cron", name: "Schedule", icon: "clock", View: Cron, scopes: ["cron"] },
  { id: "usage", name: "Usage", icon: "chart", View: Usage, scopes: ["usage"] },
  { id: "plugins", name: "Plugins", icon: "plug", View: Plugins, scopes: ["settings"] },
  { id: "audit", name: "Audit log", icon: "list", View: Audit, scopes: ["audit"] },
  { id: "settings", name: "Settings", icon: "sliders", View: Settings, scopes: SETTINGS_SCOPES },
];

/** @type {Entry[]} */
const OPERATORS_PAGES = [
  { id: "tenants", name: "Tenants", icon: "people", View: Tenants },
  { id: "usage", name: "Spend", icon: "chart", View: Usage },
  { id: "plugins", name: "Plugins", icon: "plug", View: Plugins },
  { id: "audit", name: "Audit log", icon: "list", View: Audit },
  { id: "threads", name: "Threads", icon: "branch", View: Threads },
  { id: "health", name: "Health", icon: "health", View: Health },
];

const NoPages = () =>
  html`<${Page} title="Headstall">
    <${Empty} title="This token opens no page"
      >Sign in with one that has the scope <code>chat</code>.<//
    >
  <//>`;

function Console() {
  const { isOperator, tenant, user } = account.value ?? {};
  const pages = isOperator
    ? OPERATORS_PAGES
    : TENANTS_PAGES.filter(({ scopes }) => scopes?.some(may));
  const open = pages.find(({ id }) => id === route.value.page) ?? pages.at(0);
  const waiting = questions.value.length;
  useEffect(() => void (may("chat") && connect()), []);
  useEffect(() => {
    document.title = `${waiting ? `(${waiting}) ` : ""}${open ? `${open.name} · ` : ""}Headstall`;
  }, [open, waiting]);
  useLayoutEffect(() => {
    isMenuOpen.value = false;
    dismiss();
  }, [route.value]);
  useEffect(
    () => focus(isMenuOpen.value ? ".sidebar .close" : "main [autofocus]", "main h1"),
    [open, isMenuOpen.value],
  );
  const closeMenu = () => (isMenuOpen.value = false);
  return html`<div class="frame" data-menu=${isMenuOpen.value}>
    <a class="skip" href=${location.hash} onClick=${skipMenu}>Skip the menu</a>
    <aside
      class="sidebar"
      aria-label="Menu"
      onClick=${(/** @type {{ target: Element }} */ { target }) => target.closest("a") && closeMenu()}
      onKeyDown=${(/** @type {KeyboardEvent} */ { key }) => key === "Escape" && closeMenu()}
    >
      <div class="row brand">
        <img src="/console/icon.svg" alt="" />
        <strong class="grow">Headstall</strong>
        <button class="plain close" aria-label="Close the menu" onClick=${closeMenu}>
          <${Icon} name="close" />
        </button>
      </div>
      ${may("chat") && html`<${SessionList} />`}
      <nav class="links" aria-label="Pages">
        ${pages.map(
          ({ id, name, icon }) =>
            icon &&
            html`<a href=${linkTo(id)} aria-current=${id === open?.id && "page"}
              ><${Icon} name=${icon} />${name}</a
            >`,
        )}
      </nav>
      <div class="row account">
        <span class="grow"
          >${isOperator ? "Operator" : user ? `${user} at ${tenant}` : tenant}</span
        >
        <button onClick=${signOut}>Sign out</button>
      </div>
    </aside>
    <main>
      ${outage.value && html`<p class="note warn outage" role="alert">${sentence(outage.value)}. Trying again…</p>`}
      <${open?.View ?? NoPages} />
    </main>
  </div>`;
}

/** Focuses the first of these that is on the page. @param {string[]} selectors */
function focus(...selectors) {
  const found = selectors.map((selector) => document.querySelector(selector)).find(Boolean);
  if (found instanceof HTMLElement) found.focus();
}

/** @param {Event} event */
function skipMenu(event) {
  event.preventDefault();
  focus("main h1");
}

// A keyboard's user would have to start from the top when the focused control goes away.
let focused = document.activeElement;
addEventListener("focusin", () => (focused = document.activeElement));
new MutationObserver(() => {
  if (focused?.isConnected === false && document.activeElement === document.body)
    focus("main [autofocus]", "main h1");
}).observe(document.body, { childList: true, subtree: true });

const App = () => html`<${account.value ? Console : SignIn} /><${Dialogs} /><${Toasts} />`;
document.body.replaceChildren();
render(html`<${App} />`, document.body);
