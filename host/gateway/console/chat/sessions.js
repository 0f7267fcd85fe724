// The list of sessions, with its search.

/** @import { Session } from "../types.js" */
import { path } from "../api.js";
import { when } from "../format.js";
import { linkTo, route } from "../route.js";
import { questions, sessions, unread } from "../stream/state.js";
import { Badge } from "../ui/controls.js";
import { Icon } from "../ui/icons.js";
import { useList, whenLoaded } from "../ui/loading.js";
import { html, useEffect, useSignal } from "../vendor/page.js";

/** As many as the stream tells of. */
const RECENT = 100;
const TYPING_MS = 300;

export function SessionList() {
  const [typed, query, showsAll] = [useSignal(""), useSignal(""), useSignal(false)];
  useEffect(() => {
    const timer = setTimeout(() => (query.value = typed.value.trim()), TYPING_MS);
    return () => clearTimeout(timer);
  }, [typed.value]);
  const recent = sessions.value;
  return html`<a class="button new" href=${linkTo("chat")}><${Icon} name="plus" />New session</a>
    <input
      type="search"
      aria-label="Search sessions"
      placeholder="Search"
      onInput=${(/** @type {{ target: HTMLInputElement }} */ { target }) => (typed.value = target.value)}
    />
    <nav class="sessions" aria-label="Sessions">
      ${
        query.value
          ? html`<${Fetched} key=${query.value} query=${query.value} />`
          : html`${recent?.filter(isListed).map(row)}
            ${recent?.length === 0 && html`<p class="quiet">Your sessions will be listed here.</p>`}
            ${
              showsAll.value
                ? html`<${Fetched} query="" without=${recent} />`
                : recent?.length === RECENT &&
                  html`<button onClick=${() => (showsAll.value = true)}>Show more</button>`
            }`
      }
    </nav>`;
}

/** @param {{ query: string, without?: Session[] }} props */
function Fetched({ query, without = [] }) {
  const list = useList(path`/v1/sessions?own=true&limit=${2 * RECENT}&q=${query}`);
  return whenLoaded(list, (/** @type {Session[]} */ found) => [
    found.filter(({ id }) => without.every((other) => other.id !== id)).map(row),
    !found.length && html`<p class="quiet">No session has those words.</p>`,
    list.more,
  ]);
}

/** A child is shown in its parent, and a job's run on the page of jobs. @param {Session} session */
const isListed = ({ id, parent, job }) => !(parent || job) || id === route.value.item;

/** @param {Session} session */
const row = (session) => html`<${Row} key=${session.id} session=${session} />`;

/** @param {{ session: Session }} props */
function Row({ session: { id, title, updated, is_running } }) {
  const isOpen = route.value.page === "chat" && route.value.item === id;
  const [state, tone] = questions.value.some(({ session }) => session === id)
    ? ["needs you", "warn"]
    : is_running || sessions.value?.some((other) => other.parent === id && other.is_running)
      ? ["working", "busy"]
      : unread.value.includes(id)
        ? ["new", "good"]
        : [];
  return html`<a href=${linkTo("chat", id)} aria-current=${isOpen && "page"} title=${when(updated)}>
    <span class="gist">${title ?? id}</span>${state && html`<${Badge} tone=${tone}>${state}<//>`}
  </a>`;
}
