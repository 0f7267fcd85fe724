// The real binary, serving from a scratch home.

const assert = require("node:assert/strict");
const { execFile, spawn } = require("node:child_process");
const { once } = require("node:events");
const { mkdtemp, rm, writeFile } = require("node:fs/promises");
const { tmpdir } = require("node:os");
const { join } = require("node:path");
const { createInterface } = require("node:readline");
const { promisify } = require("node:util");

/** @param {object} config */
exports.startGateway = async (config) => {
  const binary = process.env.HEADSTALL;
  assert(binary, "set HEADSTALL to the path of the headstall binary");
  const home = await mkdtemp(join(tmpdir(), "headstall-console-"));
  await writeFile(join(home, "headstall.json"), JSON.stringify(config));
  // The rest of the environment may hold keys, proxies or another config.
  const env = { PATH: process.env.PATH, HOME: home, HEADSTALL_HOME: home };
  const run = async (...args) => (await promisify(execFile)(binary, args, { env })).stdout.trim();

  const child = spawn(binary, ["serve", "--listen", "0"], {
    env,
    stdio: ["ignore", "pipe", "pipe"],
  });
  const exited = once(child, "close");
  let log = "";
  child.stderr.on("data", (chunk) => (log += chunk));
  const stop = async () => {
    child.kill();
    await exited;
    await rm(home, { recursive: true, force: true });
  };
  for await (const line of createInterface(child.stdout)) {
    const url = line.match(/listening on (\S+)/)?.[1];
    if (url) return { url, run, stop };
  }
  await stop();
  assert.fail(`the gateway did not start:\n${log}`);
};
