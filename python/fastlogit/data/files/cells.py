"""Cells of text as numbers, logical values or levels.

A column's kind is the one that suits all of its cells, wherever in the file they come.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from ...util.errors import DataError, require
from .options import MISSING, Csv, option

pa = require("pyarrow", "files")
pc = require("pyarrow.compute", "files")

Examples = Mapping[str, str]
"""For each form that a column's cells take, one such cell."""

_NUMBERS = frozenset({"code", "whole", "decimal"})
_SIGNS = r"[%$€£¥\s\x{A0}\x{202F}]"


class WrongKindError(DataError):
    """A cell is not of the kind that its column is read as."""


class ColumnFormat:
    """How one column of a file is spelt.

    Besides "number", "logical" and "text", it can be read as the kinds that are guessed from the
    first rows, "whole" and "true_or_false". Those refuse the cells 007 and 1 in turn, which would
    have made the column text.
    """

    def __init__(
        self, name: str, options: Csv, is_spaced: bool = False, levels: Collection[str] = ()
    ) -> None:
        self.name, self.options, self.is_spaced = name, options, is_spaced
        self.mark = options.decimal or "."
        # A level that the model knows is no gap, unless the user says that it is.
        known = levels if options.na is MISSING else ()
        markers = ["", *(marker for marker in options.na if marker not in known)]
        self._markers = pc.SetLookupOptions(strings(markers))

    def examples(self, cells: Any) -> Examples:
        """The forms that these cells take."""
        if self.name in self.options.numbers:
            return {"decimal": ""}
        if self.name in self.options.text:
            return {"other": ""}
        point = re.escape(self.mark)
        forms = {
            "code": r"0\d+",
            "whole": r"[-+]?\d+",
            "decimal": rf"(?i)[-+]?((\d+{point}?\d*|{point}\d+)(e[-+]?\d+)?|inf|infinity|nan)",
            "logical": r"(?i)true|false",
            "commas": r"(?i)[-+]?[\d.]*(,[\d.]*)+\d(e[-+]?\d+)?|[-+]?,\d+",
            "signed": r"[-+]?[\d.,]*\d ?[%€]|[-+]?[$€£¥] ?[-+]?[\d.,]*\d",
            "total": r"(?i)(grand |sub)?(totals?|sum|mean|average)\b.*",
            "quoted": r"'.*'",
            "other": r"(?s).*",
        }
        left, found = self._present(pc.utf8_trim_whitespace(self._unquoted(cells))).drop_null(), {}
        for form, pattern in forms.items():
            if not len(left):
                break
            matches = pc.match_substring_regex(left, f"^(?:{pattern})$")
            if matches.true_count:
                found[form], left = left.filter(matches)[0].as_py(), left.filter(pc.invert(matches))
        return found

    def kind(self, examples: Examples) -> str:
        """The kind that suits cells of these forms. It is refused where it may be a misreading."""
        forms, column = examples.keys(), f"column {self.name!r} of {self.options.path!r}"
        if forms <= {"whole"}:
            return "whole"
        if "decimal" in forms and forms <= _NUMBERS:
            return "number"
        if forms == {"logical"}:
            return "true_or_false"
        if "total" in forms and forms - {"total"} and forms <= _NUMBERS | {"total"}:
            raise DataError(
                f"{column} has numbers and the cell {examples['total']!r}. If that row sums up the "
                "table, remove it, or read only the rows above it, as in "
                f"{option('rows', 100)} for the first hundred."
            )
        if (
            "signed" in forms
            and forms <= _NUMBERS | {"signed", "commas"}
            and not self.options.decimal
        ):
            raise DataError(
                f"{column} has numbers with a sign, such as {examples['signed']!r}. To read them "
                f"as numbers, use {option('numbers', self.name)}. If the cells are levels, use "
                f"{option('decimal', '.')}."
            )
        if "commas" in forms and forms <= _NUMBERS | {"commas"} and not self.options.decimal:
            raise DataError(
                f"{column} has numbers with commas, such as {examples['commas']!r}. If those are "
                f"decimal commas, use {option('decimal', ',')}. If they group thousands, use "
                f"{option('numbers', self.name)}. If the cells are levels, use "
                f"{option('decimal', '.')}."
            )
        if "quoted" in forms and not forms & {"other", "total"} and not self.options.quote:
            raise DataError(
                f"{column} has its cells in single quotes, such as {examples['quoted']}. To remove "
                f"those, use {option('quote', chr(39))}. To keep them, use "
                f"{option('quote', chr(34))}."
            )
        return "text"

    def read(self, cells: Any, kind: str, first_row: int = 0) -> Any:
        """The cells as a column of this kind."""
        if kind == "text":
            return self._levels(cells)
        try:
            return self._converted(cells, kind)
        except pa.ArrowInvalid:
            start, stop = 0, len(cells)
        # pyarrow does not say which cell it refused, so that is found by halving.
        while stop - start > 1:
            middle = (start + stop) // 2
            try:
                self._converted(cells[start:middle], kind)
                start = middle
            except pa.ArrowInvalid:
                stop = middle
        raise self._wrong_kind(cells[start].as_py(), kind, first_row + start)

    def _levels(self, cells: Any) -> Any:
        coded = cells.dictionary_encode()
        levels = self._present(self._unquoted(coded.dictionary))
        return (
            coded
            if levels.equals(coded.dictionary)
            else levels.take(coded.indices).dictionary_encode()
        )

    def _converted(self, cells: Any, kind: str) -> Any:
        if kind in ("whole", "number"):
            numbers = None
            if self._is_plain:
                with suppress(pa.ArrowInvalid):
                    numbers = cells.cast(pa.float64())
            if numbers is None:
                numbers = self._with_points(cells := self._trimmed(cells)).cast(pa.float64())
            if kind == "whole" and _has_leading_zeros(cells):
                raise pa.ArrowInvalid
            return numbers
        coded = cells.dictionary_encode()
        words = self._trimmed(coded.dictionary)
        if kind == "true_or_false" and pc.ascii_is_decimal(words).true_count:
            raise pa.ArrowInvalid
        return words.cast(pa.bool_()).take(coded.indices)

    @cached_property
    def _is_plain(self) -> bool:
        """Whether a cell that pyarrow can read as a number is that number."""
        return self.mark == "." and self.options.na is MISSING

    def _unquoted(self, cells: Any) -> Any:
        """pyarrow keeps the space after a separator, and any quotes that follow it."""
        if not self.is_spaced:
            return cells
        cells, quote = pc.utf8_ltrim(cells, " "), self.options.quote or '"'
        inner = pc.replace_substring(pc.utf8_slice_codeunits(cells, 1, -1), 2 * quote, quote)
        return pc.if_else(pc.match_substring_regex(cells, f"^{quote}.*{quote}$"), inner, cells)

    def _trimmed(self, cells: Any) -> Any:
        return self._present(pc.utf8_trim_whitespace(self._unquoted(cells)))

    def _present(self, cells: Any) -> Any:
        """With null for each marker of a missing value."""
        is_missing = pc.is_in(pc.utf8_trim_whitespace(cells), options=self._markers)
        if not is_missing.true_count:
            return cells
        return pc.if_else(is_missing, pa.nulls(len(cells), pa.string()), cells)

    def _with_points(self, cells: Any) -> Any:
        """With a decimal point and, if the user asked, with no signs or thousands' marks."""
        other = "," if self.mark == "." else "."
        if self.name in self.options.numbers:
            cells = pc.replace_substring(pc.replace_substring_regex(cells, _SIGNS, ""), "−", "-")
            # Accountants write a negative number as (5) or 5-.
            cells = pc.replace_substring_regex(cells, r"^\((.+)\)$|^(.+)-$", r"-\1\2")
            grouped = rf"^[-+]?\d{{1,3}}([{other}']\d{{3}})+([{self.mark}]\d*)?$"
            bare = pc.replace_substring_regex(cells, f"[{other}']", "")
            cells = pc.if_else(pc.match_substring_regex(cells, grouped), bare, cells)
        if self.mark == ",":
            # Beside decimal commas a point is no decimal mark, so its cell must be refused.
            cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
        return cells

    def _wrong_kind(self, cell: str, kind: str, row: int) -> WrongKindError:
        is_number, bare = kind in ("whole", "number"), cell.strip()
        remedy = f"If that means missing, use {option('na', bare)}."
        if is_number and re.fullmatch(r"[-+]?\d*[.,]\d+(e[-+]?\d+)?", bare, re.IGNORECASE):
            other = "," if self.mark == "." else "."
            remedy = (
                f"If {other!r} is the decimal mark, use {option('decimal', other)}. If it groups "
                f"thousands, use {option('numbers', self.name)}."
            )
        elif is_number and re.fullmatch(r"[-+−($€£¥\s]*\d[\d.,'\s]*[%€]?[-)]?", bare):
            remedy = f"To read its signs and thousands' marks, use {option('numbers', self.name)}."
        elif bare.startswith("'"):
            remedy = f"If its cells are in single quotes, use {option('quote', chr(39))}."
        return WrongKindError(
            f"column {self.name!r} of {self.options.path!r} has {cell!r} in row {row}, where the "
            f"model needs {'a number' if is_number else 'TRUE or FALSE'}. {remedy}"
        )


def _has_leading_zeros(cells: Any) -> bool:
    from_zero = cells.filter(pc.starts_with(cells, "0")).unique()
    return bool(pc.match_substring_regex(from_zero, r"^0\d+$").true_count)


def strings(texts: Collection[str]) -> Any:
    """An array of text. `pa.array` would import pandas, which takes longer than a small fit."""
    encoded = [text.encode() for text in texts]
    ends = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = pa.py_buffer(ends), pa.py_buffer(b"".join(encoded))
    return pa.StringArray.from_buffers(len(encoded), *buffers)
