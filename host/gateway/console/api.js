// Requests to the gateway.

import { expire, token } from "./account.js";

export class Refusal extends Error {
  /** @param {Response} response @param {any} body */
  constructor({ status, headers }, body) {
    super(body?.error?.message ?? `the gateway answered with status ${status}`);
    this.status = status;
    this.waitMs = Number(headers.get("retry-after")) * 1000;
    this.code = body?.error?.code;
    this.body = body;
  }
}

/** @param {unknown} error @param {number[]} statuses */
export const hasStatus = (error, ...statuses) =>
  error instanceof Refusal && statuses.includes(error.status);

/**
 * A tag for paths, since an id may hold any character.
 * @param {TemplateStringsArray} parts @param {(string | number)[]} ids
 */
export const path = (parts, ...ids) => String.raw(parts, ...ids.map(encodeURIComponent));

/**
 * @typedef {object} Options
 * @property {unknown} [json]
 * @property {Blob | string} [body]
 * @property {Record<string, string>} [headers]
 * @property {string} [bearer] A token to try, in place of the tab's.
 */

/** @param {string} method @param {string} url @param {Options} options */
export async function request(method, url, { json, body, headers, bearer } = {}) {
  const response = await fetch(url, {
    method,
    cache: "no-store",
    body: json ? JSON.stringify(json) : body,
    headers: {
      authorization: `Bearer ${bearer ?? token()}`,
      ...(json ? { "content-type": "application/json" } : {}),
      ...headers,
    },
  }).catch((cause) => {
    throw new Error("the gateway cannot be reached; check your connection", { cause });
  });
  if (response.ok) return response;
  if (response.status === 401 && !bearer) expire();
  throw new Refusal(response, await response.json().catch(() => null));
}

/** @param {string} url */
export const get = async (url) => (await request("GET", url)).json();

/** @param {string} method @param {string} url @param {unknown} [json] */
export async function send(method, url, json) {
  const response = await request(method, url, { json });
  return response.status === 204 ? undefined : response.json();
}

/** One page of a list, and the address of the next. @param {string} url */
export async function page(url) {
  const response = await request("GET", url);
  const query = response.headers.get("link")?.match(/^<(.*)>; rel="next"/)?.[1];
  return { body: await response.json(), next: query && url.split("?")[0] + query };
}

/**
 * An address for what is at `url`, since a link or an image cannot send a token. It gets the given
 * type and not its own, or a page that an agent wrote could be opened in this origin.
 * @param {string} url
 */
export async function objectUrl(url, type = "application/octet-stream") {
  return URL.createObjectURL(new Blob([await (await request("GET", url)).blob()], { type }));
}

/** @param {string} url @param {string} name */
export async function download(url, name) {
  const href = await objectUrl(url);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** @param {string} file */
export const inWorkspace = (file) => path`/v1/workspace?path=${file}`;

/** @param {string} file */
export const baseName = (file) => file.slice(file.lastIndexOf("/") + 1);

/** The media type of a picture that cannot hold a script. @param {string} name */
export function pictureType(name) {
  const ending = name.match(/\.(png|jpe?g|gif|webp|avif)$/i)?.[1].toLowerCase();
  return ending && `image/${ending.replace("jpg", "jpeg")}`;
}

/** The type of a sound or a video that browsers play. @param {string} name */
export function playableType(name) {
  const [, sound, video] = name.toLowerCase().match(/\.(?:(mp3|ogg|wav|flac)|(mp4|webm))$/) ?? [];
  return sound ? `audio/${sound.replace("mp3", "mpeg")}` : video && `video/${video}`;
}
