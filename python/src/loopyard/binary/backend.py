"""Each request of a sweep, as a command of the binary."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import islice
from typing import TYPE_CHECKING, cast

from ..backend import Json, Status
from ..errors import InputError
from ..progress import Progress
from ..selection import Selection, names, timestamp
from .command import Commands, flags
from .running import run_trials

if TYPE_CHECKING:
    from ..sweep_file import SweepFile

CHUNK_LINES = 1000


class BinaryBackend:
    def __init__(
        self,
        home: str | os.PathLike[str] | None,
        providers: str | os.PathLike[str] | None,
        progress: bool | None,
    ) -> None:
        self._commands = Commands(home)
        self._providers = flags(providers=providers and os.path.abspath(providers))
        self._progress = progress
        # Sweeps that have no file on the disk, by id. `resume` and `retry` read the providers from it again.
        self._unsaved: dict[str, SweepFile] = {}

    def __str__(self) -> str:
        return self._commands.home or "the default home"

    def submit(self, file: SweepFile, budget_usd: float | None, new: bool) -> Status:
        with _on_disk(file) as path:
            try:
                status = self._run(["run", path, *flags(budget_usd=budget_usd, new=new)], None)
            except InputError as error:
                raise type(error)(file.explain(str(error), path)) from None

        if file.path is None:
            self._unsaved[status["sweep"]] = file
        return status

    def sweeps(self) -> list[Status]:
        return cast(list[Status], self._commands.json("list"))

    def status(self, sweep: str) -> Status:
        with closing(self.events(sweep, False, None)) as events:
            status = next(event for event in events if event.pop("kind") == "status")
        return cast(Status, status)

    def events(self, sweep: str, from_start: bool, deadline: float | None) -> Generator[Json]:
        words = ["watch", "--json", *flags(from_start=from_start), "--", sweep]
        with closing(self._commands.lines(*words, deadline=deadline)) as lines:
            yield from map(json.loads, lines)

    def pause(self, sweep: str) -> None:
        self._commands.json("pause", sweep)

    def resume(self, sweep: str, budget_usd: float | None, repeats: int | None, priority: int | None) -> None:
        self._restart("resume", sweep, flags(budget_usd=budget_usd, repeats=repeats, priority=priority))

    def cancel(self, sweep: str, arms: Sequence[str]) -> None:
        self._commands.json("cancel", sweep, *flags(arm=list(arms)))

    def retry(self, sweep: str) -> None:
        self._restart("retry", sweep, [])

    def report(self, sweeps: Sequence[str], selection: Selection, detect: float | None) -> Json:
        words = [*_selection_flags(selection), *flags(detect=detect), "--", *sweeps]
        return cast(Json, self._commands.json("report", *words))

    def compare(self, before: str, after: str, selection: Selection) -> Json:
        return cast(Json, self._commands.json("compare", *_selection_flags(selection), "--", before, after))

    def export(self, sweep: str, rounds: bool, unfinished: bool, arm: str | None) -> Iterator[bytes]:
        words = ["export", sweep, *flags(rounds=rounds, all=unfinished, arm=arm)]
        with closing(self._commands.lines(*words)) as lines:
            while chunk := b"".join(islice(lines, CHUNK_LINES)):
                yield chunk

    def transcript(self, trial: str, round: int | None) -> list[Json]:
        return cast(list[Json], self._show(trial, round)["transcript"])

    def diff(self, trial: str, round: int | None) -> str:
        return cast(str, self._show(trial, round)["diff"])

    def close(self) -> None:
        """No process outlives its request, so nothing is open."""

    def _show(self, trial: str, round: int | None) -> Json:
        return cast(Json, self._commands.json("show", *flags(round=round), "--", trial))

    def _restart(self, command: str, sweep: str, words: list[str]) -> None:
        with ExitStack() as stack:
            file = self._unsaved.get(sweep)
            path = None if file is None else stack.enter_context(_on_disk(file))
            self._run([command, sweep, *words, *flags(file=path)], sweep)

    def _run(self, words: list[str], sweep: str | None) -> Status:
        with Progress(self._progress) as bar:
            status = self.status(run_trials(self._commands, [*words, *self._providers], sweep, bar))
            bar.show(status)
            bar.finish(status)
        return status


@contextmanager
def _on_disk(file: SweepFile) -> Iterator[str]:
    """The sweep's path. A dictionary is written to its folder for a while, since its paths start there."""
    if file.path is not None:
        yield str(file.folder / file.path.name)
        return

    if not os.access(file.folder, os.W_OK):
        raise InputError(f"cannot write the sweep in {file.folder}. Give a `folder` that you can write to.")
    with tempfile.NamedTemporaryFile(dir=file.folder, prefix=".sweep-", suffix=".toml") as copy:
        copy.write(file.text.encode())
        copy.flush()
        yield copy.name


def _selection_flags(selection: Selection) -> list[str]:
    values: dict[str, object] = {}
    for key, value in cast(Json, selection).items():
        if value is None:
            continue
        if key == "label":
            values[key] = [f"{name}={text}" for name, text in value.items()]
        elif key in ("since", "until"):
            values[key] = timestamp(value)
        else:
            values[key] = names(value) if isinstance(value, Sequence) else value
    return flags(**values)
