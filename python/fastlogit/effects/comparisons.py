"""What each coefficient compares: a unit, two levels, or only part of something."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

from ..plan.derivative import derivative, jumps
from ..plan.expr import columns_of
from ..plan.schema import INTERCEPT, Plan, Term
from ..results.result import FitResult
from ..text import numbers
from .predictors import Setting, Variable, marks_missing, raw_predictors, where_present
from .wording import where

Kind = Literal["baseline", "unit", "level", "interaction", "curve", "contrast", "evidence"]
_PARTS = {
    "interaction": "interaction",
    "curve": "part of a curve",
    "contrast": "contrast of levels",
    "evidence": "per 1 weight of evidence",
}


class Comparison(NamedTuple):
    """A combination of design columns, and what its coefficients' sum compares."""

    name: str
    kind: Kind
    subject: str
    """The variable, or for a part of something, the term."""
    columns: tuple[int, ...]
    weights: tuple[float, ...] = (1.0,)
    level: Setting | None = None
    reference: Setting | None = None
    units: tuple[tuple[str, float], ...] = ()
    """The numbers that move, and how far each does."""
    where: tuple[Setting, ...] = ()
    """The values of other variables at which alone it holds."""
    has_error: bool = True
    """False for two bins that are coded by their weights of evidence."""

    @property
    def is_part(self) -> bool:
        """Whether it is part of an interaction, a curve or a coding, and no variable's effect."""
        return self.kind in _PARTS

    @property
    def unit(self) -> str:
        """Its units in words, or nothing if they are all 1."""
        return ", ".join(
            f"per {numbers.amount(size)}" + (f" {name}" if self.is_part else "")
            for name, size in self.units
            if size != 1
        )

    @property
    def description(self) -> str:
        """What it compares, in a few words."""
        if self.is_part:
            return ", ".join(filter(None, [_PARTS[self.kind], self.unit]))
        if self.kind == "baseline":
            text = "baseline odds" + (f" of {self.level.label}" if self.level else "")
        elif self.level and self.reference:
            text = f"{self.level.label} vs {self.reference.label}"
        else:
            is_transform = self.subject != self.name.strip("`")
            text = (self.unit or "per 1") + (f" {self.subject}" if is_transform else "")
        return text + (f", where {where(self.where)}" if self.where else "")


def numeric_names(plan: Plan) -> list[str]:
    """What can be given a unit: raw numbers, and variables such as ``log(x)``."""
    names = [name for name, column in raw_predictors(plan).items() if not column.is_discrete]
    return names + [v["name"] for v in plan.data["variables"] if v["kind"] == "number"]


def of_intercept(model: FitResult) -> list[Comparison]:
    """The intercept's row, if the model has that coefficient."""
    has_intercept = model.plan.intercept and not model.estimates.layout.omits_intercept
    return [Comparison(INTERCEPT, "baseline", INTERCEPT, (0,))] if has_intercept else []


def of_term(
    model: FitResult, at: int, units: dict[str, float], is_binary: Callable[[str], bool]
) -> Iterator[Comparison]:
    """A comparison for each coefficient of the term at this position."""
    plan = model.plan
    term, parts = plan.terms[at], plan.data["terms"][at]["parts"]
    span, variable = range(term.columns.start, term.columns.stop), term.variables[0]
    coding = parts[0].get("coding")
    held = _where_alone(plan, term) if len(parts) == 1 else None
    if held is None or variable["kind"] == "curve" or isinstance(coding, dict):
        kind: Kind = "interaction" if len(parts) > 1 else "contrast" if coding else "curve"
        if kind == "contrast" and "counts" in variable:
            kind = "evidence"
        moves = [_move(v, units) for v in term.variables] if kind == "interaction" else []
        scale, moved = math.prod(size for size, _ in moves), tuple(unit for _, unit in moves)
        for column in span:
            yield Comparison(plan.names[column], kind, term.name, (column,), (scale,), units=moved)
    elif variable["kind"] == "number":
        scale, (subject, size) = _move(variable, units)
        line = Comparison(term.name, "unit", subject, (span[0],), (scale,), where=held)
        is_raw = "column" in where_present(variable["expr"])
        if is_raw and subject not in units and is_binary(subject):
            zero, one = Setting.zero_and_one(subject)
            yield line._replace(kind="level", level=one, reference=zero)
        else:
            yield line._replace(units=((subject, size),))
    else:
        first, *others = levels = Setting.of_factor(term.name, variable, "")
        is_baseline = coding == "full" and not plan.intercept and not model.settings.penalty
        for level in levels if is_baseline else others:
            column = span[level.position - (coding != "full")]
            row = Comparison(plan.names[column], "level", term.name, (column,), where=held)
            if is_baseline:
                row = row._replace(kind="baseline")
            elif coding == "full":
                row = row._replace(columns=(column, span[0]), weights=(1.0, -1.0))
            yield row._replace(level=level, reference=None if is_baseline else first)


def _move(variable: Variable, units: dict[str, float]) -> tuple[float, tuple[str, float]]:
    """How far a variable moves over the unit that was asked for; and that unit's name and size."""
    name, expr = _name_of(variable), where_present(variable["expr"])
    if variable["kind"] == "number" and (unit := units.get(variable["name"])):
        return unit, (name, unit)
    raw = {column for column in columns_of(expr) if column in units}
    if variable["kind"] == "number" and len(raw) == 1:
        (column,) = raw
        if (slope := derivative(expr, column).get("value")) and not jumps(expr, column):
            return slope * units[column], (column, units[column])
    return 1.0, (name, 1.0)


def _where_alone(plan: Plan, term: Term) -> tuple[Setting, ...] | None:
    """The values at which a main effect's coefficients are odds ratios, or None if at none."""
    (variable,), columns = term.variables, raw_predictors(plan)
    own = [columns[name] for name in columns_of(variable["expr"])]
    for column in own if not marks_missing(variable) else ():
        # Whether a column is missing does not change as its value does.
        if column.in_offset or sum(not marks_missing(v) for v in column.variables) > 1:
            return None
    held: dict[str, Setting] = {}
    for at in sorted({at for column in own for at in column.terms}):
        parts = zip(plan.terms[at].variables, plan.data["terms"][at]["parts"], strict=True)
        others = [(other, part.get("coding")) for other, part in parts if other is not variable]
        if len(others) == len(plan.terms[at].variables):
            continue
        # A product is 0 wherever one of its factors is.
        zeros = {
            other["name"]: _zero_of(other, coding)
            for other, coding in others
            if coding == "treatment" or other["kind"] == "number"
        }
        if others and not zeros:
            return None
        if not zeros.keys() & held.keys():
            held |= zeros
    return tuple(held.values())


def _zero_of(variable: Variable, coding: Any) -> Setting:
    if coding:
        return Setting.of_factor(variable["name"], variable, "")[0]
    return Setting.of_number(_name_of(variable), 0.0)


def _name_of(number: Variable) -> str:
    """A number's name, without the backticks that a formula may need."""
    return str(where_present(number["expr"]).get("column", number["name"]))
