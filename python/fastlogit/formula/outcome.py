"""The left side of a formula."""

from typing import NamedTuple

from ..plan.expr import Expr
from ..plan.levels import Level


class Outcome(NamedTuple):
    """A response before its rows are seen."""

    name: str
    exprs: tuple[Expr, ...]
    kind: str
    order: tuple[Level, ...] | None = None
    labels: tuple[str, ...] | None = None
    """Of the values in `order`, or of the columns of counts."""
    is_ranked: bool = False
    """Whether the levels were declared to run from low to high."""
    is_order_lost: bool = False
    """As in `ColumnType`."""
