"""Predictions for tables and matrices, with their standard errors and intervals."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from .. import _core
from ..data import sources
from ..data.column import index_of
from ..data.matrix import as_matrix, design_of, is_table
from ..data.selection import as_vector, values_of
from ..data.table import Table, as_table
from ..results.residuals import linear_predictor
from ..results.training import training_of
from ..util.checks import check_count, check_number
from ..util.errors import DataError, check_choice
from ..util.typing import Floats
from .scorer import UNSEEN, Unseen, compiled_scorer

if TYPE_CHECKING:
    from ..results.result import FitResult

_INTERVAL = ("estimate", "se", "lower", "upper")


def predict(
    model: FitResult,
    data: Any = None,
    type: Literal["response", "link", "class"] = "response",
    threshold: float = 0.5,
    unseen: Unseen = "raise",
    *,
    offset: Any = None,
    threads: int | None = None,
) -> Any:
    """A prediction for each row of `data`, or for each training row that was used.

    `type` is "response" for the event's probability, "link" for the linear predictor, or "class"
    for the response's own label: the event where the probability is at least `threshold`. A row
    with a missing value gives a missing prediction. A row that the training data does not determine
    (a new level, an empty cell of an interaction) is an error, unless `unseen` is "nan", or
    "reference" to take a new level as the first and an aliased coefficient as 0. `offset`, an array
    or a column's name, is for a model whose offset was an array.

    The result is a Series with the table's index for pandas, a lazy one for Dask, and otherwise an
    array.
    """
    check_choice("type", type, ("response", "link", "class"))
    check_number("threshold", threshold, "from 0 to 1", lambda value: 0 <= value <= 1)
    if threshold != 0.5 and type != "class":
        raise DataError('threshold applies only to classes. Pass type="class" with it.')
    _check_options(unseen, threads)
    if sources.is_source(data):
        from .chunked import predict_source

        options = {"type": type, "threshold": threshold, "unseen": unseen, "threads": threads}
        return predict_source(predict, model, data, offset, **options)
    if data is None:
        values, index = _training_rows(model, type == "link", offset)
    else:
        values, index = _score(model, data, type == "link", unseen, offset, threads, None)
    if type == "class":
        return _classes(model, values, threshold, index)
    if index is None:
        return values
    import pandas as pd

    return pd.Series(values, index, name="link" if type == "link" else "probability", copy=False)


def predict_interval(
    model: FitResult,
    data: Any,
    level: float = 0.95,
    type: Literal["response", "link"] = "response",
    unseen: Unseen = "raise",
    *,
    offset: Any = None,
    threads: int | None = None,
) -> Any:
    """Each row's `estimate`, its `se`, and the `lower` and `upper` limits of its Wald interval.

    The interval is made on the link scale, so a probability's stays between 0 and 1. A row that
    separation sends to 0 or 1 has NaN for all but its estimate. Other arguments are `predict`'s.

    The result is a DataFrame for pandas, and otherwise an array with those four fields.
    """
    check_choice("type", type, ("response", "link"))
    check_number("level", level, "between 0 and 1, such as 0.95", lambda value: 0 < value < 1)
    _check_options(unseen, threads)
    root = np.ascontiguousarray(model.covariance_root())
    if sources.is_source(data):
        from .chunked import predict_source

        options = {"level": level, "type": type, "unseen": unseen, "threads": threads}
        return predict_source(predict_interval, model, data, offset, **options)
    uncertainty = root, float(level)
    values, index = _score(model, data, type == "link", unseen, offset, threads, uncertainty)
    if index is None:
        return values.view([(name, np.float64) for name in _INTERVAL])[:, 0]
    import pandas as pd

    return pd.DataFrame(values, index, list(_INTERVAL), copy=False)


def _check_options(unseen: Unseen, threads: int | None) -> None:
    check_choice("unseen", unseen, UNSEEN)
    if threads is not None:
        check_count("threads", threads)


def _training_rows(model: FitResult, linear: bool, offset: Any) -> tuple[Floats, Any]:
    if model.training is None:
        raise DataError("this model does not hold its training rows. Pass the data to predict.")
    if offset is not None:
        raise DataError("the training rows have their own offset. Pass offset= only with data.")
    training = training_of(model)
    values = linear_predictor(model, training)
    if not linear:
        values = _core.link_term(model.link, "probability", values)
    return values, index_of(training.by_row(values, "predict"))


def _score(
    model: FitResult,
    data: Any,
    linear: bool,
    unseen: Unseen,
    offset: Any,
    threads: int | None,
    uncertainty: tuple[Floats, float] | None,
) -> tuple[Floats, Any]:
    """The results, and any index that labels them. Intervals need a covariance root and a level."""
    is_plain = uncertainty is None and offset is None and not model.settings.external_offset
    if is_plain and model.settings.labelled and type(data) is list and has_names(data):
        return _core.predict_records(compiled_scorer(model, unseen), data, linear), None
    source = rows_for(model, data)
    offsets = offsets_for(model, source, offset)
    by_name = isinstance(source, Table)
    n_rows = source.n_rows if by_name else source.shape[0]
    out = np.empty(n_rows if uncertainty is None else (n_rows, len(_INTERVAL)))
    request = (out.reshape(-1), linear, offsets, uncertainty, threads)
    if by_name:
        _core.predict_table(compiled_scorer(model, unseen), source, request)
    else:
        _predict_matrix(model, source, unseen, request)
    return out, source.index if by_name else None


def rows_for(model: FitResult, data: Any) -> Any:
    """A Table, or for a model of a matrix, anything that is one."""
    if isinstance(data, list) and not data:
        data = {name: data for name, _ in model.plan.inputs}
    if model.formula is not None or has_names(data):
        table = as_table(data)
        if model.formula is None and not model.settings.labelled and "x1" not in table.names:
            raise DataError(
                "this model was fitted to an array, so it cannot match columns by name. "
                "Pass data.to_numpy(), or name the columns 'x1', 'x2' and so on."
            )
        table.expect((), model.plan)
        return table
    _check_series_name(model, data)
    matrix, width = (
        as_matrix(data, "data"),
        len(model.estimates.coefficients) - model.columns.intercept,
    )
    if matrix.shape[1] != width:
        advice = " For one row, pass data.reshape(1, -1)." if matrix.shape == (width, 1) else ""
        raise DataError(
            f"the data has {matrix.shape[1]} columns, but the model has {width}.{advice}"
        )
    return matrix


def _check_series_name(model: FitResult, data: Any) -> None:
    """A Series with no name is matched by position, and so is any if the fit's had none."""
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


def _predict_matrix(
    model: FitResult, matrix: Any, unseen: Unseen, request: tuple[Any, ...]
) -> None:
    if type(matrix) is not np.ndarray:
        matrix = design_of(matrix, False)
    elif matrix.dtype == bool:
        matrix = matrix.view(np.uint8)
    estimates, intercept = model.estimates.for_scoring, model.columns.intercept
    _core.predict_matrix(estimates, intercept, model.link, unseen, matrix, request)


def _classes(model: FitResult, probabilities: Floats, threshold: float, index: Any) -> Any:
    labels = [model.response.other, model.response.event]
    codes = (probabilities >= threshold).astype(np.intp)
    missing = np.isnan(probabilities)
    codes[missing] = -1
    if index is not None:
        import pandas as pd

        classes = pd.Series(labels).array.take(codes, allow_fill=bool(missing.any()))
        return pd.Series(classes, index, name=model.response.name, copy=False)
    is_text, is_number = isinstance(labels[0], str), not isinstance(labels[0], str | bool)
    gap = [np.nan if is_number else None] if missing.any() else []
    return np.array([*labels, *gap], object if is_text else None)[codes]
