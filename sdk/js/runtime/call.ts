// The one call that this instance serves. Code at the top of a module runs before it, in the build.

type Import = Promise<unknown> & { cancel?: () => void };

export const call = {
  hasStarted: false,
  /** The host's async functions that have not returned. They are cancelled when the call ends. */
  imports: new Set<Import>(),
  /** Work that the call waits for although nobody awaits it, such as a request. */
  errands: new Set<Promise<unknown>>(),
};

export function keepAlive<T>(work: Promise<T>): Promise<T> {
  const forget = () => call.errands.delete(work);
  call.errands.add(work);
  work.then(forget, forget);
  return work;
}

export function requireCall(what: string): void {
  if (!call.hasStarted) {
    throw new Error(`${what} cannot run at the top of a module, which runs in the build`);
  }
}
