// A harness on Vercel's `ai`. Headstall supplies the model, the history and its tools.

import { aiHarness } from "@headstall/sdk/ai";
import { stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const countWords = tool({
  description: "Count the words in a text.",
  inputSchema: z.object({ text: z.string() }),
  execute: ({ text }) => `${text.match(/\S+/g)?.length ?? 0} words`,
});

export const harness = aiHarness(({ model, instructions, messages, tools, own, abortSignal }) => {
  const result = streamText({
    model,
    instructions,
    messages,
    tools: { ...tools, ...own({ count_words: countWords }) },
    stopWhen: stepCountIs(200),
    abortSignal,
  });
  return result.text;
});
