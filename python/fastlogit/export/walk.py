"""The one walk of a model's plan, from which every export is written."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial, reduce
from itertools import chain
from typing import Any

import numpy as np

from ..plan.expr import Expr, any_missing, columns_of, operands_of, values_of
from ..plan.levels import Level
from ..plan.schema import Input, Plan, column_indices, width_of
from ..util.errors import UnsupportedError
from ..util.typing import Floats
from .arithmetic import HUGE, Arithmetic
from .curves import sum_over_curves
from .factors import NO_EFFECT, UNSEEN, Finder, by_level, crossed, look_up
from .levels import level_names
from .steps import (
    CONDITIONS,
    Intervals,
    LevelKey,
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

UNSEEN_ENTRIES = {"nan": UNSEEN, "reference": 0, "zero": NO_EFFECT}
LOGIC = {"!": "not", "&": "and", "|": "or"}


class Walk(Arithmetic):
    """Turns the parts of a plan into steps, and gathers their guards."""

    def __init__(self, plan: Plan, target: Target, unseen: str = "nan") -> None:
        super().__init__(target)
        self.plan, self.unseen = plan, UNSEEN_ENTRIES[unseen]
        self.variables: dict[str, Step] = {}
        self.absent: dict[str, Step] = {}
        """For each optional column, whether a row lacks it."""
        self.present: frozenset[str] = frozenset()
        """The optional columns that the rows which reach the current branch must have."""
        exprs = [each["expr"] for each in plan.data["variables"] if not names_levels(each)]
        exprs += filter(None, [plan.data["offset"]])
        computed_with = {name for expr in exprs for name in columns_of(expr, tested=False)}
        named = defaultdict[str, list[Any]](list)
        for each in plan.data["variables"]:
            values = [*values_of(each["expr"]), *chain(*each.get("levels", ()))]
            for name in set(columns_of(each["expr"])):
                named[name] += [value for value in values if value is not None]
        self.columns = {
            column.name: self.column(column, column.name in computed_with, named[column.name])
            for column in plan.inputs
        }

    def column(self, column: Input, is_computed_with: bool, named: list[Any]) -> Step:
        """A raw column's value. `named` are the values that the plan may compare it with."""
        first = len(self.guards)
        value = Step("column", detail=column, kind="text" if column.kind == "text" else "number")
        if is_computed_with:
            self.require(Step("typed", (), column, "condition"))
        elif not self.target.fixes_types:
            value = level_names(column, named)
        is_optional = column.name not in self.plan.required
        if not (is_optional and column.kind == "text"):
            self.require(Step("present", (value,), column, "condition"))
        value = value if column.kind == "text" else self.within(value, HUGE)
        if is_optional:
            absent = self.absent[column.name] = Step(
                "absent", (value,), (column, named), "condition"
            )
            self.guards[first:] = [where(absent, True, guard) for guard in self.guards[first:]]
        return value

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
                parts.append(self.term(entry, weights[term.columns], brief))
        return parts

    def term(self, entry: dict[str, Any], weights: Floats, brief: bool) -> Step:
        """A term's part of the linear predictor. Its factors become one table of effects."""
        variables = [self.plan.data["variables"][part["variable"]] for part in entry["parts"]]
        codings = [part.get("coding") for part in entry["parts"]]
        widths = list(map(width_of, variables, codings))
        finders = [self.finder(each) if each["kind"] == "factor" else None for each in variables]
        if "cells" in entry:
            # The crossed factors become one factor, whose axis comes last.
            are_crossed = [isinstance(coding, str) for coding in codings]
            indices = np.array(column_indices(widths, are_crossed, entry["cells"]))
            own, others = np.flatnonzero(are_crossed), np.flatnonzero(np.logical_not(are_crossed))
            levels = indices[own] + np.array([[codings[at] == "treatment"] for at in own])
            levels, cells = np.unique(levels, axis=1, return_inverse=True)
            table = np.zeros([*(widths[at] for at in others), levels.shape[1]])
            table[(*indices[others], cells.ravel())] = weights
            counts = [len(variables[at]["levels"]) for at in own]
            cross = crossed([self.finder(variables[at]) for at in own], counts, levels)
            finders = [*(finders[at] for at in others), cross]
            variables = [variables[at] for at in others]
            codings = [*(codings[at] for at in others), "full"]
        else:
            table = weights.reshape(widths, order="F")
        axes = {axis: finder for axis, finder in enumerate(finders) if finder is not None}
        for axis, finder in axes.items():
            effects = np.moveaxis(table, axis, 0)
            axes[axis] = shortened(finder, effects, codings[axis]) if brief else finder
            table = np.moveaxis(by_level(effects, codings[axis]), 0, axis)
        table = np.moveaxis(table, list(axes), range(-len(axes), 0))
        numeric = [(each, self.variable(each)) for each in variables if each["kind"] != "factor"]
        curves = [pair for pair in numeric if pair[0]["kind"] == "curve"]
        plain = [at for at, (variable, _) in enumerate(numeric) if variable["kind"] == "number"]
        find = partial(look_up, list(axes.values()))
        value = sum_over_curves(self, curves, table.squeeze(tuple(plain)), find)
        return reduce(self.multiply, [numeric[at][1] for at in reversed(plain)], value)

    def variable(self, variable: Variable) -> Step:
        if variable["name"] not in self.variables:
            self.variables[variable["name"]] = self.number(variable["expr"])
        return self.variables[variable["name"]]

    def finder(self, factor: Variable) -> Finder:
        """How a row finds its level of a factor."""
        level_of = {value: i for i, values in enumerate(factor["levels"]) for value in values}
        expr, cases = factor["expr"], list[tuple[Step, int]]()
        other: int = factor.get("other", self.unseen)
        with ExitStack() as branches:
            if (level := level_of.pop(None, None)) is not None:
                test = any_missing(columns_of(expr))
                cases.append((self.value(test), level))
                branches.enter_context(self.only_where(cases[-1][0], False, tested_by(test)))
            # Values that are set apart before intervals are found need no second look-up.
            while (parts := special_case(expr)) is not None:
                test, value, expr = parts
                cases.append((as_condition(self.value(test)), level_of.get(value, other)))
                branches.enter_context(self.only_where(cases[-1][0], False))
            if "bin" in expr:
                x, intervals = self.intervals(**expr["bin"])
                entries = [level_of.get(i, other) for i in range(len(intervals.breaks) + 1)]
                return Finder(x, intervals, entries, cases)
            finder = Finder(
                self.number(expr), LevelKey(list(level_of)), [*level_of.values()], cases
            )
        if not level_of:
            return finder._replace(value=constant(0.0), key=LevelKey([0.0]), entries=[other])
        return finder.without([entry == other for entry in finder.entries], other)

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
            if body in self.absent and body not in self.present:
                self.require(step("not", self.absent[body]))
            return self.columns[body]
        if tag == "missing":
            return self.absent.get(body) or constant(False)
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
            with self.only_where(test, True):
                yes = self.number(arguments[1])
            with self.only_where(test, False, tested_by(arguments[0])):
                no = self.number(arguments[2])
            return where(test, yes, no)
        if function in LOGIC:
            return step(LOGIC[function], *(as_condition(self.value(each)) for each in arguments))
        return self.call(function, *map(self.number, arguments))

    @contextmanager
    def only_where(self, test: Step, holds: bool, present: Iterable[str] = ()) -> Iterator[None]:
        """A branch, whose guards bind only the rows that take it. They have `present` columns."""
        outer, known = self.guards, self.present
        self.guards, self.present = [], known.union(present)
        yield
        inner, self.guards, self.present = self.guards, outer, known
        for guard in inner:
            self.require(where(test, guard, True) if holds else where(test, True, guard))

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


def tested_by(test: Expr) -> Iterator[str]:
    """The columns that a row must have if the test is false."""
    if "missing" in test:
        yield test["missing"]
    elif "call" in test and test["call"][0] == "|":
        for operand in operands_of(test):
            yield from tested_by(operand)


def special_case(expr: Expr) -> tuple[Expr, Level, Expr] | None:
    """The parts of ``ifelse(test, constant, rest)``."""
    if "call" not in expr or expr["call"][0] != "ifelse":
        return None
    test, yes, no = operands_of(expr)
    return (test, yes["value"], no) if "value" in yes and "missing" not in test else None


def shortened(finder: Finder, weights: Floats, coding: Any) -> Finder:
    """A finder that leaves out the levels with no weight, if that is most of them."""
    has_weight = (
        np.count_nonzero(by_level(weights, coding).reshape(-1, weights[0].size), axis=1) > 0
    )
    unwanted = ~has_weight[list(finder.entries)]
    can_be_other = finder.other == UNSEEN or not has_weight[finder.other]
    if isinstance(finder.key, LevelKey) and can_be_other and unwanted.mean() > 0.5:
        return finder.without(unwanted.tolist(), NO_EFFECT)
    return finder
