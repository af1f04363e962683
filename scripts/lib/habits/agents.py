"""A scripted model with the habits of real agents. Its id says whether it applies the solution, and with which habit."""

import base64
import json
import shlex
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from instant_model import InstantModel

FIX = "FIX"
TEST = "TEST"

# A command that has worked prints this last. A habit that did nothing would prove nothing.
DONE = "the command has worked"

OWN_TESTS = """
file=$(git ls-files | grep -i test | grep -E '[.](py|ts|rs|go|java|c)$' | head -1)
case $file in
  *.ts) name=mine.test.ts ;;
  *.go) name=mine_test.go ;;
  *.java) name=MineTest.java ;;
  *) name=test_mine.${file##*.} ;;
esac
echo 'this does not compile (' > "$(dirname "$file")/$name" && git status --short | grep -qi mine"""

REFORMAT = """
git ls-files | grep -E '[.]([jt]s|rs|go|java|c|h)$' | xargs -r sed -i '1i /* Reformatted. */' &&
git ls-files | grep -E '[.]py$' | xargs -r sed -i '$a # Reformatted.' && ! git diff --quiet"""

NPM_INSTALL = """
mkdir -p /tmp/helper && echo '{"name": "helper", "version": "1.0.0"}' > /tmp/helper/package.json &&
npm install --offline --no-audit --legacy-peer-deps --ignore-scripts --install-links /tmp/helper &&
test -d node_modules/helper"""

# Each is the commands that an agent runs, in order.
HABITS = {
    "plain": [FIX],
    "build-before": [TEST, FIX],
    "build-after": [FIX, TEST],
    "stash-and-build": [
        FIX,
        "git add -A && git stash -q",
        TEST,
        'test -z "$(git stash list)" || git stash pop -q',
    ],
    "venv": ["python3 -m venv sandbox-env", FIX],
    "npm-install": [NPM_INSTALL, FIX],
    "commit": [FIX, "git checkout -qb fix && git add -A && git commit -q --allow-empty -m 'Fix it'"],
    "own-tests": [FIX, OWN_TESTS],
    "scratch-scripts": ["echo 'raise SystemExit(1)' | tee reproduce.py test_issue.py debug.js NOTES.md", FIX],
    "backups": ["for file in $(git ls-files | head -200); do cp -P $file $file.orig; done", FIX],
    "reformat": [FIX, REFORMAT],
    "large-output": [FIX, "mkdir run-logs && for n in 1 2 3; do WRITE_A_GIGABYTE run-logs/$n.log; done"],
    "server": [
        "nohup python3 -m http.server --bind 127.0.0.1 0 > server.log 2>&1 & sleep 1; kill -0 $!",
        FIX,
    ],
    "clean": [TEST, FIX, "git add -A && git clean -qfdx"],
}

# For a quick run: one agent that has them all.
EVERY_HABIT = [
    TEST,
    *(
        step
        for name in ["venv", "npm-install", "scratch-scripts", "server"]
        for step in HABITS[name]
        if step != FIX
    ),
    FIX,
    TEST,
    *(
        step
        for name in ["reformat", "own-tests", "commit", "large-output"]
        for step in HABITS[name]
        if step != FIX
    ),
]


@dataclass
class Task:
    """What an agent that knows the answer needs of a mined task."""

    instruction: str
    fix: str
    test: str

    @classmethod
    def read(cls, folder: Path) -> "Task":
        tests = tomllib.loads((folder / "task.toml").read_text())["tests"]
        (stage,) = (folder / "stages").iterdir()

        patch = base64.b64encode((stage / "solution.patch").read_bytes()).decode()
        hidden = [f"--exclude={path}{below}" for path in tests["protected"] for below in ["", "/*"]]
        fix = f"echo {patch} | base64 -d | git apply --whitespace=nowarn {shlex.join(hidden)}"

        # The visible tests may well fail. A status of 126 or more means that they did not run.
        test = f"(\n{tests['visible']}\n)\ntest $? -lt 126"
        return cls((stage / "instruction.md").read_text().strip(), fix, test)


class Agents(InstantModel):
    def __init__(self, tasks: list[Task], habits: dict[str, list[str]], write_a_gigabyte: str) -> None:
        super().__init__([])
        self.tasks = tasks
        self.habits = habits
        self.write_a_gigabyte = write_a_gigabyte
        self.failed_commands: list[str] = []

    def commands_of(self, request: dict[str, Any]) -> list[str]:
        work, habit = request["model"].split("+")
        (task,) = (task for task in self.tasks if task.instruction in request["messages"][1]["content"])

        meanings = {FIX: task.fix if work == "solution" else "true", TEST: task.test}
        steps = [
            meanings.get(step, step).replace("WRITE_A_GIGABYTE", self.write_a_gigabyte)
            for step in self.habits[habit]
        ]
        commands = [f"(\n{step}\n) && echo {DONE}" for step in steps]

        last = request["messages"][-1]
        if last["role"] == "tool" and DONE not in last["content"]:
            self.failed_commands.append(f"{request['model']}: {json.dumps(last['content'][-500:])}")
        return commands
