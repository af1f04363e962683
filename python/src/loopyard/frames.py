"""Builds a DataFrame from JSON Lines, without making a dictionary for each row.

A row has some sixty fields. Most are null, or are lists and dictionaries that many rows share. So the rows are
turned into columns a batch at a time, and equal lists or dictionaries in a chunk are parsed once.
"""

from __future__ import annotations

import gc
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import msgspec

try:
    import pandas
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("to_pandas() needs pandas. Run: pip install pandas", name="pandas") from error

# Enough rows that pandas's cost for each piece of a column does not matter, and few enough to take little memory.
BATCH_ROWS = 20_000

Columns = dict[str, list[Any]]


@contextmanager
def _without_cycle_collection() -> Iterator[None]:
    """JSON has no cycles, and looking for some among millions of new objects takes much of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_cycle_collection()
def read_frame(chunks: Iterable[bytes]) -> pandas.DataFrame:
    pieces: dict[str, list[pandas.Series[Any]]] = {}
    length = 0
    for batch in _batches(chunks):
        rows = pandas.RangeIndex(length, length + _length(batch))
        length = rows.stop
        for name, values in batch.items():
            column = pieces.setdefault(name, [])
            if values.count(None) < len(values):
                column.append(_series(name, values, rows))

    # Each column's pieces are freed as soon as they have been joined.
    return pandas.DataFrame({name: _join(pieces.pop(name), length) for name in list(pieces)}, copy=False)


def _length(columns: Columns) -> int:
    return len(next(iter(columns.values()), []))


def _batches(chunks: Iterable[bytes]) -> Iterator[Columns]:
    parser: _Parser | None = None
    batch: Columns = defaultdict(list)
    for lines in filter(None, chunks):
        # Every row of an export has the same fields.
        parser = parser or _Parser(msgspec.json.decode(lines.partition(b"\n")[0]))
        for name, values in parser.columns(lines):
            batch[name] += values

        if _length(batch) >= BATCH_ROWS:
            yield batch
            batch = defaultdict(list)
    yield batch


class _Parser:
    """Parses rows that have the fields of a first row."""

    def __init__(self, first: dict[str, Any]) -> None:
        self._is_nested = {name: isinstance(value, list | dict) for name, value in first.items()}
        fields = [(name, msgspec.Raw if is_nested else Any) for name, is_nested in self._is_nested.items()]
        row = msgspec.defstruct("Row", fields, gc=False, forbid_unknown_fields=True)
        self._decoder = msgspec.json.Decoder(row)

    def columns(self, lines: bytes) -> Iterator[tuple[str, Sequence[Any]]]:
        rows = map(msgspec.structs.astuple, self._decoder.decode_lines(lines))
        for (name, is_nested), values in zip(self._is_nested.items(), zip(*rows, strict=True), strict=True):
            yield name, _parse_distinct(values) if is_nested else values


def _parse_distinct(values: Sequence[msgspec.Raw]) -> list[Any]:
    if values.count(values[0]) == len(values):
        return [msgspec.json.decode(values[0])] * len(values)

    texts = list(map(bytes, values))
    parsed = {text: msgspec.json.decode(text) for text in set(texts)}
    return list(map(parsed.__getitem__, texts))


def _series(name: str, values: list[Any], rows: pandas.RangeIndex) -> pandas.Series[Any]:
    sample = next(value for value in values if value is not None)
    if isinstance(sample, bool):
        return pandas.Series(values, rows, dtype="boolean")
    if isinstance(sample, list | dict):
        return pandas.Series(values, rows, dtype=object)
    if isinstance(sample, str) and name.endswith("_at"):
        return pandas.to_datetime(pandas.Series(values, rows, dtype=object), format="ISO8601", utc=True)
    return pandas.Series(values, rows)


def _join(pieces: list[pandas.Series[Any]], length: int) -> pandas.Series[Any]:
    """The rows that no piece covers are null."""
    rows = pandas.RangeIndex(length)
    if not pieces:
        return pandas.Series(float("nan"), rows)

    column: pandas.Series[Any] = pandas.concat(pieces).reindex(rows)
    if column.dtype == "boolean" and not column.hasnans:
        return column.astype(bool)
    return column
