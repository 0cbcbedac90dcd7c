"""A variable's value as an entry of the plan."""

from typing import Any, NamedTuple

import numpy as np

from ..plan.entries import VariableEntry
from ..plan.levels import label_of
from ..util.errors import DataError
from .levels import Levels
from .values import Column, Curve, Factor, Scope


class Variable(NamedTuple):
    """An entry of the plan's variables, with what is needed to code it."""

    entry: VariableEntry
    contrasts: str | None = None
    """For a factor, their kind. "evidence" is the one column of supervised bins."""
    may_be_full: bool = False
    """Whether it is a factor whose reference level is arbitrary, so that a penalty drops it."""
    suffixes: tuple[str, ...] | None = None


def variable_of(name: str, value: Column | Curve, scope: Scope, rows_are_groups: bool) -> Variable:
    """The entry, once the scope knows a factor's levels."""
    entry = VariableEntry(kind="number", name=name, expr=value.expr)
    if isinstance(value, Curve):
        breaks, origins, scale, coefficients = value.pieces
        if not np.isfinite(coefficients).all():
            raise DataError(f"{name} overflows on these values. Rescale the column.")
        entry |= {"kind": "curve", "breaks": breaks, "origins": origins, "scale": scale}
        return Variable(entry | {"coefficients": coefficients.tolist()}, suffixes=value.suffixes)
    if value.kind == "number" and not value.factor:
        return Variable(entry)
    factor, levels = value.factor or Factor(), _levels(name, value, scope, rows_are_groups)
    entry |= {"kind": "factor", "levels": list(levels.values()), "labels": list(levels)}
    for pooled in factor.pooled:
        entry["other"] = next(at for at, own in enumerate(levels.values()) if pooled in own)
    if (counts := factor.counts) and len(next(iter(counts.values()))) > 1:
        entry["counts"] = [np.sum([counts[v] for v in own], 0).tolist() for own in levels.values()]
    if factor.contrasts == "evidence":
        if len(levels) < 2:
            scope.remark(f"{name} found no split that keeps its rules, so it has no effect.")
        return Variable(entry | {"monotone": True} if factor.is_monotone else entry, "evidence")
    if len(levels) < 2:
        raise DataError(
            f"{name} has only the level {next(iter(levels))!r} in the rows that are used, so it "
            "has no effect to estimate. Leave it out of the formula."
        )
    is_flag = value.kind == "logical" and value.factor is None
    return Variable(entry, factor.contrasts or "treatment", not (factor.contrasts or is_flag))


def _levels(name: str, column: Column, scope: Scope, rows_are_groups: bool) -> dict[str, list[Any]]:
    """The values of each level in the rows that are used. Those shown alike are one level."""
    expr, kind, factor = column
    if factor is None and kind == "logical":
        return {"FALSE": [0.0], "TRUE": [1.0]}
    if factor is None:
        values = scope.learn(
            Levels(expr, name, kind, undeclared=True, may_be_unique=rows_are_groups)
        )
    elif factor.counts is None or factor.listed:
        allowed = factor.order if factor.listed else None
        values = scope.learn(Levels(expr, name, kind, allowed=allowed))
        values += (None,) * (None in (factor.order or ()))
    else:
        values = factor.order
    if not values:
        raise DataError(f"{name} has no values in the rows that are used.")
    if factor is None or factor.order is None:
        pairs = [(value, label_of(value, kind)) for value in values]
    else:
        present = set(values)
        pairs = [p for p in zip(factor.order, column.labels(), strict=True) if p[0] in present]
        if len(pairs) < len(present):
            raise DataError(f"{name} has values that are not among its categories.")
    levels: dict[str, list[Any]] = {}
    for value, label in pairs:
        levels.setdefault(label, []).append(value)
    return levels
