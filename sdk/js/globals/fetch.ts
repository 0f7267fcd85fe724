import "./messages.ts";
import { open } from "headstall:agent/http-streams@1.0.0";
import { fetchThrough } from "../runtime/fetch.ts";

Object.assign(globalThis, { fetch: fetchThrough(open) });
