"""CSV and Parquet files as data, read whole or in batches."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from ..errors import DataError
from .options import Csv, csv

if TYPE_CHECKING:
    from .reader import FileTable, Reader

__all__ = ["Csv", "csv", "is_file", "is_parquet", "open_file", "open_table"]


def is_file(data: object) -> bool:
    """Whether `data` names a file."""
    return isinstance(data, str | os.PathLike | Csv)


def is_parquet(path: str | os.PathLike[str]) -> bool:
    """Whether a file's name says that it is Parquet."""
    return os.fspath(path).lower().endswith((".parquet", ".parq", ".pq"))


def open_file(data: Any) -> Reader:
    """The reader of a path or of `fl.csv(...)`."""
    if not is_file(data):
        raise DataError(f"the data must be a table or a file's path, not {type(data).__name__}.")
    if not isinstance(data, Csv) and is_parquet(data):
        from .parquet import ParquetReader

        return ParquetReader(os.path.expanduser(data))
    from .delimited import CsvReader

    return CsvReader(data if isinstance(data, Csv) else csv(data))


def open_table(
    data: Any, columns: Iterable[str] = (), kinds: Mapping[str, str] | None = None
) -> FileTable:
    """A file as a table that reads a column only when it is asked for.

    `columns` and `kinds` are as for `FileTable.expect`.
    """
    from .reader import FileTable

    table = FileTable(open_file(data))
    table.expect(columns, kinds)
    return table
