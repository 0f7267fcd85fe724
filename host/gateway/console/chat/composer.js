// Where the user writes a message, attaches files and chooses the model.

/** @import { Choices, Question } from "../types.js" */
/** @import { Conversation } from "./conversation.js" */
import { go } from "../route.js";
import { questions } from "../stream/state.js";
import { Action, FilePicker } from "../ui/controls.js";
import { Icon } from "../ui/icons.js";
import { dismiss, report } from "../ui/toasts.js";
import { html, useLayoutEffect, useRef } from "../vendor/page.js";
import { conversationOf } from "./conversation.js";
import { draftOf, edit, randomId, readAttachment, restore } from "./drafts.js";

/** Far more than a gateway takes by default. It keeps a wrong drop from filling the tab's memory. */
const MAX_ATTACHMENT_MIB = 100;

/** @param {string} session @param {File[]} files */
export async function attach(session, files) {
  const large = files.find(({ size }) => size > MAX_ATTACHMENT_MIB * 2 ** 20);
  if (large)
    throw new Error(
      `${large.name} is over ${MAX_ATTACHMENT_MIB} MiB; upload it under Files instead`,
    );
  const added = await Promise.all(files.map(readAttachment));
  edit(session, { attachments: [...draftOf(session).value.attachments, ...added] });
}

/** @param {Conversation | undefined} open */
async function submit(open) {
  const draft = draftOf(open?.id ?? "").value;
  if (!draft.text.trim() && !draft.attachments.length) return;
  const wantsSecret = (/** @type {Question} */ one) =>
    one.session === open?.id && one.kind === "input" && one.fields.some(({ secret }) => secret);
  if (questions.value.some(wantsSecret) && draft.text.trim() !== "/stop")
    return report(
      "The agent is asking for a secret, and a message is not masked. Answer in its card, or skip it first.",
    );
  const conversation = open ?? conversationOf(randomId(), true);
  const empty = { text: "", attachments: [] };
  edit(open?.id ?? "", empty);
  edit(conversation.id, { ...draft, ...empty, key: undefined });
  if (!open) go("chat", conversation.id);
  dismiss();
  const message = { ...draft, key: draft.key ?? randomId() };
  await conversation
    .send({ ...message, agent: draft.agent ?? conversation.session.value?.agent })
    .catch((error) => {
      restore(conversation.id, message);
      report(error);
    });
}

/** @param {{ conversation?: Conversation, choices?: Choices, onSend: () => void }} props */
export function Composer({ conversation, choices, onSend }) {
  const id = conversation?.id ?? "";
  const [draft, session] = [draftOf(id).value, conversation?.session.value];
  const input = useRef(/** @type {HTMLTextAreaElement | null} */ (null));
  const commands = /^\/\w*$/.test(draft.text)
    ? choices?.commands.filter(({ name }) => name.startsWith(draft.text))
    : [];
  const hasKeyboard = matchMedia("(pointer: fine)").matches;
  useLayoutEffect(() => void (hasKeyboard && input.current?.focus()), [id]);

  const send = (/** @type {Event} */ event) => {
    event.preventDefault();
    onSend();
    void submit(conversation);
  };
  const complete = (/** @type {string} */ name) => {
    edit(id, { text: `${name} ` });
    input.current?.focus();
  };
  const press = (/** @type {KeyboardEvent} */ event) => {
    // A phone's keyboard has no other way to add a line.
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing && hasKeyboard) send(event);
    else if (event.key === "Tab" && !event.shiftKey && commands?.length === 1) {
      event.preventDefault();
      complete(commands[0].name);
    }
  };
  const paste = (/** @type {ClipboardEvent} */ event) => {
    const files = [...(event.clipboardData?.files ?? [])];
    // Office programs add a picture of the text that was copied.
    if (!files.length || event.clipboardData?.types.includes("text/rtf")) return;
    event.preventDefault();
    attach(id, files).catch(report);
  };
  return html`<form class="composer" onSubmit=${send}>
    <div class="row attachments">
      ${draft.attachments.map(
        ({ name, data }, index) =>
          html`<button
            type="button"
            aria-label="Remove ${name}"
            onClick=${() => edit(id, { attachments: draft.attachments.toSpliced(index, 1) })}
          >
            ${data.startsWith("data:image/") && html`<img src=${data} alt="" />`}${name}<${Icon}
              name="close"
            />
          </button>`,
      )}
    </div>
    <textarea
      ref=${input}
      aria-label="Message"
      rows="1"
      autofocus=${hasKeyboard}
      placeholder=${session?.is_running ? "Add to what the agent is doing" : "A message, or / for commands"}
      value=${draft.text}
      onInput=${(/** @type {{ target: HTMLTextAreaElement }} */ { target }) => edit(id, { text: target.value })}
      onKeyDown=${press}
      onPaste=${paste}
    />
    <div class="commands">
      ${commands?.map(
        ({ name, arguments: rest, purpose }) =>
          html`<button type="button" class="plain" onClick=${() => complete(name)}>
            <strong>${name} ${rest}</strong> <span class="quiet">${purpose}</span>
          </button>`,
      )}
    </div>
    <div class="row tools">
      <${FilePicker}
        tone="plain"
        icon="attach"
        label="Attach files"
        take=${(/** @type {File[]} */ files) => attach(id, files)}
      />
      <div class="row grow">
        ${choices && html`<${Selects} id=${id} conversation=${conversation} agents=${choices.agents} />`}
      </div>
      ${session?.is_running && html`<${Action} icon="stop" work=${() => conversation?.stop()}>Stop<//>`}
      <button class="primary" aria-label="Send"><${Icon} name="send" /></button>
    </div>
  </form>`;
}

/** @param {{ id: string, conversation?: Conversation, agents: Choices["agents"] }} props */
function Selects({ id, conversation, agents }) {
  const [draft, session] = [draftOf(id).value, conversation?.session.value];
  const agent = agents.find((one) => one.id === (draft.agent ?? session?.agent)) ?? agents[0];
  const usual = session?.chosen_model ?? agent.model;
  const levels = agent.models.find((one) => one.id === (draft.model ?? usual))?.thinking ?? [];
  /** The first option leaves the choice to the gateway. @param {string} label @param {"agent" | "model" | "thinking"} field @param {string[][]} options */
  const select = (label, field, options) =>
    options.length > 1 &&
    html`<select
      aria-label=${label}
      value=${draft[field] ?? options[0][0]}
      onChange=${(/** @type {{ target: HTMLSelectElement }} */ { target }) => edit(id, { [field]: target.value || undefined })}
    >
      ${options.map(([value, words = value]) => html`<option value=${value}>${words}</option>`)}
    </select>`;
  const others = (/** @type {{ id: string }[]} */ all, /** @type {string | undefined} */ but) =>
    all.flatMap((one) => (one.id === but ? [] : [[one.id]]));
  return html`${select("Agent", "agent", [[agent.id], ...others(agents, agent.id)])}
  ${select("Model", "model", [["", usual ?? "Choose a model"], ...others(agent.models, usual)])}
  ${select("Thinking", "thinking", [["", "Usual thinking"], ...levels.map((level) => [level, `Think: ${level}`])])}`;
}
