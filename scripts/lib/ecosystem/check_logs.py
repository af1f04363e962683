"""Loopyard and SWE-bench agree on what a log shows resolved.

The logs are what pytest, Django's runner and SymPy's really print, and copies of those with lines dropped, moved and added.
"""

import json
import random
import runpy
import subprocess
import zipfile
from collections import Counter
from pathlib import Path
from typing import Any

from swebench.harness.grading import get_eval_report
from swebench.harness.log_parsers import PARSER_REGISTRY
from swebench.harness.log_parsers.python import MAP_REPO_TO_PARSER_PY
from swebench.types import TestSpec
from workbench import ROOT, loopyard, require, run, write

CASES_A_FORMAT = 600

PYTEST_SUITE = """
import pytest

@pytest.mark.parametrize("text", ["a b", "a c", "x - y", "/usr/lib/x.py", "//host/x", "/a/*", "[1, 2]", "é", "MouseButton.LEFT"])
def test_passes(text): print("PASSED in passing")

@pytest.mark.parametrize("text", ["one two", "one three", "uno - dos"])
def test_mixed(text): assert "two" in text

@pytest.mark.parametrize("text", ["s 1", "s 2"])
def test_skips(text): pytest.skip("later") if "1" in text else 1 / 0

@pytest.mark.xfail(reason="known")
def test_expected(): assert False

def test_errs(missing): pass
"""

DJANGO_SUITE = '''
import sys, unittest

class Suite(unittest.TestCase):
    def test_passes(self): pass
    def test_told(self):
        """It has a docstring."""
    def test_prints(self): print("noise", file=sys.stderr)
    def test_checks(self): print("System check identified no issues (0 silenced)", file=sys.stderr)
    def test_serves(self): print("Internal Server Error: /broken/", file=sys.stderr)
    def test_fails(self): self.fail()
    def test_errs(self): 1 / 0
    @unittest.skip("later")
    def test_skips(self): pass
    @unittest.expectedFailure
    def test_expected(self): self.fail()
'''

SYMPY_SUITE = (
    "def test_passes(): pass\ndef test_also(): pass\ndef test_fails(): assert False\ndef test_errs(): 1 / 0\n"
)

# What some repositories' own tests print.
ODD_LINES = [
    "--version is equivalent to version ... 2.2",
    "Applying sites.0002_alter_domain_unique...test_no_migrations (a.B) ... ok",
    "test_a (a.B) ... Testing against Django installed in '/x'\ntest_b (a.B) ... ok\nno issues (0 silenced).\nok",
    "test_spaced (a.B) ...  OK",
    "SKIPPED [2] test_suite.py:3: later",
    "progress 1%\rPASSED test_suite.py::test_returned",
    ">>>>> Tests Timed Out",
    "ok",
]


def output_of(*command: str) -> str:
    return subprocess.run(
        command, check=False, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ).stdout


def real_logs() -> dict[str, list[str]]:
    write(
        {
            "test_suite.py": PYTEST_SUITE,
            "site/test_site.py": DJANGO_SUITE,
            "site/own.py": "SECRET_KEY = 'x'\n",
            "algebra/test_algebra.py": SYMPY_SUITE,
        }
    )
    flags = [
        ["-rA"],
        ["-rA", "-vv", "-o", "console_output_style=classic"],
        ["-rA", "-v", "--color=yes"],
        ["-rA", "-k", "passes"],
    ]
    sympy = "from sympy.testing.runtests import *; t = SymPyTests(PyTestReporter(True, colors=False)); t._testfiles = ['algebra/test_algebra.py']; t.test()"
    return {
        "pytest": [output_of("pytest", "test_suite.py", *each) for each in flags],
        "django": [
            output_of("django-admin", "test", "site", "--verbosity=2", "--settings=own", "--pythonpath=site")
        ],
        "sympy": [output_of("python3", "-c", sympy)],
    }


def varied(log: str, chance: random.Random) -> str:
    lines = log.split("\n")
    if chance.random() < 0.7:
        lines = [line for line in lines if chance.random() < 0.9]
        for _ in range(chance.randrange(4)):
            lines.insert(chance.randrange(len(lines)), chance.choice(lines + ODD_LINES * 5))
    body = "\n".join(lines)
    start, end = "+ : '>>>>> Start Test Output'", "+ : '>>>>> End Test Output'"
    forms = [f"{start}\n{body}\n{end}"] * 17 + [f"{start}\n{end}\n{body}", f"{start}\n{body}", body]
    return chance.choice(forms) + chance.choice(
        ["", "\n>>>>> Test Exit Code: 0", "\n>>>>> Test Exit Code: 1"]
    )


def case(parser: str, real: list[str], chance: random.Random) -> dict[str, Any]:
    log = varied(chance.choice(real), chance)
    # Ids come from this parser's reading of some run, as a data set's do. Some are then cut at a space, as Verified's are.
    ids = list(PARSER_REGISTRY[parser](chance.choice([log.replace("\r", "\n"), *real]), None)) or ["absent"]
    pick = [
        id.split(" ")[0] if chance.random() < 0.4 else id
        for id in chance.choices(ids, k=chance.randint(1, 3))
    ]
    split = chance.randint(0, len(pick))
    return {
        "parser": parser,
        "log": log,
        "fail_to_pass": pick[:split],
        "pass_to_pass": pick[split:],
        "fail_only": chance.random() < 0.1,
    }


def is_resolved(case: dict[str, Any]) -> bool:
    Path("log").write_text(case["log"], newline="")
    kind = "fail_only" if case["fail_only"] else "pass_and_fail"
    spec = TestSpec("id", "", [], "", "", case["fail_to_pass"], case["pass_to_pass"], case["parser"], kind)
    return bool(
        get_eval_report(spec, {"instance_id": "id", "model_patch": ""}, "log", False)["id"]["resolved"]
    )


def rests_on_a_cut_id(case: dict[str, Any]) -> bool:
    whole = PARSER_REGISTRY[case["parser"]](case["log"], None)
    return not case["fail_only"] and any(
        id not in whole and "[" in id for id in case["fail_to_pass"] + case["pass_to_pass"]
    )


def check_verdicts() -> None:
    logs, chance = real_logs(), random.Random(1)
    python = set(MAP_REPO_TO_PARSER_PY.values())
    parsers = sorted(name for name, parser in PARSER_REGISTRY.items() if parser in python)
    cases = [
        case(name, logs.get(name.removeprefix("parse_log_"), logs["pytest"]), chance)
        for name in parsers
        for _ in range(CASES_A_FORMAT)
    ]

    Path("cases.jsonl").write_text("".join(json.dumps(each) + "\n" for each in cases))
    judge = [
        "cargo",
        "run",
        "--quiet",
        "--locked",
        "--package=loopyard-formats",
        "--example=judge_logs",
        "--",
    ]
    ours = [word == "true" for word in run(*judge, Path("cases.jsonl").resolve(), cwd=ROOT).split()]
    theirs = [is_resolved(each) for each in cases]

    differing = [each for each, own, other in zip(cases, ours, theirs, strict=True) if own != other]
    require(
        not differing,
        f"both agree on {len(cases)} logs under {len(parsers)} parsers, of which {sum(theirs)} are resolved",
        f"{len(differing)}: {differing[:1]}",
    )
    outcomes = Counter((each["parser"], resolved) for each, resolved in zip(cases, theirs, strict=True))
    require(
        all(outcomes[name, resolved] >= 20 for name in parsers for resolved in (False, True)),
        "each parser met both verdicts often",
        outcomes,
    )
    cut = sum(resolved and rests_on_a_cut_id(each) for each, resolved in zip(cases, theirs, strict=True))
    require(cut >= 20, f"{cut} are resolved only by matching a cut id")


def check_commands() -> None:
    """An older record has no script, and the last release that made one from a table is the authority."""
    run("pip", "download", "--quiet", "--no-deps", "swebench==4.1.0")
    table = zipfile.ZipFile(next(Path().glob("swebench-*.whl"))).extract(
        "swebench/harness/constants/python.py"
    )
    specs = runpy.run_path(table)["MAP_REPO_VERSION_TO_SPECS_PY"]

    records: dict[str, Any] = {}
    for repo, versions in specs.items():
        for version, spec in versions.items():
            patch = "diff --git a/tests/a/test_b.py b/tests/a/test_b.py\n"
            record = {
                "repo": repo,
                "version": version,
                "base_commit": "0" * 40,
                "problem_statement": "Mend it.",
                "test_patch": patch,
            }
            records[f"i{len(records)}"] = ({**record, "FAIL_TO_PASS": '["a"]', "PASS_TO_PASS": "[]"}, spec)
    Path("older.json").write_text(
        json.dumps([{"instance_id": id, **record} for id, (record, _) in records.items()])
    )
    loopyard("task", "import", "swe-bench", "older.json")

    repositories = set()
    for folder in Path("tasks").iterdir():
        (record, spec), script = records[folder.name], (folder / "eval.sh").read_text()
        target = "a.test_b" if record["repo"] == "django/django" else "tests/a/test_b.py"
        wanted = [f"\n{spec['install']}\n", f"\n{spec['test_cmd']} {target}\n"]
        wanted += [command.removeprefix("export") for command in spec.get("eval_commands", [])]
        parser = PARSER_REGISTRY[
            "parse_log_" + (folder / "task.toml").read_text().split('log_format = "')[1].split('"')[0]
        ]
        if not all(line in script for line in wanted) or parser is not MAP_REPO_TO_PARSER_PY[record["repo"]]:
            require(False, f"{record['repo']} {record['version']} is tested as SWE-bench does", script)
        repositories.add(record["repo"])
    require(
        len(repositories) == 12,
        f"older records get SWE-bench's commands, in {len(list(Path('tasks').iterdir()))} versions of Verified's 12 repositories",
    )


check_verdicts()
check_commands()
