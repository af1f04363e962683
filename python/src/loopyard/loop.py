"""What the function `run` of a loop is given.

A worker puts this file into the loop's sandbox as the module `loopyard`, so it imports only the standard library.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

# Each agent that works in parallel has a sandbox. More agents take turns.
_AGENTS_AT_ONCE = 8


class AgentStopped(Exception):
    """A model cannot go on. If the loop does not catch this, the work ends and is graded as it stands."""

    def __init__(self, stop: str, detail: str | None) -> None:
        super().__init__(f"{stop}: {detail}")
        self.stop = stop
        """`context`, `filtered` or `violation`."""
        self.detail = detail


class Snapshot(NamedTuple):
    """A saved state of the workspace."""

    number: int


class Result(NamedTuple):
    """What came of a command."""

    returncode: int | None
    """Its exit status, or None if it ran out of time."""
    output: str
    """Both its streams. Of a long output, only the start and the end."""

    @property
    def ok(self) -> bool:
        """Whether it exited with 0."""
        return self.returncode == 0

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return self.output


class Attempt(NamedTuple):
    """What an agent did in its own copy of the workspace."""

    reply: str
    """Its last words, or nothing if it was stopped."""
    stop: str
    """`finished`, `limit`, or the `stop` of an `AgentStopped`."""
    diff: str
    """The copy's changes since the stage began."""
    snapshot: Snapshot
    """The copy as it was left. Restore it to keep this work."""


class Agent:
    """One conversation with an agent."""

    def __init__(self, trial: Trial, number: int, role: str, system: str | None) -> None:
        self._trial = trial
        self._number = number
        self._system = system
        self.role = role

    def work(self, text: str) -> str:
        """Gives the agent an assignment, and returns its last words once it hands that back."""
        return str(self._trial._send("work", **self._assignment(text)))

    def _assignment(self, text: str) -> dict[str, Any]:
        return {"agent": self._number, "role": self.role, "system": self._system, "text": _text(text)}


class Trial:
    """One stage of one trial. Each method is a step, whose result is replayed if the trial is resumed."""

    def __init__(self, facts: dict[str, Any], send: Callable[..., Any]) -> None:
        self._send = send
        self._agents = 0
        self.instruction: str = facts["instruction"]
        """The stage's goal."""
        self.options: dict[str, Any] = facts["options"]
        """The arm's `options`."""
        self.seed: int = facts["seed"]
        """A seed that is the same in every arm, for this task, stage and repeat."""
        self.roles: list[str] = facts["roles"]
        """The names of the arm's roles."""
        self.test_command: str | None = facts["test_command"]
        """The command that runs the tests which are in the repository, if the task has one."""

    def agent(self, role: str = "agent", system: str | None = None) -> Agent:
        """Starts a conversation of the built-in agent, or of the arm's `program`, with a role's model."""
        self._agents += 1
        return Agent(self, self._agents, role, system)

    def ask(self, role: str, text: str, system: str = "") -> str:
        """Makes one call to a role's model, with no tools, and returns the reply's text."""
        return str(self._send("ask", role=role, text=_text(text), system=system))

    def work_in_parallel(self, agents: Sequence[Agent], text: str | Sequence[str]) -> list[Attempt]:
        """Has agents work at once, each in its own copy of the workspace, on one text or on one each."""
        texts = [text] * len(agents) if isinstance(text, str) else text
        if len(texts) != len(agents):
            raise ValueError(f"there are {len(agents)} agents and {len(texts)} texts")

        assignments = [agent._assignment(texts[place]) for place, agent in enumerate(agents)]
        attempts = []
        for start in range(0, len(assignments), _AGENTS_AT_ONCE):
            for done in self._send(
                "work_in_parallel", assignments=assignments[start : start + _AGENTS_AT_ONCE]
            ):
                attempts.append(
                    Attempt(done["reply"], done["stop"], done["diff"], Snapshot(done["snapshot"]))
                )
        return attempts

    def run(self, command: str, timeout: float | None = None) -> Result:
        """Runs a shell command in the workspace, for at most `timeout` seconds and the arm's `command` limit."""
        return Result(**self._send("run", command=_text(command), timeout=timeout))

    def diff(self) -> str:
        """The workspace's changes since the stage began, as a unified diff."""
        return str(self._send("diff"))

    def snapshot(self) -> Snapshot:
        """Saves the workspace."""
        return Snapshot(self._send("snapshot"))

    def restore(self, snapshot: Snapshot) -> None:
        """Puts the workspace back as it was in a snapshot."""
        if not isinstance(snapshot, Snapshot):
            raise TypeError(
                f"expected a snapshot, such as an attempt's `.snapshot`, and got {type(snapshot).__name__}"
            )
        self._send("restore", snapshot=snapshot.number)

    def end_round(self, action: str, note: str = "") -> None:
        """Ends a round, and streams its result. `action` is a word for what the loop does next."""
        self._send("end_round", action=_text(action), note=_text(note))


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"expected a str, and got {type(value).__name__}")
    return value
