"""Packs a sweep and the files that it names into the archive of `SubmitSweepFile`.

The archive mirrors the disk from the lowest folder that holds them all. So `../tasks/*` means the same to the
server, and the sweep's text needs no change unless it has an absolute path.
"""

from __future__ import annotations

import io
import os
import stat
import tarfile
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, NamedTuple

from ..errors import InputError
from ..sweep_file import Kind, SweepFile
from .uploads import Entry, entries

if TYPE_CHECKING:
    from typing_extensions import Buffer

# A server accepts a message of 256 MiB, and the archive is nearly all of the message.
MAX_BYTES = 255 << 20

# Higher levels take much longer, and save little.
COMPRESSION_LEVEL = 3


class Archive(NamedTuple):
    content: bytes
    # The sweep file's path in it.
    sweep_file: str


def pack(file: SweepFile) -> Archive:
    found: dict[Path, Entry] = {}
    folders = [file.folder]

    def add(kind: Kind, written: str) -> str:
        whole = _normal(file.folder / written)
        folders.append(whole.parent)
        for entry in entries(kind, file.folder, written):
            found.setdefault(_normal(entry.path), entry)

        # An absolute path, or one with a detour, would not lead to the same file in the archive.
        direct = PurePath(os.path.relpath(whole, file.folder))
        return written if PurePath(written) == direct else direct.as_posix()

    try:
        text = file.with_paths(add)
        top = Path(os.path.commonpath(folders))
        own_path = file.folder / (file.path.name if file.path else ".sweep.toml")
        found.pop(own_path, None)

        sweep_file = own_path.relative_to(top).as_posix()
        members = {path.relative_to(top).as_posix(): entry for path, entry in found.items()}
        return Archive(_compress(sweep_file, text.encode(), members), sweep_file)
    except OSError as error:
        raise InputError(f"cannot read a file that the sweep names: {error}") from None


def _normal(path: Path) -> Path:
    return Path(os.path.normpath(path))


def _compress(sweep_file: str, text: bytes, members: dict[str, Entry]) -> bytes:
    content = _BoundedBuffer()
    try:
        with tarfile.open(fileobj=content, mode="w:gz", compresslevel=COMPRESSION_LEVEL) as tar:
            header = tarfile.TarInfo(sweep_file)
            header.size = len(text)
            tar.addfile(header, io.BytesIO(text))

            for name, entry in members.items():
                _add(tar, name, entry)
    except _TooLarge:
        largest = max((entry.path for entry in members.values()), key=lambda path: path.lstat().st_size)
        raise InputError(
            f"the sweep's files pack to more than {MAX_BYTES >> 20} MiB. The largest is {largest}. "
            "Submit it with `loopyard run --server URL --detach`, and find it with sweep(NAME)."
        ) from None
    return content.getvalue()


def _add(tar: tarfile.TarFile, name: str, entry: Entry) -> None:
    """Of a file's owner, times and mode, only whether it can be run is sent. Sockets and pipes are not."""
    header = tarfile.TarInfo(name)
    found = entry.path.lstat() if entry.keeps_link else entry.path.stat()
    header.mode = 0o755 if found.st_mode & stat.S_IXUSR else 0o644

    if stat.S_ISLNK(found.st_mode):
        header.type = tarfile.SYMTYPE
        header.linkname = os.readlink(entry.path)
        tar.addfile(header)
    elif stat.S_ISDIR(found.st_mode):
        header.type = tarfile.DIRTYPE
        tar.addfile(header)
    elif stat.S_ISREG(found.st_mode):
        header.size = found.st_size
        with entry.path.open("rb") as content:
            tar.addfile(header, content)


class _TooLarge(Exception):
    pass


class _BoundedBuffer(io.BytesIO):
    """It stops the packing at the limit, so that one huge file cannot fill the memory."""

    def write(self, data: Buffer, /) -> int:
        if self.tell() > MAX_BYTES:
            raise _TooLarge
        return super().write(data)
