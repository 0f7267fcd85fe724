// A tool for what models do badly: counting.

const PARAMETERS = {
  type: "object",
  properties: { text: { type: "string", description: "The text to count the words of." } },
  required: ["text"],
};

/** @type {typeof import("headstall:agent/tool-provider@1.0.0")} */
export const toolProvider = {
  listTools: () => [
    {
      name: "count_words",
      description: "Count the words in a text, and find the most frequent one.",
      parameters: JSON.stringify(PARAMETERS),
      catalogMode: { tag: "automatic" },
    },
  ],

  callTool(_scope, call) {
    const report = countWords(JSON.parse(call.arguments).text);
    return { content: [{ tag: "text", val: report }], files: [] };
  },
};

/** @param {string} text */
function countWords(text) {
  const words = text.toLowerCase().match(/\S+/g) ?? [];
  /** @type {Map<string, number>} */
  const counts = new Map();
  for (const word of words) {
    counts.set(word, (counts.get(word) ?? 0) + 1);
  }
  const [top] = [...counts].sort(([, one], [, other]) => other - one);
  return `${words.length} words${top ? `; the most frequent is "${top[0]}"` : ""}`;
}
