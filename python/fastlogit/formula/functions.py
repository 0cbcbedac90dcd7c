"""The formula language's functions of numbers."""

import math
from functools import partial

import numpy as np

from ..errors import DataError
from . import curves, limits
from .arguments import Call, Function
from .levels import label_of
from .operators import apply, sequence
from .questions import Moments, Quantiles, Spread
from .values import Column, Constant, Curve, Value, call

# The rounding error allowed in a column of poly(), relative to its root mean square.
_POLY_TOLERANCE = 1e-6


def _apply(function: str, args: Call, *names: str) -> Value:
    operands = [(args.value(name), args.nodes[name]) for name in names]
    return apply(function, operands, args.node, args.scope)


def _pointwise(function: str, args: Call) -> Value:
    return _apply(function, args, "x")


def _log(args: Call) -> Value:
    if "base" not in args:
        return _apply("log", args, "x")
    logs = [(_apply("log", args, name), args.nodes[name]) for name in ("x", "base")]
    return apply("/", logs, args.node, args.scope)


def _ceiling(args: Call) -> Value:
    value = _apply("negate", args, "x")
    for function in ("floor", "negate"):
        value = apply(function, [(value, args.node)], args.node, args.scope)
    return value


def _extreme(function: str, args: Call) -> Value:
    if len(args.values) < 2:
        raise args.node.error(f"{args.node.text}() needs two or more arguments.")
    return _apply(function, args, *args.values)


def _as_numeric(args: Call) -> Value:
    return Column(args.numeric("x"))


def _ifelse(args: Call) -> Value:
    test = args.scope.truth(args.column("test"), args.nodes["test"])
    yes, no = (args.scope.per_row(args.value(name), args.nodes[name]) for name in ("yes", "no"))
    for name, branch in (("yes", yes), ("no", no)):
        if branch.factor and branch.factor.labels:
            raise args.error(name, "a factor with labels of its own cannot be a branch of ifelse.")
    if (yes.kind == "text") != (no.kind == "text"):
        raise args.node.error("the branches of ifelse must both be text, or both be numbers.")
    kind = yes.kind if yes.kind == no.kind else "number"
    return Column(call("ifelse", test, yes.expr, no.expr), kind)


def _combine(args: Call) -> Value:
    parts = []
    for name, value in args.values.items():
        if not isinstance(value, Constant):
            raise args.error(name, "c() joins constants. For a factor, write C() or factor().")
        parts.append(value)
    kinds = {part.kind for part in parts}
    if "text" in kinds:
        return Constant(
            tuple(label_of(v, part.kind) for part in parts for v in part.values), "text"
        )
    kind = "logical" if kinds == {"logical"} else "number"
    return Constant(tuple(value for part in parts for value in part.values), kind)


def _seq(args: Call) -> Value:
    start, stop = args.number("from"), args.number("to")
    if "length.out" not in args:
        step = args.number("by") if "by" in args else math.copysign(1, stop - start)
        return sequence(start, stop, step, args.node)
    if "by" in args:
        raise args.error("by", "give 'by' or 'length.out', not both.")
    count = args.whole("length.out", 1, limits.CONSTANTS)
    if math.isinf(stop - start):
        raise args.node.error("these ends are too far apart.")
    return Constant(tuple(np.linspace(start, stop, count).tolist()))


def spread_of(args: Call, degree: int = 1) -> Spread:
    """The range and moments of the argument `x`."""
    spread: Spread = args.scope.learn(Moments(args.numeric("x"), args.label, degree))
    return spread


def _statistic(name: str, args: Call) -> Value:
    """A summary of the training rows, which new rows then share."""
    if not args.flag("na.rm", True):
        raise args.error("na.rm", "missing values are always left out of a summary.")
    if name in ("median", "quantile"):
        probabilities = args.numbers("probs") if name == "quantile" else [0.5]
        if not all(0 <= probability <= 1 for probability in probabilities):
            raise args.error("probs", "'probs' must be from 0 to 1.")
        question = Quantiles(args.numeric("x"), args.label, tuple(probabilities))
        return Constant(args.scope.learn(question))
    spread = spread_of(args)
    mean = spread.alphas[0]
    known = {"mean": mean, "sd": spread.root_mean_square(mean), "min": spread.low}
    return Constant((known.get(name, spread.high),))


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


def _knots(args: Call, without_knots: int) -> tuple[list[float], float, float]:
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
        probabilities = tuple(np.linspace(0, 1, df - without_knots + 2).tolist())
        question = Quantiles(args.numeric("x"), args.label, probabilities)
        if ends:
            question = Quantiles(question.expr, args.label, probabilities, ends[0], ends[1])
        least, *inner, greatest = args.scope.learn(question)
        ends = ends or [least, greatest]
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
    return Curve(args.numeric("x"), curves.natural_spline(*_knots(args, 1 + intercept), intercept))


def _bs(args: Call) -> Value:
    intercept = args.flag("intercept", False)
    degree = args.whole("degree", 1, limits.SPLINE_DEGREE, default=3)
    pieces = curves.b_spline(*_knots(args, degree + intercept), degree, intercept)
    return Curve(args.numeric("x"), pieces)


FUNCTIONS = {
    "I": Function("x", lambda args: args.value("x")),
    "log": Function("x base", _log),
    **{
        name: Function("x", partial(_pointwise, name))
        for name in ("log2", "log10", "log1p", "exp", "sqrt", "abs", "floor")
    },
    "ceiling": Function("x", _ceiling),
    "np.power": Function("x1 x2", lambda args: _apply("^", args, "x1", "x2")),
    **{name: Function("...", partial(_extreme, name)) for name in ("pmin", "pmax")},
    "as.numeric": Function("x", _as_numeric),
    "ifelse": Function("test yes no", _ifelse),
    "c": Function("...", _combine),
    "seq": Function("from to by length.out", _seq),
    **{
        name: Function("x * na.rm", partial(_statistic, name))
        for name in ("mean", "sd", "min", "max", "median")
    },
    "quantile": Function("x probs na.rm", partial(_statistic, "quantile")),
    "scale": Function("x center scale", _scale),
    "poly": Function("x degree * raw", _poly),
    "ns": Function("x df knots intercept Boundary.knots", _ns),
    "bs": Function("x df knots degree intercept Boundary.knots", _bs),
}
