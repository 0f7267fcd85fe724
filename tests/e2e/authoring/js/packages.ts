// A tool for each of ten packages from npm, and for the web's globals.

import type { ToolProvider } from "@headstall/sdk";
import { load } from "cheerio/slim";
import { addBusinessDays, format } from "date-fns";
import { createTwoFilesPatch } from "diff";
import * as yaml from "js-yaml";
import ky from "ky";
import { groupBy } from "lodash-es";
import { marked } from "marked";
import { join } from "node:path";
import semver from "semver";
import { v4 } from "uuid";
import { z } from "zod";

const sleep = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));
const failure = (work: Promise<unknown>) =>
  work.catch((error) => `${error.name} ${error.code} ${error.message}`);

const USES: Record<string, () => unknown> = {
  cheerio: () => load("<ul><li>hay</li><li class=a>oats &amp; bran</li></ul>")("li.a").text(),
  "date-fns": () => format(addBusinessDays(new Date(2027, 0, 1), 1), "EEEE d MMMM"),
  diff: () => createTwoFilesPatch("a", "b", "hay\n", "oats\n").split("@@\n")[1],
  "js-yaml": () => yaml.load("feed: [hay, 2]"),
  ky: () =>
    ky.post("https://barn.test/feed", { json: { kilos: 2 }, searchParams: { horse: "é" } }).json(),
  lodash: () => groupBy([1.2, 1.4, 2.1], Math.floor),
  marked: () => marked("*oats*"),
  semver: () => semver.maxSatisfying(["1.2.0", "1.9.1", "2.0.0"], "^1.2"),
  uuid: () => [v4(), crypto.randomUUID(), Math.random()],
  zod: () => z.object({ vet: z.url() }).safeParse({ vet: "nowhere" }).error?.issues[0].message,

  async globals() {
    console.log("fed", { kilos: 2 });
    const order: string[] = [];
    clearTimeout(setTimeout(() => order.push("cleared"), 1));
    setInterval(() => {}, 1);
    await Promise.all([
      sleep(60).then(() => order.push("late")),
      sleep(1).then(() => order.push("early")),
    ]);
    const bytes = new Response("é🐴").body!;
    const form = new FormData();
    form.append("feed", "oats");
    return {
      order,
      url: new URL("../b?q=é", "https://barn.test/x/y/z").href,
      text: (await Array.fromAsync(bytes.pipeThrough(new TextDecoderStream()) as any)).join(""),
      clone: [...structuredClone(new Map([[1, new Date(0)]]))],
      form: (await new Response(form).text()).includes('name="feed"'),
      path: join("a", "..", "b"),
      base64: btoa("hay"),
    };
  },
  ungranted: () => failure(fetch("https://elsewhere.test/")),
  slow: () =>
    failure(
      fetch("https://barn.test/slow", { signal: AbortSignal.timeout(200) }).then((one) =>
        one.text(),
      ),
    ),
  async many() {
    for (let count = 0; count < 40; count++) {
      await fetch("https://barn.test/feed", { method: "POST", body: "{}" });
    }
    return "all sent";
  },
  async mistake() {
    await sleep(1);
    const stall = JSON.parse("{}");
    return stall.feed.oats;
  },
};

export const toolProvider: ToolProvider = {
  listTools: () => [
    {
      name: "use",
      description: "",
      parameters: '{"type":"object"}',
      catalogMode: { tag: "automatic" },
    },
  ],
  async callTool(_scope, call) {
    const val = JSON.stringify(await USES[JSON.parse(call.arguments).name]());
    return { content: [{ tag: "text", val }], files: [] };
  },
};
