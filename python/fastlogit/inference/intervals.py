"""Confidence intervals of the coefficients."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from ..controls import check_number
from ..errors import ConvergenceError, DataError, check_choice, suggestion
from ..estimates import Floats
from .refits import Refits
from .results import columns_of_terms, require_likelihood

if TYPE_CHECKING:
    from ..model import Model

# In standard errors. One more interpolation follows, which leaves far less.
_TOLERANCE = 1e-5
_MOST_FITS = 200
# The separating direction moves rows' log odds by at least about this much.
_LIMIT = 16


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
    estimates, full = refits.model.estimates, refits.full
    if column in estimates.aliased:
        return math.nan
    sign = dict(estimates.diverging).get(column)
    if sign in (0, side):
        return side * math.inf
    centre = full.coefficients
    slope: Floats | None = None
    if sign is None:
        # The others follow this coefficient along their regression on it.
        slope = side * refits.root @ refits.root[column] / np.linalg.norm(refits.root[column])
        unit = slope[column]
    else:
        assert estimates.direction is not None
        unit = -estimates.direction[column] * 4 / _LIMIT
    bend = np.zeros(len(centre))

    def height(distance: float) -> float:
        start = None if slope is None else centre + distance * slope + distance**2 * bend
        value = centre[column] + distance * unit
        # An aliased column would take the place of the one that is held.
        fit = refits.fit(start, fixed=[(column, value)], omitted=estimates.aliased)
        if start is not None and not estimates.diverging:
            bend[:] += (fit.coefficients - start) / distance**2
        return math.sqrt(max(fit.objective - full.objective, 0))

    try:
        return float(centre[column] + unit * _reach(height, z, is_regular=sign is None))
    except ConvergenceError as error:
        raise ConvergenceError(
            f"the profile of {refits.model.names[column]!r} could not be followed: {error} "
            'Or pass method="wald", or choose other coefficients.'
        ) from None


def _reach(height: Callable[[float], float], z: float, is_regular: bool) -> float:
    """The distance at which `height`, the root of the rise in deviance, gets to `z`.

    For a regular coefficient the height is nearly the distance itself, so their ratio is
    interpolated, and two fits are usually enough. Bisection takes over where that is slow.
    """
    low, high, distance = 0.0, math.inf, z
    last_height, last_ratio, last_miss = 0.0, 1.0, math.inf
    for _ in range(_MOST_FITS):
        reached = height(distance)
        miss = abs(reached - z)
        low, high = (distance, high) if reached < z else (low, distance)
        guess = math.nan
        if reached not in (0, last_height):
            ratio = distance / reached
            guess = z * (ratio + (ratio - last_ratio) * (z - reached) / (reached - last_height))
            last_height, last_ratio = reached, ratio
        is_inside = low <= guess <= high
        if miss < _TOLERANCE or high - low < 1e-9 * low:
            return guess if is_inside else distance
        is_promising = is_inside and miss < last_miss / 2 and (is_regular or miss < z / 2)
        distance, last_miss = min(guess if is_promising else (low + high) / 2, 2 * distance), miss
    raise ConvergenceError("the deviance does not rise far enough.")
