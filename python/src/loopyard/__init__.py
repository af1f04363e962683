"""Runs coding-agent benchmarks on a Loopyard server or on this machine, and reads their results.

Importing this package loads only the standard library. gRPC and pandas are loaded when they are first used.
"""

from .backend import Status
from .errors import (
    AccessError,
    InputError,
    LoopyardError,
    NotFoundError,
    PhaseError,
    UnavailableError,
    WaitTimeoutError,
)
from .loop import Agent, AgentStopped, Attempt, Result, Snapshot, Trial
from .reports import Comparison, Report
from .rows import Rows
from .sweep import Sweep
from .yard import Yard, connect, local, run

__version__ = "0.1.0"

__all__ = [
    "AccessError",
    "Agent",
    "AgentStopped",
    "Attempt",
    "Comparison",
    "InputError",
    "LoopyardError",
    "NotFoundError",
    "PhaseError",
    "Report",
    "Result",
    "Rows",
    "Snapshot",
    "Status",
    "Sweep",
    "Trial",
    "UnavailableError",
    "WaitTimeoutError",
    "Yard",
    "connect",
    "local",
    "run",
]
