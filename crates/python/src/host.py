"""Runs a loop's file in its sandbox, and passes each of its steps to the worker.

Usage: host.py FILE. The file facts.json, beside this one, tells of the trial.
"""

import faulthandler
import http.client
import importlib.util
import json
import os
import random
import signal
import sys
import threading
import traceback
from typing import Any

from loopyard import AgentStopped, Trial

DEPENDENCIES = "/agent"


class Worker:
    """The way to the worker, which is the only one out of the sandbox."""

    def __init__(self, facts: dict[str, Any], file: str) -> None:
        self.facts = facts
        self.file = file
        self.watch_for_hang()

    def watch_for_hang(self) -> None:
        """Prints where the loop is, shortly before the worker gives up on it."""
        signal.alarm(max(1, self.facts["patience_seconds"] - 2))

    def place(self) -> str:
        """The innermost line of the loop's file that is being run."""
        lines = (line for frame, line in traceback.walk_stack(None) if frame.f_code.co_filename == self.file)
        return f"line {line}" if (line := next(lines, None)) else "its end"

    def send(self, name: str, **arguments: Any) -> Any:
        if threading.current_thread() is not threading.main_thread():
            raise RuntimeError("only the main thread may take a step. Use trial.work_in_parallel")
        body = json.dumps({"place": self.place(), "call": {"name": name, **arguments}}, ensure_ascii=False)

        signal.alarm(0)
        connection = http.client.HTTPConnection(self.facts["address"].removeprefix("http://"))
        connection.request("POST", "/", body.encode(errors="replace"), {"authorization": self.facts["key"]})
        answer = json.load(connection.getresponse())
        connection.close()
        self.watch_for_hang()

        if "invalid" in answer:
            raise ValueError(answer["invalid"])
        if "stopped" in answer:
            raise AgentStopped(**answer["stopped"])
        return answer["value"]


def run_file(file: str, trial: Trial) -> object:
    spec = importlib.util.spec_from_file_location("loop", file)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)

    if not callable(getattr(module, "run", None)):
        raise TypeError("the file has no function run(trial)")
    result = module.run(trial)
    if hasattr(result, "send") or hasattr(result, "asend"):
        raise TypeError("run(trial) must be a plain function, with no `async` and no `yield`")
    return result


def describe(error: BaseException, file: str) -> str:
    """An exception's traceback, without the frames of Loopyard's own files."""
    own = os.path.dirname(__file__)
    report = traceback.TracebackException.from_exception(error)
    frames = [
        frame
        for frame in report.stack
        if os.path.dirname(frame.filename) != own and not frame.filename.startswith("<frozen")
    ]
    report.stack = traceback.StackSummary.from_list(frames)
    return "".join(report.format()).replace(file, os.path.basename(file))


def main(file: str) -> None:
    with open(os.path.join(os.path.dirname(__file__), "facts.json"), encoding="utf-8") as source:
        facts = json.load(source)
    sys.path.insert(1, DEPENDENCIES)
    sys.argv = [file]
    random.seed(facts["seed"])
    faulthandler.enable()
    faulthandler.register(signal.SIGALRM)

    worker = Worker(facts, file)
    try:
        result = run_file(file, Trial(facts, worker.send))
    except AgentStopped as stopped:
        worker.send("give_up", stop=stopped.stop, detail=stopped.detail)
    except BaseException as error:  # noqa: BLE001  # The worker is told of every kind.
        summary = f"{type(error).__name__}: {error}"
        worker.send("raise", summary=summary, traceback=describe(error, file))
    else:
        worker.send("return", note=result if isinstance(result, str) else "")


if __name__ == "__main__":
    main(sys.argv[1])
