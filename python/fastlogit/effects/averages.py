"""Average probabilities under changes to one predictor, with their gradients.

A gradient is in the coefficients. A penalised model has no use for one, and gets a width of 0.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from ..data.table import Table
from ..util.progress import progress
from ..util.typing import Floats
from .population import Population
from .predictors import Predictor

# An average is analytic in a shift of η. Over this span, so many Chebyshev nodes give it to
# about 1e-12 for the logit and the probit, and 1e-8 for the cloglog.
_SPAN, _NODES = 4.0, 24


class Averages(NamedTuple):
    values: Floats
    gradients: Floats
    """A row for each value."""

    def less_first(self) -> Averages:
        return Averages(self.values[1:] - self.values[0], self.gradients[1:] - self.gradients[0])


def has_errors(rows: Population) -> bool:
    return rows.model.estimates.covariance_root is not None


def at_values(rows: Population, predictor: Predictor, values: Sequence[Any]) -> Averages:
    """The average probability if every row had each of these values in turn."""
    free = [name for name in predictor.partners if name not in rows.fixed]
    if not free:
        return _by_shifts(rows, predictor, values)
    if len(free) == 1 and (groups := rows.split_by(free[0], len(values) // (2 * _NODES))):
        parts = [_by_shifts(group, predictor, values) for group in groups]
        return Averages(*(np.sum(figures, axis=0) for figures in zip(*parts, strict=True)))
    return _each_in_turn(rows, predictor, values)


def _by_shifts(rows: Population, predictor: Predictor, values: Sequence[Any]) -> Averages:
    """Where the rows share their partners' values, a value shifts every row's η alike."""
    grid = Table([predictor.name], len(values), lambda _: list(values))
    grid = grid.with_values({name: rows.fixed[name] for name in predictor.partners})
    placed = Population(rows.model, grid, np.ones(len(values))).place(predictor.piece)
    columns = predictor.piece.columns
    if isinstance(rows.source, Table):
        own = rows.place(predictor.observed_piece).eta
    else:
        own = rows.numbers(predictor.name) * rows.model.estimates.coefficients[columns[0]]
    means, densities, gradients = _shifted(rows, rows.whole.eta - own, placed.eta)
    if has_errors(rows):
        for k, density in enumerate(densities):
            only = np.zeros(len(values))
            only[k] = density
            gradients[k, columns] = _core.column_sums(placed.design, only, 1)
    return Averages(means, gradients)


def over_step(rows: Population, predictor: Predictor, step: float) -> Averages:
    """The average change in probability as a number grows by `step`."""
    values = rows.numbers(predictor.name)
    return _each_in_turn(rows, predictor, [values, values + step]).less_first()


def slope(rows: Population, predictor: Predictor) -> Averages | None:
    """The probability's average slope in a number, or None if the model is flat or steps in it."""
    if predictor.slope_piece is None:
        return None
    placed, link = rows.place(predictor.slope_piece), rows.model.link
    density = rows.weights * _core.link_term(link, "density", rows.whole.eta)
    gradient = np.empty(0)
    if has_errors(rows):
        bend = rows.weights * placed.eta * _core.link_term(link, "density_slope", rows.whole.eta)
        gradient = rows.sums(rows.whole, bend) + rows.sums(placed, density)
    return Averages(np.array([np.vdot(density, placed.eta)]), gradient[None])


def line_slopes(rows: Population, columns: Any, scales: Floats) -> Averages:
    """:func:`slope` for all the straight lines that are in no interaction, in one pass."""
    link, eta = rows.model.link, rows.whole.eta
    density = np.vdot(rows.weights, _core.link_term(link, "density", eta))
    slopes = rows.model.estimates.coefficients[columns] * scales
    gradients = np.empty((len(slopes), 0))
    if has_errors(rows):
        bend = rows.weights * _core.link_term(link, "density_slope", eta)
        gradients = np.outer(slopes, rows.sums(rows.whole, bend))
        gradients[np.arange(len(slopes)), columns] += density * scales
    return Averages(slopes * density, gradients)


def line_steps(rows: Population, columns: Any, moves: Floats) -> Averages:
    """:func:`over_step` for those lines, whose columns grow by `moves`."""
    shifts = np.append(0.0, rows.model.estimates.coefficients[columns] * moves)
    means, densities, gradients = _shifted(rows, rows.whole.eta, shifts)
    if has_errors(rows):
        gradients[np.arange(1, len(shifts)), columns] += densities[1:] * moves
    return Averages(means, gradients).less_first()


def _each_in_turn(rows: Population, predictor: Predictor, values: Sequence[Any]) -> Averages:
    piece, link = predictor.piece, rows.model.link
    rest = rows.whole.eta - rows.place(predictor.observed_piece).eta
    means, gradients = [], np.empty((len(values), len(rows.model.names) * has_errors(rows)))
    with progress(f"Effects of {predictor.name}", len(values), "values") as advance:
        for value, gradient in zip(values, gradients, strict=True):
            placed = rows.place(piece, {predictor.name: value})
            eta = np.add(placed.eta, rest, out=placed.eta)
            means.append(np.vdot(rows.weights, _core.link_term(link, "probability", eta)))
            if has_errors(rows):
                density = _core.link_term(link, "density", eta)
                density *= rows.weights
                gradient[:] = rows.sums(rows.whole, density)
                gradient[piece.columns] = rows.sums(placed, density)[piece.columns]
            advance(1)
    return Averages(np.array(means), gradients)


def _shifted(rows: Population, eta: Floats, shifts: Floats) -> tuple[Floats, Floats, Floats]:
    """At `eta` plus each shift, the averages of the probability, its density, and that times X.

    Where many shifts lie close together, as a big factor's do, a few passes serve them all.
    """

    def exact(points: Floats) -> Floats:
        request = rows.model.link, eta, points.tolist(), has_errors(rows), rows.threads
        return _core.shifted_sums(rows.whole.design, rows.weights, *request)

    sums = np.empty((len(shifts), 2 + len(rows.model.names) * has_errors(rows)))
    bins = np.round((shifts - np.median(shifts)) / _SPAN)
    is_left = np.ones(len(shifts), bool)
    for label, count in zip(*np.unique(bins, return_counts=True), strict=True):
        if count > _NODES:
            from numpy.polynomial.chebyshev import chebpts1, chebvander

            members, nodes = bins == label, chebpts1(_NODES)
            low, high = shifts[members].min(), shifts[members].max()
            centre, radius = (low + high) / 2, (high - low) / 2 or 1.0
            series = np.linalg.solve(chebvander(nodes, _NODES - 1), exact(centre + radius * nodes))
            sums[members] = chebvander((shifts[members] - centre) / radius, _NODES - 1) @ series
            is_left &= ~members
    if is_left.any():
        sums[is_left] = exact(shifts[is_left])
    return sums[:, 0], sums[:, 1], sums[:, 2:]
