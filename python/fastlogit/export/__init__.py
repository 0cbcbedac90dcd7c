"""A model as SQL, as an ONNX graph and as a Polars expression.

`walk` turns the plan into elementary steps, once for every target. A target only spells them.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl

    from ..results.result import FitResult


def to_sql(
    model: FitResult,
    dialect: str = "duckdb",
    *,
    type: str = "response",
    table: str | None = None,
    unseen: str = "nan",
) -> str:
    """The event's probability as one SQL expression of the raw columns.

    `dialect` is "duckdb", "sqlite" or "postgresql". `type="link"` gives the linear predictor.
    A row that has a missing value, or that `predict` would refuse, gives NULL. `unseen` may
    instead score a new level as in `predict`: "reference", or under a penalty "zero".
    """
    from .sql import expression

    return expression(model, dialect, type, table, unseen)


def to_onnx(
    model: FitResult, path: str | os.PathLike[str], *, type: str = "response", unseen: str = "nan"
) -> None:
    """Write an ONNX graph with a float64 or string vector as input for each raw column.

    Its output is the event's probability, or with `type="link"` the linear predictor.
    A row that has a missing value, or that `predict` would refuse, gives NaN. `unseen` is as
    in `to_sql`.
    """
    from ..util.atomic import atomic_path
    from .onnx import serialized

    content = serialized(model, type, unseen)
    with atomic_path(path) as scratch, open(scratch, "wb") as file:
        file.write(content)


def to_polars(model: FitResult, *, type: str = "response", unseen: str = "nan") -> pl.Expr:
    """The event's probability as a Polars expression of the raw columns, named "probability".

    `type="link"` gives the linear predictor, named "link".
    A row that has a missing value, or that `predict` would refuse, gives null. `unseen` is as
    in `to_sql`.
    """
    from ..util.errors import require

    require("polars", "polars")
    from .polars import expression

    return expression(model, type, unseen)
