// The packages of the programs that extensions are written for.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { SDK } from "./tools.js";

export const PEERS =
  /^(?:@earendil-works|@mariozechner)\/pi-(?!schema)|^(?:openclaw|clawdbot)(?:\/|$)/;
export const HELPERS = join(SDK, "wrap/pi-packages.ts");
/** The names of theirs that an extension can use here. */
export const SERVED = [
  ...readFileSync(HELPERS, "utf8").matchAll(/^export (?:const|\{) (\w+)/gm),
].map((found) => found[1]);
