"""Which trials a report counts, and how it groups and scores them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import date, datetime, timezone
from typing import Literal, TypedDict

from .errors import InputError

Names = str | Sequence[str]


class Selection(TypedDict, total=False):
    """Each key means what the flag of the same name means to `loopyard report`."""

    arm: Names
    model: Names
    loop: Names
    setting: Names
    task: Names
    source: Names
    label: Mapping[str, str]
    since: date | str
    until: date | str
    by: Names
    policy: Literal["core", "non-error", "all"]
    as_released: bool
    gamma: float
    reward: str
    pass_at: float


def check(selection: Selection) -> None:
    """Refuses an unknown key, which would otherwise filter nothing."""
    known = list(Selection.__annotations__)
    for key in selection:
        if key not in known:
            raise InputError(f"there is no filter `{key}`. The choices are: {', '.join(known)}.")


def names(value: Names | None) -> list[str]:
    return [value] if isinstance(value, str) else list(value or [])


def timestamp(value: date | str) -> str:
    """A time in RFC 3339. Without a time zone, it is in UTC."""
    try:
        # Python 3.10 does not read the Z.
        moment = datetime.fromisoformat(str(value).replace("Z", "+00:00"))
    except ValueError:
        raise InputError(f"`{value}` is not a time. Write 2026-03-01 or 2026-03-01T12:00+02:00.") from None
    return moment.replace(tzinfo=moment.tzinfo or timezone.utc).isoformat()
