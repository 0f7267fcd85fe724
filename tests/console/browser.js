// Headless Chromium, and a user who works the console in one of its tabs.

const assert = require("node:assert/strict");
const { existsSync } = require("node:fs");
const { delimiter, join, resolve } = require("node:path");
const { text } = require("node:stream/consumers");

const { requireTool } = require("./tools.js");

const { CHROMIUM = "chromium", PATH = "", SCREENSHOTS, PATIENCE_MS = 60_000 } = process.env;

exports.PHONE = { width: 360, height: 740 };

exports.launch = () => {
  const { chromium } = requireTool("playwright-core");
  const executablePath = PATH.split(delimiter)
    .map((folder) => resolve(folder, CHROMIUM))
    .find(existsSync);
  assert(executablePath, `${CHROMIUM} is not found; install Chromium, or set CHROMIUM to its path`);
  return chromium.launch({ executablePath });
};

/** One browser profile, which notes all that must never happen in its tabs. */
exports.newProfile = async (browser) => {
  const context = await browser.newContext({
    viewport: { width: 1280, height: 800 },
    locale: "en-US",
    permissions: ["clipboard-read", "clipboard-write"],
  });
  context.setDefaultTimeout(Number(PATIENCE_MS));
  const faults = [];
  context.on("weberror", (error) => faults.push(error.error().stack));
  context.on("console", (message) => {
    // Chromium logs each failed request, and the tests provoke some.
    if (message.type() === "error" && !message.text().startsWith("Failed to load resource"))
      faults.push(message.text());
  });
  context.on("request", (request) => {
    const url = request.url().replace("blob:", "");
    if (!url.startsWith("http://127.0.0.1:")) faults.push(`asked for ${url}`);
  });
  await context.addInitScript(() =>
    addEventListener("securitypolicyviolation", (event) =>
      console.error(`broke ${event.violatedDirective}`),
    ),
  );
  return {
    faults,
    close: () => context.close(),
    async open(url, token) {
      const tab = new Tab(await context.newPage());
      await tab.page.goto(url);
      await tab.signIn(token);
      await tab.page.getByRole("heading", { level: 1, name: /^(?!Sign in)/ }).waitFor();
      return tab;
    },
  };
};

class Tab {
  constructor(page) {
    this.page = page;
    this.talk = page.getByRole("region", { name: "Conversation" });
    this.approval = page.getByRole("region", { name: "Approval needed" });
    this.sessions = page.getByRole("navigation", { name: "Sessions" });
    this.dialog = page.getByRole("dialog");
    this.message = page.getByLabel("Message", { exact: true });
  }

  button = (name, within = this.page) => within.getByRole("button", { name, exact: true });
  press = (name, within) => this.button(name, within).click();
  follow = (name) => this.page.getByRole("link", { name, exact: true }).click();
  fill = (label, value) => this.page.getByLabel(label, { exact: true }).fill(value);
  see = (words, within = this.page) =>
    within.getByText(words).filter({ visible: true }).first().waitFor();
  lose = (words, within = this.page) =>
    within.getByText(words).first().waitFor({ state: "hidden" });
  prompts = () => this.page.locator(".said").allInnerTexts();
  replies = () => this.page.locator(".reply").allInnerTexts();
  call = (pattern) =>
    this.talk
      .locator("details.call")
      .filter({ has: this.page.locator("summary", { hasText: pattern }) });
  session = () => decodeURIComponent(this.page.url().split("/").at(-1));
  focused = () =>
    this.page.evaluate(
      () => document.activeElement.ariaLabel ?? document.activeElement.textContent.trim(),
    );

  async signIn(token) {
    await this.fill("Token", token);
    await this.press("Sign in");
  }

  async say(words) {
    await this.message.fill(words);
    await this.message.press("Enter");
  }

  /** Waits for `words`, and then until the turn is shown from the history. */
  async hear(words) {
    await this.see(words, this.talk);
    await this.page
      .locator(".transcript:has(> :is(.footer, .note.bad, .stopped):last-child) + .activity:empty")
      .waitFor({ state: "attached" });
  }

  async step(pattern) {
    const timeline = this.page.getByRole("complementary", { name: "Timeline" });
    if (!(await timeline.count())) await this.press("Timeline");
    await timeline.locator("li", { hasText: pattern }).first().waitFor({ state: "attached" });
  }

  /** Two clicks at one place, whatever is there by the second. */
  async clickTwice(locator, apartMs) {
    await locator.click({ trial: true });
    const { x, y, width, height } = await locator.boundingBox();
    await this.page.mouse.click(x + width / 2, y + height / 2);
    await this.page.waitForTimeout(apartMs);
    await this.page.mouse.click(x + width / 2, y + height / 2);
  }

  async choose(button, name, buffer) {
    const chooser = this.page.waitForEvent("filechooser");
    await this.press(button);
    await (await chooser).setFiles({ name, mimeType: "application/octet-stream", buffer });
  }

  async download(button, within) {
    const download = this.page.waitForEvent("download");
    await this.press(button, within);
    return text(await (await download).createReadStream());
  }

  /** Axe finds nothing serious, and the page does not scroll sideways: in light and dark, wide and on a phone. */
  async audit(name) {
    const { page } = this;
    const usual = page.viewportSize();
    if (!(await page.evaluate(() => "axe" in window)))
      await page.evaluate(requireTool("axe-core").source);
    for (const [size, colorScheme] of [
      [usual, "light"],
      [exports.PHONE, "dark"],
    ]) {
      await page.setViewportSize(size);
      await page.emulateMedia({ colorScheme });
      const { violations } = await page.evaluate(() =>
        window.axe.run({ preload: false, resultTypes: ["violations"] }),
      );
      const serious = violations.filter(
        ({ impact }) => impact === "serious" || impact === "critical",
      );
      await this.screenshot(`${name}-${colorScheme}`);
      assert.deepEqual(
        serious.map(({ id, nodes }) => `${name}, ${colorScheme}: ${id} at ${nodes[0].html}`),
        [],
      );
      const tooWide = await page.evaluate(() =>
        [...document.querySelectorAll("html, main, header, aside, dialog, .scroller")]
          .filter((element) => element.scrollWidth > element.clientWidth)
          .map((element) => element.className || element.tagName),
      );
      assert.deepEqual(tooWide, [], name);
    }
    await page.setViewportSize(usual);
    await page.emulateMedia({ colorScheme: "light" });
  }

  /** Saves the page, if that is asked for. */
  async screenshot(name) {
    if (SCREENSHOTS)
      await this.page.screenshot({ path: join(SCREENSHOTS, `${name}.png`), caret: "initial" });
  }
}
