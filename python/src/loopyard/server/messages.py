"""Converts between the API's messages and the names and units of `--json`."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime, timezone
from typing import Any, cast

from ..backend import Json, Status
from ..errors import InputError
from ..selection import Selection, names, timestamp

PICODOLLARS = 10**12

POLICIES = {"core": "POLICY_CORE", "non-error": "POLICY_NON_ERROR", "all": "POLICY_ALL"}


def status(sweep: Any) -> Status:
    fields = _fields(sweep)
    return cast(Status, {"sweep": fields.pop("id"), **fields})


def event(news: Any) -> Json | None:
    """It is None for a kind of event that a later release has added."""
    kind = news.WhichOneof("kind")
    if kind == "status":
        return {"kind": kind, **status(news.status)}
    if kind == "round":
        fields = _fields(news.round.round)
        renamed = {"round": fields.pop("number"), "cost_usd": fields.pop("cost")}
        return {"kind": kind, **_fields(news.round.name), **renamed, **fields}
    if kind == "result":
        fields = _fields(news.result)
        return {"kind": kind, **fields.pop("name"), **fields}
    return None


def query(sweeps: Sequence[str], selection: Selection) -> Json:
    policy = selection.get("policy")
    if policy is not None and policy not in POLICIES:
        raise InputError(f"there is no policy `{policy}`. The choices are: {', '.join(POLICIES)}.")

    filters = {
        "arms": names(selection.get("arm")),
        "models": names(selection.get("model")),
        "loops": names(selection.get("loop")),
        "settings": names(selection.get("setting")),
        "tasks": names(selection.get("task")),
        "sources": names(selection.get("source")),
        "labels": selection.get("label"),
        "since": _time_fields(selection.get("since")),
        "until": _time_fields(selection.get("until")),
    }
    rules = {
        "policy": POLICIES[policy] if policy else None,
        "as_released": selection.get("as_released"),
        "gamma": selection.get("gamma"),
        "reward": selection.get("reward"),
        "pass_at": selection.get("pass_at"),
    }
    group_by = [part for name in names(selection.get("by")) for part in name.split(",")]
    return {"sweeps": sweeps, "filter": filters, "group_by": group_by, "rules": rules}


def _time_fields(value: Any) -> Json | None:
    if value is None:
        return None
    moment = datetime.fromisoformat(timestamp(value))
    return {"seconds": int(moment.replace(microsecond=0).timestamp()), "nanos": moment.microsecond * 1000}


def _fields(message: Any) -> Json:
    """Every field of a message. One that is absent is None."""
    fields = {}
    for field in message.DESCRIPTOR.fields:
        is_absent = field.has_presence and not message.HasField(field.name)
        fields[field.name] = None if is_absent else _value(field, getattr(message, field.name))
    return fields


def _value(field: Any, value: Any) -> Any:
    if field.enum_type is not None:
        known = field.enum_type.values_by_number.get(value)
        return known.name.partition("_")[2].lower() if known else "unknown"
    if field.message_type is None:
        return value if isinstance(value, str | int | float) else list(value)
    if field.message_type.GetOptions().map_entry:
        return dict(sorted(value.items()))

    match field.message_type.name:
        case "Money":
            return value.picodollars / PICODOLLARS
        case "Timestamp":
            whole = datetime.fromtimestamp(value.seconds, timezone.utc).strftime("%Y-%m-%dT%H:%M:%S")
            return whole + f".{value.nanos:09}".rstrip("0").rstrip(".") + "Z"
        case _:
            return _fields(value)
