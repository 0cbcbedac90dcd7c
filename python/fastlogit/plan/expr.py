"""A plan's expressions: how to build them, look inside them and compute them on constants."""

import math
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from .levels import Level

Expr = dict[str, Any]
"""A value for each row, such as ``{"call": ["log", [{"column": "x"}]]}``."""

ON_CONSTANTS: dict[str, Callable[..., Any]] = {
    "negate": np.negative,
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
    "!": np.logical_not,
    "&": np.logical_and,
    "|": np.logical_or,
    "pmin": np.minimum,
    "pmax": np.maximum,
    **{
        name: getattr(np, name)
        for name in ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "floor", "sin", "cos")
    },
}
"""The plan's functions of numbers, as NumPy computes them."""


def call(function: str, *arguments: Expr | Level) -> Expr:
    """One of the plan's functions."""
    return {"call": [function, [a if isinstance(a, dict) else {"value": a} for a in arguments]]}


def one_of(expr: Expr, values: Iterable[Level]) -> Expr:
    """Whether `expr` is one of the values."""
    return {"in": {"expr": expr, "values": list(values)}}


def bin_of(expr: Expr, breaks: Iterable[float], right: bool, include_lowest: bool) -> Expr:
    """The interval that holds `expr`, counted from 0."""
    ends = [None if math.isinf(value) else value for value in breaks]
    return {"bin": {"expr": expr, "breaks": ends, "right": right, "include_lowest": include_lowest}}


def reduce_shallowly(function: str, operands: list[Expr]) -> Expr:
    """Join operands with an associative function: from the left, or by halves if they are many."""
    if len(operands) == 1:
        return operands[0]
    split = len(operands) - 1 if len(operands) <= 6 else len(operands) // 2
    halves = operands[:split], operands[split:]
    return call(function, *(reduce_shallowly(function, half) for half in halves))


def any_missing(columns: Iterable[str]) -> Expr:
    """Whether a row lacks one of these columns, of which there must be some."""
    return reduce_shallowly("|", [{"missing": name} for name in dict.fromkeys(columns)])


def missing_test(expr: Expr, optional: Container[str]) -> Expr | None:
    """Whether `expr` has no value for lack of an `optional` column. None if that cannot be."""
    if "column" in expr:
        return {"missing": expr["column"]} if expr["column"] in optional else None
    operands = operands_of(expr)
    tests = [missing_test(operand, optional) for operand in operands]
    if "call" in expr and expr["call"][0] == "ifelse":
        # Only the branch that is taken counts. In ifelse(is.na(x), 0, x), x is taken if present.
        own, yes, no = tests
        no = None if no == operands[0] else no
        chosen = (yes or no) and call("ifelse", operands[0], yes or 0.0, no or 0.0)
        return call("ifelse", own, 1.0, chosen) if own and chosen else own or chosen
    distinct = list({repr(test): test for test in tests if test}.values())
    return reduce_shallowly("|", distinct) if distinct else None


def operands_of(expr: Expr) -> list[Expr]:
    """The expressions directly inside this one."""
    ((tag, body),) = expr.items()
    if tag == "call":
        return list(body[1])
    return [body["expr"]] if tag in ("in", "bin") else []


def columns_of(expr: Expr, *, tested: bool = True) -> Iterator[str]:
    """The raw columns that an expression reads, in order and with repeats.

    Without `tested`, a test of whether a column is missing does not count as reading it.
    """
    if "column" in expr:
        yield expr["column"]
    elif tested and "missing" in expr:
        yield expr["missing"]
    for operand in operands_of(expr):
        yield from columns_of(operand, tested=tested)


def tested_columns(expr: Expr) -> Iterator[str]:
    """The raw columns of which an expression asks whether they are missing."""
    if "missing" in expr:
        yield expr["missing"]
    for operand in operands_of(expr):
        yield from tested_columns(operand)


def values_of(expr: Expr) -> Iterator[Level]:
    """The values that an expression looks for with ``%in%`` or by comparing text."""
    if "in" in expr:
        yield from expr["in"]["values"]
    for operand in operands_of(expr):
        yield from values_of(operand)


def substitute(expr: Expr, columns: Mapping[str, Expr]) -> Expr:
    """The expression with others in place of some of its columns' values."""
    ((tag, body),) = expr.items()
    if tag == "call":
        return call(body[0], *(substitute(operand, columns) for operand in body[1]))
    if tag in ("in", "bin"):
        return {tag: body | {"expr": substitute(body["expr"], columns)}}
    return columns.get(body, expr) if tag == "column" else expr
