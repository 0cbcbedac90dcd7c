"""The formula language's summaries, scalings and polynomials, learnt from the training rows."""

import math
from collections.abc import Callable, Sequence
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
    spread: Spread = args.scope.learn(
        Moments(args.numeric("x"), args.label, args.scope.frequencies(), degree)
    )
    return spread


def _quantiles(args: Call, *probabilities: float) -> tuple[float, ...]:
    found: tuple[float, ...] = args.scope.learn(
        Quantiles(args.numeric("x"), args.label, probabilities, args.scope.frequencies())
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

    return _scaled(args, given("center"), given("scale"))


def _standardize(args: Call) -> Value:
    """patsy's, whose standard deviation by default divides by n."""
    centre, ddof = args.flag("center", True), args.whole("ddof", 0, 1, default=0)
    if not args.flag("rescale", True):
        return _scaled(args, centre, False)
    spread = spread_of(args)
    return _scaled(args, centre, spread.root_mean_square(spread.alphas[0], ddof))


def _scaled(args: Call, centre: float | bool, divisor: float | bool) -> Value:
    """The argument `x` less a centre and over a divisor. True has one learnt, and False is none."""
    expr = args.numeric("x")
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


FUNCTIONS = {
    **{
        name: Function("x * na.rm", partial(_summarised, summary))
        for name, summary in _SUMMARIES.items()
    },
    "quantile": Function("x probs na.rm names", partial(_summarised, _quantile)),
    "scale": Function("x center scale", _scale),
    "center": Function("x", lambda args: _scaled(args, True, False)),
    "standardize": Function("x center rescale ddof", _standardize),
    "poly": Function("x degree * raw", _poly),
}
