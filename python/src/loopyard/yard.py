"""The ways in: a server, or a home on this machine."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from . import selection as selections
from .backend import Backend, Status
from .errors import InputError
from .reports import Comparison, Report
from .sweep import Sweep

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from .selection import Selection

StrPath = str | os.PathLike[str]

# A standby takes over within a minute, and a coordinator with a large journal needs some more to recover.
PATIENCE_SECONDS = 300.0


class Yard:
    """The sweeps of one server, or of one home. `connect` and `local` make one."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def submit(
        self,
        sweep: StrPath | Mapping[str, Any],
        /,
        *,
        folder: StrPath | None = None,
        budget_usd: float | None = None,
        new: bool = False,
        **keys: Any,
    ) -> Sweep:
        """Starts a sweep, from its file or from a dictionary with the same keys.

        A dictionary's paths are relative to `folder`, which is the working directory by default. Further
        keywords, such as `repeats=3`, replace the sweep's top-level keys. If you have an unfinished sweep with
        the same name and trials, that sweep goes on instead, unless `new` is true.
        """
        from .sweep_file import SweepFile

        file = SweepFile.of(sweep, folder, keys)
        return Sweep(self._backend, self._backend.submit(file, budget_usd, new))

    def sweep(self, sweep: str) -> Sweep:
        """Finds a sweep by its id, a prefix of that, or its name, which means the latest of that name."""
        return Sweep(self._backend, self._backend.status(sweep))

    def sweeps(self) -> list[Status]:
        """Every sweep, the latest first, as `loopyard list --json` prints them."""
        return self._backend.sweeps()

    def report(
        self, *sweeps: Sweep | str, detect: float | None = None, **selection: Unpack[Selection]
    ) -> Report:
        """One report on the pooled trials of several sweeps. See `Sweep.report`."""
        selections.check(selection)
        return Report(self._backend.report([_name(sweep) for sweep in sweeps], selection, detect))

    def compare(self, before: Sweep | str, after: Sweep | str, **selection: Unpack[Selection]) -> Comparison:
        """How each arm changed from one sweep to another, as `loopyard compare --json` prints it."""
        selections.check(selection)
        return Comparison(self._backend.compare(_name(before), _name(after), selection))

    def close(self) -> None:
        """Closes the connection. The sweeps go on."""
        self._backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Yard at {self._backend}>"


def _name(sweep: Sweep | str) -> str:
    return sweep.id if isinstance(sweep, Sweep) else sweep


def connect(
    server: str | None = None,
    *,
    token: str | None = None,
    ca_file: StrPath | None = None,
    patience: float = PATIENCE_SECONDS,
) -> Yard:
    """Connects to a server, and checks that it accepts the token.

    The defaults are LOOPYARD_SERVER, LOOPYARD_TOKEN and LOOPYARD_CA_FILE. Every later call waits out an
    outage of up to `patience` seconds.
    """
    from .server.backend import ServerBackend
    from .server.channel import Channel

    server = server or os.environ.get("LOOPYARD_SERVER")
    if not server:
        raise InputError(
            "no server is named. Give its address, or set LOOPYARD_SERVER. "
            "To work without a server, use loopyard.run() or loopyard.local()."
        )

    token = token or os.environ.get("LOOPYARD_TOKEN")
    ca_file = ca_file or os.environ.get("LOOPYARD_CA_FILE")
    return Yard(ServerBackend(Channel(server, token, ca_file, patience)))


def local(
    home: StrPath | None = None, *, providers: StrPath | None = None, progress: bool | None = None
) -> Yard:
    """Opens a home on this machine through the binary. The default is the command line's home.

    No server runs the trials, so `submit`, `resume` and `retry` return only when the sweep stops. `providers`
    is a file of [providers] and [models] tables. `progress` is as in `Sweep.wait`.
    """
    from .binary.backend import BinaryBackend

    return Yard(BinaryBackend(home, providers, progress))


def run(
    sweep: StrPath | Mapping[str, Any],
    /,
    *,
    home: StrPath | None = None,
    providers: StrPath | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Sweep:
    """Runs a sweep on this machine, and returns it when it stops. `options` are those of `Yard.submit`."""
    return local(home, providers=providers, progress=progress).submit(sweep, **options)
