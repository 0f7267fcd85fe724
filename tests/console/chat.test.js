// Reading and writing in the chat.

const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");
const { readFileSync } = require("node:fs");
const { join } = require("node:path");
const { describe } = require("node:test");

const { pause } = require("./model.js");
const { HOSTILE, askUser, exec, scenarios, write } = require("./scenarios.js");

const PICTURE = readFileSync(join(__dirname, "../../docs/console.png"));

/** One second, as a WAV file of 8-bit mono at 8 kHz. */
function silence() {
  const format = "10000000 0100 0100 401f0000 401f0000 0100 0800";
  const hex = (digits) => Buffer.from(digits.replaceAll(" ", ""), "hex");
  const parts = ["RIFF", hex("641f0000"), "WAVEfmt ", hex(format), "data", hex("401f0000")];
  return Buffer.concat([...parts.map((part) => Buffer.from(part)), Buffer.alloc(8000, 128)]);
}

describe("the chat", () => {
  const scenario = scenarios();

  scenario(
    "does a piece of work, with a diff, an approval and a timeline",
    async ({ tab, model, api }) => {
      for (const title of ["Weekly numbers for the board", "Why is checkout slow?"])
        await api("POST", "/v1/sessions", { title });
      await api(
        "PUT",
        "/v1/workspace?path=src/price.js",
        Buffer.from("export function total(items) {\n  return sum(items) * 1.2;\n}\n"),
      );
      await tab.audit("welcome");
      await tab.page.setViewportSize({ width: 1280, height: 860 });
      const edits = [
        {
          oldText: "  return sum(items) * 1.2;",
          newText: "  return Math.round(sum(items) * 120) / 100;",
        },
      ];
      model.script(
        [
          "The total is never rounded to cents. I'll fix that in `src/price.js`.",
          { tool: "edit", input: { path: "src/price.js", edits } },
          exec("rm -rf dist"),
        ],
        [
          "The policy forbids clearing `dist`, so I'll deploy over it.",
          exec("echo deploy --to production"),
        ],
        ["It is live."],
      );
      await tab.say("Totals show as $11.988. Fix that, and ship it.");
      await tab.see("this reaches production", tab.approval);
      await tab.call(/exec.*rm -rf dist.*blocked/).waitFor();
      await tab.step(/Hook tool-policy block.*no recursive deletes/);
      await tab.step(/Tool exec blocked/);
      await tab.step(/Model call local\/swift.*1,200 in, 40 out, \$0.0042/);
      await tab.button("Allow once").click({ trial: true });
      await tab.screenshot("readme");
      await tab.audit("timeline");
      await tab.press("Timeline");
      await tab.audit("chat");
      await tab.press("Allow once");
      await tab.hear("It is live.");
      assert.equal(await tab.focused(), "Message");
      await tab.see("local/swift · 3,600 in, 120 out, $0.0126", tab.talk);
      await tab.press("Copy the answer");
      await tab.see("Copied.");
      assert.equal(await tab.page.evaluate(() => navigator.clipboard.readText()), "It is live.");

      await tab.press("Undo changes");
      await tab.see("+  return Math.round", tab.dialog);
      await tab.press("Undo", tab.dialog);
      await tab.dialog.waitFor({ state: "hidden" });
      assert.match(await api("GET", "/v1/workspace?path=src/price.js"), /\* 1\.2;/);
    },
  );

  scenario(
    "offers an undo under the last turn that changed files, in every tab",
    async ({ tab, model, profile, page, token }) => {
      model.script([write("a", "1")], ["Wrote it."], ["Nothing more."]);
      for (const answer of ["Wrote it.", "Nothing more."]) {
        await tab.say("Go.");
        await tab.hear(answer);
      }
      const other = await profile.open(page.url(), token);
      await other.button("Undo changes").waitFor();
      await tab.say("/undo");
      for (const one of [other, tab]) {
        await one.button("Undo changes").waitFor({ state: "hidden" });
        await one.lose("/undo", one.talk);
        assert.equal(await one.talk.locator(".note").count(), 1);
      }
    },
  );

  scenario("renders Markdown, on a phone too", async ({ tab, model, page }) => {
    const row = `| ${"wide ".repeat(12)}| ${"cell".repeat(20)} | 3 |`;
    model.script([
      `## Plan\n\n| A | B | N |\n|---|---|--:|\n${row}\n\n1. one\n   - nested\n2. two\n\n> Quoted\n\nSee [the docs](https://docs.example/a).\n\n\`\`\`js\nconst long = "${"x".repeat(150)}";\n\`\`\``,
    ]);
    await tab.say("Plan it.");
    await tab.hear("Quoted");
    const reply = page.locator(".reply");
    for (const part of ["h2", "table td.right", "ol ul li", "blockquote", "pre .hljs-keyword"])
      assert.equal(await reply.locator(part).count(), 1, part);
    assert.equal(await reply.getByRole("link").getAttribute("rel"), "noopener noreferrer");
    await tab.audit("markdown");
  });

  scenario("shows code exactly, whatever its fence", async ({ tab, model, page }) => {
    const blocks = ["x = 2 ** 3 ** 2\n", "```sh\nls *_*\n```\n", "a `b` <c>\n"];
    model.script([
      `\`\`\`python title="a.py"\n${blocks[0]}\`\`\`\nThen:\n\`\`\`\`md\n${blocks[1]}\`\`\`\`\n~~~\n${blocks[2]}~~~\nSo 2 ** 3 ** 2 is 512.`,
    ]);
    await tab.say("Show me.");
    await tab.hear("So 2 ** 3 ** 2 is 512.");
    assert.deepEqual(await page.locator(".reply pre").allTextContents(), blocks);
    await tab.button("Copy the code").first().click();
    await tab.see("Copied.");
    assert.equal(await page.evaluate(() => navigator.clipboard.readText()), blocks[0]);
  });

  scenario(
    "keeps markup as text, and loads no picture from elsewhere",
    async ({ tab, model, page }) => {
      model.script(
        [write("public/page.html", HOSTILE)],
        [askUser({ question: HOSTILE, options: [HOSTILE] })],
        [{ tool: "message", input: { text: "Here it is.", files: ["public/page.html"] } }],
        [
          `${HOSTILE} [link](javascript:alert(3)) ![leak](https://pictures.example/a.png) ![too](//pictures.example/b.png)`,
        ],
      );
      await tab.say(HOSTILE);
      await tab.see(HOSTILE, tab.approval);
      await tab.press("Allow once");
      await tab.press(HOSTILE);
      await tab.press("Answer");
      await tab.hear("leak");
      await page.reload();
      await tab.hear("Here it is.");
      await tab.see(HOSTILE, tab.sessions);
      assert.equal(
        await page.locator(".injected, body script, .reply img, a[href^=javascript]").count(),
        0,
      );
      assert.equal(await tab.download("Download page.html"), HOSTILE);
    },
  );

  scenario(
    "keeps a selection while text streams, and the text after a stop",
    async ({ tab, model, page }) => {
      const more = pause();
      model.script(["One two three", more, " four", pause()]);
      await tab.say("Count.");
      await tab.see("One two three");
      await page
        .locator(".reply p")
        .evaluate(({ firstChild }) =>
          getSelection().setBaseAndExtent(firstChild, 4, firstChild, 7),
        );
      more.release();
      await tab.see("One two three four");
      assert.equal(await page.evaluate(() => String(getSelection())), "two");

      await tab.press("Stop");
      for (const show of [() => {}, () => page.reload()]) {
        await show();
        await tab.hear("Stopped");
        assert.deepEqual(await tab.replies(), ["One two three four"]);
      }
    },
  );

  scenario(
    "takes attachments by paste and drop, and shows pictures and files in replies",
    async ({ tab, model, page, api }) => {
      const give = (type, name, bytes) =>
        tab.message.evaluate(
          (input, [type, name, data]) => {
            const transfer = new DataTransfer();
            transfer.items.add(
              new File([Uint8Array.fromBase64(data)], name, {
                type: name.endsWith("png") ? "image/png" : "",
              }),
            );
            const options = {
              bubbles: true,
              cancelable: true,
              clipboardData: transfer,
              dataTransfer: transfer,
            };
            input.dispatchEvent(
              type === "paste" ? new ClipboardEvent(type, options) : new DragEvent(type, options),
            );
          },
          [type, name, bytes.toString("base64")],
        );
      await api("PUT", "/v1/workspace?path=out/a%20chart.png", PICTURE);
      await give("paste", "shot.png", PICTURE);
      await give("drop", "sales.csv", Buffer.from("a,b\n"));
      await give("drop", "wrong.txt", Buffer.from("no"));
      await tab.press("Remove wrong.txt");
      await tab.button("Remove shot.png").waitFor();
      model.script(
        [{ tool: "message", input: { files: ["out/a chart.png"] } }],
        ["As here: ![the chart](<out/a chart.png>)"],
      );
      await tab.say("Chart these.");
      await tab.hear("As here");
      assert.match(model.requests.at(-1), /uploads\/\w+\/sales.csv.*data:image\//);
      assert.doesNotMatch(model.requests.at(-1), /wrong.txt/);
      for (const name of ["A picture", "the chart", "a chart.png"])
        assert(
          await page
            .getByRole("img", { name, exact: true })
            .evaluate((image) => image.decode().then(() => image.naturalWidth)),
        );
      assert.equal(await tab.download("Download sales.csv"), "a,b\n");
    },
  );

  scenario("plays a sound and a video that a reply has", async ({ tab, model, page, api }) => {
    const record = (type) =>
      page.evaluate(async (type) => {
        const canvas = document.createElement("canvas");
        const paint = setInterval(() => canvas.getContext("2d").fillRect(0, 0, 9, 9), 20);
        const recorder = new MediaRecorder(canvas.captureStream(), { mimeType: type });
        const recorded = new Promise((resolve) => {
          recorder.ondataavailable = ({ data }) => data.size > 200 && resolve(data);
        });
        recorder.start(300);
        const bytes = new Uint8Array(await (await recorded).arrayBuffer());
        clearInterval(paint);
        recorder.stop();
        return bytes.toBase64();
      }, type);
    await api(
      "PUT",
      "/v1/workspace?path=clip.webm",
      Buffer.from(await record("video/webm"), "base64"),
    );
    await api("PUT", "/v1/workspace?path=note.wav", silence());
    model.script([{ tool: "message", input: { files: ["note.wav", "clip.webm"] } }], ["Both."]);
    await tab.say("Play them.");
    await tab.hear("Both.");
    for (const player of ["audio", "video"]) {
      const play = (one) => Object.assign(one, { muted: true }).play();
      await page.locator(`${player}[controls]`).evaluate(play);
    }
    assert.equal(await page.locator("audio").evaluate((one) => one.duration), 1);
    assert.equal(await page.locator("video").evaluate((one) => one.videoWidth), 300);
  });

  scenario(
    "uses the model and the thinking level that were chosen",
    async ({ tab, model, page }) => {
      await page.getByLabel("Model").selectOption("local/deep");
      await page.getByLabel("Thinking").selectOption("high");
      for (const answer of ["First.", "Second."]) {
        model.script([answer]);
        await tab.say("Think.");
        await tab.hear(answer);
        const { model: name, reasoning_effort } = JSON.parse(model.requests.at(-1));
        assert.deepEqual([name, reasoning_effort], ["deep", "high"]);
        await page.reload();
      }
    },
  );

  scenario(
    "gives a new session to a name that is in use, and finds, renames and deletes sessions",
    async ({ tab, model, page }) => {
      for (const answer of ["Oats.", "Barley."]) {
        model.script([answer]);
        await tab.follow("New session");
        await tab.say("Feed");
        await tab.hear(answer);
        assert.deepEqual(await tab.replies(), [answer]);
      }
      assert.deepEqual(await tab.sessions.getByRole("link").allInnerTexts(), ["Feed", "Feed"]);
      await tab.press("Rename");
      await tab.fill("Title", "Winter feed");
      await tab.press("Rename", tab.dialog);
      await tab.see("Winter feed", tab.sessions);
      await tab.press("Branch from here");
      await page.getByRole("heading", { name: "Branch of Winter feed" }).waitFor();
      await tab.hear("Barley.");

      await page.getByLabel("Search sessions").fill("oats");
      await tab.lose("Winter feed", tab.sessions);
      await tab.follow("Feed");
      await tab.hear("Oats.");
      await page.getByLabel("Search sessions").fill("");
      await tab.press("Delete this session");
      await tab.dialog.waitFor();
      await page.goBack();
      await tab.dialog.waitFor({ state: "hidden" });
      await page.goForward();
      await tab.press("Delete this session");
      await tab.press("Delete", tab.dialog);
      await tab.see("What should the agent do?");
      await tab.lose(/^Feed$/, tab.sessions);
    },
  );

  scenario("keeps what is typed right after a link out of the last session", async (world) => {
    const { tab, model, page } = world;
    model.script(["Oats."]);
    await tab.say("Feed");
    await tab.hear("Oats.");
    // A busy browser handles waiting keys before its other tasks, so no task runs in between.
    await page.getByRole("link", { name: "New session" }).evaluate(async (link) => {
      link.click();
      await Promise.resolve();
      document.querySelector("textarea").focus();
      document.execCommand("insertText", false, "Water");
    });
    await tab.see("What should the agent do?");
    assert.equal(await tab.message.inputValue(), "Water");
    await tab.follow("Feed");
    await tab.hear("Oats.");
    assert.equal(await tab.message.inputValue(), "");
  });

  scenario("answers commands, with the file of /diagnostics", async ({ tab, model }) => {
    for (const turn of [1, 2]) {
      model.script([`Answer ${turn}.`]);
      await tab.say(`Question ${turn}.`);
      await tab.hear(`Answer ${turn}.`);
    }
    await tab.message.fill("/diag");
    await tab.message.press("Tab");
    await tab.message.press("Enter");
    assert.equal(
      JSON.parse(await tab.download("Download headstall-diagnostics.json")).storage,
      "sqlite",
    );
    model.script(["They asked two things."], ["They asked two things."]);
    await tab.say("/compact");
    await tab.see("The context was compacted");
    await tab.say("/new");
    await tab.see("This is a new session");
    await tab.lose("Answer 1.");
    model.script(["Afresh."]);
    await tab.say("Again.");
    await tab.hear("Afresh.");
    assert.deepEqual(await tab.prompts(), ["/new", "Again."]);
  });

  scenario(
    "opens a session of 2,000 messages at its end, and scrolls back to its start",
    async ({ tab, model, page, gateway, tenant }) => {
      model.script([
        "An answer, with **bold** text and a list:\n\n- one\n- two\n\n```js\nconst a = 1;\n```",
      ]);
      await tab.say("Question #.");
      await tab.hear("An answer");
      const copy = `WITH RECURSIVE turns(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM turns WHERE n < 999)
      INSERT INTO entries SELECT tenant, session, id + 2 * n, at, reported, replace(message, '#', n), origin
      FROM entries, turns WHERE tenant = '${tenant}' AND id <= 2`;
      const script =
        "import sqlite3, sys; sqlite3.connect(sys.argv[1], isolation_level=None).execute(sys.argv[2])";
      execFileSync("python3", ["-c", script, join(gateway.home, "headstall.db"), copy]);
      await page.reload();
      await tab.hear("Question 999.");
      assert.equal((await tab.prompts()).length, 50);

      const scroller = page.getByRole("group", { name: "Messages" });
      while (await tab.button("Show earlier messages").count()) {
        const first = page.getByText(await page.locator(".said").first().innerText(), {
          exact: true,
        });
        const place = await first.evaluate((element) => {
          element.closest(".scroller").scrollTop = 100;
          return element.getBoundingClientRect().y;
        });
        await page.waitForFunction(
          (element) => element.scrollTop > 1000,
          await scroller.elementHandle(),
        );
        assert(Math.abs((await first.boundingBox()).y - place) < 2, "the reader's place moved");
      }
      assert.equal((await tab.prompts()).length, 1000);
      model.script(["The last."]);
      await tab.say("One more.");
      await tab.hear("The last.");
      assert((await page.getByText("The last.").boundingBox()).y < 800);
    },
  );
});
