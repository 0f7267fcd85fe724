// The official client for JavaScript, against the same model as openai_client.py.
const assert = require("node:assert/strict");
const { OpenAI } = require("openai");
const { zodTextFormat } = require("openai/helpers/zod");
const { z } = require("zod");

const client = new OpenAI({ maxRetries: 0, defaultQuery: { user: "reader" } });
const model = "headstall";
const parameters = { type: "object", properties: { city: { type: "string" } } };

async function main() {
  const messages = [{ role: "user", content: "one" }];
  const streamed = client.chat.completions.stream({ model, user: "s", messages });
  assert.equal(await streamed.finalContent(), "re: one");

  const weather = { name: "weather", description: "", parameters, parse: JSON.parse };
  const runner = client.chat.completions.runTools({
    model,
    messages: [{ role: "user", content: "the weather?" }],
    tools: [
      { type: "function", function: { ...weather, function: ({ city }) => `fog in ${city}` } },
    ],
  });
  assert.equal(await runner.finalContent(), "the tool said: fog in Oslo");

  let text = "";
  const stream = client.responses.stream({ model, input: "two", conversation: "s" });
  stream.on("response.output_text.delta", ({ delta }) => (text += delta));
  assert.equal((await stream.finalResponse()).status, "completed");
  assert.equal(text, "re: two");

  const tools = [{ type: "function", name: "weather", parameters, strict: false }];
  const asked = await client.responses.create({ model, input: "the weather?", tools });
  const { call_id } = asked.output.find((item) => item.type === "function_call");
  const output = { type: "function_call_output", call_id, output: "snow" };
  const input = [{ role: "user", content: "the weather?" }, ...asked.output, output];
  const answer = await client.responses.create({ model, input, tools });
  assert.equal(answer.output_text, "the tool said: snow");

  const format = zodTextFormat(z.object({ degrees: z.number() }), "forecast");
  const forecast = await client.responses.parse({ model, input: "how warm?", text: { format } });
  assert.deepEqual(forecast.output_parsed, { degrees: 4 });

  const refused = client.responses.create({ model, input: "a", background: true });
  await assert.rejects(refused, { status: 400, message: /background/ });
}

main();
