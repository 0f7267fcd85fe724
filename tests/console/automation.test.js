// Scheduled jobs, children, and the operator's threads.

const assert = require("node:assert/strict");
const { execFile } = require("node:child_process");
const { mkdirSync, writeFileSync } = require("node:fs");
const { join } = require("node:path");
const { describe } = require("node:test");

const { pause } = require("./model.js");
const { HOSTILE, exec, scenarios } = require("./scenarios.js");
const { npmProgram } = require("./tools.js");

describe("automation", () => {
  const scenario = scenarios((config, model) => {
    config.nodes = { enabled: true };
    config.models.providers.barn = { baseUrl: model.url, api: "openai-responses" };
    config.programs = { codex: { command: npmProgram("codex") } };
    config.plugins.entries.codex = { config: { supervision: { enabled: true } } };
  });

  scenario(
    "a job is added, run, read in its session, changed and removed",
    async ({ tab, page, model }) => {
      model.script(["Hello."], [`Feed at nine. ${HOSTILE}`]);
      await tab.say("Stable news");
      await tab.hear("Hello.");
      await tab.follow("Schedule");
      await tab.see("No jobs yet");
      await tab.press("Add a job");
      await tab.fill("What the agent is told", "Say when to feed.");
      await tab.fill("Cron expression", "at nine");
      await page.getByLabel("Put its answers in").selectOption({ label: "Stable news" });
      await tab.audit("new-job");
      await tab.press("Add", tab.dialog);
      await tab.see("write five fields", tab.dialog);
      await tab.fill("Cron expression", "0 9 29 2 *");
      await tab.press("Add", tab.dialog);
      await tab.press("Run now");
      await page.getByRole("row", { name: /ok 1,200 in, 40 out, \$0.0042 Feed at nine/ }).waitFor();
      await tab.audit("jobs");
      await tab.press("Change");
      await page.getByLabel("When", { exact: true }).selectOption("every");
      await tab.fill("Minutes", "90");
      await tab.press("Save");
      await tab.see("every 1.5 hours");
      await tab.follow("its session");
      await tab.hear("Feed at nine.");
      await tab.see('Scheduled job "Say when to feed."');
      assert.equal(await tab.sessions.getByRole("link").count(), 1);
      await tab.follow("Schedule");
      await tab.press("Remove");
      await tab.press("Remove", tab.dialog);
      await tab.see("No jobs yet");
    },
  );

  scenario(
    "a child's approval, progress, cost and report show in its parent",
    async ({ tab, page, model }) => {
      const work = pause();
      const spawn = { tool: "sessions_spawn", input: { task: "Ship it.", label: "The release" } };
      model.script([spawn]);
      model.answer((request) => {
        if (request.includes("You work for another agent"))
          return request.includes("deploy") ? [work, "It is **out**."] : [exec("echo deploy")];
        return [request.includes("<report>") ? "All done." : "It is under way."];
      });
      await tab.say("Have it shipped.");
      await tab.see("echo deploy", tab.approval);
      await tab.press("Allow once");
      const tree = page.locator(".children");
      await tab.see(/pi · using exec · calls: 1 · 1,200 in, 40 out, \$0.0042/, tree);
      await tab.audit("children");
      work.release();
      await tab.hear("All done.");
      await tab.see("1 ended", tree);
      await tab.see(/Report on "The release".*Status: ok/, tab.talk);
      assert.deepEqual(await tab.prompts(), ["Have it shipped."]);
      model.answer(undefined);
    },
  );

  scenario(
    "the operator branches and archives a thread, and pairs a node",
    async ({ gateway, server, profile, model }) => {
      await ownThread(gateway.home, model);
      const tab = await profile.open(server.url, await gateway.run("tenant", "operator-token"));
      await tab.follow("Threads");
      await tab.press("Continue Oil the bridle as a branch");
      await tab.see(/headstall chat --session \w+/, tab.dialog);
      await tab.press("Close");

      const thread = { id: "a", title: HOSTILE, model: "m", folder: "/src", updated: 1 };
      const report = () =>
        fetch(`${server.url}/nodes/report?name=laptop`, {
          method: "POST",
          headers: { authorization: `Bearer ${"k".repeat(64)}` },
          body: JSON.stringify([{ runtime: "codex", threads: [thread] }]),
        });
      await report();
      await tab.press("Pair");
      await tab.press("Pair", tab.dialog);
      await tab.see("online");
      await report();
      await tab.see(HOSTILE);
      await tab.audit("threads");

      await tab.press("Archive Oil the bridle");
      await tab.press("Archive", tab.dialog);
      await tab.see("There is no thread of codex");
    },
  );
});

/** Has the real Codex run one turn by itself, in the folder `.codex` of `home`. */
function ownThread(home, model) {
  const settings = `model = 'gpt-5.5'
model_provider = 'barn'
analytics.enabled = false
features = { plugins = false, apps = false }
model_providers.barn = { name = 'barn', base_url = '${model.url}', wire_api = 'responses' }`;
  mkdirSync(join(home, ".codex"));
  writeFileSync(join(home, ".codex/config.toml"), settings);
  model.script(["It is oiled."]);
  const options = { cwd: home, env: { PATH: process.env.PATH, HOME: home } };
  return new Promise((resolve, reject) => {
    const words = ["exec", "--skip-git-repo-check", "Oil the bridle"];
    execFile(npmProgram("codex"), words, options, (error) =>
      error ? reject(error) : resolve(),
    ).stdin.end();
  });
}
