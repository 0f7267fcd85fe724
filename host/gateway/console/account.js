// Who is signed in, in this tab.

import { signal } from "./vendor/page.js";

/** @import { Signal } from "./vendor/page.js" */
/** @typedef {{ isOperator: boolean, tenant?: string, user?: string, scopes: string[] }} Account */

const [TOKEN, OWNER] = ["token", "owner"];

/** @type {Signal<Account | undefined>} */
export const account = signal(undefined);

export const token = () => sessionStorage.getItem(TOKEN);

/** @param {string} scope */
export const may = (scope) => account.value?.scopes.includes(scope) ?? false;

/** @param {string} text @param {Account} who */
export function signIn(text, who) {
  const [last, owner] = [sessionStorage.getItem(OWNER), JSON.stringify([who.tenant, who.user])];
  // Drafts and the address are kept for one whose token was replaced, and for nobody else.
  if (last && last !== owner) forgetAll();
  sessionStorage.setItem(TOKEN, text);
  sessionStorage.setItem(OWNER, owner);
  account.value = who;
}

export function signOut() {
  forgetAll();
  location.reload();
}

/** Asks for a new token. The page loads again, so that nothing in memory is left for the next user. */
export function expire() {
  if (!token()) return;
  sessionStorage.removeItem(TOKEN);
  location.reload();
}

/** Whether the last token in this tab stopped working. */
export const hasExpired = () => !token() && sessionStorage.getItem(OWNER) !== null;

function forgetAll() {
  sessionStorage.clear();
  history.replaceState(null, "", location.pathname);
  dispatchEvent(new Event("popstate"));
}
