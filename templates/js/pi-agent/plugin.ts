// A harness on pi-agent-core. Headstall supplies the model, the history and its tools.

import { Agent, type AgentTool } from "@earendil-works/pi-agent-core";
import { piHarness } from "@headstall/sdk/pi-agent";
import { Type } from "typebox";

const parameters = Type.Object({ text: Type.String() });

const countWords: AgentTool<typeof parameters> = {
  name: "count_words",
  label: "Count words",
  description: "Count the words in a text.",
  parameters,
  execute: async (_id, { text }) => ({
    content: [{ type: "text", text: `${text.match(/\S+/g)?.length ?? 0} words` }],
    details: {},
  }),
};

export const harness = piHarness(({ streamFn, initialState, own }) => {
  const tools = [...initialState.tools, ...own([countWords])];
  return new Agent({ streamFn, initialState: { ...initialState, tools } });
});
