"""New rows as a model reads them: a table by name, a matrix by position, and any offset."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..data import sources
from ..data.matrix import as_matrix, is_table
from ..data.selection import as_vector, values_of
from ..data.table import Table, as_table
from ..results.result import FitResult
from ..util.errors import DataError
from ..util.typing import Floats
from .groups import expanded


def rows_for(model: FitResult, data: Any) -> Any:
    """The data as a Table or, if the model was fitted to a matrix, perhaps as a matrix."""
    if isinstance(data, list) and not data:
        data = {name: data for name, _ in expanded(model).plan.inputs}
    if model.formula is not None or has_names(data):
        table = as_table(data)
        if model.formula is None and not model.settings.labelled and "x1" not in table.names:
            raise DataError(
                "this model was fitted to an array, so it cannot match columns by name. "
                "Pass data.to_numpy(), or name the columns 'x1', 'x2' and so on."
            )
        table.expect((), expanded(model).plan)
        return table
    _check_series_name(model, data)
    matrix, width = (
        as_matrix(data, "data"),
        model.estimates.layout.width - model.columns.intercept,
    )
    if matrix.shape[1] != width:
        advice = " For one row, pass data.reshape(1, -1)." if matrix.shape == (width, 1) else ""
        raise DataError(
            f"the data has {matrix.shape[1]} columns, but the model has {width}.{advice}"
        )
    return matrix


def _check_series_name(model: FitResult, data: Any) -> None:
    """Refuse a Series whose name is not that of the one column that the model was fitted to."""
    if model.settings.labelled and is_table(data) and getattr(data, "name", None) not in (None, ""):
        (needed, _), *others = model.plan.inputs or [("x1", "")]
        if not others and needed not in (str(data.name), "x1"):
            raise DataError(
                f"the data is a Series named {data.name!r}, but the model was fitted to the column "
                f"{needed!r}. Rename it, or pass data.to_numpy() to match it by position."
            )


def has_names(data: Any) -> bool:
    """Whether this is a table, whose columns are found by name, and not a matrix."""
    if sources.is_source(data):
        return True
    if isinstance(data, np.ndarray):
        return data.dtype.names is not None
    if isinstance(data, list | tuple):
        return bool(data) and isinstance(data[0], Mapping)
    if is_table(data):
        return len(data.shape) == 2
    return not hasattr(data, "tocsr") and not hasattr(data, "__array__")


def offsets_for(model: FitResult, source: Any, offset: Any) -> Floats | None:
    """The `offset` of new rows, which a model needs exactly if its own was an array."""
    if (offset is not None) != model.settings.external_offset:
        raise DataError(
            "this model was fitted with an array as its offset, so new rows need one too. "
            "Pass offset=, or zeros to predict without it."
            if offset is None
            else "offset= is only for a model whose offset was an array. Leave it out: an offset "
            "that was a column, or in the formula, is read from the data."
        )
    if offset is None:
        return None
    table = source if isinstance(source, Table) else Table((), source.shape[0], lambda _: None)
    return values_of(as_vector(offset, "offset", table), None)
