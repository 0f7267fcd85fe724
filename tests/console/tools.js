// The npm packages that `scripts/setup` installs outside the repository.

const { createRequire } = require("node:module");
const { homedir } = require("node:os");
const { join, resolve } = require("node:path");
const { pathToFileURL } = require("node:url");

const tools = process.env.HEADSTALL_TOOLS ?? join(homedir(), ".cache/headstall-dev");
const requireTool = createRequire(resolve(tools, "npm/package.json"));

exports.requireTool = requireTool;
exports.NODE_PATH = resolve(tools, "npm/node_modules");
exports.npmProgram = (name) => resolve(tools, "npm/node_modules/.bin", name);

/** For an ES module. @param {string} name */
exports.importTool = (name) => import(pathToFileURL(requireTool.resolve(name)));
