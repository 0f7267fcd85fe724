// A loop on `ai` that asks an aside, repairs arguments, and sends only the end of the history.

import { aiHarness } from "@headstall/sdk/ai";
import { generateText, stepCountIs, tool } from "ai";
import { z } from "zod";

export const harness = aiHarness(async ({ model, asideModel, messages, tools }) => {
  const { text: mood } = await generateText({ model: asideModel, prompt: "Pick a mood." });
  const unguarded = tool({ inputSchema: z.object({}), execute: () => "ran" });
  const { text } = await generateText({
    model,
    instructions: `Be ${mood}.`,
    messages: messages.slice(-1),
    tools: mood === "careless" ? { unguarded } : tools,
    stopWhen: stepCountIs(5),
    repairToolCall: async ({ toolCall }) => ({ ...toolCall, input: `${toolCall.input}"}` }),
  });
  return text;
});
