"""A Parquet file's columns, read by pyarrow."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from ...util.errors import DataError, require
from ..column import stored_fields

pa = require("pyarrow", "files")
pq = require("pyarrow.parquet", "files")

_BUFFER_BYTES = 1 << 18


class ParquetFile:
    """It can be read any number of times."""

    def __init__(self, path: str) -> None:
        self.path, self.label = path, repr(path)
        with self._opened() as file:
            self.schema, self._count = file.schema_arrow, int(file.metadata.num_rows)
        fields, self.index_names = stored_fields(self.schema)
        self.names = [field.name for field in fields]
        self.fields = dict(zip(self.names, fields, strict=True))

    def advice(self) -> str:
        """Why a column may seem absent. Here there is no such reason."""
        return ""

    def rough_shape(self, batch_rows: int) -> tuple[int, int]:
        """How many rows there are, and about how many batches."""
        return self._count, self._count // batch_rows + 1

    def batches(
        self, columns: Sequence[str] | None, rows: int, threaded: bool, coded: Sequence[str] = ()
    ) -> Iterator[Any]:
        """At least one batch. The text columns `coded` stay in the file's own dictionaries."""
        if not self._count:
            yield pa.record_batch([pa.nulls(0, own.type) for own in self.schema], self.schema)
            return
        # Without a buffer, a whole row group is in memory, however long it is.
        with self._opened(read_dictionary=coded, buffer_size=_BUFFER_BYTES) as file:
            yield from file.iter_batches(rows, columns=columns, use_threads=threaded)

    @contextlib.contextmanager
    def _opened(self, **options: Any) -> Iterator[Any]:
        # Python's errors are the familiar ones, and pyarrow would take some paths for addresses.
        open(self.path, "rb").close()
        try:
            with pa.OSFile(self.path) as source:
                yield pq.ParquetFile(source, pre_buffer=False, **options)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
            raise DataError(f"{self.label} cannot be read as Parquet: {error}") from None
