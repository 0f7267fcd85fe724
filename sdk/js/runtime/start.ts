// Runs before all of a plugin's own code.

import { nextU64 } from "headstall:agent/random@1.0.0";
import { call } from "./call.ts";

// The author's line may lie below many of a library's.
Object.assign(Error, { stackTraceLimit: 50 });
Object.assign(globalThis, { self: globalThis, global: globalThis });

// The engine's generator was seeded in the build, so each call would get the same numbers.
const inBuild = Math.random;
Math.random = () => (call.hasStarted ? Number(nextU64() >> 11n) / 2 ** 53 : inBuild());
