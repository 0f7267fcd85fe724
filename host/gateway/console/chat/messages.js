// The pieces of a transcript, other than tool calls.

/** @import { Delivered, Part, Remark, Result, Usage } from "../types.js" */
/** @import { Conversation, Sent } from "./conversation.js" */
import { account, may } from "../account.js";
import { baseName, inWorkspace, path, send } from "../api.js";
import { facts, sentence, tokens } from "../format.js";
import { go } from "../route.js";
import { Patch } from "../ui/code.js";
import { Action, Badge, Download, copy } from "../ui/controls.js";
import { ask } from "../ui/dialogs.js";
import { Markdown } from "../ui/markdown.js";
import { tell } from "../ui/toasts.js";
import { html } from "../vendor/page.js";
import { said } from "./conversation.js";
import { draftOf, randomId, restore } from "./drafts.js";

const ATTACHED = /\n?\[Attached file: (.+)\]/g;
/** The host writes these in the user's place. */
const HOSTS_NOTE = /^\[(Heartbeat|Scheduled job|A generation has ended|The user ran \/undo)\] ?/;
const REPORT =
  /^\[(Report on ".*?", from session .*? Status: \w+)(?:.*?\]\n<report>\n(.*)\n<\/report>)?/s;
export const UNDONE = "[The user ran /undo]";
const REVISION = "Your answer was held back. Revise it";
export const REVISED = "A plugin sent this answer back to be revised.";

/** A message that is on its way, as the history will have it. @param {Sent["draft"]} draft @returns {Part[]} */
export function contentOf({ text, attachments }) {
  const parts = attachments.map(({ name, data }) => {
    const [, media_type, encoded] =
      data.match(/^data:(image\/(?:png|jpeg|gif|webp));base64,(.*)/s) ?? [];
    return /** @type {Part} */ (
      encoded ? { type: "image", media_type, data: encoded } : { type: "text", text: `📎 ${name}` }
    );
  });
  return [{ type: "text", text }, ...parts];
}

/** @param {{ content: Part[] }} props */
export const Pictures = ({ content }) =>
  content.map(
    (part) =>
      part.type === "image" &&
      html`<img alt="A picture" src="data:${part.media_type};base64,${part.data}" />`,
  );

/** @param {Part[]} content */
export const textOf = (content) =>
  content.flatMap((part) => (part.type === "text" ? part.text : [])).join("\n");

/** @param {{ content: Part[], isQueued?: boolean }} props */
export function Prompt({ content, isQueued }) {
  const text = textOf(content);
  const note = text.match(HOSTS_NOTE);
  if (text.startsWith(REVISION)) return html`<${Note} text=${REVISED} />`;
  if (note) {
    const rest = text.replace(HOSTS_NOTE, "");
    return html`<${Note} text=${text.startsWith(UNDONE) ? rest : `${note[1]} ${rest}`.trim()} />`;
  }
  const [, heading, report] = text.match(REPORT) ?? [];
  if (heading && !report) return html`<${Note} text=${heading} />`;
  if (heading)
    return html`<details class="aside">
      <summary>${heading}</summary>
      <${Markdown} text=${report} />
    </details>`;
  const files = may("files") ? Array.from(text.matchAll(ATTACHED), ([, file]) => file) : [];
  const words = (files.length ? text.replace(ATTACHED, "") : text).trim();
  return (
    content.length > 0 &&
    html`<div class="prompt">
      <${Pictures} content=${content} />
      ${files.map((file) => html`<${Download} url=${inWorkspace(file)} name=${baseName(file)} />`)}
      ${words && html`<p class="said">${words}</p>`} ${isQueued && html`<${Badge}>queued<//>`}
    </div>`
  );
}

/** @param {{ text: string }} props */
export const Reply = ({ text }) => html`<div class="reply"><${Markdown} text=${text} /></div>`;

/** @param {{ text: string }} props */
export const Reasoning = ({ text }) =>
  html`<details class="aside">
    <summary>Reasoning</summary>
    <${Markdown} text=${text} />
  </details>`;

/** @param {{ failure?: string, summary?: string }} props */
export const Compaction = ({ failure, summary }) =>
  html`<details class="aside">
    <summary>
      ${failure ? "The context could not be compacted" : "The context was compacted"}
    </summary>
    <${Markdown} text=${failure ?? summary ?? "The runtime gave no summary."} />
  </details>`;

/** @param {{ text: string }} props */
export const Note = ({ text }) => html`<p class="note">${text}</p>`;

/** @param {{ files?: Delivered[] }} props */
const Deliveries = ({ files = [] }) =>
  files.length > 0 &&
  html`<div class="row">
    ${files.map(({ id, name, size }) => html`<${Download} url=${path`/v1/files/${id}`} name=${name} bytes=${size} />`)}
  </div>`;

/** @param {{ text: string, result: Result }} props */
export function CommandAnswer({ text, result }) {
  const answer = result.text ?? result.error?.message ?? "Stopped.";
  return html`<${Prompt} content=${[{ type: "text", text }]} />
    ${
      /^\/diff\b/i.test(text)
        ? html`<${Patch} text=${answer} />`
        : answer.includes("\n")
          ? html`<pre tabindex="0">${answer}</pre>`
          : html`<${Note} text=${answer} />`
    }
    <${Deliveries} files=${result.files} />`;
}

/** How a turn ended. It has the `conversation` if it is the last, and so can be tried again. @param {{ remark: Remark, conversation?: Conversation }} props */
export function Ending({ remark: { result, notices = [], was_cut_off }, conversation }) {
  const { status, error, runtime, messages = [] } = result;
  const why = sentence(error?.message ?? "it was withdrawn");
  const failure = was_cut_off
    ? "The turn was cut off, because the gateway stopped. What is above had run by then."
    : !runtime
      ? `A message was not answered. ${why}.`
      : error && `${why}.`;
  const unsent = runtime ? undefined : said.get(messages[0]);
  const retry = () => conversation?.retry(draftOf(conversation.id).value);
  return html`${notices.map((notice) => html`<${Note} text=${sentence(notice)} />`)}
    <${Deliveries} files=${result.files} />
    ${
      failure
        ? html`<div class="note bad row">
            <p class="grow">${failure}</p>
            ${conversation && runtime && html`<${Action} work=${retry}>Try again<//>`}
            ${conversation && unsent && html`<${Action} work=${() => restore(conversation.id, { ...unsent, key: undefined })}>Edit it<//>`}
          </div>`
        : status === "interrupted" && html`<p class="stopped"><${Badge} tone="warn">Stopped<//></p>`
    }`;
}

/** @param {{ conversation: Conversation, entry: number, text?: string, model?: string, usage?: Usage, mayUndo: boolean }} props */
export function Footer({ conversation, entry, text, model, usage, mayUndo }) {
  const branch = async () => {
    const { id, title } = conversation.session.value ?? {};
    const labels = { id: randomId(), title: `Branch of ${title ?? id}`.slice(0, 120) };
    await send("POST", path`/v1/sessions/${conversation.id}/fork`, { ...labels, through: entry });
    go("chat", labels.id);
  };
  return html`<div class="row footer">
    ${text && html`<${Action} tone="plain" icon="copy" label="Copy the answer" work=${() => copy(text)} />`}
    <${Action} tone="plain" icon="branch" label="Branch from here" work=${branch} />
    ${mayUndo && !account.value?.user && html`<${Action} tone="plain" icon="undo" work=${() => undo(conversation)}>Undo changes<//>`}
    <span class="quiet">${facts(model, usage && tokens(usage))}</span>
  </div>`;
}

/** @param {Conversation} conversation */
async function undo(conversation) {
  const last_entry = conversation.lastEntry.value;
  const patch = await conversation.ask("/diff");
  if (!patch.includes("\n")) return tell(patch);
  await ask({
    title: "Undo the latest changes to files?",
    body: html`<${Patch} text=${patch} />`,
    verb: "Undo",
    work: async () => {
      const { text } = await send("POST", path`/v1/sessions/${conversation.id}/undo`, {
        last_entry,
      });
      await conversation.load();
      if (conversation.lastEntry.value === last_entry) tell(text);
    },
  });
}
