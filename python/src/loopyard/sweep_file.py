"""A sweep as TOML, whether it came from a file or from a dictionary, and the paths that it names."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from .errors import InputError

# What `skills` and `instructions` may hold that is no path.
KEYWORDS = ("none", "task")


class Kind(Enum):
    """What a path in a sweep stands for."""

    TASKS = auto()
    QUESTIONS = auto()
    FILE = auto()
    FILE_OR_FOLDER = auto()


@dataclass(frozen=True)
class SweepFile:
    text: str
    # What its paths are relative to.
    folder: Path
    # The file that has this very text, if there is one.
    path: Path | None

    @classmethod
    def of(
        cls,
        sweep: str | os.PathLike[str] | Mapping[str, Any],
        folder: str | os.PathLike[str] | None,
        keys: Mapping[str, Any],
    ) -> SweepFile:
        """`keys` replace the sweep's own top-level keys."""
        if isinstance(sweep, Mapping):
            return cls(_to_toml({"name": "sweep", **sweep, **keys}), Path(folder or ".").resolve(), None)
        if folder is not None:
            raise InputError("`folder` is for a dictionary. A file's paths are relative to that file.")

        path = Path(sweep)
        try:
            file = cls(path.read_text(encoding="utf-8-sig"), path.parent.resolve(), path)
        except (OSError, UnicodeError) as error:
            raise InputError(f"cannot read {path}: {error}. `loopyard init` writes a sweep file.") from None
        if not keys:
            return file
        return cls(_to_toml({"name": path.stem, **file._parse().unwrap(), **keys}), file.folder, None)

    def with_paths(self, replace: Callable[[Kind, str], str]) -> str:
        """Its text, with each path replaced. Every key stays on its line."""
        document = self._parse()
        for table, key, kind in _path_keys(document):
            if key in table:
                _replace_strings(table, key, kind, replace)
        return document.as_string()

    def explain(self, message: str, alias: str) -> str:
        """Rewords an error about this sweep, which its reader knew by another name."""
        if self.path is not None:
            return re.sub(f"^{re.escape(alias)}(?=:)", lambda _: str(self.path), message)

        # The user has never seen this text, so a line's number would tell them nothing.
        def quote_line(place: re.Match[str]) -> str:
            line = self.text.split("\n")[int(place[1]) - 1].strip() if place[1] else ""
            return f"in the sweep, at `{line}`:" if line else "in the sweep:"

        return re.sub(rf"^{re.escape(alias)}:(?:(\d+):)?", quote_line, message)

    def _parse(self) -> tomlkit.TOMLDocument:
        try:
            return tomlkit.parse(self.text)
        except TOMLKitError as error:
            raise InputError(f"{self.path} is not valid TOML: {error}") from None


def _to_toml(sweep: Mapping[str, Any]) -> str:
    try:
        return tomlkit.dumps(_plain(sweep))
    except (TOMLKitError, TypeError) as error:
        raise InputError(
            f"the sweep cannot be written as TOML: {error}. Use text, numbers, paths, lists and dictionaries."
        ) from None


def _plain(value: Any) -> Any:
    """TOML has no null, so a key whose value is None is left out."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _path_keys(sweep: MutableMapping[str, Any]) -> Iterator[tuple[MutableMapping[str, Any], str, Kind]]:
    """Each key that may hold paths. A value of the wrong type is passed over, for the server to refuse."""
    yield sweep, "tasks", Kind.TASKS
    yield sweep, "questions", Kind.QUESTIONS

    for adaptive in _tables([sweep.get("adaptive")]):
        yield adaptive, "history", Kind.FILE
        yield adaptive, "leaderboard", Kind.FILE

    for arm in _tables(sweep.get("arms")):
        yield arm, "loop", Kind.FILE
        yield arm, "file", Kind.FILE
        yield arm, "instructions", Kind.FILE
        yield arm, "skills", Kind.FILE_OR_FOLDER
        for prompts in _tables([arm.get("prompts")]):
            yield from ((prompts, name, Kind.FILE) for name in list(prompts))

    for programs in _tables([sweep.get("programs")]):
        for program in _tables(list(programs.values())):
            yield program, "files", Kind.FILE_OR_FOLDER


def _tables(values: object) -> list[MutableMapping[str, Any]]:
    return [it for it in values if isinstance(it, MutableMapping)] if isinstance(values, list) else []


def _is_path(key: str, value: str) -> bool:
    if key == "loop":
        return value.endswith(".py")
    if key in ("history", "leaderboard"):
        return value.lower().endswith((".csv", ".tsv", ".jsonl", ".json"))
    return not (key in ("skills", "instructions") and value in KEYWORDS)


def _replace_strings(
    table: MutableMapping[str, Any], key: str, kind: Kind, replace: Callable[[Kind, str], str]
) -> None:
    def visit(holder: Any, slot: str | int) -> None:
        value = holder[slot]
        if isinstance(value, list):
            for index in range(len(value)):
                visit(value, index)
        elif isinstance(value, str) and _is_path(key, value):
            replacement = replace(kind, str(value))
            if replacement != value:
                holder[slot] = replacement

    visit(table, key)
