// The console's main paths, in headless Chromium, against the real gateway and a scripted model.
//
//   HEADSTALL=target/debug/headstall node --test tests/console/console.test.js
//
// With SCREENSHOTS set to a folder, it saves pictures there. Each test has a tenant of its own.

const assert = require("node:assert/strict");
const { text } = require("node:stream/consumers");
const { after, before, describe, it } = require("node:test");

const { startBrowser } = require("./browser.js");
const { startGateway } = require("./gateway.js");
const { pause, startModel } = require("./model.js");
const { stubPlugin } = require("./plugin.js");

const HOSTILE = `<img class=injected src=x onerror=alert(1)><script>alert(2)</script>`;
const RULES = [
  { tool: "exec", match: "rm -rf", action: "deny", reason: "no recursive deletes" },
  { tool: "write", path: "public/*", action: "ask", reason: "this folder is published" },
];

let model, gateway, browser, page;

const button = (name, within = page) => within.getByRole("button", { name, exact: true });
const link = (name) => page.getByRole("link", { name });
const talk = () => page.getByRole("region", { name: "Conversation" });
const timeline = () => page.getByRole("complementary", { name: "Timeline" });
const approval = () => page.getByRole("region", { name: "Approval needed" });
const see = (words, within = talk()) =>
  within.getByText(words).filter({ visible: true }).first().waitFor();
const step = (pattern) =>
  timeline().getByRole("listitem").filter({ hasText: pattern }).first().waitFor();
const gone = (locator) => locator.waitFor({ state: "hidden" });
const turnEnds = (turn, status = "completed") =>
  page
    .locator("#turns summary", { hasText: new RegExp(`Turn ${turn}.*${status}`) })
    .waitFor({ state: "attached" });
const write = (path, content) => ({ tool: "write", input: { path, content } });

async function say(words) {
  await page.getByLabel("Message", { exact: true }).fill(words);
  await button("Send").click();
}

async function signIn(token) {
  await page.getByLabel("Token", { exact: true }).fill(token);
  await button("Sign in").click();
}

async function startSession(name) {
  await link("New session").click();
  await page.getByLabel("Session name").fill(name);
}

/** Nothing but the table of usage may scroll sideways. */
async function assertFits() {
  const tooWide = await page.evaluate(() =>
    [...document.querySelectorAll("html, main, header, nav, aside, dialog, #scroller")]
      .filter((element) => element.scrollWidth > element.clientWidth)
      .map((element) => element.id || element.tagName),
  );
  assert.deepEqual(tooWide, []);
}

/** A test that starts signed in as a new tenant, and fails on any fault in the page. */
function scenario(name, tenant, body) {
  it(name, async () => {
    const token = await gateway.run("tenant", "add", tenant);
    await page.setViewportSize({ width: 1280, height: 800 });
    await page.goto(`${gateway.url}/healthz`);
    await page.evaluate(() => sessionStorage.clear());
    await page.goto(gateway.url);
    browser.faults.length = 0;
    await signIn(token);
    await see(tenant, page.getByRole("banner"));
    try {
      await body(token);
    } catch (error) {
      await browser.screenshot(`failed-${tenant}`);
      console.error(await page.locator("body").innerText(), browser.faults);
      throw error;
    }
    assert.deepEqual(browser.faults, []);
  });
}

describe("the console", () => {
  before(async () => {
    model = await startModel();
    const local = {
      baseUrl: model.url,
      api: "openai-completions",
      apiKey: "unused",
      models: [{ id: "scripted", contextWindow: 128_000, maxTokens: 4096 }],
    };
    gateway = await startGateway({
      models: { providers: { local } },
      agents: { defaults: { model: "local/scripted" } },
      messages: { queue: { debounceMs: 0 } },
      plugins: {
        entries: {
          pi: { config: { keepRecentTokens: 1 } },
          "tool-policy": { config: { rules: RULES } },
        },
      },
    });
    browser = await startBrowser(gateway.url);
    page = browser.page;
  });

  after(async () => {
    await browser?.stop();
    model?.stop();
    await gateway?.stop();
  });

  scenario("signs in only with a valid token", "tokens", async (token) => {
    await button("Sign out").click();
    await signIn("hs_wrong");
    await see("That token is not valid", page.getByRole("alert"));
    assert.equal(await page.evaluate(() => sessionStorage.length), 0);
    await browser.screenshot("sign-in");

    await signIn(token);
    await see("What should the agent do?");
    assert.equal(await page.evaluate(() => localStorage.length + document.cookie.length), 0);
    await browser.screenshot("welcome");

    await gateway.run("tenant", "revoke", "tokens");
    await page.reload();
    await see("That token is not valid", page.getByRole("alert"));
  });

  scenario("streams a reply, and picks it up after a reload", "streams", async () => {
    const [first, second] = [pause(), pause()];
    model.script(["One, ", first, "two, ", second, "three."]);
    await say("Count to three.");
    await see("One,");
    first.release();
    await see("One, two,");

    await page.reload();
    await see("One, two,");
    await button("Stop").waitFor();
    second.release();
    await turnEnds(1);
    await gone(button("Stop"));
    const whole = /^Count to three\.\s+One, two, three\.$/;
    assert.match(await page.locator("#transcript").innerText(), whole);

    await page.reload();
    await turnEnds(1);
    assert.match(await page.locator("#transcript").innerText(), whole);
  });

  scenario("steers a turn with a second message", "steering", async () => {
    model.script(["Ready."]);
    await say("Hello.");
    await turnEnds(1);
    const [first, second] = [pause(), pause()];
    model.script(
      ["Looking.", first, { tool: "ls", input: {} }],
      ["Only the docs", second, "."],
      ["Only the docs", second, "."],
    );
    await say("List the files.");
    await see("Looking.");
    await say("Just the docs.");
    await see("Your message is queued");
    first.release();
    await see("Only the docs");
    second.release();
    await see("Only the docs.");
    await gone(talk().getByRole("status"));
    assert.deepEqual(await page.locator(".said").allInnerTexts(), [
      "Hello.",
      "List the files.",
      "Just the docs.",
    ]);
    assert.equal(await talk().getByText("Looking.").count(), 1);
  });

  scenario("stops a turn, and says why one failed", "stops", async () => {
    model.script(["Thinking it over", pause()]);
    await say("Take your time.");
    await see("Thinking it over");
    await button("Stop").click();
    await see("The turn was stopped.");

    await say("Try again.");
    await see(/The turn failed: .*the script has no reply/);
    await say("/queue nonsense");
    await page.getByRole("alert").waitFor();
    assert.equal(await page.getByLabel("Message", { exact: true }).inputValue(), "/queue nonsense");
  });

  scenario("shows a turn's timeline, and takes approvals", "acme", async () => {
    model.script(["Hello."]);
    await startSession("Weekly report");
    await say("Hello.");
    await turnEnds(1);

    model.script(
      ["I'll clear the old build first.", { tool: "exec", input: { command: "rm -rf build" } }],
      [
        "The policy forbids that, so I'll leave `build` alone and write the notes.",
        write("public/notes.md", "Version 2.4: faster search, and a dark theme."),
      ],
      ["The notes are in `public/notes.md`."],
      [write("public/more.md", "More.")],
      ["I left it."],
    );
    await startSession("Release notes");
    await say("Clean up, then publish the release notes for 2.4.");
    await see("this folder is published", approval());
    await step(/Runtime pi/);
    await step(/Model call local\/scripted.*1,200 in, 40 out/);
    await step(/Tool exec failed/);
    await step(/Hook tool-policy block.*no recursive deletes/);
    await step(/Hook tool-policy ask/);
    await see("needs you", page.getByRole("navigation", { name: "Sessions" }));
    await browser.screenshot("chat");

    await page.reload();
    await see("public/notes.md", approval());
    await button("Allow once").click();
    await turnEnds(1);
    await step(/Approval\s+allowed/);
    await see("The notes are in");
    await talk()
      .locator("summary", { hasText: /write.*done/ })
      .waitFor();

    await say("Publish more.");
    await button("Deny").click();
    await turnEnds(2);
    await step(/Approval\s+denied/);
    await gone(approval());
  });

  scenario("takes the answers to questions", "questions", async () => {
    const questions = [
      { question: "Which region?", options: ["Europe", "Asia"] },
      { question: "The passphrase?", secret: true },
    ];
    model.script([{ tool: "ask_user", input: { questions } }], ["Deploying."]);
    await say("Deploy it.");
    await button("Asia").click();
    assert.equal(await page.getByLabel("The passphrase?").getAttribute("type"), "password");
    await page.getByLabel("The passphrase?").fill("open-sesame");
    await browser.screenshot("question");
    await button("Answer").click();
    await turnEnds(1);
    await see("Deploying.");
    assert.match(model.requests.at(-1), /Which region.*Asia.*open-sesame/);
    assert.doesNotMatch(await page.content(), /open-sesame/);
  });

  scenario("runs commands, and shows a compaction", "commands", async () => {
    for (const turn of [1, 2]) {
      model.script([`Answer ${turn}.`]);
      await say(`Question ${turn}.`);
      await turnEnds(turn);
    }
    model.script(["They asked two things."], ["They asked two things."]);
    await say("/compact");
    await step(/Compaction manual/);
    await see("The context was compacted");
    await say("/help");
    await see("/status");
    await page.reload();
    await see("The context was compacted");
    await browser.screenshot("compaction");

    await say("/new");
    await gone(talk().getByText("Answer 1."));
    const rest = pause();
    model.script(["Afresh", rest, "."]);
    await say("Again.");
    await see("Afresh");
    rest.release();
    await see("Afresh.");
    await gone(button("Stop"));
  });

  scenario("keeps markup as text", "markup", async () => {
    const count = (locator) => locator.filter({ hasText: HOSTILE }).count();
    model.script(
      [write("public/page.html", HOSTILE)],
      [{ tool: "read", input: { path: "public/page.html" } }],
      [{ tool: "ask_user", input: { questions: [{ question: HOSTILE, options: [HOSTILE] }] } }],
      [{ tool: "message", input: { text: "Here it is.", files: ["public/page.html"] } }],
      [`${HOSTILE} **${HOSTILE}** [link](javascript:alert(3))`],
    );
    await startSession("<b class=injected>a/b?c</b>");
    await say(HOSTILE);
    await see(HOSTILE, approval());
    await button("Allow once").click();
    await button(HOSTILE).click();
    await button("Answer").click();
    await turnEnds(1);
    await page.reload();
    await turnEnds(1);
    await see("<b class=injected>a/b?c</b>", page.getByRole("navigation", { name: "Sessions" }));
    assert.equal(await count(page.locator(".said")), 1);
    assert.equal(await count(page.locator(".reply")), 1);
    assert.equal(await count(page.locator(".fold", { hasText: /^read/ }).locator("pre")), 1);
    assert.equal(await page.locator(".injected, body script, #talk a").count(), 0);

    const download = page.waitForEvent("download");
    await page.getByRole("button", { name: "Download page.html" }).click();
    assert.equal(await text(await (await download).createReadStream()), HOSTILE);
  });

  scenario("opens and deletes sessions", "sessions", async () => {
    for (const name of ["first", "second"]) {
      model.script([`This is the ${name}.`]);
      await startSession(name);
      await say("Which is this?");
      await turnEnds(1);
    }
    await link("first").click();
    await see("This is the first.");
    assert.equal(await talk().getByText("This is the second.").count(), 0);
    await button("Delete first").click();
    await button("Delete", page.getByRole("dialog")).click();
    await gone(link("first"));
    await see("What should the agent do?");
    await link("second").waitFor();
  });

  scenario("lists plugins with their grants, and installs one on consent", "plugins", async () => {
    const [dialog, own] = [page.getByRole("dialog"), page.getByRole("article", { name: "notes" })];
    const upload = async (buffer) => {
      const chooser = page.waitForEvent("filechooser");
      await button("Upload a plugin").click();
      await (await chooser).setFiles({ name: "notes.wasm", mimeType: "application/wasm", buffer });
    };
    const notes = (version, grants) =>
      stubPlugin(
        `id = "notes"\nversion = "${version}"\ndescription = "${HOSTILE}"\n[hooks.before_tool_call]\n[grants]\n${grants}`,
      );
    await link("Plugins").click();
    await see("asks your models", page.getByRole("article", { name: "pi", exact: true }));

    await upload(Buffer.from("not a plugin"));
    await page.getByRole("alert").waitFor();
    await upload(await notes("1.0.0", "state = true"));
    await see("keeps data between calls", dialog);
    await button("Cancel").click();
    await gone(page.getByText("Uploading"));
    assert.equal(await own.count(), 0);

    await upload(await notes("1.0.0", "state = true"));
    await button("Agree and install").click();
    await see(HOSTILE, own);
    await upload(await notes("1.1.0", `state = true\nhosts = ["notes.example.com"]`));
    await see("notes.example.com", dialog);
    await browser.screenshot("consent");
    await button("Agree and install").click();
    await see("notes.example.com", own);
    assert.equal(await page.locator(".injected").count(), 0);
    await browser.screenshot("plugins");

    await button("Roll back to 1.0.0").click();
    await gone(own.getByText("notes.example.com"));
    await button("Disable", own).click();
    await button("Enable", own).click();
    await see("enabled", own);
    await button("Remove", own).click();
    await button("Remove", dialog).click();
    await gone(own);
  });

  scenario("totals the usage of a range of days", "billing", async () => {
    model.script([{ tool: "ls", input: {} }], ["It is empty."]);
    await say("What is here?");
    await turnEnds(1);
    await link("Usage").click();
    // The day may have changed since the page was loaded.
    await page.getByLabel("To", { exact: true }).fill("");
    await page.getByRole("row", { name: "local/scripted operator 2 2,400 80" }).waitFor();
    await browser.screenshot("usage");

    const download = page.waitForEvent("download");
    await button("Download CSV").click();
    const csv = await text(await (await download).createReadStream());
    assert.equal(csv.match(/local\/scripted/g).length, 2);

    await page.getByLabel("From").fill("2001-01-01");
    await page.getByLabel("To", { exact: true }).fill("2001-01-31");
    await see("No requests in these days.", page);
  });

  scenario("fits a phone", "phone", async () => {
    await page.setViewportSize({ width: 360, height: 740 });
    const long = "long".repeat(25);
    model.script([`Writing it.\n\`\`\`\n${long}\n\`\`\``, write("public/a.md", long)], ["Done."]);
    await say(`Publish ${long}`);
    await approval().waitFor();
    await assertFits();
    await browser.screenshot("phone-chat");
    await button("Allow once").click();
    await turnEnds(1);

    for (const [name, open, sign] of [
      ["timeline", button("Timeline"), "Model call"],
      ["sessions", button("Sessions"), "New session"],
      ["plugins", link("Plugins"), "asks your models"],
      ["usage", link("Usage"), "Tokens today"],
    ]) {
      await open.click();
      await see(sign, page);
      await assertFits();
      await browser.screenshot(`phone-${name}`);
    }
  });
});
