"""Dask DataFrames: each partition's work is done where it lies."""

from __future__ import annotations

import itertools
import uuid
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from ...util.errors import DataError, Error, require
from ..table import Table, name_of
from ..types import ColumnType
from .base import Result, Source
from .chunks import Chunk, empty_table, has_values, types_of
from .scheduling import bytes_held, current_client, half_the_memory, persisted_parts, run

dask = require("dask", "dask")


class Partitions(Source):
    """It uses the current Dask client, or without one Dask's local scheduler."""

    label = "the Dask DataFrame"
    how_to_load = "Pass data.compute()"

    def __init__(self, frame: Any) -> None:
        self._frame, self.names = frame, list(map(name_of, frame.columns))

    def _start(self) -> None:
        # In the frame's own order, since pandas copies columns to reorder them.
        labels = zip(self._frame.columns, self.names, strict=True)
        self.frame = self._frame[[label for label, name in labels if name in self.columns]]
        self._first_rows: list[int] | None = None
        self._chunks: list[Any] | None = None
        self._first: tuple[dict[str, ColumnType], list[str], int, int] | None = None
        self._is_held = False
        self._beside: list[Any] = []

    def _lazy_chunks(self) -> list[Any]:
        if self._chunks is None:
            # Dask runs a task on each of a worker's threads, so one task takes no more.
            make = partial(_chunk, self._first_rows, self.threads or 1, uuid.uuid4())
            # Unlike a delayed call, this is fused with the tasks that make the partition.
            chunks = self.frame.map_partitions(make, meta=self.frame._meta, enforce_metadata=False)
            self._chunks = chunks.to_delayed()
        return self._chunks

    def _described(self) -> tuple[dict[str, ColumnType], list[str], int, int]:
        if self._first is None:
            self._first = self._run(_describe, "Reading", 1)[0]
        return self._first

    def _first_types(self) -> dict[str, ColumnType]:
        # A frame's declared types can be wrong, so the first partition's own are taken.
        types, untyped, _, _ = self._described()
        unlisted = [
            name_of(label)
            for label, column in self.frame.items()
            if str(column.dtype) == "category" and not column.cat.known
        ]
        return types | self._survey([*untyped, *unlisted])

    def rough_shape(self) -> tuple[int, int]:
        return self._described()[2] * self.frame.npartitions, self.frame.npartitions

    def chunk_count(self) -> int:
        return int(self.frame.npartitions)

    def hold(self) -> None:
        room, client = half_the_memory() if self.budget is None else self.budget, current_client()
        parts = persisted_parts(self._frame)
        if not room or (
            2 * bytes_held(parts) > room and self._described()[3] * self.chunk_count() > room
        ):
            return
        if parts:
            rows, labels = self._first_rows or [0] * len(parts), list(self.frame.columns)
            make = partial(_chunk_of, labels, self.threads or 1)
            self._chunks = client.map(make, parts, rows[: len(parts)], key="chunk", pure=False)
            self._beside = parts
        elif client is not None:
            self._chunks = self._beside = client.compute(self._lazy_chunks(), optimize_graph=False)
        else:
            self._chunks = list(dask.persist(*self._lazy_chunks(), optimize_graph=False))
        self._is_held = True

    def _run(
        self, work: Callable[[Chunk], Result], title: str, count: int | None = None
    ) -> list[Result]:
        return run(work, self._lazy_chunks()[:count], title, self._beside[:count])

    def _each(
        self, work: Callable[[Chunk], Result], title: str
    ) -> Iterator[tuple[int, int, Result]]:
        results = self._run(partial(_measured, work), title)
        if faults := [result for result in results if isinstance(result, Error)]:
            if self._number_rows():
                return self._each(work, title)
            raise faults[0]
        return iter(results)

    def collect(self, work: Callable[[Table], Any]) -> Any:
        """A lazy column, with the frame's index and partitions."""
        types = {name: ColumnType(self.kinds.get(name, "number")) for name in self.columns}
        empty = empty_table(self.names, types)
        empty.index = self.frame._meta.index
        return self.frame.map_partitions(
            _on_partition, work, self.threads or 1, meta=work(empty), enforce_metadata=False
        )

    def settle(self) -> bool:
        return self._number_rows() | super().settle()

    def _number_rows(self) -> bool:
        """Tell each partition where it starts. That takes a read, so it waits for an error."""
        if self._first_rows is not None:
            return False
        lengths = self._run(_length, "Counting")
        self._first_rows, self._chunks = [0, *itertools.accumulate(lengths)], None
        self._beside = []
        if self._is_held:
            self.hold()
        return True


def _chunk(
    first_rows: Sequence[int] | None, threads: int, _: object, data: Any, partition_info: Any = None
) -> Chunk:
    """The unused argument keeps Dask from taking these for the chunks of an earlier fit."""
    return Chunk(data, first_rows[partition_info["number"]] if first_rows else 0, threads)


def _chunk_of(labels: list[Any], threads: int, data: Any, first_row: int) -> Chunk:
    return Chunk(data[labels], first_row, threads)


def _measured(work: Callable[[Chunk], Any], chunk: Chunk) -> Any:
    """A fault is a result, so that the first is the one raised and no worker logs it."""
    try:
        return len(chunk.data), chunk.fingerprint, work(chunk)
    except Error as error:
        return error


def _on_partition(
    data: Any, work: Callable[[Table], Any], threads: int, partition_info: Any = None
) -> Any:
    try:
        return work(Chunk(data, threads=threads).table)
    except DataError as error:
        raise DataError(f"in partition {partition_info['number']}, {error}") from None


def _length(chunk: Chunk) -> int:
    return len(chunk.data)


def _describe(chunk: Chunk) -> tuple[dict[str, ColumnType], list[str], int, int]:
    """The types, the columns that show none, the number of rows, and the bytes that they take."""
    dtypes = zip(chunk.table.names, chunk.data.dtypes, strict=True)
    objects = [name for name, dtype in dtypes if str(dtype) == "object"]
    untyped = [name for name in objects if not has_values(chunk.table, name)]
    return types_of(chunk), untyped, len(chunk.data), chunk.__sizeof__()
