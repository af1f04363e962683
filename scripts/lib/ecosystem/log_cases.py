"""Makes cases from logs, and compares Loopyard's reading of them with another harness's."""

import contextlib
import io
import json
import os
import random
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

from workbench import ROOT, require, run

START, END = "+ : '>>>>> Start Test Output'", "+ : '>>>>> End Test Output'"
CASES_A_PARSER = 300

# How Loopyard stores each status.
STORED = {"PASSED": "passed", "FAILED": "failed", "ERROR": "error"}

Statuses = dict[str, str]


@dataclass
class Case:
    rule: str
    parser: str
    log: str
    fail_to_pass: list[str]
    pass_to_pass: list[str]
    fail_only: bool = False
    instance_id: str = ""
    version: str = ""


def reading(parse: Callable[[str], Statuses], log: str) -> Statuses:
    """A parser that crashes on a log has read nothing."""
    with contextlib.suppress(Exception), contextlib.redirect_stdout(io.StringIO()):
        return parse(log)
    return {}


def varied(log: str, strays: list[str], chance: random.Random) -> str:
    """A log, most often with lines dropped, repeated, indented or taken from other logs."""
    lines = log.split("\n")
    if chance.random() < 0.7:
        lines = [line for line in lines if chance.random() > min(0.15, 4 / len(lines))] or [""]
        for _ in range(chance.randrange(4)):
            line = chance.choice(["", "", "", "  "]) + chance.choice(chance.choice([lines, strays]))
            lines.insert(chance.randrange(len(lines)), line)
    return "\n".join(lines)


def cases_for(
    rule: str, parser: str, parse: Callable[[str], Statuses], logs: list[str], chance: random.Random
) -> list[Case]:
    """Cases from the logs in which a parser finds tests. Their ids come from its reading, as a data set's do."""
    readable = [(log, ids) for log in logs if (ids := list(reading(parse, log)))]
    if not readable:
        require(False, f"some log is in the form of {parser}")
    strays = [line for log in logs for line in log.split("\n")]

    cases = []
    for log, ids in chance.choices(readable, k=CASES_A_PARSER):
        picked = chance.choices(ids, k=chance.randint(1, 2))
        split = chance.randint(0, len(picked))
        marked = f"{START}\n{varied(log, strays, chance)}\n{END}\n"
        cases.append(Case(rule, parser, marked, picked[:split], picked[split:]))
    return cases


def compare(harness: str, cases: list[Case], judge: Callable[[Case], tuple[bool, Statuses]]) -> None:
    """Requires the same verdict on every case, and the same status for every test that was read."""
    path = Path("cases.jsonl").resolve()
    path.write_text("".join(json.dumps(asdict(case)) + "\n" for case in cases))
    build = "cargo run --quiet --locked --package=loopyard-formats --example=judge_logs --"
    answers = run(*os.environ.get("JUDGE_LOGS", build).split(), path, cwd=ROOT).split("\n")[:-1]

    differing: dict[str, str] = {}
    verdicts: Counter[tuple[str, bool]] = Counter()
    for case, ours in zip(cases, map(json.loads, answers), strict=True):
        with contextlib.redirect_stdout(io.StringIO()):
            resolved, statuses = judge(case)
        verdicts[case.parser, resolved] += 1
        tests = {id: STORED.get(status, "skipped") for id, status in statuses.items()}
        if ours != {"resolved": resolved, "tests": tests}:
            apart = sorted(set(tests.items()) ^ set(ours["tests"].items()))
            differing[case.parser] = f"theirs {resolved}, ours {ours['resolved']}, apart {apart}"

    parsers = {case.parser for case in cases}
    resolved_count = sum(verdicts[parser, True] for parser in parsers)
    require(
        not differing,
        f"{harness} agrees on {len(cases)} logs under {len(parsers)} parsers, of which {resolved_count} are resolved",
        "\n".join(f"{parser}: {how[:400]}" for parser, how in differing.items()),
    )
    rare = [
        (parser, verdict) for parser in parsers for verdict in (False, True) if verdicts[parser, verdict] < 5
    ]
    require(not rare, "each parser met both verdicts", rare)
