"""Which rows a fit uses, and how much each counts."""

from typing import Any, NamedTuple

import numpy as np

from ..plan.expr import Expr
from ..util.errors import DataError, check_choice
from ..util.typing import Floats
from .table import Mask, Table, vector_table

TableColumn = tuple[Table, str]
"""A column of the data, or an array given as an argument."""


class Rows:
    """A table, or one chunk of a longer one, and the rows of it that are used."""

    __slots__ = ("_numbers", "keep", "n_missing", "table", "weight_source", "weights", "whole")

    def __init__(self, table: Table, whole: bool) -> None:
        self.table = table
        self.whole = whole
        """Whether there are no other chunks."""
        self.keep: Mask | None = None
        """None if all are used."""
        self.weights: Floats | None = None
        """As they were given. They are positive in the rows that are used."""
        self.weight_source: TableColumn | None = None
        """Where the weights of all rows are, used or not."""
        self.n_missing = 0
        self._numbers: list[tuple[Expr, Floats]] = []

    def numbers(self, expr: Expr, label: str) -> Floats:
        """An expression's values, computed only once. They count only in rows that are used."""
        for known, values in self._numbers:
            if known is expr:
                return values
        values = self.table.numbers(expr, self.keep, label)
        self._numbers.append((expr, values))
        return values

    def used(self, values: Floats) -> Floats:
        """The values of the rows that are used."""
        return values if self.keep is None else values[self.keep]

    def count(self) -> int:
        """How many rows are used."""
        return self.table.n_rows if self.keep is None else int(np.count_nonzero(self.keep))

    def leave_out(self, unwanted: Mask) -> None:
        """Stop using these rows."""
        if unwanted.any():
            self.keep = ~unwanted if self.keep is None else self.keep & ~unwanted

    def leave_out_missing(self, table: Table, names: tuple[str, ...], missing: str) -> None:
        """Stop using the rows that lack any of these columns, or refuse them."""
        complete = table.complete_rows(names, self.keep)
        if complete is None:
            return
        before, self.keep = self.keep, complete
        lost = (table.n_rows if before is None else np.count_nonzero(before)) - self.count()
        self.n_missing += int(lost)
        if lost and missing == "raise":
            row = int(np.argmax(~complete if before is None else before & ~complete))
            masks = ((name, table.complete_rows([name])) for name in names)
            name = next(name for name, mask in masks if mask is not None and not mask[row])
            raise missing_value(repr(name), self.table.first_row + row)

    def refuse_negative(self, values: Floats, what: str) -> None:
        """Refuse a negative value in a row that is used."""
        negative = values < 0 if self.keep is None else (values < 0) & self.keep
        if negative.any():
            row = int(np.argmax(negative))
            raise DataError(
                f"{what} cannot be negative, but row {self.table.first_row + row} has "
                f"{values[row]:g}. Correct it, or leave the row out."
            )


class Selection(NamedTuple):
    """What a row needs if it is to be used. It can be pickled, and applied to chunk after chunk."""

    columns: tuple[str, ...]
    """These must not be missing."""
    weights_column: str | None = None
    counts: tuple[Expr, ...] = ()
    """The counts of each class, which must not all be zero."""
    response: str = ""
    subset_column: str | None = None
    optional: tuple[str, ...] = ()
    """Columns that are read, but may be missing."""
    lacks: tuple[tuple[str, Expr], ...] = ()
    """Variables that can be missing although `columns` are not, each with the test for that."""

    @property
    def inputs(self) -> tuple[str, ...]:
        """Every column that is read."""
        named = (self.weights_column, self.subset_column)
        return tuple(
            dict.fromkeys(
                [*self.columns, *self.optional, *(name for name in named if name is not None)]
            )
        )

    def rows(
        self,
        table: Table,
        missing: str = "drop",
        *,
        weights: TableColumn | None = None,
        subset: TableColumn | None = None,
        offset: TableColumn | None = None,
        whole: bool = False,
    ) -> Rows:
        """Choose among a chunk's rows."""
        rows = Rows(table, whole)
        if self.subset_column is not None:
            subset = as_vector(self.subset_column, "subset", table)
        if subset is not None:
            rows.leave_out_missing(subset[0], subset[1:], missing)
            rows.leave_out(values_of(subset, None) == 0)
        if self.weights_column is not None:
            weights = table, self.weights_column
        if weights is not None:
            rows.leave_out_missing(weights[0], weights[1:], missing)
            rows.weights, rows.weight_source = values_of(weights, rows.keep), weights
            if not rows.weights.min(initial=1) > 0:
                rows.refuse_negative(rows.weights, "weights")
                rows.leave_out(rows.weights == 0)
        rows.leave_out_missing(table, self.columns, missing)
        for name, test in self.lacks:
            marks = np.where(table.numbers(test, None, name) == 1, np.nan, 0.0)
            rows.leave_out_missing(vector_table(marks, name), (name,), missing)
        if offset is not None:
            rows.leave_out_missing(offset[0], offset[1:], missing)
        if self.counts:
            counts = [rows.numbers(expr, self.response) for expr in self.counts]
            kinds = ["successes", "failures"] if len(counts) == 2 else ["counts"] * len(counts)
            for values, kind in zip(counts, kinds, strict=True):
                rows.refuse_negative(values, f"the {kind} in {self.response}")
            rows.leave_out(sum(counts[1:], counts[0]) == 0)
        return rows


def values_of(vector: TableColumn, keep: Mask | None) -> Floats:
    """A vector as numbers, with NaN where it is missing or not kept."""
    table, name = vector
    return table.numbers({"column": name}, keep, name)


def check_weight_type(weight_type: str | None, weighted: bool) -> None:
    """Refuse an unknown kind of weights, or a kind without weights."""
    if weight_type is not None:
        check_choice("weight_type", weight_type, ("frequency", "sampling"))
        if not weighted:
            raise DataError("weight_type says what the weights are, but no weights were given.")


def are_sampled(weights: Floats, weight_type: str | None = None) -> bool:
    """Whether these are sampling weights, as fractional ones are unless `weight_type` says."""
    return weight_type == "sampling" if weight_type else bool((weights != np.floor(weights)).any())


def missing_value(what: str, row: int) -> DataError:
    """The error under ``missing="raise"``."""
    return DataError(
        f'{what} is missing in row {row}. Fill it in, or pass missing="drop" to leave it out.'
    )


def check_numeric(table: Table, name: str, argument: str) -> None:
    """Refuse weights or an offset that are not numbers."""
    if table.kind(name) == "text":
        raise DataError(f"{argument} must be numbers, but {name!r} holds text. Convert it first.")


def read_vector(values: Any, argument: str, table: Table) -> TableColumn:
    """An argument that is a column's name, or has a value of any kind for each of the rows."""
    if isinstance(values, str):
        return table, values
    own = vector_table(values, argument)
    if own.n_rows != table.n_rows:
        raise DataError(
            f"{argument} has {own.n_rows:,} values, but the data has {table.n_rows:,} rows. "
            "Give one value for each row, even those that are left out."
        )
    table.check_aligned(values, argument)
    return own, argument


def as_vector(values: Any, argument: str, table: Table) -> TableColumn:
    """Such an argument that must be numbers or, if it is the subset, True and False."""
    vector = read_vector(values, argument, table)
    if argument != "subset":
        check_numeric(*vector, argument)
    elif vector[0].kind(vector[1]) != "logical":
        raise DataError(
            "subset must be True or False for each row, as in subset=df['year'] < 2005. "
            "To choose rows by position, index the data instead."
        )
    return vector
