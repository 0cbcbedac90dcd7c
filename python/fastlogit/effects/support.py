"""Which averages the data determines, where coefficients are aliased or diverge.

An average is determined if the prediction of every row in it is, so the scorer is the judge.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..data.split import codes_of, take_rows
from ..data.table import Mask, Table
from ..plan.expr import columns_of
from ..results.result import FitResult
from ..scoring.predict import score_rows
from ..util.typing import Floats
from .grid import ReferenceGrid
from .predictors import Predictor, with_settable

AT_LIMIT = 1e-15
"""Separation sends a probability below this."""


def is_determined(grid: ReferenceGrid) -> bool:
    """Whether the model has a prediction for each of these rows."""
    if grid.training_design is not None or not _doubtful_columns(grid.model):
        return True
    table = take_rows(grid.table, _distinct_rows(grid))
    return not np.isnan(_least_probabilities(grid.model, table)).any()


def undetermined_values(
    grid: ReferenceGrid, predictor: Predictor, values: Sequence[Any]
) -> tuple[Mask, Mask]:
    """For each value of a predictor: is its average undetermined, and does it lack a Wald error?

    A value lacks one if it sends rows to a probability of 0 or 1 that another value does not.
    The delta method would take those rows' probabilities to be known exactly.
    """
    model, never = grid.model, np.zeros(len(values), bool)
    if _doubtful_columns(model).isdisjoint(predictor.observed.columns.tolist()):
        return never | (not is_determined(grid)), never
    varies_by_row = np.ndim(values[0]) > 0
    rows = _distinct_rows(grid, ignored=None if varies_by_row else predictor)
    table = take_rows(grid.table, rows)
    if predictor.is_derived:
        model = replace(model, columns=with_settable(model.plan, [predictor.name]), training=None)
    is_open, at_limit = never.copy(), np.zeros(len(values), int)
    for k, value in enumerate(values):
        changed = table.with_values({predictor.name: value[rows] if varies_by_row else value})
        least = _least_probabilities(model, changed)
        is_open[k], at_limit[k] = np.isnan(least).any(), np.count_nonzero(least < AT_LIMIT)
    if not model.estimates.diverging or is_open.all():
        return is_open, never
    return is_open, (at_limit > at_limit[~is_open].min()) | (at_limit == len(rows))


def _doubtful_columns(model: FitResult) -> set[int]:
    """The design columns that take part in an aliasing or in a separation."""
    estimates = model.estimates
    located = (estimates.layout.locate(position) for position, _ in estimates.diverging)
    aliased = {column for relation in estimates.relations for column in relation.columns}
    return aliased | {place[1] for place in located if place}


def _distinct_rows(grid: ReferenceGrid, ignored: Predictor | None = None) -> Any:
    """One row for each combination of the values that decide whether a row is determined."""
    doubtful, plan = _doubtful_columns(grid.model), grid.model.plan
    names = {
        name
        for term in plan.terms
        if not doubtful.isdisjoint(range(term.columns.start, term.columns.stop))
        for variable in term.variables
        for name in columns_of(variable["expr"])
    }
    if ignored is not None:
        names -= {ignored.name, *columns_of(ignored.variables[0]["expr"])} - {*ignored.partners}
    rows = np.flatnonzero(grid.weights)
    keys = np.zeros(len(rows), np.int64)
    for name in names:
        codes = codes_of(name, name, grid.table)[rows].astype(np.int64)
        keys = np.unique(keys * (codes.max() + 1) + codes, return_inverse=True)[1]
    return rows[np.unique(keys, return_index=True)[1]]


def _least_probabilities(model: FitResult, table: Table) -> Floats:
    """In each row, the probability of the least likely class. It is NaN if undetermined."""
    offset = np.zeros(table.n_rows) if model.settings.external_offset else None
    is_linear = not model.family.equations
    scores, _ = score_rows(replace(model, groups=()), table, is_linear, "nan", offset, None)
    # Every link is judged by the logit's tails: those of the others reach 0 at ordinary values.
    least: Floats = np.exp(-np.abs(scores.ravel())) if is_linear else scores.min(axis=1)
    return least
