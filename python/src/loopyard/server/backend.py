"""Each request of a sweep, as calls to a server. Every call is safe to repeat after an outage."""

from __future__ import annotations

import json
import os
import time
import uuid
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, cast

from ..backend import Json, Status, is_over
from ..errors import InputError, UnavailableError
from ..progress import log, printable
from ..selection import Selection
from . import messages
from .channel import Channel, Outage

if TYPE_CHECKING:
    from ..sweep_file import SweepFile


class ServerBackend:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def __str__(self) -> str:
        return self._channel.address

    def submit(self, file: SweepFile, budget_usd: float | None, new: bool) -> Status:
        from .archive import pack

        archive = pack(file)
        request = {
            # Every try has the same id, by which any coordinator knows a request that it has accepted.
            "request_id": uuid.uuid4().hex,
            "archive": archive.content,
            "file": archive.sweep_file,
            "budget_usd": budget_usd,
            "resume": not new,
            "user": os.environ.get("USER", ""),
        }
        try:
            answer = self._channel.call("SubmitSweepFile", request)
        except InputError as error:
            raise type(error)(file.explain(str(error), archive.sweep_file)) from None
        except UnavailableError as error:
            raise UnavailableError(f"{error}\nThe sweep may have started. Look for it in sweeps().") from None

        notes = list(answer.notes)
        if answer.resumed:
            notes.append(f"Resuming the unfinished sweep {answer.sweep.id}. new=True starts another.")
        for note in notes:
            log.warning("%s", printable(note))
        return messages.status(answer.sweep)

    def sweeps(self) -> list[Status]:
        return [messages.status(sweep) for sweep in self._channel.call("ListSweeps", {}).sweeps]

    def status(self, sweep: str) -> Status:
        return messages.status(self._channel.call("GetSweep", {"sweep": sweep}).sweep)

    def events(self, sweep: str, from_start: bool, deadline: float | None) -> Generator[Json]:
        cursor = 0 if from_start else None
        last_status = None
        backoff = self._channel.backoff()
        while deadline is None or time.monotonic() < deadline:
            timeout = None if deadline is None else deadline - time.monotonic()
            answers = self._channel.stream("WatchSweep", {"sweep": sweep, "after": cursor}, timeout)
            try:
                with closing(answers):
                    for answer in answers:
                        backoff.reset()
                        cursor = answer.cursor
                        event = messages.event(answer.news)
                        # Each new stream opens with the status, whether or not it has changed.
                        if event is None or event == last_status:
                            continue
                        is_status = event["kind"] == "status"
                        if is_status:
                            last_status = event
                        yield dict(event)
                        if is_status and is_over(cast(Status, event)):
                            return
                raise Outage("the stream ended before the sweep did")
            except Outage as outage:
                if deadline is None or time.monotonic() < deadline:
                    backoff.wait(outage)

    def pause(self, sweep: str) -> None:
        self._channel.call("PauseSweep", {"sweep": sweep})

    def resume(self, sweep: str, budget_usd: float | None, repeats: int | None, priority: int | None) -> None:
        request = {"sweep": sweep, "budget_usd": budget_usd, "repeats": repeats, "priority": priority}
        self._channel.call("ResumeSweep", request)

    def cancel(self, sweep: str, arms: Sequence[str]) -> None:
        self._channel.call("CancelSweep", {"sweep": sweep, "arms": arms})

    def retry(self, sweep: str) -> None:
        self._channel.call("RetrySweep", {"sweep": sweep})

    def report(self, sweeps: Sequence[str], selection: Selection, detect: float | None) -> Json:
        request = {
            "query": messages.query(sweeps, selection),
            "as_json": True,
            "detect": None if detect is None else detect / 100,
        }
        return cast(Json, json.loads(self._channel.call("Aggregate", request).report_json))

    def compare(self, before: str, after: str, selection: Selection) -> Json:
        request = {
            "before": messages.query([before], selection),
            "after": messages.query([after], selection),
            "as_json": True,
        }
        return cast(Json, json.loads(self._channel.call("Compare", request).comparison_json))

    def export(self, sweep: str, rounds: bool, unfinished: bool, arm: str | None) -> Iterator[bytes]:
        request = {"sweep": sweep, "rounds": rounds, "with_unfinished": unfinished, "arm": arm, "from": 0}
        backoff = self._channel.backoff()
        while True:
            try:
                with closing(self._channel.stream("ExportRows", request)) as answers:
                    for answer in answers:
                        backoff.reset()
                        request["from"] = answer.next
                        yield answer.lines
                return
            except Outage as outage:
                backoff.wait(outage)

    def transcript(self, trial: str, round: int | None) -> list[Json]:
        return cast(list[Json], json.loads(self._download("GetTranscript", trial, round)))

    def diff(self, trial: str, round: int | None) -> str:
        return self._download("GetDiff", trial, round).decode()

    def close(self) -> None:
        self._channel.close()

    def _download(self, method: str, trial: str, round: int | None) -> bytes:
        answers = self._channel.collect(method, {"trial": trial, "round": round})
        return b"".join(answer.chunk for answer in answers)
