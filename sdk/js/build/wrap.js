// What `headstall plugin wrap` runs in the new folder. It writes the manifest and `plugin.js`.

import { readFileSync, writeFileSync } from "node:fs";
import { relative } from "node:path";
import { Contract, camelCase } from "./contract.js";
import { manifestOf, planFor } from "./plan.js";
import { fail, order } from "./tools.js";

const { file, id } = order;
const { kind, canRefuse, commands, hasTools, hooks, hosts, skipped } = planFor(file);
if (hooks.size + commands.length === 0 && !hasTools) {
  fail(`it registers no hook, tool or command that Headstall can serve\n${skipped}`.trim());
}
if (skipped) {
  console.error(
    `warning: Headstall cannot serve these, so the plugin does without them:\n${skipped}`,
  );
}

const hasAny = (/** @type {string[]} */ ...names) => names.some((name) => hooks.has(name));
const reads = hasAny(
  "before_agent_run",
  "before_prompt_build",
  "before_agent_finalize",
  "message_sending",
);
const rewrites = hasAny(
  "before_tool_call",
  "before_prompt_build",
  "on_tool_result",
  "tool_result_persist",
  "before_agent_finalize",
  "message_sending",
);
const sections = [
  `id = "${id}"\nversion = "0.1.0"\ndescription = "Wraps ${kind === "pi" ? "an extension of pi's" : "a plugin of OpenClaw's"}"`,
  ...[...hooks].map(
    (hook) =>
      `[hooks.${hook}]${hook === "before_compaction" && kind === "pi" && canRefuse ? "\ngate = true" : ""}`,
  ),
  ...(hasTools ? ["[tools]"] : []),
  ...commands.map(
    ({ name, purpose }) =>
      `[commands.${name.toLowerCase()}]\npurpose = ${JSON.stringify(purpose || name)}`,
  ),
  `[grants]\nstate = true\nconversation = ${reads}\nrewrite = ${rewrites}\nhosts = ${JSON.stringify(hosts)}`,
];
writeFileSync("plugin.toml", `${[...new Set(sections)].join("\n\n")}\n`);

const pathOf = (/** @type {string} */ to) => relative(".", to).replace(/^(?!\.\.\/)/, "./");
const [path, theirs] = [pathOf(file), manifestOf(file)];
const wrapper = kind === "pi" ? "wrapPi" : "wrapOpenClaw";
const exported = new Set([
  ...[...hooks].map((hook) => camelCase(new Contract(".headstall/wit").interfaceOf(hook))),
  ...(hasTools ? ["toolProvider"] : []),
  ...(commands.length > 0 ? ["commands"] : []),
]);
const lines = [
  `import { ${wrapper} } from "@headstall/sdk/wrap/${kind}";`,
  `import extension from ${JSON.stringify(path)};`,
  ...(theirs ? [`import manifest from ${JSON.stringify(pathOf(theirs))};`] : []),
  "",
  `export const { ${[...exported].join(", ")} } = ${wrapper}(extension${theirs ? ", manifest" : ""});`,
];
writeFileSync("plugin.js", `${lines.join("\n")}\n`);
const manifest = JSON.parse(readFileSync("package.json", "utf8"));
writeFileSync(
  "package.json",
  `${JSON.stringify({ ...manifest, headstall: { wraps: path } }, null, 2)}\n`,
);
