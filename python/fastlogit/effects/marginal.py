"""How the probability changes with each variable."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..util import normal
from ..util.checks import check_names, check_number, read_names
from ..util.errors import DataError, listing
from ..util.typing import Floats
from . import averages, estimable, wording
from .averages import Averages
from .population import Population, population_of
from .predictors import Predictor, columns_of_model, predictors_of, read_units

if TYPE_CHECKING:
    import pandas as pd

    from ..results.result import FitResult


class _Effect(NamedTuple):
    name: str
    variable: str
    contrast: str
    effect: float
    se: float


def marginal_effects(
    model: FitResult,
    at: Any = "average",
    step: Any = None,
    data: Any = None,
    *,
    variables: Any = None,
    level: float = 0.95,
    weights: Any = None,
    offset: Any = None,
) -> pd.DataFrame:
    """Each variable's `effect` on the probability, with its delta-method error and interval.

    A number's effect is a slope, through every term that it is in. A factor has a row for each
    level, compared with the first. A penalised model gives the effects alone.

    Args:
        at: "average" averages over the rows. "median" takes one row of medians and commonest
            levels. A dict sets some columns, and averages over the others.
        step: Gives the change over so many units in place of the slope: one number for every
            numeric column, or a dict by column.
        data: The rows to use, by default the training rows. They need no response.
        variables: Only these columns.
        level: The intervals' coverage.
        weights: Those of `data`: by default the fit's column if `data` has it; False for none.
        offset: That of `data`, for a model whose offset was an array.
    """
    from ..text.frame import Effects

    reach = normal.quantile(level)
    columns = columns_of_model(model.plan)
    steps = _steps(step, [name for name, column in columns.items() if not column.is_discrete])
    predictors = _chosen(predictors_of(columns, steps), columns, variables)
    rows = population_of(model, at, data, weights, offset)
    lines = _of_lines(rows, [p for p in predictors if p.column is not None], steps)
    found: list[_Effect] = []
    notes: list[str] = []
    for predictor in predictors:
        if predictor.name in lines:
            found.append(lines[predictor.name])
        elif predictor.is_discrete:
            found += _of_levels(rows, predictor)
        elif predictor.name in steps:
            found.append(_of_step(rows, predictor, steps[predictor.name]))
        else:
            found.append(_of_slope(rows, predictor, notes))

    effect, se = np.array([row[-2:] for row in found], float).reshape(-1, 2).T
    table = {
        "variable": [row.variable for row in found],
        "contrast": [row.contrast for row in found],
    }
    figures = {"effect": effect}
    if averages.has_errors(rows):
        z, p_values = normal.tests(effect, se)
        figures |= {"se": se, "z": z, "p_value": p_values}
        figures |= {"lower": effect - reach * se, "upper": effect + reach * se}
        if model.estimates.inestimable and np.isnan(se).any():
            notes.append("NA marks what aliased or diverging coefficients leave undetermined.")
    result = Effects({**table, **figures}, index=[row.name for row in found])
    result.heading, result.notes = _heading(rows, level), notes
    return result


def _heading(rows: Population, level: float) -> str:
    text = f"Changes in the probability of {wording.event_of(rows.model)}"
    text += f" at {wording.setting(rows.fixed)}" * bool(rows.fixed)
    if len(rows.weights) > 1:
        text += f", averaged over {np.count_nonzero(rows.weights):,} rows"
    if averages.has_errors(rows):
        text += f", with {wording.percent(level)} intervals{wording.errors_of(rows.model)}"
    return f"{text}. An effect of 0.01 is one percentage point."


def _steps(step: Any, numeric: list[str]) -> dict[str, float]:
    if step is None:
        return {}
    if hasattr(step, "items"):
        return read_units("step", step, numeric)
    check_number("step", step, "other than 0, or a dict by column", bool)
    if not numeric:
        raise DataError("step is for numeric columns, and the model has none. Leave it out.")
    return dict.fromkeys(numeric, float(step))


def _chosen(every: list[Predictor], columns: dict[str, Predictor], wanted: Any) -> list[Predictor]:
    if wanted is None:
        return every
    wanted = read_names("variables", wanted)
    by_variable = {id(p.variables[0]): p for p in every if p.is_derived}
    known = {name: by_variable.get(id(column.variables[0])) for name, column in columns.items()}
    known |= {predictor.name: predictor for predictor in every}
    check_names("variables", wanted, known)
    return [predictor for predictor in dict.fromkeys(known[name] for name in wanted) if predictor]


def _of_lines(
    rows: Population, lines: list[Predictor], steps: dict[str, float]
) -> dict[str, _Effect]:
    """Straight lines in no interaction, which share their passes however many they are."""
    found = {}
    for is_stepped, method in ((False, averages.line_slopes), (True, averages.line_steps)):
        if group := [line for line in lines if (line.name in steps) == is_stepped]:
            columns = np.array([line.column for line in group])
            moves = np.array([(line.scale or 0) * steps.get(line.name, 1) for line in group])
            effects, errors = _judged(rows, method(rows, columns, moves))
            errors[np.isin(columns, rows.model.estimates.inestimable)] = np.nan
            effects[np.isnan(rows.model.estimates.reported[columns])] = np.nan
            for name, *figures in zip((line.name for line in group), effects, errors, strict=True):
                found[name] = _Effect(name, name, _contrast(steps.get(name)), *figures)
    return found


def _of_levels(rows: Population, predictor: Predictor) -> list[_Effect]:
    levels = rows.levels(predictor)
    means = averages.at_values(rows, predictor, list(levels.values()))
    changes = means.less_first()
    effects, errors = _judged(rows, changes, predictor)
    if diverging := estimable.diverging_among(rows.model, predictor.piece.columns):
        at_limit = np.minimum(means.values, 1 - means.values) < 1e-6
        errors[changes.gradients[:, list(diverging)].any(axis=1) | at_limit[1:] | at_limit[0]] = (
            np.nan
        )
        either_way = [column for column, sign in diverging.items() if not sign]
        if predictor.partners:
            effects[changes.gradients[:, either_way].any(axis=1)] = np.nan
    first, *others = levels
    return [
        _Effect(predictor.prefix + label, predictor.name, f"{label} vs {first}", *figures)
        for label, *figures in zip(others, effects, errors, strict=True)
    ]


def _of_step(rows: Population, predictor: Predictor, step: float) -> _Effect:
    try:
        change = averages.over_step(rows, predictor, step)
    except DataError as error:
        raise DataError(f"after a step of {step:g} in {predictor.name!r}, {error}") from None
    (effect,), (error_of_effect,) = _judged(rows, change, predictor)
    if estimable.diverging_among(rows.model, predictor.piece.columns):
        error_of_effect = math.nan
    return _Effect(predictor.name, predictor.name, _contrast(step), effect, error_of_effect)


def _of_slope(rows: Population, predictor: Predictor, notes: list[str]) -> _Effect:
    name, advice = predictor.name, "Pass step= for its change over a number of units."
    _ = rows.whole  # A fault in the rows themselves must not pass for a slope that is infinite.
    try:
        slope = averages.slope(rows, predictor)
    except DataError:
        slope = None
    if slope is None:
        terms = listing([variable["name"] for variable in predictor.variables])
        notes.append(f"{name} has no slope, since {terms} steps or is vertical. {advice}")
        return _Effect(name, name, "slope", math.nan, math.nan)
    (effect,), (error,) = _judged(rows, slope, predictor)
    return _Effect(name, name, "slope" + " between jumps" * predictor.jumps, effect, error)


def _judged(
    rows: Population, found: Averages, predictor: Predictor | None = None
) -> tuple[Floats, Floats]:
    """Effects and their standard errors, with NaN where the data do not determine them."""
    model = rows.model
    if not averages.has_errors(rows):
        return found.values, np.full(len(found.values), np.nan)
    columns = () if predictor is None else predictor.piece.columns
    is_open = estimable.is_unsettled(model, *found) | estimable.is_unlike_training(rows, columns)
    is_open |= estimable.is_aliased(model, columns, found.gradients)
    errors = np.linalg.norm(found.gradients @ model.covariance_root(), axis=1)
    return np.where(is_open, np.nan, found.values), np.where(is_open, np.nan, errors)


def _contrast(step: float | None) -> str:
    return "slope" if step is None else "+" * (step > 0) + wording.amount(step)
