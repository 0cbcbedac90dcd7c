"""A CSV file's separator and the names of its columns, and advice for when they seem wrong."""

import contextlib
import csv
import re
from collections.abc import Iterable
from typing import Any

from ...util.errors import DataError
from .options import ALIGNED, option
from .text import Text

_SEPARATORS = "\t;,|"
_SNIFFED_CHARACTERS = 2000
_NUMBER = re.compile(r"[-+]?[\d.,]*\d(e[-+]?\d+)?", re.IGNORECASE)


class Header:
    """What the first lines say."""

    cells: list[str]
    """A name, which may be empty, for each cell of a row."""
    positions: list[tuple[str, int]]
    """Each column's name, and its place among the cells."""
    lines: int
    """The lines that the names take. 0 if the file has none."""
    end: int
    """The bytes before the first row of data."""

    def __init__(self, text: Text) -> None:
        self.text, options, head = text, text.options, text.head
        self.sep = " " if options.sep == ALIGNED else options.sep or _sniff(head[0], options.header)
        self.quote = options.quote or '"'
        rows, lines = self._preview(self.sep)
        if not rows:
            fault = self.open_quote(text.skipped + 1, head[0])
            raise DataError(f"{fault} If it is a title, use {option('skip', text.skipped + 1)}.")
        if self.sep == " " and all(self._is_padded(line) for line in head if line.strip()):
            raise DataError(f"{text.label} has runs of spaces.{self.advice_on_spaces()}")
        self.cells = rows[0] if options.header else [f"V{j + 1}" for j in range(len(rows[0]))]
        self.lines = lines if options.header else 0
        self.end = text.start + len("".join(head[: self.lines]).encode())
        body = [row for row in rows[options.header :] if any(row)]
        # A separator at the end of the header alone, or of the rows alone, adds an empty cell.
        if body and not any(any(row[min(len(body[0]), len(self.cells)) :]) for row in rows):
            self.cells = [*self.cells, *[""] * len(body[0])][: len(body[0])]
        self.positions = [
            (name or f"Unnamed: {j}", j)
            for j, name in enumerate(self.cells)
            if name or any(any(row[j : j + 1]) for row in body)
        ]
        # In "a, b, c" the spaces belong to the separator.
        lines_of_data = [line for line in head[self.lines :] if line.strip()]
        self.is_spaced = self._is_spaced(head[0]) or (
            bool(lines_of_data) and all(map(self._is_spaced, lines_of_data))
        )

    def reader(self, lines: Iterable[str], **options: Any) -> Any:
        """Python's reader of these lines, which unlike pyarrow's refuses a stray quote."""
        dialect: dict[str, Any] = {"delimiter": self.sep, "quotechar": self.quote, "strict": True}
        return csv.reader(lines, **dialect | options)

    def _preview(self, sep: str) -> tuple[list[list[str]], int]:
        """The first rows with no spaces round their cells, and the lines that the first takes."""
        reader = self.reader(self.text.head, delimiter=sep, skipinitialspace=sep != " ")
        rows: list[list[str]] = []
        lines = 0
        # A fault only ends the preview. It is reported when the rows are read.
        with contextlib.suppress(csv.Error):
            for row in reader:
                rows.append([cell.strip() for cell in row])
                lines = lines or reader.line_num
        return rows, lines

    def _unquoted(self, line: str) -> str:
        return re.sub(f"{self.quote}[^{self.quote}]*{self.quote}", "_", line)

    def _is_spaced(self, line: str) -> bool:
        bare = self._unquoted(line)
        return self.sep != " " and bare.count(f"{self.sep} ") == bare.count(self.sep) > 0

    def _is_padded(self, line: str) -> bool:
        return line.startswith(" ") or "  " in self._unquoted(line)

    def advice(self) -> str:
        """A sentence, with a space before it, on why a column may seem absent; or nothing."""
        if title := self.advice_on_title():
            return title
        if len(self.cells) == 1:
            sep = ALIGNED if any(map(self._is_padded, self.text.head)) else " "
            return (
                " The file seems to have one column. Name its separator, as in "
                f"{option('sep', sep)}, or pass over a title with "
                f"{option('skip', self.text.skipped + 1)}."
            )
        if any(len(cell) > 1 and cell[0] == cell[-1] == "'" for cell in self.cells):
            return f" If its cells are in single quotes, use {option('quote', chr(39))}."
        if any(map(_NUMBER.fullmatch, self.cells)):
            return f" If the first row is data, use {option('header', False)}."
        return self.advice_on_spaces()

    def advice_on_title(self) -> str:
        """Advice for a first row that has fewer cells filled than those below it; or nothing."""
        rows, _ = self._preview((self.text.options.sep and self.sep) or _sniff(self.text.head[-1]))
        filled = [sum(map(bool, row)) for row in rows] or [0]
        usual = sorted(filled)[len(filled) // 2]
        if 2 * filled[0] > usual:
            return ""
        lines = self.text.skipped + next(i for i, count in enumerate(filled) if count >= usual)
        first = self.text.head[0].strip()[:60]
        return f" If {first!r} is a title, use {option('skip', lines)}." * (usual > 0)

    def advice_on_spaces(self) -> str:
        """Advice for a file that is split at each space; or nothing."""
        advice = f" If its columns are aligned by spaces, use {option('sep', ALIGNED)}."
        return advice * (self.text.options.sep == " ")

    def open_quote(self, number: int, line: str) -> DataError:
        """The error for a quote that does not end its cell."""
        return DataError(
            f"line {number} of {self.text.label} has a quote that does not close its cell: "
            f"{line.rstrip()[:60]!r}. Inside quotes, a quote is written twice: {2 * self.quote}."
        )


def _sniff(line: str, is_header: bool = False) -> str:
    sniffer = csv.Sniffer()
    # Among names, the commonest. A row of data can have more decimal commas than semicolons.
    sniffer.preferred = sorted(_SEPARATORS, key=lambda sep: -line.count(sep) * is_header)
    try:
        return sniffer.sniff(line[:_SNIFFED_CHARACTERS].rstrip("\r\n"), _SEPARATORS).delimiter
    except csv.Error:
        return ","
