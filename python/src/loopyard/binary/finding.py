"""Finds the binary."""

import os
import shutil
from importlib import metadata

from ..errors import LoopyardError

NAME = "loopyard"


def find_binary() -> str:
    """The one that LOOPYARD_BINARY names, or else the wheel's own, or else the one on PATH."""
    if named := os.environ.get("LOOPYARD_BINARY"):
        binary = shutil.which(named)
        if binary is None:
            raise LoopyardError(
                f"LOOPYARD_BINARY names {named}, which is no program. Correct it, or unset it."
            )
        return os.path.abspath(binary)

    binary = _from_the_wheel() or shutil.which(NAME)
    if binary is None:
        raise LoopyardError(
            "this needs the `loopyard` binary, and only the client is installed. Install a wheel for Linux or "
            "macOS, put the binary on PATH, or set LOOPYARD_BINARY. loopyard.connect() needs no binary."
        )
    return os.path.abspath(binary)


def _from_the_wheel() -> str | None:
    """A notebook's environment is often not on PATH, so the installer's list of files is asked."""
    try:
        files = metadata.files(NAME) or []
    except metadata.PackageNotFoundError:
        return None
    paths = (str(file.locate()) for file in files if file.name == NAME)
    return next(filter(shutil.which, paths), None)
