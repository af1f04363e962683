"""The rows of an export, as dictionaries or as a DataFrame."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

from .backend import Json

if TYPE_CHECKING:
    import pandas


class Rows(Iterable[Json]):
    """Each pass over these rows streams them afresh, so any number of them fit in memory."""

    def __init__(self, read: Callable[[], Iterator[bytes]]) -> None:
        self._read = read

    def __iter__(self) -> Iterator[Json]:
        from msgspec.json import Decoder

        decoder = Decoder()
        for lines in self._read():
            yield from decoder.decode_lines(lines)

    def to_pandas(self) -> pandas.DataFrame:
        """A column for each field. Equal lists or dictionaries may be one object: copy one to change it."""
        from .frames import read_frame

        return read_frame(self._read())

    def __repr__(self) -> str:
        return "<Rows: iterate over them, or call to_pandas()>"
