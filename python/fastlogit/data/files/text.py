"""A CSV file's text, as UTF-8 that can be read again and again."""

import codecs
import contextlib
import gzip
import itertools
import os
import re
import tempfile
import weakref
import zlib
from collections.abc import Iterator
from functools import cached_property
from typing import Any, TextIO

from ...util.errors import DataError
from . import is_spreadsheet
from .options import ALIGNED, Csv, option

_HEAD_LINES = 100
_GZIP_SAMPLE_BYTES = 1 << 20


class Text:
    """`path` is the file itself if pyarrow can read that as it is, and otherwise a copy."""

    head: list[str]
    """The first lines, from the first that is neither blank nor to be skipped."""
    skipped: int
    """The lines before those."""
    start: int
    """The bytes before those."""

    def __init__(self, options: Csv) -> None:
        self.options, self.path = options, options.path
        self.label = "standard input" if self.path == "-" else repr(self.path)
        if is_spreadsheet(self.path):
            raise DataError(f"{self.label} is a spreadsheet. Save it as CSV, or read it in pandas.")
        if self.path.lower().endswith((".zip", ".bz2", ".xz", ".zst", ".7z")):
            raise DataError(f"{self.label} is compressed, and not by gzip. Unpack it first.")
        self.gzipped = self.path.lower().endswith(".gz")
        is_utf8 = codecs.lookup(options.encoding).name.startswith("utf-8")
        is_regular = self.path != "-" and os.path.isfile(self.path)
        if options.sep == ALIGNED or not (is_utf8 and is_regular):
            self._copy()
        self._read_head()
        self.path = os.path.abspath(self.path)

    def _copy(self) -> None:
        with self.opened(self.options.encoding) as stream:
            handle, path = tempfile.mkstemp(".csv", "fastlogit-")
            weakref.finalize(self, _remove_copy, path, os.getpid())
            with open(handle, "w", encoding="utf-8", newline="") as copy:
                is_aligned = self.options.sep == ALIGNED
                copy.writelines(map(self._squeezed, stream) if is_aligned else stream)
        self.path, self.gzipped = path, False

    def _squeezed(self, line: str) -> str:
        """A line of aligned columns, with one space between its cells."""
        quote = self.options.quote or '"'
        return " ".join(re.findall(rf"(?:{quote}[^{quote}]*{quote})+|\S+", line)) + "\n"

    def _read_head(self) -> None:
        self.start, skip = 0, self.options.skip
        with self.opened() as stream:
            for self.skipped, line in enumerate(stream):
                first = line.removeprefix("\ufeff")
                if self.skipped >= skip and first.strip():
                    break
                self.start += len(line.encode())
            else:
                beyond = f" beyond the {skip} lines to skip" if skip else ""
                raise DataError(f"{self.label} is empty{beyond}.")
            self.start += len(line.encode()) - len(first.encode())
            self.head = [first, *itertools.islice(stream, _HEAD_LINES)]
        if "\0" in first:
            raise self.wrong_encoding()

    @cached_property
    def rough_size(self) -> int:
        """About how many bytes of text there are."""
        size = os.path.getsize(self.path)
        if not self.gzipped:
            return size
        with self._explained(), open(self.path, "rb") as file, gzip.open(file) as stream:
            return size * len(stream.read(_GZIP_SAMPLE_BYTES)) // file.tell()

    @contextlib.contextmanager
    def opened(self, encoding: str = "utf-8") -> Iterator[TextIO]:
        """The lines, with their own ends."""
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
            raise DataError(f"{self.label} is not a whole gzip file: {error}.") from None

    def wrong_encoding(self) -> DataError:
        """The error for bytes that are not text in the encoding that was named."""
        return DataError(
            f"{self.label} is not text in the encoding {self.options.encoding}. Name its encoding, "
            f"as in {option('encoding', 'cp1252')}. Excel's \"Unicode text\" is 'utf-16'."
        )


def _remove_copy(path: str, owner: int) -> None:
    # A forked process shares the copy with its parent. Windows cannot remove an open file.
    if os.getpid() == owner:
        with contextlib.suppress(OSError):
            os.remove(path)
