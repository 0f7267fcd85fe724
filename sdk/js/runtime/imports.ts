// Stands between a plugin and each function of the host's.

import { call } from "./call.ts";
import { fromHost } from "./errors.ts";

export function importFunction(own: (...given: unknown[]) => any, name: string) {
  return function (this: unknown, ...given: unknown[]) {
    try {
      const result = own.apply(this, given);
      // A stream's `next` is called too often to take a stack each time.
      return result instanceof Promise ? track(result, name !== "next") : result;
    } catch (thrown) {
      throw fromHost(thrown);
    }
  };
}

export function importResource(resource: { prototype: any }) {
  for (const name of Object.getOwnPropertyNames(resource.prototype)) {
    if (name !== "constructor") {
      resource.prototype[name] = importFunction(resource.prototype[name], name);
    }
  }
  return resource;
}

function track(pending: Promise<unknown> & { cancel?: () => void }, takesStack: boolean) {
  const stack = takesStack ? new Error().stack : undefined;
  call.imports.add(pending);
  const settled = pending.then(
    (value) => (call.imports.delete(pending), value),
    (thrown) => (call.imports.delete(pending), Promise.reject(fromHost(thrown, stack))),
  );
  return Object.assign(settled, { cancel: () => pending.cancel?.() });
}
