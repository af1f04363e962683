"""Measures each harness's own CPU a turn against a model that answers at once.

Own CPU is the user and system time of the harness's process, without that of the commands that it runs.
The time of a run with one trial is taken off, which leaves out start-up. Loopyard also has a supervisor
in each sandbox, whose time is read by the trial's last command and is added.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from instant_model import InstantModel
from project import write_task

HARNESSES = ["loopyard", "mini-swe-agent", "inspect"]
CONCURRENCY = 16
TARGET_MS = 2.0

SWEEP = """
tasks = ["task"]
repeats = {trials}
concurrency = {concurrency}
providers.instant.base_url = "{url}"
models."instant/model".price = {{ input = 1, output = 1 }}
arms = [{{ loop = "solo", agent = "instant/model" }}]
"""


@dataclass
class Run:
    turns: int
    cpu_seconds: float
    wall_seconds: float
    peak_bytes: int


def command_line(name: str, options: argparse.Namespace, url: str, trials: int, folder: Path) -> list[str]:
    if name == "loopyard":
        write_task(folder, "Run the commands.")
        (folder / "sweep.toml").write_text(SWEEP.format(trials=trials, concurrency=CONCURRENCY, url=url))
        return [options.loopyard, "--home", "home", "run", "sweep.toml"]

    python = options.environments / name / "bin" / "python"
    return [str(python), str(Path(__file__).with_name("peers.py")), name, url, str(trials), str(CONCURRENCY)]


def own_cpu_seconds(pid: int) -> float:
    """Of a process that has ended and has not been collected, after which its children's would be mixed in."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def measure(name: str, options: argparse.Namespace, trials: int) -> Run:
    usual = f"printf '%{options.output_bytes}s' ." if options.output_bytes else "true"
    commands = [usual] * (options.turns - 1) + ["cat /proc/1/schedstat"]
    # mini-swe-agent ends a trial by a command, and the others by a reply with none.
    ending = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT" if name == "mini-swe-agent" else None

    with InstantModel(commands, ending) as model, tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        command = command_line(name, options, model.url, trials, folder)

        started = time.monotonic()
        with (folder / "log").open("w") as log:
            process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        wall, cpu = time.monotonic() - started, own_cpu_seconds(process.pid)
        _, status, usage = os.wait4(process.pid, 0)
        model.shutdown()

        if status != 0 or model.turns != trials * (options.turns + 1):
            sys.exit(f"{name} took {model.turns} turns, and did not finish:\n{(folder / 'log').read_text()}")

    if name == "loopyard":
        cpu += sum(int(output.split()[0]) for output in model.last_outputs) / 1e9
    return Run(model.turns, cpu, wall, usage.ru_maxrss * 1024)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("loopyard", help=argparse.SUPPRESS)
    parser.add_argument("environments", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--turns", type=int, default=20, help="commands in each trial")
    parser.add_argument("--output-bytes", type=int, default=0, help="what each command prints")
    parser.add_argument("--only", choices=HARNESSES, action="append")
    options = parser.parse_args()
    if options.trials < 2 or options.turns < 1:
        parser.error("it takes two trials and one turn")

    print(
        f"{options.trials} trials of {options.turns} commands, {CONCURRENCY} at once, on {os.cpu_count()} cores"
    )
    print(f"{'Harness':<16}{'Own CPU a turn':>16}{'Turns a second':>16}{'Peak memory':>14}")

    milliseconds = {}
    for name in options.only or HARNESSES:
        one, many = measure(name, options, 1), measure(name, options, options.trials)
        milliseconds[name] = 1000 * (many.cpu_seconds - one.cpu_seconds) / (many.turns - one.turns)
        speed, memory = many.turns / many.wall_seconds, many.peak_bytes / 1e6
        print(f"{name:<16}{milliseconds[name]:>13.2f} ms{speed:>16.0f}{memory:>11.0f} MB", flush=True)

    if milliseconds.get("loopyard", 0) >= TARGET_MS:
        sys.exit(f"Loopyard is over its target of {TARGET_MS} ms.")


if __name__ == "__main__":
    main()
