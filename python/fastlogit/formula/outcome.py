"""The left side of a formula."""

from typing import NamedTuple

from ..plan.schema import Expr
from .levels import Level


class Outcome(NamedTuple):
    """A response before its rows are seen."""

    name: str
    exprs: tuple[Expr, ...]
    kind: str
    order: tuple[Level, ...] | None = None
    labels: tuple[str, ...] | None = None
