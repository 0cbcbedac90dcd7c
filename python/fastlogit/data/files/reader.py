"""What the readers of all formats offer, and a table on top of one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from ...util.errors import DataError, require
from ..table import Table

pa = require("pyarrow", "files")

Kinds = Mapping[str, str]
"""Whether each of some columns is to be read as a "number", a "logical" or "text"."""

BATCH_ROWS = 1 << 17


class Reader(ABC):
    """A file's columns, in Arrow's types. It can be read any number of times.

    A format that stores types ignores `kinds`. In any other, a column that `kinds` leaves out
    gets the kind that fits all its cells.
    """

    label: str
    """The file, as messages name it."""
    path: str
    """Where its bytes are read from."""
    names: Sequence[str]
    threads: int | None = None
    """A cap on the threads that read."""
    sep = ","
    """What to put between cells when the rows are written as CSV."""

    @abstractmethod
    def count(self) -> int:
        """The number of rows."""

    @abstractmethod
    def rough_count(self) -> int:
        """About the number of rows, without reading them."""

    @abstractmethod
    def read(self, columns: Sequence[str], kinds: Kinds) -> Any:
        """Some columns, whole, as a table."""

    @abstractmethod
    def batches(
        self, columns: Sequence[str], kinds: Kinds, rows: int = BATCH_ROWS
    ) -> Iterator[Any]:
        """Some columns, in order, in batches of at most `rows` rows that all have one schema."""

    @abstractmethod
    def originals(self, kinds: Kinds) -> Iterator[tuple[Any, Any]]:
        """Batches or tables, at least one, of all the columns as stored and of those in `kinds`."""

    def kinds(self, columns: Sequence[str]) -> Kinds:
        """The kinds to give `batches`, so that it need not find them on every pass."""
        return {}

    def guessed_kinds(self, columns: Sequence[str]) -> Kinds:
        """As `kinds`, from the first rows. A later cell of another kind is then an error."""
        return {}

    def advice(self) -> str:
        """A sentence, with a space before it, on why a column may seem absent; or nothing."""
        return ""

    def check_names(self, columns: Iterable[str]) -> None:
        """Refuse a name that is not that of exactly one column."""
        empty = Table(self.names, 0, lambda _: [])
        for name in columns:
            try:
                empty.column(name)
            except DataError as error:
                raise DataError(f"{self.label}: {error}{self.advice()}") from None


class FileTable(Table):
    """A file whose columns are read when they are first asked for."""

    def __init__(self, reader: Reader) -> None:
        super().__init__(reader.names, 0, self._take)
        del self.n_rows
        self.reader = reader
        self._expected: dict[str, None] = {}
        self._kinds: dict[str, str] = {}
        self._read: dict[str, Any] = {}

    def expect(self, columns: Iterable[str], kinds: Kinds | None = None) -> None:
        """Note columns to read together in one pass, and the kinds that a model needs of some."""
        self._kinds.update(kinds or {})
        self._expected.update(dict.fromkeys([*columns, *self._kinds]))

    @cached_property
    def n_rows(self) -> int:  # type: ignore[override]
        self._load(self._expected)
        return len(next(iter(self._read.values()))) if self._read else self.reader.count()

    def _take(self, name: str) -> Any:
        self._load({**self._expected, name: None})
        return self._read[name]

    def _load(self, columns: Iterable[str]) -> None:
        wanted = [
            name for name in columns if name not in self._read and self._counts.get(name) == 1
        ]
        if wanted:
            self.reader.threads = self.threads
            table = self.reader.read(wanted, self._kinds)
            if self.__dict__.setdefault("n_rows", table.num_rows) != table.num_rows:
                raise DataError(f"{self.reader.label} changed while it was being read.")
            self._read.update(zip(wanted, table.columns, strict=True))

    def _no_such_column(self, name: str) -> DataError:
        return DataError(f"{super()._no_such_column(name)}{self.reader.advice()}")
