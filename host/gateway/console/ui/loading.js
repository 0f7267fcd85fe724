// Fetching what a page shows, and keeping it fresh.

/** @import { Children } from "../vendor/page.js" */
import { page } from "../api.js";
import { html, useEffect, useRef, useSignal } from "../vendor/page.js";
import { Action } from "./controls.js";
import { explain } from "./toasts.js";

/** @template T @typedef {{ value?: T, problem?: string, reload: () => Promise<void> }} Loaded */

/**
 * Runs `load` when `inputs` change, and when the user comes back to the tab.
 * @template T @param {() => Promise<T>} load @param {unknown[]} inputs @returns {Loaded<T>}
 */
export function useLoad(load, inputs) {
  const state = useSignal(/** @type {{ value?: T, problem?: string }} */ ({}));
  const latest = useRef(0);
  const reload = async () => {
    const ticket = ++latest.current;
    const next = await load().then(
      (value) => ({ value }),
      (error) => ({ problem: explain(error) }),
    );
    if (ticket === latest.current) state.value = next;
  };
  useEffect(() => {
    const refresh = () => void (document.hidden || reload());
    void reload();
    document.addEventListener("visibilitychange", refresh);
    return () => document.removeEventListener("visibilitychange", refresh);
  }, inputs);
  return { ...state.value, reload };
}

/**
 * A list in pages. `more` is the button for the next, if there is one.
 * @template T @param {string} url @param {(body: any) => T[]} itemsOf
 * @returns {Loaded<T[]> & { more: Children }}
 */
export function useList(url, itemsOf = (body) => body) {
  const wanted = useRef(1);
  const read = async () => {
    /** @type {{ items: T[], next?: string }} */
    const list = { items: [], next: url };
    // A page of a search may be empty, and still have a next.
    for (let count = 0; list.next && (count < wanted.current || !list.items.length); count++) {
      const { body, next } = await page(list.next);
      list.items.push(...itemsOf(body));
      list.next = next;
    }
    return list;
  };
  useEffect(() => void (wanted.current = 1), [url]);
  const { value, ...rest } = useLoad(read, [url]);
  const showMore = () => {
    wanted.current++;
    return rest.reload();
  };
  const more = value?.next && html`<${Action} work=${showMore}>Show more<//>`;
  return { ...rest, value: value?.items, more };
}

/**
 * What `draw` makes of a value, once it is there.
 * @template T @param {Loaded<T>} loaded @param {(value: T) => Children} draw
 */
export function whenLoaded({ value, problem, reload }, draw) {
  if (problem)
    return html`<div class="note bad row" role="alert">
      <p class="grow">${problem}</p>
      <${Action} work=${reload}>Try again<//>
    </div>`;
  return value === undefined ? html`<p class="quiet loading">Loading…</p>` : draw(value);
}

/** Calls `refresh` now and then, while the tab is in view. @param {() => unknown} refresh @param {number} ms */
export function useEvery(refresh, ms) {
  const latest = useRef(refresh);
  latest.current = refresh;
  useEffect(() => {
    const timer = setInterval(() => document.hidden || latest.current(), ms);
    return () => clearInterval(timer);
  }, []);
}
