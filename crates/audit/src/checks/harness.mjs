// Runs one check, and writes down how it ended.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { basename, resolve } from "node:path";
import { pathToFileURL } from "node:url";

const MESSAGE_CHARACTERS = 400;
const LACKING = ["ERR_MODULE_NOT_FOUND", "MODULE_NOT_FOUND", "ERR_UNKNOWN_FILE_EXTENSION"];
const UNLOADABLE = ["ERR_REQUIRE_ESM", "ERR_UNSUPPORTED_DIR_IMPORT", "ERR_UNSUPPORTED_TYPESCRIPT_SYNTAX"];

const [check, outcome] = process.argv.splice(2).map((path) => resolve(path));

function describe(error) {
  const message = error instanceof Error ? `${error.name}: ${error.message}` : `It threw ${String(error)}`;
  return Buffer.from(message.slice(0, MESSAGE_CHARACTERS)).toString();
}

function kindOf(error) {
  const frames = String(error?.stack).split("\n").filter((line) => /^\s+at /.test(line));
  const thrower = frames.find((frame) => frame.includes("/") && !frame.includes("node:"));
  const isItsOwn = !thrower || thrower.includes(basename(check)) || thrower.includes(import.meta.url);

  if (LACKING.includes(error?.code)) return "lacking";
  if (UNLOADABLE.includes(error?.code) || error?.name === "TransformError") return "broken";
  if (isItsOwn && error?.name === "ReferenceError") return "broken";
  if (isItsOwn && /is not a (function|constructor)$/.test(error?.message)) return "broken";
  return isItsOwn && error?.code === "ERR_ASSERTION" ? "failed" : "raised";
}

async function run() {
  let loaded;
  try {
    loaded = await import(pathToFileURL(check));
  } catch (error) {
    return { broken: describe(error) };
  }

  try {
    await loaded.default(assert, createRequire(check));
  } catch (error) {
    return { [kindOf(error)]: describe(error) };
  }
  return "passed";
}

writeFileSync(outcome, JSON.stringify(await run()));
// A timer that the project left running must not hold up the end.
process.exit(0);
