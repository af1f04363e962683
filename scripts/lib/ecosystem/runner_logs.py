"""Logs of test runners outside Python: what the installed ones really print, and samples in the forms of the rest."""

import os
import shutil
import subprocess
from pathlib import Path

from workbench import run, write

NODE_PACKAGES = ["jasmine@5", "jest@29", "mocha@10", "tape@5", "vitest@2"]

SPEC = """
describe("Outer", () => {
  it("adds 2 numbers", () => {});
  it("is slow", () => new Promise((done) => setTimeout(done, 90)));
  it("breaks (badly)", () => { throw new Error("<b>no</b>"); });
  xit("waits", () => {});
  describe("inner", () => { it("goes deep", () => {}); it("breaks too", () => { throw new TypeError("no"); }); });
});
describe("Other", () => { it("adds 2 numbers", () => {}); });
"""

FILES = {
    "js/package.json": "{}",
    "js/tests/run.js": SPEC,
    "js/a.test.js": SPEC.replace("xit(", "it.skip("),
    "js/b.test.js": 'it("is fine", () => {});',
    "js/tap.js": 'require("tape")("sums", (t) => { t.ok(1, "one"); t.ok(0, "two"); t.skip("three"); t.end(); });',
    "js/node.js": 'const { describe, it } = require("node:test"), xit = it.skip;' + SPEC,
    "go/go.mod": "module sums\n",
    "go/a_test.go": """package sums
import "testing"
func TestAdds(t *testing.T) { t.Run("two words", func(*testing.T) {}) }
func TestBreaks(t *testing.T) { t.Run("inner", func(t *testing.T) { t.Fail() }) }
func TestWaits(t *testing.T) { t.Skip() }
""",
    "sums.rs": '#[test] fn adds() {}\n#[test] fn breaks() { panic!("no") }\n#[test] #[ignore] fn waits() {}\n'
    "mod inner { #[test] #[should_panic] fn panics() { panic!() } #[test] fn deep() {} }\n",
    "gtest.cc": "#include <gtest/gtest.h>\nTEST(Sums, Adds) {}\nTEST(Sums, Breaks) { FAIL(); }\n"
    "TEST(Sums, Waits) { GTEST_SKIP(); }\n",
    "doctest.cc": "#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN\n#include <doctest/doctest.h>\n"
    'TEST_CASE("a & b") { SUBCASE("adds") { CHECK(1 < 2); SUBCASE("deep") { CHECK(true); } } SUBCASE("breaks") { CHECK(2 < 1); } }\n',
    "ctest/CTestTestfile.cmake": "add_test(adds true)\nadd_test(sums.breaks false)\nadd_test(sums/deep true)\n",
    "mini.rb": 'require "minitest/autorun"\ndescribe "Sums" do\n  it("adds.") { pass }\n  it("breaks.") { flunk }\n'
    '  it("errs.") { raise }\n  it("waits.") { skip }\nend\n',
    "unit.rb": 'require "test/unit"\nclass Sums < Test::Unit::TestCase\n  test("adds two") {}\n  def test_breaks() = flunk\n'
    "  def test_errs() = raise\n  def test_waits() = omit\nend\n",
    "SumsTest.php": """<?php namespace Maths;
class SumsTest extends \\PHPUnit\\Framework\\TestCase {
  function testAddsTwo() { $this->assertTrue(true); }
  function testBreaks() { $this->fail(); }
  function testWaits() { $this->markTestSkipped(); }
}
""",
}

# Each is traced, as in an instance's script, because some parsers look for the command.
COMMANDS = {
    "node": [
        "cd js; ./node_modules/.bin/mocha tests/run.js",
        "cd js; echo running 1 test files; ./node_modules/.bin/mocha tests/run.js",
        "cd js; ./node_modules/.bin/mocha tests/run.js --reporter json",
        "cd js; ./node_modules/.bin/mocha --reporter json tests/run.js",
        "cd js; ./node_modules/.bin/mocha tests/run.js --reporter tap",
        "cd js; ./node_modules/.bin/mocha tests/run.js --reporter xunit",
        "cd js; ./node_modules/.bin/jest --verbose",
        "cd js; ./node_modules/.bin/vitest run --globals --reporter=verbose",
        "cd js; ./node_modules/.bin/vitest run --globals --reporter=junit",
        "cd js; ./node_modules/.bin/jasmine tests/run.js",
        "cd js; node tap.js",
        "cd js; node --test-reporter=spec node.js",
    ],
    "go": ["cd go; go test -v ./..."],
    "rustc": ["rustc --test sums.rs && ./sums"],
    "g++": [
        "g++ gtest.cc -lgtest -lgtest_main -pthread -o gtest && ./gtest",
        "g++ doctest.cc -o doctest && ./doctest -s -r=xml",
    ],
    "ctest": ["cd ctest; ctest --verbose"],
    "ruby": ["ruby mini.rb -v", "ruby unit.rb -v"],
    "phpunit": ["phpunit --testdox --colors=never SumsTest.php"],
}


def real_logs() -> list[str]:
    write(FILES)
    run("npm", "install", "--silent", "--no-audit", "--no-fund", "--ignore-scripts", *NODE_PACKAGES, cwd="js")

    logs = []
    for program, commands in COMMANDS.items():
        if not shutil.which(program):
            print(f"skipped: {program} is not installed, so only samples stand for its logs")
            continue
        for command in commands:
            done = subprocess.run(
                ["bash", "-xc", command],
                check=False,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                env={**os.environ, "NO_COLOR": "1", "LC_ALL": "C.UTF-8"},
            )
            logs.append(done.stdout)
    return logs


def sample_logs() -> list[str]:
    """They are parted by lines of `%%`, and `␛` stands for the escape character."""
    return Path(__file__).with_name("sample_logs.txt").read_text().replace("␛", "\x1b").split("\n%%\n")
