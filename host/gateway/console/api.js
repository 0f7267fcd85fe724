// Requests to the gateway, with the token.

/** @import { Step } from "./types.js" */

const TOKEN = "headstall-token";

export const token = {
  get: () => sessionStorage.getItem(TOKEN),
  set: (/** @type {string} */ value) => sessionStorage.setItem(TOKEN, value),
  forget: () => sessionStorage.removeItem(TOKEN),
};

export class Refusal extends Error {
  /** @param {number} status @param {any} body */
  constructor(status, body) {
    super(body?.error?.message ?? `the gateway answered with status ${status}`);
    this.status = status;
    this.code = body?.error?.code;
    this.body = body;
  }
}

/** @param {unknown} error @param {number} status */
export const hasStatus = (error, status) => error instanceof Refusal && error.status === status;

/**
 * A tag for paths, since an id may hold any character.
 * @param {TemplateStringsArray} parts @param {string[]} ids
 */
export const path = (parts, ...ids) => String.raw(parts, ...ids.map(encodeURIComponent));

/**
 * @typedef {object} Options
 * @property {unknown} [json]
 * @property {Blob} [body]
 * @property {Record<string, string>} [headers]
 * @property {AbortSignal} [signal]
 */

/** @param {string} method @param {string} url @param {Options} options */
export async function request(method, url, { json, body, headers, signal } = {}) {
  const response = await fetch(url, {
    method,
    signal,
    cache: "no-store",
    body: json ? JSON.stringify(json) : body,
    headers: {
      authorization: `Bearer ${token.get()}`,
      ...(json ? { "content-type": "application/json" } : {}),
      ...headers,
    },
  }).catch((cause) => {
    signal?.throwIfAborted();
    throw new Error("the gateway cannot be reached; check your connection", { cause });
  });
  if (response.ok) return response;
  throw new Refusal(response.status, await response.json().catch(() => null));
}

/** @param {string} url @param {AbortSignal} [signal] */
export const get = async (url, signal) => (await request("GET", url, { signal })).json();

/**
 * Server-sent events, each with its id if it has one. `EventSource` cannot send a token.
 * @param {string} method @param {string} url @param {Options} options
 * @returns {Promise<AsyncGenerator<[bigint | undefined, Step]>>}
 */
export async function events(method, url, options) {
  const { body } = await request(method, url, {
    ...options,
    headers: { accept: "text/event-stream" },
  });
  return parse(/** @type {NonNullable<typeof body>} */ (body).pipeThrough(new TextDecoderStream()));
}

/** @param {ReadableStream<string>} stream @returns {AsyncGenerator<[bigint | undefined, Step]>} */
async function* parse(stream) {
  const reader = stream.getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const frames = (rest + chunk.value).split("\n\n");
    rest = frames.pop() ?? "";
    for (const frame of frames) {
      const lines = frame.split("\n");
      const [id, data] = ["id:", "data:"].map((name) =>
        lines.find((line) => line.startsWith(name))?.slice(name.length),
      );
      if (data) yield [id ? BigInt(id) : undefined, JSON.parse(data)];
    }
  }
}

/** A plain link cannot send a token. @param {string} url @param {string} name */
export async function download(url, name) {
  const content = await (await request("GET", url)).blob();
  // With its own type, a page that an agent wrote could be opened in this origin.
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
