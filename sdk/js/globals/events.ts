// The polyfills of `AbortController` lack `reason`, `any` and `timeout`, which libraries now use.

import "event-target-polyfill";
import "./timers.ts";

class Signal extends EventTarget {
  aborted = false;
  reason: unknown;
  onabort?: (event: Event) => void;

  throwIfAborted() {
    if (this.aborted) {
      throw this.reason;
    }
  }

  static abort(reason?: unknown) {
    return abort(new Signal(), reason);
  }

  static timeout(ms: number) {
    const signal = new Signal();
    setTimeout(() => abort(signal, new DOMException("it has timed out", "TimeoutError")), ms);
    return signal;
  }

  static any(signals: Iterable<Signal>) {
    const any = new Signal();
    for (const signal of signals) {
      if (signal.aborted) {
        return abort(any, signal.reason);
      }
      signal.addEventListener("abort", () => abort(any, signal.reason));
    }
    return any;
  }
}

class Controller {
  signal = new Signal();

  abort(reason?: unknown) {
    abort(this.signal, reason);
  }
}

function abort(signal: Signal, reason: unknown = new DOMException("it was aborted", "AbortError")) {
  if (!signal.aborted) {
    const event = new Event("abort");
    Object.assign(signal, { aborted: true, reason }).onabort?.(event);
    signal.dispatchEvent(event);
  }
  return signal;
}

Object.assign(globalThis, { AbortController: Controller, AbortSignal: Signal });
