"""What a server and the local binary must both offer, so that a sweep looks the same on either."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypedDict

if TYPE_CHECKING:
    from .selection import Selection
    from .sweep_file import SweepFile

Json = dict[str, Any]

Phase = Literal["running", "paused", "blocked", "interrupted", "review", "finished", "cancelled"]


class Status(TypedDict):
    """A sweep's progress and spending, as `loopyard list --json` prints it."""

    sweep: str
    name: str
    phase: Phase
    notices: list[str]
    trials: int
    graded: int
    successes: int
    ungraded: int
    dropped: int
    running: int
    in_review: int
    preparing: int
    billed_usd: float
    unpriced_calls: int
    charged_usd: float
    budget_usd: float | None
    concurrency: int | None
    priority: int
    labels: dict[str, str]
    started_at: str
    finished_at: str | None


def is_over(status: Status) -> bool:
    return status["phase"] in ("finished", "cancelled")


def has_stopped(status: Status) -> bool:
    """Whether the sweep is over, or has nothing under way and waits for a person or a provider."""
    is_idle = status["running"] + status["preparing"] == 0
    return is_over(status) or (status["phase"] != "running" and is_idle)


class Backend(Protocol):
    """Every `sweep` is a whole id, unless a method says otherwise. Answers have the shape of `--json`."""

    def submit(self, file: SweepFile, budget_usd: float | None, new: bool) -> Status: ...

    def sweeps(self) -> list[Status]: ...

    def status(self, sweep: str) -> Status:
        """Here `sweep` may also be a prefix of an id, or a name."""

    def events(self, sweep: str, from_start: bool, deadline: float | None) -> Generator[Json]:
        """Ends with the sweep, or at the deadline, which is a time of `time.monotonic`."""

    def pause(self, sweep: str) -> None: ...

    def resume(
        self, sweep: str, budget_usd: float | None, repeats: int | None, priority: int | None
    ) -> None: ...

    def cancel(self, sweep: str, arms: Sequence[str]) -> None: ...

    def retry(self, sweep: str) -> None: ...

    def report(self, sweeps: Sequence[str], selection: Selection, detect: float | None) -> Json: ...

    def compare(self, before: str, after: str, selection: Selection) -> Json: ...

    def export(self, sweep: str, rounds: bool, unfinished: bool, arm: str | None) -> Iterator[bytes]:
        """JSON Lines, in chunks of whole lines."""

    def transcript(self, trial: str, round: int | None) -> list[Json]: ...

    def diff(self, trial: str, round: int | None) -> str: ...

    def close(self) -> None: ...
