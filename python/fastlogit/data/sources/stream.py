"""Sources that this process reads as one stream of batches."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from ..._core import fingerprint, thread_count
from ...plan.schema import Plan
from ...util.errors import DataError
from ...util.progress import progress
from ..column import TypedColumn
from ..known import inputs_of
from ..table import Table, as_table
from ..types import ColumnType
from .base import ChangedError, Result, Source
from .chunks import Chunk, join, size_of, types_of

Batches = Generator[Any, None, None]
Item = TypeVar("Item")

_BATCH_CELLS = 1 << 21
# Decoding cannot feed more threads than this, and each holds a batch.
_MOST_AT_ONCE = 12


class Stream(Source):
    """A source that this process reads from end to end."""

    is_repeatable = False
    """Whether it notices a change itself, and keeps its order, so that it needs no checksum."""

    def _start(self) -> None:
        self.batch_rows = min(max(_BATCH_CELLS // len(self.columns), 1 << 12), 1 << 18)

    @abstractmethod
    def _batches(self) -> Batches:
        """At least one table, all of one schema."""

    def _first_types(self) -> dict[str, ColumnType]:
        with closing(self._batches()) as batches:
            return types_of(Chunk(next(batches)))

    def _each(
        self, work: Callable[[Chunk], Result], title: str
    ) -> Iterator[tuple[int, int, Result]]:
        def measured(chunk: Chunk) -> tuple[int, int, Result]:
            return len(chunk.data), 0 if self.is_repeatable else chunk.fingerprint, work(chunk)

        total = self._seen or self.rough_shape()
        with (
            progress(title, total[0] if total else None) as advance,
            closing(self._batches()) as batches,
        ):
            for result in overlapped(measured, _numbered(batches), self.threads):
                yield result
                advance(result[0])

    def in_memory(self) -> Table | None:
        held = self.with_retry(partial(self.read_within, self.room))
        return None if held is None else SourceTable(self, held)

    def whole(self) -> Table:
        return SourceTable(self)

    @property
    def room_for_all(self) -> float:
        """The bytes of rows that may be kept for work that cannot be done in chunks."""
        return self.room

    def read_within(self, room: float) -> Table | None:
        """The chosen columns, unless they take over `room` bytes or, by their first rows, would."""
        kept, shape = list[Any](), self.rough_shape()
        with progress("Reading") as advance, closing(self._batches()) as batches:
            for data in batches:
                size = size_of(data)
                will_overflow = not kept and shape and size * shape[0] > room * len(data) > 0
                kept.append(data)
                advance(len(data))
                if (room := room - size) < 0 or will_overflow:
                    # This saves starting another read, only to see its first rows.
                    self.types = types_of(Chunk(kept[0]))
                    return None
        return as_table(join(kept))


class SourceTable(Table):
    """A source's columns, each read when it is first asked for, with those that are expected."""

    def __init__(self, source: Stream, held: Table | None = None) -> None:
        super().__init__(source.names, 0, self._take)
        del self.n_rows
        self.threads, self.index_names = source.threads, source.index_names
        self._source, self._first = source, held
        self._holders: dict[str, Table] = {} if held is None else dict.fromkeys(held.names, held)
        self._expected: dict[str, None] = {}
        self._kinds, self._levels = dict(source.kinds), dict(source.levels)

    def expect(self, columns: Iterable[object], plan: Plan | None = None) -> None:
        if plan is not None:
            kinds, levels = inputs_of(plan)
            self._kinds.update(kinds)
            self._levels.update(levels)
        names = (name for name in [*columns, *self._kinds] if isinstance(name, str))
        self._expected.update({name: None for name in names if self._counts.get(name) == 1})

    @cached_property
    def n_rows(self) -> int:  # type: ignore[override]
        return (self._first or self._load(list(self._expected))).n_rows

    def _take(self, name: str) -> TypedColumn:
        if name not in self._holders:
            self._load([own for own in {**self._expected, name: None} if own not in self._holders])
        return self._holders[name].typed(name)

    def _load(self, columns: list[str]) -> Table:
        first = self._first
        # A query may give its rows in another order, which the columns that are held would show.
        known = [] if first is None or self._source.is_repeatable else list(first.names)
        source = self._source.select([*known, *columns], self._kinds, self._levels)
        source.threads, room = self.threads, source.room_for_all if first is None else math.inf
        table = source.with_retry(partial(source.read_within, room))
        if table is None:
            raise source.not_in_memory()
        if first is not None and known and _in_order(table, known) != _in_order(first, known):
            raise ChangedError(
                f"{source.label} now has other rows, or another order, so its column "
                f"{columns[-1]!r} cannot be matched with those that were read. Sort it, or load it "
                "into a table first."
            )
        self._first = first or table
        self._holders |= dict.fromkeys(columns, table)
        return table

    def _no_such_column(self, name: str) -> DataError:
        return DataError(f"{super()._no_such_column(name)}{self._source.advice()}")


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


def overlapped(
    work: Callable[[Item], Result], items: Iterator[Item], threads: int | None
) -> Iterator[Result]:
    """`work` on each item, in order, done by other threads while this one makes the next."""
    threads = min(thread_count(threads), _MOST_AT_ONCE)
    if threads == 1:
        yield from map(work, items)
        return
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads, "fastlogit-chunk") as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
