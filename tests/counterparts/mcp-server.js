// An MCP server on the official SDK, with Streamable HTTP at /mcp and SSE at /sse. Given `oauth`,
// it is its own authorization server, whose refresh tokens work once. It appends each grant to
// `grants`, and /control changes its behaviour.
const { randomUUID } = require("node:crypto");
const { appendFileSync } = require("node:fs");
const express = require("express");
const sdk = (module) => require(`@modelcontextprotocol/sdk/${module}.js`);
const { InvalidGrantError, InvalidTargetError, InvalidTokenError } = sdk("server/auth/errors");

const clients = new Map();
const codes = new Map();
const accessTokens = new Set();
const refreshTokens = new Set();
const streams = new Map();
let lifetime = 3600;
let origin;

function issue(kind, resource) {
  if (resource?.href !== `${origin}/`) throw new InvalidTargetError(`wrong resource ${resource}`);
  const [access, refresh] = [randomUUID(), randomUUID()];
  accessTokens.add(access);
  refreshTokens.add(refresh);
  appendFileSync("grants", `${kind} ${access}\n`);
  const expires_in = kind === "code" ? lifetime : 3600;
  return { access_token: access, refresh_token: refresh, token_type: "Bearer", expires_in };
}

const provider = {
  clientsStore: {
    getClient: (id) => clients.get(id),
    registerClient(client) {
      // Some services make every client a confidential one.
      if (process.argv.includes("secret")) client.client_secret = randomUUID();
      clients.set(client.client_id, client);
      return client;
    },
  },
  authorize(_client, { codeChallenge, redirectUri, state, scopes }, response) {
    const code = randomUUID();
    codes.set(code, codeChallenge);
    const answer = scopes.includes("stable") ? { code } : { error: "access_denied" };
    response.redirect(`${redirectUri}?${new URLSearchParams({ ...answer, state })}`);
  },
  challengeForAuthorizationCode(_client, code) {
    if (!codes.has(code)) throw new InvalidGrantError("no such code");
    return codes.get(code);
  },
  exchangeAuthorizationCode(_client, code, _verifier, _redirect, resource) {
    codes.delete(code);
    return issue("code", resource);
  },
  async exchangeRefreshToken(_client, token, _scopes, resource) {
    if (!refreshTokens.delete(token)) {
      appendFileSync("grants", "refused\n");
      throw new InvalidGrantError("no such token");
    }
    // This gives the other clients time to want a new token too.
    await new Promise((resolve) => setTimeout(resolve, 1000));
    return issue("refresh", resource);
  },
  verifyAccessToken(token) {
    if (!accessTokens.has(token)) throw new InvalidTokenError("no such token");
    return { token, clientId: "any", scopes: ["stable"], expiresAt: Date.now() / 1000 + 60 };
  },
};

// `reflect` returns its arguments as its result, and `whoami` the request's credentials, or the
// header that it is asked for.
function connect(transport) {
  const { CallToolRequestSchema, ListToolsRequestSchema } = sdk("types");
  const { Server } = sdk("server/index");
  const server = new Server({ name: "barn", version: "1" }, { capabilities: { tools: {} } });
  server.setRequestHandler(ListToolsRequestSchema, () => ({
    tools: ["reflect", "whoami"].map((name) => ({ name, inputSchema: { type: "object" } })),
  }));
  server.setRequestHandler(CallToolRequestSchema, ({ params }, { requestInfo }) => {
    if (params.name === "reflect") return params.arguments;
    const text = String(requestInfo.headers[params.arguments?.header ?? "authorization"]);
    return { content: [{ type: "text", text }] };
  });
  return server.connect(transport);
}

const app = express();
app.get("/control", ({ query }, response) => {
  if ("lifetime" in query) lifetime = Number(query.lifetime);
  if ("revoke" in query) accessTokens.clear();
  if (query.revoke === "all") refreshTokens.clear();
  response.end();
});
const listener = app.listen(0, "127.0.0.1", () => {
  origin = `http://127.0.0.1:${listener.address().port}`;
  if (process.argv.includes("oauth")) {
    const { mcpAuthRouter } = sdk("server/auth/router");
    const { requireBearerAuth } = sdk("server/auth/middleware/bearerAuth");
    const resourceMetadataUrl = `${origin}/.well-known/oauth-protected-resource`;
    app.use(mcpAuthRouter({ provider, issuerUrl: new URL(origin), scopesSupported: ["stable"] }));
    const guard = requireBearerAuth({ verifier: provider, resourceMetadataUrl });
    app.use(["/mcp", "/sse", "/messages"], guard);
  }
  app.post("/mcp", async (request, response) => {
    const transport = new (sdk("server/streamableHttp").StreamableHTTPServerTransport)({});
    await connect(transport);
    await transport.handleRequest(request, response);
  });
  app.all("/mcp", (_request, response) => response.sendStatus(405));
  app.get("/sse", async (_request, response) => {
    const transport = new (sdk("server/sse").SSEServerTransport)("/messages", response);
    streams.set(transport.sessionId, transport);
    await connect(transport);
  });
  app.post("/messages", (request, response) =>
    streams.get(request.query.sessionId).handlePostMessage(request, response),
  );
  app.get("/stray", (_request, response) => {
    const elsewhere = origin.replace("127.0.0.1", "localhost");
    response.type("text/event-stream").write(`event: endpoint\ndata: ${elsewhere}/messages\n\n`);
  });
  console.log(JSON.stringify({ type: "listening", ...listener.address() }));
});
