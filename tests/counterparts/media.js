// Stand-ins for the services that make media and search, under /openai, /google, /brave and /searxng.
// Each refuses what its service would. `GET /record` gives the requests that were taken, and a video
// is ready once the file `ready` exists. A prompt with "forbidden" is refused, and one with "outage" fails.
//
// With the argument `sdks`, it has the services' own SDKs do each task against it, and ends.
// With `piper FOLDER`, its speech is real.

const assert = require("node:assert");
const { execFileSync } = require("node:child_process");
const { existsSync } = require("node:fs");
const { createServer } = require("node:http");
const { buffer } = require("node:stream/consumers");

const KEY = "the-key-of-the-service";
const [mode, voices] = process.argv.slice(2);
const bytes = (text) => Buffer.from(text, "latin1");
const PNG = Buffer.from(
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==",
  "base64",
);
const MP4 = bytes("\0\0\0\x18ftypmp42\0\0\0\0mp42isom a video");
const SOUNDS = {
  mp3: bytes("\xff\xf3\x60\xc4 a sound"),
  opus: bytes(`OggS${"\0".repeat(24)}OpusHead a sound`),
};
/** Words of one group mean the same. */
const MEANINGS = [/horse|stallion|mount/i, /doctor|vet\b/i, /money|invoice/i];
const record = [];

class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

function demand(condition, message, status = 400) {
  if (!condition) throw new Refusal(status, message);
}

/** `shape` has a test for each field that may be given, or a shape for what it holds. */
function check(given, shape, path = "") {
  if (Array.isArray(shape)) return given.forEach((item) => check(item, shape[0], `${path}[]`));
  if (typeof shape === "function") return demand(shape(given), `Invalid value for ${path}`);
  for (const [name, value] of Object.entries(given)) {
    demand(name in shape && value !== null, `Unknown parameter: ${path}.${name}`);
    check(value, shape[name], `${path}.${name}`);
  }
}

const text = (value) => typeof value === "string" && value !== "";
const among =
  (...all) =>
  (value) =>
    all.includes(value);
const within = (least, most) => (value) => Number(value) >= least && Number(value) <= most;
const named = (endings) => (files) =>
  [files].flat().every((file) => endings.test(file.name) && file.size > 0);
const vector = (words) => [...MEANINGS.map((one) => Number(one.test(words))), 0.1];

function speak(words, format) {
  if (mode !== "piper") return SOUNDS[format];
  execFileSync("python", [
    "-m",
    "piper",
    "-m",
    `${voices}/voice.onnx`,
    "-f",
    "said.wav",
    "--",
    words,
  ]);
  return execFileSync("opusenc", ["--quiet", "said.wav", "-"]);
}

const IMAGE = {
  model: text,
  prompt: text,
  n: within(1, 10),
  size: among("auto", "1024x1024", "1536x1024", "1024x1536"),
  quality: among("auto", "low", "medium", "high"),
};

function images(given, more = {}) {
  const isOpenAis = given.model.startsWith("gpt-image");
  check(given, {
    ...IMAGE,
    ...more,
    ...(isOpenAis ? {} : { response_format: among("b64_json", "url") }),
  });
  const one =
    isOpenAis || given.response_format === "b64_json"
      ? { b64_json: PNG.toString("base64") }
      : { url: "https://files.invalid/a.png" };
  const data = Array(Number(given.n ?? 1)).fill(one);
  return { created: 1, data, usage: { input_tokens: 10, output_tokens: 200, total_tokens: 210 } };
}

const video = (status) => ({ id: "video_1", object: "video", status, error: null });

function generated(given) {
  const inlineData = {
    mimeType: (kind) => /^(image\/(png|jpeg|webp)|audio\/(ogg|wav|mpeg))$/.test(kind),
    data: text,
  };
  check(given, {
    contents: [{ role: among("user"), parts: [{ text, inlineData }] }],
    generationConfig: {
      responseModalities: [among("TEXT", "IMAGE", "AUDIO")],
      imageConfig: {
        aspectRatio: among("1:1", "16:9", "9:16"),
        imageSize: among("1K", "2K", "4K"),
      },
      speechConfig: { voiceConfig: { prebuiltVoiceConfig: { voiceName: among("Kore", "Puck") } } },
    },
  });
  if (JSON.stringify(given).includes("unsafe"))
    return { promptFeedback: { blockReason: "PROHIBITED_CONTENT" } };
  const { responseModalities = [], speechConfig } = given.generationConfig ?? {};
  const file = (mimeType, data) => ({ inlineData: { mimeType, data: data.toString("base64") } });
  let part = { text: "Feed the horses." };
  if (responseModalities.includes("IMAGE")) part = file("image/png", PNG);
  else if (speechConfig) part = file("audio/L16;codec=pcm;rate=24000", Buffer.alloc(4800));
  else if (responseModalities.includes("AUDIO")) part = file("audio/mpeg", bytes("ID3 a song"));
  return {
    candidates: [{ content: { role: "model", parts: [part] }, finishReason: "STOP" }],
    usageMetadata: { promptTokenCount: 5, candidatesTokenCount: 50 },
  };
}

const hits = (fields) =>
  Array.from({ length: 12 }, (_, index) => ({ url: `https://stable.example/${index}`, ...fields }));

const ROUTES = {
  "POST /openai/v1/images/generations": (given) => images(given),
  "POST /openai/v1/images/edits": (given) =>
    images(given, { image: named(/\.(png|jpe?g|webp)$/), "image[]": named(/\.(png|jpe?g|webp)$/) }),
  "POST /openai/v1/audio/speech"(given) {
    const input = (words) => text(words) && words.length <= 4096;
    check(given, {
      model: text,
      input,
      voice: among("coral", "cedar"),
      instructions: text,
      response_format: among("mp3", "opus"),
    });
    demand(given.voice && given.model, "voice and model are required");
    return speak(given.input, given.response_format ?? "mp3");
  },
  "POST /openai/v1/audio/transcriptions"(given) {
    check(given, {
      model: text,
      file: named(/\.(flac|mp3|mp4|mpeg|m4a|ogg|wav|webm)$/),
      language: text,
      response_format: among("json"),
    });
    return {
      text: " Feed the horses. ",
      usage: { type: "tokens", input_tokens: 30, output_tokens: 4 },
    };
  },
  "POST /openai/v1/embeddings"(given) {
    check(given, { model: text, input: [text], encoding_format: among("float") });
    const data = given.input.map((words, index) => ({ index, embedding: vector(words) }));
    return { data: data.toReversed(), usage: { prompt_tokens: given.input.length } };
  },
  "POST /openai/v1/videos"(given) {
    check(given, {
      model: text,
      prompt: text,
      seconds: among("4", "8", "12"),
      size: among("720x1280", "1280x720"),
      input_reference: named(/\.png$/),
    });
    return video("queued");
  },
  "GET /openai/v1/videos/video_1": () => video(existsSync("ready") ? "completed" : "in_progress"),
  "GET /openai/v1/videos/video_1/content": () => MP4,

  "POST /google/v1beta/models/*:generateContent": generated,
  "POST /google/v1beta/models/*:batchEmbedContents"({ requests }) {
    check(requests, [
      { model: (name) => name.startsWith("models/"), content: { role: text, parts: [{ text }] } },
    ]);
    demand(requests.length <= 100, "at most 100 requests can be in one batch");
    return {
      embeddings: requests.map(({ content }) => ({ values: vector(content.parts[0].text) })),
    };
  },
  "POST /google/v1beta/interactions"(given) {
    check(given, {
      model: text,
      input: [{ type: among("text", "image"), text, mime_type: among("image/png"), data: text }],
      background: among(true),
      response_format: {
        type: among("video"),
        delivery: among("inline", "uri"),
        aspect_ratio: among("16:9", "9:16"),
        duration: (span) => /^\d+s$/.test(span),
        resolution: among("360p", "720p", "1080p", "4k"),
      },
    });
    return { id: "i1", status: "in_progress" };
  },
  "GET /google/v1beta/interactions/i1"() {
    const uri = "https://generativelanguage.googleapis.com/v1beta/files/f1:download?alt=media";
    const steps = [
      { type: "model_output", content: [{ type: "video", mime_type: "video/mp4", uri }] },
    ];
    return existsSync("ready")
      ? { id: "i1", status: "completed", steps }
      : { id: "i1", status: "in_progress" };
  },
  "GET /google/v1beta/files/f1": () => ({ name: "files/f1", state: "ACTIVE" }),
  "GET /google/v1beta/files/f1:download": (given) => (check(given, { alt: among("media") }), MP4),

  "GET /brave/res/v1/web/search"(given) {
    check(given, {
      q: text,
      count: within(1, 20),
      freshness: among("pd", "pw", "pm", "py"),
      result_filter: text,
      text_decorations: among("false"),
    });
    const results = hits({
      title: "Hay &amp; oats",
      description: "A horse&#x27;s feed",
      page_age: "2026-05-01T00:00:00",
    });
    return given.q === "nothing"
      ? { type: "search" }
      : { type: "search", web: { results: results.slice(0, given.count) } };
  },
  "GET /searxng/search"(given) {
    check(given, {
      q: text,
      format: among("json"),
      time_range: among("day", "week", "month", "year"),
      language: text,
      categories: text,
    });
    demand(given.q !== "as HTML only", "Forbidden", 403);
    const results =
      given.q === "nothing"
        ? []
        : hits({ title: "Hay & oats", content: "A horse's feed", publishedDate: null });
    return {
      query: given.q,
      results,
      unresponsive_engines: results.length ? [] : [["duckduckgo", "CAPTCHA"]],
    };
  },
};

const SIGN_INS = {
  openai: (headers) => headers.authorization === `Bearer ${KEY}`,
  google: (headers) => headers["x-goog-api-key"] === KEY && !headers.authorization,
  brave: (headers) => headers["x-subscription-token"] === KEY,
  searxng: () => true,
};

async function fieldsOf(request, url) {
  if (request.method === "GET") return Object.fromEntries(url.searchParams);
  const body = new Response(await buffer(request), { headers: request.headers });
  if (!request.headers["content-type"].startsWith("multipart/")) return body.json();
  const form = await body.formData();
  return Object.fromEntries(
    [...form.keys()].map((name) => [
      name,
      name.endsWith("[]") ? form.getAll(name) : form.get(name),
    ]),
  );
}

async function answer(request) {
  const url = new URL(request.url, "http://stand-in");
  if (url.pathname === "/record") return record;
  const route = ROUTES[`${request.method} ${url.pathname.replace(/models\/[^/]+:/, "models/*:")}`];
  demand(route, `there is no route ${url.pathname}`, 404);
  demand(SIGN_INS[url.pathname.split("/")[1]](request.headers), "Incorrect API key", 401);
  const given = await fieldsOf(request, url);
  record.push({ path: url.pathname, ...given });
  demand(!JSON.stringify(given).includes("forbidden"), "the safety system refused this");
  demand(
    !(JSON.stringify(given).includes("outage") && url.pathname.startsWith("/openai")),
    "overloaded",
    503,
  );
  return route(given);
}

async function trySdks(base) {
  const { OpenAI, toFile } = require("openai");
  const openai = new OpenAI({ apiKey: KEY, baseURL: `${base}/openai/v1` });
  const [model, prompt, png] = ["gpt-image-2.6-flare", "A horse", await toFile(PNG, "a.png")];
  assert(
    (await openai.images.generate({ model, prompt, n: 2, size: "1536x1024" })).data[1].b64_json,
  );
  for (const image of [png, [png, png]])
    assert((await openai.images.edit({ model, prompt, image })).data[0].b64_json);
  assert(
    (
      await openai.audio.speech.create({
        model,
        input: prompt,
        voice: "coral",
        response_format: "opus",
      })
    ).ok,
  );
  assert(
    (await openai.audio.transcriptions.create({ model, file: await toFile(SOUNDS.opus, "a.ogg") }))
      .text,
  );
  assert(
    (await openai.embeddings.create({ model, input: [prompt], encoding_format: "float" })).data[0]
      .embedding[0],
  );
  const { id } = await openai.videos.create({ model, prompt, seconds: "8", input_reference: png });
  assert(
    (await openai.videos.retrieve(id)).status === "completed" &&
      (await openai.videos.downloadContent(id)).ok,
  );

  const { GoogleGenAI } = require("@google/genai");
  const { models, interactions, files } = new GoogleGenAI({
    apiKey: KEY,
    httpOptions: { baseUrl: `${base}/google`, apiVersion: "v1beta" },
  });
  for (const config of [
    {
      responseModalities: ["TEXT", "IMAGE"],
      imageConfig: { aspectRatio: "16:9", imageSize: "2K" },
    },
    { responseModalities: ["AUDIO"], speechConfig: "Kore" },
  ])
    assert((await models.generateContent({ model: "m", contents: prompt, config })).data);
  assert(
    (await models.embedContent({ model: "gemini-embedding-001", contents: [prompt] })).embeddings[0]
      .values[0],
  );
  const started = await interactions.create({
    model: "gemini-omni-1.2-flash",
    input: [
      { type: "image", mime_type: "image/png", data: PNG.toString("base64") },
      { type: "text", text: prompt },
    ],
    background: true,
    response_format: { type: "video", delivery: "uri", duration: "8s", resolution: "720p" },
  });
  const { uri } = (await interactions.get(started.id)).output_video;
  assert((await files.get({ name: "files/f1" })).state === "ACTIVE");
  await files.download({ file: uri, downloadPath: "video.mp4" });
}

const server = createServer(async (request, response) => {
  const body = await answer(request).catch(({ status = 500, message }) => {
    response.statusCode = status;
    return { error: { message } };
  });
  response.setHeader(
    "content-type",
    Buffer.isBuffer(body) ? "application/octet-stream" : "application/json",
  );
  response.end(Buffer.isBuffer(body) ? body : JSON.stringify(body));
});
server.listen(0, "127.0.0.1", async () => {
  const { port } = server.address();
  if (mode === "sdks") await trySdks(`http://127.0.0.1:${port}`);
  console.log(JSON.stringify({ type: "listening", port }));
});
