// A certified OpenID Connect provider. /sign-in?login=NAME goes through its code flow as a browser
// and a client would, and gives the tokens. /rotate replaces its key, and /sign signs the
// claims in its query.
const { generateKeyPairSync, randomUUID } = require("node:crypto");
const { createServer } = require("node:http");
const { pathToFileURL } = require("node:url");

const AUDIENCE = "https://headstall.test";
const REDIRECT = "http://127.0.0.1/back";
let issuer, handle, sign;

async function rotate(kind) {
  const { Provider } = await import(pathToFileURL(require.resolve("oidc-provider")));
  const alg = kind === "ec" ? "ES256" : "RS256";
  const { privateKey } = generateKeyPairSync(kind, { modulusLength: 2048, namedCurve: "P-256" });
  // An account is `USER@TENANT`.
  const claims = (id) => ({ org: { id: id.split("@")[1] }, roles: ["headstall:files", "chat"] });
  const client = { client_id: "shop", client_secret: "secret", redirect_uris: [REDIRECT] };
  const kid = randomUUID();
  const { SignJWT } = await import(pathToFileURL(require.resolve("jose")));
  sign = (claims) => new SignJWT(claims).setProtectedHeader({ alg, kid }).sign(privateKey);
  const provider = new Provider(issuer, {
    jwks: { keys: [{ ...privateKey.export({ format: "jwk" }), kid, use: "sig" }] },
    clients: [{ ...client, id_token_signed_response_alg: alg }],
    cookies: { keys: [randomUUID()] },
    pkce: { required: () => false },
    findAccount: (_, id) => ({ accountId: id, claims: () => ({ sub: id }) }),
    extraTokenClaims: (_, token) => claims(token.accountId),
    features: {
      resourceIndicators: {
        defaultResource: () => AUDIENCE,
        useGrantedResource: () => true,
        getResourceServerInfo: () => ({
          scope: "api",
          accessTokenFormat: "jwt",
          jwt: { sign: { alg } },
        }),
      },
    },
  });
  handle = provider.callback();
}

async function signIn(login) {
  const cookies = new Map();
  const visit = async (url, form) => {
    const response = await fetch(new URL(url, issuer), {
      redirect: "manual",
      headers: { cookie: [...cookies.values()].join("; ") },
      ...(form && { method: "POST", body: new URLSearchParams(form) }),
    });
    for (const cookie of response.headers.getSetCookie()) {
      cookies.set(cookie.split("=")[0], cookie.split(";")[0]);
    }
    return response.headers.get("location") ?? Promise.reject(new Error(await response.text()));
  };
  const asked = { client_id: "shop", response_type: "code", redirect_uri: REDIRECT };
  let next = await visit(`/auth?${new URLSearchParams({ ...asked, scope: "openid api" })}`);
  next = await visit(await visit(next, { prompt: "login", login, password: "any" }));
  next = await visit(await visit(next, { prompt: "consent" }));
  const code = new URL(next).searchParams.get("code");
  const tokens = await fetch(`${issuer}/token`, {
    method: "POST",
    headers: { authorization: `Basic ${btoa("shop:secret")}` },
    body: new URLSearchParams({ grant_type: "authorization_code", code, redirect_uri: REDIRECT }),
  });
  return tokens.text();
}

const server = createServer(async (request, response) => {
  const { pathname, searchParams } = new URL(request.url, issuer);
  if (pathname === "/sign-in") response.end(await signIn(searchParams.get("login")));
  else if (pathname === "/rotate") response.end(await rotate("ec"));
  else if (pathname === "/sign") response.end(await sign(JSON.parse(searchParams.get("claims"))));
  else handle(request, response);
});
server.listen(0, "127.0.0.1", async () => {
  issuer = `http://127.0.0.1:${server.address().port}`;
  console.info = console.error;
  await rotate("rsa");
  console.log(JSON.stringify({ type: "listening", ...server.address() }));
});
