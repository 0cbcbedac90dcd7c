"""A run of rows in its own library's table, and the types of its columns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ... import _core
from ..column import TypedColumn, library_of, to_column
from ..table import Table, as_table
from ..types import ColumnType

_EXAMPLES = {"number": 0.0, "logical": False, "text": ""}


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


Types = Mapping[str, ColumnType]


def types_of(chunk: Chunk) -> dict[str, ColumnType]:
    return {name: chunk.table.type_of(name) for name in chunk.table.names}


def has_values(table: Table, name: str) -> bool:
    """A column without values may have lost its type, and suits any."""
    present = table.complete_rows([name])
    return table.n_rows > 0 if present is None else bool(present.any())


def check_types(table: Table, types: Types) -> None:
    """Refuse a chunk whose columns are not of the types that the plan is made for."""
    for name, known in types.items():
        if known.order is None and table.kind(name) == known.kind:
            continue
        found = table.type_of(name)
        if not known.covers(found) and has_values(table, name):
            raise known.mismatch(name, found, table.first_row)


def empty_table(names: Sequence[str], types: Types, index_names: Sequence[str] = ()) -> Table:
    """A table with a source's names and types, and no rows."""

    def fetch(name: str) -> TypedColumn:
        kind, order, *traits = types[name]
        values = to_column([_EXAMPLES[kind]], name).values.take(np.zeros(0, np.intp))
        return TypedColumn(values, None if order is None else lambda: order, *traits)

    table = Table(names, 0, fetch)
    table.index_names = index_names
    return table
