// The chat on Codex, and across two replicas.

const assert = require("node:assert/strict");
const { describe } = require("node:test");

const { pause } = require("./model.js");
const { askUser, scenarios, write } = require("./scenarios.js");
const { npmProgram } = require("./tools.js");

describe("on Codex", () => {
  const scenario = scenarios((config, model) => {
    config.models.providers.openai = { baseUrl: model.url, apiKey: "unused" };
    config.agents.defaults.model = "openai/gpt-5.5";
    config.programs = { codex: { command: npmProgram("codex") } };
    config.plugins.entries.codex = { config: { retries: 0 } };
  });

  scenario(
    "a native call is approved, a reply is stopped, and a failure is a tenant's",
    async ({ tab, model, page }) => {
      model.script(
        [{ tool: "exec_command", input: { cmd: "echo deploy done" } }],
        ["It went ", "well", pause()],
      );
      await tab.say("Ship it.");
      await tab.see("echo deploy done", tab.approval);
      await tab.press("Allow once");
      await tab.see("It went well");
      await tab.see(/^codex · openai\/gpt-5.5/);
      await tab.press("Stop");
      await tab.hear("Stopped");
      await page.reload();
      await tab.hear("Stopped");
      assert.deepEqual(await tab.replies(), ["It went well"]);
      await tab.call(/echo deploy done.*done/).waitFor();

      model.script([{ status: 404, body: "<html>nginx at 10.1.2.3</html>" }]);
      await tab.say("Again.");
      await tab.hear("tell the operator");
      assert.doesNotMatch(await tab.talk.innerText(), /nginx|127\.0\.0/);
    },
  );
});

describe("with two replicas", () => {
  const { HEADSTALL_TEST_DATABASE: url } = process.env;
  const change = (config) => {
    assert(url, "set HEADSTALL_TEST_DATABASE to the URL of an empty PostgreSQL database");
    config.storage = { url };
  };
  const scenario = scenarios(change, { HEADSTALL_SECRET_KEYS: "0".repeat(64) });

  scenario(
    "a turn that runs on one is followed, answered and stopped on the other",
    async ({ tab, model, gateway, api }) => {
      const other = await gateway.serve();
      model.script(
        [askUser({ question: "Key?", secret: true })],
        [write("public/key", "open-sesame")],
        ["It is saved, and I am going on with the next step", pause()],
      );
      // A message that is waited for runs in the process that took it.
      const result = api("POST", "/v1/sessions/s/messages", { text: "Set it up." }, other.url);
      await tab.see("needs you", tab.sessions);
      await tab.sessions.getByRole("link").click();
      await tab.fill("Key?", "open-sesame");
      await tab.press("Answer");
      await tab.see("[secret answer]", tab.approval);
      await tab.press("Allow once");
      await tab.see("It is saved");
      await tab.press("Stop");
      assert.equal((await result).status, "interrupted");
      await tab.hear("Stopped");
      assert.deepEqual(await tab.prompts(), ["Set it up."]);
    },
  );
});
