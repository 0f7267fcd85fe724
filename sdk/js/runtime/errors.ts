// Errors on their way in from the host, and out to it.

import type { Error as Payload } from "headstall:agent/types@1.0.0";

/** What a function of the host's throws. `docs/errors.md` lists the codes. */
export type HostError = Error & { code: string; payload: Payload };

declare global {
  /** From the build: by a line of the bundle, the author's own `file:line`. */
  var AUTHORS_LINES: Record<string, string>;
}

/** The bindings put the host's error in `payload`, and leave the message as `[object Object]`. */
export function fromHost(thrown: unknown, stack?: string): unknown {
  const payload = payloadOf(thrown);
  if (payload && thrown instanceof Error) {
    const { code, message } = payload;
    Object.assign(thrown, { code, message, stack: stack ?? thrown.stack });
  }
  return thrown;
}

/** A library may have wrapped the host's error in its own. */
export function payloadOf(thrown: any, depth = 0): Payload | undefined {
  const payload = thrown?.payload ?? (thrown instanceof Error ? undefined : thrown);
  if (typeof payload?.code === "string" && typeof payload.message === "string") {
    return { retryable: false, ...payload };
  }
  return thrown && depth < 5 ? payloadOf(thrown.cause ?? thrown.lastError, depth + 1) : undefined;
}

/** The message, with the nearest line of the author's. */
export function describe(thrown: unknown): string {
  if (!(thrown instanceof Error)) {
    return payloadOf(thrown)?.message ?? String(thrown);
  }
  const lines = [...String(thrown.stack).matchAll(/:(\d+):\d+/g)];
  const place = lines.map(([, line]) => AUTHORS_LINES[line]).find(Boolean);
  const kind = thrown.name === "Error" ? "" : `${thrown.name}: `;
  return `${kind}${thrown.message}${place ? ` (${place})` : ""}`;
}
