"""A CSV file's text, as UTF-8 that can be read again and again."""

import codecs
import contextlib
import gzip
import itertools
import os
import shutil
import tempfile
import weakref
import zlib
from collections.abc import Iterator
from functools import cached_property
from typing import Any, TextIO

from ...util.errors import DataError
from .options import Csv, option

HEAD_LINES = 100
GZIP_SAMPLE_BYTES = 1 << 20


class Text:
    """`path` is the file itself if that is a regular one in UTF-8, and otherwise a copy."""

    head: list[str]
    """The first lines, from the first that is neither blank nor to be skipped."""
    skipped: int
    """The lines before those."""
    start: int
    """The bytes before those."""

    def __init__(self, options: Csv) -> None:
        self.options, self.path = options, options.path
        self.label = "standard input" if self.path == "-" else repr(self.path)
        self.gzipped = self.path.lower().endswith(".gz")
        is_utf8 = codecs.lookup(options.encoding).name.startswith("utf-8")
        if self.path == "-" or not (is_utf8 and os.path.isfile(self.path)):
            self._copy()
        self._read_head()
        self.path = os.path.abspath(self.path)

    def _copy(self) -> None:
        with self._opened(self.options.encoding) as stream:
            handle, path = tempfile.mkstemp(".csv", "fastlogit-")
            weakref.finalize(self, remove_copy, path, os.getpid())
            with open(handle, "w", encoding="utf-8", newline="") as copy:
                shutil.copyfileobj(stream, copy)
        self.path, self.gzipped = path, False

    def _read_head(self) -> None:
        self.start, skip = 0, self.options.skip
        with self._opened("utf-8") as stream:
            for self.skipped, line in enumerate(stream):
                first = line.removeprefix("\ufeff")
                if self.skipped >= skip and first.strip():
                    break
                self.start += len(line.encode())
            else:
                beyond = f" beyond the {skip} lines to skip" if skip else ""
                raise DataError(f"{self.label} is empty{beyond}.")
            self.start += len(line.encode()) - len(first.encode())
            self.head = [first, *itertools.islice(stream, HEAD_LINES)]
        if "\0" in first:
            raise self.wrong_encoding()

    @cached_property
    def rough_size(self) -> int:
        """About how many bytes of text there are."""
        size = os.path.getsize(self.path)
        if not self.gzipped:
            return size
        with self._explained(), open(self.path, "rb") as file, gzip.open(file) as stream:
            return size * len(stream.read(GZIP_SAMPLE_BYTES)) // file.tell()

    def line_at(self, byte: int) -> tuple[int, str]:
        """The line that holds a byte, and its number from 1."""
        # In this encoding, each byte is one character.
        with self._opened("latin-1") as stream:
            for number, line in enumerate(stream, 1):
                if (byte := byte - len(line)) < 0:
                    return number, line.encode("latin-1").decode(errors="replace").rstrip("\r\n")
        raise DataError(f"{self.label} changed while it was being read.")

    @contextlib.contextmanager
    def _opened(self, encoding: str) -> Iterator[TextIO]:
        opener: Any = gzip.open if self.gzipped else open
        # Standard input is opened afresh, since `sys.stdin` has an encoding of its own.
        place = os.dup(0) if self.path == "-" else self.path
        with self._explained(), opener(place, "rt", encoding=encoding, newline="") as stream:
            yield stream

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            raise self.wrong_encoding() from None
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise self.unreadable(error) from None

    def unreadable(self, why: object) -> DataError:
        fault = "is not a whole gzip file" if self.gzipped else "cannot be read"
        return DataError(f"{self.label} {fault}: {why}.")

    def open_quote(self, number: int, line: str) -> DataError:
        return DataError(
            f"line {number} of {self.label} has a quote that does not close its cell: "
            f'{line.rstrip()[:60]!r}. Inside quotes, a quote is written twice: "".'
        )

    def wrong_encoding(self) -> DataError:
        return DataError(
            f"{self.label} is not text in the encoding {self.options.encoding}. Name its encoding, "
            f"as in {option('encoding', 'cp1252')}. Excel's \"Unicode text\" is 'utf-16'."
        )


def remove_copy(path: str, owner: int) -> None:
    # A forked process shares the copy with its parent.
    if os.getpid() == owner:
        with contextlib.suppress(FileNotFoundError):
            os.remove(path)
