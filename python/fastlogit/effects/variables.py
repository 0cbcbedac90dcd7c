"""Comparisons of whole variables, through every curve and interaction that they are in."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import product
from typing import Literal, NamedTuple

import numpy as np

from .. import _core
from ..data.table import Table
from ..plan.derivative import ZERO, derivative
from ..plan.expr import columns_of
from ..results.result import FitResult
from ..util.errors import DataError, listing
from ..util.typing import Label
from . import typical
from .comparisons import Comparison, of_intercept, of_term
from .grid import ReferenceGrid
from .predictors import Predictor, Setting, by_any_name, predictors_of, where_present, with_settable

By = Literal["coefficient", "variable"]
# A variable is shown at each combination of the values of those that it interacts with, up to
# these counts for one of them and for several. Any others are held at a typical value.
_MOST_FOR_ONE, _MOST_FOR_SEVERAL = 12, 6


class _Request(NamedTuple):
    model: FitResult
    units: dict[str, float]
    point: Mapping[str, Label]
    rows: ReferenceGrid | None
    """They show the quartiles, and which columns hold only 0 and 1."""

    def is_binary(self, name: str) -> bool:
        return self.rows is not None and self.rows.is_binary(name)


def comparisons_of(
    model: FitResult,
    by: By,
    units: dict[str, float],
    point: Mapping[str, Label],
    rows: ReferenceGrid | None,
) -> list[Comparison]:
    """The rows of a table of odds ratios.

    Each coefficient has one. But a variable whose coefficients mean little alone is compared as a
    whole instead: always if `by` is "variable", and otherwise if `point` says where.
    """
    plan, request = model.plan, _Request(model, units, point, rows)
    by_term = [list(of_term(model, at, units, request.is_binary)) for at in range(len(plan.terms))]
    whole = {}
    predictors = {name: own.when_present for name, own in predictors_of(plan, units).items()}
    for predictor in predictors.values() if by == "variable" or point else ():
        if by == "variable" and _needs_placing(predictor, by_term, units):
            whole[predictor] = _at_typical_values(request, predictor, predictors)
        elif by == "coefficient" and _context(predictor) & point.keys():
            whole[predictor] = _at_point(request, predictor)

    whole = {predictor: found for predictor, found in whole.items() if found}
    covered = {column for found in whole.values() for own in found for column in own.columns}
    for predictor in whole:
        for at in predictor.terms:
            term = plan.terms[at]
            is_covered = not covered.isdisjoint(range(term.columns.start, term.columns.stop))
            if (is_covered and len(term.variables) == 1) or _is_shown(at, by, predictors, whole):
                by_term[at] = []
    for predictor, found in reversed(whole.items()):
        by_term[predictor.terms[0]][:0] = found
    comparisons = [*of_intercept(model), *(own for found in by_term for own in found)]

    used = {name for own in comparisons if not own.is_part for name, _ in own.units}
    used |= {own.name for own in comparisons if own.kind == "unit"}
    if unused := sorted(units.keys() - used - {predictor.name for predictor in whole}):
        raise DataError(
            f"{unused[0]!r} has no one odds ratio per unit, because it is in a curve or a "
            f"transform. Say where to take it, as in at={{{unused[0]!r}: value}}."
        )
    return comparisons


def _is_shown(
    at: int, by: By, predictors: dict[str, Predictor], whole: dict[Predictor, list[Comparison]]
) -> bool:
    """Whether an interaction needs no rows of its own, as all its variables are shown whole."""
    members = [predictor for predictor in predictors.values() if at in predictor.terms]
    is_interaction = len(members[0].plan.terms[at].variables) > 1
    return by == "variable" and is_interaction and all(member in whole for member in members)


def _needs_placing(
    predictor: Predictor, by_term: list[list[Comparison]], units: dict[str, float]
) -> bool:
    """Whether a variable's coefficients fail to show its effect."""
    rows = [own for at in predictor.terms for own in by_term[at]]
    if any(own.is_part or own.where or own.kind == "baseline" for own in rows):
        return True
    # A transform such as log(x) is easier to read at the quartiles of x. One such as I(a / b), or
    # one that has been given a unit, is a variable in its own right.
    is_own_variable = predictor.partners or predictor.jumps or rows[0].name in units
    return _is_curved(predictor) and not is_own_variable


def _is_curved(predictor: Predictor) -> bool:
    """Whether a number's odds ratio depends on its own value."""
    if predictor.is_discrete:
        return False
    if predictor.slopes is None or predictor.jumps:
        return True
    data = predictor.slopes.plan.data
    exprs = [data["offset"] or ZERO, *(variable["expr"] for variable in data["variables"])]
    return any(predictor.name in columns_of(expr, tested=False) for expr in exprs)


def _context(predictor: Predictor) -> set[str]:
    """The columns whose values decide a predictor's odds ratio."""
    coding = predictor.plan.data["terms"][predictor.terms[0]]["parts"][0].get("coding")
    is_contrast = predictor.is_discrete and coding != "treatment" and not predictor.partners
    return {*predictor.partners, *[predictor.name] * (is_contrast or _is_curved(predictor))}


def _moves_offset(predictor: Predictor) -> bool:
    offset = predictor.plan.data["offset"]
    return predictor.in_offset and derivative(offset, predictor.name) != ZERO


def _at_point(request: _Request, predictor: Predictor) -> list[Comparison]:
    """A variable's comparisons at the point that the user gave, which must settle them."""
    name, point = predictor.name, request.point
    if missing := sorted(_context(predictor) - point.keys()):
        raise DataError(
            f"the odds ratio of {name!r} also depends on {listing(missing)}. Add that to at=."
        )
    if _moves_offset(predictor):
        raise DataError(f"{name!r} is also in the offset. Use marginal_effects for its effect.")
    if not (values := _own_values(request, predictor)):
        raise DataError(f"{name!r} is not a factor of the model. Use marginal_effects.")
    held = tuple(_given(request, partner) for partner in predictor.partners)
    return _compare(request, predictor, values, held)


def _at_typical_values(
    request: _Request, predictor: Predictor, predictors: dict[str, Predictor]
) -> list[Comparison]:
    """A variable's comparisons at its partners' levels and quartiles, if those are known."""
    known, choices = by_any_name(predictor.plan, predictors), {}
    for name in predictor.partners:
        partner = known.get(name)
        if partner is None:
            return []
        if name in request.point and _columns_of(partner) <= request.point.keys():
            choices[name] = [_given(request, name)]
        else:
            choices[partner.name] = _spread(request, partner)
    values = _own_values(request, predictor)
    if not values or not all(choices.values()) or _moves_offset(predictor):
        return []
    count = 1
    for name in sorted(choices, key=lambda name: (not choices[name][0].factor, name)):
        if count * len(choices[name]) > (_MOST_FOR_SEVERAL if count > 1 else _MOST_FOR_ONE):
            choices[name] = [_typical(request, choices[name])]
        count *= len(choices[name])
    combinations = product(*choices.values())
    return [own for held in combinations for own in _compare(request, predictor, values, held)]


def _columns_of(predictor: Predictor) -> set[str]:
    return set(columns_of(predictor.variables[0]["expr"])) if predictor.is_derived else set()


def _given(request: _Request, name: str) -> Setting:
    """A raw column at the value that `at` gives it."""
    value, predictor = request.point[name], predictors_of(request.model.plan, [name]).get(name)
    if isinstance(value, str) or (predictor and predictor.is_discrete):
        return Setting.of_values(name, [value], dict(request.model.plan.inputs)[name])[0]
    return Setting.of_number(name, value)


def _spread(request: _Request, predictor: Predictor) -> list[Setting]:
    """A variable's levels or quartiles. Without the rows: a spline's knots, or 0 for a line."""
    name, rows = predictor.name, request.rows
    if predictor.is_discrete:
        return rows.levels(predictor) if rows else predictor.levels or []
    if request.is_binary(name):
        return Setting.zero_and_one(name)
    if rows:
        values = typical.quartiles(rows.numbers(name), rows.weights)
    else:
        curves = (v for v in predictor.variables if v["kind"] == "curve")
        curves = (v for v in curves if "column" in where_present(v["expr"]))
        values = next(map(typical.knots, curves), [] if _is_curved(predictor) else [0.0])
    return [Setting.of_number(name, value) for value in values]


def _typical(request: _Request, values: list[Setting]) -> Setting:
    """The commonest of some levels, or the middle of some quartiles."""
    if values[0].factor is None:
        return values[len(values) // 2]
    if (rows := request.rows) is None:
        return values[0]
    return values[int(np.bincount(rows.codes(values[0]), rows.weights).round(10).argmax())]


def _own_values(request: _Request, predictor: Predictor) -> list[Setting]:
    """The values at which a variable is compared, the reference first."""
    name, point, units = predictor.name, request.point, request.units
    if predictor.is_discrete or (name not in units and request.is_binary(name)):
        return _spread(request, predictor)
    if not _is_curved(predictor):
        start: Label = 0.0
    elif name in point:
        start = point[name]
    elif name in units and (quartiles := _spread(request, predictor)):
        start = _typical(request, quartiles).value
    else:
        return _spread(request, predictor)
    if isinstance(start, str):
        raise DataError(f"at must give {name!r} a number, not {start!r}.")
    return [Setting.of_number(name, value) for value in (start, start + units.get(name, 1.0))]


def _compare(
    request: _Request, predictor: Predictor, values: list[Setting], held: tuple[Setting, ...]
) -> list[Comparison]:
    """Each value against the first, as the difference of their rows of the design."""
    name, (first, *others) = predictor.name, values
    table = Table([name], len(values), lambda _: [own.value for own in values])
    table = table.with_values({own.name: own.value for own in held})
    plan, columns = predictor.observed
    design, _ = table.design(with_settable(plan, table.names).compiled)
    is_line = first.factor is None and not _is_curved(predictor)
    found = []
    for k, level in enumerate(others, 1):
        signs = np.zeros(len(values))
        signs[[0, k]] = -1, 1
        weights = _core.column_sums(design, signs, 1)
        touched = tuple(columns[weights != 0].tolist()), tuple(weights[weights != 0].tolist())
        if is_line:
            units = ((name, request.units.get(name, 1.0)),)
            found.append(Comparison(name, "unit", name, *touched, units=units, where=held))
        else:
            row = predictor.prefix + level.label if predictor.is_discrete else name
            pair = Comparison(row, "level", predictor.prefix, *touched, level, first, (), held)
            found.append(pair._replace(has_error=not predictor.is_weight_of_evidence))
    return found
