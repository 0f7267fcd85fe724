// A proxy that demands a login, and appends each target to `proxied`. Every tunnel leads to one
// HTTPS site of its own, which has the `key` and `cert` in its folder, and appends each path to
// `visited`. Given `tls`, the proxy itself is reached with them too.
const { appendFileSync, readFileSync } = require("node:fs");
const http = require("node:http");
const https = require("node:https");

const identity = { key: readFileSync("key"), cert: readFileSync("cert") };
const site = https.createServer(identity, ({ headers, url }, response) => {
  appendFileSync("visited", `${url}\n`);
  response.end(`oats from ${headers.host}`);
});

function admits({ method, url, headers }) {
  appendFileSync("proxied", `${method} ${url}\n`);
  return headers["proxy-authorization"] === `Basic ${btoa("rider:p@ss")}`;
}

const proxy = process.argv.includes("tls") ? https.createServer(identity) : http.createServer();
proxy.on("request", (request, response) =>
  response.writeHead(admits(request) ? 200 : 407).end(`hay from ${request.url}`),
);
proxy.on("connect", (request, socket) => {
  socket.on("error", () => {});
  if (!admits(request)) return socket.end("HTTP/1.1 407 Proxy Authentication Required\r\n\r\n");
  socket.write("HTTP/1.1 200 Connection established\r\n\r\n");
  site.emit("connection", socket);
});
proxy.listen(0, "127.0.0.1", () =>
  console.log(JSON.stringify({ type: "listening", ...proxy.address() })),
);
