"""Measures the time and memory of a report on made-up results of 100 arms, at two sizes.

The peer is pandas, which only reads the file and takes each arm's mean rate and cost: no interval, pair or rank.
"""

import csv
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ARMS = 100
SIZES = [100_000, 1_000_000]
RUNS = 3

TARGET_SECONDS = 5.0
TARGET_MB = 500.0
# Ten times the trials may cost this many times as much: ten, and some noise.
TARGET_GROWTH = 12.0

PANDAS = """
import sys, pandas
by_task = pandas.read_csv(sys.argv[1]).groupby(["arm", "task"])[["success", "cost_usd"]].mean()
print(by_task.groupby("arm").mean())
"""

# It reads in pieces, since the whole file would take 4 GB.
PANDAS_EXPORTED = """
import sys, pandas
pieces = pandas.read_json(sys.argv[1], lines=True, chunksize=50_000)
rows = pandas.concat(piece[["arm", "task", "success", "cost_usd"]] for piece in pieces)
print(rows.groupby(["arm", "task"]).mean().groupby("arm").mean())
"""


@dataclass(order=True)
class Cost:
    seconds: float
    megabytes: float


def results(trials: int, repeats: int) -> Iterator[dict[str, object]]:
    chance = random.Random(1)
    for task in range(trials // ARMS // repeats):
        ease = chance.random()
        for arm in range(ARMS):
            for repeat in range(repeats):
                yield {
                    "arm": f"lab/model-{arm}",
                    "task": f"project__issue-{task}",
                    "repeat": repeat,
                    "success": chance.random() < ease * (0.3 + 0.7 * arm / ARMS),
                    "stop": "finished",
                    "cost_usd": round(chance.expovariate(20 / (arm + 1)), 4),
                    "turns": chance.randrange(5, 200),
                }


def write(path: Path, rows: Iterator[dict[str, object]]) -> str:
    with path.open("w") as file:
        if path.suffix == ".jsonl":
            file.writelines(json.dumps(row) + "\n" for row in rows)
        else:
            first = next(rows)
            writer = csv.DictWriter(file, first)
            writer.writeheader()
            writer.writerow(first)
            writer.writerows(rows)
    return str(path)


def measure(command: list[str], runs: int = RUNS) -> Cost:
    """The median of some runs, by time."""

    def once() -> Cost:
        start = time.monotonic()
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        if status != 0:
            sys.exit(f"{command} failed")
        return Cost(time.monotonic() - start, usage.ru_maxrss / 1024)

    return sorted(once() for _ in range(runs))[runs // 2]


def costs(loopyard: str, trials: int, folder: Path) -> dict[str, Cost]:
    once = write(folder / "once.csv", results(trials, 1))
    repeated = write(folder / "repeated.jsonl", results(trials, 5))
    home = ["--home", str(folder / "home")]
    subprocess.run([loopyard, *home, "import", once], check=True, capture_output=True)
    exported = folder / "exported.jsonl"
    with exported.open("w") as file:
        subprocess.run([loopyard, *home, "export", "once"], check=True, stdout=file)

    return {
        "A CSV file, one repeat": measure([loopyard, "report", once]),
        "The same, as HTML": measure([loopyard, "report", once, "--format", "html"]),
        "JSON Lines, five repeats": measure([loopyard, "report", repeated]),
        "The CSV as a stored sweep": measure([loopyard, *home, "report", "once"]),
        "That sweep, as `export` writes it": measure([loopyard, "report", str(exported)]),
        "pandas, on the CSV": measure([sys.executable, "-c", PANDAS, once]),
        "pandas, on the export": measure([sys.executable, "-c", PANDAS_EXPORTED, str(exported)], runs=1),
    }


def main(loopyard: str) -> None:
    found = []
    for trials in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            found.append(costs(loopyard, trials, Path(folder)))

    print("| Report on | 100,000 trials | 1,000,000 trials |\n|---|--:|--:|")
    misses = []
    for name, small in found[0].items():
        large = found[1][name]
        print(f"| {name} |", *(f"{it.seconds:.2f} s, {it.megabytes:.0f} MB |" for it in (small, large)))

        growth = max(large.seconds / small.seconds, large.megabytes / small.megabytes)
        is_met = large.seconds < TARGET_SECONDS and large.megabytes < TARGET_MB and growth <= TARGET_GROWTH
        if not name.startswith("pandas") and not is_met:
            misses.append(name)
    if misses:
        sys.exit(
            f"Over {TARGET_SECONDS} s, {TARGET_MB} MB or {TARGET_GROWTH} times the cost: {'; '.join(misses)}"
        )


if __name__ == "__main__":
    main(sys.argv[1])
