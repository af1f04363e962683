"""Measures the time and memory that it takes to get made-up results of 100 arms into a DataFrame.

Loopyard's client asks a real server for them. The peer is pandas, which reads a file that has already been
exported. Each time is that of a whole process, with its imports.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench_report import measure, results, write

TARGET_TRIALS = 1_000_000
TARGET_SECONDS = 20.0

CLIENT = """
import sys, loopyard
frame = loopyard.connect(sys.argv[1]).sweep("many").trials().to_pandas()
assert len(frame) == int(sys.argv[2]) and frame["models"].iloc[-1]["agent"]["turns"] == frame["turns"].iloc[-1]
"""

# In one piece, pandas would need several times the memory.
PANDAS = """
import sys, pandas
frame = pandas.concat(pandas.read_json(sys.argv[1], lines=True, chunksize=20_000))
assert len(frame) == int(sys.argv[2])
"""


def rows(trials: int) -> Iterator[dict[str, object]]:
    """As in a real sweep, each row has its own `models`, which is the slowest kind of field to read."""
    for number, row in enumerate(results(trials, 5)):
        tokens = {"input": 1000 + number, "cache_read": 0, "cache_write": 0, "output": number % 9000}
        agent = {"model": row["arm"], "turns": row["turns"], "tokens": tokens, "cost_usd": row["cost_usd"]}
        yield row | {"models": {"agent": agent}}


@contextmanager
def serving(command: list[str]) -> Iterator[tuple[str, int]]:
    """The address and the process id of a server."""
    with subprocess.Popen(
        [*command, "serve", "--listen", "127.0.0.1:0"], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            said = next(line for line in server.stderr or [] if "listening on " in line)
            yield said.split("listening on ")[1].strip(), server.pid
        finally:
            server.terminate()


def peak_megabytes(process: int) -> float:
    status = Path(f"/proc/{process}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def main(loopyard: str, trials: int, folder: Path) -> None:
    command = [loopyard, "--home", str(folder / "home")]
    subprocess.run(
        [*command, "import", write(folder / "many.jsonl", rows(trials))], check=True, stdout=sys.stderr
    )
    exported = folder / "exported.jsonl"
    with exported.open("w") as file:
        subprocess.run([*command, "export", "many"], check=True, stdout=file)

    with serving(command) as (address, server):
        ours = measure([sys.executable, "-c", CLIENT, address, str(trials)])
        servers_peak = peak_megabytes(server)
    peer = measure([sys.executable, "-c", PANDAS, str(exported), str(trials)])

    print(f"| {trials:,} rows, {exported.stat().st_size / 2**20:,.0f} MB of JSON | Time | Peak memory |")
    print("|---|--:|--:|")
    print(
        f"| `trials().to_pandas()`, from a server | {ours.seconds:.1f} s "
        f"| {ours.megabytes:,.0f} MB, and {servers_peak:,.0f} MB in the server |"
    )
    print(f"| `pandas.read_json`, from the exported file | {peer.seconds:.1f} s | {peer.megabytes:,.0f} MB |")
    if trials >= TARGET_TRIALS and ours.seconds / trials >= TARGET_SECONDS / TARGET_TRIALS:
        sys.exit(f"Over {TARGET_SECONDS} s for a million rows")


if __name__ == "__main__":
    if int(sys.argv[2]) <= 0 or int(sys.argv[2]) % 500:
        sys.exit("Give a multiple of 500 trials: there are 100 arms, and five repeats.")
    for name in [name for name in os.environ if name.startswith("LOOPYARD_")]:
        del os.environ[name]
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], int(sys.argv[2]), Path(scratch))
