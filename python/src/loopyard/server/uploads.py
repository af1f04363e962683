"""Chooses the files that go to a server with a sweep: those that the sweep names, and no others."""

from __future__ import annotations

import glob
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..sweep_file import Kind

# The server would drop these. A history may also hold the solution, or a remote's password.
HISTORY_AND_CACHES = {".git", ".hg", ".svn", ".bzr", ".jj", ".pijul", "__pycache__", ".pytest_cache"}

# These folders of a task are sent whatever they hold.
TREES = {"workspace", "solution", "grading"}

# These folders of a Harbor task are used as Docker would use them, history and all.
VERBATIM = {"environment", "tests", "workdir"}

# Folders of a task that are laid out as the task itself is, and folders whose every child is.
PARTS = {"slice", "history"}
LISTS_OF_PARTS = {"stages", "steps"}

# A folder that holds one of these is a Loopyard home or a virtual environment.
FOREIGN_MARKERS = ("journal.sqlite", "pyvenv.cfg")


class Entry(NamedTuple):
    """A file, a folder without its content, or a link."""

    path: Path
    # If so, a link at this path is sent as a link. Otherwise its target is sent in its place.
    keeps_link: bool = False


def entries(kind: Kind, folder: Path, written: str) -> Iterator[Entry]:
    """What one path of a sweep stands for. If that is nothing, the server says so, with the line."""
    path = folder / written
    match kind:
        case Kind.TASKS:
            for task in filter(Path.is_dir, _matches(folder, written)):
                yield from _task(task) if (task / "task.toml").exists() else [Entry(task)]
        case Kind.QUESTIONS if path.is_dir():
            yield Entry(path)
            yield from (Entry(file) for file in sorted(path.glob("*.jsonl")))
        case Kind.QUESTIONS if not path.exists():
            yield from (Entry(file) for file in _matches(folder, written))
        case Kind.FILE_OR_FOLDER if path.is_dir():
            yield from _tree(path, HISTORY_AND_CACHES)
        case _ if path.exists():
            yield Entry(path)


def _matches(folder: Path, pattern: str) -> list[Path]:
    return [folder / match for match in sorted(glob.glob(pattern, root_dir=folder, recursive=True))]


def _task(folder: Path) -> Iterator[Entry]:
    """A task's own entries may be links to what several tasks share, so those links are followed."""
    yield Entry(folder)
    for child in sorted(folder.iterdir()):
        if child.name.startswith(".") or child.name in HISTORY_AND_CACHES or not child.exists():
            continue
        if not child.is_dir():
            yield Entry(child)
        elif child.name in PARTS:
            yield from _task(child)
        elif child.name in LISTS_OF_PARTS:
            yield Entry(child)
            for part in sorted(child.iterdir()):
                yield from _task(part) if part.is_dir() else []
        elif child.name in VERBATIM:
            yield from _tree(child, set())
        elif child.name in TREES or not _is_foreign(child):
            yield from _tree(child, HISTORY_AND_CACHES)


def _is_foreign(folder: Path) -> bool:
    return any((folder / marker).exists() for marker in FOREIGN_MARKERS)


def _tree(folder: Path, left_out: set[str]) -> Iterator[Entry]:
    """A folder with all that is in it. No link in it is followed."""
    yield Entry(folder)
    for child in sorted(folder.iterdir()):
        if child.name in left_out:
            continue
        if child.is_dir() and not child.is_symlink():
            yield from _tree(child, left_out)
        else:
            yield Entry(child, keeps_link=True)
