"""The formula language's functions that learn from the training rows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..plan.expr import call
from ..util.errors import DataError
from . import curves, limits
from .arguments import Call, Function
from .statistics import Moments, Quantiles, Spread
from .values import Column, Constant, Curve, Value

# The rounding error allowed in a column of poly(), relative to its root mean square.
_POLY_TOLERANCE = 1e-6


def spread_of(args: Call, degree: int = 1) -> Spread:
    """The range and moments of the argument `x`."""
    spread: Spread = args.scope.learn(Moments(args.numeric("x"), args.label, degree))
    return spread


def _quantiles(args: Call, *probabilities: float) -> tuple[float, ...]:
    found: tuple[float, ...] = args.scope.learn(
        Quantiles(args.numeric("x"), args.label, probabilities)
    )
    return found


def _quantile(args: Call) -> tuple[float, ...]:
    args.flag("names", True)  # A plan's constants have no names, so only its form matters.
    probabilities = args.numbers("probs") if "probs" in args else [0, 0.25, 0.5, 0.75, 1]
    if not all(0 <= probability <= 1 for probability in probabilities):
        raise args.error("probs", "'probs' must be from 0 to 1.")
    return _quantiles(args, *probabilities)


def _sd(args: Call) -> float:
    spread = spread_of(args)
    return spread.root_mean_square(spread.alphas[0])


Summary = Callable[[Call], Sequence[float]]
_SUMMARIES: dict[str, Summary] = {
    "mean": lambda args: spread_of(args).alphas[:1],
    "sd": lambda args: [_sd(args)],
    "var": lambda args: [_sd(args) ** 2],
    "min": lambda args: [spread_of(args).low],
    "max": lambda args: [spread_of(args).high],
    "range": lambda args: spread_of(args)[1:3],
    "median": lambda args: _quantiles(args, 0.5),
    "IQR": lambda args: np.diff(_quantiles(args, 0.25, 0.75)).tolist(),
}


def _summarised(summary: Summary, args: Call) -> Value:
    """A summary of the training rows, which new rows then share."""
    if not args.flag("na.rm", True):
        raise args.error("na.rm", "missing values are always left out of a summary.")
    return Constant(tuple(summary(args)))


def _scale(args: Call) -> Value:
    def given(name: str) -> float | bool:
        is_number = name in args and args.constant(name).kind == "number"
        return args.number(name) if is_number else args.flag(name, True)

    expr, centre, divisor = args.numeric("x"), given("center"), given("scale")
    if centre is True:
        centre = spread_of(args).alphas[0]
    if divisor is True:
        divisor = spread_of(args).root_mean_square(centre)
    if centre is not False:
        expr = call("-", expr, centre)
    if divisor is False:
        return Column(expr)
    if divisor == 0:
        raise DataError(f"{args.label} divides by zero. Is the column constant? Then leave it out.")
    return Column(call("/", expr, divisor))


def _poly(args: Call) -> Value:
    if isinstance(args.values.get("degree"), Column):
        raise args.error("degree", "poly() takes one column. Cross two as poly(x, 2) * poly(z, 2).")
    degree = args.whole("degree", 1, limits.POLY_DEGREE, default=1)
    if args.flag("raw", False):
        return Curve(args.numeric("x"), curves.powers(degree))
    n, low, high, alphas, betas = spread_of(args, degree)
    if len(betas) < degree:
        raise DataError(
            f"{args.label} needs more than {degree} different values, and there "
            f"{f'are {len(alphas)}' if betas else 'is 1'}. Lower the degree."
        )
    pieces = curves.orthogonal(alphas, betas, n, max(high - alphas[0], alphas[0] - low))
    rounding = np.abs(pieces.coefficients).sum(axis=(1, 2)) * math.sqrt(n) * np.finfo(float).eps
    if rounding[-1] > _POLY_TOLERANCE:
        raise DataError(
            f"{args.label} cannot be computed accurately on these values beyond degree "
            f"{np.argmax(rounding > _POLY_TOLERANCE)}. Lower the degree, or use a spline: ns()."
        )
    return Curve(args.numeric("x"), pieces)


def _quantile_knots(
    args: Call, count: int, ends: list[float], degree: int
) -> tuple[list[float], list[float]]:
    """So many inner knots at evenly spaced quantiles, and the boundary knots."""
    probabilities = tuple(np.linspace(0, 1, count + 2).tolist())
    question = Quantiles(args.numeric("x"), args.label, probabilities)
    if ends:
        question = replace(question, low=ends[0], high=ends[1])
    least, *inner, greatest = args.scope.learn(question)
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
    knots = args.scope.learn(replace(question, excluded=tuple(tied)))[1:-1]
    if len(set(knots)) < count:
        raise DataError(
            f"{args.label} has too few different values for {count} inner knot{'s' * (count > 1)}. "
            "Lower df, give the knots yourself, or make the column a factor."
        )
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


FUNCTIONS = {
    **{
        name: Function("x * na.rm", partial(_summarised, summary))
        for name, summary in _SUMMARIES.items()
    },
    "quantile": Function("x probs na.rm names", partial(_summarised, _quantile)),
    "scale": Function("x center scale", _scale),
    "poly": Function("x degree * raw", _poly),
    "ns": Function("x df knots intercept Boundary.knots", _ns),
    "bs": Function("x df knots degree intercept Boundary.knots", _bs),
}
