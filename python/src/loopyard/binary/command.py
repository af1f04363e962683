"""Runs the binary's commands in one home, and turns their failures into exceptions."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Generator, Sequence
from typing import IO, Any

from ..errors import InputError, LoopyardError, NotFoundError
from .finding import find_binary

BAD_INPUT = 2

# Done, and done with some trials that have no verdict.
SUCCESSES = (0, 3)

# The binary exits in the same way for all bad input, so only its words tell that something was not found.
NOT_FOUND_SIGNS = (
    "there is no sweep",
    "has only the trials",
    "has no trial",
    "has no round",
    "matches the filter",
)


def flags(**values: object) -> list[str]:
    """Keywords as flags. A list repeats its flag, and None or False leaves the flag out."""
    words = []
    for name, value in values.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            words.append(flag)
        elif isinstance(value, list):
            words += [f"{flag}={item}" for item in value]
        elif value is not None and value is not False:
            words.append(f"{flag}={value}")
    return words


def failure(status: int, stderr: str) -> LoopyardError:
    """What the binary said from its `error:` on."""
    message = f"\n{stderr}".split("\nerror: ", 1)[-1].strip()
    if status != BAD_INPUT:
        return LoopyardError(message or f"the `loopyard` binary ended with the status {status}")
    is_missing = any(sign in message for sign in NOT_FOUND_SIGNS)
    return NotFoundError(message) if is_missing else InputError(message)


class Commands:
    def __init__(self, home: str | os.PathLike[str] | None) -> None:
        self._binary = find_binary()
        # A later change of directory or of LOOPYARD_HOME must not move the home.
        home = home or os.environ.get("LOOPYARD_HOME")
        self.home = os.path.abspath(home) if home else None

    def start(
        self, words: Sequence[str], stdout: int | IO[bytes], stderr: int | IO[bytes]
    ) -> subprocess.Popen[bytes]:
        overridden = ("LOOPYARD_SERVER", "LOOPYARD_HOME")
        return subprocess.Popen(
            [self._binary, *flags(home=self.home), *words],
            env={name: value for name, value in os.environ.items() if name not in overridden},
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
        )

    def json(self, command: str, *words: str) -> Any:
        return json.loads(b"".join(self.lines(command, "--json", *words)))

    def lines(self, *words: str, deadline: float | None = None) -> Generator[bytes]:
        """A command's output as it comes. The command is ended at the deadline, or when the caller leaves."""
        with tempfile.TemporaryFile() as stderr, self.start(words, subprocess.PIPE, stderr) as process:
            assert process.stdout is not None
            timer = None if deadline is None else threading.Timer(deadline - time.monotonic(), process.kill)
            try:
                if timer is not None:
                    timer.start()
                # A command that is killed may leave half a line.
                yield from (line for line in process.stdout if line.endswith(b"\n"))
                status = process.wait()
            finally:
                process.kill()
                if timer is not None:
                    timer.cancel()

            is_late = deadline is not None and time.monotonic() >= deadline
            if status not in SUCCESSES and not is_late:
                stderr.seek(0)
                raise failure(status, stderr.read().decode(errors="replace"))
