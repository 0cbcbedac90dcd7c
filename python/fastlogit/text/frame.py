"""A DataFrame that prints as a reader needs it. Importing this imports pandas."""

from __future__ import annotations

import textwrap
from collections.abc import Collection, Sequence
from html import escape
from typing import Any, ClassVar

import pandas as pd

from . import markup, numbers, rformat

_MOST_ROWS = 60


class ResultTable(pd.DataFrame):
    """A DataFrame that prints in plain decimals, under a heading and above its notes.

    Attributes:
        heading: What the table shows, in a sentence.
        notes: What a reader should know about it.
    """

    _metadata: ClassVar[list[str]] = ["heading", "notes", "_ratios", "_hidden", "_comparisons"]
    heading: str = ""
    notes: Sequence[str] = ()
    _ratios: Collection[str] = ()
    _hidden: Collection[str] = ()
    # For a table of odds ratios, what each row compares, from which a forest plot is labelled.
    _comparisons: Any = None

    @property
    def _constructor(self) -> type[ResultTable]:
        return ResultTable

    def _described(
        self,
        heading: str,
        notes: Sequence[str] = (),
        *,
        ratios: Collection[str] = (),
        hidden: Collection[str] = (),
    ) -> ResultTable:
        """Set the words, the columns that hold ratios, and the columns that are not printed."""
        self.heading, self.notes, self._ratios, self._hidden = heading, notes, ratios, hidden
        return self

    def _cells(self, most: int) -> tuple[list[list[str]], str]:
        """The first rows as text, under their headings, and the side to set each column to."""
        index = self.index[:most]
        columns = [
            [str(name or ""), *(_text(label) for label in index.get_level_values(level))]
            for level, name in enumerate(index.names)
        ]
        sides = "<" * len(columns)
        for name, values in self.iloc[:most].items():
            if name != "sentence" and name not in self._hidden:
                shown = self._format(name) if values.dtype.kind == "f" else str
                columns.append([str(name), *map(shown, values.tolist())])
                sides += ">" if values.dtype.kind in "fiu" else "<"
        return [list(row) for row in zip(*columns, strict=True)], sides

    def _format(self, column: Any) -> Any:
        if column == "p_value":
            return numbers.journal_p_value
        if column in ("df", "count", "events"):
            return lambda count: "NA" if count != count else numbers.count(count)
        shown = numbers.ratio if column in self._ratios else numbers.significant
        return lambda value: shown(value, 4)

    def _footer(self, most: int) -> list[str]:
        """The sentences of the first rows, once each, and then the notes."""
        sentences = self["sentence"].iloc[:most].dropna().tolist() if "sentence" in self else []
        more = [f"... and {len(self) - most:,} more rows."] if len(self) > most else []
        return [*more, *map(str, dict.fromkeys(sentences)), *self.notes]

    def _html(self, most: int) -> str:
        heading = f"<p>{escape(self.heading)}</p>" if self.heading else ""
        table = markup.html_table(*self._cells(most))
        return heading + table + markup.html_notes(self._footer(most))

    def _repr_html_(self) -> str:
        return markup.in_notebook(self._html(_MOST_ROWS))

    def __repr__(self) -> str:
        lines = [*textwrap.wrap(self.heading, rformat.LINE), ""] if self.heading else []
        lines += [*rformat.aligned(*self._cells(_MOST_ROWS), gap=2), ""]
        for sentence in self._footer(_MOST_ROWS):
            lines += textwrap.wrap(sentence, rformat.LINE, subsequent_indent="  ")
        return "\n".join(lines).rstrip()


def _text(label: object) -> str:
    return numbers.cell(label) if isinstance(label, float) and label == label else str(label)
