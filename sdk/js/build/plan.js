// Decides what an extension becomes as a plugin, or refuses it.

import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { Survey } from "./survey.js";
import { SDK, fail } from "./tools.js";

/** @typedef {import("./survey.js").Use} Use */

const SURFACES = JSON.parse(readFileSync(join(SDK, "wrap/surface.json"), "utf8"));
/** A handler of a gate that has none of these words in its source only watches. */
const REFUSALS = ["block", "cancel", "handled", "requireApproval", "revise"];
const FILTERS = ["message_sending", "tool_result", "tool_result_persist"];
const TOOL_EXTRAS = ["promptGuidelines", "promptSnippet", "terminate"];
/** Headstall keeps its own tool of such a name, so any check in the extension's would be lost. */
const REPLACEMENT =
  /^(?:(?:bash|edit|exec|find|grep|ls|read|write)$|create\w*Tools?(?:Definition)? of )/;

/** @param {string} file */
export function planFor(file) {
  const survey = read(file);
  const kind = isForOpenClaw(file, survey) ? "openclaw" : "pi";
  const { events, gates, lostGates, served, unserved, cosmetic } = SURFACES[kind];
  const isAmong = (/** @type {any} */ lists, /** @type {any} */ { owner, name }) =>
    Array.isArray(lists?.[owner]) && lists[owner].includes(name);
  const withOwner = (/** @type {any} */ { owner, name, place }) => ({
    name: `${owner === "api" && kind === "pi" ? "pi" : owner}.${name}`,
    place,
  });

  // A gate may be registered through a helper, so any mention of its name counts.
  const mentioned = survey.strings.filter(
    ({ name }) => name.includes("_") && [...gates, ...lostGates].includes(name),
  );
  const registered = [...survey.events, ...mentioned];
  const unknown = registered.filter(({ name }) => !Object.hasOwn(events, name));
  const members = survey.members.filter(
    (one) =>
      isAmong(unserved, one) || (served && one.owner === "api" && !served.includes(one.name)),
  );
  const lost = [...members.map(withOwner), ...survey.imports];
  const canRefuse = REFUSALS.some((word) => survey.words.has(word));
  const isGate = registered.some(
    ({ name }) => gates.includes(name) && (canRefuse || FILTERS.includes(name)),
  );
  const changesInput = survey.words.has("transform")
    ? registered.filter(({ name }) => name === "input")
    : [];
  const obstacles = [
    ...unknown.filter(({ name }) => !name || lostGates.includes(name)).map(asEvent),
    ...members.filter(({ name }) => lostGates.includes(name)).map(withOwner),
    ...changesInput.map(({ place }) => ({
      name: "an `input` handler that changes the message",
      place,
    })),
    ...[...survey.tools, ...survey.imports]
      .filter(({ name }) => REPLACEMENT.test(name))
      .map(({ place }) => ({ name: "a tool in place of a built-in one", place })),
    ...(isGate ? lost : []),
  ];
  if (obstacles.length > 0) {
    fail(
      `it may guard the agent, and would do so only in part. Headstall cannot serve:\n${list(obstacles)}`,
    );
  }

  const commands = survey.commands.filter(({ name }) => /^[a-z][a-z0-9_-]*$/i.test(name));
  const unnamed = survey.commands.filter((one) => !commands.includes(one));
  const addresses = survey.words.has("fetch") ? survey.strings : [];
  const hosts = addresses.flatMap(
    ({ name }) => /^https:\/\/([a-z0-9.-]+\.[a-z]+)(\/|$)/.exec(name)?.[1] ?? [],
  );
  return {
    kind,
    canRefuse,
    commands,
    hasTools: survey.tools.length > 0,
    /** @type {Set<string>} */
    hooks: new Set(
      registered.flatMap(({ name }) => (Object.hasOwn(events, name) ? events[name] : [])),
    ),
    hosts: [...new Set(hosts)],
    skipped: list([
      ...unknown.map(asEvent),
      ...unnamed.map(({ place }) => ({ name: "a command whose name is not written out", place })),
      ...survey.members.filter((one) => isAmong(cosmetic, one)).map(withOwner),
      ...lost,
      ...survey.tools.flatMap(({ place }) =>
        TOOL_EXTRAS.filter((word) => survey.words.has(word)).map((word) => ({
          name: `a tool's \`${word}\``,
          place,
        })),
      ),
    ]),
  };
}

/** @param {string} file */
function read(file) {
  try {
    return new Survey(file);
  } catch (error) {
    fail(`cannot read ${file}: ${/** @type {Error} */ (error).message}`);
  }
}

/**
 * The path of OpenClaw's manifest for the plugin, if it has one.
 *
 * @param {string} file
 */
export function manifestOf(file) {
  return [".", ".."].map((up) => join(dirname(file), up, "openclaw.plugin.json")).find(existsSync);
}

/**
 * @param {string} file
 * @param {Survey} survey
 */
function isForOpenClaw(file, survey) {
  const imports = (/** @type {RegExp} */ pattern) =>
    [...survey.modules].some((one) => pattern.test(one));
  const known = (/** @type {string} */ kind) =>
    survey.events.filter(({ name }) => name in SURFACES[kind].events).length;
  const looksSo = survey.words.has("register") || known("openclaw") > known("pi");
  return manifestOf(file) || imports(/^openclaw/) || (looksSo && !imports(/\/pi-/));
}

/** @param {Use} use */
function asEvent({ name, place }) {
  return { name: name ? `the event ${name}` : "an event whose name is not written out", place };
}

/**
 * Each name once, with the first place that has it.
 *
 * @param {Use[]} uses
 */
function list(uses) {
  const first = uses.filter((use, at) => uses.findIndex(({ name }) => name === use.name) === at);
  return first.map(({ name, place }) => `  ${name} (${place})`).join("\n");
}
