"""Rows by the levels of one or more factors: groupings, and the cells of a cross that occur."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ..data.selection import Rows
from ..data.table import Mask, Table, vector_table
from ..plan.entries import VariableEntry
from ..plan.expr import Expr
from ..plan.schema import Plan
from .specials import GroupKind
from .statistics import Statistic
from .values import Column

Codes = NDArray[np.uint32]

NO_GROUP = np.iinfo(np.uint32).max
"""The code of a row that is not used."""


class GroupSpec(NamedTuple):
    """A grouping as a formula gives it, before the rows are coded."""

    kind: GroupKind
    name: str
    keys: dict[str, Column]
    """The variables whose combinations are the groups, by name."""
    plan: Plan | None = None
    """For a random effect, the columns that vary by group: an intercept, slopes or both."""
    correlated: bool = True
    """False for a random effect that was written with ``||``."""


@dataclass(frozen=True, eq=False, repr=False)
class Grouping:
    """A grouping with each row's group. Groups are sorted by their first key, then the next."""

    spec: GroupSpec
    codes: Codes
    """For each row of the table, its group, or ``NO_GROUP`` if the row is not used."""
    levels: tuple[NDArray[Any], ...]
    """For each key, its value in each group: floats, or strings as objects."""
    design: _core.Design | None = None
    """For a random effect, the design of ``spec.plan`` over all the table's rows."""

    @classmethod
    def of(cls, spec: GroupSpec, table: Table, keep: Mask | None) -> "Grouping":
        """Code the rows that are kept."""
        (codes, first), *others = (_key_codes(*item, table, keep) for item in spec.keys.items())
        levels = [first]
        for own_codes, own in others:
            pairs = vector_table(codes * float(len(own)) + own_codes, spec.name)
            codes, cells = sorted_codes(pairs, {"column": spec.name}, keep, spec.name)
            earlier, latest = np.divmod(cells.astype(np.int64), len(own))
            levels = [*(values[earlier] for values in levels), own[latest]]
        design = None if spec.plan is None else table.design(spec.plan.compiled, keep)[0]
        return cls(spec, codes, tuple(levels), design)

    @property
    def count(self) -> int:
        """How many groups there are."""
        return len(self.levels[0])


def sorted_codes(
    table: Table, expr: Expr, keep: Mask | None, label: str
) -> tuple[Codes, NDArray[Any]]:
    """Each row's position among the sorted values of `expr`, and those values."""
    codes, values = _core.value_codes(table, expr, keep, label)
    return codes, np.array(values, object) if isinstance(values, list) else values


def level_codes(rows: Rows, factor: VariableEntry) -> NDArray[np.intp]:
    """Each used row's level of one of a plan's factors, which must have been learnt from them."""
    codes, values = sorted_codes(rows.table, factor["expr"], rows.keep, factor["name"])
    known = {value: level for level, own in enumerate(factor["levels"]) for value in own}
    levels = [known.get(value, factor.get("other", 0)) for value in [*values.tolist(), None]]
    used = codes if rows.keep is None else codes[rows.keep]
    return np.array(levels, np.intp).take(used, mode="clip")


@dataclass(frozen=True)
class ObservedCells(Statistic):
    """The cells that occur of a cross of factors, as positions in the product of their columns."""

    is_estimate = False

    label: str
    are_full: tuple[bool, ...]
    """For each factor, whether its first level has a column."""
    factors: tuple[VariableEntry, ...] = field(repr=False)

    def partial(self, rows: Rows) -> NDArray[np.int64]:
        cells, has_column, stride = np.zeros(rows.count(), np.int64), np.ones(rows.count(), bool), 1
        for factor, is_full in zip(self.factors, self.are_full, strict=True):
            columns = level_codes(rows, factor) - (not is_full)
            has_column &= columns >= 0
            cells += stride * columns
            stride *= len(factor["levels"]) - (not is_full)
        return _distinct(cells[has_column])

    def merge(self, earlier: NDArray[np.int64], later: NDArray[np.int64]) -> NDArray[np.int64]:
        return _distinct(np.concatenate([earlier, later]))

    def finalize(self, answer: NDArray[np.int64]) -> tuple[int, ...]:
        return tuple(answer.tolist())


def _distinct(cells: NDArray[np.int64]) -> NDArray[np.int64]:
    """``np.unique``, whose hashing is many times slower than a sort where most values differ."""
    cells.sort()
    distinct: NDArray[np.int64] = cells[np.diff(cells, prepend=-1) != 0]
    return distinct


def _key_codes(
    name: str, key: Column, table: Table, keep: Mask | None
) -> tuple[Codes, NDArray[Any]]:
    """A key's codes and levels, in a categorical's own order if it has one."""
    codes, values = sorted_codes(table, key.expr, keep, name)
    if key.factor is None or not key.factor.order:
        return codes, values
    rank = {value: position for position, value in enumerate(key.factor.order)}
    order = np.argsort([rank.get(value, len(rank)) for value in values.tolist()], kind="stable")
    renumbered = np.append(np.argsort(order), NO_GROUP).astype(np.uint32)
    return renumbered.take(codes, mode="clip"), values[order]
