// Receives webhooks, and checks each with the Standard Webhooks library and the file `secret`. It
// appends those that pass to `received`. The file `status` is its answer, where 0 is silence.
const { appendFileSync, readFileSync } = require("node:fs");
const { createServer } = require("node:http");
const { text } = require("node:stream/consumers");
const { Webhook } = require("standardwebhooks");

const server = createServer(async (request, response) => {
  const status = Number(readFileSync("status", "utf8"));
  try {
    const verifier = new Webhook(readFileSync("secret", "utf8"));
    const body = verifier.verify(await text(request), request.headers);
    const line = { id: request.headers["webhook-id"], status, body };
    appendFileSync("received", `${JSON.stringify(line)}\n`);
    if (status) response.writeHead(status, { location: "/elsewhere" }).end();
  } catch (cause) {
    response.writeHead(400).end(String(cause));
  }
});
server.listen(0, "127.0.0.1", () =>
  console.log(JSON.stringify({ type: "listening", ...server.address() })),
);
