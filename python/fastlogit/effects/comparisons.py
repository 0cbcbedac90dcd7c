"""What each row of a table of odds ratios compares."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from .. import _core
from ..data.table import Table
from ..plan.derivative import ZERO, derivative, jumps
from ..plan.schema import INTERCEPT, Term, columns_of
from ..util.errors import DataError, listing
from ..util.typing import Floats
from . import wording
from .predictors import Predictor, columns_of_model, predictors_of, read_units

if TYPE_CHECKING:
    from ..results.result import FitResult

Kind = Literal["baseline", "number", "level", "part"]


class Comparison(NamedTuple):
    """A coefficient times `scale`, or the combination `contrast` of several."""

    name: str
    kind: Kind
    """A "part" of an interaction, a curve or a contrast is no variable's odds ratio."""
    subject: str
    """The variable, or for a part, the term."""
    label: str
    """The unit, the two levels, or what this is a part of."""
    column: int | None = None
    scale: float = 1.0
    contrast: Floats | None = None
    where: str = ""
    """The values of other variables at which alone it holds."""
    levels: tuple[str, str] = ("", "")
    """A level, and the reference."""

    @property
    def description(self) -> str:
        return self.label + f", where {self.where}" * bool(self.where)


def comparisons_of(model: FitResult, per: Any, point: Mapping[str, Any]) -> list[Comparison]:
    """One for each coefficient; but a variable that `point` places is compared there instead."""
    plan, columns = model.plan, columns_of_model(model.plan)
    units = read_units("per", per, numeric_names(model))
    by_term = {
        -1: [Comparison(INTERCEPT, "baseline", INTERCEPT, "baseline odds", 0)] * plan.intercept
    }
    unused = set(units)
    for at in range(len(plan.terms)):
        by_term[at] = list(_of_term(model, at, columns, units, unused))
    placed = [p for p in predictors_of(columns, units) if point and _context(p) & point.keys()]
    for predictor in placed:
        for at in predictor.terms:
            by_term[at] = by_term[at] if len(plan.terms[at].variables) > 1 else []
    for predictor in reversed(placed):
        by_term[predictor.terms[0]][:0] = _at_point(model, predictor, point, units)
        unused.discard(predictor.name)
    if unused:
        name = min(unused)
        raise DataError(
            f"{name!r} has no one odds ratio per unit, because it is in a curve or a transform. "
            f"Say where to take it, as in at={{{name!r}: value}}."
        )
    return [comparison for comparisons in by_term.values() for comparison in comparisons]


def numeric_names(model: FitResult) -> list[str]:
    """What can be given a unit: raw numbers, and variables such as ``log(x)``."""
    names = [
        name for name, column in columns_of_model(model.plan).items() if not column.is_discrete
    ]
    return names + [v["name"] for v in model.plan.data["variables"] if v["kind"] == "number"]


def _of_term(
    model: FitResult,
    at: int,
    columns: dict[str, Predictor],
    units: dict[str, float],
    unused: set[str],
) -> Iterator[Comparison]:
    term, parts = model.plan.terms[at], model.plan.data["terms"][at]["parts"]
    span = range(term.columns.start, term.columns.stop)
    variable, coding = term.variables[0], parts[0].get("coding")
    where = _where(model, term, columns) if len(parts) == 1 else None
    if where is None or variable["kind"] == "curve" or isinstance(coding, dict):
        label, scale = "part of a curve", 1.0
        if len(parts) > 1:
            scaled = [_unit(v, columns, units, set()) for v in term.variables]
            scale = math.prod(size for size, _, _ in scaled)
            given = [f"per {unit} {name}" for size, name, unit in scaled if size != 1]
            label = ", ".join(["interaction", *given])
        elif coding:
            label = "contrast of levels"
        for column in span:
            yield Comparison(model.names[column], "part", term.name, label, column, scale)
    elif variable["kind"] == "number":
        scale, subject, unit = _unit(variable, columns, units, unused)
        label = f"per {unit}" + f" {subject}" * (subject != term.name)
        yield Comparison(term.name, "number", subject, label, span[0], scale, where=where)
    else:
        first, labels = variable["labels"][0], variable["labels"][-len(span) :]
        for column, level in zip(span, labels, strict=True):
            kind: Kind = "level" if coding == "treatment" else "baseline"
            label = f"{level} vs {first}" if kind == "level" else f"baseline odds of {level}"
            described = model.names[column], kind, term.name, label, column
            yield Comparison(*described, where=where, levels=(level, first))


def _unit(
    variable: dict[str, Any],
    columns: dict[str, Predictor],
    units: dict[str, float],
    unused: set[str],
) -> tuple[float, str, str]:
    """How far a variable moves over the unit that was asked for, and of what that is a unit."""
    name = variable["name"]
    if variable["kind"] != "number":
        return 1.0, name, "1"
    raw = [column for column in columns_of(variable["expr"]) if column in units]
    slope = derivative(variable["expr"], raw[0]).get("value") if len(set(raw)) == 1 else None
    if name in units:
        slope = 1.0
    elif slope and not jumps(variable["expr"], raw[0]):
        name = raw[0]
    else:
        return 1.0, name, "1"
    unused.discard(name)
    return slope * units[name], name, wording.amount(units[name])


def _where(model: FitResult, term: Term, columns: dict[str, Predictor]) -> str | None:
    """The values at which a main effect's coefficients are odds ratios, or None if at none."""
    plan, (variable,) = model.plan, term.variables
    own = set(columns_of(variable["expr"]))
    conditions: dict[str, Any] = {}
    if any(columns[name].in_offset or len(columns[name].variables) > 1 for name in own):
        return None
    for at in sorted({at for name in own for at in columns[name].terms}):
        parts = zip(plan.terms[at].variables, plan.data["terms"][at]["parts"], strict=True)
        others = [(other, part.get("coding")) for other, part in parts if other is not variable]
        # A product is 0 wherever one of its factors is.
        zeros = {
            other["name"]: other["labels"][0] if coding else 0
            for other, coding in others
            if coding == "treatment" or other["kind"] == "number"
        }
        if others and not zeros:
            return None
        if not zeros.keys() & conditions.keys():
            conditions |= zeros
    return wording.setting(conditions, len(conditions))


def _context(predictor: Predictor) -> set[str]:
    """The columns whose values decide a predictor's odds ratio."""
    context = set(predictor.partners)
    if predictor.is_discrete:
        terms = predictor.plan.data["terms"]
        is_plain = terms[predictor.terms[0]]["parts"][0].get("coding") == "treatment"
        return context if context or is_plain else {predictor.name}
    piece = predictor.slope_piece
    is_curved = piece is None or predictor.name in dict(piece.plan.inputs) or predictor.jumps
    return context | {predictor.name} if is_curved else context


def _at_point(
    model: FitResult, predictor: Predictor, point: Mapping[str, Any], units: dict[str, float]
) -> list[Comparison]:
    name, context = predictor.name, _context(predictor)
    if missing := sorted(context - point.keys()):
        raise DataError(
            f"the odds ratio of {name!r} also depends on {listing(missing)}. Add that to at=."
        )
    if predictor.in_offset and derivative(model.plan.data["offset"], name) != ZERO:
        raise DataError(f"{name!r} is also in the offset. Use marginal_effects for its effect.")
    others = {partner: point[partner] for partner in predictor.partners}
    where = wording.setting(others, len(others))
    if predictor.is_discrete:
        levels = predictor.levels()
        if levels is None:
            raise DataError(f"{name!r} is not a factor of the model. Use marginal_effects.")
        first, *labels = levels
        values = list(levels.values())
        described = [
            Comparison(predictor.prefix + v, "level", name, f"{v} vs {first}", levels=(v, first))
            for v in labels
        ]
    else:
        start, unit = point.get(name, 0.0), units.get(name, 1.0)
        if isinstance(start, str):
            raise DataError(f"at must give {name!r} a number, not {start!r}.")
        values = [start, start + unit]
        ends = wording.amount(values[1]), wording.amount(start)
        described = [
            Comparison(name, "level", name, " vs ".join(ends), levels=ends)
            if name in context
            else Comparison(name, "number", name, f"per {wording.amount(unit)}")
        ]
    table = Table([name], len(values), lambda _: values).with_values(others)
    design, _ = table.design(predictor.piece.plan.compiled)
    for k, comparison in enumerate(described):
        signs, contrast = np.zeros(len(values)), np.zeros(len(model.names))
        signs[[0, k + 1]] = -1, 1
        contrast[predictor.piece.columns] = _core.column_sums(design, signs, 1)
        touched = np.flatnonzero(contrast)
        single = (
            {"column": int(touched[0]), "scale": contrast[touched[0]]} if len(touched) == 1 else {}
        )
        described[k] = comparison._replace(contrast=contrast, where=where, **single)
    return described
