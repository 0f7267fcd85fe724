// The page shows what the server knows, whatever happens to either.

const assert = require("node:assert/strict");
const { describe } = require("node:test");

const { pause } = require("./model.js");
const { exec, scenarios } = require("./scenarios.js");

/** Starts the gateway again on its port. */
async function restart(world) {
  world.server = await world.gateway.serve(new URL(world.server.url).port);
}

describe("the page's state", () => {
  const scenario = scenarios();

  scenario("a reply that streams goes on after a reload, once", async ({ tab, model, page }) => {
    const [first, second] = [pause(), pause()];
    model.script(["One, ", first, "two, ", second, "three."]);
    await tab.say("Count to three.");
    await tab.see("One,");
    first.release();
    await tab.see("One, two,");
    await page.reload();
    await tab.see("One, two,");
    second.release();
    await tab.hear("three.");
    assert.deepEqual(
      [await tab.prompts(), await tab.replies()],
      [["Count to three."], ["One, two, three."]],
    );
  });

  scenario(
    "four follow-ups and seven tabs leave Stop working",
    async ({ tab, model, page, profile, token }) => {
      model.script([exec("echo tick; sleep 600")], ["Next."]);
      await tab.say("Run it.");
      await tab.see(/^tick$/, page.getByRole("group", { name: "Output" }));
      const more = ["a", "b", "c", "d"];
      for (const words of more) await tab.say(words);
      let last;
      for (let count = 0; count < 6; count++) last = await profile.open(page.url(), token);
      await last.see(/^d$/, last.talk);
      await last.press("Stop");
      for (const one of [last, tab]) {
        await one.hear("Next.");
        await one.call(/sleep 600.*stopped/).waitFor();
        assert.deepEqual(await one.prompts(), ["Run it.", ...more]);
      }
    },
  );

  scenario("a message costs two requests", async ({ tab, model, page, gateway, tenant }) => {
    model.script(["Ready."]);
    await tab.say("Hello.");
    await tab.hear("Ready.");
    await gateway.run("tenant", "quota", tenant, "requestsPerMinute=60");
    const requests = [];
    page.on("request", (request) => requests.push(request.url()));
    for (let count = 1; count <= 10; count++) {
      const rest = pause();
      model.script(["Answer", rest, ` ${count}.`]);
      await tab.say(`Question ${count}.`);
      await tab.see(/^Answer$/);
      rest.release();
      await tab.hear(`Answer ${count}.`);
    }
    assert.equal(requests.length, 20, requests.join("\n"));
  });

  scenario(
    "drafts last for each session, through a refusal and a new token",
    async ({ tab, model, page, gateway, tenant }) => {
      model.script(["Ready."]);
      await tab.say("First");
      await tab.hear("Ready.");
      const typedOn = pause();
      await page.route("**/messages", (route) => typedOn.then(() => route.continue()), {
        times: 1,
      });
      await tab.say("/queue nonsense");
      await tab.message.fill("and more");
      typedOn.release();
      await tab.see("Write `/queue", page.getByRole("alert"));
      assert.equal(await tab.message.inputValue(), "/queue nonsense\n\nand more");
      await tab.follow("New session");
      await page.getByRole("heading", { name: "New session" }).waitFor();
      await tab.message.fill("Half a thought");

      const token = await gateway.run("tenant", "rotate", tenant);
      await tab.see("What you had typed is kept");
      await tab.signIn("hs_wrong");
      await tab.see("That token is not valid");
      await tab.audit("sign-in");
      await tab.signIn(token);
      assert.equal(await tab.message.inputValue(), "Half a thought");
      assert.equal(await tab.focused(), "Message");
      await tab.follow("First");
      await tab.hear("Ready.");
      assert.equal(await tab.message.inputValue(), "/queue nonsense\n\nand more");
    },
  );

  scenario(
    "the next tenant in a tab sees nothing of the last",
    async ({ tab, model, page, gateway, tenant }) => {
      model.script(["Noted."]);
      await tab.say("The merger");
      await tab.hear("Noted.");
      await tab.message.fill("The merger's price");
      const id = tab.session();
      await gateway.run("tenant", "revoke", tenant);
      await tab.signIn(await gateway.run("tenant", "add", "rival"));
      await tab.see("What should the agent do?");
      const kept = await page.evaluate(() =>
        JSON.stringify([location.href, sessionStorage, localStorage, document.cookie]),
      );
      assert.doesNotMatch(kept + (await page.content()), new RegExp(`merger|${id}`));
      await tab.press("Sign out");
      await page.getByLabel("Token").waitFor();
      assert.equal(await page.evaluate(() => sessionStorage.length), 0);
    },
  );

  scenario(
    "a provider's failure is told in a tenant's words, with a retry",
    async ({ tab, model, page, server, api }) => {
      const pages = [404, 502, 403, 401].map((status) => ({
        status,
        body: "<html><h1>nginx at 10.1.2.3</h1></html>",
      }));
      for (const [index, failure] of pages.entries()) {
        model.script([failure]);
        await (index ? tab.press("Try again") : tab.say("Hello."));
        await tab.talk.locator(".note.bad").nth(index).waitFor();
      }
      await tab.hear("local/swift is out of order; tell the operator.");
      await tab.step(/Model call/);
      const shown = JSON.stringify([
        await page.locator("main").innerText(),
        await api("GET", `/v1/sessions/${tab.session()}/trajectory`),
      ]);
      assert.doesNotMatch(shown, /nginx|10\.1\.2|127\.0\.0|models\.providers|`headstall|<html/);
      assert.match(server.log, /nginx at 10\.1\.2\.3/);
      model.script(["Hello to you."]);
      await tab.press("Try again");
      await tab.hear("Hello to you.");
    },
  );

  scenario(
    "it follows a restart, a suspension and a deletion elsewhere",
    async ({ tab, model, world, gateway, tenant, api }) => {
      model.script(["Ready."]);
      await tab.say("Hello.");
      await tab.hear("Ready.");
      await world.server.stop();
      await tab.see("The gateway cannot be reached. Trying again…");
      await restart(world);
      await tab.lose("Trying again");
      await gateway.run("tenant", "suspend", tenant);
      await tab.see(/suspended.*Trying again/);
      await gateway.run("tenant", "resume", tenant);
      await tab.lose("Trying again");
      model.script(["From elsewhere."]);
      await api("POST", `/v1/sessions/${tab.session()}/messages`, { text: "A script says hello." });
      await tab.hear("From elsewhere.");
      assert.deepEqual(await tab.prompts(), ["Hello.", "A script says hello."]);
      await api("DELETE", `/v1/sessions/${tab.session()}`);
      await tab.see("There is no such session");
      await tab.lose("Hello.");
    },
  );

  scenario(
    "a turn that is killed says so, with what had run and what was queued",
    async ({ tab, model, page, world }) => {
      model.script(
        [exec("echo first")],
        [exec("echo second; sleep 600")],
        ["I have the queued one."],
      );
      await tab.say("Run both.");
      await tab.see(/^second$/, page.getByRole("group", { name: "Output" }));
      const accepted = page.waitForResponse("**/messages");
      await tab.say("Then this.");
      await accepted;
      await world.server.stop("SIGKILL");
      await restart(world);
      for (const show of [() => {}, () => page.reload()]) {
        await show();
        await tab.hear("I have the queued one.");
        await tab.see("The turn was cut off");
        assert.deepEqual(await tab.talk.locator(".call .badge").allInnerTexts(), [
          "done",
          "stopped",
        ]);
        assert.deepEqual(await tab.prompts(), ["Run both.", "Then this."]);
      }
    },
  );
});
