// Usage: node on-node.js ai|pi-agent URL [PROMPT]
//
// A library's loop with no sandbox, hook or storage. Without a prompt, each line of stdin is one,
// and an empty line starts a new session.

import { readFile } from "node:fs/promises";
import { createInterface } from "node:readline";

const [library, baseURL, prompt] = process.argv.slice(2);
const schema = { type: "object", properties: { path: { type: "string" } }, required: ["path"] };

/** Each gives a function that starts a session, which gives a function that runs a turn. */
const libraries = {
  async ai() {
    const { jsonSchema, stepCountIs, streamText } = await import("ai");
    const { createOpenAICompatible } = await import("@ai-sdk/openai-compatible");
    const model = createOpenAICompatible({ name: "mock", baseURL })("m");
    const execute = ({ path }) => readFile(path, "utf8");
    const tools = { read: { inputSchema: jsonSchema(schema), execute } };
    return (messages = []) =>
      async (content) => {
        messages.push({ role: "user", content });
        const result = streamText({ model, messages, tools, stopWhen: stepCountIs(200) });
        messages.push(...(await result.responseMessages));
        return result.text;
      };
  },

  async "pi-agent"() {
    const { Agent } = await import("@earendil-works/pi-agent-core");
    const { streamSimple } = await import("@earendil-works/pi-ai/api/openai-completions");
    const model = {
      id: "m",
      provider: "mock",
      api: "openai-completions",
      baseUrl: baseURL,
      input: ["text"],
      cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 },
      contextWindow: 1_000_000,
      maxTokens: 4_096,
    };
    const execute = async (_id, { path }) => ({
      content: [{ type: "text", text: await readFile(path, "utf8") }],
    });
    const tools = [{ name: "read", description: "", parameters: schema, execute }];
    const options = {
      streamFn: streamSimple,
      getApiKey: () => "x",
      initialState: { model, tools },
    };
    return (agent = new Agent(options)) =>
      async (text) => {
        await agent.prompt(text);
        return agent.state.messages.at(-1).content[0]?.text;
      };
  },
};

const start = await libraries[library]();
let turn = start();
for await (const line of prompt ? [prompt] : createInterface({ input: process.stdin })) {
  if (line) {
    console.log(await turn(line));
  } else {
    turn = start();
  }
}
