"""Exact derivatives of a plan's expressions, as expressions that the core can run.

A jump counts for nothing, and at a kink the slope is the one to the right.
"""

import math
from typing import Any

from .expr import Expr, call, columns_of, operands_of

ZERO: Expr = {"value": 0.0}
ONE: Expr = {"value": 1.0}
_STEPS = frozenset(("<", "<=", ">", ">=", "==", "!=", "!", "&", "|", "floor"))


def derivative(expr: Expr, column: str) -> Expr:
    """The slope of `expr` in a raw column. A constant slope comes out as a plain value."""
    if "column" in expr:
        return ONE if expr["column"] == column else ZERO
    if _is_step(expr) or column not in columns_of(expr, tested=False):
        return ZERO
    function, operands = expr["call"]
    slopes = [derivative(operand, column) for operand in operands]
    u, v, du, dv = operands[0], operands[-1], slopes[0], slopes[-1]
    match function:
        case "negate":
            return _times({"value": -1.0}, du)
        case "+":
            return _plus(du, dv)
        case "-":
            return _plus(du, _times({"value": -1.0}, dv))
        case "*":
            return _plus(_times(du, v), _times(u, dv))
        case "/":
            return _plus(_over(du, v), _times(call("negate", call("/", expr, v)), dv))
        case "^":
            by_base = _times(v, call("^", u, _plus(v, {"value": -1.0})))
            return _plus(_times(by_base, du), _times(call("*", expr, call("log", u)), dv))
        case "log" | "log2" | "log10":
            return _over(du, _times({"value": math.log(float(function[3:] or math.e))}, u))
        case "log1p":
            return _over(du, call("+", 1.0, u))
        case "exp":
            return _times(expr, du)
        case "sqrt":
            return _over(du, call("*", 2.0, expr))
        case "sin":
            return _times(call("cos", u), du)
        case "cos":
            return _times(call("negate", call("sin", u)), du)
        case "abs":
            return derivative(call("pmax", u, call("negate", u)), column)
        case "pmin" | "pmax":
            wins = "<" if function == "pmin" else ">"
            otherwise = _either(call(wins, v, u), dv, call(function, du, dv))
            return du if du == dv else _either(call(wins, u, v), du, otherwise)
    return _either(u, slopes[1], dv)


def jumps(expr: Expr, column: str) -> bool:
    """Whether `expr` may jump as a raw column changes."""
    if _is_step(expr):
        return column in columns_of(expr)
    return any(jumps(operand, column) for operand in operands_of(expr))


def slope_factors(variable: dict[str, Any], column: str) -> list[dict[str, Any]]:
    """Variables whose product is the slope of a plan's variable: none if that is 0."""
    inner = ZERO if variable["kind"] == "factor" else derivative(variable["expr"], column)
    if inner == ZERO:
        return []
    factors = [{"kind": "number", "name": variable["name"], "expr": inner}]
    if variable["kind"] == "curve":
        scale = variable["scale"]
        coefficients = [
            [[k * c / scale for k, c in enumerate([*piece[1:], 0], 1)] for piece in pieces]
            for pieces in variable["coefficients"]
        ]
        factors.append(variable | {"coefficients": coefficients})
    return factors


def _is_step(expr: Expr) -> bool:
    return "in" in expr or "bin" in expr or ("call" in expr and expr["call"][0] in _STEPS)


def _plus(a: Expr, b: Expr) -> Expr:
    if "value" in a and "value" in b:
        return {"value": a["value"] + b["value"]}
    return b if a == ZERO else a if b == ZERO else call("+", a, b)


def _times(a: Expr, b: Expr) -> Expr:
    if ZERO in (a, b):
        return ZERO
    if "value" in a and "value" in b:
        return {"value": a["value"] * b["value"]}
    return b if a == ONE else a if b == ONE else call("*", a, b)


def _over(a: Expr, b: Expr) -> Expr:
    if "value" in a and b.get("value"):
        return {"value": a["value"] / b["value"]}
    return ZERO if a == ZERO else call("/", a, b)


def _either(test: Expr, a: Expr, b: Expr) -> Expr:
    return a if a == b else call("ifelse", test, a, b)
