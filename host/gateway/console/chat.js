// The chat page: it draws the open conversation, and takes the user's messages.

import { path } from "./api.js";
import { card } from "./cards.js";
import { Conversation } from "./conversation.js";
import { byId, field, h, sync } from "./dom.js";
import { facts, tokens } from "./format.js";
import { dismiss, report } from "./prompts.js";
import { showSessions } from "./sessions.js";
import { timeline } from "./timeline.js";
import { transcript } from "./transcript.js";

const PANELS = ["sessions", "timeline"];
/** A reader who has scrolled further up than this is not pulled down by new text. */
const NEAR_THE_END_PX = 80;

const [scroller, message, agent] = [byId("scroller"), field("message"), field("agent")];

/** @type {Conversation | undefined} Absent for a new session, until its first message. */
let open;
let isDrawDue = false;
let sticksToEnd = true;
/** What the list of sessions was last fetched for. */
let listed = "";

/** @param {string[]} agents */
export function offerAgents(agents) {
  agent.replaceChildren(...agents.map((id) => h("option", { value: id }, id)));
  agent.hidden = agents.length < 2;
}

/** @param {string | undefined} id */
export async function showChat(id) {
  showPanel("");
  listed = "";
  if (id !== open?.id) {
    select(id);
    await open?.load();
    const last = open?.session?.agent;
    if (last && id === open?.id) agent.value = last;
  }
  redraw();
}

/** @param {string | undefined} id */
function select(id) {
  open?.close();
  open = id === undefined ? undefined : new Conversation(id, redraw);
  sticksToEnd = true;
  byId("to-chat").setAttribute("href", id === undefined ? "#/chat" : path`#/chat/${id}`);
  redraw();
}

/** A narrow screen shows a panel in place of the conversation. @param {string} name */
function showPanel(name) {
  byId("chat").dataset.panel = name;
  for (const panel of PANELS) byId(`show-${panel}`).ariaExpanded = String(panel === name);
}

function redraw() {
  if (!isDrawDue) requestAnimationFrame(draw);
  isDrawDue = true;
}

function draw() {
  isDrawDue = false;
  const { session, questions = [] } = open ?? {};
  const [items, turns] = open ? [transcript(open), timeline(open)] : [[], []];
  sync(byId("transcript"), items);
  sync(byId("turns"), turns);
  sync(
    byId("cards"),
    questions.map((question) => card(question, () => open?.load({ history: false }))),
  );
  say("session-title", open?.id ?? "New session");
  say(
    "session-facts",
    session
      ? facts(session.runtime, session.model, session.usage.input && tokens(session.usage))
      : "",
  );
  say("activity", open ? activity(open) : "");
  byId("welcome").hidden = items.length > 0 || open?.isLoaded === false;
  byId("naming").hidden = Boolean(open);
  byId("no-turns").hidden = turns.length > 0;
  byId("stop").hidden = !open?.isRunning;
  if (sticksToEnd) scroller.scrollTop = scroller.scrollHeight;

  const state = JSON.stringify([open?.id, session?.updated, questions.length]);
  if (state !== listed) showSessions(open?.id).catch(report);
  listed = state;
}

/** Setting the same text again would have a screen reader repeat it. @param {string} id @param {string} text */
function say(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

/** @param {Conversation} conversation */
function activity({ isOffline, questions, outbox, isRunning }) {
  if (isOffline) return "The connection is lost. Trying again…";
  if (questions.length) return "Waiting for you…";
  if (outbox.some((sent) => sent.isWaiting)) return "Your message is queued…";
  return isRunning || outbox.length ? "Working…" : "";
}

async function send() {
  const text = message.value;
  if (!text.trim()) return;
  if (!open) {
    const random = crypto.getRandomValues(new Uint32Array(1))[0].toString(36);
    const id = field("session-name").value.trim() || `chat-${random}`;
    field("session-name").value = "";
    select(id);
    history.replaceState(null, "", path`#/chat/${id}`);
  }
  dismiss();
  message.value = "";
  sticksToEnd = true;
  await open?.send(text, agent.value || undefined).catch((error) => {
    if (error.name !== "AbortError") message.value ||= text;
    report(error);
  });
}

byId("composer").addEventListener("submit", (event) => {
  event.preventDefault();
  void send();
});
message.addEventListener("keydown", (event) => {
  // A phone's keyboard has no other way to add a line.
  if (
    event.key !== "Enter" ||
    event.shiftKey ||
    event.isComposing ||
    matchMedia("(pointer: coarse)").matches
  )
    return;
  event.preventDefault();
  void send();
});
scroller.addEventListener("scroll", () => {
  sticksToEnd =
    scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_THE_END_PX;
});
byId("stop").addEventListener("click", () => open?.stop().catch(report));
// A link to the session that is open changes no address, and must still close the list.
byId("sessions").addEventListener("click", ({ target }) => {
  if (target instanceof Element && target.closest("a")) showPanel("");
});
for (const panel of PANELS) {
  byId(`show-${panel}`).addEventListener("click", () => {
    showPanel(byId("chat").dataset.panel === panel ? "" : panel);
    redraw();
  });
}
