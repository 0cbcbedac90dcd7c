"""The one walk of a model's plan, from which every export is written."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from ..plan.schema import Expr, Plan, columns_of, width_of
from ..util.errors import UnsupportedError
from ..util.typing import Floats
from .arithmetic import HUGE, Arithmetic
from .curves import sum_over_curves
from .levels import level_names
from .steps import (
    CONDITIONS,
    Intervals,
    Keyed,
    Levels,
    Step,
    Target,
    as_condition,
    as_number,
    constant,
    select,
    step,
    where,
)

Variable = dict[str, Any]

LOGIC = {"!": "not", "&": "and", "|": "or"}


class Walk(Arithmetic):
    """Turns the parts of a plan into steps, and gathers their guards."""

    def __init__(self, plan: Plan, target: Target) -> None:
        super().__init__(target)
        self.plan = plan
        self.columns = {}
        self.variables: dict[str, Step] = {}
        exprs = [each["expr"] for each in plan.data["variables"] if not names_levels(each)]
        exprs += filter(None, [plan.data["offset"]])
        computed_with = {name for expr in exprs for name in columns_of(expr)}
        levels = defaultdict[str, list[Any]](list)
        for each in filter(names_levels, plan.data["variables"]):
            levels[each["expr"]["column"]] += [value for own in each["levels"] for value in own]
        for column in plan.inputs:
            kind = "text" if column.kind == "text" else "number"
            value = Step("column", detail=column, kind=kind)
            if column.name in computed_with:
                self.require(Step("typed", (), column, "condition"))
            elif not target.fixes_types:
                value = level_names(column, levels[column.name])
            self.require(Step("present", (value,), column, "condition"))
            self.columns[column.name] = value if kind == "text" else self.within(value, HUGE)

    def linear_predictor(self, coefficients: Floats) -> Step:
        addends = self.terms(coefficients, brief=False)
        if self.plan.data["offset"] is not None:
            addends.append(self.number(self.plan.data["offset"]))
        return self.add(*addends)

    def terms(self, weights: Floats, brief: bool) -> list[Step]:
        """Each term's part of a weighted sum of the columns.

        If `brief`, what has no weight is left out, so an unseen level need not be missing.
        """
        plan = self.plan
        parts = [constant(weights[0])] if plan.intercept and (weights[0] or not brief) else []
        for term, entry in zip(plan.terms, plan.data["terms"], strict=True):
            if weights[term.columns].any() or not brief:
                codings = [part.get("coding") for part in entry["parts"]]
                parts.append(self.term(term.variables, codings, weights[term.columns], brief))
        return parts

    def term(
        self, variables: tuple[Variable, ...], codings: list[Any], weights: Floats, brief: bool
    ) -> Step:
        """A term's part of the linear predictor. Its factors become one table of effects."""
        widths = [width_of(*part) for part in zip(variables, codings, strict=True)]
        table = weights.reshape(widths, order="F")
        keyed, numeric, factor_axes = [], [], []
        for axis, (variable, coding) in enumerate(zip(variables, codings, strict=True)):
            if variable["kind"] == "factor":
                pair, effects = self.factor(variable, by_level(np.moveaxis(table, axis, 0), coding))
                table = np.moveaxis(effects, 0, axis)
                keyed.append(pair)
                factor_axes.append(axis)
            else:
                numeric.append((variable, self.variable(variable)))
        table = np.moveaxis(table, factor_axes, range(-len(factor_axes), 0))
        tests: list[Step] = []
        for k, (value, key) in enumerate(keyed if brief else ()):
            used = np.unique(table.nonzero()[len(numeric) + k])
            if isinstance(key, Levels) and 0 < len(used) < len(key.values) / 2:
                levels = [key.values[i] for i in used]
                keyed[k], table = (value, Levels(levels)), table.take(used, len(numeric) + k)
                tests.append(Step("in", (value,), levels, "condition"))

        def look_up(effects: Floats, pieces: Sequence[Keyed]) -> Step:
            keys = [*keyed, *pieces]
            found = select(keys, effects) if keys else constant(float(effects))
            return reduce(lambda inner, test: where(test, inner, 0.0), tests, found)

        curves = [pair for pair in numeric if pair[0]["kind"] == "curve"]
        plain = [at for at, (variable, _) in enumerate(numeric) if variable["kind"] == "number"]
        value = sum_over_curves(self, curves, table.squeeze(tuple(plain)), look_up)
        return reduce(self.multiply, [numeric[at][1] for at in reversed(plain)], value)

    def variable(self, variable: Variable) -> Step:
        if variable["name"] not in self.variables:
            self.variables[variable["name"]] = self.number(variable["expr"])
        return self.variables[variable["name"]]

    def factor(self, variable: Variable, effects: Floats) -> tuple[Keyed, Floats]:
        """A factor's key, and the effects of its levels laid out by that key's entries."""
        level_of = {value: i for i, values in enumerate(variable["levels"]) for value in values}
        if "bin" not in variable["expr"]:
            key = self.variable(variable), Levels(list(level_of))
            return key, effects[list(level_of.values())]
        x, intervals = self.intervals(**variable["expr"]["bin"])
        unseen = np.full_like(effects[0], np.nan)
        bins = range(len(intervals.breaks) + 1)
        return (x, intervals), np.array(
            [effects[level_of[i]] if i in level_of else unseen for i in bins]
        )

    def intervals(
        self, expr: Expr, breaks: list[float | None], right: bool, include_lowest: bool
    ) -> tuple[Step, Intervals]:
        x = self.number(expr)
        lowest, *inner, highest = breaks
        if lowest is not None:
            self.require(step(">" if right and not include_lowest else ">=", x, lowest))
        if highest is not None:
            self.require(step("<=" if right or include_lowest else "<", x, highest))
        return x, Intervals(np.array(inner, dtype=float).tolist(), right)

    def number(self, expr: Expr) -> Step:
        return as_number(self.value(expr))

    def value(self, expr: Expr) -> Step:
        ((tag, body),) = expr.items()
        if tag == "column":
            return self.columns[body]
        if tag == "value":
            return constant(body)
        if tag == "in":
            if not body["values"]:
                self.value(body["expr"])
                return constant(False)
            return Step("in", (self.number(body["expr"]),), body["values"], "condition")
        if tag == "bin":
            x, key = self.intervals(**body)
            return select([(x, key)], np.arange(len(key.breaks) + 1.0))
        function, arguments = body
        if function == "ifelse":
            test = as_condition(self.value(arguments[0]))
            yes, no = self.branch(test, arguments[1], True), self.branch(test, arguments[2], False)
            return where(test, yes, no)
        if function in LOGIC:
            return step(LOGIC[function], *(as_condition(self.value(each)) for each in arguments))
        return self.call(function, *map(self.number, arguments))

    def branch(self, test: Step, expr: Expr, taken_if: bool) -> Step:
        """One branch of `ifelse`, whose guards bind only the rows that take it."""
        outer, self.guards = self.guards, []
        value = self.number(expr)
        inner, self.guards = self.guards, outer
        for guard in inner:
            self.require(where(test, guard, True) if taken_if else where(test, True, guard))
        return value

    def call(self, function: str, *args: Step) -> Step:
        match function:
            case _ if function in CONDITIONS:
                return step(function, *args)
            case "negate" | "abs" | "floor" | "pmin" | "pmax":
                bound = max(arg.bound for arg in args) + 1
                return step(function.removeprefix("p"), *args, bound=bound)
            case "+":
                return self.add(*args)
            case "-":
                return self.subtract(*args)
            case "*":
                return self.multiply(*args)
            case "/":
                return self.divide(*args)
            case "^":
                return self.power(*args)
            case "log" | "log2" | "log10":
                return self.log(args[0], {"log2": 2, "log10": 10}.get(function))
            case "sin" | "cos":
                return step(function, *args, bound=1.0)
            case "log1p":
                return self.log1p(*args)
            case "exp":
                return self.exp(*args)
            case "sqrt":
                return self.sqrt(*args)
        raise UnsupportedError(f"{function}() cannot be exported to {self.target.name}.")


def names_levels(variable: Variable) -> bool:
    """Whether it is a factor of a raw column, where a value of the wrong type matches no level."""
    return variable["kind"] == "factor" and "column" in variable["expr"]


def by_level(weights: Floats, coding: Any) -> Floats:
    """Weights whose first axis is a factor's columns, with its levels there instead."""
    if isinstance(coding, dict):
        return np.tensordot(np.array(coding["matrix"], dtype=float), weights, 1)
    if coding == "treatment":
        return np.concatenate([np.zeros((1, *weights.shape[1:])), weights])
    return weights
