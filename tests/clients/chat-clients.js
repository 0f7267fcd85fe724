// Usage: node chat-clients.js slack|whatsapp URL
//
// Has a platform's published client talk with its stand-in, which shows that they agree.

const assert = require("node:assert/strict");
const { once } = require("node:events");
const { createServer } = require("node:http");
const { text } = require("node:stream/consumers");

const [platform, url] = process.argv.slice(2);
const control = async (name, given = {}) =>
  (await fetch(`${url}/control/${name}`, { method: "POST", body: JSON.stringify(given) })).json();

async function slack() {
  const { SocketModeClient } = require("@slack/socket-mode");
  const { WebClient } = require("@slack/web-api");
  await control("set", { socketRoot: url.replace("http", "ws"), fileRoot: url });
  const clientOptions = { slackApiUrl: `${url}/api/` };
  const web = new WebClient("xoxb-the-token-of-the-bot", clientOptions);
  const socket = new SocketModeClient({ appToken: "xapp-the-token-of-the-app", clientOptions });
  await socket.start();
  const heard = once(socket, "message");
  await control("say", { from: "7", text: "hay" });
  const [{ event, ack }] = await heard;
  await ack();
  await control("mishaps", ["slow"]);
  const { channel } = event;
  const { ts } = await web.chat.postMessage({ channel, text: "oats", unfurl_links: false });
  await web.chat.update({ channel, ts, text: `re: ${event.text}` });
  await web.files.uploadV2({ channel_id: channel, filename: "feed.txt", content: "bran" });
  assert.equal(await control("waiting"), 0);
}

async function whatsapp() {
  const { WhatsAppAPI } = require("whatsapp-api-js");
  const { Document, Text } = require("whatsapp-api-js/messages");
  const moved = (address, request) => fetch(url + new URL(address).pathname, request);
  const client = new WhatsAppAPI({
    token: "the-token-of-the-bot",
    appSecret: "the-secret-that-signs",
    v: "v24.0",
    ponyfill: { fetch: moved, subtle: crypto.subtle },
  });
  let heard;
  client.on.message = (given) => (heard = given);
  const server = createServer(async (request, response) => {
    const body = await text(request);
    await client.post(JSON.parse(body), body, request.headers["x-hub-signature-256"]);
    response.end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  await control("set", { webhook: `http://127.0.0.1:${server.address().port}` });
  await control("say", { from: "7", text: "hay" });
  const { phoneID, from, message } = heard;
  await client.sendMessage(phoneID, from, new Text(`re: ${message.text.body}`));
  const form = new FormData();
  form.set("file", new File(["bran"], "feed.txt", { type: "text/plain" }));
  const { id } = await client.uploadMedia(phoneID, form);
  await client.sendMessage(phoneID, from, new Document(id, true, undefined, "feed.txt"));
}

({ slack, whatsapp })[platform]().then(() => process.exit());
