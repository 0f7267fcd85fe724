// Stands in for the service that Codex sends feedback to. It runs in a folder with a `key` and a
// `cert`, and appends each body to `received`.
const { appendFileSync, readFileSync } = require("node:fs");
const { createServer } = require("node:https");
const { buffer } = require("node:stream/consumers");
const { gunzipSync } = require("node:zlib");

const identity = { key: readFileSync("key"), cert: readFileSync("cert") };
const server = createServer(identity, async (request, response) => {
  const body = await buffer(request);
  appendFileSync(
    "received",
    request.headers["content-encoding"] === "gzip" ? gunzipSync(body) : body,
  );
  response.end("{}");
});
server.listen(0, "127.0.0.1", () =>
  console.log(JSON.stringify({ type: "listening", ...server.address() })),
);
