"""A CSV file's text: its first rows, and a form of it that DuckDB reads rightly."""

import codecs
import contextlib
import csv
import gzip
import itertools
import os
import tempfile
import weakref
import zlib
from collections.abc import Iterable, Iterator
from typing import TextIO

from ..errors import DataError
from .options import Csv, option

HEAD_LINES = 200
SPREADSHEETS = (".xls", ".xlsx", ".xlsm", ".ods", ".numbers")


class Text:
    """DuckDB takes a regular file in UTF-8 with one kind of line end and nothing above its rows.

    `path` is the file itself if it is one of those, and otherwise a temporary copy that is.
    """

    def __init__(self, options: Csv) -> None:
        self.options = options
        self.label = "standard input" if options.path == "-" else repr(options.path)
        self.path = os.path.abspath(options.path)
        self.gzipped = options.path.lower().endswith(".gz")
        if options.path.lower().endswith(SPREADSHEETS):
            raise DataError(f"{self.label} is a spreadsheet. Save it as CSV, or read it in pandas.")
        with self._opened() as stream:
            self.skipped = 0
            for first in stream:
                if self.skipped >= options.skip and first.strip():
                    break
                self.skipped += 1
            else:
                beyond = f" beyond the {options.skip} lines to skip" if options.skip else ""
                raise DataError(f"{self.label} is empty{beyond}.")
            self.head = [first, *itertools.islice(stream, HEAD_LINES)]
            if "\0" in first:
                raise self.wrong_encoding()
            regular = options.path != "-" and os.path.isfile(self.path)
            if any(emptied(line) != line for line in self.head):
                self._copy(map(emptied, itertools.chain(self.head, stream)))
            elif self.skipped or not (
                regular and self._is_utf8 and isinstance(stream.newlines, str)
            ):
                self._copy(itertools.chain(self.head, iter(lambda: stream.read(1 << 20), "")))

    @property
    def _is_utf8(self) -> bool:
        return codecs.lookup(self.options.encoding).name.startswith("utf-8")

    @contextlib.contextmanager
    def _opened(self) -> Iterator[TextIO]:
        path = self.options.path
        encoding = "utf-8-sig" if self._is_utf8 else self.options.encoding
        try:
            with (
                gzip.open(path, "rt", encoding=encoding)
                if self.gzipped
                else open(0 if path == "-" else path, encoding=encoding, closefd=path != "-")
            ) as stream:
                yield stream
        except UnicodeError:
            raise self.wrong_encoding() from None
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise DataError(f"{self.label} is not a whole gzip file: {error}.") from None

    def _copy(self, pieces: Iterable[str]) -> None:
        handle, self.path = tempfile.mkstemp(".csv", "fastlogit-")
        self.gzipped = False
        weakref.finalize(self, remove_copy, self.path, os.getpid())
        with open(handle, "w", encoding="utf-8", newline="") as copy:
            copy.writelines(pieces)

    def rows(self, sep: str) -> list[list[str]]:
        """The first rows, with no spaces round their cells."""
        rows: list[list[str]] = []
        # A cell too long for this parser only ends the preview.
        with contextlib.suppress(csv.Error):
            for row in csv.reader(self.head, delimiter=sep, skipinitialspace=sep != " "):
                rows.append([cell.strip() for cell in row])
        return rows or [[self.head[0][:80]]]

    def wrong_encoding(self) -> DataError:
        return DataError(
            f"{self.label} is not text in the encoding {self.options.encoding}. Name its encoding, "
            f"as in {option('encoding', 'cp1252')}. Excel's \"Unicode text\" is 'utf-16'."
        )


def emptied(line: str) -> str:
    """A line of spaces as an empty one, which DuckDB passes over."""
    return line if line.strip(" \n") else "\n"


def remove_copy(path: str, owner: int) -> None:
    # A forked process shares the copy with its parent.
    if os.getpid() == owner:
        with contextlib.suppress(FileNotFoundError):
            os.remove(path)
