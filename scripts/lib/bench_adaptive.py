"""Rehearses adaptive sweeps on complete results, and fails if the rule misses a target.

The peer is the same rule with no history.
"""

import argparse
import csv
import json
import random
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

RUNS = "200"
TOP = 3
OTHER_TOPS = [1, 5, 10]

LEAST_RIGHT = 0.95
LEAST_COVERAGE = 0.93

# The most that a search with a true history may take, as shares of the whole sweep.
TRIALS = 0.17
TRIALS_IF_WINNERS_STOP = 0.12
DOLLARS_IF_WINNERS_STOP = 0.20

Row = dict[str, str]
Rehearsal = dict[str, Any]


def read(path: Path) -> list[Row]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def is_success(row: Row) -> bool:
    return row["success"].lower() in ("1", "true")


def by_rate(rows: list[Row], column: str) -> list[str]:
    """The arms or the tasks, from the lowest success rate to the highest."""
    successes = defaultdict(list)
    for row in rows:
        successes[row[column]].append(is_success(row))
    return sorted(successes, key=lambda name: (statistics.mean(successes[name]), name))


def wrong_histories(rows: list[Row]) -> dict[str, list[Row]]:
    tasks = by_rate(rows, "task")

    def with_tasks(others: Iterable[str]) -> list[Row]:
        renamed = dict(zip(tasks, others, strict=True))
        return [row | {"task": renamed[row["task"]]} for row in rows]

    return {
        "Shuffled among the tasks": with_tasks(random.Random(1).sample(tasks, len(tasks))),
        "Easiest and hardest tasks exchanged": with_tasks(reversed(tasks)),
        "Successes and failures exchanged": [
            {"arm": row["arm"], "task": row["task"], "success": str(not is_success(row))} for row in rows
        ],
    }


def splits(rows: list[Row]) -> dict[str, tuple[list[Row], list[Row]]]:
    """Ways to race half of the arms, with the other half as their history."""
    arms = by_rate([row for row in rows if row.get("role") != "reference"], "arm")
    weak, strong = arms[: len(arms) // 2], arms[len(arms) // 2 :]
    halves = {
        "like arms": (arms[::2], arms[1::2]),
        "weaker arms": (strong, weak),
        "stronger arms": (weak, strong),
    }

    def of(chosen: list[str]) -> list[Row]:
        return [row for row in rows if row["arm"] in chosen]

    return {name: (of(raced), of(earlier)) for name, (raced, earlier) in halves.items() if len(raced) > TOP}


def percent(share: float | None) -> str:
    return "" if share is None else f"{share:.1%}"


def start_table(title: str, columns: list[str]) -> None:
    print(f"\n{title}\n\n| {' | '.join(columns)} | Right | Trials | Dollars | Intervals that held |")
    print("|---" * len(columns) + "|--:" * 4 + "|")


@dataclass
class Bench:
    loopyard: str
    scratch: Path
    misses: list[str] = field(default_factory=list)

    def write(self, name: str, rows: list[Row]) -> Path:
        path = self.scratch / name
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
        return path

    def rehearse(self, results: Path, *flags: str | Path) -> Rehearsal:
        command: list[str | Path] = [self.loopyard, "rehearse", results, "--json", *flags]
        ran = subprocess.run(command, check=False, capture_output=True, text=True)
        if ran.returncode != 0:
            sys.exit(ran.stderr)
        rehearsal: Rehearsal = json.loads(ran.stdout)
        return rehearsal

    def search(self, results: Path, top: int, *flags: str | Path) -> Rehearsal:
        return self.rehearse(results, "--top", str(top), "--runs", RUNS, *flags)

    def show(self, labels: list[str], found: Rehearsal, trials: float = 1.0, dollars: float = 1.0) -> None:
        """Prints a row of a table, and notes each target that it misses."""
        names = ["accuracy", "share_of_trials", "share_of_cost", "interval_coverage"]
        print(f"| {' | '.join(labels + [percent(found[name]) for name in names])} |", flush=True)

        targets = [(LEAST_RIGHT, 1.0), (0.0, trials), (0.0, dollars), (LEAST_COVERAGE, 1.0)]
        for name, (least, most) in zip(names, targets, strict=True):
            if found[name] is not None and not least <= round(found[name], 9) <= most:
                self.misses.append(f"{', '.join(labels)}: {name} is not from {least:.0%} to {most:.0%}")

    def with_history(self, results: Path, history: Path) -> None:
        start_table(
            f"The best {TOP} of {results.name}, with {history.name} as the history", ["History", "Winners"]
        )
        self.show(["None", "run on"], self.search(results, TOP))
        self.show(["None", "stop"], self.search(results, TOP, "--stop-winners"))
        self.show(["As it is", "run on"], self.search(results, TOP, "--history", history), TRIALS)

        stopping = self.search(results, TOP, "--history", history, "--stop-winners")
        self.show(["As it is", "stop"], stopping, TRIALS_IF_WINNERS_STOP, DOLLARS_IF_WINNERS_STOP)
        for name, rows in wrong_histories(read(history)).items():
            wrong = self.write("wrong.csv", rows)
            self.show([name, "stop"], self.search(results, TOP, "--history", wrong, "--stop-winners"))

    def without_history(self, sets: list[Path]) -> None:
        start_table("The best few, with no history", ["Results", "Top"])
        shares = []
        for results in sets:
            usual = self.search(results, TOP)
            shares.append(usual["share_of_trials"])
            self.show([results.name, str(TOP)], usual)
            for top in (top for top in OTHER_TOPS if top < usual["arms"]):
                self.show([results.name, str(top)], self.search(results, top))
        summarise(f"The best {TOP}", shares)

    def in_halves(self, sets: list[Path]) -> None:
        start_table(f"The best {TOP} of half the arms, with the rest as the history", ["Results", "History"])
        for results in sets:
            for name, (raced, earlier) in splits(read(results)).items():
                half, history = self.write("half.csv", raced), self.write("history.csv", earlier)
                self.show([results.name, f"none, in place of {name}"], self.search(half, TOP))
                self.show([results.name, name], self.search(half, TOP, "--history", history))

    def places(self, sets: list[Path]) -> None:
        start_table("Each arm placed among the others", ["Results", "Places in a range"])
        for title, flags in [("A place among ties", []), ("An exact place", ["--exact-place"])]:
            shares = []
            for results in sets:
                found = self.rehearse(results, "--leaderboard", *flags)
                shares.append(found["share_of_trials"])
                self.show([results.name, f"{found['places_in_range']:.1f} of {found['arms']}"], found)
            summarise(title, shares)


def summarise(goal: str, shares: list[float]) -> None:
    median = statistics.median(shares)
    print(
        f"\n{goal} took a median of {median:.1%} of the trials, from {min(shares):.1%} to {max(shares):.1%}.\n"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench-adaptive", description=__doc__)
    parser.add_argument("--loopyard", required=True, help=argparse.SUPPRESS)
    parser.add_argument(
        "--history", nargs=2, type=Path, metavar=("RESULTS", "HISTORY"), help="measure one history"
    )
    parser.add_argument(
        "sets", nargs="*", type=Path, metavar="RESULTS", help="check the rule on each of these"
    )
    options = parser.parse_args()
    if not options.history and not options.sets:
        parser.error("name some results")

    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options.loopyard, Path(scratch))
        if options.history:
            bench.with_history(*options.history)
        if options.sets:
            bench.without_history(options.sets)
            bench.in_halves(options.sets)
            bench.places(options.sets)
    if bench.misses:
        sys.exit("\n".join(["Missed:", *bench.misses]))


if __name__ == "__main__":
    main()
