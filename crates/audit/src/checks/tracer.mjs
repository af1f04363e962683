// Notes whether any Node process of a check ran a line that its card cites, going by the coverage that V8 left.

import { readFileSync, readdirSync, realpathSync, writeFileSync } from "node:fs";
import { SourceMap } from "node:module";
import { join } from "node:path";
import { pathToFileURL } from "node:url";

const [file, lines, mark] = JSON.parse(process.env.LOOPYARD_CITED);
const url = pathToFileURL(realpathSync(file)).href;

// For each character of the code that was run, the line of the file that it is from. A blank has none.
function origins(mapped) {
  if (!mapped?.data) {
    const texts = readFileSync(file, "utf8").split("\n");
    return texts.flatMap((text, row) => [...text.split("").map((it) => (it.trim() ? row + 1 : 0)), 0]);
  }
  const map = new SourceMap(mapped.data);
  const origin = (row, column) => map.findEntry(row, column).originalLine + 1;
  return mapped.lineLengths.flatMap((length, row) => Array.from({ length: length + 1 }, (_, column) => origin(row, column)));
}

// An import runs only what is outside the functions, so where a cited line is inside one, that must have run.
function hasRun({ functions }, mapped) {
  const characters = origins(mapped).map((line) => ({ line }));
  for (const [index, { functionName, ranges }] of functions.entries()) {
    const isFunction = index > 0 && !functionName.startsWith("<");
    for (const { startOffset, endOffset, count } of ranges) {
      characters.slice(startOffset, endOffset).forEach((it) => Object.assign(it, { count, isFunction }));
    }
  }
  const cited = characters.filter((it) => lines.includes(it.line));
  const inFunctions = cited.filter((it) => it.isFunction);
  return cited.length === 0 || (inFunctions.length > 0 ? inFunctions : cited).some((it) => it.count > 0);
}

const folder = process.argv[2];
for (const name of readdirSync(folder)) {
  const coverage = JSON.parse(readFileSync(join(folder, name), "utf8"));
  const scripts = coverage.result.filter((script) => script.url.split("?")[0] === url);
  if (scripts.some((script) => hasRun(script, coverage["source-map-cache"]?.[script.url]))) writeFileSync(mark, "");
}
