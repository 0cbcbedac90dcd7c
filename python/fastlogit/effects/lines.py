"""Comparisons arranged as the lines of a paper's table or forest plot."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..plan.expr import columns_of
from ..plan.schema import Plan
from ..text.markup import INDENT
from ..util.checks import read_dict
from . import wording
from .comparisons import Comparison
from .predictors import Setting, read_known

REFERENCE = -1
"""Stands for the row of a reference level, which has no estimate."""


class Line(NamedTuple):
    """A variable's own line, a heading for where its ratios hold, or the line of a level."""

    comparison: Comparison
    """One of the variable's comparisons."""
    where: tuple[Setting, ...]
    level: Setting | None
    rows: list[int | None]
    """For each series, the position of its comparison on this line, or REFERENCE, or None."""

    @property
    def is_variable(self) -> bool:
        return self.level is None and not self.where

    def label(self, words: Mapping[str, str]) -> str:
        """The line's text, with the user's words in place of names."""
        own = self.comparison
        if self.level is not None:
            return INDENT * (2 if self.where else 1) + self.level.label
        if self.where:
            held = (f"{words.get(other.name, other.name)} = {other.label}" for other in self.where)
            return f"{INDENT}where {', '.join(held)}"
        name = own.name if own.is_part else own.subject
        return words.get(name, words.get(own.name, name)) + (f" ({own.unit})" if own.unit else "")


def lines_of(series: Sequence[Sequence[Comparison]]) -> list[Line]:
    """The lines that show several lists of comparisons side by side, a variable at a time."""
    variables: dict[str, dict[str, dict[str | None, Line]]] = {}

    def line_for(own: Comparison, where: tuple[Setting, ...], level: Setting | None) -> Line:
        title = Line(own, (), None, []).label({})
        block = variables.setdefault(title, {}).setdefault(wording.where(where), {})
        new = Line(own, where, level, [None] * len(series))
        return block.setdefault(level.label if level else None, new)

    for number, comparisons in enumerate(series):
        for row, own in enumerate(comparisons):
            line_for(own, (), None)
            line_for(own, own.where, None)
            if own.reference:
                line_for(own, own.where, own.reference).rows[number] = REFERENCE
            line_for(own, own.where, own.level).rows[number] = row
    blocks = (block for own in variables.values() for block in own.values())
    return [line for block in blocks for line in block.values()]


def raw_names(plan: Plan) -> dict[str, str]:
    """The raw column of each name that a comparison may have: `race` for ``factor(race)``."""
    first = {v["name"]: next(columns_of(v["expr"]), v["name"]) for v in plan.data["variables"]}
    return first | {name: name for name, _ in plan.inputs}


def read_labels(labels: Any, plans: Sequence[Plan]) -> dict[str, str]:
    """Read the words to show for names. `race` and ``factor(race)`` share theirs."""
    given = read_dict("labels", labels, '{"bmi": "Body mass index"}')
    known = [name for plan in plans for name in (*raw_names(plan), *plan.names)]
    given = dict(zip(read_known("labels", given, known), map(str, given.values()), strict=True))
    words = dict(given)
    for factor in (v for plan in plans for v in plan.data["variables"] if v["kind"] == "factor"):
        names = factor["name"], factor["expr"].get("column")
        if shared := next((words[name] for name in names if name in given), None):
            words = dict.fromkeys(filter(None, names), shared) | words
    return words
