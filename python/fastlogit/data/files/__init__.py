"""CSV and Parquet files as data, read whole or in batches."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from ...util.errors import DataError
from .options import Csv, csv

if TYPE_CHECKING:
    from .reader import Reader

__all__ = ["Csv", "csv", "is_parquet", "is_spreadsheet", "open_file"]


def is_parquet(path: str | os.PathLike[str]) -> bool:
    """Whether a file's name says that it is Parquet."""
    return os.fspath(path).lower().endswith((".parquet", ".parq", ".pq"))


def is_spreadsheet(path: str) -> bool:
    return path.lower().endswith((".xls", ".xlsx", ".xlsm", ".ods", ".numbers"))


def open_file(data: str | os.PathLike[str] | Csv) -> Reader:
    """The reader of a path or of `fl.csv(...)`."""
    if not isinstance(data, Csv) and is_parquet(data):
        from .parquet import ParquetReader

        return ParquetReader(os.path.expanduser(data))
    from .delimited import CsvReader

    options = data if isinstance(data, Csv) else csv(data)
    if is_spreadsheet(path := options.path):
        raise DataError(f"{path!r} is a spreadsheet. Save it as CSV, or read it in pandas.")
    if path.lower().endswith((".zip", ".bz2", ".xz", ".zst", ".7z")):
        raise DataError(f"{path!r} is compressed, and not by gzip. Unpack it first.")
    return CsvReader(options)
