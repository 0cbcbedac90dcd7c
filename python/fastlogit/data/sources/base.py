"""What every source offers."""

from __future__ import annotations

import copy
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from functools import cached_property
from numbers import Real
from types import MappingProxyType
from typing import Any, Self, TypeVar

import numpy as np

from ...util.errors import DataError, FormulaError, UnsupportedError
from ..table import Kinds, KnownLevels, Table
from ..types import ColumnType
from .chunks import Chunk, empty_table, has_values, types_of

Result = TypeVar("Result")
Total = TypeVar("Total")

BUDGET = 10**9
_SIZE = re.compile(r"\s*(\d+\.?\d*)\s*(?:([kmgt])(i?))?b\s*", re.IGNORECASE)


class ChangedError(DataError):
    """A source gave other rows than on an earlier read."""


def bytes_of(memory: object) -> float:
    """The argument `memory`, which is a number of bytes or text such as "500 MB"."""
    if isinstance(memory, str) and (size := _SIZE.fullmatch(memory)):
        power = " kmgt".index((size[2] or " ").lower())
        return float(size[1]) * float((1024 if size[3] else 1000) ** power)
    if isinstance(memory, Real) and not isinstance(memory, bool) and float(memory) >= 0:
        return float(memory)
    raise DataError(f'memory must be a number of bytes, or text such as "4 GB", not {memory!r}.')


class Source(ABC):
    """Rows that can be read any number of times, in chunks."""

    label: str
    names: Sequence[str]
    index_names: Sequence[str] = ()
    budget: float | None = None
    threads: int | None = None
    columns: tuple[str, ...] = ()
    """Those that are read."""
    kinds: Kinds = MappingProxyType({})
    levels: KnownLevels = MappingProxyType({})
    how_to_load = 'Raise the limit, as in memory="8 GB"'
    """What to do when a fit needs the rows in memory, and they are not."""
    reads = 0
    """How many reads of all the rows have been begun."""
    _seen: tuple[int, int] | None = None

    def select(
        self, columns: Iterable[str], kinds: Kinds | None = None, levels: KnownLevels | None = None
    ) -> Self:
        """A source of these columns alone.

        A model's `kinds` and `levels` settle what a format without types, such as CSV, leaves open.
        """
        chosen = copy.copy(self)
        chosen.columns, chosen.reads, chosen._seen = tuple(dict.fromkeys(columns)), 0, None
        chosen.kinds, chosen.levels = dict(kinds or {}), dict(levels or self.levels)
        vars(chosen).pop("types", None)
        self._check_names(chosen.columns)
        if not chosen.columns:
            # Rows cannot be counted without a column.
            chosen.columns, chosen.kinds = tuple(self.names[:1]), {self.names[0]: "text"}
        chosen._start()
        return chosen

    def _check_names(self, columns: Sequence[str]) -> None:
        empty = Table(self.names, 0, lambda _: [])
        try:
            for name in columns:
                empty.column(name)
        except DataError as error:
            raise DataError(f"{self.label}: {error}{self.advice()}") from None

    @abstractmethod
    def _start(self) -> None:
        """Make ready to read `columns`."""

    def header(self) -> Table:
        """A table with the source's names and types, and no rows."""
        return empty_table(self.names, self.types, self.index_names)

    @cached_property
    def types(self) -> dict[str, ColumnType]:
        """The columns' types, as the first rows show them until `settle` has seen all."""
        return self._first_types()

    @abstractmethod
    def _first_types(self) -> dict[str, ColumnType]: ...

    @abstractmethod
    def _each(
        self, work: Callable[[Chunk], Result], title: str
    ) -> Iterator[tuple[int, int, Result]]:
        """Each chunk's number of rows, its fingerprint and its result."""

    @property
    def room(self) -> float:
        """The bytes of rows that may be kept."""
        return BUDGET if self.budget is None else self.budget

    def rough_shape(self) -> tuple[int, int] | None:
        """About how many rows and chunks there are, if that is known before they are read."""
        return None

    def chunk_count(self) -> int | None:
        """About how many chunks there are, which may be known when the rows are not."""
        return shape[1] if (shape := self.rough_shape()) else None

    def in_memory(self) -> Table | None:
        """The columns as one table, if they fit the budget and belong in this process."""
        return None

    def hold(self) -> None:  # noqa: B027
        """Many reads are coming, so keep the chunks where they are if there is room."""

    def whole(self) -> Table:
        """All the columns, for work that cannot be done in chunks."""
        raise self.not_in_memory()

    def not_in_memory(self) -> UnsupportedError:
        """The error for such work, where there is no room for the rows."""
        return UnsupportedError(
            f"this needs all the rows in memory, and those of {self.label} are not. Load the "
            "columns that it uses, or a sample of the rows, into a table first."
        )

    def advice(self) -> str:
        """A sentence, with a space before it, on why a column may seem absent; or nothing."""
        return ""

    def map(self, work: Callable[[Chunk], Result], title: str) -> Generator[Result, None, None]:
        """One read: `work` on each chunk, in order. It is pickled if the chunks are elsewhere."""
        self.reads += 1
        rows = checksum = 0
        try:
            for count, own, result in self._each(work, title):
                rows, checksum = rows + count, (checksum + own) % 2**64
                yield result
        except DataError as error:
            # A new level or a stray value is only a symptom, if the rows have changed.
            if self._seen and work is not _nothing and not isinstance(error, ChangedError):
                list(self.map(_nothing, "Checking"))
            raise
        self._seen = self._seen or (rows, checksum)
        if self._seen != (rows, checksum):
            before = self._seen[0]
            how = "other values" if rows == before else f"{rows:,} rows, not {before:,}"
            raise ChangedError(
                f"{self.label} changed between two reads: it now has {how}. Fix the seed of "
                "anything random in it, or write it to Parquet and use that."
            )

    def reduce(
        self,
        work: Callable[[Chunk], Result],
        gather: Callable[[Iterator[Result]], Total],
        title: str,
    ) -> Total:
        """What `gather` makes of the results of one read."""

        def attempt() -> Total:
            with closing(self.map(work, title)) as results:
                return gather(results)

        return self.with_retry(attempt)

    def collect(self, work: Callable[[Table], Any]) -> Any:
        """A result for every row, from the results of `work` for each chunk's."""
        return np.concatenate(self.reduce(lambda chunk: work(chunk.table), list, "Predicting"))

    def settle(self) -> bool:
        """Replace what was guessed from the first rows by a look at all. True if that differs."""
        guessed = self.types
        unsure = [name for name, own in guessed.items() if own.order is not None]
        self.types = guessed | self._survey(unsure)
        return self.types != guessed

    def _survey(self, columns: Sequence[str]) -> dict[str, ColumnType]:
        types: dict[str, ColumnType] = {}
        for found in (
            self.select(columns, self.kinds).map(_known_types, "Finding levels") if columns else ()
        ):
            types |= {name: types.get(name, own).widened(own) for name, own in found.items()}
        return types

    def with_retry(self, attempt: Callable[[], Result]) -> Result:
        """The result of `attempt`, which is made again if it failed on a wrong guess."""
        try:
            return attempt()
        except (DataError, FormulaError) as error:
            if isinstance(error, ChangedError) or not self.settle():
                raise
        return attempt()


def require_columns(source: Source, **arguments: Any) -> None:
    """Refuse values for each row that are not a column of the source."""
    for argument, value in arguments.items():
        if value is not None and not isinstance(value, str):
            raise UnsupportedError(
                f"{argument}= must be a column's name, since the rows of {source.label} are read "
                "in chunks, which separate values cannot follow. Add them to the data as a column."
            )


def _nothing(chunk: Chunk) -> None:
    return None


def _known_types(chunk: Chunk) -> dict[str, ColumnType]:
    types = types_of(chunk).items()
    return {name: own for name, own in types if own.order or has_values(chunk.table, name)}
