// Stands in for WhatsApp's Cloud API. The client whatsapp-api-js is run against it.

const { createHmac } = require("node:crypto");
const { count, deliver, demand, fileOf, nextId, post, record, run } = require("./platform.js");

/** @typedef {import("whatsapp-api-js/types").ServerMessage} Message */

const [NUMBER, TOKEN, APP_SECRET] = ["42", "the-token-of-the-bot", "the-secret-that-signs"];
const MEDIA_TYPES = ["application/pdf", "audio/ogg", "image/jpeg", "image/png", "text/plain"];
/** @type {Map<string, Blob>} */
const media = new Map();
/** Those who have written in the last day. */
const recent = new Set();
const settings = { webhook: "", number: NUMBER, secret: APP_SECRET };

const failure = (
  /** @type {number} */ status,
  /** @type {number} */ code,
  /** @type {string} */ message,
) => Response.json({ error: { message, type: "OAuthException", code } }, { status });
const bad = (/** @type {string} */ why) => failure(400, 100, why);
const tooFast = () => failure(400, 130429, "Rate limit hit");

/** Each event comes twice, as after a lost answer. @param {object} content */
async function push(content) {
  const metadata = { display_phone_number: "15550000000", phone_number_id: settings.number };
  const changes = [
    { field: "messages", value: { messaging_product: "whatsapp", metadata, ...content } },
  ];
  const body = JSON.stringify({
    object: "whatsapp_business_account",
    entry: [{ id: "1", changes }],
  });
  const headers = {
    "x-hub-signature-256": `sha256=${createHmac("sha256", settings.secret).update(body).digest("hex")}`,
  };
  await post(() => [settings.webhook, { body, headers }]);
  return post(() => [settings.webhook, { body, headers }]);
}

/** @param {Message} message */
function receive(message) {
  recent.add(message.from ?? message.from_user_id);
  return push({
    contacts: [{ wa_id: message.from, user_id: message.from_user_id, profile: { name: "Clover" } }],
    messages: [message],
  });
}

/** An id such as `GB.1` is of someone who hides their number. @param {string} from */
const headOf = (from) => ({
  ...(from.includes(".") ? { from_user_id: from } : { from, from_user_id: `GB.${from}` }),
  id: `wamid.${nextId()}`,
  timestamp: "1700000000",
});

/** @param {any} given */
async function onMessage({
  messaging_product,
  to: number,
  recipient,
  type,
  status,
  typing_indicator,
  ...rest
}) {
  demand(messaging_product === "whatsapp", "messaging_product is required", bad);
  if (status === "read")
    return ((record.typing += Number(typing_indicator?.type === "text")), { success: true });
  demand(!number?.includes("."), "`to` takes only a number", bad);
  const [to, content] = [number ?? recipient, rest[type]];
  const text = type === "text" ? content.body : content.body?.text;
  /** @type {[string, string][]} */
  const buttons =
    content.action?.buttons.map((/** @type {any} */ { reply }) => [reply.title, reply.id]) ?? [];
  demand((text ?? "").length <= (type === "text" ? 4096 : 1024), "the text is too long", bad);
  demand(
    buttons.length <= 3 && buttons.every(([title]) => title.length <= 20),
    "a button is wrong",
    bad,
  );
  demand(!content.preview_url, "its links would be fetched", bad);
  const id = `wamid.${nextId()}`;
  if (recent.has(to)) {
    deliver(
      {
        chat: to,
        text,
        file: await fileOf(media.get(content.id)),
        buttons: Object.fromEntries(buttons),
      },
      tooFast,
      id,
    );
    if (type === "audio" && content.voice) count("voice notes");
  } else {
    const errors = [
      {
        code: 131047,
        title: "Re-engagement message",
        error_data: { details: "More than 24 hours have passed." },
      },
    ];
    void push({
      statuses: [{ id, status: "failed", timestamp: "1700000000", recipient_id: to, errors }],
    });
  }
  return { messaging_product, contacts: [{ input: to, wa_id: to }], messages: [{ id }] };
}

run({
  async serve(request) {
    const [, version, id, part] = new URL(request.url).pathname.split("/");
    if (request.headers.get("authorization") !== `Bearer ${TOKEN}`)
      return (count("bad tokens"), failure(401, 190, "Invalid OAuth access token"));
    if (version === "attachments") return new Response(media.get(id));
    demand(
      /^v2\d\.0$/.test(version) && (id === NUMBER || media.has(id)),
      "there is no such object",
      bad,
    );
    if (part === "messages") return Response.json(await onMessage(await request.json()));
    if (part !== "media")
      return Response.json({ id, url: `https://lookaside.fbsbx.com/attachments/${id}` });
    const [file, made] = [(await request.formData()).get("file"), String(nextId())];
    demand(
      file instanceof File && MEDIA_TYPES.includes(file.type),
      "the file's type is not taken",
      bad,
    );
    media.set(made, /** @type {File} */ (file));
    return Response.json({ id: made });
  },
  say({ from, text, file }) {
    const id = String(nextId());
    media.set(id, new Blob([Buffer.from(file?.base64 ?? "", "base64")]));
    const document = {
      id,
      filename: file?.name ?? "",
      caption: text,
      mime_type: "text/plain",
      sha256: "",
      url: "",
    };
    return receive(
      file
        ? { ...headOf(from), type: "document", document }
        : { ...headOf(from), type: "text", text: { body: text } },
    );
  },
  press: (from, _message, id) =>
    receive({
      ...headOf(from),
      type: "interactive",
      interactive: { type: "button_reply", button_reply: { id, title: "" } },
    }),
  more: {
    set: (given) => Object.assign(settings, given),
    // As after a day.
    forget: () => recent.clear(),
  },
});
