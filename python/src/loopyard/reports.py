"""Reports and comparisons: the dictionaries of `--json`, which also draw themselves in a notebook."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

from . import markup
from .backend import Json
from .errors import InputError
from .progress import printable

if TYPE_CHECKING:
    import pandas


class _Figures(dict[str, Any]):
    def to_pandas(self, table: str = "arms") -> pandas.DataFrame:
        """One of its lists as a DataFrame. The default has a row for each arm and setting."""
        from .frames import read_frame

        tables = [
            name
            for name, value in self.items()
            if isinstance(value, list) and all(isinstance(row, dict) for row in value)
        ]
        if table not in tables:
            raise InputError(f"there is no table `{table}`. The choices are: {', '.join(tables)}.")

        # A row may leave out a field that another has.
        blank = {name: None for row in self[table] for name in row}
        return read_frame([b"\n".join(json.dumps(blank | row).encode() for row in self[table])])


class Report(_Figures):
    """What `loopyard report --json` prints."""

    def _repr_html_(self) -> str:
        headings = ["Rank", "Arm", "Setting", "Success rate", "95% interval", "", "Graded", "Cost a trial"]
        arms = self["arms"]
        rows = [_arm_cells(arm) for arm in arms]
        if any(arm["evoscore"] is not None for arm in arms):
            headings.append("EvoScore")
            for cells, arm in zip(rows, arms, strict=True):
                cells.append(_number(arm["evoscore"], ".3f"))

        title = self["name"] or self["sweep"]
        return markup.section(title, self["headline"], markup.table(headings, rows), self._cautions())

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(printable("\n".join([*self["headline"], *self._cautions()])))

    def _cautions(self) -> list[str]:
        cautions = list(self["warnings"])
        lacking = sum(arm["trials"] - arm["graded"] - arm["dropped"] for arm in self["arms"])
        if lacking > 0:
            cautions.append(f"Incomplete: the rates leave out the trials with no verdict ({lacking}).")
        flagged = sum(arm["flagged_successes"] for arm in self["arms"])
        if flagged > 0:
            cautions.append(f"The rates count successes that are flagged as possible cheating ({flagged}).")
        return cautions


class Comparison(_Figures):
    """What `loopyard compare --json` prints."""

    def _repr_html_(self) -> str:
        headings = ["Arm", "Setting", "Tasks", "Before", "After", "Change", "95% interval", "Finding"]
        rows = [_change_cells(arm) for arm in self["arms"]]
        cautions = [*self["doubts"], *(f"Not compared: {arm}" for arm in self["unmatched"])]
        return markup.section(
            f"{self['before']} to {self['after']}", [], markup.table(headings, rows), cautions
        )


def _arm_cells(arm: Json) -> list[str]:
    return [
        _number(arm["rank"], "d"),
        arm["arm"],
        arm["setting"],
        _number(arm["ssr"], ".1%"),
        _interval(arm["ssr_low"], arm["ssr_high"], ".1%"),
        markup.interval_bar(arm["ssr"], arm["ssr_low"], arm["ssr_high"]),
        f"{arm['graded']}/{arm['trials']}",
        "-" if arm["cost_per_trial_usd"] is None else f"${arm['cost_per_trial_usd']:.4f}",
    ]


def _change_cells(arm: Json) -> list[str]:
    findings = {"regression": arm["is_regression"], "costlier": arm["is_costlier"]}
    return [
        arm["arm"],
        arm["setting"],
        str(arm["tasks"]),
        _number(arm["ssr_before"], ".1%"),
        _number(arm["ssr_after"], ".1%"),
        _number(arm["difference"], "+.1%"),
        _interval(arm["low"], arm["high"], "+.1%"),
        ", ".join(name for name, is_found in findings.items() if is_found),
    ]


def _number(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def _interval(low: float | None, high: float | None, form: str) -> str:
    return "-" if low is None or high is None else f"{low:{form}} to {high:{form}}"
