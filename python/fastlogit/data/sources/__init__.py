"""Rows that need not fit in memory: files, queries and Dask DataFrames.

A `Source` (in ``base``) runs a function on each chunk of its rows. This process reads ``files``
and ``queries`` as a ``stream`` of batches, while ``dask`` leaves each partition on its worker.
"""

from __future__ import annotations

import os
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from ...util.errors import DataError
from ..files import Csv

if TYPE_CHECKING:
    from .base import Source

# Libraries are recognised by their types, so none is imported here.
_KINDS = {
    ("polars", "LazyFrame"): "polars",
    ("duckdb", "DuckDBPyRelation"): "duckdb",
    ("_duckdb", "DuckDBPyRelation"): "duckdb",
    ("dask", "DataFrame"): "dask",
    ("fastlogit", "Source"): "source",
}


@lru_cache(maxsize=256)
def _kind_of(cls: type) -> str | None:
    if issubclass(cls, str | os.PathLike | Csv):
        return "files"
    if issubclass(cls, list | tuple):
        return "list"
    names = ((base.__module__.partition(".")[0], base.__name__) for base in cls.__mro__)
    return next((_KINDS[name] for name in names if name in _KINDS), None)


def is_source(data: Any) -> bool:
    """Whether `data` says where rows are, rather than holding them."""
    kind = _kind_of(data.__class__)
    if kind == "list":
        return bool(data) and all(_kind_of(item.__class__) == "files" for item in data)
    return kind is not None


def open_source(data: Any, memory: float | str | None = None, threads: int | None = None) -> Source:
    """The source that `data` names. No rows are read yet."""
    if not is_source(data):
        raise DataError(
            "memory= limits what is kept of files, a query or a Dask DataFrame, but this data is "
            f"a {type(data).__name__}. Leave it out."
        )
    from .base import bytes_of

    source: Source
    budget = None if memory is None else bytes_of(memory)
    match _kind_of(data.__class__):
        case "source":
            source = data
        case "dask":
            from .dask import Partitions

            source = Partitions(data)
        case "polars" | "duckdb" as kind:
            from .queries import LazyFrame, Relation

            source = LazyFrame(data) if kind == "polars" else Relation(data)
        case kind:
            from .files import open_files

            source = open_files(data if kind == "list" else [data])
    source.budget, source.threads = budget, threads
    return source
