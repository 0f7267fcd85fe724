import "./encoding.ts";
import "./streams.ts";
import { Blob } from "fetch-blob";
import { File } from "fetch-blob/file.js";
import { FormData } from "formdata-polyfill/esm.min.js";

Object.assign(globalThis, { Blob, File, FormData });
