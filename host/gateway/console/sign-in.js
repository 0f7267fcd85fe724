// The page that asks for a token, and finds out whose it is.

/** @import { Account } from "./account.js" */
import { hasExpired, signIn, token } from "./account.js";
import { hasStatus, request } from "./api.js";
import { Action, Input } from "./ui/controls.js";
import { explain } from "./ui/toasts.js";
import { html, useEffect, useSignal } from "./vendor/page.js";

const REFUSED = "That token is not valid. It may have been replaced or revoked.";
const EXPIRED = "Your token has expired, or was replaced or revoked. What you had typed is kept.";

export function SignIn() {
  const [problem, typed] = [useSignal(hasExpired() ? EXPIRED : ""), useSignal("")];
  const enter = async (/** @type {string} */ text) => {
    try {
      // A header cannot hold every character.
      if (!/^[!-~]+$/.test(text)) return void (problem.value = REFUSED);
      signIn(text, await whose(text));
    } catch (error) {
      problem.value = hasStatus(error, 401) ? REFUSED : explain(error);
      if (!hasStatus(error, 401)) typed.value = text;
    }
  };
  useEffect(() => void (token() && enter(token() ?? "")), []);
  const isAsking = !token() || problem.value;
  useEffect(() => document.querySelector("input")?.focus(), [isAsking]);
  return (
    isAsking &&
    html`<main class="sign-in">
      <form class="card stack">
        <div class="row brand">
          <img src="/console/icon.svg" alt="" />
          <h1>Sign in to Headstall</h1>
        </div>
        <${Input}
          label="Token"
          hint="The operator of this gateway gives you one. It stays in this tab."
          type="password"
          required
          value=${typed.value}
          onInput=${(/** @type {{ target: HTMLInputElement }} */ { target }) => (typed.value = target.value)}
        />
        ${problem.value && html`<p class="note bad" role="alert">${problem.value}</p>`}
        <${Action} submits tone="primary" work=${() => enter(typed.value.trim())}>Sign in<//>
      </form>
    </main>`
  );
}

/** @param {string} bearer @returns {Promise<Account>} */
async function whose(bearer) {
  try {
    return { isOperator: false, ...(await (await request("GET", "/v1/token", { bearer })).json()) };
  } catch (error) {
    if (!hasStatus(error, 403, 404)) throw error;
    // The operator's own listener has no `/v1`, and the tenants' then has no `/admin`.
    await request("GET", "/admin/health", { bearer }).catch((other) => {
      throw hasStatus(error, 404) ? other : error;
    });
    return { isOperator: true, scopes: [] };
  }
}
