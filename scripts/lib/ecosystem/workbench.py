"""What the checks share: running commands in the present folder, and saying what held."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[3]
TEST_IMAGE = "localhost/loopyard-test:1"

# The user's own engine is never touched.
os.environ["DOCKER_HOST"] = os.environ.get("LOOPYARD_TEST_DOCKER", "unix:///nonexistent")

# Another tool gets a network with nothing in it, whatever it would like to report or fetch.
OFFLINE = ["unshare", "--net"]


def run(*command: str | Path, status: int | None = 0, cwd: str | Path | None = None) -> str:
    """Runs a command that must exit so, and returns its standard output."""
    done = subprocess.run(
        command, check=False, cwd=cwd, capture_output=True, text=True, stdin=subprocess.DEVNULL
    )
    if status is not None and done.returncode != status:
        sys.exit(f"{command} exited with {done.returncode}:\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}")
    return done.stdout


def loopyard(*arguments: str | Path, status: int = 0) -> str:
    return run(os.environ["LOOPYARD"], "--home", "home", *arguments, status=status)


def rows(sweep: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in loopyard("export", sweep, "--all").splitlines()]


def write(files: dict[str, str]) -> None:
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def require(condition: object, claim: str, evidence: object = "") -> None:
    if not condition:
        sys.exit(f"FAILED: {claim}\n{evidence}")
    print(f"ok: {claim}", flush=True)
