"""The part of check_logs.py that compares with SWE-smith. It is a program of its own, since that needs SWE-bench 4."""

import json
import random
import sys
import tomllib
from pathlib import Path
from typing import Any

import swesmith
from log_cases import Case, Statuses, cases_for, compare
from swesmith.harness.grading import get_eval_report, read_test_output
from swesmith.profiles import registry
from workbench import loopyard, require

# Its profile calls a parser that SWE-smith does not define.
BROKEN = "jquery__jquery.c28c26ae"
# SWE-smith gives it no test to select, so its command cannot run.
UNSELECTED = "python__mypy.e93f06ce"

ENDINGS = {"python": ".py", "golang": ".go", "rust": ".rs"}
PROFILES = {profile.repo_name: profile for profile in registry.values()}


def record(name: str) -> dict[str, Any]:
    language = type(PROFILES[name]).__module__.rsplit(".", 1)[-1]
    path = "packages/core/a" + ENDINGS.get(language, ".x")
    return {
        "instance_id": f"{name}.bug",
        "repo": f"swesmith/{name}",
        "problem_statement": "Fix it.",
        "patch": f"diff --git a/{path} b/{path}\n--- a/{path}\n+++ b/{path}\n@@ -1 +1 @@\n-a\n+b\n",
        "FAIL_TO_PASS": ["tests/a::adds"],
        "PASS_TO_PASS": ["tests/b::stays"],
    }


def check_profiles(out: str, expected: set[str], *flags: str | Path) -> None:
    loopyard("task", "import", "swe-bench", "smith.json", "--out", out, *flags)
    names = {folder.name.removesuffix(".bug") for folder in Path(out).iterdir()}
    require(names == expected, f"{len(names)} repositories are imported", names ^ expected)

    differing = []
    for name in names - {UNSELECTED}:
        command, _ = PROFILES[name].get_test_cmd(record(name))
        folder = Path(out, f"{name}.bug")
        has_command = f"\n{command.strip()}\n" in (folder / "eval.sh").read_text()
        has_image = f"FROM {PROFILES[name].image_name}\n" in (folder / "environment/Dockerfile").read_text()
        if not has_command or not has_image:
            differing.append(name)
    require(not differing, "each has SWE-smith's command and image", differing)


def judge(case: Case) -> tuple[bool, Statuses]:
    Path("log").write_text(case.log, newline="")
    instance = {
        **record(case.instance_id),
        "FAIL_TO_PASS": case.fail_to_pass,
        "PASS_TO_PASS": case.pass_to_pass,
    }
    output, is_found = read_test_output("log")
    try:
        statuses = PROFILES[case.instance_id].log_parser(output) if is_found else {}
    except IndexError:
        return False, {}
    return get_eval_report({"model_patch": ""}, instance, "log")["resolved"], statuses


def check_verdicts(logs: list[str]) -> None:
    """Each repository is judged in the format that its imported task names."""
    by_format: dict[str, list[str]] = {}
    for folder in sorted(Path("smith-all").iterdir()):
        settings = tomllib.loads((folder / "task.toml").read_text())
        by_format.setdefault(settings["swe_bench"]["log_format"], []).append(folder.name.removesuffix(".bug"))

    chance, cases = random.Random(1), []
    for log_format, names in by_format.items():
        own = cases_for("smith", log_format, PROFILES[names[0]].log_parser, logs, chance)
        for index, case in enumerate(own):
            case.instance_id = names[index % len(names)]
        cases += own
    compare("SWE-smith", cases, judge)


Path("smith.json").write_text(json.dumps([record(name) for name in PROFILES]))
known = {name for name, it in PROFILES.items() if type(it).__module__.rsplit(".", 1)[-1] in ENDINGS}
check_profiles("smith-known", known)
check_profiles("smith-all", set(PROFILES) - {BROKEN}, "--scripts", Path(swesmith.__file__).parents[1])
check_verdicts(json.loads(Path(sys.argv[1]).read_text()))
