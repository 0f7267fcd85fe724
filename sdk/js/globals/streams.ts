import { TextDecoderStream, TextEncoderStream } from "@exodus/bytes/encoding-lite.js";
import * as streams from "web-streams-polyfill";

Object.assign(globalThis, streams, { TextDecoderStream, TextEncoderStream });
