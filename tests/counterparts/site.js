// A web site: the files in its folder. `?type=` declares a media type, `?status=` a status, and `?to=` redirects.
// With `?encoding=`, a file is sent in gzip under that name.

const { readFile } = require("node:fs/promises");
const { createServer } = require("node:http");
const { gzipSync } = require("node:zlib");

const server = createServer(async (request, response) => {
  const { pathname, searchParams: query } = new URL(request.url, "http://site");
  if (query.has("to")) return response.writeHead(302, { location: query.get("to") }).end();
  response.writeHead(Number(query.get("status") ?? 200), {
    "content-type": query.get("type") ?? "text/html",
    "content-encoding": query.get("encoding") ?? "identity",
  });
  if (query.has("encoding")) return response.end(gzipSync(await readFile(`.${pathname}`)));
  if (pathname !== "/endless") return response.end(await readFile(`.${pathname}`));
  const timer = setInterval(() => response.write("trot ".repeat(20_000)), 1);
  response.on("close", () => clearInterval(timer));
});
server.listen(0, "127.0.0.1", () =>
  console.log(JSON.stringify({ type: "listening", port: server.address().port })),
);
