// Stands in for Telegram's Bot API. Its shapes are checked against @grammyjs/types.

const { EventEmitter, once } = require("node:events");
const {
  Refusal,
  count,
  deliver,
  demand,
  edit,
  fileOf,
  nextId,
  post,
  record,
  run,
} = require("./platform.js");

/**
 * @typedef {import("@grammyjs/types").ApiMethods<File>} Methods
 * @typedef {import("@grammyjs/types").Update} Update
 * @typedef {import("@grammyjs/types").ApiError} ApiError
 */
/**
 * @template {keyof Methods} Name
 * @typedef {NonNullable<Parameters<Methods[Name]>[0]>} Given
 */

const TOKEN = "42:the-token-of-the-bot";
const BOT = { id: 42, is_bot: true, first_name: "Barn", username: "barn_bot" };
const TAGS = /<(\/?)(b|i|s|u|a|code|pre|blockquote)(?: (?:href|class)="[^"<>]*")?>/g;
/** @type {Update[]} */
let waiting = [];
/** @type {Map<string, Buffer>} */
const files = new Map();
const news = new EventEmitter();
/** @type {Given<"setWebhook"> | undefined} */
let webhook;
let updateId = 5000;

const failure = (
  /** @type {number} */ status,
  /** @type {string} */ description,
  parameters = {},
) =>
  Response.json(
    /** @satisfies {ApiError} */ ({ ok: false, error_code: status, description, parameters }),
    { status },
  );
const bad = (/** @type {string} */ why) => failure(400, `Bad Request: ${why}`);
const tooFast = () => failure(429, "Too Many Requests: retry after 1", { retry_after: 1 });

/** @param {Pick<Given<"sendMessage">, "text" | "parse_mode" | "link_preview_options">} given */
function checkText({ text, parse_mode }) {
  const open = [];
  for (const [, closes, tag] of parse_mode ? text.matchAll(TAGS) : []) {
    demand(closes ? open.pop() === tag : open.push(tag), "can't parse entities", bad);
  }
  const plain = parse_mode ? text.replace(TAGS, "") : text;
  demand(
    !parse_mode || (open.length === 0 && !/[<>]|&(?!lt;|gt;|amp;|quot;)/.test(plain)),
    "can't parse entities",
    bad,
  );
  const { length } = plain.replace(/&\w+;/g, "&").trim();
  demand(length > 0 && length <= 4096, "message is empty or too long", bad);
  demand(!/href="tg:/.test(text), "a link mentions someone", bad);
}

/** @param {Pick<Given<"sendMessage">, "chat_id" | "message_thread_id" | "reply_parameters">} given */
function placeOf({ chat_id, message_thread_id, reply_parameters }) {
  demand(Number(message_thread_id) !== 1, "message thread not found", bad);
  const replyTo = reply_parameters?.message_id?.toString();
  return { chat: String(chat_id), thread: message_thread_id?.toString(), replyTo };
}

/** @type {{ [Name in keyof Methods]?: (given: Given<Name>, signal: AbortSignal) => unknown }} */
const methods = {
  getMe: () => BOT,
  deleteWebhook: () => !(webhook = undefined),
  setWebhook(given) {
    demand(/^[\w-]{1,256}$/.test(given.secret_token ?? ""), "secret token is wrong", bad);
    return Boolean((webhook = given));
  },
  async getUpdates({ offset = 0, timeout = 0 }, signal) {
    demand(!webhook, "can't use getUpdates method while webhook is active", (why) =>
      failure(409, why),
    );
    waiting = waiting.filter((update) => update.update_id >= offset);
    news.emit("change", "rival");
    const enough = AbortSignal.any([signal, AbortSignal.timeout(timeout * 1000)]);
    const [why] =
      waiting.length > 0 ? [] : await once(news, "change", { signal: enough }).catch(() => []);
    if (why === "rival") {
      count("conflicts");
      throw new Refusal(failure(409, "Conflict: terminated by other getUpdates request"));
    }
    return waiting.slice(0, 100);
  },
  sendMessage(given) {
    checkText(given);
    const markup = given.reply_markup;
    const keys = markup && "inline_keyboard" in markup ? markup.inline_keyboard.flat() : [];
    const buttons = keys.map((key) => [key.text, "callback_data" in key ? key.callback_data : ""]);
    demand(
      buttons.every(([, data]) => Buffer.byteLength(data) <= 64),
      "BUTTON_DATA_INVALID",
      bad,
    );
    demand(markup || given.link_preview_options?.is_disabled, "its links would be fetched", bad);
    const message = { ...placeOf(given), text: given.text, buttons: Object.fromEntries(buttons) };
    return { message_id: Number(deliver(message, tooFast)) };
  },
  editMessageText({ text = "", message_id, parse_mode }) {
    checkText({ text, parse_mode });
    if (record.sent.some((one) => one.id === String(message_id) && one.text === text)) {
      throw new Refusal(bad("message is not modified"));
    }
    demand(edit(String(message_id), text), "message to edit not found", bad);
    return { message_id };
  },
  sendChatAction: (given) => (
    placeOf(given),
    (record.typing += Number(given.action === "typing")),
    true
  ),
  sendDocument: async (given) => ({
    message_id: deliver({ ...placeOf(given), file: await fileOf(given.document) }, tooFast),
  }),
  sendPhoto: async (given) => ({
    message_id: deliver({ ...placeOf(given), file: await fileOf(given.photo) }, tooFast),
  }),
  async sendVoice(given) {
    const message_id = deliver({ ...placeOf(given), file: await fileOf(given.voice) }, tooFast);
    return (count("voice notes"), { message_id });
  },
  getFile: ({ file_id }) => ({ file_id, file_path: `documents/${file_id}` }),
  answerCallbackQuery: () => Boolean(count("presses answered")),
};

/** @param {Omit<Update, "update_id">} content */
function push(content) {
  const update = { ...content, update_id: updateId++ };
  if (webhook) {
    const headers = { "x-telegram-bot-api-secret-token": webhook.secret_token ?? "" };
    const url = webhook.url;
    return post(() => [url, { headers, body: JSON.stringify(update) }]);
  }
  waiting.push(update);
  news.emit("change");
}

const userOf = (/** @type {string} */ id) => ({
  id: Number(id),
  is_bot: false,
  first_name: "Clover",
});
const chatOf = (/** @type {string} */ id) =>
  id.startsWith("-")
    ? /** @type {const} */ ({ id: Number(id), type: "supergroup", title: "Stable" })
    : /** @type {const} */ ({ id: Number(id), type: "private", first_name: "Clover" });

run({
  async serve(request) {
    const [, isFile, token, name] =
      /^\/(file\/)?bot([^/]*)\/(.*)$/.exec(new URL(request.url).pathname) ?? [];
    if (token !== TOKEN) return (count("bad tokens"), failure(401, "Unauthorized"));
    if (isFile) return new Response(/** @type {any} */ (files.get(name.replace("documents/", ""))));
    const isForm = request.headers.get("content-type")?.startsWith("multipart/");
    const given = isForm ? Object.fromEntries(await request.formData()) : await request.json();
    const method = /** @type {any} */ (methods)[name];
    demand(method, `there is no method ${name}`, (why) => failure(404, why));
    return Response.json({ ok: true, result: await method(given, request.signal) });
  },
  say({ from, text, group, thread, mention, file }) {
    const [message_id, said] = [nextId(), mention ? `@Barn_Bot ${text}` : text];
    files.set(`f${message_id}`, Buffer.from(file?.base64 ?? "", "base64"));
    const document = { file_id: `f${message_id}`, file_unique_id: "u", file_name: file?.name };
    const topic = thread ? { message_thread_id: Number(thread), is_topic_message: true } : {};
    const content = file ? { document, caption: said } : { text: said };
    return push({
      message: {
        message_id,
        date: 1,
        from: userOf(from),
        chat: chatOf(group ?? from),
        ...topic,
        ...content,
      },
    });
  },
  press(from, { id, chat }, data) {
    const message = { message_id: Number(id), date: 1, chat: chatOf(chat) };
    return push({
      callback_query: {
        id: String(nextId()),
        from: userOf(from),
        chat_instance: "c",
        message,
        data,
      },
    });
  },
  more: {
    // As after a silent week.
    lower: () => (updateId = 7),
    waiting: () => waiting.length,
  },
});
