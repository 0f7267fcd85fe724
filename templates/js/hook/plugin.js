// A gate on shell commands.

const RECURSIVE_DELETE = /\brm\b[^;&|\n]*\s(-[a-z]*r|--recursive)/i;

/** @type {typeof import("headstall:agent/tool-hooks@1.0.0")} */
export const toolHooks = {
  beforeToolCall(_scope, call) {
    const { command } = JSON.parse(call.arguments);
    return RECURSIVE_DELETE.test(command)
      ? { tag: "block", val: "no recursive deletes" }
      : { tag: "pass" };
  },

  // Called only if plugin.toml has [hooks.after_tool_call].
  afterToolCall() {},
};
