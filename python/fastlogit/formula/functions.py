"""The formula language's functions of a row's own values, and of constants."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from ..plan.expr import call
from ..plan.levels import label_of
from . import limits
from .arguments import Call, Function
from .factors import level_numbers
from .operators import apply, sequence
from .values import Column, Constant, Value

POINTWISE = ("log2", "log10", "log1p", "exp", "sqrt", "abs", "floor", "sin", "cos")

Make = Callable[..., Value]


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


def _maker(args: Call) -> Make:
    """Builds on values with the plan's functions. What depends on no row stays a constant."""

    def make(function: str, *operands: Value | float) -> Value:
        values = (Constant((x,)) if isinstance(x, float) else x for x in operands)
        node = next(iter(args.nodes.values()))
        return apply(function, [(value, node) for value in values], args.node, args.scope)

    return make


def _ceiling(f: Make, x: Value) -> Value:
    return f("negate", f("floor", f("negate", x)))


def _sign(f: Make, x: Value) -> Value:
    return f("-", f(">", x, 0.0), f("<", x, 0.0))


def _trunc(f: Make, x: Value) -> Value:
    return f("*", _sign(f, x), f("floor", f("abs", x)))


def _qlogis(f: Make, p: Value) -> Value:
    return f("log", f("/", p, f("-", 1.0, p)))


def _plogis(f: Make, q: Value) -> Value:
    # Beyond this the exponential would overflow, and the result is below 1e-299.
    return f("/", 1.0, f("+", 1.0, f("exp", f("pmin", f("negate", q), 690.0))))


def _composed(formula: Callable[[Make, Value], Value], parameter: str) -> Function:
    return Function(parameter, lambda args: formula(_maker(args), args.value(parameter)))


def _round(args: Call) -> Value:
    """As in R: the nearer of the two candidates as floats, or else the even one."""
    f, x = _maker(args), args.value("x")
    unit = 10.0 ** args.whole("digits", -15, 15, default=0)
    below, above = f("floor", f("*", x, unit)), _ceiling(f, f("*", x, unit))
    lead = f("-", f("-", x, f("/", below, unit)), f("-", f("/", above, unit), x))
    is_odd = f("!=", below, f("*", f("floor", f("*", below, 0.5)), 2.0))
    rises = f("|", f(">", lead, 0.0), f("&", f("==", lead, 0.0), is_odd))
    return f("/", f("+", below, f("*", rises, f("!=", below, above))), unit)


def _as_numeric(args: Call) -> Value:
    value = args.value("x")
    if isinstance(value, Column) and value.factor:
        return level_numbers(value, args)
    return Column(args.numeric("x"))


def _extreme(function: str, args: Call) -> Value:
    if len(args.values) < 2:
        raise args.node.error(f"{args.node.text}() needs two or more arguments.")
    return _apply(function, args, *args.values)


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


FUNCTIONS = {
    "I": Function("x", lambda args: args.value("x")),
    "log": Function("x base", _log),
    **{name: Function("x", partial(_pointwise, name)) for name in POINTWISE},
    "ceiling": _composed(_ceiling, "x"),
    "trunc": _composed(_trunc, "x"),
    "sign": _composed(_sign, "x"),
    "round": Function("x digits", _round),
    "qlogis": _composed(_qlogis, "p"),
    "plogis": _composed(_plogis, "q"),
    "np.square": _composed(lambda f, x: f("^", x, 2.0), "x"),
    "np.power": Function("x1 x2", lambda args: _apply("^", args, "x1", "x2")),
    **{name: Function("...", partial(_extreme, name)) for name in ("pmin", "pmax")},
    **dict.fromkeys(("as.numeric", "as.double"), Function("x", _as_numeric)),
    "as.integer": Function("x", lambda args: _trunc(_maker(args), _as_numeric(args))),
    "as.logical": _composed(lambda f, x: f("!=", x, 0.0), "x"),
    "ifelse": Function("test yes no", _ifelse),
    "c": Function("...", _combine),
    "seq": Function("from to by length.out", _seq),
}
