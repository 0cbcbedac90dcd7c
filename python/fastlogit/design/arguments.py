"""Reading a fit's arguments: its options, the rows that it uses, and a matrix's X and y."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._core import count_ones
from ..data.matrix import as_matrix, is_table
from ..data.selection import Rows, Selection, TableColumn, as_vector, check_weight_type
from ..data.table import Table, as_table, vector_table
from ..formula.builder import column_of, outcome_of
from ..formula.outcome import Outcome
from ..util.errors import DataError, check_choice
from ..util.typing import Floats


class RowOptions(NamedTuple):
    """The arguments of a fit that say which rows count, and how.

    They are in the order that `prepare_formula` and `prepare_matrix` take them.
    """

    weights: Any = None
    offset: Any = None
    subset: Any = None
    event: object = None
    weight_type: str | None = None
    missing: str = "drop"


def check_options(weights: object, weight_type: str | None, missing: str) -> None:
    """Refuse an unknown way to treat missing values, or kind of weights."""
    if not isinstance(missing, str) or missing != "drop":
        check_choice("missing", missing, ("drop", "raise", "keep"))
    check_weight_type(weight_type, weights is not None)


def select_rows(
    selection: Selection, table: Table, weights: Any, offset: Any, subset: Any, missing: str
) -> tuple[Rows, TableColumn | None]:
    """The rows that are used, and the offset."""
    if weights is None and offset is None and subset is None:
        return selection.rows(table, missing, whole=True), None
    given = {"weights": weights, "offset": offset, "subset": subset}
    vectors = {name: as_vector(v, name, table) for name, v in given.items() if v is not None}
    if table.index is None:
        # With no index in the data, the arguments that have one must still agree with each other.
        indexed = [(name, v[0]) for name, v in vectors.items() if v[0].index is not None]
        for name, _ in indexed[1:]:
            indexed[0][1].check_aligned(given[name], name)
    extra = vectors.get("offset")
    rows = selection.rows(
        table,
        missing,
        weights=vectors.get("weights"),
        subset=vectors.get("subset"),
        offset=extra,
        whole=True,
    )
    return rows, extra


def zeros_and_ones(y: Any, n_rows: int) -> Floats | None:
    """The usual response as floats, or None for one that needs the general machinery."""
    is_vector = type(y) is np.ndarray and y.shape == (n_rows,) and y.dtype.kind in "fiub"
    if not (is_vector and y.flags.aligned):
        return None
    values = np.ascontiguousarray(y, np.float64)
    return values if 0 < (count_ones(values) or 0) < n_rows else None


def numeric_table(X: Any) -> Table:
    """A table or a Series that is given as a matrix, and so must hold only numbers."""
    name = getattr(X, "name", None) if len(X.shape) == 1 else None
    table = (
        as_table(X) if len(X.shape) == 2 else vector_table(X, "x1" if name is None else str(name))
    )
    for name in table.names:
        if table.kind(name) == "text" or table.categories(name) is not None:
            raise DataError(
                f"column {name!r} of X holds text or categories, and a matrix must be numbers. "
                "Call glm with a formula, which codes factors."
            )
    return table


def response_table(y: Any, predictors: Table | None, n_rows: int) -> tuple[Table, Outcome]:
    """`y` as a table: one column, or two of successes and failures."""
    if isinstance(y, list | tuple) and y and isinstance(y[0], list | tuple):
        y = as_matrix(y, "y")
    shape: tuple[int, ...] = getattr(y, "shape", ())
    if len(shape) == 2 and is_table(y):
        table = as_table(y)
    elif len(shape) == 2 and shape[1] > 1:
        labels = ["successes", "failures"] if shape[1] == 2 else map(str, range(shape[1]))
        table = as_table(dict(zip(labels, y.T, strict=True)))
    else:
        name = getattr(y, "name", None)
        table = vector_table(y, name if isinstance(name, str) and name else "y")
    if table.n_rows != n_rows:
        raise DataError(f"y has {table.n_rows:,} values, but X has {n_rows:,} rows.")
    if predictors is not None and predictors.index is not None:
        predictors.check_aligned(y if table.index is None else table.index.to_series(), "y")
        table.index = predictors.index
    names = table.names
    if len(names) == 1:
        return table, outcome_of(names[0], column_of(table, names[0]))
    if not names or "text" in map(table.kind, names):
        raise DataError("y must be one column, or columns of counts: successes and failures.")
    exprs = tuple({"column": name} for name in names)
    return table, Outcome(f"cbind({', '.join(names)})", exprs, "number", labels=tuple(names))
