"""One sweep: following it, steering it, and reading its results."""

from __future__ import annotations

import time
from collections.abc import Generator, Mapping
from contextlib import closing
from typing import TYPE_CHECKING, Any, cast

from . import selection as selections
from .backend import Backend, Json, Status, has_stopped
from .errors import InputError, WaitTimeoutError
from .progress import Progress
from .reports import Report
from .rows import Rows

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .selection import Names, Selection


class Sweep:
    """A sweep on a server or in a home. It holds no results, so each method gives the present state."""

    def __init__(self, backend: Backend, status: Status) -> None:
        self._backend = backend
        self.id = status["sweep"]
        self.name = status["name"]

    def __repr__(self) -> str:
        return f"<Sweep {self.name!r} ({self.id})>"

    def status(self) -> Status:
        """Its progress and spending."""
        return self._backend.status(self.id)

    def wait(self, timeout: float | None = None, *, progress: bool | None = None) -> Status:
        """Waits until it is over, or is paused, blocked or in review with no trial running.

        If some trials then have no verdict, a warning in the log says what to do. `timeout` is in seconds.
        By default, a progress bar is drawn in a terminal or a notebook, and nowhere else.
        """
        deadline = None if timeout is None else time.monotonic() + timeout
        with Progress(progress) as bar, closing(self._backend.events(self.id, False, deadline)) as events:
            for event in events:
                if event.pop("kind") != "status":
                    continue
                status = cast(Status, event)
                bar.show(status)
                if has_stopped(status):
                    bar.finish(status)
                    return status

        status = self.status()
        if has_stopped(status):
            return status
        raise WaitTimeoutError(
            f"the sweep {self.id} is still running after {timeout} seconds. Call wait() again, or cancel()."
        )

    def events(self, *, from_start: bool = True) -> Generator[Json]:
        """Its rounds, results and changes of status, as `loopyard watch --json` prints them.

        Each has a `kind`: "round", "result" or "status". The iterator ends with the sweep. A failover causes
        no gap and no repeat. With `from_start=False`, it leaves out what has already happened.
        """
        return self._backend.events(self.id, from_start, None)

    def pause(self) -> Status:
        """Checkpoints the running trials, and starts no more."""
        self._backend.pause(self.id)
        return self.status()

    def resume(
        self, *, budget_usd: float | None = None, repeats: int | None = None, priority: int | None = None
    ) -> Status:
        """Continues it. A new budget includes what has been spent. More repeats add trials."""
        self._backend.resume(self.id, budget_usd, repeats, priority)
        return self.status()

    def cancel(self, *, arm: Names | None = None) -> Status:
        """Ends the unfinished trials with no verdict: those of every arm, or only of the arms named."""
        arms = selections.names(arm)
        if arm is not None and not arms:
            raise InputError("`arm` is an empty list. Name an arm, or leave it out to cancel every arm.")
        self._backend.cancel(self.id, arms)
        return self.status()

    def retry(self) -> Status:
        """Runs the trials that have no verdict again."""
        self._backend.retry(self.id)
        return self.status()

    def report(self, *, detect: float | None = None, **selection: Unpack[Selection]) -> Report:
        """What `loopyard report --json` prints. The keywords are that command's flags, such as `by="model"`."""
        selections.check(selection)
        return Report(self._backend.report([self.id], selection, detect))

    def trials(self, *, arm: str | None = None, unfinished: bool = False) -> Rows:
        """The rows of `loopyard export`. `unfinished` adds the trials that have no result yet."""
        return Rows(lambda: self._backend.export(self.id, False, unfinished, arm))

    def rounds(self, *, arm: str | None = None, unfinished: bool = False) -> Rows:
        """The rows of `loopyard export --rounds`. `unfinished` adds the rounds of unfinished trials."""
        return Rows(lambda: self._backend.export(self.id, True, unfinished, arm))

    def transcript(self, trial: str | Mapping[str, Any], *, round: int | None = None) -> list[Json]:
        """A trial's conversations, now or at the end of a round. Give the trial's id, or its row."""
        return self._backend.transcript(_trial_id(trial), round)

    def diff(self, trial: str | Mapping[str, Any], *, round: int | None = None) -> str:
        """What a trial changed, in all or in one round, as a unified diff. Give the trial's id, or its row."""
        return self._backend.diff(_trial_id(trial), round)


def _trial_id(trial: str | Mapping[str, Any]) -> str:
    return trial if isinstance(trial, str) else str(trial["trial"])
