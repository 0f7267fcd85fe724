// The little Markdown that makes a reply readable: code, bold and headings. There are no links or
// images, by which a model could lead the user away or carry data out.

import { h } from "./dom.js";

/** @param {string} text */
export function prose(text) {
  // Every second piece is inside a fence, which may still be open while the reply streams.
  const pieces = text
    .split(/^ *```[\w+#.-]* *$/m)
    .map((piece) => piece.replace(/^\n+/, "").trimEnd());
  return h(
    "div",
    "prose",
    ...pieces.map(
      (piece, index) => piece && (index % 2 ? h("pre", "", piece) : h("p", "", ...inline(piece))),
    ),
  );
}

/** @param {string} text */
function inline(text) {
  return text.split(/(`[^`\n]+`|\*\*[^*\n]+\*\*|^#{1,6} .+$)/m).map((piece, index) => {
    if (index % 2 === 0) return piece;
    if (piece.startsWith("`")) return h("code", "", piece.slice(1, -1));
    return h("strong", "", piece.startsWith("#") ? piece.replace(/^#+ /, "") : piece.slice(2, -2));
  });
}
