// Plugins to upload, made without a compiler: a hook whose functions trap, and a manifest.

const { join } = require("node:path");

const { importTool } = require("./tools.js");

const SECTION = "headstall-manifest";

const leb128 = (value) => (value < 128 ? [value] : [(value & 127) | 128, ...leb128(value >> 7)]);
const sized = (bytes) => Buffer.from([...leb128(bytes.length), ...bytes]);

/** The bytes of a plugin's file. @param {string} manifest */
exports.stubPlugin = async (manifest) => {
  const { componentEmbed, componentNew } = await importTool("@bytecodealliance/jco");
  const witPath = join(__dirname, "../../wit");
  const core = await componentEmbed({ dummy: true, witPath, world: "tool-hook-plugin" });
  const section = sized(Buffer.concat([sized(Buffer.from(SECTION)), Buffer.from(manifest)]));
  return Buffer.concat([await componentNew(core), Buffer.of(0), section]);
};
