"""Loopyard agrees with SWE-bench and with SWE-smith on what a log shows.

The logs are what test runners really print, samples in other runners' forms, and copies with lines dropped, moved and added.
"""

import json
import random
import runpy
import subprocess
import sys
import zipfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import runner_logs
from log_cases import END, START, Case, Statuses, cases_for, compare
from swebench.harness.grading import get_eval_report, get_logs_eval
from swebench.harness.log_parsers import PARSER_REGISTRY
from swebench.harness.log_parsers.python import MAP_REPO_TO_PARSER_PY
from swebench.types import TestSpec
from workbench import OFFLINE, loopyard, require, run, write

CASES_A_FORMAT = 600

# The instances and versions that decide what these parsers do.
CHOICES = {
    "parse_log_jekyll": [(f"jekyll__jekyll-{number}", "") for number in (9141, 8047, 8167, 8761, 8771)],
    "parse_log_immutable_js": [(f"immutable-js__immutable-js-{number}", "") for number in (2005, 2006)],
    "parse_log_next": [("", version) for version in ("1.20", "1.27")],
    "parse_log_lighthouse": [("", version) for version in ("2.9", "3.0", "9.5", "10.0", "10.2")],
}

# Summaries of a run, of which only some show that a test ran.
SUMMARIES = [
    "Executed 0 of 0",
    "Executed 12 of 12",
    "TOTAL: 3 SUCCESS",
    "  0 passing",
    "  10 passing",
    "Tests:       4 passed",
    "Test Suites: 1 failed, 2 total",
    "Test Suites: 0 total",
    "# tests 3",
    "0 specs, 0 failures",
    "1 spec, 0 failures",
    "'./cases/a': ok",
]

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


def python_logs() -> dict[str, list[str]]:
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
    forms = [f"{START}\n{body}\n{END}"] * 17 + [f"{START}\n{END}\n{body}", f"{START}\n{body}", body]
    return chance.choice(forms) + chance.choice(
        ["", "\n>>>>> Test Exit Code: 0", "\n>>>>> Test Exit Code: 1"]
    )


def case(parser: str, real: list[str], chance: random.Random) -> Case:
    log = varied(chance.choice(real), chance)
    # Ids come from this parser's reading of some run, as a data set's do. Some are then cut at a space, as Verified's are.
    ids = list(PARSER_REGISTRY[parser](chance.choice([log.replace("\r", "\n"), *real]), None)) or ["absent"]
    pick = [
        id.split(" ")[0] if chance.random() < 0.4 else id
        for id in chance.choices(ids, k=chance.randint(1, 3))
    ]
    split = chance.randint(0, len(pick))
    return Case("swe_bench", parser, log, pick[:split], pick[split:], fail_only=chance.random() < 0.1)


def spec_of(case: Case) -> TestSpec:
    kind = "fail_only" if case.fail_only else "pass_and_fail"
    return TestSpec(
        case.instance_id, "", [], "", case.version, case.fail_to_pass, case.pass_to_pass, case.parser, kind
    )


def judge(case: Case) -> tuple[bool, Statuses]:
    Path("log").write_text(case.log, newline="")
    try:
        statuses, _ = get_logs_eval(spec_of(case), "log")
    except (AttributeError, IndexError, KeyError, SyntaxError, ValueError):
        # The harness then counts the instance as an error, which is not resolved.
        return False, {}
    report = get_eval_report(spec_of(case), {"instance_id": "id", "model_patch": ""}, "log", False)
    return bool(report["id"]["resolved"]), statuses


def rests_on_a_cut_id(case: Case) -> bool:
    whole = PARSER_REGISTRY[case.parser](case.log, None)
    return not case.fail_only and any(
        id not in whole and "[" in id for id in case.fail_to_pass + case.pass_to_pass
    )


def is_for_python(parser: str) -> bool:
    return PARSER_REGISTRY[parser] in MAP_REPO_TO_PARSER_PY.values()


def check_python(logs: dict[str, list[str]]) -> None:
    chance = random.Random(1)
    cases = [
        case(name, logs.get(name.removeprefix("parse_log_"), logs["pytest"]), chance)
        for name in sorted(filter(is_for_python, PARSER_REGISTRY))
        for _ in range(CASES_A_FORMAT)
    ]
    compare("SWE-bench, for Python,", cases, judge)
    cut = sum(rests_on_a_cut_id(each) and judge(each)[0] for each in cases)
    require(cut >= 20, f"{cut} are resolved only by matching a cut id")


def check_other_languages(logs: list[str]) -> None:
    chance, cases = random.Random(1), []
    for name in sorted(name for name in PARSER_REGISTRY if not is_for_python(name)):
        for instance_id, version in CHOICES.get(name, [("", "")]):
            blank = Case("swe_bench", name, "", [], [], instance_id=instance_id, version=version)
            parse = partial(PARSER_REGISTRY[name], test_spec=spec_of(blank))
            for each in cases_for("swe_bench", name, parse, logs, chance):
                log = each.log + chance.choice(["", ">>>>> Test Exit Code: 0", ">>>>> Test Exit Code: 1"])
                fail_only = chance.random() < 0.4
                cases.append(
                    replace(each, log=log, fail_only=fail_only, instance_id=instance_id, version=version)
                )
            for summary in SUMMARIES:
                log = f"{START}\n{summary}\n{END}"
                cases.append(replace(blank, log=log, fail_to_pass=["a"], fail_only=True))
    compare("SWE-bench, for other languages,", cases, judge)


def check_smith(logs: list[str]) -> None:
    Path("logs.json").write_text(json.dumps(logs))
    run(sys.executable, "-m", "venv", "smith")
    run("smith/bin/pip", "install", "--quiet", "swesmith==0.0.9", "swebench==4.1.0")
    print(run(*OFFLINE, "smith/bin/python", Path(__file__).with_name("smith_logs.py"), "logs.json"), end="")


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


python, others = python_logs(), runner_logs.real_logs() + runner_logs.sample_logs()
check_python(python)
check_other_languages(others)
check_commands()
check_smith([*python["pytest"], *python["django"], *others])
