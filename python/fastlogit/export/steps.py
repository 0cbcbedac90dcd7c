"""The elementary steps that every export target can take."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ..plan.expr import ON_CONSTANTS

CONDITIONS: dict[str, Callable[..., Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.not_,
}
# The steps that the plan knows by other names.
_IN_PLAN = {"power": "^", "ln": "log", "min": "pmin", "max": "pmax"}


class Target(NamedTuple):
    """What the walk must know of an engine."""

    name: str
    native: tuple[str, ...] = ()
    """Those of "log2", "log10", "log1p" and "probit" that it computes to full precision."""
    branches: bool = False
    """Whether it computes only the entry that a row selects, so that entries can be steps."""
    raises: bool = False
    """Whether a result too small or too large for a float is an error there."""
    fixes_types: bool = False
    """Whether the export itself decides each input's type, so that none can be of another."""


@dataclass(frozen=True, eq=False)
class Step:
    """A value for each row.

    `op` is one of the `CONDITIONS`, a function of numbers such as "+", "ln" or "tanh", or one of
    these, by its `detail`:

    - "constant": the value. NaN is a missing number.
    - "column": the `Input`.
    - "parsed": the `Input`; its value as a number, also from text. Missing if it is no number.
    - "digits": nothing; the argument, which is a whole number, as text.
    - "present": the `Input`; whether it holds a value.
    - "absent": the `Input`, and the values that the plan names; whether it holds none.
    - "coalesce": nothing; the first argument, or the second where that is a missing number.
    - "typed": the `Input`; whether that is of its kind, so that the cast hides nothing.
    - "in": the values that the argument is looked for among.
    - "where": nothing; the arguments are a condition and two branches.
    - "named": a name, by which the body of a scope reads the argument.
    - "scope": nothing; the first argument, which reads no column but through the named others.
      Those are spelt once, however often they are read.
    - "select": a key for each argument, and a table with an axis for each key.
    """

    op: str
    args: tuple[Step, ...] = ()
    detail: Any = None
    kind: str = "number"
    """"number", "condition" or "text"."""
    bound: float = math.inf
    """No row that has passed the guards so far has a larger absolute value."""

    @property
    def is_constant(self) -> bool:
        return self.op == "constant"


class LevelKey(NamedTuple):
    """A key that takes `values[i]` to entry i, and any other value to a missing number."""

    values: Sequence[Any]


class Intervals(NamedTuple):
    """A key that takes a number to the count of the breaks below it."""

    breaks: Sequence[float]
    right: bool = False
    """Whether a break belongs to the interval that it ends."""


Keyed = tuple[Step, LevelKey | Intervals]
"""A value, and the key that takes it to an entry of a table."""


class Program(NamedTuple):
    """A row's values are `results` if every guard is true, and otherwise missing.

    A guard is safe to compute for the rows that have passed those before it.
    """

    guards: list[Step]
    results: dict[str, Step]
    """One value, or one for each class or equation, by name."""
    name: str
    shared: Sequence[Step] = ()
    """The steps that many of the results read, which a target may compute just once."""
    guards_of_shared: int = 0
    """How many of the guards a row must pass before those steps are safe to compute."""


def constant(value: Step | float | str) -> Step:
    if isinstance(value, Step):
        return value
    if isinstance(value, str):
        return Step("constant", detail=value, kind="text")
    if isinstance(value, bool):
        return Step("constant", detail=value, kind="condition")
    if not math.isfinite(value):
        return Step("constant", detail=math.nan, bound=0.0)
    return Step("constant", detail=float(value), bound=abs(float(value)))


def step(op: str, *operands: Step | float, bound: float = math.inf) -> Step:
    """An operation. One on constants is done here: PostgreSQL would do it before any guard."""
    args = tuple(map(constant, operands))
    fold = CONDITIONS.get(op) or ON_CONSTANTS.get(_IN_PLAN.get(op, op))
    if fold and all(arg.is_constant for arg in args):
        values = [arg.detail for arg in args]
        with np.errstate(all="ignore"):
            return constant(reduce(fold, values) if op == "+" else fold(*values))
    return Step(op, args, kind="condition" if op in CONDITIONS else "number", bound=bound)


def where(test: Step, if_true: Step | float, if_false: Step | float) -> Step:
    yes, no = constant(if_true), constant(if_false)
    if test.is_constant:
        return yes if test.detail else no
    return Step("where", (test, yes, no), kind=yes.kind, bound=max(yes.bound, no.bound))


def select(keyed: Sequence[Keyed], table: Any) -> Step:
    """The entry of an array of numbers that each row's keys lead to."""
    values, keys = zip(*keyed, strict=True)
    return Step("select", values, (keys, table), bound=float(np.nanmax(abs(table), initial=0)))


def as_number(value: Step) -> Step:
    """Conditions become 0 and 1. Text stays as it is."""
    return where(value, 1.0, 0.0) if value.kind == "condition" else value


def as_condition(value: Step) -> Step:
    return value if value.kind == "condition" else step("!=", value, 0.0)
