// Code with its colours, and diffs.

import { visible } from "../format.js";
import {
  DOMPurify,
  hljs,
  html,
  structuredPatch,
  useLayoutEffect,
  useMemo,
  useRef,
} from "../vendor/page.js";

/** Highlighting more would hold up the page. */
const MAX_HIGHLIGHTED = 50_000;
const DIFF_TIMEOUT_MS = 200;
/** @type {Record<string, string>} */
const LINE_STYLES = { "+": "added", "-": "removed", "@": "place" };

/** The only way from text to markup. @param {string} markup */
export const sanitize = (markup) =>
  DOMPurify.sanitize(markup, { RETURN_DOM_FRAGMENT: true, USE_PROFILES: { html: true } }) ??
  new DocumentFragment();

/** Markup for `code`, or nothing if the language is not known. @param {string} code @param {string} language */
export const highlight = (code, language) =>
  code.length < MAX_HIGHLIGHTED && hljs.getLanguage(language)
    ? hljs.highlight(code, { language, ignoreIllegals: true }).value
    : "";

/** Shows every character. `language` may be a file's ending. @param {{ text: string, language?: string }} props */
export function Code({ text, language = "" }) {
  const element = useRef(/** @type {HTMLElement | null} */ (null));
  useLayoutEffect(() => {
    const markup = highlight(visible(text), language);
    element.current?.replaceChildren(markup ? sanitize(markup) : visible(text));
  }, [text, language]);
  return html`<pre tabindex="0"><code ref=${element} /></pre>`;
}

/** A patch in the unified format, or in Codex's. @param {{ text: string }} props */
export function Patch({ text }) {
  const style = (/** @type {string} */ line) =>
    /^(\*\*\* |diff --git |--- (a\/|\/dev)|\+\+\+ (b\/|\/dev))/.test(line)
      ? "place"
      : LINE_STYLES[line[0]];
  const lines = visible(text).replace(/\n$/, "").split("\n");
  return html`<pre class="diff" tabindex="0">
${lines.map((line) => html`<span class=${style(line)}>${`${line}\n`}</span>`)}</pre>`;
}

/** @param {{ before: string, after: string }} props */
export function Diff({ before, after }) {
  const text = useMemo(() => {
    const options = { context: Infinity, timeout: DIFF_TIMEOUT_MS };
    const found = structuredPatch("", "", `${before}\n`, `${after}\n`, "", "", options)?.hunks[0]
      ?.lines;
    const whole = (/** @type {string} */ mark, /** @type {string} */ side) =>
      side.split("\n").map((line) => mark + line);
    return (found ?? [...whole("-", before), ...whole("+", after)]).join("\n");
  }, [before, after]);
  return html`<${Patch} text=${text} />`;
}
