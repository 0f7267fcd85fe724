// An OpenAI-compatible model on loopback, whose replies the test scripts.

const { once } = require("node:events");
const { createServer } = require("node:http");
const { text } = require("node:stream/consumers");

/** @typedef {string | Promise<unknown> | { tool: string, input: object }} Piece */

exports.startModel = async () => {
  /** @type {Piece[][]} */
  const replies = [];
  /** @type {string[]} */
  const requests = [];
  let calls = 0;
  const server = createServer(async (request, response) => {
    requests.push(await text(request));
    const pieces = replies.shift();
    if (!pieces) {
      response.writeHead(400, { "content-type": "application/json" });
      return response.end(JSON.stringify({ error: { message: "the script has no reply" } }));
    }
    response.writeHead(200, { "content-type": "text/event-stream" });
    const send = (chunk) => response.write(`data: ${JSON.stringify(chunk)}\n\n`);
    let index = 0;
    for (const piece of pieces) {
      if (piece instanceof Promise) await piece;
      else if (typeof piece === "string")
        send({ choices: [{ index: 0, delta: { content: piece } }] });
      else {
        const call = { name: piece.tool, arguments: JSON.stringify(piece.input) };
        const tool_calls = [
          { index: index++, id: `call_${++calls}`, type: "function", function: call },
        ];
        send({ choices: [{ index: 0, delta: { tool_calls } }] });
      }
    }
    send({ choices: [{ index: 0, delta: {}, finish_reason: index ? "tool_calls" : "stop" }] });
    send({ choices: [], usage: { prompt_tokens: 1200, completion_tokens: 40 } });
    response.end("data: [DONE]\n\n");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${server.address().port}/v1`,
    /** The body of each request so far. */
    requests,
    /** Sets the next replies. One pauses at a promise until that is resolved. @param {Piece[][]} next */
    script: (...next) => void replies.splice(0, Infinity, ...next),
    stop: () => server.close().closeAllConnections(),
  };
};

/** A pause for a reply, which lasts until `release` is called. */
exports.pause = () => {
  let release;
  const promise = new Promise((resolve) => (release = resolve));
  return Object.assign(promise, { release });
};
