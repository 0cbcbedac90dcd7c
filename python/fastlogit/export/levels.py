"""Columns that only name a factor's levels. As in `predict`, the text "2005" is the number 2005."""

from collections.abc import Collection
from contextlib import suppress

import numpy as np

from ..plan.schema import Input
from .arithmetic import size
from .steps import LevelKey, Step, step, where

_EXACT_INTEGERS = 2.0**53


def level_names(column: Input, levels: Collection[object]) -> Step:
    """The column's values as the levels spell them, whatever type it has in the engine."""
    number = Step("parsed", detail=column)
    if column.kind != "text":
        return number
    text = Step("column", detail=column, kind="text")
    if not (spellings := _spellings(levels)):
        return text
    # Engines disagree on how to write a float, but not an integer.
    is_whole = step(
        "and", step("==", number, step("floor", number)), step("<", size(number), _EXACT_INTEGERS)
    )
    spelt = where(is_whole, Step("digits", (number,), kind="text"), text)
    if others := {x: level for x, level in spellings.items() if "." in level}:
        table = np.array(list(others.values()))
        found = Step("select", (number,), ((LevelKey(list(others)),), table), "text")
        spelt = where(Step("in", (number,), list(others), "condition"), found, spelt)
    return where(Step("typed", (), column, "condition"), text, spelt)


def _spellings(levels: Collection[object]) -> dict[float, str]:
    """The numbers that match a level. "2" comes before "2.0", and "02" matches none."""
    found: dict[float, str] = {}
    for level in sorted(map(str, levels), key=len):
        with suppress(ValueError):
            plain = np.format_float_positional(x := float(level), trim="0")
            if abs(x) < _EXACT_INTEGERS and level in (plain, plain.removesuffix(".0")):
                found.setdefault(x, level)
    return found
