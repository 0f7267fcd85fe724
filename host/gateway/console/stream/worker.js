// Holds one stream of `/v1/events` for all the tabs that have the same token. A browser has only six
// connections to a site.

import { EventSourceParserStream } from "../vendor/worker.js";

const RETRY_MS = [250, 1000, 2000, 5000];
/** The gateway sends a comment every 15 seconds. */
const SILENCE_MS = 45_000;

/** @typedef {Pick<MessagePort, "postMessage" | "onmessage">} Tab */

/** @type {Map<string, Stream>} By token. */
const streams = new Map();

class Stream {
  /** @type {Set<Tab>} */
  tabs = new Set();
  #token;
  #stop = new AbortController();

  /** @param {string} token */
  constructor(token) {
    this.#token = token;
  }

  /** Starts afresh, since a new tab needs the running turns from their start. */
  async open() {
    this.close();
    const { signal } = (this.#stop = new AbortController());
    const place = { cursor: "0", failures: 0 };
    while (!signal.aborted) {
      const refusal = await this.#read(place, signal).catch(() => undefined);
      if (signal.aborted) return;
      const body = await refusal?.json().catch(() => undefined);
      // A stream that just ended may be back at once, which is not worth a message.
      if (refusal || place.failures)
        this.#tell({ type: "lost", status: refusal?.status, reason: body?.error?.message });
      const asked = Number(refusal?.headers.get("retry-after") ?? 0) * 1000;
      const wait = Math.max(asked, RETRY_MS[Math.min(place.failures++, RETRY_MS.length - 1)]);
      await new Promise((resolve) => setTimeout(resolve, wait));
    }
  }

  close() {
    this.#stop.abort();
  }

  /**
   * Returns when the stream ends, with the response if it was refused.
   * @param {{ cursor: string, failures: number }} place @param {AbortSignal} stop
   */
  async #read(place, stop) {
    const silent = new AbortController();
    let timer = setTimeout(() => silent.abort(), SILENCE_MS);
    const noteLife = () => {
      clearTimeout(timer);
      timer = setTimeout(() => silent.abort(), SILENCE_MS);
    };
    const response = await fetch("/v1/events", {
      cache: "no-store",
      headers: { authorization: `Bearer ${this.#token}`, "last-event-id": place.cursor },
      signal: AbortSignal.any([stop, silent.signal]),
    });
    if (!response.ok || !response.body) return response;
    const frames = response.body
      .pipeThrough(new TextDecoderStream())
      .pipeThrough(new EventSourceParserStream({ onComment: noteLife }))
      .getReader();
    for (let frame = await frames.read(); !frame.done; frame = await frames.read()) {
      noteLife();
      place.failures = 0;
      place.cursor = frame.value.id ?? place.cursor;
      this.#tell(JSON.parse(frame.value.data));
    }
  }

  /** @param {unknown} update */
  #tell(update) {
    for (const tab of this.tabs) tab.postMessage(update);
  }
}

/** A tab sends its token to join, and nothing to leave. @param {Tab} tab */
function serve(tab) {
  tab.onmessage = ({ data: token }) => {
    for (const [other, stream] of streams) {
      if (stream.tabs.delete(tab) && !stream.tabs.size) {
        stream.close();
        streams.delete(other);
      }
    }
    if (!token) return;
    const stream = streams.get(token) ?? new Stream(token);
    streams.set(token, stream);
    stream.tabs.add(tab);
    void stream.open();
  };
}

if ("onconnect" in self)
  self.onconnect = (/** @type {MessageEvent} */ { ports }) => serve(ports[0]);
else serve(/** @type {any} */ (self));
