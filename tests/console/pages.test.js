// A tenant's pages, and the operator's.

const assert = require("node:assert/strict");
const { spawn } = require("node:child_process");
const { once } = require("node:events");
const { writeFileSync } = require("node:fs");
const { join } = require("node:path");
const { after, before, describe } = require("node:test");

const { PHONE } = require("./browser.js");
const { stubPlugin } = require("./plugin.js");
const { HOSTILE, scenarios } = require("./scenarios.js");
const { NODE_PATH } = require("./tools.js");

const notes = (version, grants = "", more = "") =>
  stubPlugin(
    `id = "notes"\nversion = "${version}"\ndescription = "${HOSTILE}"\n[hooks.before_tool_call]\n[grants]\n${grants}\n${more}`,
  );
const card = (tab) =>
  tab.page.getByRole("region", { name: "Yours" }).getByRole("article", { name: "notes" });

/** Has the dialog show a secret, and returns that. */
async function takeSecret(tab) {
  const secret = await tab.dialog.locator(".secret").innerText();
  await tab.press("Close");
  return secret;
}

describe("the pages", () => {
  let telegram;
  before(async () => {
    const script = join(__dirname, "../counterparts/chats/telegram.js");
    const child = spawn(process.execPath, [script], { env: { NODE_PATH } });
    const { port } = JSON.parse(await once(child.stdout, "data"));
    telegram = { child, url: `http://127.0.0.1:${port}` };
  });
  after(() => telegram.child.kill());
  const scenario = scenarios(({ plugins }) => {
    plugins.entries.telegram = { origins: { "*": telegram.url } };
  });

  scenario(
    "the gravest grants are in view, and an install is confirmed",
    async ({ tab, page, api }) => {
      await tab.follow("Plugins");
      await tab.see("You have no plugins of your own");
      await tab.choose("Upload a plugin", "notes.wasm", Buffer.from("not a plugin"));
      await tab.see("Cannot install the plugin", page.getByRole("alert"));
      const hosts = [...Array.from({ length: 40 }, (_, index) => `a${index}.example.com`), "*"];
      const secret = `[secrets.key]\nhosts = ["a0.example.com"]\nheader = "x-key"`;
      await tab.choose(
        "Upload a plugin",
        "notes.wasm",
        await notes("1.0.0", `conversation = true\nhosts = ${JSON.stringify(hosts)}`, secret),
      );
      await tab.see("Install notes 1.0.0?");
      await tab.audit("consent");
      await page.setViewportSize(PHONE);
      const body = await tab.dialog.getByRole("group", { name: "Details" }).boundingBox();
      for (const words of ["any host on the internet", "reads what is said in every session"]) {
        const { y, height } = await tab.dialog.getByText(words).boundingBox();
        assert(y >= body.y && y + height <= body.y + body.height, words);
      }
      assert(!(await api("GET", "/v1/plugins")).some(({ id }) => id === "notes"));
      await page.setViewportSize({ width: 1280, height: 800 });
      await tab.press("Agree");
      await tab.see("Installed notes 1.0.0.");
      await tab.see("needs set-up", card(tab));
      await tab.see("plugins.entries.notes.secrets.key", card(tab));
      assert.equal(await page.locator(".injected").count(), 0);
      await tab.audit("plugins");
      await tab.press("Remove");
      await tab.press("Remove", tab.dialog);
      await card(tab).waitFor({ state: "hidden" });
    },
  );

  scenario(
    "Disable and Roll back hold, when clicked twice or in two tabs",
    async ({ tab, page, api, profile, token }) => {
      await api("POST", "/v1/plugins?yes=true", await notes("0.1.0"));
      await api("POST", "/v1/plugins?yes=true", await notes("0.2.0", `hosts = ["*"]`));
      await tab.follow("Plugins");
      const other = await profile.open(page.url(), token);
      await other.button("Roll back to 0.1.0").waitFor();
      await tab.clickTwice(tab.button("Roll back to 0.1.0"), 300);
      await tab.see("notes is at 0.1.0.");
      await other.press("Roll back to 0.1.0");
      await other.see("notes is at 0.1.0.");
      await tab.clickTwice(tab.button("Disable"), 300);
      await tab.see("disabled", card(tab));
      assert.equal(await tab.focused(), "Enable");
      const state = () =>
        api("GET", "/v1/plugins/notes").then(({ version, enabled }) => [version, enabled]);
      assert.deepEqual(await state(), ["0.1.0", false]);

      await tab.press("Roll back to 0.2.0");
      await tab.see("any host on the internet", tab.dialog);
      assert.deepEqual(await state(), ["0.1.0", false]);
      await tab.press("Agree");
      await tab.see("notes is at 0.2.0.");
      assert.deepEqual(await state(), ["0.2.0", false]);
    },
  );

  scenario(
    "a tenant that is over storedMib finds the file, and deletes it",
    async ({ tab, model, gateway, tenant, api }) => {
      await tab.follow("Files");
      await tab.see("This folder is empty");
      await tab.choose("Upload", "notes #1.md", Buffer.from("# Oats"));
      await tab.press("notes #1.md");
      await tab.see("# Oats", tab.dialog);
      assert.equal(await tab.download("Download", tab.dialog), "# Oats");
      await api("PUT", "/v1/workspace?path=data/big.bin", Buffer.alloc(1_500_000, 1));
      await gateway.run("tenant", "quota", tenant, "storedMib=1");
      await tab.follow("New session");
      await tab.say("Hello.");
      await tab.see("storedMib");
      const chat = tab.page.url();
      await tab.follow("Files");
      await tab.see(/^1\.\d\d? MiB$/);
      await tab.follow("data");
      await tab.see("1.43 MiB");
      await tab.audit("files");
      await tab.press("Delete big.bin");
      await tab.press("Delete", tab.dialog);
      await tab.see("This folder is empty");
      model.script(["There is room."]);
      await tab.page.goto(chat);
      await tab.press("Send");
      await tab.hear("There is room.");
    },
  );

  scenario(
    "usage is in money by day and model, and keeps up",
    async ({ tab, page, model, api }) => {
      await tab.follow("Usage");
      await tab.see("No requests in these days");
      for (const name of ["local/swift", "local/deep"]) {
        model.script(["Hi."]);
        await api("POST", "/v1/sessions/s/messages", { text: "Hi.", model: name });
      }
      await page
        .getByRole("row", { name: /^\d{4}-\d\d-\d\d local\/deep operator 1 1,200 40 \$0.021$/ })
        .waitFor();
      await tab.see("$0.0252");
      assert.equal(await page.locator(".bars [title*=local]").count(), 2);
      await tab.audit("usage");
      assert.equal((await tab.download("Download CSV")).match(/local\//g).length, 2);

      const later = new Date(Date.now() + 2 * 86_400_000);
      await page.clock.setFixedTime(later);
      await page.evaluate(() => document.dispatchEvent(new Event("visibilitychange")));
      await page.waitForFunction(
        (day) => document.querySelectorAll("[type=date]")[1].value === day,
        later.toISOString().slice(0, 10),
      );
    },
  );

  scenario(
    "settings: the config, a secret, a token, a webhook and a user, each in the audit log",
    async ({ tab, page, api, profile, server, model }) => {
      await tab.follow("Settings");
      await tab.see("You need nothing here to start");
      await page.getByRole("textbox", { name: "Config" }).fill("{ agents: 3 }");
      await tab.press("Save");
      await tab.see("agents", page.getByRole("alert"));
      await tab.audit("config");
      await api("PUT", "/v1/config", { agents: { defaults: { model: "local/deep" } } });
      await page.getByRole("textbox", { name: "Config" }).fill("{ /* mine */ }");
      await tab.press("Save");
      await tab.see("has changed since you read it");
      await tab.press("Discard changes");
      await page.waitForFunction(() => document.querySelector(".editor").value.includes("deep"));
      await page.getByRole("textbox", { name: "Config" }).fill("{ /* mine */ }");
      await tab.press("Save");
      await tab.see("Saved.");
      assert.equal(await api("GET", "/v1/config"), "{ /* mine */ }");

      await tab.follow("Secrets");
      await tab.press("Add a secret");
      await tab.fill("Name", "KEY");
      await tab.fill("Value", "sk-own");
      await tab.press("Store");
      await tab.button("Remove KEY").waitFor();
      await tab.audit("secrets");

      await tab.follow("Tokens");
      await tab.press("Make a token");
      await tab.fill("Name", "Support desk");
      await tab.audit("new-token");
      await tab.press("Make it");
      const limited = await profile.open(server.url, await takeSecret(tab));
      assert.equal(
        await limited.page.getByRole("navigation", { name: "Pages" }).getByRole("link").count(),
        0,
      );
      await tab.audit("tokens");
      await tab.press("Revoke Support desk");
      await tab.press("Revoke", tab.dialog);
      await limited.see("Your token has expired");

      await tab.follow("Webhooks");
      await tab.press("Add a webhook");
      await tab.fill("Address", "https://hooks.invalid/a");
      for (const event of ["turn.completed", "turn.failed"]) await page.getByLabel(event).uncheck();
      await tab.press("Add", tab.dialog);
      assert.match(await takeSecret(tab), /^whsec_/);
      await tab.press("Disable");
      await tab.see("disabled");
      await tab.audit("webhooks");

      const user = await profile.open(
        server.url,
        (await api("POST", "/v1/tokens", { scopes: ["chat"], user: "u1" })).token,
      );
      model.script(["Hello, customer."]);
      await user.say("Hello.");
      await user.hear("Hello, customer.");
      await tab.follow("Users");
      await tab.press("u1");
      await tab.fill("Dollars a day", "2.5");
      await tab.audit("user");
      await tab.press("Set these caps");
      await tab.see("Saved.");
      assert.equal((await api("GET", "/v1/users/u1")).caps.dollarsPerDay, 2.5);

      await tab.follow("Audit log");
      await tab.see("secret.set");
      assert.match(await page.getByRole("row").nth(1).innerText(), /user.caps/);
      await tab.audit("audit");
    },
  );

  scenario("a tenant adds a bot, pairs someone and removes it", async ({ tab, page }) => {
    const control = (name, given) =>
      fetch(`${telegram.url}/control/${name}`, { method: "POST", body: JSON.stringify(given) });
    await tab.follow("Settings");
    await tab.follow("Channels");
    await tab.press("Add a bot");
    await page.getByLabel("Platform").selectOption("telegram");
    await tab.fill("botToken", "42:the-token-of-the-bot");
    await tab.audit("new-bot");
    await tab.press("Add", tab.dialog);
    await tab.see("connected");
    await control("say", { from: "9", text: "Hello." });
    await tab.see("waits, with the code");
    await tab.audit("channels");
    await tab.press("Approve 9");
    await page.getByRole("cell", { name: "paired" }).waitFor();
    await tab.press("Disable");
    await tab.see("disabled");
    await tab.press("Remove");
    await tab.press("Remove", tab.dialog);
    await tab.see("No bots yet");
  });

  scenario(
    "the keyboard reaches every page, and so does a phone with large text",
    async ({ tab, page }) => {
      const tabTo = async (name) => {
        for (let count = 0; (await tab.focused()) !== name; count++) {
          assert(count < 40, `the keyboard never reaches ${name}`);
          await page.keyboard.press("Shift+Tab");
        }
        await page.keyboard.press("Enter");
      };
      const names = ["Files", "Schedule", "Usage", "Plugins", "Audit log", "Settings"];
      const hasFocus = (name) =>
        page.waitForFunction(
          (name) => document.querySelector("h1:focus")?.textContent === name,
          name,
        );
      for (const name of names) {
        await tabTo(name);
        await hasFocus(name);
      }
      await tab.follow("Secrets");
      await tab.button("Add a secret").press("Enter");
      await page.keyboard.type("KEY");
      assert.equal(await page.getByLabel("Name").inputValue(), "KEY");
      await page.keyboard.press("Escape");
      await tab.dialog.waitFor({ state: "hidden" });
      assert.equal(await tab.focused(), "Add a secret");

      await page.setViewportSize(PHONE);
      await page.evaluate(() => (document.documentElement.style.fontSize = "200%"));
      for (const name of names) {
        await tab.press("Menu");
        await tab.follow(name);
        await hasFocus(name);
      }
      await tab.press("Menu");
      await tab.button("Sign out").scrollIntoViewIfNeeded();
      const { x, y, width, height } = await tab.button("Sign out").boundingBox();
      assert(x >= 0 && x + width <= PHONE.width && y + height <= PHONE.height + 1);
      await page.evaluate(() => (document.documentElement.style.fontSize = ""));
      await tab.audit("menu");
    },
  );

  scenario(
    "the operator adds, limits, suspends and erases a tenant",
    async ({ gateway, profile, server, model }) => {
      const admin = await profile.open(server.url, await gateway.run("tenant", "operator-token"));
      await admin.button("Add a tenant").dblclick();
      await admin.page.keyboard.type("stable\n");
      const tenant = await profile.open(server.url, await takeSecret(admin));
      model.script(["Hello."]);
      await tenant.say("Hi.");
      await tenant.hear("Hello.");
      await admin.page.reload();
      await admin.page.getByRole("row", { name: /stable active \$0.0042/ }).waitFor();
      await admin.audit("tenants");

      await admin.follow("stable");
      await admin.fill("concurrentTurns", "3");
      await admin.press("Save quotas");
      await admin.see("Saved.");
      assert.match(await gateway.run("tenant", "quota", "stable"), /concurrentTurns\W+3\b/);
      await admin.press("Set caps on spending");
      await admin.fill("Dollars a day", "50");
      await admin.press("Save", admin.dialog);
      await admin.see("of $50.00");
      await admin.audit("tenant");
      await admin.press("Suspend");
      await admin.press("Suspend", admin.dialog);
      await tenant.see(/suspended/);
      await admin.press("Resume");
      await tenant.lose(/suspended/);
      await admin.press("Erase");
      await admin.fill("Type its name to agree", "stable");
      await admin.press("Erase", admin.dialog);
      await tenant.see("Your token has expired");

      for (const [name, sign] of [
        ["Spend", "Cost by day and tenant"],
        ["Plugins", "tool-policy"],
        ["Audit log", "tenant.erase"],
        ["Health", "It is taking turns."],
      ]) {
        await admin.follow(name);
        await admin.see(sign);
        await admin.audit(`operator-${name}`);
      }
    },
  );

  // This comes last, since the operator's plugin stays.
  scenario(
    "turns go on when the operator takes the id of a tenant's plugin",
    async ({ tab, page, model, gateway, api }) => {
      await api("POST", "/v1/plugins?yes=true", await notes("1.0.0"));
      const file = join(gateway.home, "notes.wasm");
      writeFileSync(file, await notes("2.0.0"));
      await gateway.run("plugin", "install", file, "--yes");
      model.script(["Still here."]);
      await tab.say("Hello.");
      await tab.hear("Still here.");
      await tab.follow("Plugins");
      await tab.press("Disable");
      await tab.see("disabled", card(tab));
      await tab.see(
        "enabled",
        page
          .getByRole("region", { name: "For all tenants" })
          .getByRole("article", { name: "notes" }),
      );
    },
  );
});
