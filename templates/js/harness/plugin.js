// A harness: ask the model, run its calls, and repeat until it answers.

import { stream } from "headstall:agent/model@1.0.0";
import { call, offered } from "headstall:agent/tools@1.0.0";

/** @type {typeof import("headstall:agent/harness@1.0.0")} */
export const harness = {
  // `headstall plugin check` holds the harness to this.
  contract: () => ({
    execution: { tag: "embedded" },
    loopOwner: { tag: "harness" },
    historyOwner: { tag: "host" },
    dynamicTools: true,
    dynamicToolHooks: true,
    nativeToolHooks: { tag: "no-native-tools" },
    contextEngine: [],
    compaction: [],
    unsupported: ["compaction"],
  }),

  claim: () => ({ tag: "accepts" }),

  async runTurn(turn) {
    // The host stores each reply and result, so a request only names the conversation.
    for (;;) {
      const reply = await ask(turn);
      if (reply.calls.length === 0) {
        return { text: reply.text };
      }
      await Promise.all(reply.calls.map((one) => call(one)));
    }
  },

  async compact() {
    const message = "this runtime does not compact; `/new` starts afresh";
    throw { code: "unsupported", message, retryable: false };
  },
};

/** @param {import("headstall:agent/turn@1.0.0").Turn} turn */
async function ask(turn) {
  const reply = stream({
    model: turn.models()[0].id,
    context: [{ tag: "conversation" }],
    tools: offered(),
    requireTool: false,
    aside: false,
  });
  for (;;) {
    const event = await reply.next();
    if (event.tag === "done") {
      return event.val;
    }
    if (event.tag === "text" || event.tag === "reasoning") {
      turn.emit(event);
    }
  }
}
