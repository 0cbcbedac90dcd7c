"""Polars LazyFrames and DuckDB relations, which are run again for each read."""

from __future__ import annotations

import threading
from typing import Any

from ...util.errors import require
from ..column import as_categorical
from .stream import Batches, Stream

# A connection has one open result at a time, and a relation does not say which is its own.
_ONE_RESULT = threading.Lock()


class LazyFrame(Stream):
    label = "the LazyFrame"

    def __init__(self, frame: Any) -> None:
        self._frame, self.names = frame, frame.collect_schema().names()

    def _batches(self) -> Batches:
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

    def _batches(self) -> Batches:
        pa = require("pyarrow", "files")
        # By position, since DuckDB does not tell apart names that differ only in case.
        query = self._relation.project(
            ", ".join(f"#{self.names.index(name) + 1}" for name in self.columns)
        )
        # Older releases of DuckDB have only the second name.
        is_new = hasattr(type(query), "to_arrow_reader")
        start = query.to_arrow_reader if is_new else query.fetch_arrow_reader
        with _ONE_RESULT, start(self.batch_rows) as batches:
            fields = map(pa.Field.with_name, batches.schema, self.columns)
            # DuckDB gives a dictionary only for an ENUM, whose order was declared.
            schema = pa.schema(
                as_categorical(own) if pa.types.is_dictionary(own.type) else own for own in fields
            )
            renamed = (pa.record_batch(batch.columns, schema=schema) for batch in batches)
            yield next(renamed, pa.RecordBatch.from_pylist([], schema))
            yield from renamed
