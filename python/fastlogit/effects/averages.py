"""Probabilities averaged over a grid as one predictor changes, each with its Jacobian.

Every estimand here has a row for each value, and within that for each reported class.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..data.table import Table
from ..families.base import Gradient
from ..families.response import label_text
from ..inference.estimand import Estimand, limits_of
from ..results.result import FitResult
from ..util.errors import UnsupportedError
from ..util.progress import progress
from ..util.typing import Floats
from . import support
from .grid import EvaluatedTerms, ReferenceGrid
from .predictors import Predictor
from .rows import has_fixed_effects

# An average is analytic in a shift of η. Over this span, this many Chebyshev nodes give it to
# about 1e-12 for the logit and the probit, and 1e-8 for the cloglog.
_SPAN, _NODES = 4.0, 24
_MOST_CLASSES = 100


class _Sums(NamedTuple):
    """A weighted sum over the rows, with its derivatives. Leading axes hold several of them."""

    value: Floats
    by_eta: Floats
    """By a shift of each equation."""
    by_column: Floats
    """By each coefficient: equations × design columns."""
    by_extra: Floats
    """By each threshold, or each absorbed effect."""

    @classmethod
    def stack(cls, parts: Sequence[_Sums]) -> _Sums:
        return cls(*map(np.array, zip(*parts, strict=True)))


def reported_classes(model: FitResult, purpose: str = "an effect") -> dict[int, str]:
    """The positions and labels of the classes that get effects. Of two, only the event does."""
    model.require("probabilities", purpose, "Call odds_ratios() instead.")
    if model.offers("two_classes"):
        return {1: ""}
    if len(model.classes) > _MOST_CLASSES:
        raise UnsupportedError(
            f"{purpose} has a row for each class, and this model has {len(model.classes):,}. "
            f"Call odds_ratios(), or merge them into at most {_MOST_CLASSES}."
        )
    return dict(enumerate(map(label_text, model.classes)))


def at_values(grid: ReferenceGrid, predictor: Predictor, values: Sequence[Any]) -> Estimand:
    """The average probabilities if every row had each of these values in turn.

    A value is a scalar, or an array with an entry for each row.
    """
    model = grid.model
    if predictor.is_weight_of_evidence:
        found = _sums_at(grid.without_errors(), predictor, values).value.ravel()
        means = without_errors(grid, found)
    else:
        means = _estimand(model, _sums_at(grid, predictor, values))
    if not (model.estimates.relations or model.estimates.diverging):
        return means
    repeats = len(reported_classes(model))
    by_value = support.undetermined_values(grid, predictor, values)
    is_open, has_no_error = (np.repeat(flags, repeats) for flags in by_value)
    if (direction := model.estimates.direction) is not None:
        # Rows near the boundary of a separating number have not yet reached their limit.
        is_open |= abs(means.jacobian[:, : len(direction)] @ direction) > 1e-5
        # A probability that separation sends to 0 or 1 is there exactly, and not merely near.
        is_at_limit = np.minimum(means.values, 1 - means.values) < 100 * support.AT_LIMIT
        means = Estimand(np.where(is_at_limit, means.values.round(), means.values), means.jacobian)
    return means.undetermined(is_open).without_errors(has_no_error)


def without_errors(grid: ReferenceGrid, values: Floats) -> Estimand:
    """Averages that have no standard errors."""
    width = len(grid.model.names) + sum(levels for _, levels in grid.fixed_effects)
    return Estimand(values, np.full((len(values), width * grid.has_errors), np.nan))


def slope(grid: ReferenceGrid, predictor: Predictor) -> Estimand:
    """The average slope of the probabilities in a number, through all the terms that it is in."""
    assert predictor.slopes is not None
    model, along = grid.model, grid.evaluate(predictor.slopes)
    eta, extras, parts, direct = grid.whole.eta, _extras(model), [], []
    for k in reported_classes(model):
        density = model.family.gradient(eta, extras, k).by_eta
        density = grid.weights[:, None] * np.where(abs(density) < support.AT_LIMIT, 0, density)
        value = np.vdot(density, along.eta)
        sums = _sums(grid, value, model.family.slope_gradient(eta, extras, k, along.eta))
        direct.append(grid.column_sums(along, density))
        parts.append(sums._replace(by_column=sums.by_column + direct[-1]))
    slopes = _estimand(model, _Sums.stack(parts))
    weights = np.array([model.estimates.layout.flatten(own.T) for own in direct])
    return slopes.undetermined((limits_of(model, weights) != 0) | (not support.is_determined(grid)))


def line_slopes(grid: ReferenceGrid, columns: list[int], scales: Floats) -> Estimand:
    """:func:`slope` for straight lines in no interaction, which share their passes."""
    model, eta = grid.model, grid.whole.eta
    extras, rates = _extras(model), _coefficients(model)[columns] * scales[:, None]
    # A slope is linear in its direction. So the passes follow each line, or if there are fewer
    # equations each of those, of which every line is a mix.
    is_by_line = len(columns) < eta.shape[1]
    units = np.eye(min(rates.shape))
    mixes, directions = (units, rates) if is_by_line else (rates, units)

    def of_class(k: int) -> _Sums:
        densities = grid.weights @ model.family.gradient(eta, extras, k).by_eta
        by_direction = [
            _sums(grid, densities @ along, model.family.slope_gradient(eta, extras, k, along[None]))
            for along in directions
        ]
        sums = _Sums(*(np.tensordot(mixes, part, 1) for part in _Sums.stack(by_direction)))
        if model.offers("standard_errors"):
            sums.by_column[np.arange(len(columns)), :, columns] += np.outer(scales, densities)
        return sums

    by_class = _Sums.stack([of_class(k) for k in reported_classes(model)])
    return _of_lines(grid, columns, _Sums(*(part.swapaxes(0, 1) for part in by_class)))


def line_steps(grid: ReferenceGrid, columns: list[int], moves: Floats) -> Estimand:
    """The average changes as the design columns of such lines grow by `moves`."""
    shifts = _coefficients(grid.model)[columns] * moves[:, None]
    sums = _shifted(grid, grid.whole.eta, np.vstack([np.zeros(shifts.shape[1]), shifts]))
    if grid.model.offers("standard_errors"):
        moved = np.arange(1, len(columns) + 1)
        sums.by_column[moved, :, :, columns] += sums.by_eta[1:] * moves[:, None, None]
    return _of_lines(grid, columns, _Sums(*(part[1:] - part[0] for part in sums)))


def _of_lines(grid: ReferenceGrid, columns: list[int], sums: _Sums) -> Estimand:
    """A line's effect is determined if its coefficients are, and has an error if they have."""
    estimates, effects = grid.model.estimates, _estimand(grid.model, sums)
    if not (estimates.relations or estimates.diverging or estimates.at_bound):
        return effects
    positions = estimates.layout.positions(columns)
    limits = limits_of(grid.model, np.eye(estimates.layout.size)[positions])
    is_open, is_held = (
        np.repeat(flags.reshape(-1, len(columns)).any(axis=0), sums.value.shape[1])
        for flags in (limits != 0, np.isin(positions, estimates.at_bound))
    )
    return effects.undetermined(is_open | (not support.is_determined(grid))).without_errors(is_held)


def _sums_at(grid: ReferenceGrid, predictor: Predictor, values: Sequence[Any]) -> _Sums:
    """By shifts of η where all the rows, or large groups of them, move alike."""
    free = [name for name in predictor.partners if name not in grid.fixed]
    if not free and not np.ndim(values[0]):
        return _by_shifts(grid, predictor, values, grid.fixed)
    most_groups = len(values) // (2 * _NODES)
    if len(free) == 1 and most_groups and (levels := grid.distinct(free[0], most_groups)):
        shares = []
        for level in levels:
            part, share = grid.subgroup([level])
            shared = grid.fixed | {level.name: level.value}
            sums = _by_shifts(part.compacted(), predictor, values, shared)
            shares.append([share * own for own in sums])
        return _Sums(*(np.sum(own, axis=0) for own in zip(*shares, strict=True)))
    rest, parts = grid.whole.eta - grid.evaluate(predictor.observed).eta, []
    with progress(f"Effects of {predictor.name}", len(values), "values") as advance:
        for value in values:
            changed = grid.evaluate(predictor.settable, {predictor.name: value})
            parts.append(_average(grid, rest + changed.eta, changed))
            advance(1)
    return _Sums.stack(parts)


def _by_shifts(
    grid: ReferenceGrid, predictor: Predictor, values: Sequence[Any], shared: dict[str, Any]
) -> _Sums:
    """Where the rows share their partners' values, each value shifts every row's η alike."""
    table = Table([predictor.name], len(values), lambda _: list(values))
    table = table.with_values({name: shared[name] for name in predictor.partners})
    one_row_each = ReferenceGrid(grid.model, table, np.ones(len(values)))
    own, columns = one_row_each.evaluate(predictor.settable), predictor.settable.columns
    sums = _shifted(grid, grid.whole.eta - grid.evaluate(predictor.observed).eta, own.eta)
    for k in range(len(values) if grid.has_errors else 0):
        (row,) = one_row_each.column_sums(own, np.eye(len(values), 1, -k))
        sums.by_column[k][..., columns] = sums.by_eta[k][..., None] * row[columns]
    return sums


def _shifted(grid: ReferenceGrid, eta: Floats, shifts: Floats) -> _Sums:
    """The averages at `eta` plus each shift. A few passes serve many that lie close on a line."""
    if len(shifts) <= _NODES or (line := _line_through(shifts)) is None:
        return _Sums.stack([_average(grid, eta + shift) for shift in shifts])
    direction, distances = line
    bins = np.round((distances - np.median(distances)) / _SPAN)
    parts = []
    for label in np.unique(bins):
        if np.count_nonzero(is_in := bins == label) > _NODES:
            nodes, weights = _interpolation(distances[is_in])
            at_nodes = _Sums.stack([_average(grid, eta + node * direction) for node in nodes])
            parts.append(_Sums(*(np.tensordot(weights, part, 1) for part in at_nodes)))
        else:
            parts.append(_shifted(grid, eta, shifts[is_in]))
    order = np.argsort(np.argsort(bins, kind="stable"))
    return _Sums(*(np.concatenate(own)[order] for own in zip(*parts, strict=True)))


def _line_through(shifts: Floats) -> tuple[Floats, Floats] | None:
    """A direction of which every shift is a multiple, and those multiples, if there is one.

    One unit of it moves the log odds of no two classes by more than 1.
    """
    row, equation = np.unravel_index(abs(shifts).argmax(), shifts.shape)
    if not (spread := np.ptp(np.append(shifts[row], 0.0))):
        return None
    direction = shifts[row] / spread
    distances = shifts[:, equation] / direction[equation]
    is_line = np.allclose(np.outer(distances, direction), shifts, rtol=1e-14, atol=0)
    return (direction, distances) if is_line else None


def _interpolation(points: Floats) -> tuple[Floats, Floats]:
    """Chebyshev nodes, and the weights that take a function's values there to the points."""
    from numpy.polynomial.chebyshev import chebpts1, chebvander

    centre, radius = (points.max() + points.min()) / 2, np.ptp(points) / 2 or 1.0
    nodes = chebpts1(_NODES)
    basis = chebvander((points - centre) / radius, _NODES - 1)
    return centre + radius * nodes, basis @ np.linalg.inv(chebvander(nodes, _NODES - 1))


def _average(grid: ReferenceGrid, eta: Floats, changed: EvaluatedTerms | None = None) -> _Sums:
    """Each class's average probability at `eta`, where `changed` replaces some of the terms."""
    model, family, extras = grid.model, grid.model.family, _extras(grid.model)
    if model.offers("two_classes"):
        (mean,) = grid.weights @ family.link_term("probability", eta)
        gradient = family.gradient(eta, extras, 1) if grid.has_errors else None
        return _Sums.stack([_sums(grid, mean, gradient, changed)])
    if not grid.has_errors:
        means = grid.weights @ family.probabilities(eta, extras)
        return _Sums.stack([_sums(grid, mean, None) for mean in means])
    by_class = family.averages(eta, extras, grid.weights, partial(_totals, grid, changed))
    return _Sums.stack([_of_totals(grid, *own) for own in zip(*by_class, strict=True)])


def _sums(
    grid: ReferenceGrid,
    value: Any,
    gradient: Gradient | None,
    changed: EvaluatedTerms | None = None,
) -> _Sums:
    """Sum the derivatives of the rows' values into those of their weighted mean."""
    if has_fixed_effects(grid.model) and not grid.fixed_effects:
        raise UnsupportedError(
            "a model with absorbed effects has no typical row, since no level is typical. Use "
            'at="average", or set some columns with a dict.'
        )
    if gradient is None or not grid.has_errors:
        return _Sums(value, np.zeros(0), np.zeros((1, 1)), np.zeros(0))
    total, n_extras = partial(_totals, grid, changed), grid.model.estimates.layout.n_extras
    return _of_totals(grid, value, *gradient.summed(grid.weights, total, n_extras))


def _totals(grid: ReferenceGrid, changed: EvaluatedTerms | None, values: Floats) -> Floats:
    """The sum of the rows' values, their sum times each column, and that in each absorbed level."""
    (by_column,) = grid.column_sums(grid.whole, values[:, None])
    if changed is not None:
        by_column[changed.columns] = grid.column_sums(changed, values[:, None])[0, changed.columns]
    by_level = (np.bincount(codes, values, count) for codes, count in grid.fixed_effects)
    return np.concatenate([[values.sum()], by_column, *by_level])


def _of_totals(grid: ReferenceGrid, value: Any, totals: Floats, by_extra: Floats) -> _Sums:
    """The sums, from each equation's :func:`_totals`."""
    end = 1 + grid.model.estimates.layout.width
    return _Sums(value, totals[:, 0], totals[:, 1:end], np.concatenate([by_extra, totals[0, end:]]))


def _estimand(model: FitResult, sums: _Sums) -> Estimand:
    values, layout = sums.value.ravel(), model.estimates.layout
    if not model.offers("standard_errors"):
        return Estimand(values, np.zeros((len(values), 0)))
    by_slope = sums.by_column[..., int(layout.omits_intercept) :].reshape(len(values), -1)
    by_extra = sums.by_extra.reshape(len(values), sums.by_extra.shape[-1])
    return Estimand(values, np.hstack([by_slope, by_extra]))


def _coefficients(model: FitResult) -> Floats:
    return model.estimates.layout.matrix(model.estimates.coefficients)


def _extras(model: FitResult) -> Floats:
    return model.estimates.layout.extras(model.estimates.coefficients)
