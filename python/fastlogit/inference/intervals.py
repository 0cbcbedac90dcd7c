"""Confidence intervals of the coefficients."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _core
from ..fitting.refits import Refits
from ..util import normal
from ..util.errors import ConvergenceError, DataError, check_choice, suggestion
from ..util.typing import Floats
from .common import columns_of_terms, require_likelihood

if TYPE_CHECKING:
    from ..results.result import FitResult

# In standard errors. One more interpolation follows, which leaves far less.
_TOLERANCE = 1e-5
_MOST_FITS = 200
_MOST_PEAKS = 20
# A diverging coefficient has no standard error. This much of the way to its limit stands in.
_SHARE_OF_DIRECTION = 1 / 32


def confint(
    model: FitResult,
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
    z = normal.quantile(level)
    if method is None:
        method = "profile" if model.settings.covariance == "model" else "wald"
    check_choice("method", method, ("profile", "wald"))
    columns = _chosen(model, coefficients)
    if method == "wald":
        reach = np.outer(model.standard_errors(), [-z, z])
        bounds = (model.estimates.coefficients[:, None] + reach)[columns]
    else:
        require_likelihood(model, "a profile interval", 'Pass method="wald".')
        if model.training is None and data is None:
            raise DataError(
                "a profile interval needs the training rows, which this model does not hold. Pass "
                'method="wald"; or for a loaded model whose intercept was not corrected, data=.'
            )
        refits = Refits(model, data)
        jobs = [(column, side) for column in columns for side in (-1, 1)]
        found = refits.each(lambda job: _bound(refits, *job, z), jobs, "Profiling")
        bounds = np.reshape(found, (-1, 2))
    if not model.settings.labelled:
        return bounds
    import pandas as pd

    headings = [f"{100 * share:.10g} %" for share in ((1 - level) / 2, (1 + level) / 2)]
    return pd.DataFrame(bounds, index=[model.names[j] for j in columns], columns=headings)


def _chosen(model: FitResult, wanted: str | int | Iterable[str | int] | None) -> list[int]:
    width = len(model.names)
    if wanted is None:
        return list(range(width))
    # Levels can give two coefficients one name, as a = "b1" and ab = "1" do.
    named: dict[str, list[int]] = {}
    for column, name in enumerate(model.names):
        named.setdefault(name, []).append(column)
    known = {term.name: columns_of_terms([term]) for term in model.plan.terms} | named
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
    sign = dict(estimates.diverging).get(column)
    if sign in (0, side):
        return side * math.inf
    try:
        return (
            _finite_bound(refits, column, z) if sign else _Profile(refits, column, side, z).bound()
        )
    except ConvergenceError:
        raise ConvergenceError(
            f"the profile of {refits.model.names[column]!r} could not be followed to its bound. "
            'Choose other coefficients or a lower level, or pass method="wald".'
        ) from None


def _held(refits: Refits, column: int, value: float, start: Floats | None) -> _core.Fit | None:
    """The fit with a coefficient held at this value, if one is found."""
    estimates = refits.model.estimates
    # A start at the limit of a separation has no weight left to steer by.
    start = None if estimates.diverging else start
    try:
        # An aliased column would take the place of the one that is held.
        return refits.fit(start, fixed=[(column, value)], omitted=estimates.aliased)
    except ConvergenceError:
        return None


def _height(refits: Refits, fit: _core.Fit | None) -> float:
    """The root of the rise in deviance."""
    return math.nan if fit is None else math.sqrt(max(fit.objective - refits.full.objective, 0))


def _finite_bound(refits: Refits, column: int, z: float) -> float:
    """The one bound of a diverging coefficient. The search sets out from 0, where fits are tame."""

    def height(value: float) -> float:
        return _height(refits, _held(refits, column, value, None))

    direction, first = refits.model.estimates.direction, height(0)
    if direction is None or math.isnan(first):
        raise ConvergenceError
    if abs(first - z) < _TOLERANCE:
        return 0.0
    unit = float(direction[column]) * math.copysign(_SHARE_OF_DIRECTION, first - z)
    return unit * _reach(lambda distance: abs(height(distance * unit) - first), abs(z - first), 1)


class _Profile:
    """One side of a finite coefficient's profile. Distances are in standard errors."""

    def __init__(self, refits: Refits, column: int, side: int, z: float) -> None:
        self.refits, self.column, self.z = refits, column, z
        self.centre = refits.full.coefficients
        # The others follow this coefficient along their regression on it.
        self.slope = side * (refits.root @ refits.root[column]) / math.hypot(*refits.root[column])
        self.bend = np.zeros(len(self.centre))

    def bound(self) -> float:
        refits, z, distance = self.refits, self.z, self.z
        for _ in range(_MOST_PEAKS):
            distance = _reach(lambda at: _height(refits, self.fit(at)), z, distance)
            if refits.method != "firth":
                return self.value(distance)
            if (fit := self.fit(distance)) is None:
                break
            peak = refits.deepest(fit, [(self.column, self.value(distance))], refits.full.aliased)
            if _height(refits, peak) > z - 10 * _TOLERANCE:
                return self.value(distance)
            self.follow(peak, distance)
        raise ConvergenceError

    def value(self, distance: float) -> float:
        return float(self.centre[self.column] + distance * self.slope[self.column])

    def follow(self, fit: _core.Fit, distance: float) -> None:
        """Bend the path of later starts so that it passes through this fit."""
        self.bend = (fit.coefficients - self.centre - distance * self.slope) / distance**2

    def fit(self, distance: float) -> _core.Fit | None:
        start = self.centre + distance * self.slope + distance**2 * self.bend
        fit = _held(self.refits, self.column, self.value(distance), start)
        # A Firth fit that seems to be past the bound may only have found a lesser peak.
        if fit and (self.refits.method != "firth" or _height(self.refits, fit) < self.z):
            self.follow(fit, distance)
        return fit


def _reach(height: Callable[[float], float], z: float, distance: float) -> float:
    """Where `height` rises from 0 to `z`, from a first guess. It is NaN where no fit was found.

    The ratio of distance to height is interpolated, and two fits are usually enough. Bisection
    takes over where that is slow.
    """
    low, high = 0.0, math.inf
    last_height, last_ratio, last_miss = 0.0, 1.0, math.inf
    for _ in range(_MOST_FITS):
        if math.isnan(reached := height(distance)):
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
        is_promising = is_inside and miss < last_miss / 2
        distance, last_miss = min(guess if is_promising else (low + high) / 2, 2 * distance), miss
    raise ConvergenceError
