"""The formula language's splines, and where their knots go."""

import math
from dataclasses import replace

import numpy as np

from ..util.errors import DataError, counted
from . import curves, limits
from .arguments import Call, Function
from .deparse import deparse
from .stateful import spread_of
from .statistics import CountsAt, Quantiles
from .values import Curve, Value

# Harrell's rule treats a value with this share of the rows as tied.
_TIED_SHARE = 0.05


def _quantiles_of(args: Call, probabilities: list[float]) -> Quantiles:
    return Quantiles(args.numeric("x"), args.label, tuple(probabilities), args.scope.frequencies())


def _too_few_values(args: Call, count: int, argument: str) -> DataError:
    return DataError(
        f"{args.label} has too few different values to place {counted(count, 'knot')}. "
        f"Lower {argument}, give the knots yourself, or make the column a factor."
    )


def _quantile_knots(
    args: Call, count: int, ends: list[float], degree: int
) -> tuple[list[float], list[float]]:
    """So many inner knots at evenly spaced quantiles, and the boundary knots."""
    statistic = _quantiles_of(args, np.linspace(0, 1, count + 2).tolist())
    if ends:
        statistic = replace(statistic, low=ends[0], high=ends[1])
    least, *inner, greatest = args.scope.learn(statistic)
    low, high = ends = ends or [least, greatest]
    if low == high:
        return inner, ends
    if between := [knot for knot in inner if low < knot < high]:
        # As in R, a knot on a boundary moves an eighth of the way to the next.
        moved = {low: low + (between[0] - low) / 8, high: high - (high - between[-1]) / 8}
        knots = [moved.get(knot, knot) for knot in inner]
        if max(map(knots.count, knots)) <= degree:
            return knots, ends
    # A value that fills most of the column has drawn the knots to itself, so leave it out.
    tied = sorted({low, high, *(knot for knot in inner if inner.count(knot) > 1)})
    knots = args.scope.learn(replace(statistic, excluded=tuple(tied)))[1:-1]
    if len(set(knots)) < count:
        raise _too_few_values(args, count, "df")
    return list(knots), ends


def _knots(args: Call, without_knots: int, degree: int) -> tuple[list[float], float, float]:
    """A spline's inner and boundary knots. With no inner ones it has `without_knots` columns."""
    df = args.whole("df", without_knots, without_knots + limits.SPLINE_KNOTS, without_knots)
    inner = sorted(args.numbers("knots")) if "knots" in args else []
    if len(inner) > limits.SPLINE_KNOTS:
        raise args.error("knots", f"the limit is {limits.SPLINE_KNOTS} knots.")
    if inner and "df" in args and df != without_knots + len(inner):
        raise args.error(
            "df", f"these knots make df = {without_knots + len(inner)}. Give only one."
        )
    ends = sorted(args.numbers("Boundary.knots")) if "Boundary.knots" in args else []
    if ends and (len(ends) != 2 or not 0 < ends[1] - ends[0] < math.inf):
        raise args.error("Boundary.knots", "'Boundary.knots' must be two different numbers.")
    if not inner and df > without_knots:
        inner, ends = _quantile_knots(args, df - without_knots, ends, degree)
    low, high = ends or spread_of(args)[1:3]
    if low == high:
        raise DataError(f"{args.label} needs different values, and all are {low:g}.")
    if inner and not low <= inner[0] <= inner[-1] <= high:
        raise args.error(
            "knots", f"the knots must lie between the boundaries, {low:g} and {high:g}."
        )
    return inner, low, high


def _ns(args: Call) -> Value:
    intercept = args.flag("intercept", False)
    return Curve(
        args.numeric("x"), curves.natural_spline(*_knots(args, 1 + intercept, 3), intercept)
    )


def _bs(args: Call) -> Value:
    intercept = args.flag("intercept", False)
    degree = args.whole("degree", 1, limits.SPLINE_DEGREE, default=3)
    pieces = curves.b_spline(*_knots(args, degree + intercept, degree), degree, intercept)
    return Curve(args.numeric("x"), pieces)


def _harrell_knots(args: Call, count: int) -> list[float]:
    """The knots of rms: at fixed quantiles, with exceptions for ties and for few rows."""
    scope, grid = args.scope, np.linspace(0, 1, round(2 / _TIED_SHARE) + 1).tolist()
    statistic = _quantiles_of(args, grid)
    # Every tied value is among quantiles this close together.
    points = sorted(set(scope.learn(replace(statistic, interpolate=False))))
    if len(points) <= count:
        raise _too_few_values(args, count, "their number")

    def learn(probabilities: list[float], *excluded: float) -> list[float]:
        return list(
            scope.learn(replace(statistic, probabilities=tuple(probabilities), excluded=excluded))
        )

    def counts_at(values: list[float]) -> list[float]:
        return list(
            scope.learn(CountsAt(statistic.expr, args.label, (*values,), statistic.frequencies))
        )

    *sizes, n = counts_at(points)
    first, last, excluded = [], [], []
    # If only an end is tied, its neighbour is a knot, and the others are placed without both.
    if max(sizes[1:-1]) < _TIED_SHARE * n:
        first = learn([0], points[0]) if sizes[0] >= _TIED_SHARE * n else []
        last = learn([1], points[-1]) if sizes[-1] >= _TIED_SHARE * n else []
        excluded = [*points[: len(first)], *first, *last, *points[-1:] * len(last)]
        n -= sum(counts_at(excluded)[:-1]) if excluded else 0
    outer = 0.1 if count == 3 else 0.05 if count < 7 else 0.025
    left = count - len(first) - len(last)
    probabilities = np.linspace(outer if left > 2 else 0.5, 1 - outer, left).tolist()
    if 5 < n < 100 and left > 1:
        probabilities[0] = probabilities[0] if first else 4 / (n - 1)
        probabilities[-1] = probabilities[-1] if last else 1 - 4 / (n - 1)
    knots = sorted({*first, *learn(probabilities, *excluded), *last})
    if len(knots) < 3:
        raise _too_few_values(args, count, "their number")
    return knots


def _rcs(args: Call) -> Value:
    """rms's restricted cubic spline: the variable itself, and a column for each inner knot."""
    if "parms" in args and len(knots := sorted(args.numbers("parms"))) > 1:
        if not 3 <= len(set(knots)) == len(knots) <= limits.SPLINE_KNOTS:
            raise args.error("parms", f"give from 3 to {limits.SPLINE_KNOTS} different knots.")
    else:
        knots = _harrell_knots(args, args.whole("parms", 3, limits.SPLINE_KNOTS, default=5))
    suffixes = tuple(deparse(args.nodes["x"]) + "'" * k for k in range(len(knots) - 1))
    return Curve(args.numeric("x"), curves.restricted_cubic_spline(knots), suffixes)


FUNCTIONS = {
    "ns": Function("x df knots intercept Boundary.knots", _ns),
    "bs": Function("x df knots degree intercept Boundary.knots", _bs),
    "rcs": Function("x parms", _rcs),
}
