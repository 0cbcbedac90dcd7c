"""What a column is to a model, and how the parts of one column agree on that."""

from __future__ import annotations

from typing import Any, NamedTuple

from ..util.errors import DataError, listing

_NOUNS = {"number": "numbers", "logical": "True and False", "text": "text"}


class ColumnType(NamedTuple):
    """A column's kind of value and, if it is a categorical, its levels."""

    kind: str
    """One of "number", "logical" and "text"."""
    order: tuple[Any, ...] | None = None
    """A categorical's levels, used or not, in the order that was declared for them."""
    ordered: bool = False
    """Whether those levels are ranked."""
    is_date: bool = False
    """Whether the text stands for dates, which may be levels but are no factor by default."""
    is_order_lost: bool = False
    """Whether `order` is merely sorted, because a file did not keep the one that was declared."""

    def covers(self, other: ColumnType) -> bool:
        """Whether a plan that is made for this type is right for a part that has the other."""
        if self.kind != other.kind or self.order is None:
            return self.kind == other.kind
        if other.order is None or self.ordered != other.ordered:
            return False
        # A search of an iterator moves it on, so ranked categories must come in the same order.
        known = iter(self.order) if self.ordered else set(self.order)
        return self.order == other.order or all(level in known for level in other.order)

    def widened(self, later: ColumnType) -> ColumnType:
        """The type of two parts together, or this one if they disagree."""
        if self.order is None or later.order is None or self.covers(later):
            return self
        if later.covers(self):
            return later
        if self.ordered or self.kind != later.kind:
            return self
        levels = tuple(dict.fromkeys(self.order + later.order))
        # astype("category") sorts the levels that each part has, as it would those of the whole.
        are_sorted = all(list(own) == sorted(own) for own in (self.order, later.order))
        return self._replace(order=tuple(sorted(levels)) if are_sorted else levels)

    def mismatch(self, name: str, found: ColumnType, row: int) -> DataError:
        """The error for a part, starting at `row`, that this type does not cover."""
        return DataError(
            f"column {name!r} holds {found} from row {row}, but {self} elsewhere. Give it one "
            "type in every part of the data."
        )

    def __str__(self) -> str:
        if self.order is None:
            return _NOUNS[self.kind]
        return f"the {'ranked ' * self.ordered}categories {listing(self.order)}"
