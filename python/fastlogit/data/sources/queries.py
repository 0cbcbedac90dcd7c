"""Polars LazyFrames and DuckDB relations, which are run again for each read."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from typing import Any

from .stream import Batches, Stream

# A connection has one open result at a time, and a relation does not say which is its own.
_ONE_RESULT = threading.Lock()


class LazyFrame(Stream):
    label = "the LazyFrame"

    def __init__(self, frame: Any) -> None:
        self._frame, self.names = frame, frame.collect_schema().names()

    def _batches(self, *, coded: bool = False) -> Batches:
        import polars as pl

        # By position, since Polars reads some names as patterns.
        query = self._frame.select(pl.nth([self.names.index(name) for name in self.columns]))
        batches = iter(query.collect_batches(chunk_size=self.batch_rows))
        yield next(batches, pl.DataFrame(schema=query.collect_schema()))
        yield from batches


class Relation(Stream):
    label = "the DuckDB relation"

    def __init__(self, relation: Any) -> None:
        self._relation, self.names = relation, relation.columns

    def _start(self, kinds: Mapping[str, str]) -> None:
        super()._start(kinds)
        self._projection = ", ".join('"' + name.replace('"', '""') + '"' for name in self.columns)

    def _batches(self, *, coded: bool = False) -> Batches:
        from ..files.reader import pa

        query = self._relation.project(self._projection)
        # Older releases of DuckDB have only the second name.
        is_new = hasattr(type(query), "to_arrow_reader")
        start = query.to_arrow_reader if is_new else query.fetch_arrow_reader
        with _ONE_RESULT, start(self.batch_rows) as batches:
            yield next(batches, pa.RecordBatch.from_pylist([], batches.schema))
            yield from batches
