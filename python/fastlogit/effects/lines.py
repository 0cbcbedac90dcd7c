"""Comparisons arranged as the lines of a paper's table or forest plot."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..plan.expr import columns_of
from ..plan.schema import Plan
from ..text.markup import INDENT
from ..util.checks import check_names, read_dict
from .comparisons import Comparison
from .predictors import Setting

REFERENCE = -1
"""Stands for the row of a reference level, which has no estimate."""


class Line(NamedTuple):
    """A variable's own line, or that of one of its levels."""

    comparison: Comparison
    """One of the variable's comparisons."""
    level: Setting | None
    rows: list[int | None]
    """For each series, the position of its comparison on this line, or REFERENCE, or None."""

    def label(self, words: Mapping[str, str]) -> str:
        """The line's text, with the user's words in place of names."""
        own = self.comparison
        if self.level is not None:
            return INDENT + self.level.label
        name = own.name if own.is_part else own.subject
        text = words.get(name, words.get(own.name, name)) + (f" ({own.unit})" if own.unit else "")
        held = ", ".join(f"{words.get(s.name, s.name)} = {s.label}" for s in own.where)
        return f"{text}, where {held}" if held else text


def lines_of(series: Sequence[Sequence[Comparison]]) -> list[Line]:
    """The lines that show several lists of comparisons side by side, a variable at a time."""
    subjects: dict[str, dict[str, dict[str | None, Line]]] = {}
    for number, comparisons in enumerate(series):
        for row, own in enumerate(comparisons):
            heading = Line(own, None, [None] * len(series))
            blocks = subjects.setdefault(own.subject, {})
            block = blocks.setdefault(heading.label({}), {None: heading})
            for level, position in ((own.reference, REFERENCE), (own.level, row)):
                if level is not None:
                    line = block.setdefault(level.label, Line(own, level, [None] * len(series)))
                    line.rows[number] = position
            if own.level is None:
                block[None].rows[number] = row
    blocks_in_order = (block for blocks in subjects.values() for block in blocks.values())
    return [line for block in blocks_in_order for line in block.values()]


def raw_names(plan: Plan) -> dict[str, str]:
    """The raw column of each name that a comparison may have: `race` for ``factor(race)``."""
    first = {v["name"]: next(columns_of(v["expr"]), v["name"]) for v in plan.data["variables"]}
    return first | {name: name for name, _ in plan.inputs}


def read_labels(labels: Any, plans: Sequence[Plan]) -> dict[str, str]:
    """Read the words to show for names. `race` and ``factor(race)`` share theirs."""
    given = read_dict("labels", labels, '{"bmi": "Body mass index"}')
    check_names("labels", given, [n for plan in plans for n in (*raw_names(plan), *plan.names)])
    words = {name: str(label) for name, label in given.items()}
    for factor in (v for plan in plans for v in plan.data["variables"] if v["kind"] == "factor"):
        names = factor["name"], factor["expr"].get("column")
        if shared := next((words[name] for name in names if name in given), None):
            words = dict.fromkeys(filter(None, names), shared) | words
    return words
