"""CSV files, through DuckDB.

DuckDB is left to find only the separator. Its other guesses, from a sample, can drop rows that
start with "#", take a row for the header, or round a late 2.6, so cells are read as text and
converted by rules that hold for the whole file.
"""

from __future__ import annotations

import contextlib
import glob
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

from ..errors import DataError, require
from ..progress import progress
from .options import Csv, option
from .reader import BATCH_ROWS, Kinds, Reader
from .text import Text

duckdb = require("duckdb", "files")
pa = require("pyarrow", "files")

SETTINGS = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    # Otherwise it spills into the working folder.
    "temp_directory": "",
}
# A column is logical for these words alone, though a model's logical input also takes 0 and 1.
TRUE_OR_FALSE = "true or false"
SAMPLE_ROWS = 2048
GZIP_RATIO = 5
BUFFER_BYTES = 1 << 22
NUMBER = re.compile(r"[-+]?[\d.,]*\d(e[-+]?\d+)?", re.IGNORECASE)
WITH_COMMAS = r"[-+]?([\d.]*,\d+([eE][-+]?\d+)?|\d{1,3}(,\d{3})+(\.\d+)?)"


class WrongKindError(DataError):
    """A cell is not of the kind that its column was read as."""


def quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def arrow_reader(relation: Any, rows: int) -> Any:
    # Older releases of DuckDB have only the second name.
    name = "to_arrow_reader" if hasattr(type(relation), "to_arrow_reader") else "fetch_arrow_reader"
    return getattr(relation, name)(rows)


class CsvReader(Reader):
    def __init__(self, options: Csv) -> None:
        self.options = options
        self.text = Text(options)
        self.label, self.path = self.text.label, self.text.path
        self.sep = options.sep or self._separator()
        self.head = self.text.rows(self.sep)
        self._check_header()
        first = self.head[0]
        self.header = first if options.header else [f"V{j + 1}" for j in range(len(first))]
        # In "a, b, c" the spaces belong to the separator, in every row.
        self._spaced = self.text.head[0].count(f"{self.sep} ") >= max(1, len(first) - 1)
        # A separator at the end of each line makes a column with no name and no values.
        shown = {
            j: name or f"Unnamed: {j}"
            for j, name in enumerate(self.header)
            if name or any(any(row[j : j + 1]) for row in self.head)
        }
        self.names = list(shown.values())
        self._cells = {name: f"c{j}" for j, name in shown.items()}

    def count(self) -> int:
        return int(self._row(f"SELECT count(*) FROM {self._rows}")[0])

    def rough_count(self) -> int:
        lines = self.text.head[1:] or self.text.head
        size = os.path.getsize(self.path) * (GZIP_RATIO if self.text.gzipped else 1)
        return size * len(lines) // sum(map(len, lines))

    def kinds(self, columns: Sequence[str]) -> Kinds:
        return self._survey(columns, self._rows)

    def guessed_kinds(self, columns: Sequence[str]) -> Kinds:
        guessed = self._survey(columns, f"(FROM {self._rows} LIMIT {SAMPLE_ROWS})")
        return {name: kind.replace("logical", TRUE_OR_FALSE) for name, kind in guessed.items()}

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
        batches = []
        with progress("Reading") as advance:
            for batch in self._scan(columns, kinds):
                batches.append(batch)
                advance(batch.num_rows)
        return pa.Table.from_batches(batches)

    def batches(
        self, columns: Sequence[str], kinds: Kinds, rows: int = BATCH_ROWS
    ) -> Iterator[Any]:
        settled = {**self.kinds([name for name in columns if name not in kinds]), **kinds}
        return self._scan(columns, settled, rows=rows)

    def originals(self, kinds: Kinds) -> Iterator[tuple[Any, Any]]:
        cells = [f"c{j}" for j in range(len(self.header))]
        for batch in self._scan(list(kinds), kinds, cells):
            stored = batch.select(range(len(kinds), batch.num_columns))
            yield stored.rename_columns(self.header), batch.select(range(len(kinds)))

    def advice(self) -> str:
        if len(self.header) == 1:
            return (
                " The file seems to have one column. Name its separator, as in "
                f"{option('sep', ' ')}, or pass over a title with "
                f"{option('skip', self.text.skipped + 1)}."
            )
        if any(map(NUMBER.fullmatch, self.header)):
            return f" If the first row is data, use {option('header', False)}."
        if "" in self.header[1:]:
            return f" If the first row is a title, use {option('skip', self.text.skipped + 1)}."
        return ""

    def _separator(self) -> str:
        query = f"""SELECT Delimiter FROM sniff_csv({self._file}, header = true, skip = 0,
            all_varchar = true, ignore_errors = true, strict_mode = false, sample_size = 100)"""
        return str(self._row(query)[0])

    def _check_header(self) -> None:
        """Refuse a first row that has one cell where the rows below have several: a title."""
        filled = [sum(map(bool, row)) for row in self.head]
        usual = sorted(filled)[len(filled) // 2]
        if filled[0] <= 1 and usual > filled[0] + (len(self.head[0]) > 1):
            lines = self.text.skipped + next(i for i, count in enumerate(filled) if count >= usual)
            raise DataError(
                f"{self.label} starts with {self.text.head[0].strip()[:60]!r}, which looks like a "
                f"title above the header. Pass over it with {option('skip', lines)}."
            )

    @property
    def _file(self) -> str:
        compression = "gzip" if self.text.gzipped else "none"
        return (
            f"{quoted(glob.escape(self.text.path))}, compression = '{compression}', "
            f"buffer_size = {BUFFER_BYTES}"
        )

    @property
    def _rows(self) -> str:
        columns = ", ".join(f"c{j}: 'VARCHAR'" for j in range(len(self.header)))
        return f"""read_csv({self._file}, auto_detect = false, hive_partitioning = false,
            header = {self.options.header}, columns = {{{columns}}}, sep = {quoted(self.sep)},
            quote = '"', escape = '"', comment = '')"""

    def _value(self, cell: str, kind: str) -> str:
        """SQL for a cell as a kind: NULL if it is missing or not of that kind."""
        if kind == "text":
            text = f"ltrim({cell})" if self._spaced else cell
            return f"CASE WHEN {self._is_filled(cell)} THEN {text} END"
        if kind == "logical":
            digits = f"CASE {self._value(cell, 'number')} WHEN 1 THEN true WHEN 0 THEN false END"
            return f"coalesce({self._value(cell, TRUE_OR_FALSE)}, {digits})"
        if kind == TRUE_OR_FALSE:
            return f"CASE lower(trim({cell})) WHEN 'true' THEN true WHEN 'false' THEN false END"
        # DuckDB would read the code 2020_01 as a number.
        barred, number = f"contains({cell}, '_')", cell
        if self.options.decimal == ",":
            barred, number = f"{barred} OR contains({cell}, '.')", f"replace({cell}, ',', '.')"
        if any(map(NUMBER.fullmatch, self.options.na)):
            barred += f" OR NOT ({self._is_filled(cell)})"
        return f"CASE WHEN {barred} THEN NULL ELSE TRY_CAST({number} AS DOUBLE) END"

    def _is_filled(self, cell: str) -> str:
        markers = ["", *self.options.na]
        # The first character clears most cells, which then need no trimming.
        initials = sorted({ord((marker or " ")[0]) for marker in markers})
        return f"""CASE WHEN list_contains({initials}, ascii({cell}))
            THEN NOT list_contains([{", ".join(map(quoted, markers))}], trim({cell}))
            ELSE {cell} <> '' END"""

    def _survey(self, columns: Sequence[str], rows: str) -> Kinds:
        """The kind that fits every cell of each column in these rows."""
        self.check_names(columns)
        if not columns:
            return {}
        surveys = []
        for cell in map(self._cells.__getitem__, columns):
            number = self._value(cell, "number")
            # Each cell is 1 if a number, 2 if logical, 4 a number with commas, and otherwise 8.
            surveys.append(f"""bit_or(CASE WHEN {number} IS NOT NULL THEN 1
                WHEN ({self._is_filled(cell)}) IS NOT TRUE THEN 0
                WHEN {self._value(cell, TRUE_OR_FALSE)} IS NOT NULL THEN 2
                WHEN regexp_full_match(trim({cell}), '{WITH_COMMAS}') THEN 4
                ELSE 8 END)""")
        kinds = {}
        found = self._row(f"SELECT {', '.join(surveys)} FROM {rows}")
        for name, seen in zip(columns, found, strict=True):
            if seen in (4, 5) and self.options.decimal is None:
                cell = self._cells[name]
                (example,) = self._row(f"SELECT {cell} FROM {rows} WHERE {cell} LIKE '%,%' LIMIT 1")
                raise DataError(
                    f"column {name!r} of {self.label} has numbers with commas, such as {example!r}."
                    f" If those are decimal commas, use {option('decimal', ',')}. If they group "
                    "thousands, save the file without them. With the decimal '.' they are text."
                )
            kinds[name] = "number" if seen in (None, 0, 1) else "logical" if seen == 2 else "text"
        return kinds

    def _scan(
        self,
        columns: Sequence[str],
        kinds: Kinds,
        cells: Sequence[str] = (),
        rows: int = BATCH_ROWS,
    ) -> Iterator[Any]:
        """At least one batch of the columns as their kinds, and then some cells as they are."""
        self.check_names(columns)
        values, faults = [], ["WHEN false THEN ''"]
        for j, name in enumerate(columns):
            cell = self._cells[name]
            values.append(f"{self._value(cell, kinds[name])} AS v{j}")
            if kinds[name] != "text":
                wrong = f"CASE WHEN v{j} IS NULL THEN {self._is_filled(cell)} END"
                faults.append(f"WHEN {wrong} THEN '{j} ' || {cell}")
        outputs = [*(f"v{j}" for j in range(len(columns))), *cells, f"CASE {' '.join(faults)} END"]
        converted = f"SELECT {', '.join(['*', *values])} FROM {self._rows}"
        query = f"SELECT {', '.join(outputs)} FROM ({converted})"
        with self._connection() as connection:
            stream = arrow_reader(connection.sql(query), rows)
            first_row = 0
            for batch in stream:
                yield self._checked(batch, columns, kinds, cells, first_row)
                first_row += batch.num_rows
            if not first_row:
                empty = pa.RecordBatch.from_pylist([], stream.schema)
                yield self._checked(empty, columns, kinds, cells, 0)

    def _checked(
        self, batch: Any, columns: Sequence[str], kinds: Kinds, cells: Sequence[str], first_row: int
    ) -> Any:
        """A batch without its last column, which holds each row's first wrong cell, if any."""
        faults = batch.columns[-1]
        if faults.null_count < len(faults):
            row, fault = next(pair for pair in enumerate(faults.to_pylist()) if pair[1])
            position, _, cell = fault.partition(" ")
            name = columns[int(position)]
            wanted = "a number" if kinds[name] == "number" else "TRUE or FALSE"
            remedy = f"If that means missing, use {option('na', cell.strip())}."
            if NUMBER.fullmatch(cell.strip()) and kinds[name] == "number":
                mark = "." if self.options.decimal == "," else ","
                remedy = f"If {mark!r} is the decimal mark, use {option('decimal', mark)}."
            raise WrongKindError(
                f"column {name!r} of {self.label} has {cell!r} in row {first_row + row}, "
                f"where the model needs {wanted}. {remedy}"
            )
        return batch.select(range(batch.num_columns - 1)).rename_columns([*columns, *cells])

    def _row(self, query: str) -> tuple[Any, ...]:
        with self._connection() as connection:
            return tuple(connection.sql(query).fetchall()[0])

    @contextlib.contextmanager
    def _connection(self) -> Iterator[Any]:
        threads = {"threads": cap} if (cap := self.thread_cap()) else {}
        try:
            with duckdb.connect(config=SETTINGS | threads) as connection:
                connection.execute("SET enable_progress_bar = false")
                yield connection
        # An error in mid-stream arrives through Arrow.
        except (duckdb.Error, OSError, pa.ArrowInvalid) as error:
            raise self._explained(str(error)) from None
        except RuntimeError as error:
            if "interrupted" in str(error):  # How DuckDB reports Ctrl-C.
                raise KeyboardInterrupt from None
            raise

    def _explained(self, message: str) -> DataError:
        """DuckDB's complaint, in terms of this reader's options."""
        line = re.search(r"Error on Line: (\d+)", message)
        place = f"line {int(line[1]) + self.text.skipped} of {self.label}" if line else self.label
        if "Invalid unicode" in message:
            return self.text.wrong_encoding()
        if cells := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", message):
            shown = re.search(r"Original Line: \s*?(.{0,60})\r?\n?", message)
            amount = "more" if int(cells[2]) > int(cells[1]) else "fewer"
            return DataError(
                f"{place} has {amount} cells than the {cells[1]} of the first row"
                f"{f': {shown[1]!r}' if shown else ''}. Mend or remove that line, or quote a cell "
                f"that holds {self.sep!r}. If the first row is a title, use "
                f"{option('skip', self.text.skipped + 1)}."
            )
        if "unterminated quote" in message:
            return DataError(
                f"{place} has a quote that does not close its cell. "
                'Inside quotes, a quote is written twice: "".'
            )
        if "GZIP" in message:
            return DataError(f"{self.label} is not a whole gzip file.")
        if "state machine" in message:
            return DataError(
                f"{self.label} mixes kinds of line end, or has a stray quote. Save it again as CSV."
            )
        return DataError(f"{place} cannot be read as CSV: {message.splitlines()[0]}")
