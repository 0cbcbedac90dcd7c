"""A CSV file's cells as text, read by pyarrow, and the messages for what it cannot read."""

from __future__ import annotations

import csv
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...util.errors import DataError, require
from .header import Header
from .options import Csv, option
from .text import Text

pa = require("pyarrow", "files")
pa_csv = require("pyarrow.csv", "files")

_BLOCK_BYTES = 1 << 21
_BLOCK_BYTES_PER_COLUMN = 1 << 14
_LARGEST_BLOCK = 1 << 23
_TAIL_BYTES = 1 << 16
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


class _ByteScan(NamedTuple):
    """What the bytes below the header show, without being parsed."""

    lines: int
    has_quotes: bool
    tail: bytes


class CsvFile:
    """It can be read any number of times."""

    index_names: Sequence[str] = ()

    def __init__(self, options: Csv) -> None:
        self.options, self.text = options, Text(options)
        self.header = Header(self.text)
        self.label, self.path = self.text.label, self.text.path
        self.names = [name for name, _ in self.header.positions]
        self.positions = dict(self.header.positions)
        # Each batch costs a little for each column, so wide files need longer ones.
        wanted = len(self.names) * _BLOCK_BYTES_PER_COLUMN
        self._block = min(max(_BLOCK_BYTES, wanted), _LARGEST_BLOCK)
        self._is_checked = False

    def advice(self) -> str:
        """A sentence, with a space before it, on why a column may seem absent; or nothing."""
        return self.header.advice()

    def rough_shape(self, batch_rows: int) -> tuple[int, int]:
        """About how many rows and batches there are."""
        lines, size = self.text.head[1:] or self.text.head, self.text.rough_size
        rows = size * sum(not line.isspace() for line in lines) // sum(map(len, lines))
        return min(rows, self.options.rows or rows), size // self._block + 1

    def cells(self, positions: Sequence[int]) -> Iterator[Any]:
        """Batches, at least one, of the cells at these places in each row. Empty ones are null."""
        rows, limit = 0, self.options.rows or math.inf
        try:
            for batch in self._parsed(positions) if self.text.head[self.header.lines :] else ():
                _check_encoding(batch)
                yield batch if rows + len(batch) <= limit else batch[: limit - rows]
                if (rows := rows + len(batch)) >= limit:
                    break
        except (pa.ArrowInvalid, OSError) as error:
            self._refuse_faulty_row()
            raise DataError(f"{self.label} cannot be read: {error}") from None
        # pyarrow lets a stray quote run on over the lines below it, whose rows would be lost.
        if not self._is_checked and self._scan.has_quotes and self._scan.lines != rows:
            self._refuse_faulty_row()
        self._is_checked = True
        if not rows:
            names = list(map(str, positions))
            yield pa.record_batch([pa.nulls(0, pa.string())] * len(names), names)

    def _parsed(self, positions: Sequence[int]) -> Iterator[Any]:
        header, limit = self.header, self.options.rows or math.inf
        names, blank = list(map(str, range(len(header.cells)))), 0

        def judge(row: Any) -> str:
            nonlocal blank
            blank += row.text.isspace()
            return "skip" if row.text.isspace() or row.number - blank > limit else "error"

        with self._rows_of_data() as stream:
            yield from pa_csv.open_csv(
                stream,
                pa_csv.ReadOptions(column_names=names, block_size=self._block, use_threads=False),
                pa_csv.ParseOptions(
                    delimiter=header.sep,
                    quote_char=header.quote,
                    newlines_in_values=True,
                    # With one column, an empty line is a missing value.
                    ignore_empty_lines=len(names) > 1,
                    invalid_row_handler=judge,
                ),
                # pyarrow would guess the types from the first block, and read 007 as 7.
                pa_csv.ConvertOptions(
                    include_columns=list(map(str, positions)),
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=False,
                    check_utf8=False,
                ),
            )

    def _rows_of_data(self) -> Any:
        stream = pa.input_stream(self.path, "gzip" if self.text.gzipped else None)
        stream.read(self.header.end)
        return stream

    @cached_property
    def _scan(self) -> _ByteScan:
        lines, has_quotes, tail = 0, False, b"\n"
        with self._rows_of_data() as stream:
            while block := stream.read(_BLOCK_BYTES):
                lines += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
                has_quotes = has_quotes or self.header.quote.encode() in block
                tail = tail[-_TAIL_BYTES:] + block[-_TAIL_BYTES:]
        return _ByteScan(lines + (not tail.endswith(b"\n")), has_quotes, tail)

    def total_label(self) -> str | None:
        """Any cell such as "Total" that the last row has, and none of those near it."""
        tail = self._scan.tail
        line = tail.rstrip().rpartition(b"\n")[2].decode(errors="replace")
        cells = (cell.strip().strip(self.header.quote) for cell in line.split(self.header.sep))
        labels = filter(_TOTAL.fullmatch, cells)
        return next((own for own in labels if tail.count(own.encode()) == 1), None)

    def _refuse_faulty_row(self) -> None:
        """Go through the file with Python's slower reader, which can say where it is at fault."""
        header, first = self.header, self.text.skipped + self.header.lines
        longest = csv.field_size_limit(_LARGEST_BLOCK)
        try:
            with self.text.opened() as stream:
                reader = header.reader(itertools.islice(stream, first, None))
                line, rows = first + 1, 0
                for cells in reader:
                    if len(cells) == len(header.cells):
                        rows += 1
                    elif len(cells) > 1 or "".join(cells).strip():
                        raise self._wrong_row(line, rows, len(cells))
                    if rows == self.options.rows:
                        break
                    line = first + reader.line_num + 1
        except csv.Error:
            raise header.open_quote(line, self._line(line)) from None
        finally:
            csv.field_size_limit(longest)

    def _line(self, number: int) -> str:
        with self.text.opened() as stream:
            return next(itertools.islice(stream, number - 1, None)).rstrip("\r\n")

    def _wrong_row(self, number: int, rows_before: int, cells: int) -> DataError:
        header, line, width = self.header, self._line(number), len(self.header.cells)
        advice = header.advice_on_spaces() or header.advice_on_title()
        if cells < width and rows_before:
            advice += f" If the table ends above that line, use {option('rows', rows_before)}."
        elif cells == width + 1 and not rows_before and header.lines:
            advice += " If the rows start with row names, give those a name in the header."
        if cells > width and f"{header.sep} {header.quote}" in line:
            advice += " Remove the space before each opening quote."
        elif cells > width and f"{header.sep}'" in f"{header.sep}{line}" and header.quote == '"':
            advice += f" If its cells are in single quotes, use {option('quote', chr(39))}."
        return DataError(
            f"line {number} of {self.label} has {'more' if cells > width else 'fewer'} cells than "
            f"the {width} of the first row: {line[:60]!r}. Mend or remove that line, or quote a "
            f"cell that holds {header.sep!r}.{advice}"
        )


def _check_encoding(batch: Any) -> None:
    """Refuse text that is not UTF-8. pyarrow's own check goes cell by cell even through ASCII."""
    for column in batch.columns:
        if np.frombuffer(column.buffers()[2] or b"", np.uint8).max(initial=0) > 127:
            column.validate(full=True)
