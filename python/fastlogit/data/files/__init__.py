"""CSV and Parquet files, read in batches by pyarrow. Only this module imports without it."""

import os

from .options import Csv, csv

__all__ = ["Csv", "csv", "has_parquet_name", "is_spreadsheet"]


def has_parquet_name(path: str) -> bool:
    """Whether a file's name says that it is Parquet."""
    return path.lower().endswith((".parquet", ".parq", ".pq"))


def is_parquet(path: str) -> bool:
    """Whether a file is Parquet, by its name or else by its first bytes. Hive writes no suffix."""
    if has_parquet_name(path) or not os.path.isfile(path):
        return has_parquet_name(path)
    with open(path, "rb") as file:
        start = file.read(5)
    return start in (b"PAR1\x15", b"PAR1\x19")


def is_spreadsheet(path: str) -> bool:
    """Whether a file's name is that of a spreadsheet."""
    return path.lower().endswith((".xls", ".xlsx", ".xlsm", ".ods", ".numbers"))
