"""Confidence intervals of the coefficients."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _core
from ..controls import check_number
from ..errors import ConvergenceError, DataError, check_choice, suggestion
from .common import columns_of_terms, require_likelihood
from .refits import Refits

if TYPE_CHECKING:
    from ..model import Model

# In standard errors. One more interpolation follows, which leaves far less.
_TOLERANCE = 1e-5
_MOST_FITS = 200
_MOST_PEAKS = 20
# A diverging coefficient has no standard error. This much of the way to its limit stands in.
_SHARE_OF_DIRECTION = 0.25


def confint(
    model: Model,
    level: float = 0.95,
    method: str | None = None,
    *,
    coefficients: str | int | Iterable[str | int] | None = None,
    data: Any = None,
) -> Any:
    """The coefficients' confidence intervals, as two columns.

    Args:
        level: The coverage.
        method: "profile" finds where the deviance has risen by the chi-squared quantile, and
            "wald" takes a multiple of the standard error. The default is "profile", except with
            a robust covariance or sampling weights, where only "wald" is valid.
        coefficients: Only these: names of coefficients or of terms, or positions.
        data: The training rows, which a loaded model needs for a profile.
    """
    from statistics import NormalDist

    check_number("level", level, "between 0 and 1", lambda value: 0 < value < 1)
    if method is None:
        method = "profile" if model.settings.covariance == "model" else "wald"
    check_choice("method", method, ("profile", "wald"))
    columns = _chosen(model, coefficients)
    tail = (1 - level) / 2
    z = -NormalDist().inv_cdf(tail)
    if method == "wald":
        reach = np.outer(model.standard_errors(), [-z, z])
        bounds = (model.estimates.coefficients[:, None] + reach)[columns]
    else:
        require_likelihood(model, "a profile interval", 'Pass method="wald".')
        refits = Refits(model, data)
        jobs = [(column, side) for column in columns for side in (-1, 1)]
        found = refits.each(lambda job: _bound(refits, *job, z), jobs, "Profiling")
        bounds = np.reshape(found, (-1, 2))
    if not model.settings.labelled:
        return bounds
    import pandas as pd

    headings = [f"{100 * share:.10g} %" for share in (tail, 1 - tail)]
    return pd.DataFrame(bounds, index=[model.names[j] for j in columns], columns=headings)


def _chosen(model: Model, wanted: str | int | Iterable[str | int] | None) -> list[int]:
    width = len(model.names)
    if wanted is None:
        return list(range(width))
    known = {term.name: columns_of_terms([term]) for term in model.plan.terms}
    known |= {name: [column] for column, name in enumerate(model.names)}
    columns = []
    for item in (
        wanted if isinstance(wanted, Iterable) and not isinstance(wanted, str) else [wanted]
    ):
        if isinstance(item, str) and item in known:
            columns += known[item]
        elif isinstance(item, Integral) and not isinstance(item, bool) and 0 <= int(item) < width:
            columns.append(int(item))
        else:
            raise DataError(
                f"{item!r} is not the name of a coefficient or a term, nor a position from 0 to "
                f"{width - 1}.{suggestion(item, known)}"
            )
    return columns


def _bound(refits: Refits, column: int, side: int, z: float) -> float:
    """One end of a profile interval."""
    estimates = refits.model.estimates
    if column in estimates.aliased:
        return math.nan
    if dict(estimates.diverging).get(column) in (0, side):
        return side * math.inf
    try:
        return _Profile(refits, column, side).bound(z)
    except ConvergenceError:
        raise ConvergenceError(
            f"the profile of {refits.model.names[column]!r} could not be followed to its bound. "
            'Choose other coefficients or a lower level, or pass method="wald".'
        ) from None


class _Profile:
    """One side of a coefficient's profile.

    Distances are in standard errors, and a height is the root of the rise in deviance. So for a
    regular coefficient the two are nearly equal.
    """

    def __init__(self, refits: Refits, column: int, side: int) -> None:
        self.refits, self.column, self.estimates = refits, column, refits.model.estimates
        self.centre, self.last = refits.full.coefficients, refits.full
        self.is_regular = column not in dict(self.estimates.diverging)
        if self.is_regular:
            # The others follow this coefficient along their regression on it.
            own = refits.root[column]
            self.slope = side * (refits.root @ own) / np.linalg.norm(own)
        else:
            assert self.estimates.direction is not None
            self.slope = -self.estimates.direction * _SHARE_OF_DIRECTION
        self.bend = np.zeros(len(self.centre))

    def bound(self, z: float) -> float:
        distance = _reach(self.height, z, z, self.is_regular)
        if self.refits.method != "firth":
            return self.held(distance)[0][1]
        for _ in range(_MOST_PEAKS):
            self.height(distance)
            peak = self.refits.deepest(self.last, self.held(distance), self.estimates.aliased)
            if self.height_of(peak) > z - 10 * _TOLERANCE:
                return self.held(distance)[0][1]
            self.follow(peak, distance)
            distance = _reach(self.height, z, distance, self.is_regular)
        raise ConvergenceError

    def held(self, distance: float) -> list[tuple[int, float]]:
        return [(self.column, float(self.centre[self.column] + distance * self.slope[self.column]))]

    def height_of(self, fit: _core.Fit) -> float:
        return math.sqrt(max(fit.objective - self.refits.full.objective, 0))

    def follow(self, fit: _core.Fit, distance: float) -> None:
        """Bend the path of later starts so that it passes through this fit."""
        self.last = fit
        if not self.estimates.diverging:
            self.bend = (fit.coefficients - self.centre - distance * self.slope) / distance**2

    def height(self, distance: float) -> float:
        start = self.centre + distance * self.slope + distance**2 * self.bend
        try:
            # An aliased column would take the place of the one that is held.
            fit = self.refits.fit(
                start if self.is_regular else None,
                fixed=self.held(distance),
                omitted=self.estimates.aliased,
            )
        except ConvergenceError:
            return math.inf
        self.follow(fit, distance)
        return self.height_of(fit)


def _reach(height: Callable[[float], float], z: float, distance: float, is_regular: bool) -> float:
    """Where `height` gets to `z`, from a first guess. It is infinite where no fit was found.

    The ratio of distance to height is interpolated, and two fits are usually enough. Bisection
    takes over where that is slow.
    """
    low, high = 0.0, math.inf
    last_height, last_ratio, last_miss = 0.0, 1.0, math.inf
    for _ in range(_MOST_FITS):
        if (reached := height(distance)) == math.inf:
            # Nearer to the last fit, the start is better.
            distance = (low + distance) / 2
            continue
        miss = abs(reached - z)
        low, high = (distance, high) if reached < z else (low, distance)
        guess = math.nan
        if reached not in (0, last_height):
            ratio = distance / reached
            guess = z * (ratio + (ratio - last_ratio) * (z - reached) / (reached - last_height))
            last_height, last_ratio = reached, ratio
        is_inside = low <= guess <= high
        if miss < _TOLERANCE:
            return guess if is_inside and abs(guess - distance) < 1e-3 * distance else distance
        if high - low < 1e-9 * low:
            return low
        is_promising = is_inside and miss < last_miss / 2 and (is_regular or miss < z / 2)
        distance, last_miss = min(guess if is_promising else (low + high) / 2, 2 * distance), miss
    raise ConvergenceError
