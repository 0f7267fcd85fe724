// An editor on the official ACP SDK, which a test drives. Its arguments are the agent's command.
// Each line of stdin is something to do, and each line of stdout is something that the SDK has read.
const { spawn } = require("node:child_process");
const { createInterface } = require("node:readline");
const { Readable, Writable } = require("node:stream");
const { pathToFileURL } = require("node:url");

const print = (line) => console.log(JSON.stringify(line));

async function main() {
  const acp = await import(pathToFileURL(require.resolve("@agentclientprotocol/sdk")).href);
  const [program, ...words] = process.argv.slice(2);
  const child = spawn(program, words, { stdio: ["pipe", "pipe", "inherit"] });
  child.on("exit", (status) => process.exit(status ?? 1));

  let answer;
  const ask = (type) => (context) => {
    print({ type, ...context.params });
    return new Promise((resolve) => (answer = resolve));
  };
  const { session, elicitation } = acp.methods.client;
  const stream = acp.ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout));
  await acp
    .client({ name: "test-editor" })
    .onNotification(session.update, ({ params: { update } }) =>
      print({ type: update.sessionUpdate, ...update }),
    )
    .onRequest(session.requestPermission, ask("permission"))
    .onRequest(elicitation.create, ask("elicitation"))
    .connectWith(stream, async (agent) => {
      for await (const line of createInterface({ input: process.stdin })) {
        const { request, notify, params } = JSON.parse(line);
        if (request) {
          agent.request(request, params).then(
            // The SDK hands over earlier notifications in later microtasks.
            (result) => setImmediate(print, { type: "response", result }),
            ({ code, message }) => setImmediate(print, { type: "response", code, message }),
          );
        } else if (notify) {
          await agent.notify(notify, params);
        } else {
          answer(params);
        }
      }
      child.stdin.end();
    });
}

main();
