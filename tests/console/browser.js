// Headless Chromium, with a page that notes all that must never happen in it.

const assert = require("node:assert/strict");
const { existsSync } = require("node:fs");
const { delimiter, join, resolve } = require("node:path");

const { requireTool } = require("./tools.js");

const { CHROMIUM = "chromium", PATH = "", SCREENSHOTS } = process.env;
const PATIENCE_MS = 60_000;

exports.launch = () => {
  const { chromium } = requireTool("playwright-core");
  const executablePath = PATH.split(delimiter)
    .map((folder) => resolve(folder, CHROMIUM))
    .find(existsSync);
  assert(executablePath, `${CHROMIUM} is not found; install Chromium, or set CHROMIUM to its path`);
  return chromium.launch({ executablePath });
};

/** @param {string} origin The only one that the page may ask for anything. */
exports.startBrowser = async (origin) => {
  const browser = await exports.launch();
  const page = await browser.newPage({
    viewport: { width: 1280, height: 800 },
    locale: "en-US",
    reducedMotion: "reduce",
  });
  page.setDefaultTimeout(PATIENCE_MS);
  /** @type {string[]} */
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("console", (message) => {
    // Chromium logs each refusal by the gateway, and the tests provoke some.
    const isRefusal = /^Failed to load resource.* status of 4/.test(message.text());
    if (message.type() === "error" && !isRefusal) faults.push(message.text());
  });
  page.on("request", (request) => {
    if (new URL(request.url()).origin !== origin) faults.push(`asked for ${request.url()}`);
  });
  await page.addInitScript(() => {
    addEventListener("securitypolicyviolation", (event) =>
      console.error(`broke ${event.violatedDirective}`),
    );
  });

  /** Saves the page in light and in dark, if that is asked for. @param {string} name */
  const screenshot = async (name) => {
    for (const colorScheme of SCREENSHOTS ? ["dark", "light"] : []) {
      await page.emulateMedia({ colorScheme });
      await page.screenshot({
        path: join(SCREENSHOTS, `${name}-${colorScheme}.png`),
        caret: "initial",
      });
    }
  };
  return { page, faults, screenshot, stop: () => browser.close() };
};
