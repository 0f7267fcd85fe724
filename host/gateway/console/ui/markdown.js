// A model's text. It may have read anything, so it can neither run a script nor load from another site.

import { may } from "../account.js";
import { baseName, download, inWorkspace, objectUrl, pictureType } from "../api.js";
import { MarkdownIt, html, useLayoutEffect, useRef } from "../vendor/page.js";
import { highlight, sanitize } from "./code.js";
import { copy } from "./controls.js";
import { report } from "./toasts.js";

const parser = new MarkdownIt({ breaks: true, highlight });
const { rules } = parser.renderer;

// A picture starts as a link. Only one in the workspace is then shown.
rules.image = (tokens, at) => {
  const [source, text] = [String(tokens[at].attrGet("src")), tokens[at].content];
  const [href, words] = [source, text || source].map(parser.utils.escapeHtml);
  return `<a class="picture" href="${href}">${words}</a>`;
};
// The content policy forbids the `style` that aligns a column.
rules.th_open = rules.td_open = (tokens, at) => {
  const side = String(tokens[at].attrGet("style") ?? "").split(":")[1] ?? "left";
  return `<${tokens[at].tag} class="${side}">`;
};

/** @param {{ text: string }} props */
export function Markdown({ text }) {
  const element = useRef(/** @type {HTMLElement | null} */ (null));
  const pictures = useRef(/** @type {Map<string, Promise<string>>} */ (new Map())).current;
  useLayoutEffect(() => {
    const content = sanitize(parser.render(text));
    content.querySelectorAll("a").forEach((link) => equipLink(link, pictures));
    content.querySelectorAll("pre").forEach(equipCode);
    content.querySelectorAll("table").forEach((table) => (table.tabIndex = 0));
    if (element.current) replaceKeepingSelection(element.current, content);
  }, [text]);
  useLayoutEffect(
    () => () => pictures.forEach((url) => url.then(URL.revokeObjectURL, () => {})),
    [],
  );
  return html`<div class="prose" ref=${element} />`;
}

/** @param {HTMLAnchorElement} link @param {Map<string, Promise<string>>} pictures */
function equipLink(link, pictures) {
  const href = link.getAttribute("href") ?? "";
  if (/^(https?|mailto):/i.test(href))
    return void Object.assign(link, { target: "_blank", rel: "noopener noreferrer", title: href });
  if (/^($|[#?]|\/\/|[a-z][\w+.-]*:)/i.test(href) || !may("files"))
    return link.replaceWith(...link.childNodes);
  const file = parser.utils.lib.mdurl.decode(href, "");
  const [url, type] = [inWorkspace(file), pictureType(file)];
  Object.assign(link, { href: location.hash, title: `Download ${file}` });
  link.onclick = (event) => {
    event.preventDefault();
    download(url, baseName(file)).catch(report);
  };
  if (!type || !link.classList.contains("picture")) return;
  const picture = pictures.get(file) ?? objectUrl(url, type);
  pictures.set(file, picture);
  const show = (/** @type {string} */ src) =>
    link.replaceChildren(Object.assign(new Image(), { src, alt: link.textContent }));
  // The link stays if the file is not there.
  picture.then(show, () => {});
}

/** @param {HTMLPreElement} block */
function equipCode(block) {
  const [frame, button] = [document.createElement("div"), document.createElement("button")];
  frame.className = "fence";
  // Its word is drawn by the style sheet, so that it is no part of a selection.
  button.ariaLabel = "Copy the code";
  button.onclick = () => copy(block.textContent).catch(report);
  block.tabIndex = 0;
  block.replaceWith(frame);
  frame.append(block, button);
}

/** Text that streams only grows at its end, so a selection keeps its place. @param {HTMLElement} element @param {Node} content */
function replaceKeepingSelection(element, content) {
  const selection = getSelection();
  /** @type {[Node | null | undefined, number | undefined][]} */
  const ends = [
    [selection?.anchorNode, selection?.anchorOffset],
    [selection?.focusNode, selection?.focusOffset],
  ];
  const places = ends.map(([node, offset = 0]) => {
    if (!node || !element.contains(node)) return undefined;
    const range = new Range();
    range.setStart(element, 0);
    range.setEnd(node, offset);
    return range.toString().length;
  });
  element.replaceChildren(content);
  if (places.every((place) => place === undefined)) return;
  const [anchor, focus] = places.map((place, end) =>
    place === undefined ? ends[end] : find(element, place),
  );
  if (anchor[0] && focus[0])
    selection?.setBaseAndExtent(anchor[0], anchor[1] ?? 0, focus[0], focus[1] ?? 0);
}

/** @param {HTMLElement} element @param {number} place @returns {[Node, number]} */
function find(element, place) {
  const texts = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  for (let node = texts.nextNode(); node instanceof Text; node = texts.nextNode()) {
    if (place <= node.length) return [node, place];
    place -= node.length;
  }
  return [element, element.childNodes.length];
}
