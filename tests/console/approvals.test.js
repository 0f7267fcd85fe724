// Approvals, questions and secret answers.

const assert = require("node:assert/strict");
const { describe } = require("node:test");

const { pause } = require("./model.js");
const { askUser, exec, scenarios, write } = require("./scenarios.js");

describe("approvals and questions", () => {
  const scenario = scenarios();

  scenario("a double click allows only the call that was read", async ({ tab, model, api }) => {
    model.script(
      ["Line.\n\n".repeat(60), write("public/first", "1"), write("public/other", "2")],
      ["Done."],
    );
    await tab.say("Publish both.");
    await tab.see("public/first", tab.approval);
    await tab.clickTwice(tab.button("Allow once"), 300);
    await tab.see("public/other", tab.approval);
    await tab.press("Deny");
    await tab.hear("Done.");
    await tab.call(/public\/other.*denied/).waitFor();
    assert.deepEqual(
      (await api("GET", "/v1/workspace?path=public")).map(({ name }) => name),
      ["first"],
    );
  });

  scenario(
    "an approval shows the script, the diff and what is hidden",
    async ({ tab, model, api }) => {
      await api("PUT", "/v1/workspace?path=public/a.md", Buffer.from("keep\nold\n"));
      const script = 'set -e\necho "deploy" \\\n  --now';
      const edits = [{ oldText: "keep\nold", newText: "keep\nnew" }];
      model.script(
        [exec(`${script} #\u202eok`)],
        [{ tool: "edit", input: { path: "public/a.md", edits } }],
        ["Done."],
      );
      await tab.say("Go.");
      assert.equal(await tab.approval.locator("pre").textContent(), `${script} #\\u{202e}ok`);
      await tab.press("Deny");
      await tab.see("public/a.md", tab.approval);
      assert.equal(await tab.approval.locator("pre").textContent(), " keep\n-old\n+new\n");
    },
  );

  scenario("another session that waits has a badge", async ({ tab, model, page }) => {
    const later = pause();
    model.script([later, write("public/a", "a")], ["Published."]);
    await tab.say("Publish.");
    await tab.see("working", tab.sessions);
    await tab.follow("New session");
    later.release();
    await tab.see("needs you", tab.sessions);
    await page.waitForFunction(() => document.title.startsWith("(1)"));
    await tab.sessions.getByRole("link").click();
    await tab.press("Allow once");
    await tab.hear("Published.");
    await tab.lose("needs you");
  });

  scenario(
    "a secret answer is masked for the session, and other text is whole",
    async ({ tab, model, page, api }) => {
      const secrets = ["Passphrase?", "PIN?"].map((question) => ({ question, secret: true }));
      const save = write("public/key", "open-sesame\n12\n");
      model.script(
        [askUser({ question: "Where?", options: ["Europe", "Asia"] }, ...secrets)],
        [save],
        ["Saved 120 bytes."],
      );
      await tab.say("Set it up.");
      await page.locator(".ask input:focus").waitFor();
      await tab.say("open-sesame");
      await tab.see("a message is not masked");
      await tab.message.fill("");
      await tab.press("Dismiss");
      await tab.press("Asia");
      assert.equal(await page.getByLabel("Passphrase?").getAttribute("type"), "password");
      await tab.fill("Passphrase?", "open-sesame ");
      await tab.fill("PIN?", "12");
      await tab.audit("question");
      await tab.press("Answer");
      await tab.see("[secret answer]", tab.approval);
      await page.getByRole("button", { name: /^Allow this very call for \d+ \w+/ }).click();
      await tab.hear("Saved 120 bytes.");
      assert.match(model.requests.at(-1), /Asia.*open-sesame/);

      const rest = pause();
      const reply = [
        "It is open-",
        "sesame, and 12, as I read in the file that was saved.",
        rest,
        " Bye.",
      ];
      model.script([exec("cat public/key")], [save], reply);
      await tab.say("Read it back, and save it again.");
      await tab.see("It is [secret answer], and [secret answer], as I read");
      rest.release();
      await tab.hear("Bye.");
      await tab.call(/cat public\/key/).click();
      await tab.step(/Tool write/);
      const url = `/v1/sessions/${tab.session()}`;
      const copy = await api("POST", `${url}/fork`, {});
      model.script([exec("cat public/key")], ["Read."]);
      await api("POST", `/v1/sessions/${copy.id}/messages`, { text: "Read it." });
      const routes = [
        url,
        `${url}/conversation`,
        `${url}/trajectory`,
        `/v1/sessions/${copy.id}`,
        "/v1/audit",
      ];
      const shown = await Promise.all([
        ...routes.map((route) => api("GET", route)),
        api("POST", `${url}/messages`, { text: "/diff 2" }),
      ]);
      assert.doesNotMatch(JSON.stringify([shown, await page.content()]), /sesame/);
    },
  );

  scenario(
    "a message that comes while a question is open shows once",
    async ({ tab, model, page }) => {
      model.script([askUser({ question: "Which?" })], ["Both noted."], ["Both noted."]);
      await tab.say("Start.");
      await tab.see("Which?", page.getByRole("region", { name: "The agent asks" }));
      await tab.say("And hurry.");
      await tab.see("queued");
      await page.reload();
      await tab.see("queued");
      assert.deepEqual(await tab.prompts(), ["Start.", "And hurry."]);
      await tab.fill("Which?", "That one");
      await tab.press("Answer");
      await tab.hear("Both noted.");
      assert.deepEqual(
        [await tab.prompts(), await tab.replies()],
        [["Start.", "And hurry."], ["Both noted."]],
      );
    },
  );
});

describe("with little time for approvals", () => {
  const scenario = scenarios((config) => (config.limits = { approvalTimeoutMs: 500 }));

  scenario("each ending is called what it was, as in the ledger", async ({ tab, model, api }) => {
    model.script([exec("rm -rf a"), write("public/a", "a"), exec("false")], ["Well", pause()]);
    await tab.say("Go.");
    await tab.see("Well");
    await tab.press("Stop");
    await tab.hear("Stopped");
    assert.deepEqual(await tab.talk.locator(".call .badge").allInnerTexts(), [
      "blocked",
      "not approved in time",
      "failed",
    ]);
    await tab.step(/Approval\s+not approved in time/);
    const { input, output, estimated } = (await api("GET", "/v1/usage")).requests.at(-1);
    assert(estimated && input > 0);
    await tab.step(
      new RegExp(
        `Model call local/swift stopped.*about ${input.toLocaleString("en-US")} in, ${output} out`,
      ),
    );
  });
});
