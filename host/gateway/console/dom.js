// Building elements. A string always becomes a text node, so nothing here can make markup.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Partial<HTMLElementTagNameMap[Tag]>} properties Or only its classes.
 * @param {Child[]} children
 */
export function h(tag, properties, ...children) {
  const element = document.createElement(tag);
  if (properties)
    Object.assign(element, typeof properties === "string" ? { className: properties } : properties);
  element.append(...children.flatMap((child) => child || []));
  return element;
}

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} id */
export const field = (id) => /** @type {HTMLInputElement} */ (byId(id));

/** @param {string} text @param {string} tone */
export const badge = (text, tone = "") => h("span", `badge ${tone}`, text);

/** @typedef {{ key: string, version?: unknown, make: () => HTMLElement }} Item */

/** @type {WeakMap<Element, Item>} */
const sources = new WeakMap();

/**
 * Gives `parent` a child for each item. One whose version is the same is left alone, with its
 * focus, its selection and what was typed in it.
 * @param {HTMLElement} parent @param {Item[]} items
 */
export function sync(parent, items) {
  const old = new Map([...parent.children].map((child) => [sources.get(child)?.key, child]));
  const wanted = items.map((item) => {
    const before = old.get(item.key);
    old.delete(item.key);
    if (before && sources.get(before)?.version === item.version) return before;
    const made = item.make();
    if (before instanceof HTMLDetailsElement) made.toggleAttribute("open", before.open);
    before?.remove();
    sources.set(made, item);
    return made;
  });
  for (const child of old.values()) child.remove();
  let next = parent.firstElementChild;
  for (const child of wanted) {
    if (child === next) next = child.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}
