// An OpenAI-compatible model on loopback, whose replies the test scripts.

const { once } = require("node:events");
const { createServer } = require("node:http");
const { text } = require("node:stream/consumers");

/** @typedef {string | Promise<unknown> | { tool: string, input: object } | { status: number, body: string }} Piece */

const NO_REPLY = { status: 400, body: '{"error":{"message":"the script has no reply"}}' };
const [INPUT_TOKENS, OUTPUT_TOKENS] = [1200, 40];

/** Writes a stream of Chat Completions. */
function completions(send) {
  let index = 0;
  const delta = (delta, finish_reason) => send({ choices: [{ index: 0, delta, finish_reason }] });
  return {
    text: (content) => delta({ content }),
    call: (id, name, json) =>
      delta({
        tool_calls: [{ index: index++, id, type: "function", function: { name, arguments: json } }],
      }),
    end() {
      delta({}, index ? "tool_calls" : "stop");
      send({
        choices: [],
        usage: { prompt_tokens: INPUT_TOKENS, completion_tokens: OUTPUT_TOKENS },
      });
      return "data: [DONE]\n\n";
    },
  };
}

/** Writes a stream of Responses, which Codex takes. A reply has either text or calls. */
function responses(send) {
  let [text, output_index] = ["", 0];
  const message = (content) => ({ type: "message", id: "msg_1", role: "assistant", content });
  const item = (stage, item) => send({ type: `response.output_item.${stage}`, output_index, item });
  send({ type: "response.created", response: { id: "resp_1" } });
  return {
    text(delta) {
      if (!text) item("added", message([]));
      text += delta;
      send({
        type: "response.output_text.delta",
        item_id: "msg_1",
        output_index,
        content_index: 0,
        delta,
      });
    },
    call(call_id, name, json) {
      const call = { type: "function_call", id: `fc_${call_id}`, call_id, name };
      item("added", { ...call, arguments: "" });
      item("done", { ...call, arguments: json });
      output_index++;
    },
    end() {
      if (text) item("done", message([{ type: "output_text", text }]));
      const usage = {
        input_tokens: INPUT_TOKENS,
        output_tokens: OUTPUT_TOKENS,
        total_tokens: INPUT_TOKENS + OUTPUT_TOKENS,
      };
      send({ type: "response.completed", response: { id: "resp_1", status: "completed", usage } });
    },
  };
}

exports.startModel = async () => {
  /** @type {Piece[][]} */
  const replies = [];
  /** @type {string[]} */
  const requests = [];
  let [calls, rule] = [0, undefined];
  const server = createServer(async (request, response) => {
    const body = await text(request);
    requests.push(body);
    const pieces = replies.shift() ?? rule?.(body) ?? [NO_REPLY];
    if (pieces[0].status) return response.writeHead(pieces[0].status).end(pieces[0].body);
    response.writeHead(200, { "content-type": "text/event-stream" });
    const send = (chunk) => response.write(`data: ${JSON.stringify(chunk)}\n\n`);
    const writer = request.url.endsWith("/responses") ? responses(send) : completions(send);
    for (const piece of pieces) {
      if (piece instanceof Promise) await piece;
      else if (typeof piece === "string") writer.text(piece);
      else writer.call(`call_${++calls}`, piece.tool, JSON.stringify(piece.input));
    }
    response.end(writer.end());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${server.address().port}/v1`,
    /** The body of each request so far. */
    requests,
    /** Sets the next replies. One pauses at a promise until that is resolved. @param {Piece[][]} next */
    script: (...next) => void replies.splice(0, Infinity, ...next),
    /** Works out each reply from its request, once the script has run out. */
    answer: (next) => void (rule = next),
    stop: () => server.close().closeAllConnections(),
  };
};

/** A pause for a reply, which lasts until `release` is called. */
exports.pause = () => {
  let release;
  const promise = new Promise((resolve) => (release = resolve));
  return Object.assign(promise, { release });
};
