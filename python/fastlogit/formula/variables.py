"""A variable's value as an entry of the plan."""

from typing import Any, NamedTuple

import numpy as np

from ..plan.levels import Level, label_of
from ..util.errors import DataError
from .levels import Levels
from .values import Column, Curve, Factor, Scope


class Variable(NamedTuple):
    """An entry of the plan's variables, and a factor's kind of contrasts."""

    entry: dict[str, Any]
    contrasts: str | None = None
    may_be_full: bool = False
    """Whether it is a factor whose reference level is arbitrary, so that a penalty drops it."""


def variable_of(name: str, value: Column | Curve, scope: Scope, rows_are_groups: bool) -> Variable:
    """The entry, once the scope knows a factor's levels."""
    entry: dict[str, Any] = {"name": name, "expr": value.expr}
    if isinstance(value, Curve):
        if not np.isfinite(value.pieces.coefficients).all():
            raise DataError(f"{name} overflows on these values. Rescale the column.")
        pieces = value.pieces._asdict() | {"coefficients": value.pieces.coefficients.tolist()}
        return Variable({"kind": "curve", **entry, **pieces})
    if value.kind == "number" and not value.factor:
        return Variable({"kind": "number", **entry})
    levels, labels = _levels(name, value, scope, rows_are_groups)
    if len(labels) < 2:
        raise DataError(
            f"{name} has only the level {labels[0]!r} in the rows that are used, so it has "
            "no effect to estimate. Leave it out of the formula."
        )
    factor = value.factor or Factor()
    entry = {"kind": "factor", **entry, "levels": levels, "labels": labels}
    may_be_full = not factor.contrasts and (value.kind != "logical" or value.factor is not None)
    return Variable(entry, factor.contrasts or "treatment", may_be_full)


def _levels(
    name: str, column: Column, scope: Scope, rows_are_groups: bool
) -> tuple[list[list[Level]], list[str]]:
    """The levels in the rows that are used. Values that are shown alike are one level."""
    expr, kind, factor = column
    if factor is None and kind == "logical":
        return [[0.0], [1.0]], ["FALSE", "TRUE"]
    if factor is None:
        question = Levels(expr, name, kind, undeclared=True, rows_are_groups=rows_are_groups)
    else:
        question = Levels(expr, name, kind, allowed=factor.order if factor.listed else None)
    values = scope.learn(question)
    if not values:
        raise DataError(f"{name} has no values in the rows that are used.")
    if factor is None or factor.order is None:
        if kind == "text":
            return [[value] for value in values], list(values)
        labels = [label_of(value, kind) for value in values]
    else:
        present = set(values)
        used = [p for p in zip(factor.order, column.labels(), strict=True) if p[0] in present]
        if len(used) < len(present):
            raise DataError(f"{name} has values that are not among its categories.")
        values, labels = [value for value, _ in used], [label for _, label in used]
    levels: dict[str, list[Level]] = {}
    for value, label in zip(values, labels, strict=True):
        levels.setdefault(label, []).append(value)
    return list(levels.values()), list(levels)
