// What the console's page takes from npm. `scripts/bundle` builds it into `console/vendor`.

import hljs from "highlight.js/lib/common";
import htm from "htm";
import { h } from "preact";

export { batch, computed, effect, signal, useSignal } from "@preact/signals";
export { structuredPatch } from "diff";
export { default as DOMPurify } from "dompurify";
export { default as MarkdownIt } from "markdown-it";
export { render } from "preact";
export { useEffect, useId, useLayoutEffect, useMemo, useRef } from "preact/hooks";
export { hljs };

/** @type {(strings: TemplateStringsArray, ...values: unknown[]) => import("preact").ComponentChild} */
export const html = htm.bind(h);

/** @typedef {import("preact").ComponentChildren} Children */
/** @template T @typedef {import("@preact/signals").Signal<T>} Signal */
