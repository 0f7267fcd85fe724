// The list of sessions.

/** @import { Question, Summary } from "./types.js" */
import { get, path, request } from "./api.js";
import { openQuestions } from "./conversation.js";
import { badge, byId, h, sync } from "./dom.js";
import { facts, when } from "./format.js";
import { action, confirm } from "./prompts.js";

let latest = 0;

/** @param {string | undefined} current */
export async function showSessions(current) {
  const ticket = ++latest;
  /** @type {[Summary[], Question[]]} */
  const [sessions, questions] = await Promise.all([get("/v1/sessions"), openQuestions()]);
  if (ticket !== latest) return;
  sync(
    byId("session-list"),
    sessions.filter((session) => !session.user).map((session) => {
      const isWaiting = questions.some((question) => question.session === session.id);
      return {
        key: session.id,
        version: facts(session.updated, current, isWaiting),
        make: () => row(session, current, isWaiting),
      };
    }),
  );
}

/** @param {Summary} session @param {string | undefined} current @param {boolean} isWaiting */
function row({ id, runtime, updated }, current, isWaiting) {
  const remove = action("×", "plain", async () => {
    if (
      !(await confirm(
        `Delete ${id}?`,
        "Delete",
        "danger",
        h("p", "", "Its history and its files cannot be brought back."),
      ))
    )
      return;
    await request("DELETE", path`/v1/sessions/${id}`);
    if (id === current) location.hash = "#/chat";
    else await showSessions(current);
  });
  remove.ariaLabel = remove.title = `Delete ${id}`;
  return h(
    "li",
    "",
    h(
      "a",
      { href: path`#/chat/${id}`, ariaCurrent: id === current ? "page" : null },
      h("strong", "", id),
      h(
        "span",
        "quiet",
        facts(when(updated), runtime),
        " ",
        isWaiting && badge("needs you", "warn"),
      ),
    ),
    remove,
  );
}
