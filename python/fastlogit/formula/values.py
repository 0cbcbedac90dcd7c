"""The values of a formula's expressions, and the scope in which they are evaluated."""

import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from ..plan.expr import Expr, call, operands_of
from ..plan.levels import Level, label_of
from ..util.errors import FormulaError
from . import limits
from .curves import Pieces
from .deparse import deparse
from .levels import WhyText
from .parser import Node
from .statistics import Frequencies, Statistic, WeightTotals

T = TypeVar("T")
U = TypeVar("U")


class Constant(NamedTuple):
    """Values that are the same for every row. There are none in ``NULL``."""

    values: tuple[Level, ...]
    kind: str = "number"


CONSTANTS = {
    **dict.fromkeys(("TRUE", "T", "True"), Constant((1.0,), "logical")),
    **dict.fromkeys(("FALSE", "F", "False"), Constant((0.0,), "logical")),
    **dict.fromkeys(("NULL", "None"), Constant(())),
    **dict.fromkeys(("Inf", "np.inf"), Constant((math.inf,))),
    **dict.fromkeys(("pi", "np.pi"), Constant((math.pi,))),
}
"""Those that are not keywords give way to a column of the same name."""


class Factor(NamedTuple):
    """What is known of a factor's levels before the rows are seen."""

    order: tuple[Any, ...] | None = None
    """Its values. None among them stands for the rows in which it is missing."""
    labels: tuple[str, ...] | None = None
    """Of the values in `order`, if they do not show as themselves."""
    listed: bool = False
    """Whether the formula gave the order, so that the rows may hold other values."""
    ordered: bool = False
    contrasts: str | None = None
    counts: dict[Any, tuple[float, ...]] | None = None
    """The rows of each value in `order`, if they have been counted: for bins, by class."""
    pooled: tuple[Any, ...] = ()
    """A value whose level also takes every new value, if there is such a level."""
    is_monotone: bool = False
    is_text: bool = False
    """Whether it came from ``as.character``, so that its labels and not its codes are numbers."""
    is_order_lost: bool = False
    """As in `ColumnType`."""


class Column(NamedTuple):
    """A value for each row."""

    expr: Expr
    kind: str = "number"
    factor: Factor | None = None

    @property
    def has_missing_level(self) -> bool:
        """Whether it is a factor with a level that takes the rows in which it is missing."""
        return self.factor is not None and None in (self.factor.order or ())

    def labels(self) -> tuple[str, ...]:
        """How the values in a factor's order are shown."""
        factor = self.factor or Factor()
        return factor.labels or tuple(label_of(value, self.kind) for value in factor.order or ())


class Curve(NamedTuple):
    """Several columns that are functions of one."""

    expr: Expr
    pieces: Pieces
    suffixes: tuple[str, ...] | None = None
    """What its columns add to its name, if not their numbers."""


Value = Constant | Column | Curve


CLASSES = "classes"
"""The key of the fact that says how to count a row's classes."""


class Pending(Exception):
    """A variable cannot be worked out until the scope's pending statistics are computed."""


class Scope:
    """The table's columns, the statistics computed so far, and those still pending."""

    def __init__(
        self, columns: Mapping[str, Column], facts: Mapping[str, Any], weight_type: str | None
    ) -> None:
        self.columns = columns
        self.facts = facts
        self.weight_type = weight_type
        """The user's word for the weights, or "unknown"; None if there are none."""
        self.trials: Expr | None = None
        self.is_in_response = True
        self.remarks: dict[str, None] = {}
        self.pending: dict[str, Statistic] = {}
        self.needs_classes = self.has_estimates = False
        self._numbers_made = 0

    def spend(self, numbers: int, node: Node) -> None:
        """Count numbers that have been made, so that a short formula cannot fill memory."""
        self._numbers_made += numbers
        if self._numbers_made > limits.NUMBERS:
            raise node.error(
                f"the formula's constants, breaks and knots pass the limit of {limits.NUMBERS:,} "
                "numbers here."
            )

    def learn(self, *statistics: Statistic) -> Any:
        """The first statistic's value. The others will be needed after it."""
        unknown = {key: q for q in statistics if (key := repr(q)) not in self.facts}
        if unknown:
            for key, statistic in unknown.items():
                self.pending.setdefault(key, statistic)
            raise Pending
        self.has_estimates |= statistics[0].is_estimate
        return self.facts[repr(statistics[0])]

    def check(self, statistic: Statistic) -> None:
        """Have a statistic computed for the error that it may raise, without waiting for it."""
        with suppress(Pending):
            self.learn(statistic)

    def remark(self, sentence: str) -> None:
        """Note something that was learnt, for the model's summary."""
        self.remarks[sentence] = None

    def frequencies(self) -> Frequencies:
        """What makes a row count as several in a mean, a quantile or a count."""
        if self.weight_type == "unknown":
            return Frequencies(self.learn(WeightTotals())[0], self.trials)
        return Frequencies(self.weight_type == "frequency", self.trials)

    def unit(self) -> float:
        """The weight of one observation: 1, or the mean of sampling weights."""
        is_count = self.weight_type is None or self.frequencies().are_weights
        return 1.0 if is_count else float(self.learn(WeightTotals())[1])

    def classes(self, node: Node) -> tuple[Expr, ...]:
        """For each class of the response, its count in a row, before weights."""
        if CLASSES in self.facts:
            return tuple(self.facts[CLASSES])
        if self.is_in_response:
            raise node.error(f"{node.text}() learns from the response, so it cannot be part of it.")
        self.needs_classes = True
        raise Pending

    def each(self, work: Callable[[T], U], items: Iterable[T]) -> list[U]:
        """Work on every item even if one must wait, so that their statistics share a round."""
        results, waiting = [], False
        for item in items:
            try:
                results.append(work(item))
            except Pending:
                waiting = True
        if waiting:
            raise Pending
        return results

    def per_row(self, value: Value, node: Node) -> Column:
        """A column, or one constant as a column."""
        if isinstance(value, Column):
            return value
        if isinstance(value, Curve):
            raise node.error("this gives several columns, so it can only be a term of its own.")
        if len(value.values) != 1:
            raise node.error("one value is needed here. To match one of several, use %in%.")
        if value.values[0] in (math.inf, -math.inf):
            raise node.error("a finite number is needed here.")
        return Column({"value": value.values[0]}, value.kind)

    def plain(self, column: Column, node: Node) -> Column:
        """A column that is to be used further, which one with a level for missing rows cannot."""
        if column.has_missing_level:
            raise node.error(
                "a factor with a level for missing values can only be a term. Use ':'."
            )
        return column

    def number(self, value: Value, node: Node) -> Expr:
        """A value that is to be computed with."""
        expr, kind, factor = self.per_row(value, node)
        if factor is not None:
            raise node.error(
                "this is a factor, and a number is needed here. Convert the column to numbers."
            )
        if kind == "text" and isinstance(value, Column):
            self.learn(WhyText(expr, deparse(node), kind))
        if kind == "text":
            raise node.error("this is text, and a number is needed here.")
        return expr

    def truth(self, value: Value, node: Node) -> Expr:
        """A value as 0 or 1."""
        column = self.per_row(value, node)
        if column.kind == "logical":
            return column.expr
        return call("!=", self.number(value, node), {"value": 0.0})


def matching(column: Column, wanted: Constant, node: Node) -> list[list[Level]]:
    """For each constant, the values of the column that R would call equal to it."""
    if column.factor and column.factor.order and column.factor.labels:
        by_label: dict[str, list[Level]] = {}
        for value, label in zip(column.factor.order, column.factor.labels, strict=True):
            by_label.setdefault(label, []).append(value)
        return [by_label.get(label_of(value, wanted.kind), []) for value in wanted.values]
    if column.kind == "text":
        return [[label_of(value, wanted.kind)] for value in wanted.values]
    words: dict[Level, float] = {"FALSE": 0.0, "TRUE": 1.0, "False": 0.0, "True": 1.0}
    try:
        numbers = [float(words.get(value, value)) for value in wanted.values]
    except ValueError:
        held = "numbers" if column.kind == "number" else "TRUE and FALSE"
        raise node.error(f"this is text, but the column holds {held}.") from None
    return [[number] if math.isfinite(number) else [] for number in numbers]


def within_limits(expr: Expr, node: Node) -> Expr:
    """Refuse an expression that is too deep or too long. Shared parts count each time."""
    layer, count = [expr], 0
    for _ in range(limits.DEPTH + 1):
        layer = [operand for step in layer for operand in operands_of(step)]
        count += len(layer)
        if not layer:
            return expr
        if count > limits.OPERATIONS:
            raise node.error(f"this is too long: the limit is {limits.OPERATIONS:,} operations.")
    raise too_deep(node)


def too_deep(node: Node) -> FormulaError:
    """The error for operations nested beyond the limit."""
    return node.error(f"this is too deep: the limit is {limits.DEPTH} nested operations.")
