// `Request` and `Response`. Their polyfills are built on XMLHttpRequest or Node.js, and do not stream.

import "./events.ts";
import "./forms.ts";
import "./url.ts";
import { formDataToBlob } from "formdata-polyfill/esm.min.js";
import { Headers } from "headers-polyfill";

class Body {
  headers: globalThis.Headers;
  bodyUsed = false;
  /** A body that is known whole needs no stream, which is slow. */
  protected source: Uint8Array | ReadableStream<Uint8Array> | null;

  constructor(body: unknown, headers?: HeadersInit) {
    this.headers = new Headers(headers);
    const [source, type] = sourceOf(body);
    this.source = source;
    if (type && !this.headers.has("content-type")) {
      this.headers.set("content-type", type);
    }
  }

  get body(): ReadableStream<Uint8Array> | null {
    const whole = this.source;
    if (whole instanceof Uint8Array) {
      this.source = new ReadableStream({ start: (into) => (into.enqueue(whole), into.close()) });
    }
    return this.source as ReadableStream<Uint8Array> | null;
  }

  async bytes(): Promise<Uint8Array> {
    if (this.bodyUsed) {
      throw new TypeError("the body has been read already");
    }
    this.bodyUsed = this.source !== null;
    if (!(this.source instanceof ReadableStream)) {
      return this.source ?? new Uint8Array();
    }
    const pieces = await Array.fromAsync(this.source as AsyncIterable<Uint8Array>);
    const whole = new Uint8Array(pieces.reduce((size, piece) => size + piece.length, 0));
    pieces.reduce((at, piece) => (whole.set(piece, at), at + piece.length), 0);
    return whole;
  }

  async arrayBuffer() {
    return (await this.bytes()).slice().buffer;
  }

  async text() {
    return new TextDecoder().decode(await this.bytes());
  }

  async json() {
    return JSON.parse(await this.text());
  }

  async blob() {
    return new Blob([await this.arrayBuffer()], { type: this.headers.get("content-type") ?? "" });
  }

  protected copyOfBody() {
    if (!(this.source instanceof ReadableStream)) {
      return this.source;
    }
    const [kept, copy] = this.source.tee();
    this.source = kept;
    return copy;
  }
}

class Request extends Body {
  url: string;
  method: string;
  signal: AbortSignal;

  constructor(input: unknown, init: RequestInit = {}) {
    const other = input instanceof Request ? input : undefined;
    super(init.body ?? other?.copyOfBody(), init.headers ?? other?.headers);
    this.url = other?.url ?? new URL(String(input)).href;
    this.method = (init.method ?? other?.method ?? "GET").toUpperCase();
    this.signal = init.signal ?? other?.signal ?? new AbortController().signal;
  }

  clone() {
    return new Request(this);
  }
}

class Response extends Body {
  status: number;
  statusText: string;
  url = "";

  constructor(body?: unknown, init: ResponseInit = {}) {
    super(body, init.headers);
    this.status = init.status ?? 200;
    this.statusText = init.statusText ?? "";
  }

  get ok() {
    return this.status >= 200 && this.status < 300;
  }

  clone() {
    return Object.assign(new Response(this.copyOfBody(), this), { url: this.url });
  }

  static json(value: unknown, init?: ResponseInit) {
    return new Response(new Blob([JSON.stringify(value)], { type: "application/json" }), init);
  }
}

function sourceOf(body: unknown): [Body["source"], string?] {
  if (body === undefined || body === null || body instanceof ReadableStream) {
    return [body ?? null];
  }
  if (body instanceof FormData) {
    return sourceOf(formDataToBlob(body));
  }
  if (body instanceof Blob) {
    return [body.stream(), body.type];
  }
  if (body instanceof ArrayBuffer) {
    return [new Uint8Array(body)];
  }
  if (ArrayBuffer.isView(body)) {
    return [new Uint8Array(body.buffer, body.byteOffset, body.byteLength)];
  }
  const type = body instanceof URLSearchParams ? "application/x-www-form-urlencoded" : "text/plain";
  return [new TextEncoder().encode(String(body)), `${type};charset=UTF-8`];
}

Object.assign(globalThis, { Headers, Request, Response });
