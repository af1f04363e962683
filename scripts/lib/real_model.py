"""Compares the tokens that Loopyard records with those that llama.cpp counts for itself.

Usage: real_model.py LOOPYARD WEIGHTS
"""

import json
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from project import free_port, write_task

APIS = ["openai", "openai-responses", "anthropic"]
CONTEXT_TOKENS = 2048
START_SECONDS = 120

SWEEP = """
name = "real"
tasks = ["task"]
keep_unsound = true
repeats = 2
concurrency = 1
limits.turns = 3
providers.llama = {{ api = "{api}", base_url = "{url}/v1" }}
models."llama/smol" = {{ max_output_tokens = 48, params.temperature = 0, price = {{ input = 1, output = 1 }} }}
arms = [{{ loop = "solo", agent = "llama/smol", prompts.agent = "prompt.md" }}]
"""


@dataclass
class Tokens:
    calls: int
    uncached: int
    cached: int
    output: int


@contextmanager
def llama_server(weights: str, log: Path) -> Iterator[str]:
    port = free_port()
    template = Path(__file__).with_name("chat_template.jinja")
    command = [
        *("llama-server", "--model", weights, "--alias", "smol", "--chat-template-file", str(template)),
        *("--host", "127.0.0.1", "--port", str(port), "--offline", "--no-ui", "--metrics"),
        *("--ctx-size", str(CONTEXT_TOKENS), "--parallel", "1"),
    ]
    with log.open("w") as out, subprocess.Popen(command, stdout=out, stderr=out) as server:
        try:
            wait_for(f"http://127.0.0.1:{port}/health", server, log)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def fetch(url: str) -> str:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(url, timeout=10) as answer:
        return str(answer.read().decode())


def wait_for(url: str, server: subprocess.Popen[bytes], log: Path) -> None:
    deadline = time.monotonic() + START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        try:
            fetch(url)
            return
        except OSError:
            time.sleep(0.2)
    sys.exit(f"llama-server did not start:\n{log.read_text()}")


def servers_count(url: str, log: Path) -> Tokens:
    """From the server's metrics and log, neither of which passes through the APIs under test."""
    metrics = dict(re.findall(r"^llamacpp:(\w+) (\S+)$", fetch(f"{url}/metrics"), re.MULTILINE))
    evaluated, output = int(metrics["prompt_tokens_total"]), int(metrics["tokens_predicted_total"])

    # After a call, the context holds its prompt and all of its output but the last token.
    contexts = [int(size) for size in re.findall(r"stop processing: n_tokens = (\d+)", log.read_text())]
    prompts = sum(contexts) - output + len(contexts)
    return Tokens(calls=len(contexts), uncached=evaluated, cached=prompts - evaluated, output=output)


def loopyards_count(rows: list[Any]) -> Tokens:
    used = [row["models"]["agent"] for row in rows]
    return Tokens(
        calls=sum(agent["turns"] for agent in used),
        uncached=sum(agent["tokens"]["input"] for agent in used),
        cached=sum(agent["tokens"]["cache_read"] for agent in used),
        output=sum(agent["tokens"]["output"] for agent in used),
    )


def check(loopyard: str, weights: str, api: str, folder: Path) -> list[str]:
    """Prints both counts, and returns what is wrong."""

    def run(*arguments: str) -> str:
        command = [loopyard, "--home", "home", *arguments]
        return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout

    def sweep(instruction: str) -> list[Any]:
        write_task(folder, instruction)
        run("run", "sweep.toml")
        return [json.loads(line) for line in run("export", "real").splitlines()]

    with llama_server(weights, folder / "log") as url:
        (folder / "prompt.md").write_text("Use the tools.")
        (folder / "sweep.toml").write_text(SWEEP.format(api=api, url=url))

        ours = loopyards_count(sweep("Show me answer.txt"))
        theirs = servers_count(url, folder / "log")
        with_result = json.loads(run("trials", "real", "--grep", "The answer is 42", "--json"))
        overflowed = sweep("word " * CONTEXT_TOKENS)

    for whose, tokens in [("Loopyard", ours), ("llama.cpp", theirs)]:
        print(f"{api:<18}{whose:<11}" + "".join(f"{count:>10}" for count in astuple(tokens)))

    findings = {
        "the counts differ": ours != theirs,
        "nothing was read from the cache": ours.cached == 0,
        "no tool call was made and answered": not with_result,
        "an overflow was not recognised": any(row["stop"] != "context" for row in overflowed),
    }
    return [f"{api}: {finding}" for finding, applies in findings.items() if applies]


def main() -> None:
    loopyard, weights = sys.argv[1:]
    print(f"{'API':<18}{'Counted by':<11}{'Calls':>10}{'Uncached':>10}{'Cached':>10}{'Output':>10}")

    problems = []
    for api in APIS:
        with tempfile.TemporaryDirectory() as folder:
            problems += check(loopyard, weights, api, Path(folder))

    if problems:
        sys.exit("\n".join(problems))
    print("On all three APIs the counts are equal, tools are called, and an overflow is recognised.")


if __name__ == "__main__":
    main()
