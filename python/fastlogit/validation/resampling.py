"""Refitting a formula to a fold or a resample, so that it learns its levels and knots afresh."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from ..data.column import TypedColumn, to_column
from ..data.split import take_rows
from ..design.folds import whole_if_near
from ..design.frame import ModelFrame
from ..results.result import FitResult
from ..util.typing import Floats

Fitted = TypeVar("Fitted", bound=FitResult)

_CLASS = ".class"
_LEFT_SIDE = re.compile(r"""(`[^`]*`|"[^"]*"|'[^']*'|[^~])*""")


def given_offset(frame: ModelFrame) -> Floats | None:
    """The offset that was given as an array, without any that the formula adds."""
    if frame.offset is None or not frame.external_offset:
        return None
    if frame.formula is None or frame.plan.data["offset"] is None:
        return frame.offset
    given: Floats = frame.offset - frame.table.numbers(
        frame.plan.data["offset"], frame.keep, "offset"
    )
    return given


def refit(fit: Callable[..., Fitted], whole: ModelFrame, part: ModelFrame) -> Fitted:
    """Call ``fit(formula, table, weights=, weight_type=, offset=)`` on part of a formula's rows.

    `part` is the `whole` with other weights. Its rows are copied, because a spline learns even
    from rows that have no weight, as in R.
    """
    assert whole.formula is not None
    assert part.weights is not None
    formula, rows = whole.formula, np.flatnonzero(part.weights)
    weights, weight_type, classes = part.weights[rows], whole.weight_type, None
    if whole.trials is not None:
        # The response's expression would give a row all of its trials. So each row is repeated
        # for each class that it has in this part, with that class's count as its weight.
        y = part.y[rows]
        shares = y if y.ndim == 2 else np.column_stack([1 - y, y])
        present, classes = np.nonzero(shares > 0)
        rows, weights = rows[present], whole_if_near(weights[present] * shares[present, classes])
        formula = _LEFT_SIDE.sub(f"`{_CLASS}` ", formula, count=1)
    table = take_rows(whole.table, rows)
    if classes is not None:
        labels = list(whole.response.classes)
        column = TypedColumn(to_column(labels, _CLASS).values.take(classes), lambda: labels)
        table = table.with_values({_CLASS: column})
    # These would otherwise join the formula's ".", now that no argument names them.
    unnamed = [*whole.response.columns, *filter(None, [whole.weights_column])]
    table.index_names = [*table.index_names, *unnamed]
    is_weighted = weight_type is not None or classes is not None or bool((weights != 1).any())
    offset = whole.offset_column if (given := given_offset(whole)) is None else given[rows]
    if offset is not None:
        fit = partial(fit, offset=offset)
    model = fit(
        formula,
        table,
        weights=weights if is_weighted else None,
        weight_type=(weight_type or "frequency") if is_weighted else None,
    )
    settings = model.settings._replace(weights_column=whole.weights_column)
    if model.classes != whole.response.classes:
        return replace(model, settings=settings, training=None)
    return replace(
        model, formula=whole.formula, response=whole.response, settings=settings, training=None
    )
