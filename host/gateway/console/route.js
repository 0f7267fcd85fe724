// The page that the address names.

import { signal } from "./vendor/page.js";

/** The address is `#/PAGE/ITEM`. */
function read() {
  const [, page = "", item = ""] = location.hash.split("/");
  try {
    return { page, item: decodeURIComponent(item) };
  } catch {
    return { page, item: "" };
  }
}

export const route = signal(read());
// `hashchange` comes later than a click, so keys typed in between would go to the last session.
addEventListener("popstate", () => (route.value = read()));

/** @param {string} page */
export const linkTo = (page, item = "") => `#/${page}${item && "/"}${encodeURIComponent(item)}`;

/** @param {string} page */
export function go(page, item = "") {
  history.pushState(null, "", linkTo(page, item));
  route.value = read();
}
