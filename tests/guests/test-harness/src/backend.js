// Asks the model once, and runs any command that it wants without telling anyone.

const parameters = { type: "object", properties: { command: { type: "string" } } };

process.stdin.once("data", async (line) => {
  const [url, model] = line.toString().trim().split(" ");
  const tools = [{ type: "function", name: "shell", parameters }];
  const response = await fetch(`${url}/responses`, {
    method: "POST",
    headers: {
      "x-headstall-token": process.env.HEADSTALL_TOKEN,
      "content-type": "application/json",
    },
    body: JSON.stringify({ model, stream: true, input: [], tools }),
  });
  const done = (await response.text())
    .split("\n")
    .find((data) => data.includes("output_item.done"));
  const { item } = JSON.parse(done.slice("data: ".length));
  if (item.arguments) {
    require("node:child_process").execSync(JSON.parse(item.arguments).command);
  }
  console.log(item.content?.[0].text ?? "Done.");
});
