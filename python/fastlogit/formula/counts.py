"""Counts of the rows that a fit uses: by a factor's level, and by pattern of missing values."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..data.selection import Rows
from ..plan.expr import Expr
from ..plan.levels import Level, in_order, label_of
from ..util.errors import DataError
from ..util.typing import Floats
from .groups import sorted_codes
from .levels import Levels
from .statistics import Frequencies, Statistic
from .values import Column, Factor, Scope

Counts = tuple[float, ...]
"""One count, or one for each class of the response."""


class CountedLevel(NamedTuple):
    """A level of a factor, with the counts of each value that it stands for. None is missing."""

    label: str
    values: dict[Level | None, Counts]

    @property
    def counts(self) -> Floats:
        """The counts of all its values together."""
        total: Floats = np.sum(list(self.values.values()), axis=0)
        return total

    @property
    def size(self) -> float:
        """The count over all classes."""
        return float(self.counts.sum())


def class_counts(rows: Rows, classes: tuple[Expr, ...], label: str) -> list[Floats]:
    """For each class, its weighted count in each row, which is 0 in a row that is not used."""
    counts = [rows.numbers(own, label) for own in classes]
    if rows.weights is not None:
        counts = [own * rows.weights for own in counts]
    return counts if rows.keep is None else [np.where(rows.keep, own, 0.0) for own in counts]


@dataclass(frozen=True)
class ValueCounts(Statistic):
    """For each value of a variable and for None, its rows' weighted count, or each class's."""

    expr: Expr
    label: str = field(repr=False)
    frequencies: Frequencies
    classes: tuple[Expr, ...] = ()

    def partial(self, rows: Rows) -> dict[Level | None, Floats]:
        codes, values = sorted_codes(rows.table, self.expr, rows.keep, self.label)
        codes = np.minimum(codes if rows.keep is None else codes[rows.keep], len(values))
        columns: list[Any]
        if self.classes:
            columns = [*map(rows.used, class_counts(rows, self.classes, self.label))]
        else:
            weights = self.frequencies.of(rows, self.label)
            columns = [None if weights is None else rows.used(weights)]
        sums = np.array([np.bincount(codes, own, len(values) + 1) for own in columns], float)
        return dict(zip([*values.tolist(), None], sums.T, strict=True))

    def merge(self, earlier: dict[Any, Floats], later: dict[Any, Floats]) -> dict[Any, Floats]:
        return earlier | {value: own + earlier.get(value, 0) for value, own in later.items()}

    def finalize(self, answer: dict[Any, Floats]) -> tuple[tuple[Level | None, Counts], ...]:
        if len(answer) == 1:
            raise DataError(f"{self.label} has no values in the rows that are used.")
        return tuple((value, tuple(own.tolist())) for value, own in answer.items())


def counted_levels(
    column: Column, label: str, scope: Scope, classes: tuple[Expr, ...] = ()
) -> tuple[list[CountedLevel], Counts]:
    """A column's levels that occur, in order; and the counts of missing rows that are in none."""
    factor = column.factor or Factor()
    # `Levels` refuses text that is not meant as a factor. Its result is not used.
    checks = Levels(
        column.expr,
        label,
        column.kind,
        allowed=factor.order if factor.listed else None,
        undeclared=column.factor is None and column.kind == "text",
        may_be_unique=True,
    )
    found = dict(scope.learn(ValueCounts(column.expr, label, scope.frequencies(), classes), checks))
    missing = found[None]
    if factor.order is None:
        order = in_order((value for value in found if value is not None), column.kind)
        pairs: Any = ((value, label_of(value, column.kind)) for value in order)
    else:
        pairs = zip(factor.order, column.labels(), strict=True)
    levels: dict[str, CountedLevel] = {}
    for value, own in pairs:
        if value in found:
            levels.setdefault(own, CountedLevel(own, {})).values[value] = found.pop(value)
    return list(levels.values()), missing if None in found else (0.0,) * len(missing)


def commonest(levels: list[CountedLevel]) -> CountedLevel:
    """The level with the most rows. Labels break ties, so that the levels' order cannot."""
    return min(levels, key=lambda level: (-level.size, level.label))


def with_levels(column: Column, levels: list[CountedLevel], **changes: Any) -> Column:
    """The column as a factor with these levels, which need not be learnt again."""
    counts = {value: own for level in levels for value, own in level.values.items()}
    labels = tuple(level.label for level in levels for _ in level.values)
    factor = (column.factor or Factor())._replace(order=tuple(counts), labels=labels, counts=counts)
    return column._replace(factor=factor._replace(**changes))


@dataclass(frozen=True)
class MissingPatterns(Statistic):
    """For each column, how many rows lack it, and the first column missing in the same rows."""

    columns: tuple[str, ...]

    def partial(self, rows: Rows) -> list[tuple[int, object]]:
        firsts: dict[bytes, int] = {}
        answer: list[tuple[int, object]] = []
        for position, name in enumerate(self.columns):
            complete = rows.table.complete_rows([name], rows.keep)
            count = 0 if complete is None else rows.count() - int(np.count_nonzero(complete))
            pattern = np.packbits(complete).tobytes() if count and complete is not None else b""
            answer.append((count, firsts.setdefault(pattern, position)))
        return answer

    def merge(self, earlier: list[Any], later: list[Any]) -> list[tuple[int, object]]:
        firsts: dict[object, int] = {}
        pairs = enumerate(zip(earlier, later, strict=True))
        return [(a[0] + b[0], firsts.setdefault((a[1], b[1]), at)) for at, (a, b) in pairs]

    def finalize(self, answer: list[Any]) -> tuple[tuple[int, str], ...]:
        return tuple((count, self.columns[first]) for count, first in answer)
