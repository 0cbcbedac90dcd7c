"""What a CSV file's first lines say: its separator and its columns' names."""

import contextlib
import csv
import re

from ...util.errors import DataError
from .options import option
from .text import Text

SEPARATORS = "\t;,|"
SNIFFED = 2000
NUMBER = re.compile(r"[-+]?[\d.,]*\d(e[-+]?\d+)?", re.IGNORECASE)


class Header:
    cells: list[str]
    """A name, which may be empty, for each cell of a row."""
    positions: list[tuple[str, int]]
    """Each column's name, and its place among the cells."""
    text: str
    """The header as it is written, without its line end. Empty if the file has none."""
    end: int
    """The bytes before the first row of data."""

    def __init__(self, text: Text) -> None:
        options, lines = text.options, text.head
        self.sep = options.sep or separator_of(lines[0], options.header)
        self.skip_a_line = option("skip", text.skipped + 1)
        rows, first_lines = rows_of(lines, self.sep)
        if not rows:
            fault = text.open_quote(text.skipped + 1, lines[0])
            raise DataError(f"{fault} If that line is a title, use {self.skip_a_line}.")
        refuse_title(text, rows)
        self.cells = rows[0] if options.header else [f"V{j + 1}" for j in range(len(rows[0]))]
        written = "".join(lines[:first_lines]) if options.header else ""
        self.text, self.end = written.rstrip("\r\n"), text.start + len(written.encode())
        # In "a, b, c" the spaces belong to the separator, in every row.
        self.spaced = lines[0].count(f"{self.sep} ") >= max(1, len(self.cells) - 1)
        # A separator at the end of each line makes a column with no name and no values.
        self.positions = [
            (name or f"Unnamed: {j}", j)
            for j, name in enumerate(self.cells)
            if name or any(any(row[j : j + 1]) for row in rows)
        ]

    def advice(self) -> str:
        """As `Reader.advice`."""
        if len(self.cells) == 1:
            return (
                " The file seems to have one column. Name its separator, as in "
                f"{option('sep', ' ')}, or pass over a title with {self.skip_a_line}."
            )
        if any(map(NUMBER.fullmatch, self.cells)):
            return f" If the first row is data, use {option('header', False)}."
        if "" in self.cells[1:]:
            return f" If the first row is a title, use {self.skip_a_line}."
        return ""


def separator_of(line: str, is_header: bool) -> str:
    sniffer = csv.Sniffer()
    # Among names, the commonest. A row of data can have more decimal commas than semicolons.
    sniffer.preferred = sorted(SEPARATORS, key=lambda sep: -line.count(sep) * is_header)
    try:
        return sniffer.sniff(line[:SNIFFED].rstrip("\r\n"), SEPARATORS).delimiter
    except csv.Error:
        return ","


def rows_of(lines: list[str], sep: str) -> tuple[list[list[str]], int]:
    """Rows with no spaces round their cells, and how many lines the first one takes."""
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=sep != " ", strict=True)
    rows: list[list[str]] = []
    first_lines = 0
    # A fault only ends the preview: the core reports it, if it is one.
    with contextlib.suppress(csv.Error):
        for row in reader:
            rows.append([cell.strip() for cell in row])
            first_lines = first_lines or reader.line_num
    return rows, first_lines


def refuse_title(text: Text, rows: list[list[str]]) -> None:
    """Refuse a first row that has one cell where the rows below have several."""
    filled = [sum(map(bool, row)) for row in rows]
    usual = sorted(filled)[len(filled) // 2]
    if filled[0] <= 1 and usual > filled[0] + (len(rows[0]) > 1):
        lines = text.skipped + next(i for i, count in enumerate(filled) if count >= usual)
        raise DataError(
            f"{text.label} starts with {text.head[0].strip()[:60]!r}, which looks like a title "
            f"above the header. Pass over it with {option('skip', lines)}."
        )
