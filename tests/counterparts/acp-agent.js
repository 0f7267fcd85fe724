// An ACP agent that does as its prompt says, for the parts of the protocol that OpenCode leaves
// unused. The prompt's last line is a JSON list of requests, and the answer lists their outcomes.
const { createInterface } = require("node:readline");

const waiting = new Map();
const send = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));
const update = (fields) =>
  send({ method: "session/update", params: { sessionId: "s", update: fields } });

function request(method, params) {
  const id = waiting.size;
  send({ id, method, params: { sessionId: "s", ...params } });
  return new Promise((resolve) => waiting.set(id, resolve));
}

// Asks for a terminal's output until it has `text`.
async function watch(terminalId, text) {
  const outcome = await request("terminal/output", { terminalId });
  if (outcome.output?.includes(text) !== false || outcome.exitStatus) return outcome;
  await new Promise((resolve) => setTimeout(resolve, 20));
  return watch(terminalId, text);
}

async function perform(prompt) {
  const outcomes = [];
  let terminalId;
  for (const [method, params] of JSON.parse(prompt.at(-1).text)) {
    if (method === "update") update(params);
    else if (method === "env") outcomes.push(process.env[params]);
    // oxlint-disable-next-line no-await-in-loop -- the next step needs this one to have ended
    else if (method === "watch") outcomes.push(await watch(terminalId, params));
    // oxlint-disable-next-line no-await-in-loop -- each step may need the last one's terminal
    else outcomes.push(await request(method, { terminalId, ...params }));
    terminalId = outcomes.at(-1)?.terminalId ?? terminalId;
  }
  update({
    sessionUpdate: "agent_message_chunk",
    content: { type: "text", text: JSON.stringify(outcomes) },
  });
  return { stopReason: "end_turn", usage: { inputTokens: 5, outputTokens: 2, totalTokens: 7 } };
}

createInterface({ input: process.stdin }).on("line", async (line) => {
  const { id, method, params, result, error } = JSON.parse(line);
  if (method === "initialize") send({ id, result: { protocolVersion: 1 } });
  else if (method === "session/new") send({ id, result: { sessionId: "s" } });
  else if (method === "session/prompt") send({ id, result: await perform(params.prompt) });
  else if (!method) waiting.get(id)(result ?? { error: error.message, code: error.code });
});
