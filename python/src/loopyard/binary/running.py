"""Sees a command that runs trials to its end: `run`, `resume` or `retry`."""

from __future__ import annotations

import json
import re
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import closing

from ..progress import Progress
from .command import SUCCESSES, Commands, failure

# The binary prints its report only at the end, so the bar learns the sweep's id from this line.
STARTED = re.compile(r"(?:Submitted|Resuming) .* \(([0-9a-f]{12})\), with ")

# Lines that the bar stands in for.
PROGRESS = re.compile(r"\d+/\d+ trials|Running up to |Submitted ")

# From these lines on, the binary's advice names its own commands. An exception or the bar gives it instead.
CLOSING = ("error: ", "No verdict for ")

STOPPING = "Stopping."

# How long a Ctrl-C that also reached the binary takes to show, in seconds.
SIGNAL_SECONDS = 1.0

# How long to wait before looking again at a sweep that is not yet running, in seconds.
LOOK_SECONDS = 0.2


def run_trials(commands: Commands, words: Sequence[str], sweep: str | None, bar: Progress) -> str:
    """Returns the sweep's id. `sweep` is that id, if the sweep already exists."""
    with tempfile.TemporaryFile() as stdout:
        with commands.start([*words, "--json"], stdout, subprocess.PIPE) as process:
            listener = _Listener(process, sweep, bar)
            try:
                listener.start()
                _show_progress(commands, process, listener, bar)
            except BaseException:
                _interrupt(process, listener)
                raise
            finally:
                process.wait()
                listener.join()

        stdout.seek(0)
        report = stdout.read()
    if process.returncode not in SUCCESSES or not report:
        raise failure(process.returncode, "".join(listener.lines))
    return str(json.loads(report)["sweep"])


class _Listener(threading.Thread):
    """Reads the command's standard error, and passes its notes on to the log."""

    def __init__(self, process: subprocess.Popen[bytes], sweep: str | None, bar: Progress) -> None:
        super().__init__(daemon=True)
        self._stderr = process.stderr
        self._bar = bar
        self.sweep = sweep
        self.lines: list[str] = []
        self.is_stopping = threading.Event()

    def run(self) -> None:
        is_closing = False
        for raw in self._stderr or []:
            line = raw.decode(errors="replace")
            self.lines.append(line)
            if started := STARTED.match(line):
                self.sweep = started[1]
            if line.startswith(STOPPING):
                self.is_stopping.set()

            is_closing = is_closing or line.startswith(CLOSING)
            if line.strip() and not is_closing and not PROGRESS.match(line):
                self._bar.warn(line.rstrip())


def _show_progress(
    commands: Commands, process: subprocess.Popen[bytes], listener: _Listener, bar: Progress
) -> None:
    """`watch` ends whenever nothing runs the sweep, which is also so just before the command begins to."""
    while process.poll() is None:
        if listener.sweep is not None and bar.is_drawn:
            with closing(commands.lines("watch", "--json", listener.sweep)) as lines:
                for event in map(json.loads, lines):
                    if event["kind"] == "status":
                        bar.show(event)
                    if process.poll() is not None:
                        return
        time.sleep(LOOK_SECONDS)


def _interrupt(process: subprocess.Popen[bytes], listener: _Listener) -> None:
    """Has the trials checkpointed. A second signal would end the binary at once, so it gets only one."""
    if not listener.is_stopping.wait(SIGNAL_SECONDS):
        process.send_signal(signal.SIGINT)
