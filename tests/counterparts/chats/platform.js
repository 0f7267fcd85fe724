// What the stand-ins for chat platforms share: one record of what a bot has sent, and the routes
// under /control by which a test plays the people.

const { createServer } = require("node:http");
const { buffer } = require("node:stream/consumers");
const { WebSocketServer } = require("ws");

/**
 * @typedef {{ from: string, text: string, group?: string, thread?: string, mention?: boolean,
 *   file?: { name: string, base64: string } }} Saying
 * @typedef {{ id: string, chat: string, thread?: string, replyTo?: string, text?: string,
 *   earlier: string[], buttons?: Record<string, string>, file?: { name: string, text: string } }} Sent
 * @typedef {object} Platform
 * @property {(request: Request) => Promise<Response>} serve
 * @property {(saying: Saying) => unknown} say
 * @property {(from: string, message: Sent, value: string) => unknown} press
 * @property {(socket: import("ws").WebSocket, url: URL) => void} [connect]
 * @property {Record<string, (given: any) => unknown>} [more] Further controls.
 */

const record = {
  /** @type {Sent[]} */
  sent: [],
  typing: 0,
  /** @type {string[]} What the real service would refuse or punish. */
  faults: [],
  /** @type {Record<string, number>} */
  counts: {},
};
/** @type {string[]} What is to go wrong with the next messages: `slow`, `cut` or `down`. */
let mishaps = [];
let [lastId, quietUntil] = [1000, 0];

const nextId = () => ++lastId;
const count = (/** @type {string} */ what) =>
  (record.counts[what] = (record.counts[what] ?? 0) + 1);

/** Thrown to answer a request. */
class Refusal extends Error {
  /** @param {Response} [response] Without one, the connection is cut. */
  constructor(response) {
    super();
    this.response = response;
  }
}

/**
 * Refuses a request that a correct bot never makes, unless `holds`.
 *
 * @param {unknown} holds
 * @param {string} why
 * @param {(why: string) => Response} refusal
 */
function demand(holds, why, refusal) {
  if (!holds) {
    record.faults.push(why);
    throw new Refusal(refusal(why));
  }
}

/**
 * Records a new message, unless the test has asked for a mishap.
 *
 * @param {Omit<Sent, "id" | "earlier">} message
 * @param {() => Response} tooFast A refusal that asks for a wait of one second.
 * @param {string} [id]
 */
function deliver(message, tooFast, id = String(nextId())) {
  demand(Date.now() >= quietUntil, "a message came before the wait was over", tooFast);
  const mishap = mishaps.shift();
  if (mishap === "slow") {
    quietUntil = Date.now() + 1000;
    throw new Refusal(tooFast());
  }
  if (mishap === "down") throw new Refusal(new Response("", { status: 503 }));
  record.sent.push({ ...message, id, earlier: [] });
  if (mishap === "cut") throw new Refusal();
  return id;
}

/**
 * @param {string} id
 * @param {string} text
 */
function edit(id, text) {
  const message = record.sent.find((one) => one.id === id);
  message?.earlier.push(message.text ?? "");
  return message && Object.assign(message, { text });
}

/** @param {unknown} file */
async function fileOf(file) {
  return file instanceof File ? { name: file.name, text: await file.text() } : undefined;
}

/**
 * Sends a webhook until it is taken, as the platforms do.
 *
 * @param {() => [string, RequestInit]} make
 */
async function post(make) {
  for (let tries = 0; tries < 200; tries++) {
    const [url, request] = make();
    const response = await fetch(url, { method: "POST", ...request }).catch(() => undefined);
    if (response && response.status < 500)
      return { status: response.status, text: await response.text() };
    await new Promise((resolve) => setTimeout(resolve, 100));
  }
}

/** @param {Platform} platform */
function run(platform) {
  /** @type {Record<string, (given: any) => unknown>} */
  const controls = {
    record: () => record,
    say: platform.say,
    mishaps: (given) => (mishaps = given),
    press({ from, label }) {
      const message = record.sent.findLast((one) => one.buttons?.[label]);
      return message?.buttons && platform.press(from, message, message.buttons[label]);
    },
    ...platform.more,
  };
  const answer = async (/** @type {Request} */ request) => {
    const [, name] = /^\/control\/(.+)/.exec(new URL(request.url).pathname) ?? [];
    return name
      ? Response.json((await controls[name](await request.json())) ?? null)
      : platform.serve(request);
  };
  const server = createServer(async (incoming, outgoing) => {
    const [method, headers] = [incoming.method, /** @type {any} */ (incoming.headers)];
    const left = new AbortController();
    outgoing.on("close", () => left.abort());
    let response;
    try {
      const body = method === "GET" ? undefined : new Uint8Array(await buffer(incoming));
      response = await answer(
        new Request(`http://stand-in${incoming.url}`, {
          method,
          headers,
          body,
          signal: left.signal,
        }),
      );
    } catch (thrown) {
      if (thrown instanceof Refusal) response = thrown.response;
      else if (!incoming.errored) record.faults.push(String(thrown));
    }
    if (!response) return outgoing.destroy();
    outgoing.writeHead(response.status, Object.fromEntries(response.headers));
    outgoing.end(Buffer.from(await response.arrayBuffer()));
  });
  new WebSocketServer({ server }).on("connection", (socket, { url }) => {
    socket.on("error", () => {});
    platform.connect?.(socket, new URL(`http://stand-in${url}`));
  });
  server.listen(0, "127.0.0.1", () => {
    const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
    console.log(JSON.stringify({ type: "listening", port }));
  });
}

module.exports = { Refusal, count, deliver, demand, edit, fileOf, nextId, post, record, run };
