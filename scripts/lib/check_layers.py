"""Checks that the engine knows no study and no task format.

Usage: check_layers.py ROOT
"""

import re
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

ENGINE = ["core", "coordinator", "worker", "runtime"]
STUDIES_AND_FORMATS = {"audit", "looparena", "swe-ci", "studies", "formats", "mining", "plan", "scan"}

# The coordinator runs no task, and so has no use for these either.
NOT_IN_COORDINATOR = {"sandbox", "tasks", "runtime"}

NAMES = re.compile(r"audit|evol[uv]|harbor|looparena|swe.?(bench|ci)", re.IGNORECASE)

# Stored data has each study's figures and options, under the study's name.
ALLOWED = [
    "core/src/results",
    "core/src/plan/arm_traits.rs",
    "core/src/lib.rs",
]


def dependencies(crates: Path, name: str) -> set[str]:
    """Every crate of the workspace that this one links."""
    manifest = tomllib.loads((crates / name / "Cargo.toml").read_text())
    direct = {
        key.removeprefix("loopyard-") for key in manifest["dependencies"] if key.startswith("loopyard-")
    }
    return direct.union(*(dependencies(crates, other) for other in direct))


def forbidden_dependencies(crates: Path, name: str) -> Iterator[str]:
    forbidden = STUDIES_AND_FORMATS | (NOT_IN_COORDINATOR if name == "coordinator" else set())
    for other in sorted(dependencies(crates, name) & forbidden):
        yield f"the crate {name} links the crate {other}"


def forbidden_names(crates: Path, name: str) -> Iterator[str]:
    for path in sorted((crates / name / "src").rglob("*.rs")):
        is_test = "tests" in path.relative_to(crates).with_suffix("").parts
        if is_test or any(path.is_relative_to(crates / allowed) for allowed in ALLOWED):
            continue
        for number, line in enumerate(path.read_text().splitlines(), 1):
            found = NAMES.search(line)
            if found and not line.lstrip().startswith("//"):
                yield f"{path}:{number}: this names a study or a task format: {line.strip()}"


def main() -> None:
    crates = Path(sys.argv[1]) / "crates"
    problems = [
        problem
        for name in ENGINE
        for check in (forbidden_dependencies, forbidden_names)
        for problem in check(crates, name)
    ]
    if problems:
        advice = "Give the engine a fact in ArmTraits, or move the code to its study or format."
        sys.exit("\n".join([*problems, advice]))


if __name__ == "__main__":
    main()
