"""Rows become columns, whatever batch a value first shows in."""

import json

import pandas
import pytest
from loopyard import frames

FIELDS = ["arm", "success", "passed", "turns", "rounds", "cost_usd", "ended_at", "labels", "ruling", "reward"]
ROWS = [
    ["2026-01-01", None, True, 1, None, None, None, {}, None, None],
    ["b", None, False, 2, None, None, "2026-03-01T12:00:00Z", {"team": "red"}, None, None],
    ["c\n\u2028", True, True, 3, 7, 0.1, "2026-03-01T12:00:00.123456789Z", {"size": "s"}, {"by": "a"}, None],
    [None, False, True, 4, None, 2.0, None, {"team": "red"}, None, None],
]


@pytest.mark.parametrize("batch_rows", [1, 2, 100])
@pytest.mark.parametrize("chunk_rows", [1, 4])
def test_values_and_types_do_not_depend_on_batches(monkeypatch, batch_rows, chunk_rows):
    monkeypatch.setattr(frames, "BATCH_ROWS", batch_rows)
    rows = [dict(zip(FIELDS, row, strict=True)) for row in ROWS]
    lines = [json.dumps(row, ensure_ascii=False).encode() + b"\n" for row in rows]

    frame = frames.read_frame(
        [b"", *(b"".join(lines[at : at + chunk_rows]) for at in range(0, 4, chunk_rows))]
    )

    types = {
        "success": "boolean",
        "passed": "bool",
        "turns": "int64",
        "rounds": "float64",
        "reward": "float64",
    }
    assert {name: str(frame[name].dtype) for name in types} == types
    for row in rows:
        row["ended_at"] = row["ended_at"] and pandas.Timestamp(row["ended_at"])
    assert frame.astype(object).where(frame.notna(), None).to_dict("records") == rows


def test_no_rows_make_an_empty_frame():
    assert frames.read_frame([]).empty
