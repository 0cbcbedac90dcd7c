"""From the arguments `at`, `data`, `weights` and `offset` to a reference grid."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from ..data.matrix import nan_in_missing_rows
from ..data.selection import Selection, as_vector
from ..data.table import Table, as_table
from ..inference.sandwich import with_training_rows
from ..results.result import FitResult
from ..results.training import training_of
from ..scoring.inputs import offsets_for, rows_for
from ..util.checks import check_names
from ..util.errors import DataError, UnsupportedError, check_choice
from ..util.typing import Label
from .grid import ReferenceGrid

At = Literal["average", "median"] | Mapping[str, Label]
"""Where an effect is taken: in every row, in one typical row, or with some columns set."""


def grid_of(
    model: FitResult, at: At, data: Any = None, weights: Any = None, offset: Any = None
) -> ReferenceGrid:
    """The rows that `at` asks for, from `data` or else from the training rows."""
    if data is None and (weights is not None or offset is not None):
        raise DataError("weights= and offset= describe the rows of data=, which was not given.")
    if not isinstance(at, str) and is_whole_point(model, at := read_point(model, at)):
        return ReferenceGrid.at_point(model, dict(at))
    if has_fixed_effects(model) and model.statistics.imputations is not None:
        raise UnsupportedError(
            "a pooled model keeps no covariance of its absorbed effects, which averages need. Call "
            "odds_ratios(), or write the factors as terms, as in y ~ x + factor(firm)."
        )
    if data is not None and has_fixed_effects(model):
        model, data = with_training_rows(model, data), None
    grid = _training_rows(model) if data is None else _new_rows(model, data, weights, offset)
    return placed(_with_fixed_effects(grid) if has_fixed_effects(model) else grid, at)


def placed(grid: ReferenceGrid, at: At) -> ReferenceGrid:
    """The rows as they are, their one typical row, or the rows with some columns set."""
    if not isinstance(at, str):
        return grid.with_values(at) if at else grid
    check_choice("at", at, ("average", "median"))
    return grid.at_medians() if at == "median" else grid


def holds_rows(model: FitResult) -> bool:
    """Whether the model has its training rows in memory."""
    return model.training is not None and model.training.frame is not None


def has_fixed_effects(model: FitResult) -> bool:
    """Whether the model absorbed some factors."""
    return not all(group.is_random for group in model.groups)


def observed_rows(
    model: FitResult, data: Any = None, weights: Any = None, offset: Any = None
) -> ReferenceGrid | None:
    """Rows that show how the columns vary: the training rows, or else `data`, or else None."""
    if holds_rows(model) and not model.settings.intercept_shift:
        # Odds ratios do not need the rows, so they must not fail if those have been changed.
        with suppress(DataError):
            return _training_rows(model)
    return None if data is None else _new_rows(model, data, weights, offset)


def is_whole_point(model: FitResult, point: Mapping[str, Label]) -> bool:
    """Whether these values are all that a prediction needs."""
    needed = (entry.name for entry in model.plan.inputs)
    has_more = model.settings.external_offset or has_fixed_effects(model)
    return all(name in point for name in needed) and not has_more


def read_point(model: FitResult, at: Any, argument: str = "at") -> dict[str, Label]:
    """Read an argument that gives one value to each of some raw columns."""
    if not hasattr(at, "items"):
        raise DataError(f'at must be a dict such as {{"age": 40}}, or "median", not {at!r}.')
    values, kinds = dict(at.items()), dict(model.plan.inputs)
    check_names(argument, values, kinds)
    point = {}
    for name, given in values.items():
        value = given.item() if isinstance(given, np.generic) else given
        if np.ndim(value) or as_table({name: [value]}).complete_rows([name]) is not None:
            raise DataError(
                f"{argument} must give {name!r} one value that is not missing, not {value!r}."
            )
        if model.formula is None and isinstance(value, str):
            raise DataError(f"{argument} must give {name!r} a number, not {value!r}.")
        point[name] = value if isinstance(value, Label) else _as_label(name, value)
    return point


def read_values(model: FitResult, name: str, values: Any, argument: str) -> list[Label]:
    """Read an argument that lists values of one raw column."""
    listed = np.array(values, object).ravel().tolist()
    if not listed:
        raise DataError(f"{argument} must list at least one value of {name!r}.")
    return [read_point(model, {name: value}, argument)[name] for value in listed]


def _as_label(name: str, value: object) -> Label:
    """A value such as a date or an interval, as the plan reads it."""
    found: Label = as_table({name: [value]}).distinct({"column": name}, None, name)[0][0]
    return found


def _training_rows(model: FitResult) -> ReferenceGrid:
    if not holds_rows(model):
        raise DataError(
            "this needs rows to average over, and the model holds none. Pass them as data=, or "
            "give at= a value for every column."
        )
    frame = training_of(model).in_memory("effects")
    weights = frame.row_weights
    extra = frame.offset if frame.external_offset else None
    if extra is not None and model.formula is not None and (own := model.plan.data["offset"]):
        extra = extra - frame.table.numbers(own, weights > 0, "the offset")
    design = frame.design, frame.offset
    return ReferenceGrid(model, frame.table, weights / weights.sum(), extra, {}, design)


def _with_fixed_effects(grid: ReferenceGrid) -> ReferenceGrid:
    """The training rows, with their absorbed effects added to the offset."""
    assert grid.model.training is not None and grid.training_design is not None
    groupings = grid.model.training.in_memory("effects").groupings
    is_kept, total, fixed_effects = grid.weights > 0, np.zeros(len(grid.weights)), []
    for group, grouping in zip(grid.model.groups, groupings, strict=True):
        # The model has an effect only for the levels whose rows it kept.
        codes = np.zeros(len(total), np.intp)
        levels, codes[is_kept] = np.unique(grouping.codes[is_kept], return_inverse=True)
        if len(levels) != group.count:
            raise UnsupportedError(
                f"separation leaves some levels of {group.name} with no effect to average over. "
                "Drop the terms that separate, or call odds_ratios()."
            )
        total += group.effects[codes, 0]
        fixed_effects.append((codes, group.count))
    design, offset = grid.training_design
    extra, offset = (total if own is None else own + total for own in (grid.extra_offset, offset))
    grid = replace(grid, extra_offset=extra, training_design=(design, offset))
    return replace(grid, fixed_effects=tuple(fixed_effects))


def _new_rows(model: FitResult, data: Any, weights: Any, offset: Any) -> ReferenceGrid:
    """Rows count as in the fit, as far as `data` has the columns of the response and weights."""
    if model.formula is None and isinstance(data, tuple) and len(data) == 2:
        data, y = data
        if weights is None and np.shape(y)[1:] == (len(model.classes),):
            weights = np.asarray(y, float).sum(axis=1)
    source, response = rows_for(model, data), model.response
    extra = offsets_for(model, source, offset)
    is_table = isinstance(source, Table)
    table = source if is_table else Table((), source.shape[0], lambda _: None)
    if weights is None and model.settings.weights_column in table.names:
        weights = model.settings.weights_column
    has_response = model.formula is not None and set(response.columns) <= set(table.names)
    columns = model.plan.required if is_table else ()
    counts = response.counts if has_response else ()
    selection = Selection((*columns, *response.columns * has_response), None, counts, response.name)
    vector = None if weights is None or weights is False else as_vector(weights, "weights", table)
    rows = selection.rows(table, weights=vector)
    if not is_table:
        rows.leave_out(np.isnan(nan_in_missing_rows(source, rows.keep, "drop")))
    if extra is not None:
        rows.leave_out(np.isnan(extra))
    if not rows.count():
        raise DataError("data has no row with a value in every column that the model uses.")
    shares = np.ones(table.n_rows) if rows.weights is None else rows.weights
    if counts:
        shares = shares * sum(rows.numbers(expr, response.name) for expr in counts)
    shares = shares if rows.keep is None else np.where(rows.keep, shares, 0.0)
    return ReferenceGrid(model, source, shares / shares.sum(), extra)
