"""Builds a formula's plan, reading the rows in rounds.

Each round makes a new builder, which depends only on the formula, the columns' types and the facts
learnt so far. Drafts are cached under those, so a repeated fit neither parses nor compiles.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..data.selection import Selection, check_numeric
from ..data.table import Table
from ..data.types import ColumnType
from ..plan.entries import InputEntry
from ..plan.expr import Expr, columns_of, missing_test, reduce_shallowly
from ..plan.schema import Plan
from ..util.errors import DataWarning, warn
from .arguments import bind
from .coding import code_terms
from .deparse import deparse
from .expressions import evaluate
from .groups import GroupSpec
from .levels import Levels, dates_error
from .missing import keep_missing
from .outcome import Outcome
from .parser import Node
from .specials import GroupKind, Special, check_specials
from .terms import HANDLE_MISSING, ExpandedFormula, TermList, lay_out
from .values import CLASSES, Column, Constant, Curve, Factor, Pending, Scope, Value
from .variables import Variable, variable_of

# Builders with more levels than this cost more to keep than to make again.
_CACHED_LEVELS = 5_000


class PlanOptions(NamedTuple):
    """The arguments of a fit that bear on its plan."""

    weighted: bool = False
    weights_column: str | None = None
    offset_column: str | None = None
    specials: tuple[GroupKind, ...] = ()
    """The kinds of grouping that the model takes."""
    full_coding: bool = False
    """Whether factors keep every level, and crosses only the cells that occur."""
    keep_missing: bool = False
    weight_type: str | None = None

    @property
    def named_columns(self) -> tuple[str | None, str | None]:
        """The columns of the weights and the offset, which a formula's ``.`` leaves out."""
        return self.weights_column, self.offset_column


def column_of(table: Table, name: str) -> Column:
    """A raw column as a value."""
    return _column(name, table.type_of(name))


def _column(name: str, own: ColumnType) -> Column:
    factor = Factor(own.order, ordered=own.ordered, is_order_lost=own.is_order_lost)
    return Column({"column": name}, own.kind, None if own.order is None else factor)


def _refuse_dates(layout: ExpandedFormula, types: dict[str, ColumnType]) -> None:
    for label, node in layout.variables.items():
        if node.kind == "name" and node.text in types and types[node.text].is_date:
            raise dates_error(node.text, label)


def columns_used(layout: ExpandedFormula, settings: PlanOptions) -> tuple[str, ...]:
    """The columns of the formula and of the offset."""
    offset = settings.offset_column
    return (
        layout.columns if offset is None or offset in layout.columns else (*layout.columns, offset)
    )


def outcome_of(name: str, column: Column) -> Outcome:
    """A response of one column."""
    factor = column.factor or Factor()
    is_ranked = factor.listed or (factor.ordered and factor.order is not None)
    levels = factor.order, factor.labels, is_ranked, factor.is_order_lost
    return Outcome(name, (column.expr,), column.kind, *levels)


class PlanBuilder:
    """Either the `plan`, or the `statistics` that must be computed first."""

    def __init__(
        self,
        layout: ExpandedFormula,
        types: tuple[ColumnType, ...],
        settings: PlanOptions,
        facts: dict[str, Any],
    ) -> None:
        self.layout, self.types, self.settings, self.facts = layout, types, settings, facts
        names = columns_used(layout, settings)
        grouped = layout.response.kind == "call" and layout.response.text == "cbind"
        self._rows_are_groups = grouped or settings.weighted
        _refuse_dates(layout, dict(zip(names, types, strict=True)))
        columns = dict(zip(names, map(_column, names, types), strict=True))
        weight_type = (settings.weight_type or "unknown") if settings.weighted else None
        self._scope = scope = Scope(columns, facts, weight_type)
        required = {*layout.required, settings.offset_column}
        if not settings.keep_missing:
            required.update(*layout.unhandled.values())
        self._optional = tuple(name for name in names if name not in required)
        self.outcome: Outcome | None = None
        self.plan: Plan | None = None
        self.groups: list[GroupSpec] = []
        # Coefficients that overflow are refused, with a message, once they are made.
        with np.errstate(all="ignore"):
            with suppress(Pending):
                self.outcome = self._outcome(layout.response)
            scope.is_in_response = False
            counts = self.outcome.exprs if grouped and self.outcome else ()
            scope.trials = reduce_shallowly("+", list(counts)) if counts else None
            lacks = tuple(self._lacks(layout.variables.items())) if self._optional else ()
            # Summaries must wait for the trials that they count.
            if counts or not grouped:
                with suppress(Pending):
                    specials = zip(layout.specials, layout.random_terms, strict=True)
                    self.groups = scope.each(lambda pair: self._group(*pair), specials)
                with suppress(Pending):
                    self.plan = self._plan(layout)
        self.statistics = tuple(scope.pending.values())
        self.needs_classes, self.has_estimates = scope.needs_classes, scope.has_estimates
        self.selection = Selection(
            tuple(name for name in names if name in required),
            settings.weights_column,
            counts,
            deparse(layout.response),
            optional=self._optional,
            lacks=lacks,
        )
        self.size = sum(len(own.order or ()) for own in types)
        self.size += sum(map(len, facts.values())) + len(layout.terms)

    @staticmethod
    def start(formula: str, table: Table, settings: PlanOptions) -> "PlanBuilder":
        """The first builder, from the names and types of the table's columns alone."""
        layout = lay_out(formula, tuple(table.names), (*settings.named_columns, *table.index_names))
        check_specials(layout.specials, settings.specials)
        table.expect([*layout.columns, *settings.named_columns])
        for message in layout.warnings:
            warn(message, DataWarning)
        if settings.weights_column is not None:
            check_numeric(table, settings.weights_column, "weights")
        if settings.offset_column is not None:
            check_numeric(table, settings.offset_column, "offset")
        types = tuple(map(table.type_of, columns_used(layout, settings)))
        size = sum([len(own.order) for own in types if own.order])
        return (_first if size < _CACHED_LEVELS else _first.__wrapped__)(layout, types, settings)

    def advance(self, facts: Sequence[Any]) -> "PlanBuilder":
        """The next builder, given the values of its `statistics`."""
        small = self.size + sum(map(len, facts)) < _CACHED_LEVELS and CLASSES not in self.facts
        return (_next if small else _next.__wrapped__)(self, tuple(facts))

    def knowing(self, classes: tuple[Expr, ...]) -> "PlanBuilder":
        """The next builder, given for each class of the response its count in a row."""
        return PlanBuilder(self.layout, self.types, self.settings, self.facts | {CLASSES: classes})

    def _lacks(self, variables: Iterable[tuple[str, Node]]) -> Iterator[tuple[str, Expr]]:
        """The variables that deal with only some missing values, each with the test for the rest.

        Rows are chosen before anything is learnt, so this looks inside calls that have to wait.
        """
        for name, node in variables:
            unhandled = self.layout.unhandled[name]
            is_whole = node.text in HANDLE_MISSING and node.text != "coalesce"
            if is_whole or (self.settings.keep_missing and unhandled):
                continue
            try:
                value = evaluate(node, self._scope)
            except Pending:
                if node.text not in ("ifelse", "np.where", "coalesce"):
                    yield from self._lacks((name, arg) for arg in node.args if arg.args)
                continue
            is_own_level = isinstance(value, Column) and value.has_missing_level
            if not (isinstance(value, Constant) or is_own_level):
                test = missing_test(value.expr, self._optional)
                yield from [] if test is None else [(name, test)]

    def _value(self, node: Node) -> Column | Curve:
        value: Value = evaluate(node, self._scope)
        if isinstance(value, Constant):
            hint = " A column's name goes between backticks, not quotes." * (value.kind == "text")
            raise node.error(f"this is the same for every row.{hint}")
        return value

    def _number(self, node: Node) -> Expr:
        return self._scope.number(evaluate(node, self._scope), node)

    def _outcome(self, node: Node) -> Outcome:
        if node.kind != "call" or node.text != "cbind":
            return outcome_of(deparse(node), self._scope.per_row(self._value(node), node))
        if len(node.args) < 2:
            raise node.error("cbind() takes two columns, successes and failures, or one a class.")
        try:
            counts = tuple(self._scope.each(self._number, node.args))
        except Pending:
            if all(isinstance(statistic, Levels) for statistic in self._scope.pending.values()):
                raise
            raise node.error("counts cannot depend on a summary of the rows.") from None
        if not any(name for count in counts for name in columns_of(count)):
            raise node.error("this is the same for every row.")
        labels = tuple(arg.text if arg.kind == "name" else deparse(arg) for arg in node.args)
        return Outcome(deparse(node), counts, "number", labels=labels)

    def _offset(self, node: Node) -> Expr:
        if not node.args:
            raise node.error("offset() needs a column.")
        return self._number(bind(node, "object")["object"])

    def _group(self, special: Special, effects: TermList | None) -> GroupSpec:
        scope = self._scope
        keys = scope.each(lambda node: scope.per_row(self._value(node), node), special.keys)
        for key, node in zip(keys, special.keys, strict=True):
            if key.has_missing_level or len(set(key.labels())) < len(key.labels()):
                raise node.error("groups cannot pool levels or missing values. Recode the column.")
        named = dict(zip(map(deparse, special.keys), keys, strict=True))
        plan = None if effects is None else self._plan(effects)
        return GroupSpec(special.kind, special.name, named, plan, special.correlated)

    def _plan(self, layout: TermList) -> Plan:
        scope, is_fixed = self._scope, layout is self.layout
        offsets: list[Expr] = []
        with suppress(Pending):
            offsets = scope.each(self._offset, layout.offsets)
        filled: dict[str, Column | Curve] = {}
        if self.settings.keep_missing:
            layout, filled = self._keeping_missing(layout, indicate=is_fixed)

        def variable(name: str) -> Variable:
            value = filled[name] if filled else self._value(layout.variables[name])
            return variable_of(name, value, scope, self._rows_are_groups)

        names = list(filled or layout.variables)
        made = scope.each(variable, names)
        if scope.pending or scope.needs_classes:
            raise Pending
        if is_fixed and self.settings.offset_column is not None:
            offsets.append({"column": self.settings.offset_column})
        exprs = [variable.entry["expr"] for variable in made] + offsets
        inputs = map(
            self._input, dict.fromkeys(name for expr in exprs for name in columns_of(expr))
        )
        variables, full_coding = dict(zip(names, made, strict=True)), self.settings.full_coding
        data = {
            "inputs": list(inputs),
            "variables": [variable.entry for variable in made],
            "intercept": layout.intercept,
            "terms": code_terms(layout, variables, scope, is_fixed and full_coding),
            "offset": reduce_shallowly("+", offsets) if offsets else None,
        }
        return Plan(data | ({"remarks": list(scope.remarks)} if is_fixed and scope.remarks else {}))

    def _keeping_missing(
        self, layout: TermList, indicate: bool
    ) -> tuple[TermList, dict[str, Column | Curve]]:
        """The terms with indicators of missing values added, and each variable filled in."""
        scope, unhandled = self._scope, self.layout.unhandled
        values = dict(
            zip(layout.variables, scope.each(self._value, layout.variables.values()), strict=True)
        )
        gaps = {name: [own for own in unhandled[name] if own in self._optional] for name in values}
        values, indicators = keep_missing(values, gaps, scope, indicate=indicate)
        added = [(name,) for name in indicators if (name,) not in layout.terms]
        return replace(layout, terms=sorted(layout.terms + added, key=len)), values | indicators

    def _input(self, name: str) -> InputEntry:
        entry = InputEntry(name=name, kind=self._scope.columns[name].kind)
        return entry | {"optional": True} if name in self._optional else entry


@lru_cache(maxsize=128)
def _first(
    layout: ExpandedFormula, types: tuple[ColumnType, ...], settings: PlanOptions
) -> PlanBuilder:
    return PlanBuilder(layout, types, settings, {})


@lru_cache(maxsize=128)
def _next(builder: PlanBuilder, facts: tuple[Any, ...]) -> PlanBuilder:
    learnt = dict(zip(map(repr, builder.statistics), facts, strict=True))
    return PlanBuilder(builder.layout, builder.types, builder.settings, builder.facts | learnt)
