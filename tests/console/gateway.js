// The real binary, serving from a scratch home.

const assert = require("node:assert/strict");
const { execFile, spawn } = require("node:child_process");
const { once } = require("node:events");
const { mkdtemp, rm, symlink, writeFile } = require("node:fs/promises");
const { tmpdir } = require("node:os");
const { join } = require("node:path");
const { createInterface } = require("node:readline");
const { promisify } = require("node:util");

/** @param {object} config @param {Record<string, string>} variables */
exports.makeGateway = async (config, variables = {}) => {
  const binary = process.env.HEADSTALL;
  assert(binary, "set HEADSTALL to the path of the headstall binary");
  const home = await mkdtemp(join(tmpdir(), "headstall-console-"));
  await writeFile(join(home, "headstall.json"), JSON.stringify(config));
  // Tests share compiled code, which would otherwise take most of their time.
  if (process.env.CODE_CACHE) await symlink(process.env.CODE_CACHE, join(home, "cache"));
  // The rest of the environment may hold keys, proxies or another config.
  const env = { PATH: process.env.PATH, HOME: home, HEADSTALL_HOME: home, ...variables };
  const processes = [];

  /** Starts one process. Each further one is a replica. */
  async function serve(listen = "0", ...flags) {
    const child = spawn(binary, ["serve", "--listen", listen, ...flags], {
      env,
      stdio: ["ignore", "pipe", "pipe"],
    });
    const exited = once(child, "close");
    const own = { log: "", stop: (signal) => (child.kill(signal), exited) };
    processes.push(own);
    child.stderr.on("data", (chunk) => (own.log += chunk));
    for await (const line of createInterface(child.stdout)) {
      const url = line.match(/listening on (\S+)/)?.[1];
      if (url) return Object.assign(own, { url });
    }
    assert.fail(`the gateway did not start:\n${own.log}`);
  }

  return {
    home,
    serve,
    run: async (...args) => (await promisify(execFile)(binary, args, { env })).stdout.trim(),
    async remove() {
      await Promise.all(processes.map(({ stop }) => stop("SIGKILL")));
      await rm(home, { recursive: true, force: true });
    },
  };
};
