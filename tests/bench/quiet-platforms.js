// As much of Telegram and Discord as bots need that nobody writes to.

const { createServer } = require("node:http");
const { WebSocketServer } = require("ws");

const POLL_MS = 50_000;
const HEARTBEAT_MS = 41_250;
const count = { open: 0, dropped: 0 };

function closed(wasAnswered) {
  count.open--;
  if (!wasAnswered) count.dropped++;
}

const server = createServer(async (request, response) => {
  const answer = (body) => response.end(JSON.stringify(body));
  const body = JSON.parse((await request.toArray()).join("") || "{}");
  const name = request.url.split("/").at(-1);
  if (name in count) return answer(count[name]);
  if (name === "@me") return answer({ id: "1" });
  if (name === "bot") return answer({ url: "wss://gateway.discord.gg" });
  if (name !== "getUpdates") return answer({ ok: true, result: { id: 1, username: "quiet_bot" } });
  if (!body.timeout) return answer({ ok: true, result: [] });
  count.open++;
  response.on("close", () => closed(response.writableEnded));
  setTimeout(answer, POLL_MS, { ok: true, result: [] });
});

new WebSocketServer({ server }).on("connection", (socket) => {
  const send = (frame) => socket.send(JSON.stringify(frame));
  send({ op: 10, d: { heartbeat_interval: HEARTBEAT_MS } });
  socket.on("message", (text) => {
    if (JSON.parse(text).op === 1) return send({ op: 11 });
    count.open++;
    socket.on("close", () => closed(false));
    const d = { session_id: "s", resume_gateway_url: "wss://gateway.discord.gg" };
    send({ op: 0, t: "READY", s: 1, d });
  });
});

server.listen({ port: 0, host: "127.0.0.1", backlog: 4096 }, () =>
  console.log(`http://127.0.0.1:${server.address().port}`),
);
