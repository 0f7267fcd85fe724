// Stands between the host and each function that a plugin exports.

import { panicking } from "headstall:agent/log@1.0.0";
import { call } from "./call.ts";
import { describe, payloadOf } from "./errors.ts";
import { requireShape, type Shape } from "./shapes.ts";

export interface Signature {
  isAsync: boolean;
  isRequired: boolean;
  /** What its `result` fails with. */
  error?: "string" | "error";
  gives: Shape;
}

/** This runs in the build, which a missing function therefore fails. */
export function exportInterface(name: string, own: any, signatures: Record<string, Signature>) {
  const entries = Object.entries(signatures).map(([key, signature]) => {
    if (signature.isRequired && typeof own?.[key] !== "function") {
      throw new Error(`plugin.toml needs \`${name}.${key}\`, which the plugin does not export`);
    }
    const run = (given: unknown[]) => ((call.hasStarted = true), own[key](...given));
    const checked = (result: unknown) => (
      requireShape(result, signature.gives, `${name}.${key}()`),
      result
    );
    return signature.isAsync
      ? [key, awaiting(async (given) => checked(await run(given)), signature)]
      : [key, atOnce((given) => checked(run(given)), signature)];
  });
  return Object.fromEntries(entries);
}

function atOnce(run: (given: unknown[]) => unknown, signature: Signature) {
  return (...given: unknown[]) => {
    try {
      return run(given);
    } catch (thrown) {
      throw forHost(thrown, signature);
    }
  };
}

function awaiting(run: (given: unknown[]) => unknown, signature: Signature) {
  return async (...given: unknown[]) => {
    try {
      const result = await run(given);
      while (call.errands.size > 0) {
        await Promise.allSettled(call.errands);
      }
      return result;
    } catch (thrown) {
      throw forHost(thrown, signature);
    } finally {
      // A function may not return while the host still has one of its resources on loan.
      for (const pending of call.imports) {
        pending.cancel?.();
      }
      await Promise.allSettled(call.imports);
    }
  };
}

function forHost(thrown: unknown, { error }: Signature): unknown {
  if (error === "error") {
    const message = describe(thrown);
    return payloadOf(thrown) ?? { code: "plugin_failed", message, retryable: false };
  }
  if (!error) {
    panicking(describe(thrown));
  }
  return describe(thrown);
}
