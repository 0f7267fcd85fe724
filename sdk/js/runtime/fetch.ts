// `fetch`, over one of the host's functions that open a response.

import type { open, ResponseStream } from "headstall:agent/http-streams@1.0.0";
import { keepAlive, requireCall } from "./call.ts";

export function fetchThrough(send: typeof open) {
  const exchange = async (input: RequestInfo | URL, init?: RequestInit) => {
    requireCall("`fetch`");
    const request = new Request(input, init);
    const { method, url, signal } = request;
    const [headers, body] = [[...request.headers], await request.bytes()];
    const stream = await unlessAborted(signal, () => send({ method, url, headers, body }));
    const head = { status: stream.status(), headers: stream.headers() };
    return Object.assign(new Response(bodyOf(stream, signal), head), { url });
  };
  return (input: RequestInfo | URL, init?: RequestInit) => keepAlive(exchange(input, init));
}

/** It reads ahead, so that a short response that nobody reads still frees its connection. */
function bodyOf(stream: ResponseStream, signal: AbortSignal): ReadableStream<Uint8Array> {
  const dropped = new AbortController();
  const either = AbortSignal.any([signal, dropped.signal]);
  let isReading = false;
  const close = () => (stream as unknown as Disposable)[Symbol.dispose]();
  const pull = async (into: ReadableStreamDefaultController<Uint8Array>) => {
    let piece;
    try {
      isReading = true;
      piece = await unlessAborted(either, () => stream.next());
    } finally {
      isReading = false;
      if (!piece || dropped.signal.aborted) {
        close();
      }
    }
    return piece ? into.enqueue(piece) : into.close();
  };
  const cancel = () => (isReading ? dropped.abort() : close());
  return new ReadableStream({ pull, cancel }, { highWaterMark: 16 });
}

async function unlessAborted<T>(signal: AbortSignal, start: () => Promise<T>): Promise<T> {
  signal.throwIfAborted();
  const pending: Promise<T> & { cancel?: () => void } = start();
  const cancel = () => pending.cancel?.();
  signal.addEventListener("abort", cancel);
  try {
    return await pending;
  } catch (thrown) {
    throw signal.aborted ? signal.reason : thrown;
  } finally {
    signal.removeEventListener("abort", cancel);
  }
}
