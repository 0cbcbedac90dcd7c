"""The one walk of a model's plan, from which every export is written."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from ..plan.schema import Expr, Plan, columns_of, width_of
from ..util.errors import UnsupportedError, check_choice
from ..util.typing import Floats
from .arithmetic import HUGE, Arithmetic
from .steps import (
    CONDITIONS,
    Intervals,
    Levels,
    Program,
    Step,
    Target,
    as_condition,
    as_number,
    constant,
    select,
    step,
    where,
)
from .support import supported

if TYPE_CHECKING:
    from ..results.result import FitResult

Variable = dict[str, Any]
Keyed = tuple[Step, Levels | Intervals]

LOGIC = {"!": "not", "&": "and", "|": "or"}
# Beyond this, every link's probability is 1 or below 1e-300.
EXTREME_LINK = 700.0


def translate(model: FitResult, target: Target, type: str) -> Program:
    """The steps from a model's raw columns to its probability or its linear predictor."""
    check_choice("type", type, ("response", "link"))
    if model.settings.external_offset:
        raise UnsupportedError(
            f"the model's offset was an array, which {target.name} cannot be given. "
            "Make it a column, and fit with offset= that column's name."
        )
    walk = Walk(model.plan, target)
    eta = walk.linear_predictor(model.estimates.coefficients)
    eta = supported(walk, eta, model.estimates)
    if type == "link":
        return Program(walk.guards, eta, "link")
    return Program(walk.guards, probability(eta, model.link, target), "probability")


def probability(eta: Step, link: str, target: Target) -> Step:
    """The inverse link, in forms that use `eta` once and keep a small probability's digits."""
    if target.raises:
        eta = step("max", step("min", eta, EXTREME_LINK), -EXTREME_LINK)
    if link == "logit":
        return step("/", 1.0, step("+", 1.0, step("exp", step("negate", eta))))
    if link == "cloglog":
        # 1 - exp(-u) is 2 / (1 + 1 / tanh(u / 2)).
        tanh = step("tanh", step("*", 0.5, step("exp", eta)))
        return step("/", 2.0, step("+", 1.0, step("/", 1.0, step("+", tanh, 1e-305))))
    if link not in target.native:
        raise UnsupportedError(
            f"{target.name} cannot compute the {link} link exactly: it has no float64 normal "
            'distribution function. Export type="link" and apply that function to the result.'
        )
    return step(link, eta)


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
        for column in plan.inputs:
            kind = "text" if column.kind == "text" else "number"
            value = Step("column", detail=column, kind=kind)
            if column.name in computed_with:
                self.require(Step("typed", (), column, "condition"))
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

        def look_up(effects: Any) -> Step:
            found = select(keyed, effects) if keyed else constant(float(effects))
            return reduce(lambda inner, test: where(test, inner, 0.0), tests, found)

        return self.contract(numeric, look_up, table)

    def variable(self, variable: Variable) -> Step:
        if variable["name"] not in self.variables:
            self.variables[variable["name"]] = self.number(variable["expr"])
        return self.variables[variable["name"]]

    def contract(
        self, numeric: list[tuple[Variable, Step]], look_up: Callable[[Any], Step], table: Any
    ) -> Step:
        """Sum a table over its leading axes, each weighted by a numeric variable's columns."""
        if not numeric:
            return look_up(table)
        (variable, x), *rest = numeric
        if variable["kind"] == "number":
            return self.multiply(self.contract(rest, look_up, table[0]), x)
        bases = padded(variable["coefficients"])
        if table.ndim == 1:
            return self.curve(variable, x, np.tensordot(table, bases, 1))
        products = (
            self.multiply(self.contract(rest, look_up, weights), self.curve(variable, x, basis))
            for weights, basis in zip(table, bases, strict=True)
        )
        return self.add(*products)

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

    def curve(self, variable: Variable, x: Step, pieces: Floats) -> Step:
        """A piecewise polynomial, with a row of `pieces` for each piece."""
        # Most pieces of a spline's basis function are zero, and a run of those is one piece.
        used = np.count_nonzero(pieces, axis=1) > 0
        kept = np.concatenate([[True], used[1:] | used[:-1]])
        key = Intervals(np.array(variable["breaks"], dtype=float)[kept[1:]].tolist())
        pieces, origins = pieces[kept], np.array(variable["origins"], dtype=float)[kept]
        scale = variable["scale"]

        if degree := max(len(trimmed(pieces[0])), len(trimmed(pieces[-1]))) - 1:
            reach = (HUGE / max(1.0, float(abs(pieces).sum()))) ** (1 / degree)
            x = self.within(x, scale * reach / 2)
        if self.target.branches or not key.breaks:
            entries = [
                self.polynomial(x, constant(origin), scale, [*map(constant, trimmed(piece))])
                for origin, piece in zip(origins, pieces, strict=True)
            ]
            value = Step("select", (x,), ((key,), entries)) if key.breaks else entries[0]
        else:
            origin, *weights = (select([(x, key)], column) for column in (origins, *pieces.T))
            value = self.polynomial(x, origin, scale, weights)
        return replace(value, bound=min(value.bound, HUGE))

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


def padded(bases: list[list[list[float]]]) -> Floats:
    """A curve's coefficients by column, piece and power."""
    terms = max(len(piece) for basis in bases for piece in basis)
    return np.array([[piece + [0.0] * (terms - len(piece)) for piece in basis] for basis in bases])


def trimmed(piece: Floats) -> list[float]:
    """A polynomial's coefficients up to its degree."""
    return np.trim_zeros(piece, "b").tolist() or [0.0]
