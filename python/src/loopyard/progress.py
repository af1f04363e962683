"""Shows a sweep's progress as a bar, and its notices in the log."""

from __future__ import annotations

import logging
import sys
from typing import TYPE_CHECKING, NoReturn

from .backend import Status

if TYPE_CHECKING:
    from tqdm import tqdm
    from typing_extensions import Self

log = logging.getLogger("loopyard")

BAR_FORMAT = "{desc} |{bar:16}| {n_fmt}/{total_fmt} trials{postfix} [{elapsed}<{remaining}]"

NEXT_STEPS = {
    "finished": "Each row's `stop_detail` says why. retry() runs them again.",
    "cancelled": "The sweep was cancelled. retry() runs them after all.",
    "paused": "The sweep is paused. resume() goes on, and resume(budget_usd=N) raises its budget.",
    "blocked": "A provider is failing. Fix it, and call resume().",
    "interrupted": "Nothing is running the sweep. resume() goes on.",
    "review": "Their edits wait for a person. `loopyard review` lists them.",
}


def printable(text: str) -> str:
    """Text from a user, a task or a provider, with nothing that a terminal would obey."""
    return "".join(it if it.isprintable() or it == "\n" else "\ufffd" for it in text)


class Progress:
    """The bar is plain text, since a widget would need a package that many notebooks lack."""

    def __init__(self, wanted: bool | None) -> None:
        is_notebook = "ipykernel" in sys.modules
        # A notebook paints standard error red.
        self._stream = sys.stdout if is_notebook else sys.stderr
        self.is_drawn = (is_notebook or self._stream.isatty()) if wanted is None else wanted
        self._bar: tqdm[NoReturn] | None = None
        self._notices: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def warn(self, notice: str) -> None:
        """Logs a notice, unless it has been logged before."""
        if notice in self._notices:
            return
        self._notices.add(notice)
        if self._bar is not None:
            self._bar.clear()
        log.warning("%s", printable(notice))

    def show(self, status: Status) -> None:
        for notice in status["notices"]:
            self.warn(notice)
        if not self.is_drawn:
            return

        done = status["graded"] + status["ungraded"] + status["dropped"]
        if self._bar is None:
            from tqdm import tqdm

            name = printable(status["name"])
            self._bar = tqdm(
                desc=name,
                total=status["trials"],
                initial=done,
                file=self._stream,
                bar_format=BAR_FORMAT,
                miniters=0,
                smoothing=0,
            )
        self._bar.total = status["trials"]
        self._bar.set_postfix_str(_details(status), refresh=False)
        self._bar.update(done - self._bar.n)

    def finish(self, status: Status) -> None:
        """Says what to do about the trials that have no verdict, once a sweep has stopped."""
        lacking = status["trials"] - status["graded"] - status["dropped"]
        if lacking > 0:
            next_step = NEXT_STEPS.get(status["phase"], "")
            self.warn(f"No verdict for {lacking} of {status['trials']} trials. {next_step}")


def _details(status: Status) -> str:
    counts = {"running": status["running"], "ungraded": status["ungraded"], "dropped": status["dropped"]}
    parts = [f"{count} {name}" for name, count in counts.items() if count]

    at_least = "at least " if status["unpriced_calls"] else ""
    return ", ".join([*parts, f"{at_least}${status['billed_usd']:.2f} spent"])
