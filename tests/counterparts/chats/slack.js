// Stands in for Slack's Web API, Socket Mode and Events API. Slack's own clients are run against it.

const { createHmac } = require("node:crypto");
const { count, deliver, demand, edit, nextId, post, record, run } = require("./platform.js");

/**
 * @typedef {import("@slack/types").GenericMessageEvent} MessageEvent
 * @typedef {import("@slack/types").KnownBlock} Block
 */

const [BOT, BOT_TOKEN, APP_TOKEN] = [
  "UBARN",
  "xoxb-the-token-of-the-bot",
  "xapp-the-token-of-the-app",
];
const SIGNING_SECRET = "the-secret-that-signs";
/** @type {Map<string, object>} The envelopes that have not been acknowledged. */
const open = new Map();
/** @type {Map<string, { name: string, data: Buffer, length?: number }>} */
const files = new Map();
const tickets = new Set();
/** @type {import("ws").WebSocket | undefined} */
let current;
const settings = {
  webhook: "",
  socketRoot: "wss://wss-primary.slack.com",
  fileRoot: "https://files.slack.com",
};

const bad = (/** @type {string} */ error) => Response.json({ ok: false, error });
const tooFast = () =>
  Response.json(
    { ok: false, error: "ratelimited" },
    { status: 429, headers: { "retry-after": "1" } },
  );
const nextTs = () => `1700000000.00${nextId()}`;
/** In a test, a direct chat has its person's id. */
const chatOf = (/** @type {string} */ channel) => channel.replace(/^D/, "");

/** @param {string} text */
function checkText(text) {
  demand(text && text.length <= 40_000, "no_text", bad);
  demand(!/<[!@#]/.test(text), "it pings someone", bad);
}

/** @type {Record<string, (given: Record<string, string>) => object>} */
const methods = {
  "auth.test": () =>
    /** @satisfies {import("@slack/web-api").AuthTestResponse} */ ({
      ok: true,
      user_id: BOT,
      team_id: "farm",
    }),
  "apps.connections.open"() {
    const ticket = String(nextId());
    tickets.add(ticket);
    return { url: `${settings.socketRoot}/link/?ticket=${ticket}` };
  },
  "chat.postMessage"({ channel, text, thread_ts, blocks = "[]", unfurl_links }) {
    checkText(text);
    demand(unfurl_links === "false", "its links would be fetched", bad);
    const elements = /** @type {Block[]} */ (JSON.parse(blocks)).flatMap((block) =>
      block.type === "actions" ? block.elements : [],
    );
    const buttons = elements.flatMap((one) =>
      one.type === "button" ? [[one.text.text, one.value]] : [],
    );
    demand(
      buttons.every(([label]) => label && label.length <= 75),
      "invalid_blocks",
      bad,
    );
    return {
      channel,
      ts: deliver(
        { chat: chatOf(channel), thread: thread_ts, text, buttons: Object.fromEntries(buttons) },
        tooFast,
        nextTs(),
      ),
    };
  },
  "chat.update"({ ts, text }) {
    checkText(text);
    demand(edit(ts, text), "message_not_found", bad);
    return { ts };
  },
  "files.getUploadURLExternal"({ filename, length }) {
    const file_id = `F${nextId()}`;
    files.set(file_id, { name: filename, data: Buffer.alloc(0), length: Number(length) });
    return { file_id, upload_url: `${settings.fileRoot}/upload/${file_id}` };
  },
  "files.completeUploadExternal"({ files: listed, channel_id, thread_ts }) {
    const file = files.get(JSON.parse(listed)[0].id);
    demand(file && file.length === file.data.length, "file_not_found", bad);
    deliver(
      {
        chat: chatOf(channel_id),
        thread: thread_ts,
        file: file && { name: file.name, text: String(file.data) },
      },
      tooFast,
    );
    return { files: [] };
  },
};

/**
 * @param {string} body
 * @param {{ age?: number, secret?: string }} [wrong]
 */
function sendWebhook(body, { age = 0, secret = SIGNING_SECRET } = {}) {
  return post(() => {
    const timestamp = String(Math.floor(Date.now() / 1000) - age);
    const signature = createHmac("sha256", secret).update(`v0:${timestamp}:${body}`).digest("hex");
    return [
      settings.webhook,
      {
        body,
        headers: { "x-slack-request-timestamp": timestamp, "x-slack-signature": `v0=${signature}` },
      },
    ];
  });
}

/**
 * @param {"events_api" | "interactive"} type
 * @param {object} payload
 */
function push(type, payload) {
  const json = JSON.stringify(payload);
  if (settings.webhook)
    return sendWebhook(
      type === "interactive" ? String(new URLSearchParams({ payload: json })) : json,
    );
  const envelope = { envelope_id: `e${nextId()}`, type, payload, accepts_response_payload: false };
  open.set(envelope.envelope_id, envelope);
  current?.send(JSON.stringify(envelope));
}

run({
  async serve(request) {
    const [, kind, name] = new URL(request.url).pathname.split("/");
    const isForm = request.headers.get("content-type")?.startsWith("multipart/");
    const token = request.headers.get("authorization")?.replace("Bearer ", "");
    const file = files.get(name);
    if (kind === "upload" && file) {
      const data = isForm
        ? /** @type {Blob} */ ((await request.formData()).get("body"))
        : await request.blob();
      file.data = Buffer.from(await data.arrayBuffer());
      return new Response(`OK - ${file.data.length}`);
    }
    if (token !== BOT_TOKEN && token !== APP_TOKEN)
      return (count("bad tokens"), bad("invalid_auth"));
    demand(
      (token === APP_TOKEN) === (name === "apps.connections.open"),
      "not_allowed_token_type",
      bad,
    );
    if (kind === "files-pri") return new Response(/** @type {any} */ (file?.data));
    demand(methods[name], "unknown_method", bad);
    return Response.json({
      ok: true,
      ...methods[name](Object.fromEntries(new URLSearchParams(await request.text()))),
    });
  },
  connect(socket, url) {
    if (!tickets.delete(url.searchParams.get("ticket")))
      return (record.faults.push("a ticket was used twice"), socket.close());
    count("sockets");
    current = socket;
    socket.on("message", (data) => open.delete(JSON.parse(String(data)).envelope_id));
    [{ type: "hello", num_connections: 1 }, ...open.values()].forEach((frame) =>
      socket.send(JSON.stringify(frame)),
    );
  },
  async say({ from, text, group, thread, mention, file }) {
    const [ts, id] = [nextTs(), `F${nextId()}`];
    files.set(id, { name: file?.name ?? "", data: Buffer.from(file?.base64 ?? "", "base64") });
    const escaped = text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
    const common = {
      user: from,
      ts,
      event_ts: ts,
      channel: group ?? `D${from}`,
      thread_ts: thread,
      text: mention ? `<@${BOT}> ${escaped}` : escaped,
    };
    /** @type {MessageEvent} */
    const message = {
      ...common,
      type: "message",
      subtype: undefined,
      channel_type: group ? "channel" : "im",
    };
    const shared = file && {
      subtype: "file_share",
      files: [
        { id, name: file.name, url_private_download: `${settings.fileRoot}/files-pri/${id}` },
      ],
    };
    /** @type {import("@slack/types").AppMentionEvent[]} */
    const twins = mention ? [{ ...common, type: "app_mention" }] : [];
    const events = [{ ...message, ...shared }, ...twins];
    // The two events of a mention come in any order.
    for (const event of count("events") % 2 ? events : events.reverse()) {
      await push("events_api", {
        type: "event_callback",
        team_id: "farm",
        event_id: `Ev${nextId()}`,
        event,
      });
    }
  },
  press: (from, { chat, thread }, value) =>
    push("interactive", {
      type: "block_actions",
      team: { id: "farm" },
      user: { id: from, username: "clover" },
      channel: { id: `D${chat}` },
      message: { thread_ts: thread },
      actions: [{ type: "button", action_id: value, value, action_ts: nextTs() }],
    }),
  more: {
    set: (given) => Object.assign(settings, given),
    refresh: () =>
      current?.send(JSON.stringify({ type: "disconnect", reason: "refresh_requested" })),
    verify: (wrong) =>
      sendWebhook(JSON.stringify({ type: "url_verification", challenge: "say-this" }), wrong),
    waiting: () => open.size,
  },
});
