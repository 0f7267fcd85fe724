// A registry's token service, which takes the identity token `oats` by the OAuth 2 flow of CNCF
// Distribution. It signs with the `key` and `cert` in its folder.
const { X509Certificate, randomUUID, sign } = require("node:crypto");
const { readFileSync } = require("node:fs");
const { createServer } = require("node:http");
const { text } = require("node:stream/consumers");

const encode = (value) => Buffer.from(JSON.stringify(value)).toString("base64url");

function token(service, scope) {
  const [type, name, actions] = scope.split(":");
  const now = Math.floor(Date.now() / 1000);
  const x5c = [new X509Certificate(readFileSync("cert")).raw.toString("base64")];
  const times = { iat: now, nbf: now, exp: now + 300 };
  const access = [{ type, name, actions: actions.split(",") }];
  const claims = { iss: "barn", sub: "rider", aud: service, jti: randomUUID(), access, ...times };
  const body = `${encode({ typ: "JWT", alg: "ES256", x5c })}.${encode(claims)}`;
  const key = { key: readFileSync("key"), dsaEncoding: "ieee-p1363" };
  return `${body}.${sign("sha256", Buffer.from(body), key).toString("base64url")}`;
}

const server = createServer(async (request, response) => {
  const form = Object.fromEntries(new URLSearchParams(await text(request)));
  if (form.grant_type !== "refresh_token" || form.refresh_token !== "oats" || !form.client_id) {
    return response.writeHead(400).end(JSON.stringify({ error: "invalid_grant" }));
  }
  response.end(JSON.stringify({ access_token: token(form.service, form.scope), expires_in: 300 }));
});
server.listen(0, "127.0.0.1", () =>
  console.log(JSON.stringify({ type: "listening", ...server.address() })),
);
