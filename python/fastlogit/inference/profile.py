"""Profile likelihoods: the deviance with one coefficient held and all the others refitted."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from ..fitting.refits import Refits
from ..results.likelihood import Optimum
from ..results.result import FitResult
from ..results.training import likelihood_of
from ..util.errors import ConvergenceError, DataError, SeparationError
from ..util.typing import Data, Floats
from .deviance import require_deviance

# In standard errors. One more interpolation follows, which leaves far less.
_TOLERANCE = 1e-5
_MOST_FITS = 200
# A diverging coefficient has no standard error. This much of the way to its limit stands in.
_SHARE_OF_DIRECTION = 1 / 32
# A separated row has no weight to steer by at its limit, so starts lie this share of the way back.
_RETREAT = 0.75


class Profiles:
    """The profiles of a model's coefficients."""

    def __init__(self, model: FitResult, data: Data | None = None) -> None:
        require_deviance(model, "a profile interval", 'Pass method="wald".')
        if model.training is None and data is None:
            raise DataError(
                "a profile interval needs the training rows, which this model does not hold. Pass "
                'method="wald"; or for a loaded model whose intercept was not corrected, data=.'
            )
        self._model, self._signs = model, dict(model.estimates.diverging)
        self._aliased = set(model.estimates.aliased)
        self._all_rows = _ProfileFits(Refits(model, data), model.estimates.aliased)
        self._overlap = _without_separated_rows(self._all_rows)

    def bounds(self, positions: Sequence[int], level: float) -> Floats:
        """A row for each position, with the two ends of its interval."""
        z = float(self._model.quantile(level)) * math.sqrt(self._model.statistics.dispersion)
        jobs = [(position, side) for position in positions for side in (-1, 1)]
        found = self._overlap.refits.each(lambda job: self._bound(*job, z), jobs, "Profiling")
        return np.reshape(found, (-1, 2))

    def p_values(self, positions: Sequence[int]) -> Floats:
        """The likelihood-ratio test that each coefficient is 0, which agrees with its interval."""
        heights = self._overlap.refits.each(self._height_at_zero, positions, "Testing")
        scale = np.full(len(positions), math.sqrt(self._model.statistics.dispersion))
        return self._model.tests(np.array(heights), scale)[1]

    def _height_at_zero(self, position: int) -> float:
        if position in self._aliased:
            return math.nan
        if position in self._signs:
            sign = self._signs[position]
            return self._all_rows.height(self._all_rows.fit(position, 0.0)) if sign else 0.0
        fits = self._overlap
        return fits.height(fits.fit(position, 0.0, fits.refits.start_without([position])))

    def _bound(self, position: int, side: int, z: float) -> float:
        if position in self._aliased:
            return math.nan
        if (sign := self._signs.get(position)) in (0, side):
            return side * math.inf
        try:
            if sign is None:
                return _Side(self._overlap, position, side, z).bound()
            return _finite_bound(self._all_rows, position, z)
        except ConvergenceError:
            raise ConvergenceError(
                f"the profile of {self._model.names[position]!r} could not be followed to its "
                'bound. Choose other coefficients or a lower level, or pass method="wald".'
            ) from None


class _ProfileFits:
    """Fits with one coefficient held. Aliased columns stay out, or they would take its place."""

    def __init__(self, refits: Refits, omitted: Sequence[int]) -> None:
        self.refits, self.omitted = refits, omitted

    def fit(self, position: int, value: float, start: Floats | None = None) -> Optimum | None:
        """None if no fit is found."""
        try:
            return self.refits.fit(start, fixed=[(position, value)], omitted=self.omitted)
        except ConvergenceError:
            return None

    def height(self, fit: Optimum | None) -> float:
        """The square root of the rise in deviance."""
        rise = math.nan if fit is None else fit.objective - self.refits.full.objective
        return 0.0 if rise < 0 else math.sqrt(rise)


def _start_from(fit: Optimum) -> Floats:
    """A fit's coefficients, with any that diverge short of their limit."""
    if fit.separation is None:
        return fit.coefficients
    direction, *_ = cast(tuple[Floats, ...], fit.separation)
    return fit.coefficients - _RETREAT * direction


def _without_separated_rows(fits: _ProfileFits) -> _ProfileFits:
    """The fits that profile the finite coefficients of a separated model.

    Whatever such a coefficient is, the separated rows can still be fitted perfectly. So they add
    nothing to its profile, and the other rows give it by quick fits from warm starts.
    """
    refits = fits.refits
    model, training, frame = refits.model, refits.training, refits.training.frame
    if not refits.full.separation or frame is None or not model.offers("leverage"):
        return fits
    is_kept = training.leverage(refits.full) > 0
    frame = replace(frame, weights=np.where(is_kept, frame.row_weights, 0.0))
    rows = likelihood_of(frame, model, training.threads)
    try:
        overlap = refits.on(training._replace(rows=rows, frame=frame), omitted=fits.omitted)
    except (ConvergenceError, DataError, SeparationError):
        return fits
    return _ProfileFits(overlap, sorted({*fits.omitted, *overlap.full.aliased}))


def _finite_bound(fits: _ProfileFits, position: int, z: float) -> float:
    """The finite bound of a diverging coefficient. The search starts at 0, where fits are easy."""

    def height(value: float) -> float:
        return fits.height(fits.fit(position, value))

    direction, first = fits.refits.model.estimates.direction, height(0)
    if direction is None or math.isnan(first):
        raise ConvergenceError
    if abs(first - z) < _TOLERANCE:
        return 0.0
    unit = float(direction[position]) * math.copysign(_SHARE_OF_DIRECTION, first - z)
    return unit * root_of(lambda distance: abs(height(distance * unit) - first), abs(z - first), 1)


class _Side:
    """One side of a finite coefficient's profile. Distances are in standard errors."""

    def __init__(self, fits: _ProfileFits, position: int, side: int, z: float) -> None:
        self.fits, self.position, self.z = fits, position, z
        self.centre, root = _start_from(fits.refits.full), fits.refits.root
        # The others follow this coefficient along their regression on it.
        self.slope = side * (root @ root[position]) / math.hypot(*root[position])
        self.bend = np.zeros(len(self.centre))

    def bound(self) -> float:
        return self.value(root_of(self.height, self.z, self.z))

    def value(self, distance: float) -> float:
        return float(self.centre[self.position] + distance * self.slope[self.position])

    def height(self, distance: float) -> float:
        straight = self.centre + distance * self.slope
        fit = self.fits.fit(self.position, self.value(distance), straight + distance**2 * self.bend)
        if fit is not None:
            # Later starts lie on the parabola through this fit.
            self.bend = (_start_from(fit) - straight) / distance**2
        return self.fits.height(fit)


def root_of(height: Callable[[float], float], z: float, distance: float) -> float:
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
