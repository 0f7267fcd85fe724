// An npm registry with one package, the `oats-1.0.0.tgz` in its folder. Given `tls`, it uses the
// `key` and `cert` there. Like a real one, it builds its links from the name that it is asked by.
const { createHash } = require("node:crypto");
const { readFileSync } = require("node:fs");

const scheme = process.argv.includes("tls") ? "https" : "http";
const identity = scheme === "https" ? { key: readFileSync("key"), cert: readFileSync("cert") } : {};
const tarball = readFileSync("oats-1.0.0.tgz");
const integrity = `sha512-${createHash("sha512").update(tarball).digest("base64")}`;

const server = require(`node:${scheme}`).createServer(identity, ({ url, headers }, response) => {
  const path = "/oats/-/oats-1.0.0.tgz";
  if (url === path) return response.end(tarball);
  if (url !== "/oats") return response.writeHead(404).end("{}");
  const dist = { integrity, tarball: `${scheme}://${headers.host}${path}` };
  const versions = { "1.0.0": { name: "oats", version: "1.0.0", dist } };
  response.setHeader("content-type", "application/json");
  response.end(JSON.stringify({ name: "oats", "dist-tags": { latest: "1.0.0" }, versions }));
});
server.listen(0, "127.0.0.1", () =>
  console.log(JSON.stringify({ type: "listening", ...server.address() })),
);
