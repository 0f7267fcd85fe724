// A customer of examples/shop, in Chromium. It takes the shop's address, the customer and what they
// say, and prints each answer.
const { launch } = require("../console/browser.js");

const [url, customer, ...messages] = process.argv.slice(2);

launch().then(async (browser) => {
  try {
    const page = await browser.newPage();
    page.setDefaultTimeout(60_000);
    await page.goto(url);
    await page.getByRole("button", { name: customer }).click();
    for (const [index, text] of messages.entries()) {
      await page.getByLabel("Message").fill(text);
      await page.getByRole("button", { name: "Send" }).click();
      const answer = page.getByRole("listitem").nth(2 * index + 1);
      console.log(JSON.stringify(await answer.textContent()));
    }
  } finally {
    await browser.close();
  }
});
