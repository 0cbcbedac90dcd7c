"""Arithmetic that notes, as guards, what a row must satisfy for each step to be finite.

Guards are kept apart from values because SQL cannot name a value to use it twice: a check
inside each step would double the text at every level of nesting.
"""

import math
import sys
from collections.abc import Sequence
from dataclasses import replace

from .steps import Step, Target, constant, step, where

# Larger values count as infinite. The room above spares most sums and products a guard.
HUGE = 1e300
ROOM = 1e4
TINY = 1e-323
LN_HUGE, LN_TINY = math.log(HUGE), math.log(TINY)
# Engines limit an expression's depth, and each addend of a flat sum adds one to it.
ADDENDS = 64


def size(value: Step) -> Step:
    return step("abs", value)


class Arithmetic:
    """R's functions of numbers, in steps that no engine raises an error for."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.guards: list[Step] = []

    def require(self, condition: Step) -> None:
        if not (condition.is_constant and condition.detail):
            self.guards.append(condition)

    def within(self, value: Step, limit: float) -> Step:
        """The value, for the rows where its size is below the limit."""
        if value.bound <= limit:
            return value
        self.require(step("<", size(value), limit))
        return replace(value, bound=limit)

    def zero_if(self, underflows: Step, value: Step) -> Step:
        return where(underflows, 0.0, value) if self.target.raises else value

    def add(self, *addends: Step) -> Step:
        if len(addends) < 2:
            return addends[0] if addends else constant(0.0)
        if len(addends) > ADDENDS:
            starts = range(0, len(addends), ADDENDS)
            return self.add(*(self.add(*addends[start : start + ADDENDS]) for start in starts))
        return self.combine("+", addends)

    def subtract(self, a: Step, b: Step) -> Step:
        return self.combine("-", (a, b))

    def combine(self, op: str, operands: Sequence[Step]) -> Step:
        operands = [self.within(each, sys.float_info.max / ADDENDS) for each in operands]
        return step(op, *operands, bound=sum(each.bound for each in operands))

    def multiply(self, a: Step, b: Step) -> Step:
        if b.is_constant:
            a, b = b, a
        bound = a.bound * b.bound
        if bound > HUGE * ROOM:
            self.require(step("<", size(b), step("/", HUGE, step("max", size(a), 1.0))))
            bound = HUGE
        product = step("*", a, b, bound=bound)
        if a.is_constant and not 0 < a.bound < 1:
            return product
        shrink = step("max", step("min", size(a), 1.0), TINY)
        return self.zero_if(step("<", size(b), step("/", TINY, shrink)), product)

    def divide(self, a: Step, b: Step) -> Step:
        bound = a.bound / b.bound if b.is_constant and b.bound else math.inf
        if bound > HUGE * ROOM:
            self.require(step("<", size(a), step("*", HUGE, step("min", size(b), 1.0))))
            bound = HUGE
        least = step("*", TINY, step("max", size(b), 1.0))
        return self.zero_if(step("<", size(a), least), step("/", a, b, bound=bound))

    def power(self, base: Step, exponent: Step) -> Step:
        whole = step("==", exponent, step("floor", exponent))
        self.require(where(whole, True, step(">=", base, 0.0)))
        self.require(where(step("<", exponent, 0.0), step("!=", base, 0.0), True))
        if exponent.is_constant and exponent.detail >= 1:
            base = self.within(base, HUGE ** (1 / exponent.detail))
            underflows = step("<", size(base), TINY ** (1 / exponent.detail))
        else:
            ln_base = step("ln", step("max", size(base), math.ulp(0)), bound=-LN_TINY + 1)
            ln_result = self.multiply(exponent, ln_base)
            self.require(step("<", ln_result, LN_HUGE))
            underflows = step("<", ln_result, LN_TINY)
        return self.zero_if(underflows, step("power", base, exponent, bound=HUGE))

    def exp(self, x: Step) -> Step:
        self.require(step("<", x, LN_HUGE))
        return self.zero_if(step("<", x, LN_TINY), step("exp", x, bound=HUGE))

    def sqrt(self, x: Step) -> Step:
        self.require(step(">=", x, 0.0))
        return step("sqrt", x, bound=math.sqrt(x.bound))

    def log(self, x: Step, base: int | None = None) -> Step:
        self.require(step(">", x, 0.0))
        bound = 1075.0
        if base is None:
            return step("ln", x, bound=bound)
        if f"log{base}" in self.target.native:
            return step(f"log{base}", x, bound=bound)
        # The quotient alone makes floor(log10(1000)) 2.
        quotient = step("/", step("ln", x), math.log(base), bound=bound)
        nearest = step("floor", step("+", quotient, 0.5), bound=bound)
        return where(step("==", step("power", float(base), nearest), x), nearest, quotient)

    def log1p(self, x: Step) -> Step:
        self.require(step(">", x, -1.0))
        if "log1p" in self.target.native:
            return step("log1p", x, bound=-LN_TINY)
        # The second addend restores what rounding 1 + x lost.
        rounded = step("+", x, 1.0)
        lost = step("-", x, step("-", rounded, 1.0))
        return step("+", step("ln", rounded), step("/", lost, rounded), bound=-LN_TINY)

    def polynomial(self, x: Step, origin: Step, scale: float, weights: Sequence[Step]) -> Step:
        """The sum of `weights[k] * ((x - origin) / scale)^k`. The caller keeps it finite."""
        distance = step("-", x, origin)
        if self.target.raises:
            # Rounds to zero a distance so small that its powers would underflow.
            distance = step("-", step("+", distance, 1e-20 * scale), 1e-20 * scale)
        t = step("/", distance, scale)
        value = weights[-1]
        for weight in reversed(weights[:-1]):
            value = step("+", step("*", value, t), weight)
        return value
