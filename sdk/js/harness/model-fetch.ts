import { open } from "headstall:agent/model-proxy@1.0.0";
import { fetchThrough } from "../runtime/fetch.ts";

/** The base URL for a client that has `modelFetch`. */
export const MODEL_URL = "https://model.invalid/v1";

/**
 * A `fetch` for a provider's own client. The host adds the key, runs the hooks on models and counts
 * the tokens. The request must be streamed, and in the API of one of the turn's models.
 */
export const modelFetch = /* @__PURE__ */ fetchThrough((request) =>
  // Some clients add a version of their own.
  open({ ...request, url: new URL(request.url).pathname.replace(/^(\/v1)+/, "") }),
);
