"""Sources that this process reads as one stream of batches."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import Any

import numpy as np

from ..._core import Column, fingerprint, thread_count
from ...formula.builder import type_of
from ...util.progress import progress
from ..table import Table, as_table
from .base import ChangedError, Result, Source
from .chunks import Chunk, ColumnType, check_types, join, size_of, types_of

Batches = Generator[Any, None, None]

_BATCH_CELLS = 1 << 21
# Decoding cannot feed more threads than this, and each holds a batch.
_MOST_AT_ONCE = 12


class Stream(Source):
    """A source that this process reads from end to end."""

    is_checksummed = True

    def _start(self, kinds: Mapping[str, str]) -> None:
        self.batch_rows = min(max(_BATCH_CELLS // len(self.columns), 1 << 12), 1 << 18)

    @abstractmethod
    def _batches(self, *, coded: bool = False) -> Batches:
        """At least one table, all of one schema. If `coded`, text may come as categories."""

    def _first_types(self) -> dict[str, ColumnType]:
        with closing(self._batches()) as batches:
            return types_of(Chunk(next(batches)))

    def _each(
        self, work: Callable[[Chunk], Result], title: str
    ) -> Iterator[tuple[int, int, Result]]:
        def measured(chunk: Chunk) -> tuple[int, int, Result]:
            return len(chunk.data), chunk.fingerprint if self.is_checksummed else 0, work(chunk)

        total, threads = self._seen or self.rough_shape(), thread_count(self.threads)
        with (
            progress(title, total[0] if total else None) as advance,
            closing(self._batches(coded=True)) as batches,
        ):
            for result in _overlapped(measured, _numbered(batches), min(threads, _MOST_AT_ONCE)):
                yield result
                advance(result[0])

    def in_memory(self) -> Table | None:
        if (held := self._read_within(self.room)) is None:
            return None

        def fetch(name: str) -> Column:
            return (held if name in self.columns else self._beside(held, name)).column(name)

        table = Table(self.names, held.n_rows, fetch)
        table.threads = self.threads
        return table

    def _beside(self, held: Table, name: str) -> Table:
        """The rows again with another column, such as a cluster, that is asked for later."""
        wider = self.select([*self.columns, name], {own: held.kind(own) for own in self.columns})
        table = wider.carefully(lambda: wider._read_within(math.inf))
        if table is None or _in_order(table, self.columns) != _in_order(held, self.columns):
            raise ChangedError(
                f"{self.label} now has other rows, or another order, so its column {name!r} cannot "
                "be matched with those that were read. Sort it, or load it into a table first."
            )
        return table

    def _read_within(self, room: float) -> Table | None:
        kept = []
        with progress("Reading") as advance, closing(self._batches()) as batches:
            for data in batches:
                kept.append(data)
                advance(len(data))
                if (room := room - size_of(data)) < 0:
                    # This saves starting a query once more, only to see its first rows.
                    self.types = types_of(Chunk(kept[0]))
                    return None
        table, first_row = as_table(join(kept)), 0
        # Joining puts ranked categories into some order, even if the batches disagree on it.
        ranked = {n: ColumnType(*type_of(table, n)) for n in self.columns if table.ordered(n)}
        for data in kept if ranked else ():
            check_types(Chunk(data, first_row).table, ranked)
            first_row += len(data)
        return table


def _in_order(table: Table, columns: Sequence[str]) -> int:
    """A fingerprint that depends on the rows' order."""
    position = "\0position"
    numbered = table.with_values({position: np.arange(table.n_rows)})
    return fingerprint(numbered, [position, *columns])


def _numbered(batches: Batches) -> Iterator[Chunk]:
    first_row = 0
    for data in batches:
        # Whole chunks are shared between threads, which then never wait for each other.
        yield Chunk(data, first_row, threads=1)
        first_row += len(data)


def _overlapped(
    work: Callable[[Chunk], Result], chunks: Iterator[Chunk], threads: int
) -> Iterator[Result]:
    """`work` on each chunk, in order, done by other threads while this one decodes the next."""
    if threads == 1:
        yield from map(work, chunks)
        return
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads, "fastlogit-chunk") as pool:
        for chunk in chunks:
            pending.append(pool.submit(work, chunk))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
