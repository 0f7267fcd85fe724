// The chat page: one session, or the start of a new one.

/** @import { Choices } from "../types.js" */
/** @import { Conversation } from "./conversation.js" */
import { may } from "../account.js";
import { get, hasStatus, path, send } from "../api.js";
import { facts, tokens } from "../format.js";
import { go, route } from "../route.js";
import { outage, questions } from "../stream/state.js";
import { Action, Empty, Input, useDrop } from "../ui/controls.js";
import { ask, confirmLoss } from "../ui/dialogs.js";
import { Icon } from "../ui/icons.js";
import { useLoad } from "../ui/loading.js";
import { Header } from "../ui/page.js";
import { report } from "../ui/toasts.js";
import { html, useEffect, useLayoutEffect, useMemo, useRef, useSignal } from "../vendor/page.js";
import { Card } from "./cards.js";
import { Children } from "./children.js";
import { Composer, attach } from "./composer.js";
import { conversationOf } from "./conversation.js";
import { draftOf, edit } from "./drafts.js";
import { Timeline } from "./timeline.js";
import { Transcript } from "./transcript.js";

/** A reader who has scrolled further up than this is not pulled down by new text. */
const NEAR_THE_END_PX = 80;
/** Earlier messages are fetched when the reader is this near to the first. */
const NEAR_THE_START_PX = 1500;

export function Chat() {
  const id = route.value.page === "chat" ? route.value.item : "";
  const conversation = useMemo(() => (id ? conversationOf(id) : undefined), [id]);
  useEffect(() => conversation?.open(), [conversation]);
  /** @type {{ value?: Choices }} */
  const { value: choices } = useLoad(() => get("/v1/choices"), []);
  const [showsTimeline, follows] = [useSignal(false), useSignal(true)];
  const session = conversation?.session.value;
  return html`<${Header}
      title=${session?.title ?? session?.id ?? "New session"}
      detail=${session && facts(session.runtime, session.model, session.usage.input && tokens(session.usage))}
    >
      ${
        conversation &&
        session &&
        html`<${Action}
            tone="plain"
            icon="edit"
            label="Rename"
            work=${() => rename(conversation)}
          />
          <${Action}
            tone="plain"
            icon="trash"
            label="Delete this session"
            work=${() => remove(conversation)}
          />
          ${
            may("audit") &&
            html`<button
              class="plain"
              aria-label="Timeline"
              title="Timeline"
              aria-pressed=${showsTimeline.value}
              onClick=${() => (showsTimeline.value = !showsTimeline.value)}
            >
              <${Icon} name="list" />
            </button>`
          }`
      }
    <//>
    <div class="chat" ...${useDrop((files) => attach(id, files))}>
      <section class="talk" aria-label="Conversation">
        ${conversation ? html`<${Thread} key=${id} conversation=${conversation} follows=${follows} />` : html`<${Welcome} />`}
        ${conversation && html`<${Children} key=${`children ${id}`} id=${id} />`}
        <${Composer}
          conversation=${conversation}
          choices=${choices}
          onSend=${() => (follows.value = true)}
        />
      </section>
      ${session && showsTimeline.value && html`<${Timeline} key=${id} conversation=${conversation} />`}
    </div>`;
}

const Welcome = () =>
  html`<div class="scroller welcome">
    <${Empty} title="What should the agent do?"
      >Write below. You can paste or drop pictures and files too.<//
    >
  </div>`;

/** @param {{ conversation: Conversation, follows: { value: boolean } }} props */
function Thread({ conversation, follows }) {
  const { id, history, problem, session, waiting, commands, turns } = conversation;
  const scroller = useRef(/** @type {HTMLElement | null} */ (null));
  const [fromEnd, lastTop, isLoading] = [useRef(0), useRef(0), useRef(false)];
  const first = history.value?.entries[0]?.id ?? 1;
  const own = questions.value.filter((question) => question.session === id);
  const toEnd = () => scroller.current?.scrollTo(0, scroller.current.scrollHeight);

  const loadEarlier = () => {
    if (first === 1 || isLoading.current) return;
    isLoading.current = true;
    conversation
      .loadEarlier()
      .catch(report)
      .finally(() => (isLoading.current = false));
  };
  const scroll = (
    /** @type {{ currentTarget: HTMLElement }} */ {
      currentTarget: { scrollHeight, scrollTop, clientHeight },
    },
  ) => {
    fromEnd.current = scrollHeight - scrollTop;
    // Content that grows also moves the end away, so only a move up counts as leaving it.
    if (fromEnd.current - clientHeight < NEAR_THE_END_PX) follows.value = true;
    else if (scrollTop < lastTop.current) follows.value = false;
    lastTop.current = scrollTop;
    if (scrollTop < NEAR_THE_START_PX && !follows.value) loadEarlier();
  };
  useLayoutEffect(() => {
    follows.value = true;
    const observer = new ResizeObserver(() => follows.value && toEnd());
    for (const element of [scroller.current, scroller.current?.firstElementChild])
      if (element) observer.observe(element);
    return () => observer.disconnect();
  }, []);
  useLayoutEffect(() => void (follows.value && toEnd()), [follows.value]);
  // Earlier messages go in above what is being read.
  useLayoutEffect(() => {
    if (!follows.value)
      scroller.current?.scrollTo(0, scroller.current.scrollHeight - fromEnd.current);
  }, [first]);
  // A long turn's prompt may be further back than the part that was fetched.
  useEffect(
    () => void ((turns.value[0]?.first ?? first) < first && loadEarlier()),
    [first, turns.value[0]?.first],
  );

  const isEmpty =
    !history.value?.entries.length &&
    !history.value?.remarks.length &&
    !waiting.value.length &&
    !commands.value.length &&
    !turns.value.length;
  const isBusy = !outage.value && (session.value?.is_running || waiting.value.length > 0);
  return html`<div
      class="scroller"
      ref=${scroller}
      role="group"
      aria-label="Messages"
      tabindex="0"
      onScroll=${scroll}
    >
      <div class="thread">
        ${first > 1 && html`<button class="earlier" onClick=${loadEarlier}>Show earlier messages</button>`}
        ${
          history.value &&
          isEmpty &&
          (session.value || draftOf(id).peek().text
            ? html`<${Empty} title="What should the agent do?">Write below.<//>`
            : html`<${Empty} title="There is no such session"
                >It may have been deleted. A message starts it afresh.<//
              >`)
        }
        <${Transcript} conversation=${conversation} />
        ${own.map((question) => html`<${Card} key=${question.id} question=${question} />`)}
        ${problem.value && !outage.value && html`<p class="note warn">${problem.value}. This session may not be up to date.</p>`}
        <p class="activity" role="status">
          ${own.length ? "Waiting for you…" : isBusy ? "Working…" : ""}
        </p>
      </div>
    </div>
    ${!follows.value && html`<button class="to-end" onClick=${() => (follows.value = true)}>Go to the latest</button>`}`;
}

/** @param {Conversation} conversation */
const rename = (conversation) =>
  ask({
    title: "Rename this session",
    body: html`<${Input}
      label="Title"
      name="title"
      required
      defaultValue=${conversation.session.value?.title}
    />`,
    verb: "Rename",
    work: async (form) => {
      await send("PATCH", path`/v1/sessions/${conversation.id}`, { title: form.get("title") });
      await conversation.load();
    },
  });

/** @param {Conversation} conversation */
async function remove({ id }) {
  const work = () =>
    send("DELETE", path`/v1/sessions/${id}`).catch((error) => {
      if (!hasStatus(error, 404)) throw error;
    });
  if (
    !(await confirmLoss(
      "Delete",
      "this session",
      "Its history, its children and the files that it delivered go for good.",
      work,
    ))
  )
    return;
  edit(id, { text: "", attachments: [] });
  go("chat");
}
