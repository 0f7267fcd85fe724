import { nextU64 } from "headstall:agent/random@1.0.0";
import { requireCall } from "../runtime/call.ts";

function getRandomValues<T extends ArrayBufferView>(array: T): T {
  requireCall("`crypto`");
  const words = BigUint64Array.from({ length: Math.ceil(array.byteLength / 8) }, () => nextU64());
  const bytes = new Uint8Array(words.buffer, 0, array.byteLength);
  new Uint8Array(array.buffer, array.byteOffset).set(bytes);
  return array;
}

function randomUUID(): string {
  const bytes = getRandomValues(new Uint8Array(16));
  bytes[6] = (bytes[6] & 0x0f) | 0x40;
  bytes[8] = (bytes[8] & 0x3f) | 0x80;
  return bytes.toHex().replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}

Object.assign(globalThis, { crypto: { getRandomValues, randomUUID } });
