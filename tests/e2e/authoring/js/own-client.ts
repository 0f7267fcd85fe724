// A harness on OpenAI's own client, which sends the prompt as the request's body if that is JSON.

import { MODEL_URL, modelFetch, type Harness } from "@headstall/sdk";
import { call } from "headstall:agent/tools@1.0.0";
import OpenAI from "openai";

export const harness: Harness = {
  contract: () => ({
    execution: { tag: "embedded" },
    loopOwner: { tag: "harness" },
    historyOwner: { tag: "host" },
    dynamicTools: true,
    dynamicToolHooks: true,
    nativeToolHooks: { tag: "no-native-tools" },
    contextEngine: [],
    compaction: [],
    unsupported: [],
  }),
  claim: () => ({ tag: "accepts" }),
  compact: async () => {},

  async runTurn(turn) {
    const [{ name: model }] = turn.models();
    const prompt = String(turn.input()[0].val);
    if (prompt.startsWith("[")) {
      const [route, body] = JSON.parse(prompt);
      const response = await modelFetch(MODEL_URL + route, {
        method: "POST",
        body: JSON.stringify(body),
      });
      return { text: `${response.status} ${await response.text()}` };
    }
    const client = new OpenAI({
      baseURL: MODEL_URL,
      fetch: modelFetch,
      apiKey: "unused",
      maxRetries: 0,
    });
    const parameters = { type: "object" };
    const run = async (input: string) =>
      (await call({ id: "own-1", name: "exec", arguments: input })).content[0].val;
    const runner = client.chat.completions.runTools({
      model,
      stream: true,
      messages: [{ role: "user", content: prompt }],
      tools: [
        {
          type: "function",
          function: { name: "exec", description: "", parameters, function: run },
        },
      ],
    });
    runner.on("content", (val) => turn.emit({ tag: "text", val }));
    return { text: (await runner.finalContent()) ?? "" };
  },
};
