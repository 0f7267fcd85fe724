// Usage: relay.js FROM TO [tls]
//
// Passes connections on. Each end is a port of loopback or the path of a socket, which a network
// namespace does not hide. With `tls` it takes them with the files `key` and `cert`. While there is a
// file `cut` it drops all of them, and while there is a file `mute` it passes nothing on to TO.

const { existsSync, readFileSync } = require("node:fs");
const net = require("node:net");
const tls = require("node:tls");

const [from, to, secure] = process.argv.slice(2);
const address = (end) =>
  /^\d+$/.test(end) ? { host: "127.0.0.1", port: Number(end) } : { path: end };
const open = new Set();

function pass(near) {
  const far = net.connect(address(to));
  for (const socket of [near, far]) {
    open.add(socket);
    socket.on("error", () => {});
    socket.on("close", () => [near, far].forEach((end) => open.delete(end) && end.destroySoon()));
  }
  near.on("data", (bytes) => existsSync("mute") || far.write(bytes));
  far.pipe(near);
}

setInterval(() => existsSync("cut") && open.forEach((socket) => socket.destroy()), 20);
const server = secure
  ? tls.createServer({ key: readFileSync("key"), cert: readFileSync("cert") }, pass)
  : net.createServer(pass);
server.listen(address(from), () =>
  console.log(JSON.stringify({ type: "listening", port: server.address().port ?? 0 })),
);
