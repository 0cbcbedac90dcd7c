"""Which coefficients belong to each raw column: all of them, the nonlinear and the interacting.

A spline has no column for its linear part, and a factor that is coded in full has a constant hidden
among its columns. So the design is first *rebased*: such a variable's columns are replaced by
others of the same span, in which the constant and the line are columns of their own. The model
is then the same, and every hypothesis sets some of its coefficients to 0.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..families.layout import ParameterLayout
from ..plan.expr import Expr, columns_of
from ..plan.schema import Plan, Term, width_of
from ..util.typing import Floats


class Hypothesis(NamedTuple):
    """That these columns of the rebased design have no effect."""

    variable: str
    part: str
    """"all", "nonlinear" or "interactions"."""
    columns: list[int]

    @property
    def label(self) -> str:
        """Its name in a table."""
        return self.variable if self.part == "all" else f"{self.variable}: {self.part}"


class _Basis(NamedTuple):
    """How one variable's columns in one term are rebased."""

    width: int
    constant: int | None = None
    line: int | None = None
    """The column that is a straight line in the variable's expression."""
    swaps: tuple[tuple[int, Floats], ...] = ()
    """In turn, a column and the combination of columns, 1 in its own place, that replaces it."""


class Rebased:
    """A plan's hypotheses, with the plan and the coefficients in which they hold."""

    def __init__(self, plan: Plan) -> None:
        self._original = plan
        variables = plan.data["variables"]
        self._terms = [
            (term, [_basis(variables[p["variable"]], p.get("coding")) for p in data["parts"]])
            for term, data in zip(plan.terms, plan.data["terms"], strict=True)
        ]

    def hypotheses(self) -> Iterator[Hypothesis]:
        """For each raw column, its whole effect, and then the parts that it has."""
        lines = _linear_forms(self._original)
        whole: dict[str, list[int]] = {}
        nonlinear: dict[str, list[int]] = {}
        interacting: dict[str, list[int]] = {}
        for term, bases in self._terms:
            columns, shape = _columns(term, bases), [basis.width for basis in bases]
            degrees: dict[str, Any] = {}
            for variable, basis, at in zip(term.variables, bases, np.indices(shape), strict=True):
                for name in dict.fromkeys(columns_of(variable["expr"])):
                    has_line = lines.get(name) is variable or _is_linear(variable, name)
                    degree = np.where((has_line & (at == basis.line)) | _marks_gaps(variable), 1, 2)
                    degrees[name] = degrees.get(name, 0) + degree * (at != basis.constant)
            involved = sum(degree > 0 for degree in degrees.values())
            for name, degree in degrees.items():
                whole.setdefault(name, []).extend(columns[degree > 0].tolist())
                nonlinear.setdefault(name, []).extend(columns[degree > 1].tolist())
                interacting.setdefault(name, []).extend(columns[(degree > 0) & (involved > 1)])
        for name, own in whole.items():
            yield Hypothesis(name, "all", sorted(own))
            if name in lines and nonlinear[name]:
                yield Hypothesis(name, "nonlinear", sorted(nonlinear[name]))
            if interacting[name]:
                yield Hypothesis(name, "interactions", sorted(map(int, interacting[name])))

    def plan(self) -> Plan | None:
        """The rebased plan, or None if that is the plan itself."""
        if not any(basis.swaps for _, bases in self._terms for basis in bases):
            return None
        data = self._original.data
        variables, terms = list(data["variables"]), []
        for (term, bases), own in zip(self._terms, data["terms"], strict=True):
            parts = []
            for part, variable, basis in zip(own["parts"], term.variables, bases, strict=True):
                if basis.swaps and variable["kind"] == "curve":
                    table = _swapped(np.array(variable["coefficients"]), basis)
                    variables[part["variable"]] = variable | {"coefficients": table.tolist()}
                elif basis.swaps:
                    matrix = _swapped(np.eye(basis.width), basis).T
                    part = part | {"coding": {"matrix": matrix.tolist()}}
                parts.append(part)
            terms.append(own | {"parts": parts})
        return Plan(data | {"variables": variables, "terms": terms})

    def converted(self, rows: Floats, layout: ParameterLayout, rounding: float = 0) -> Floats:
        """From a row for each of the model's coefficients, one for each rebased coefficient.

        An entry that cancels to less than the share `rounding` of its size becomes 0.
        """
        if not any(basis.swaps for _, bases in self._terms for basis in bases):
            return rows
        rows = rows.copy()
        for term, bases in self._terms:
            for axis, basis in enumerate(bases):
                columns = np.moveaxis(_columns(term, bases), axis, 0).reshape(basis.width, -1)
                for replaced, weights in basis.swaps:
                    own = rows[layout.positions(columns[replaced].tolist())]
                    for other in set(np.flatnonzero(weights)) - {replaced}:
                        at = layout.positions(columns[other].tolist())
                        rest = rows[at] - weights[other] * own
                        rows[at] = np.where(abs(rest) < rounding * abs(rows[at]), 0, rest)
        return rows


def _columns(term: Term, bases: list[_Basis]) -> NDArray[np.intp]:
    """A term's columns, with an axis for each variable. The first varies fastest."""
    shape = [basis.width for basis in bases]
    return np.arange(term.columns.start, term.columns.stop).reshape(shape, order="F")


def _basis(variable: dict[str, Any], coding: Any) -> _Basis:
    width = width_of(variable, coding)
    if variable["kind"] == "number":
        return _Basis(width, line=0)
    if variable["kind"] == "factor":
        return _Basis(width, 0, swaps=((0, np.ones(width)),)) if coding == "full" else _Basis(width)
    table, basis = np.array(variable["coefficients"]), _Basis(width)
    # The table is by column, piece and power. A line may have any constant in each piece.
    for name, lowest in (("constant", 0), ("line", 1)):
        powers = _swapped(table, basis)[:, :, lowest:]
        target = np.zeros(powers.shape[1:])
        target[:, :1] = 1
        matrix = powers.reshape(width, -1).T.copy()
        if basis.constant is not None:
            matrix[:, basis.constant] = 0
        weights = np.linalg.lstsq(matrix, target.ravel())[0]
        if target.size and np.abs(matrix @ weights - target.ravel()).max() < 1e-7:
            replaced = int(np.abs(weights).argmax())
            weights = np.where(abs(weights) > 1e-12 * abs(weights[replaced]), weights, 0)
            swap = ((replaced, weights / weights[replaced]),) * int(np.count_nonzero(weights) > 1)
            basis = basis._replace(swaps=basis.swaps + swap, **{name: replaced})
    return basis


def _swapped(table: Floats, basis: _Basis) -> Floats:
    """A table with an entry for each of a variable's columns, after the swaps."""
    table = table.copy()
    for replaced, weights in basis.swaps:
        table[replaced] = np.tensordot(weights, table, 1)
    return table


def _linear_forms(plan: Plan) -> dict[str, dict[str, Any]]:
    """For each raw column that has one, the variable that counts as its straight line.

    That is the column itself, shifted or scaled; or else the argument of its only spline, so
    that ``ns(log(x), 3)`` is tested against ``log(x)``.
    """
    readers: dict[str, list[dict[str, Any]]] = {}
    for variable in plan.data["variables"]:
        if len(names := set(columns_of(variable["expr"]))) == 1 and not _marks_gaps(variable):
            readers.setdefault(names.pop(), []).append(variable)
    forms = {}
    for name, variables in readers.items():
        lines = [variable for variable in variables if _is_linear(variable, name)]
        if lines or [variable["kind"] for variable in variables] == ["curve"]:
            forms[name] = (lines or variables)[0]
    return forms


def _is_linear(variable: dict[str, Any], name: str) -> bool:
    return variable["kind"] != "factor" and _degree(variable["expr"], name) == 1


def _marks_gaps(variable: dict[str, Any]) -> bool:
    """Whether it is ``is.na(x)``, which is part of the effect of x but not of its shape."""
    return "missing" in variable["expr"]


def _degree(expr: Expr, name: str) -> int:
    """0 if the expression does not read the column, 1 if it is linear in it, and otherwise more."""
    if name not in columns_of(expr):
        return 0
    function, operands = expr.get("call", (None, []))
    degrees = [_degree(operand, name) for operand in operands]
    if function == "ifelse" and "missing" in operands[0]:
        return max(degrees[1:])
    if function in ("+", "-", "negate"):
        return max(degrees)
    if function == "*" or (function == "/" and not degrees[1]):
        return sum(degrees)
    return 1 if "column" in expr else 2
