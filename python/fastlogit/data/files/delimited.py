"""CSV files. The core reads the rows, and a column's kind is the one that suits all its cells."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from ..._core import CsvFault, CsvScan
from ...util.errors import DataError
from ...util.progress import progress
from .header import NUMBER, Header
from .options import Csv, option
from .reader import BATCH_ROWS, Kinds, Reader, pa
from .text import Text

Readings = Sequence[tuple[int, str]]
"""For each column to make, a cell's place in its row and what the core is to make of it."""


class WrongKindError(DataError):
    """A cell is not of the kind that its column was read as."""


class CsvReader(Reader):
    def __init__(self, options: Csv) -> None:
        self.options, self.text = options, Text(options)
        self.header = Header(self.text)
        self.label, self.path, self.sep = self.text.label, self.text.path, self.header.sep
        self.names = [name for name, _ in self.header.positions]
        self._positions = dict(self.header.positions)

    def count(self) -> int:
        return sum(table.num_rows for table in self._scan([], []))

    def rough_count(self) -> int:
        lines = self.text.head[1:] or self.text.head
        filled = sum(not line.isspace() for line in lines)
        return self.text.rough_size * filled // sum(map(len, lines))

    def advice(self) -> str:
        return self.header.advice()

    def kinds(self, columns: Sequence[str]) -> Kinds:
        return self._survey(columns, None)

    def guessed_kinds(self, columns: Sequence[str]) -> Kinds:
        # A column is logical for these words alone, though a model's input also takes 0 and 1.
        guessed = self._survey(columns, 1).items()
        return {name: "true_or_false" if kind == "logical" else kind for name, kind in guessed}

    def read(self, columns: Sequence[str], kinds: Kinds) -> Any:
        unknown = [name for name in columns if name not in kinds]
        # The first rows nearly always show the kinds, which saves a pass.
        guessed = self.guessed_kinds(unknown)
        try:
            return self._whole(columns, {**guessed, **kinds})
        except WrongKindError:
            if not unknown:
                raise
        return self._whole(columns, {**self.kinds(unknown), **kinds})

    def _whole(self, columns: Sequence[str], kinds: Kinds) -> Any:
        with progress("Reading") as advance:
            readings = self._readings(columns, kinds)
            return pa.concat_tables(self._scan(columns, readings, sys.maxsize, advance))

    def batches(
        self, columns: Sequence[str], kinds: Kinds, rows: int = BATCH_ROWS
    ) -> Iterator[Any]:
        settled = {**self.kinds([name for name in columns if name not in kinds]), **kinds}
        for table in self._scan(columns, self._readings(columns, settled), rows):
            yield from table.to_batches()

    def originals(self, kinds: Kinds) -> Iterator[tuple[Any, Any]]:
        cells = self.header.cells
        return self._beside(kinds, cells, [(j, "cell") for j in range(len(cells))])

    def lines(self, kinds: Kinds) -> Iterator[tuple[Any, Any]]:
        """As `originals`, with one column that holds each row as it is written."""
        return self._beside(kinds, [self.header.text], [(0, "line")])

    def _beside(
        self, kinds: Kinds, names: Sequence[str], readings: Readings
    ) -> Iterator[tuple[Any, Any]]:
        for table in self._scan([*kinds, *names], [*self._readings(kinds, kinds), *readings]):
            places = range(table.num_columns)
            yield table.select(places[len(kinds) :]), table.select(places[: len(kinds)])

    def _readings(self, columns: Iterable[str], kinds: Kinds) -> Readings:
        self.check_names(columns)
        return [(self._positions[name], kinds[name]) for name in columns]

    def _survey(self, columns: Sequence[str], reads: int | None) -> Kinds:
        """The kind that fits every cell of each column, in so many reads or in all."""
        if not columns:
            return {}
        scan = self._scan(columns, self._readings(columns, dict.fromkeys(columns, "examples")))
        examples = pa.concat_tables(itertools.islice(scan, reads))
        return {name: self._kind(name, examples[name].to_pylist()) for name in columns}

    def _kind(self, name: str, examples: list[str | None]) -> str:
        number, logical, commas, other = (next(filter(None, examples[j::4]), "") for j in range(4))
        if commas and not (logical or other) and self.options.decimal is None:
            raise DataError(
                f"column {name!r} of {self.label} has numbers with commas, such as {commas!r}. "
                f"If those are decimal commas, use {option('decimal', ',')}. If they group "
                "thousands, save the file without them. With the decimal '.' they are text."
            )
        if other or commas or (number and logical):
            return "text"
        return "logical" if logical else "number"

    def _scan(
        self,
        names: Sequence[str],
        readings: Readings,
        rows: int | None = None,
        advance: Callable[[int], object] = lambda _: None,
    ) -> Iterator[Any]:
        """One table or more: each a batch of up to `rows` rows, or else the next few megabytes."""
        options, header = self.options, self.header
        text = self.path, self.text.gzipped, header.end
        spelling = options.decimal or ".", options.na, header.spaced
        scan = CsvScan(text, self.sep, len(header.cells), spelling, readings)
        read = (
            scan.read if rows is None else partial(scan.gather, rows, self.rough_count(), advance)
        )
        try:
            while batches := read(self.threads):
                table = pa.RecordBatchReader.from_stream(batches).read_all()
                yield table.rename_columns(list(names)) if names else table
        except CsvFault as fault:
            match fault.args:
                case "kind", row, j, cell:
                    raise self._wrong_kind(names[j], readings[j][1], row, cell) from None
                case "more" | "fewer" | "quote" as cause, byte:
                    raise self._wrong_row(cause, *self.text.line_at(byte)) from None
                case "unreadable", why:
                    raise self.text.unreadable(why) from None
            raise self.text.wrong_encoding() from None

    def _wrong_kind(self, name: str, kind: str, row: int, cell: str) -> WrongKindError:
        wanted = "a number" if kind == "number" else "TRUE or FALSE"
        remedy = f"If that means missing, use {option('na', cell.strip())}."
        if NUMBER.fullmatch(cell.strip()) and kind == "number":
            mark = "." if self.options.decimal == "," else ","
            remedy = f"If {mark!r} is the decimal mark, use {option('decimal', mark)}."
            if cell.count(",") + cell.count(".") > 1:
                remedy = "If its marks group thousands, save the file without them."
        return WrongKindError(
            f"column {name!r} of {self.label} has {cell!r} in row {row}, where the model needs "
            f"{wanted}. {remedy}"
        )

    def _wrong_row(self, cause: str, number: int, line: str) -> DataError:
        if cause == "quote":
            return self.text.open_quote(number, line)
        return DataError(
            f"line {number} of {self.label} has {cause} cells than the {len(self.header.cells)} of "
            f"the first row: {line[:60]!r}. Mend or remove that line, or quote a cell that holds "
            f"{self.sep!r}. If the first row is a title, use {self.header.skip_a_line}."
        )
