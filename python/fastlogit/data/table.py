"""Tables of any library, as columns that are borrowed when they are first asked for."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ..plan.expr import Expr
from ..plan.schema import Plan
from ..util.errors import DataError, listing, require, suggestion
from . import sources
from .column import (
    TypedColumn,
    checked_name,
    from_arrow,
    index_of,
    library_of,
    stored_fields,
    to_column,
)
from .types import ColumnType

Mask = NDArray[np.bool_]
Kinds = Mapping[str, str]
"""Whether each of some columns is to be read as a "number", a "logical" or "text"."""
KnownLevels = Mapping[str, Collection[str]]
"""The text that a model knows as a level of each of some columns, and so is not missing."""


class Table:
    """Named columns of one length.

    `fetch(name)` gives a column as a Series, an array or a list, and is called at most once for
    each.
    """

    index: Any = None
    """A pandas table's index."""
    index_names: Sequence[str] = ()
    """The columns that were a pandas index until they were stored. A formula's . omits them."""
    first_row = 0
    """Added to row numbers in messages, where this table is a batch of a longer one."""
    threads: int | None = None
    """A cap on the threads that work on this table."""

    def __init__(
        self, names: Sequence[str], n_rows: int, fetch: Callable[[str], Any], index: Any = None
    ) -> None:
        self.names = names
        self.n_rows = n_rows
        self.index = index
        self.fetch = fetch
        self._columns: dict[str, TypedColumn] = {}
        self._counts: dict[str, int] = dict.fromkeys(names, 1)
        if len(self._counts) < len(names):
            self._counts = Counter(names)

    def column(self, name: str) -> _core.Column:
        """A column as the core reads it."""
        return self.typed(name).values

    def typed(self, name: str) -> TypedColumn:
        """A column with what is known of its type."""
        column = self._columns.get(name)
        if column is None:
            if self._counts.get(name) != 1:
                raise self._no_such_column(name)
            column = to_column(self.fetch(name), name, self.first_row, self.threads)
            self._columns[name] = column
        return column

    def expect(self, columns: Iterable[object], plan: Plan | None = None) -> None:
        """Announce that these columns and a plan's inputs are needed, for a file to read once."""

    def kind(self, name: str) -> str:
        """Whether a column holds a "number", a "logical" or "text"."""
        return self.column(name).kind

    def categories(self, name: str) -> list[Any] | None:
        """A categorical's levels in its own order, used or not; None if it has no such order."""
        levels = self.typed(name).levels
        return None if levels is None else list(dict.fromkeys(levels()))

    def type_of(self, name: str) -> ColumnType:
        """A column's kind, with what is known of its levels."""
        return self.typed(name).type()

    def to_numpy(self, name: str) -> NDArray[Any]:
        """A column as floats with NaN, or as text with None, for other libraries."""
        if self.kind(name) != "text":
            return self.numbers({"column": name}, None, name)
        codes, count = _core.group_codes(self.column(name), None, self.threads)
        labels = [*self.distinct({"column": name}, None, name)[0], None]
        return np.array(labels, object)[np.minimum(codes, count)]

    def complete_rows(self, names: Iterable[str], keep: Mask | None = None) -> Mask | None:
        """The rows of `keep` in which none of these columns is missing.

        None stands for all rows, and is given only if `keep` is None.
        """
        return _core.complete_rows(self, list(map(checked_name, names)), keep)

    def numbers(self, expr: Expr, keep: Mask | None, label: str) -> NDArray[np.float64]:
        """The value of `expr` in each row, or NaN where it is missing or not kept."""
        out = np.empty(self.n_rows)
        _core.evaluate_numbers(self, expr, keep, label, out)
        return out

    def distinct(
        self, expr: Expr, keep: Mask | None, label: str
    ) -> tuple[list[Any], list[int], list[int]]:
        """The values of `expr` in kept rows as they first appear, their counts and first rows.

        Values are strings or floats, even logical ones. `first_row` is not added to the rows.
        """
        return _core.distinct_values(self, expr, keep, label)

    def design(
        self, compiled_plan: _core.Plan, keep: Mask | None = None
    ) -> tuple[_core.Design, NDArray[np.float64] | None]:
        """The design and the offset over all rows, with filler in those that are not kept."""
        return compiled_plan.design(self, keep)

    def with_values(self, values: Mapping[str, Any]) -> Table:
        """This table with some columns set to a scalar, or to a value for each row."""
        columns = {name: self._repeated(value, name) for name, value in values.items()}
        table = Table(
            [*(name for name in self.names if name not in columns), *columns],
            self.n_rows,
            lambda name: columns[name] if name in columns else self.typed(name),
            self.index,
        )
        table.first_row, table.threads = self.first_row, self.threads
        table.index_names = self.index_names
        return table

    def check_aligned(self, values: object, name: str) -> None:
        """Refuse a Series whose index is not this table's, rather than match it by position."""
        index = index_of(values)
        if index is not None and self.index is not None and not index.equals(self.index):
            raise DataError(
                f"the index of {name!r} differs from the table's. Align them with reindex, "
                "or pass .to_numpy() to match rows by position."
            )

    def _repeated(self, value: Any, name: str) -> TypedColumn:
        if isinstance(value, str) or not hasattr(value, "__len__"):
            zeros = np.broadcast_to(np.uint8(0), self.n_rows)
            return to_column([value], name).take(zeros)
        self.check_aligned(value, name)
        _check_length(name, len(value), "the table", self.n_rows)
        return to_column(value, name, self.first_row)

    def _no_such_column(self, name: str) -> DataError:
        if count := self._counts.get(name):
            return DataError(f"the data has {count} columns named {name!r}. Rename or drop some.")
        known = f" Its columns are {listing(self.names)}." if self.names else ""
        return DataError(f"the data has no column {name!r}.{suggestion(name, self.names) or known}")


def as_table(data: Any) -> Table:
    """A pandas, Polars or Arrow table, a dict of columns, a list of dicts or a file as a Table."""
    if isinstance(data, Table):
        return data
    library = library_of(data)
    if library == "pandas" and hasattr(data, "columns"):
        return _from_pandas(data)
    if library == "polars" and hasattr(data, "get_column"):
        return Table(data.columns, data.height, data.get_column)
    if library == "pyarrow" and hasattr(data, "column_names"):
        return _from_arrow(data)
    if isinstance(data, Mapping):
        return _from_mapping(data)
    if sources.is_source(data):
        return sources.open_source(data).whole()
    if isinstance(data, np.ndarray) and data.dtype.names and data.ndim == 1:
        return Table(data.dtype.names, len(data), data.__getitem__)
    if (
        isinstance(data, list)
        and data
        and all(issubclass(t, Mapping) for t in set(map(type, data)))
    ):
        return _from_records(data)
    if library != "pandas" and hasattr(data, "__arrow_c_stream__"):
        pa = require("pyarrow", "files")
        try:
            # A batch is a struct, whose own nulls `flatten` hands down to its columns.
            rows = pa.chunked_array(data)
            if not pa.types.is_struct(rows.type):
                raise DataError("the data is one column, not a table. Pass a table or a dict.")
            metadata = getattr(getattr(data, "schema", None), "metadata", None)
            return _from_arrow(pa.table(rows.flatten(), schema=pa.schema(rows.type, metadata)))
        except pa.ArrowInvalid as error:
            raise DataError(f"the Arrow data cannot be read: {error}") from None
    raise DataError(
        "the data must be a pandas, Polars or Arrow table, a dict of columns or the path of a "
        f"file, not {type(data).__name__}."
    )


def vector_table(values: Any, name: str) -> Table:
    """One Series, array or list as a table whose only column is called `name`."""
    column = to_column(values, name)
    return Table((name,), len(column), lambda _: column, index_of(values))


def _from_pandas(frame: Any) -> Table:
    index, labels = frame.index, frame.columns
    names = _names(labels)
    positions = dict(zip(names, range(len(names)), strict=True))
    # `frame[name]` builds a Series, which costs more than a small fit spends on a column.
    array = getattr(frame, "_get_column_array", None) or (lambda j: frame.iloc[:, j])

    def fetch(name: str) -> Any:
        # A model may ask long after its fit, as for clusters, when the frame has been edited.
        if frame.index is not index:
            raise DataError(
                "the data's rows have been sorted, dropped or relabelled since the model was "
                "fitted. Fit it again, or pass the original rows as data=."
            )
        return (
            array(positions[name]) if frame.columns is labels else _from_pandas(frame).typed(name)
        )

    return Table(names, len(index), fetch, index)


def name_of(label: object) -> str:
    """A pandas column's name. In a MultiIndex, ("y", "") is the column "y", as it is to pandas."""
    if isinstance(label, tuple) and label and all(part == "" for part in label[1:]):
        return str(label[0])
    return str(label)


def _names(labels: Any) -> list[str]:
    """The names of a pandas table's columns. `tolist` is slow on an index of Arrow strings."""
    if getattr(labels.dtype, "storage", None) == "pyarrow":
        return list(map(str, labels.array.__arrow_array__().to_pylist()))
    return list(map(name_of, labels.tolist()))


def _from_mapping(data: Mapping[Any, Any]) -> Table:
    names = [str(key) for key in data]
    columns = dict(zip(names, data.values(), strict=True))
    table = Table(names, 0, columns.__getitem__)
    for position, (name, values) in enumerate(columns.items()):
        if (
            isinstance(values, str)
            or not hasattr(values, "__len__")
            or not getattr(values, "ndim", 1)
        ):
            raise DataError(
                f"{name!r} is a single value, but a dict of columns needs a value for each row. "
                "Put it in a list, or score one record with model.scorer().score(record)."
            )
        if position == 0:
            table.n_rows = len(values)
        _check_length(name, len(values), repr(names[0]), table.n_rows)
        table.check_aligned(values, name)
        if table.index is None:
            table.index = index_of(values)
    return table


def _from_records(records: list[Mapping[str, Any]]) -> Table:
    def fetch(name: str) -> list[Any]:
        if counts[name] < len(records):
            row = next(row for row, record in enumerate(records) if name not in record)
            raise DataError(f"row {row} has no key {name!r}. Give None for a missing value.")
        return list(map(itemgetter(name), records))

    counts = Counter(chain.from_iterable(records))
    return Table(list(counts), len(records), fetch)


def _from_arrow(data: Any) -> Table:
    fields, index_names = stored_fields(data.schema)
    by_name = {field.name: field for field in fields}
    table = Table(
        [field.name for field in fields],
        data.num_rows,
        lambda name: from_arrow(data.column(name), name, by_name[name]),
    )
    table.index_names = index_names
    return table


def _check_length(name: str, rows: int, other: str, other_rows: int) -> None:
    if rows != other_rows:
        raise DataError(
            f"{name!r} has {rows:,} rows, but {other} has {other_rows:,}. "
            "Give columns of one length."
        )
