"""Parquet files, through pyarrow."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from ..._core import thread_count
from ...util.errors import DataError, require
from .reader import BATCH_ROWS, Kinds, Reader, pa

pq = require("pyarrow.parquet", "files")

BUFFER_BYTES = 1 << 18


class ParquetReader(Reader):
    def __init__(self, path: str) -> None:
        self.path, self.label = path, repr(path)
        with self._opened() as file:
            self.schema, self._count = file.schema_arrow, int(file.metadata.num_rows)
        # pandas stores a table's index as columns, and does not show them as columns.
        index = (self.schema.pandas_metadata or {}).get("index_columns", [])
        self.names = [
            name
            for name in self.schema.names
            if not (name in index and name.startswith("__index_level_"))
        ]

    @contextlib.contextmanager
    def _opened(self, **options: Any) -> Iterator[Any]:
        # Python's errors are the familiar ones, and pyarrow would take some paths for addresses.
        open(self.path, "rb").close()
        try:
            with pa.OSFile(self.path) as source:
                yield pq.ParquetFile(source, pre_buffer=False, **options)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
            raise DataError(f"{self.label} cannot be read as Parquet: {error}") from None

    def count(self) -> int:
        return self._count

    def rough_count(self) -> int:
        return self._count

    def read(self, columns: Sequence[str], kinds: Kinds) -> Any:
        self.check_names(columns)
        with self._opened() as file:
            return file.read(columns, use_threads=thread_count(self.threads) > 1).select(columns)

    def batches(
        self, columns: Sequence[str], kinds: Kinds, rows: int = BATCH_ROWS
    ) -> Iterator[Any]:
        return self.coded_batches(columns, (), rows)

    def coded_batches(
        self, columns: Sequence[str], coded: Sequence[str], rows: int
    ) -> Iterator[Any]:
        """Batches in which the text columns `coded` stay in the file's own dictionaries."""
        self.check_names(columns)
        return (batch.select(columns) for batch in self._batches(columns, rows, coded))

    def originals(self, kinds: Kinds) -> Iterator[tuple[Any, Any]]:
        self.check_names(kinds)
        for batch in (
            self._batches(None, BATCH_ROWS) if self._count else [self.schema.empty_table()]
        ):
            yield batch, batch.select(list(kinds))

    def _batches(
        self, columns: Sequence[str] | None, rows: int, coded: Sequence[str] = ()
    ) -> Iterator[Any]:
        # Without a buffer, a whole row group is in memory, however long it is.
        with self._opened(read_dictionary=coded, buffer_size=BUFFER_BYTES) as file:
            threaded = thread_count(self.threads) > 1
            yield from file.iter_batches(rows, columns=columns, use_threads=threaded)
