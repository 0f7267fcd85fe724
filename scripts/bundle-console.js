// Usage: node scripts/bundle-console.js FOLDER
//
// Builds the console's libraries into FOLDER, with their licences.

const { readdirSync, readFileSync, writeFileSync } = require("node:fs");
const { join, resolve } = require("node:path");

const packages = join(process.env.HEADSTALL_TOOLS ?? "", "npm/node_modules");
const outdir = resolve(process.argv[2]);

const { metafile } = require(join(packages, "esbuild")).buildSync({
  entryPoints: ["page.js", "worker.js"],
  absWorkingDir: join(__dirname, "../host/gateway/libraries"),
  nodePaths: [packages],
  banner: { js: "// Built by scripts/bundle. LICENSES.txt names what is in it." },
  bundle: true,
  format: "esm",
  legalComments: "none",
  metafile: true,
  minify: true,
  outdir,
});

/** @type {string[]} */
const folders = Object.keys(metafile.inputs).flatMap(
  (path) => path.match(/(?<=node_modules\/)(?:.*node_modules\/)?(?:@[^/]+\/)?[^/]+/) ?? [],
);
const notices = folders.map((folder) => {
  const { name, version } = require(join(packages, folder, "package.json"));
  const file = readdirSync(join(packages, folder)).find((one) => /^licen[sc]e/i.test(one));
  if (!file) throw new Error(`${name} has no licence file`);
  return `=== ${name} ${version}\n\n${readFileSync(join(packages, folder, file), "utf8").trim()}\n`;
});
// Sorted by name and not by folder, since npm nests packages differently from one install to the next.
writeFileSync(join(outdir, "LICENSES.txt"), [...new Set(notices)].sort().join("\n"));
