// A timer ends with its call, and one that is set in the build never fires.

import { write } from "headstall:agent/log@1.0.0";
import { sleep } from "headstall:agent/timers@1.0.0";
import { call } from "../runtime/call.ts";
import { describe } from "../runtime/errors.ts";

type Callback = (...given: unknown[]) => unknown;

/** An object, as in Node.js, whose libraries call `unref`. */
export class Timer {
  #isCleared = false;
  #sleeping?: Promise<void> & { cancel?: () => void };

  constructor(callback: () => unknown, ms: unknown, repeats: boolean) {
    const delay = BigInt(Math.min(Math.max(Math.ceil(Number(ms)) || 0, 0), 2 ** 31));
    const fire = async () => {
      if (!this.#isCleared) {
        if (repeats) {
          wait();
        }
        await callback();
      }
    };
    const report = (thrown: unknown) => write("error", `in a timer: ${describe(thrown)}`);
    const wait = () => {
      this.#sleeping = sleep(delay);
      this.#sleeping.then(fire, () => {}).catch(report);
    };
    if (call.hasStarted) {
      wait();
    }
  }

  close() {
    this.#isCleared = true;
    this.#sleeping?.cancel?.();
  }

  ref() {
    return this;
  }

  unref() {
    return this;
  }
}

function starter(repeats: boolean) {
  return (callback: Callback, ms?: number, ...given: unknown[]) =>
    new Timer(() => callback(...given), ms, repeats);
}

const clear = (timer: unknown) => void (timer instanceof Timer && timer.close());
Object.assign(globalThis, {
  setTimeout: starter(false),
  setInterval: starter(true),
  clearTimeout: clear,
  clearInterval: clear,
});
