"""Prints 1 if a LoopsBench task's tests exited with 0 and all of them ran, and otherwise 0."""

from __future__ import annotations

import json
import re
import sys
from pathlib import Path

OUTCOME = re.compile(r"\b(\d+)\s+(?:x?passed|x?failed|errors?|skipped)\b", re.IGNORECASE)
COLLECTION = re.compile(r"\bcollected\s+(\d+)\s+items?\b", re.IGNORECASE)


def count_run(output: str) -> int:
    """How many tests pytest's last summary counts."""
    banners = [line for line in map(str.strip, output.splitlines()) if line[:1] == line[-1:] == "="]
    summaries = [counts for counts in map(OUTCOME.findall, banners) if counts]
    return sum(map(int, summaries[-1])) if summaries else 0


def have_all_run(log: str, count: int, units: list[str]) -> bool:
    parts = re.split(r"(?m)^\[test\]\s+Testing:\s*(\S+)\s*$", log)
    names, outputs = (parts[1::2], parts[2::2]) if len(parts) > 1 else (["__task__"], [log])

    seen, collected, run = [], 0, 0
    for index, output in enumerate(outputs):
        collections = COLLECTION.findall(output)
        if collections or count_run(output):
            seen.append(names[index])
            collected += int(collections[-1]) if collections else count_run(output)
            run += count_run(output)
    return collected == run == count and units in ([], seen)


def main() -> None:
    status, log_path, expected_path = sys.argv[1:]
    log = Path(log_path).read_text(errors="replace")
    expected = json.loads(Path(expected_path).read_text())

    if expected["result_protocol"] == "source_run_tests_task_level":
        is_whole = True
    elif expected["result_protocol"] == "task_runner_pytest":
        is_whole = COLLECTION.findall(log)[:1] == ["1"] and count_run(log) == 1
    else:
        is_whole = have_all_run(log, expected["expected_test_count"], expected["expected_unit_ids"] or [])
    print(int(status == "0" and is_whole))


main()
