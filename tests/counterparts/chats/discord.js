// Stands in for Discord's API and gateway. Its shapes are checked against discord-api-types.

const api = require("discord-api-types/v10");
const { count, deliver, demand, edit, fileOf, nextId, record, run } = require("./platform.js");

const {
  GatewayOpcodes: Op,
  GatewayCloseCodes: Close,
  GatewayIntentBits: Intent,
  ChannelType,
} = api;
const TOKEN = "the-token-of-the-bot";
const BOT = {
  id: "42",
  username: "barn",
  discriminator: "0",
  global_name: null,
  avatar: null,
  bot: true,
};
const HEARTBEAT_MS = 2000;
/** @type {{ id: string, events: string[], socket?: import("ws").WebSocket } | undefined} */
let session;
/** @type {Map<string, Buffer>} */
const files = new Map();
/** @type {Map<string, string>} By each thread, its channel. */
const parents = new Map();
/** @type {Map<unknown, number>} By each nonce, its message's place in the record. */
const nonces = new Map();
const settings = { acks: true, hasContent: true, starts: 1000 };

const failure = (/** @type {number} */ status, /** @type {string} */ message) =>
  Response.json({ message, code: 0 }, { status });
const bad = (/** @type {string} */ why) => failure(400, why);
const tooFast = () =>
  Response.json(
    /** @satisfies {api.RESTRateLimit} */ ({
      message: "Slow down",
      retry_after: 1.0,
      global: false,
    }),
    { status: 429 },
  );

/**
 * @param {`${api.GatewayDispatchEvents}`} t
 * @param {unknown} d
 */
function dispatch(t, d) {
  const frame = JSON.stringify({ op: Op.Dispatch, s: (session?.events.length ?? 0) + 1, t, d });
  session?.events.push(frame);
  session?.socket?.send(frame);
}

/**
 * @param {import("ws").WebSocket} socket
 * @param {URL} url
 * @param {api.GatewaySendPayload} frame
 */
function onFrame(socket, url, frame) {
  if (frame.op === Op.Heartbeat) {
    count("heartbeats");
    return settings.acks && socket.send(JSON.stringify({ op: Op.HeartbeatAck }));
  }
  if (frame.op !== Op.Identify && frame.op !== Op.Resume) return socket.close(Close.UnknownOpcode);
  if (frame.d.token !== TOKEN) return socket.close(Close.AuthenticationFailed);
  if (frame.op === Op.Identify) {
    count("identifies");
    const needed = Intent.GuildMessages | Intent.DirectMessages | Intent.MessageContent;
    if (frame.d.intents !== needed) record.faults.push(`the intents are ${frame.d.intents}`);
    if (!settings.hasContent) return socket.close(Close.DisallowedIntents);
    session = { id: `session-${nextId()}`, events: [], socket };
    /** @type {Partial<api.GatewayReadyDispatchData>} */
    const ready = {
      user: BOT,
      session_id: session.id,
      resume_gateway_url: "wss://resume.discord.gg/again",
    };
    return dispatch("READY", ready);
  }
  if (!url.pathname.startsWith("/again")) record.faults.push("it has resumed at the wrong address");
  if (frame.d.session_id !== session?.id)
    return socket.send(JSON.stringify({ op: Op.InvalidSession, d: false }));
  count("resumes");
  Object.assign(settings, { acks: true });
  session.socket = socket;
  session.events.slice(frame.d.seq).forEach((missed) => socket.send(missed));
  dispatch("RESUMED", {});
}

/**
 * @param {Request} request
 * @param {string} channel
 * @param {string} [replaces]
 */
async function onMessage(request, channel, replaces) {
  const form = request.headers.get("content-type")?.startsWith("multipart/")
    ? await request.formData()
    : undefined;
  /** @type {api.RESTPostAPIChannelMessageJSONBody} */
  const given = form ? JSON.parse(String(form.get("payload_json"))) : await request.json();
  const [text, file] = [given.content ?? "", await fileOf(form?.get("files[0]"))];
  demand(text.length <= 2000 && (text.trim() || file), "the content is empty or too long", bad);
  demand(given.allowed_mentions?.parse?.length === 0, "it could ping everyone", bad);
  demand(Number(given.flags) & api.MessageFlags.SuppressEmbeds, "its links would be fetched", bad);
  demand(String(given.nonce ?? "").length <= 25, "the nonce is too long", bad);
  if (replaces) return (demand(edit(replaces, text), "Unknown Message", bad), replaces);
  const known = record.sent[nonces.get(given.nonce) ?? -1];
  if (known && given.enforce_nonce) return known.id;
  const rows = (given.components ?? []).map((row) =>
    row.type === api.ComponentType.ActionRow ? row.components : [],
  );
  const buttons = rows
    .flat()
    .map((one) => ["label" in one && one.label, "custom_id" in one && one.custom_id]);
  demand(
    rows.every((row) => row.length <= 5) && buttons.flat().every((one) => one && one.length <= 80),
    "a button is wrong",
    bad,
  );
  const [chat, thread] = parents.has(channel) ? [parents.get(channel) ?? "", channel] : [channel];
  const message = {
    chat,
    thread,
    text,
    file,
    replyTo: given.message_reference?.message_id,
    buttons: Object.fromEntries(buttons),
  };
  const place = record.sent.length;
  try {
    return deliver(message, tooFast);
  } finally {
    if (record.sent.length > place) nonces.set(given.nonce, place);
  }
}

const userOf = (/** @type {string} */ id) => ({ ...BOT, id, username: "clover", bot: false });

run({
  async serve(request) {
    const path = new URL(request.url).pathname.replace("/api/v10", "");
    const [, kind, id, part, last] = path.split("/");
    if (kind === "attachments") {
      demand(!request.headers.has("authorization"), "the token went to the file server", bad);
      return new Response(/** @type {any} */ (files.get(id)));
    }
    demand(
      request.headers.get("user-agent")?.startsWith("DiscordBot ("),
      "the user agent is wrong",
      bad,
    );
    if (request.headers.get("authorization") !== `Bot ${TOKEN}`)
      return (count("bad tokens"), failure(401, "401: Unauthorized"));
    if (path === "/users/@me") return Response.json(BOT);
    if (path === api.Routes.gatewayBot()) {
      const session_start_limit = {
        total: 1000,
        remaining: settings.starts,
        reset_after: 3_600_000,
        max_concurrency: 1,
      };
      return Response.json(
        /** @satisfies {api.APIGatewayBotInfo} */ ({
          url: "wss://gateway.discord.gg",
          shards: 1,
          session_start_limit,
        }),
      );
    }
    if (path === api.Routes.channel(id))
      return Response.json({ id, type: ChannelType.PublicThread, parent_id: parents.get(id) });
    if (part === "messages") return Response.json({ id: await onMessage(request, id, last) });
    if (path === api.Routes.channelTyping(id)) record.typing++;
    else
      demand(
        path === api.Routes.interactionCallback(id, part) && count("presses answered"),
        `no ${path}`,
        bad,
      );
    return new Response(null, { status: 204 });
  },
  connect(socket, url) {
    if (url.searchParams.get("v") !== api.GatewayVersion)
      return socket.close(Close.InvalidAPIVersion);
    socket.on("message", (data) => onFrame(socket, url, JSON.parse(String(data))));
    socket.on(
      "close",
      (code) =>
        (code === 1000 || code === 1001) && session?.socket === socket && (session = undefined),
    );
    socket.send(JSON.stringify({ op: Op.Hello, d: { heartbeat_interval: HEARTBEAT_MS } }));
  },
  say({ from, text, group, thread, mention, file }) {
    const id = String(nextId());
    files.set(id, Buffer.from(file?.base64 ?? "", "base64"));
    if (thread && group) parents.set(thread, group);
    const url = `https://cdn.discordapp.com/attachments/${id}/file?ex=1`;
    /** @type {Partial<api.GatewayMessageCreateDispatchData>} */
    const message = {
      id,
      type: api.MessageType.Default,
      author: userOf(from),
      channel_id: thread ?? group ?? from,
      channel_type: thread
        ? ChannelType.PublicThread
        : group
          ? ChannelType.GuildText
          : ChannelType.DM,
      guild_id: group && "farm",
      content: mention ? `<@${BOT.id}> ${text}` : text,
      mentions: mention ? [BOT] : [],
      attachments: file ? [{ id, filename: file.name, size: 1, url, proxy_url: url }] : [],
    };
    dispatch("MESSAGE_CREATE", message);
  },
  press(from, { chat }, custom_id) {
    /** @type {Partial<api.APIMessageComponentInteraction>} */
    const interaction = {
      id: String(nextId()),
      type: api.InteractionType.MessageComponent,
      token: "for-this-press",
      channel_id: chat,
      user: userOf(from),
      data: { component_type: api.ComponentType.Button, custom_id },
    };
    dispatch("INTERACTION_CREATE", interaction);
  },
  more: {
    set: (given) => Object.assign(settings, given),
    close: (code) => session?.socket?.close(code),
    reconnect: () => session?.socket?.send(JSON.stringify({ op: Op.Reconnect, d: null })),
    forget() {
      session?.socket?.terminate();
      session = undefined;
    },
  },
});
