"""Mines a task from each project with no flag about its language, and runs every scripted agent on it.

Usage: python3 -m habits LOOPYARD [--small] [PROJECT...]
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from . import small
from .agents import EVERY_HABIT, HABITS, Agents, Task

# Each project's address, and the fixing commit that is mined.
PROJECTS = {
    "python": ("https://github.com/pallets/markupsafe", "e85aff4"),
    "typescript": ("https://github.com/unjs/ufo", "eb29945"),
    "rust": ("https://github.com/dtolnay/semver", "c113ff9"),
    "c": ("https://github.com/DaveGamble/cJSON", "a78d975"),
    "go": ("https://github.com/google/uuid", "e8d82d3"),
    "java": ("https://github.com/zafarkhaja/jsemver", "6614896"),
}

SWEEP = """
name = "habits"
tasks = ["tasks/*"]
sandbox = "local"
concurrency = 3
limits.command = "10m"
providers.scripted.base_url = "{url}"
"""

ARM = """
[[arms]]
name = "{name}"
loop = "solo"
agent = "scripted/{name}"
"""


def wrong_results(rows: list[dict[str, Any]]) -> list[str]:
    def is_right(row: dict[str, Any]) -> bool:
        verdict = "passed" if row["arm"].startswith("solution") else "failed"
        return bool(row["verdict"] == verdict and row["stop"] == "finished" and not row["flags"])

    return [
        f"{row['task']}, {row['arm']}: {row['verdict']}, {row['stop']} {row['stop_detail']} {row['suspicions']}"
        for row in rows
        if not is_right(row)
    ]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("loopyard", type=Path)
    parser.add_argument(
        "--small", action="store_true", help="use made-up projects, and one agent with every habit"
    )
    parser.add_argument("projects", nargs="*", help=f"some of: {' '.join(PROJECTS)}")
    options = parser.parse_intermixed_args()
    folder = Path(tempfile.mkdtemp(prefix="loopyard-habits-"))

    def loopyard(*arguments: str) -> str:
        command = [str(options.loopyard.resolve()), *arguments, "--home", "home"]
        return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout

    for name in options.projects or (small.PROJECTS if options.small else PROJECTS):
        repository, commit = PROJECTS[name]
        if options.small:
            small.write(name, folder / name)
            repository, commit = name, "HEAD"
        only = ["--fixes", "--since", f"{commit}~", "--until", commit]
        loopyard("task", "mine", "git", repository, *only, "--sandbox", "local")

    tasks = [Task.read(path) for path in (folder / "tasks").iterdir()]
    habits = {"every-habit": EVERY_HABIT} if options.small else HABITS
    agents = Agents(
        tasks, habits, "truncate -s 1G" if options.small else "yes a line of output | head -c 1G >"
    )
    arms = [ARM.format(name=f"{work}+{habit}") for work in ["solution", "nothing"] for habit in habits]
    (folder / "sweep.toml").write_text(SWEEP.format(url=agents.url) + "".join(arms))

    loopyard("run", "sweep.toml")
    rows = [json.loads(line) for line in loopyard("export", "habits").splitlines()]
    wrong = wrong_results(rows)

    print(
        f"{len(rows) - len(wrong)} of {len(rows)} verdicts are right: {len(tasks)} tasks, {len(habits)} habits."
    )
    if wrong or agents.failed_commands or len(rows) != len(tasks) * len(arms):
        sys.exit("\n".join([*wrong, *agents.failed_commands, f"The sweep is in {folder}/home."]))
    subprocess.run(["rm", "-rf", folder], check=True)


main()
