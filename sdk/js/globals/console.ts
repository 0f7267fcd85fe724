import { write, type Level } from "headstall:agent/log@1.0.0";
import { call } from "../runtime/call.ts";
import { describe } from "../runtime/errors.ts";

function show(value: unknown): string {
  if (typeof value !== "object" || value instanceof Error) {
    return describe(value);
  }
  try {
    return JSON.stringify(value, (_, one) => (typeof one === "bigint" ? Number(one) : one));
  } catch {
    return String(value);
  }
}

function at(level: Level) {
  return (...values: unknown[]) => {
    if (call.hasStarted) {
      write(level, values.map(show).join(" "));
    }
  };
}

const [error, warn, info, debug] = (["error", "warn", "info", "debug"] as const).map(at);
const assert = (holds: unknown, ...values: unknown[]) => holds || error("failed:", ...values);
const others = ["count", "dir", "group", "groupEnd", "table", "time", "timeEnd", "trace"];
const console = { error, warn, info, log: info, debug, assert };
Object.assign(globalThis, {
  console: Object.assign(console, ...others.map((name) => ({ [name]: debug }))),
});
