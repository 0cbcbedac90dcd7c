"""A run of rows in its own library's table, and the types of its columns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ... import _core
from ...formula.builder import type_of
from ...formula.levels import Level
from ...util.errors import DataError, listing
from ..column import library_of
from ..table import Table, as_table

_EXAMPLES = {"number": 0.0, "logical": False, "text": ""}
_NOUNS = {"number": "numbers", "logical": "True and False", "text": "text"}


class Chunk:
    """A pandas, Polars or Arrow table that is part of a longer one."""

    def __init__(self, data: Any, first_row: int = 0, threads: int | None = None) -> None:
        self.data, self.first_row, self.threads = data, first_row, threads
        self.memo: dict[object, Any] = {}
        """What has been made of these rows, for a chunk that outlives one pass."""

    @cached_property
    def table(self) -> Table:
        table = as_table(self.data)
        table.first_row, table.threads = self.first_row, self.threads
        return table

    @cached_property
    def fingerprint(self) -> int:
        return _core.fingerprint(self.table, list(self.table.names))

    def __reduce__(self) -> tuple[Any, ...]:
        return Chunk, (self.data, self.first_row, self.threads)

    def __sizeof__(self) -> int:
        # Dask asks, to know when a worker is full. The design is about as large as the columns.
        return 2 * size_of(self.data)


def size_of(data: Any) -> int:
    """A table's bytes."""
    if library_of(data) == "pandas":
        from dask.sizeof import sizeof

        return int(sizeof(data))
    return int(data.estimated_size() if library_of(data) == "polars" else data.nbytes)


def take(data: Any, positions: NDArray[np.intp]) -> Any:
    """A copy of some of a table's rows."""
    return data[positions] if library_of(data) == "polars" else data.take(positions)


def join(tables: Sequence[Any]) -> Any:
    """Tables of one library, end to end."""
    if library_of(tables[0]) == "pandas":
        import pandas as pd

        return pd.concat(tables, ignore_index=True)
    if library_of(tables[0]) == "polars":
        import polars as pl

        return pl.concat(tables, rechunk=False)
    import pyarrow as pa

    return pa.Table.from_batches(tables)


class ColumnType(NamedTuple):
    kind: str
    order: tuple[Level, ...] | None = None
    ordered: bool = False

    def covers(self, other: ColumnType) -> bool:
        """Whether a plan that is made for this type is right for a chunk of the other."""
        if self.kind != other.kind or self.order is None:
            return self.kind == other.kind
        if other.order is None or self.ordered != other.ordered:
            return False
        # A search of an iterator moves it on, so ranked categories must come in the same order.
        known = iter(self.order) if self.ordered else set(self.order)
        return self.order == other.order or all(level in known for level in other.order)

    def widened(self, later: ColumnType) -> ColumnType:
        """The type of two chunks together, or this one if they disagree."""
        if self.order is None or later.order is None or self.covers(later):
            return self
        if self.ordered:
            return later if later.covers(self) else self
        return self._replace(order=tuple(dict.fromkeys(self.order + later.order)))

    def __str__(self) -> str:
        if self.order is None:
            return _NOUNS[self.kind]
        return f"the {'ranked ' * self.ordered}categories {listing(self.order)}"


Types = Mapping[str, ColumnType]


def types_of(chunk: Chunk) -> dict[str, ColumnType]:
    return {name: ColumnType(*type_of(chunk.table, name)) for name in chunk.table.names}


def has_values(table: Table, name: str) -> bool:
    """A column without values may have lost its type, and suits any."""
    present = table.complete_rows([name])
    return table.n_rows > 0 if present is None else bool(present.any())


def check_types(table: Table, types: Types) -> None:
    """Refuse a chunk whose columns are not of the types that the plan is made for."""
    for name, known in types.items():
        if known.order is None and table.kind(name) == known.kind:
            continue
        found = ColumnType(*type_of(table, name))
        if not known.covers(found) and has_values(table, name):
            raise DataError(
                f"column {name!r} holds {found} from row {table.first_row}, but {known} "
                "elsewhere. Give it one type in every part of the data."
            )


class Header(Table):
    """A table with a source's names and types, and no rows."""

    def __init__(self, names: Sequence[str], types: Types) -> None:
        examples = {name: _EXAMPLES[kind] for name, (kind, _, _) in types.items()}
        super().__init__(names, 0, Table((), 0, lambda _: None).with_values(examples).column)
        self._types = types

    def categories(self, name: str) -> list[Any] | None:
        order = self._types[name].order
        return None if order is None else list(order)

    def ordered(self, name: str) -> bool:
        return self._types[name].ordered
