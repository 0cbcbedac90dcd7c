"""Learning the levels of a factor, and noticing signs that a column is no factor."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import NamedTuple
from unicodedata import normalize

from ..data.selection import Rows
from ..plan.expr import Expr
from ..plan.levels import Level, in_order, label_of
from ..util.errors import DataError, DataWarning, listing, suggestion, warn
from .statistics import Statistic

_FEW = 20
_PLAIN_NUMBER = re.compile(r"\s*[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?\s*")
_WRITTEN_NUMBER = re.compile(r"\s*[-+−(]?[$€£¥]?[.,]?\d[\d.,'\s]*+(?:[eE][-+]?\d+)?[%€]?[-)]?\s*")
_ISO_DATE = re.compile(r"\d{4}-[01]\d-[0-3]\d(?:[T ]\d\d:\d\d[\d:.]* ?(?:Z|UTC|[-+][\d:]+)?)?")


def dates_error(column: str, label: str) -> DataError:
    """The refusal of dates as a term, which is written as `label`."""
    return DataError(
        f"column {column!r} holds dates, which a model cannot use directly. Write "
        f"factor({label}) for a level for each, or convert them to numbers, such as the "
        "days since some start."
    )


def is_number(value: Level) -> bool:
    """Whether a level reads as a plain number."""
    return _PLAIN_NUMBER.fullmatch(str(value)) is not None


class Tally(NamedTuple):
    """Distinct values, how many rows have each, and the first such row."""

    values: list[Level]
    counts: list[int]
    first_rows: list[int]

    @classmethod
    def of(cls, rows: Rows, expr: Expr, label: str, *, every_row: bool = False) -> "Tally":
        """Over the rows that are used, or over every row."""
        values, counts, first = rows.table.distinct(expr, None if every_row else rows.keep, label)
        start = rows.table.first_row
        return cls(values, counts, [start + row for row in first] if start else first)

    def merge(self, later: "Tally") -> "Tally":
        """With the tally of later rows."""
        counts = dict(zip(self.values, self.counts, strict=True))
        first = dict(zip(self.values, self.first_rows, strict=True))
        for value, count, row in zip(*later, strict=True):
            counts[value] = counts.get(value, 0) + count
            first.setdefault(value, row)
        return Tally(list(counts), list(counts.values()), list(first.values()))

    def first_outside(self, allowed: Collection[Level]) -> tuple[int, Level] | None:
        """The first row whose value is not allowed, and that value."""
        found = zip(self.first_rows, self.values, strict=True)
        return min(((row, value) for row, value in found if value not in allowed), default=None)


@dataclass(frozen=True)
class Levels(Statistic):
    """The values that a factor takes, in the default order."""

    is_estimate = False

    expr: Expr
    label: str = field(repr=False)
    kind: str
    every_row: bool = False
    allowed: tuple[Level, ...] | None = None
    undeclared: bool = False
    """Whether it is a factor only because it is text."""
    may_be_unique: bool = False
    """Whether a new value in nearly every row is no sign of an identifier."""
    used: tuple[Level, ...] | None = None
    """The conclusion, while the rows that are left out are searched for marks."""

    def partial(self, rows: Rows) -> Tally:
        return Tally.of(rows, self.expr, self.label, every_row=self.every_row)

    def merge(self, earlier: Tally, later: Tally) -> Tally:
        return earlier.merge(later)

    def finalize(self, answer: Tally) -> "tuple[Level, ...] | Levels":
        # A value that starts with a letter shows that the column is neither numbers nor dates.
        is_suspect = self.undeclared and answer.values and not str(answer.values[0])[:1].isalpha()
        if is_suspect:
            self._refuse_marks(answer)
            self._refuse_dates(answer)
        if self.used is not None:
            return self.used
        if self.allowed is not None and (stray := answer.first_outside(set(self.allowed))):
            raise DataError(
                f"{self.label} meets {label_of(stray[1], self.kind)!r} in row {stray[0]}, which "
                "is not among its levels. Add it to them, or leave such rows out with subset=."
            )
        if self.undeclared and len(answer.values) > _FEW:
            self._refuse_numbers(answer)
            self._refuse_identifiers(answer)
        if self.kind == "text" and not self.every_row:
            warn_of_twins(self.label, answer.values)
        levels = tuple(in_order(answer.values, self.kind))
        if is_suspect and all(map(is_number, levels)):
            return replace(self, every_row=True, used=levels)
        return levels

    def _refuse_marks(self, tally: Tally) -> None:
        """Refuse numbers with a mark such as ``?`` among them, however few values there are."""
        marks = []
        for value in map(str, tally.values):
            if not any(map(str.isalnum, value)):
                marks.append(value)
            elif not _WRITTEN_NUMBER.fullmatch(value):
                return
        if 0 < len(marks) < len(tally.values):
            row = tally.first_rows[tally.values.index(marks[0])]
            raise DataError(
                f"column {self.label!r} holds numbers, but is text because row {row} has "
                f"{marks[0]!r}. If that means missing, make it so: for a CSV file, with "
                f"fl.csv(path, na={marks[0] if len(marks) == 1 else marks!r}). If the values are "
                f"categories, write factor({self.label})."
            )

    def _refuse_dates(self, tally: Tally) -> None:
        """Refuse a bare column of dates that arrived as text, as they do from a CSV file."""
        column = self.expr.get("column")
        is_bare = self.label in (column, f"`{column}`")
        if is_bare and tally.values and all(_ISO_DATE.fullmatch(str(v)) for v in tally.values):
            raise dates_error(str(column), self.label)

    def _refuse_numbers(self, tally: Tally) -> None:
        numeric = [_WRITTEN_NUMBER.fullmatch(str(value)) is not None for value in tally.values]
        if 10 * sum(compress(tally.counts, numeric)) >= 9 * sum(tally.counts):
            raise DataError(
                f"column {self.label!r} is text, but looks like numbers: "
                f"{_first_non_number(tally)}. Convert it to numbers"
                f"{_csv_remedy(self.label, tally)}, or write factor({self.label}) if its "
                f"{len(tally.values):,} values are categories."
            )

    def _refuse_identifiers(self, tally: Tally) -> None:
        n_rows = sum(tally.counts)
        if not self.may_be_unique and 10 * len(tally.values) >= 9 * n_rows:
            raise DataError(
                f"column {self.label!r} looks like an identifier: it has {len(tally.values):,} "
                f"different values in {n_rows:,} rows. Leave it out of the formula, or write "
                f"factor({self.label}) if each value should have a coefficient."
            )


def warn_of_twins(label: str, values: Collection[Level]) -> None:
    """Point out levels that differ only in case, outer spaces or Unicode form."""
    folded = [normalize("NFKC", str(value)).strip().casefold() for value in values]
    if len(set(folded)) == len(folded):
        return
    groups: dict[str, list[Level]] = {}
    for key, value in sorted(zip(folded, values, strict=True)):
        groups.setdefault(key, []).append(value)
    twins = [listing(group) for group in groups.values() if len(group) > 1]
    more = f"; and {len(twins) - 8:,} more such sets" if len(twins) > 8 else ""
    warn(
        f"{label} has levels that differ only in case or outer spaces, and are kept apart: "
        f"{'; '.join(twins[:8])}{more}. If they mean the same, clean the column.",
        DataWarning,
    )


class WhyText(Levels):
    """Finds the cell to blame when text is used as a number. It always ends in an error."""

    def finalize(self, answer: Tally) -> tuple[Level, ...]:
        if answer.values and all(_ISO_DATE.fullmatch(str(value)) for value in answer.values):
            raise dates_error(self.label, self.label)
        cell = f": {_first_non_number(answer)}" if answer.values else ""
        raise DataError(
            f"{self.label} is used as a number, but holds text{cell}. Convert it first"
            f"{_csv_remedy(self.label, answer)}."
        )


@dataclass(frozen=True)
class Occurs(Levels):
    """Checks that the text which a column is compared with is among its values."""

    wanted: tuple[Level, ...] = ()

    def finalize(self, answer: Tally) -> tuple[Level, ...]:
        present = in_order({*answer.values, *(self.allowed or ())}, self.kind)
        absent = [value for value in self.wanted if value not in present]
        if not absent or not answer.values:
            return ()
        others = {
            str(value).strip(" '\"").casefold(): value
            for value in present
            if value not in self.wanted
        }
        twins = [
            others[key] for value in absent if (key := str(value).strip().casefold()) in others
        ]
        hint = f" Did you mean {twins[0]!r}?" if twins else suggestion(absent[0], others.values())
        message = (
            f"{self.label} is compared with {listing(absent)}, which no row has."
            f"{hint or f' Its values are {listing(present)}.'}"
        )
        # A list may rightly name levels that these rows happen to lack.
        if twins or len(absent) == len(self.wanted):
            raise DataError(message)
        warn(message, DataWarning)
        return ()


def _csv_remedy(name: str, tally: Tally) -> str:
    """The option that reads the column's first odd cell from a CSV file, in brackets."""
    if not any(_WRITTEN_NUMBER.fullmatch(str(value)) for value in tally.values):
        return ""
    stray = tally.first_outside(set(filter(is_number, tally.values)))
    is_number_like = stray is None or _WRITTEN_NUMBER.fullmatch(str(stray[1]))
    option = f"numbers={name!r}" if stray is None or is_number_like else f"na={stray[1]!r}"
    return f" (for a CSV file, with fl.csv(path, {option}))"


def _first_non_number(tally: Tally) -> str:
    plain = set(filter(is_number, tally.values))
    if stray := tally.first_outside(plain):
        return f"row {stray[0]} has {stray[1]!r}"
    return (
        "every row that is used has a number, so either it was stored as text, or a row that is "
        "left out has something else, such as units"
    )
