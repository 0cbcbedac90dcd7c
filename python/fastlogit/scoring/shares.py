"""A conditional model's predictions: each row's share of its set."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .. import _core
from ..data import sources
from ..data.column import index_of
from ..data.known import inputs_of
from ..data.selection import Selection
from ..data.table import Mask, Table
from ..formula.groups import NO_GROUP, Codes, Grouping
from ..results.residuals import linear_predictor
from ..results.result import FitResult
from ..results.separation import Direction
from ..results.training import design_times, training_of
from ..util.errors import DataError, UnsupportedError
from ..util.typing import Floats
from .groups import expanded
from .inputs import rows_for

Score = Callable[[FitResult, Table, Any], Floats]


def predict_shares(
    model: FitResult, data: Any, score: Score, unseen: str, offset: Any, are_classes: bool
) -> tuple[Floats, Any]:
    """Each row's share of its set, or whether that is the largest, and the rows' index.

    `score` gives a model's linear predictors in a table, with an offset.
    """
    if data is None:
        training = training_of(model)
        frame = training.in_memory("a value for each row")
        eta = linear_predictor(model, training)
        sets = replace(frame.groupings[0], codes=training.used(frame.groupings[0].codes))
        values = _shares(eta, sets, None if frame.trials is None else training.used(frame.trials))
        index = index_of(training.by_row(values, "predict"))
        if model.estimates.separation and unseen != "reference":
            # Two cases of one set can both be certain, with their shares still open.
            def of_training(vector: Floats) -> Floats:
                by_column = model.estimates.layout.matrix(vector)[:, 0].copy()
                return training.used(design_times(frame, by_column))

            values[_undetermined(model, eta, sets, of_training)] = np.nan
    else:
        table = _as_one_table(model, data, offset)
        eta, sets, index = score(model, table, offset), _sets_of(model, table), table.index
        values = _shares(eta, sets)
        if unseen != "reference" and model is not expanded(model):

            def product(vector: Floats) -> Floats:
                def at(flat: Floats) -> Floats:
                    estimates = expanded(model).estimates._replace(coefficients=flat)
                    return score(replace(model, estimates=estimates), table, offset)

                return at(vector) - at(0 * vector) if has_offset else at(vector)

            has_offset = offset is not None or model.plan.data["offset"] is not None
            is_open = _undetermined(model, eta, sets, product)
            if unseen == "raise" and is_open.any():
                raise DataError(
                    "the training data does not determine the shares in the set of row "
                    f"{is_open.argmax()}, whose rows differ in a term that has no finite estimate. "
                    'Pass unseen="nan" to score such sets as missing.'
                )
            values[is_open] = np.nan
    if are_classes:
        codes = np.minimum(sets.codes, sets.count)
        is_top = values == _largest(values, codes, sets.count)[codes]
        values = np.where(np.isnan(values), np.nan, is_top)
    return values, index


def _as_one_table(model: FitResult, data: Any, offset: Any) -> Table:
    """The rows as one table: a set may have rows in any batch of a source."""
    if sources.is_source(data):
        assert model.sets is not None
        named = [offset] if isinstance(offset, str) else []
        columns = dict.fromkeys([*model.plan.required, *model.sets.required, *named])
        data = sources.open_source(data).select(list(columns), *inputs_of(model.plan)).in_memory()
        if data is None:
            raise UnsupportedError(
                "the shares of sets need all the rows in memory, and these are not. Load whole "
                'sets into a table, or pass type="link" for the linear predictor.'
            )
    table: Table = rows_for(model, data)
    return table


def _sets_of(model: FitResult, table: Table) -> Grouping:
    """The sets of new rows. A row whose label is missing is in none."""
    assert model.sets is not None
    (spec,), columns = model.sets.specs(), model.sets.required
    if lacking := [name for name in columns if name not in table.names]:
        raise DataError(
            f"the data has no column {lacking[0]!r}, which says what set a row shares. "
            'Add it, or pass type="link" for the linear predictor.'
        )
    return Grouping.of(spec, table, Selection(tuple(columns), None, (), "").rows(table).keep)


def _shares(eta: Floats, sets: Grouping, counts: Floats | None = None) -> Floats:
    """The softmax of `eta` within each set. It is NaN throughout a set in which any is NaN."""
    codes = np.minimum(sets.codes, sets.count)
    with np.errstate(invalid="ignore", divide="ignore"):
        odds = np.exp(eta - _largest(eta, codes, sets.count)[codes])
        totals = np.bincount(codes, odds if counts is None else odds * counts, sets.count + 1)
        totals[-1] = np.nan
        return np.asarray(odds / totals[codes])


def _undetermined(
    model: FitResult, eta: Floats, sets: Grouping, product: Callable[[Floats], Floats]
) -> Mask:
    """Whether each row is in a set whose shares the training data does not determine.

    That is so if its rows differ in an aliased combination of columns, or if the separating
    directions disagree on which of them is the likeliest. `product` gives the rows times a vector.
    """
    estimates, codes = model.estimates, np.minimum(sets.codes, sets.count)
    size, is_open = estimates.layout.size, np.zeros(sets.count + 1, bool)
    likeliest = np.zeros(sets.count + 1, np.intp)
    (tops,) = np.nonzero(eta == _largest(eta, codes, sets.count)[codes])
    likeliest[codes[tops]] = tops

    def mark(positions: list[int], weights: list[float], slack: float, both_ways: bool) -> None:
        values = product(Direction(positions, weights).dense(size))
        top = values[likeliest[codes]]
        excess = abs(values - top) if both_ways else values - top
        is_open[codes[excess > slack + 1e-9 * abs(top)]] = True

    for columns, weights, share, _ in estimates.relations:
        positions = estimates.layout.positions(columns)
        # The rounding of the combination follows the size of its last column.
        last = np.nan_to_num(product(np.eye(1, size, positions[-1])[0]))
        mark(positions, weights, share * abs(last).mean() * (len(columns) > 1), True)
    if separation := estimates.separation:
        slack = _core.RAY_TOLERANCE[1]
        for ray in separation.rays:
            mark(*ray, slack, False)
        # Without a block's edges, any difference along it must count as a disagreement.
        for axis in (axis for block in separation.blocks for axis in block.axes):
            mark(*axis, slack, True)
    return np.asarray(is_open[codes] & (sets.codes != NO_GROUP))


def _largest(values: Floats, codes: Codes, count: int) -> Floats:
    largest = np.full(count + 1, -np.inf)
    with np.errstate(invalid="ignore"):
        np.maximum.at(largest, codes, values)
    return largest
