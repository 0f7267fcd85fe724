// What the console's tests share: headless Chromium, the real gateway and a scripted model.
// `scripts/test-console` runs them.

const assert = require("node:assert/strict");
const { after, before, it } = require("node:test");

const { launch, newProfile } = require("./browser.js");
const { makeGateway } = require("./gateway.js");
const { startModel } = require("./model.js");

const RULES = [
  { tool: "exec", match: "rm -rf", action: "deny", reason: "no recursive deletes" },
  { tool: "exec", match: "deploy", action: "ask", reason: "this reaches production" },
  { tool: "write", path: "public/*", action: "ask", reason: "this folder is published" },
  { tool: "edit", path: "public/*", action: "ask", reason: "this folder is published" },
];

exports.HOSTILE = `<img class=injected src=x onerror=alert(1)><script>alert(2)</script>`;
exports.write = (path, content) => ({ tool: "write", input: { path, content } });
exports.exec = (command) => ({ tool: "exec", input: { command } });
exports.askUser = (...questions) => ({ tool: "ask_user", input: { questions } });

/**
 * Call it in a `describe`. It returns the function that makes that suite's tests, each of which starts
 * signed in as a new tenant and fails on any fault in the page.
 */
exports.scenarios = (change = () => {}, variables = {}) => {
  const world = {};
  let [browser, count] = [undefined, 0];

  before(async () => {
    world.model = await startModel();
    const row = (id, input, output) => ({
      id,
      reasoning: true,
      input: ["text", "image"],
      contextWindow: 1e6,
      maxTokens: 4096,
      cost: { input, output },
    });
    const local = {
      baseUrl: world.model.url,
      api: "openai-completions",
      apiKey: "unused",
      models: [row("swift", 3, 15), row("deep", 15, 75)],
    };
    const config = {
      models: { providers: { local } },
      agents: { defaults: { model: "local/swift" } },
      messages: { queue: { debounceMs: 0 } },
      plugins: {
        entries: {
          pi: { config: { keepRecentTokens: 1, retries: 0 } },
          "tool-policy": { config: { rules: RULES } },
        },
      },
    };
    change(config, world.model);
    world.gateway = await makeGateway(config, variables);
    [world.server, browser] = await Promise.all([world.gateway.serve(), launch()]);
  });

  after(async () => {
    await browser?.close();
    world.model?.stop();
    await world.gateway?.remove();
  });

  return (name, body) =>
    it(name, async () => {
      const tenant = `acme${count++ || ""}`;
      const [token, profile] = await Promise.all([
        world.gateway.run("tenant", "add", tenant),
        newProfile(browser),
      ]);
      const api = async (method, path, json, url = world.server.url) => {
        const body = Buffer.isBuffer(json) ? json : JSON.stringify(json);
        const response = await fetch(url + path, {
          method,
          body,
          headers: { authorization: `Bearer ${token}` },
        });
        const text = await response.text();
        assert(response.ok, text);
        return response.headers.get("content-type") === "application/json"
          ? JSON.parse(text)
          : text;
      };
      const tab = await profile.open(world.server.url, token);
      try {
        await body({ ...world, world, tenant, token, profile, api, tab, page: tab.page });
        assert.deepEqual(profile.faults, []);
      } catch (error) {
        await tab.screenshot(`failed-${name.slice(0, 30)}`);
        throw new Error(
          `The page:\n${await tab.page.locator("body").innerText()}\n${profile.faults}`,
          { cause: error },
        );
      } finally {
        await profile.close();
      }
    });
};
