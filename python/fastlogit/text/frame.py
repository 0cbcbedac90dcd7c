"""A DataFrame that prints as a reader needs it. Importing this imports pandas."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from html import escape
from typing import Any, ClassVar

import pandas as pd

from ..effects import wording
from . import rformat
from .markup import html_table, in_notebook

_MOST_ROWS = 60


class Effects(pd.DataFrame):
    """A DataFrame that prints in plain decimals, under a heading and above its sentences."""

    _metadata: ClassVar[list[str]] = ["heading", "notes"]
    heading: str = ""
    notes: Sequence[str] = ()

    @property
    def _constructor(self) -> type[Effects]:
        return Effects

    def cells(self, most: int) -> tuple[list[list[str]], str]:
        """The table as text, headings first, and the side to which each column is set."""
        columns, sides = [["", *map(str, self.index[:most])]], "<"
        for name, values in self.iloc[:most].items():
            if name not in ("sentence", "variable"):
                is_float = values.dtype.kind == "f"
                texts = [self._shown(name, v) if is_float else str(v) for v in values.tolist()]
                columns.append([str(name), *texts])
                sides += ">" if values.dtype.kind in "fiu" else "<"
        return [list(row) for row in zip(*columns, strict=True)], sides

    def footer(self, most: int) -> list[str]:
        """What the first rows say in words, once each, and then the notes."""
        said = self["sentence"].iloc[:most].dropna().tolist() if "sentence" in self else []
        hidden = [f"... and {len(self) - most:,} more rows."] * (len(self) > most)
        return [*hidden, *map(str, dict.fromkeys(said)), *self.notes]

    def _shown(self, column: Any, value: float) -> str:
        if column == "p_value":
            return wording.p_value(value)
        is_ratio = column in ("odds_ratio", "lower", "upper") and "odds_ratio" in self
        return wording.ratio(value, 4) if is_ratio else wording.plain(value, 4)

    def __repr__(self) -> str:
        lines = [*textwrap.wrap(self.heading, rformat.LINE), ""] if self.heading else []
        lines += [*rformat.aligned(*self.cells(_MOST_ROWS), gap=2), ""]
        for sentence in self.footer(_MOST_ROWS):
            lines += textwrap.wrap(sentence, rformat.LINE, subsequent_indent="  ")
        return "\n".join(lines).rstrip()

    def _repr_html_(self) -> str:
        table = html_table(*self.cells(_MOST_ROWS))
        items = "".join(f"<li>{escape(sentence)}</li>" for sentence in self.footer(_MOST_ROWS))
        return in_notebook(f"<p>{escape(self.heading)}</p>{table}<ul>{items}</ul>")
