"""Runs four workers against a provider that enforces a limit, which is set, stated in headers, or only shown by refusals."""

import json
import random
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from instant_model import USAGE, Handler, InstantModel
from project import free_port, write_task

WORKERS = 4
SLOTS = 12
TURNS = 20

# The first seconds are left out, since the trials are still starting. Two minutes hold any minute's window.
WARM_UP_SECONDS = 10
SECONDS = 120

# A reply takes a time from this range, in seconds.
LATENCY = (0.1, 0.9)

# For each way of knowing a limit: the least share of it to use, and the most calls to be refused.
TARGETS = {"set": (0.95, 0.01), "headers": (0.9, 0.02), "refusals": (0.8, 0.05)}


@dataclass
class Case:
    key: str
    limit: int
    known_from: str


CASES = [
    Case("requests_per_minute", 1200, "set"),
    Case("tokens_per_minute", 1_500_000, "set"),
    Case("concurrent_calls", 12, "set"),
    Case("requests_per_minute", 1200, "headers"),
    Case("tokens_per_minute", 1_500_000, "headers"),
    Case("requests_per_minute", 1200, "refusals"),
    Case("concurrent_calls", 12, "refusals"),
]


@dataclass
class Call:
    start: float
    seconds: float
    is_refused: bool


class LimitedModel(InstantModel):
    """It refuses a call that would pass the limit in any minute, or six times its rate in any second."""

    def __init__(self, case: Case) -> None:
        super().__init__(["true"] * (TURNS - 1))
        self.RequestHandlerClass = LimitedHandler
        self.case = case
        self.calls: list[Call] = []
        self.weight = USAGE["total_tokens"] if case.key == "tokens_per_minute" else 1

    def admit(self) -> Call:
        with self.lock:
            now = time.monotonic()
            taken = [call for call in self.calls if not call.is_refused and call.start > now - 60]
            if self.case.key == "concurrent_calls":
                is_full = sum(call.start + call.seconds > now for call in taken) >= self.case.limit
            else:
                in_a_second = sum(call.start > now - 1 for call in taken)
                is_full = (max(len(taken), 10 * in_a_second) + 1) * self.weight > self.case.limit

            self.calls.append(Call(now, random.uniform(*LATENCY), is_full))
            return self.calls[-1]

    def use(self) -> float:
        start = self.calls[0].start + WARM_UP_SECONDS
        taken = [call for call in self.calls if not call.is_refused and 0 <= call.start - start < SECONDS]
        if self.case.key == "concurrent_calls":
            return sum(call.seconds for call in taken) / SECONDS / self.case.limit
        return len(taken) * self.weight * 60 / SECONDS / self.case.limit

    def handle_error(self, request: object, client_address: object) -> None:
        """The workers are stopped in the middle of their calls."""


class LimitedHandler(Handler):
    server: LimitedModel

    def end_headers(self) -> None:
        case = self.server.case
        if case.known_from == "headers":
            self.send_header(f"x-ratelimit-limit-{case.key.removesuffix('_per_minute')}", str(case.limit))
        super().end_headers()

    def do_POST(self) -> None:
        call = self.server.admit()
        if not call.is_refused:
            time.sleep(call.seconds)
            return super().do_POST()

        self.rfile.read(int(self.headers["content-length"]))
        self.send("application/json", json.dumps({"error": {"message": "Rate limit reached"}}), 429)


def measure(loopyard: str, case: Case, folder: Path, stack: ExitStack) -> tuple[float, float]:
    """The share of the limit that was used, and the share of all the requests that were refused."""
    model, address = LimitedModel(case), f"127.0.0.1:{free_port()}"
    stack.callback(model.shutdown)
    write_task(folder, "Do nothing.")
    limit = f"{case.key} = {case.limit}" if case.known_from == "set" else ""
    (folder / "providers.toml").write_text(f'[providers.lab]\nbase_url = "{model.url}"\n{limit}\n')
    (folder / "sweep.toml").write_text('tasks = ["task"]\nkeep_unsound = true\nrepeats = 10000\n')

    def start(home: str, line: str) -> subprocess.Popen[bytes]:
        command = [loopyard, "--home", home, *line.split()]
        quiet = subprocess.DEVNULL
        process = stack.enter_context(subprocess.Popen(command, cwd=folder, stdout=quiet, stderr=quiet))
        stack.callback(process.terminate)
        return process

    start("server", f"serve --listen {address} --providers providers.toml")
    for worker in range(WORKERS):
        start(f"worker{worker}", f"worker --server {address} --slots {SLOTS} --sandbox local")
    time.sleep(1)
    if start("user", f"run sweep.toml --model lab/limited --detach --server {address}").wait() != 0:
        sys.exit("The sweep was not accepted.")

    time.sleep(WARM_UP_SECONDS + SECONDS + 5)
    return model.use(), sum(call.is_refused for call in model.calls) / len(model.calls)


def main(loopyard: str, ways: list[str]) -> None:
    print("| The provider's limit | Known from | Used | Refused |\n|---|---|--:|--:|")
    misses = []
    for case in (case for case in CASES if case.known_from in (ways or TARGETS)):
        with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
            use, refused = measure(loopyard, case, Path(folder), stack)

        print(f"| `{case.key} = {case.limit}` | {case.known_from} | {use:.1%} | {refused:.2%} |", flush=True)
        least_use, most_refused = TARGETS[case.known_from]
        if use < least_use or refused >= most_refused:
            misses.append(f"{case.key}, from {case.known_from}")
    if misses:
        sys.exit(f"These missed their targets: {'; '.join(misses)}")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
