// A shop with an assistant. It signs customers in, gives each a token for Headstall, and serves the
// assistant's tools. docs/product.md says how to run it.

const { createHash, randomUUID, timingSafeEqual } = require("node:crypto");
const { join } = require("node:path");
const {
  StreamableHTTPServerTransport,
} = require("@modelcontextprotocol/sdk/server/streamableHttp.js");
const express = require("express");

const { toolsFor } = require("./orders.js");

const { HEADSTALL_URL = "http://127.0.0.1:18790", HEADSTALL_TOKEN, SHOP_KEY } = process.env;
const PORT = Number(process.env.PORT ?? 3000);
if (!HEADSTALL_TOKEN || !SHOP_KEY) throw new Error("set HEADSTALL_TOKEN and SHOP_KEY");

/** The customer of each browser that has signed in. @type {Map<string, string>} */
const visits = new Map();
const app = express();
app.use(express.static(join(__dirname, "public")));

// This takes anyone's word, in the place of your own sign-in.
app.post("/sign-in", express.urlencoded(), (request, response) => {
  const visit = randomUUID();
  visits.set(visit, String(request.body.customer));
  response.cookie("visit", visit, { httpOnly: true, sameSite: "strict" }).redirect("/");
});

// The shop's own token stays here. The browser gets one that reaches this customer's chats alone.
app.post("/assistant/token", async (request, response) => {
  const user = visits.get(request.get("cookie")?.match(/\bvisit=([\w-]+)/)?.[1] ?? "");
  if (!user) return response.sendStatus(401);
  const made = await fetch(`${HEADSTALL_URL}/v1/tokens`, {
    method: "POST",
    headers: { authorization: `Bearer ${HEADSTALL_TOKEN}` },
    body: JSON.stringify({ scopes: ["chat"], ttlSeconds: 900, user }),
  });
  if (!made.ok) throw new Error(await made.text());
  response.json({ url: HEADSTALL_URL, token: (await made.json()).token, user });
});

/** @param {string} text */
const digest = (text) => createHash("sha256").update(text).digest();

// The key proves that Headstall is calling for this shop, and only then is the header believed.
app.post("/mcp", async (request, response) => {
  const given = request.get("authorization") ?? "";
  if (!timingSafeEqual(digest(given), digest(`Bearer ${SHOP_KEY}`))) {
    return response.sendStatus(401);
  }
  const server = toolsFor(decodeURIComponent(request.get("headstall-user") ?? ""));
  const transport = new StreamableHTTPServerTransport({});
  response.on("close", () => server.close());
  await server.connect(transport);
  await transport.handleRequest(request, response);
});
app.all("/mcp", (_request, response) => response.sendStatus(405));

app.listen(PORT, "127.0.0.1", (error) => {
  if (error) throw error;
  console.log(`listening on http://127.0.0.1:${PORT}`);
});
