"""The rows over which effects are averaged: a table's, one point, or a table's with values set."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import _core
from ..data.matrix import design_of, nan_in_missing_rows
from ..data.selection import Selection, as_vector
from ..data.table import Mask, Table, as_table
from ..formula.levels import in_order, label_of
from ..formula.values import one_of
from ..results.parameters import AliasConstraint
from ..results.training import training_of
from ..scoring.predict import offsets_for, rows_for
from ..util.checks import check_names
from ..util.errors import DataError, check_choice
from ..util.typing import Floats
from ..validation.outcomes import default_weights
from . import typical
from .predictors import Piece, Predictor, columns_of_model

if TYPE_CHECKING:
    from ..results.result import FitResult


class Placed(NamedTuple):
    """A piece of the model over some rows."""

    design: _core.Design
    columns: Any
    eta: Floats
    """Its part of the linear predictor."""


@dataclass(frozen=True, eq=False)
class Population:
    model: FitResult
    source: Any
    """A Table, or for a model of an array, a matrix."""
    weights: Floats
    """They sum to 1, and are 0 in the rows that are left out."""
    extra_offset: Floats | None = None
    """The offset that was an array."""
    fixed: dict[str, Any] = field(default_factory=dict)
    """The columns that are set to one value."""
    built: tuple[_core.Design, Floats | None] | None = None
    """The design and the whole offset, if the fit has made them already."""

    @cached_property
    def keep(self) -> Mask | None:
        return None if self.weights.all() else self.weights > 0

    @property
    def threads(self) -> int | None:
        return self.model.training.threads if self.model.training else None

    @cached_property
    def whole(self) -> Placed:
        """The whole model over these rows."""
        if self.built is not None:
            design, offset = self.built
        elif isinstance(self.source, Table):
            design, offset = self.source.design(self.model.plan.compiled, self.keep)
        else:
            design, offset = design_of(self.source, self.model.columns.intercept), None
        if self.built is None and self.extra_offset is not None:
            offset = self.extra_offset if offset is None else offset + self.extra_offset
        return self._placed(design, slice(None), offset)

    @cached_property
    def broken(self) -> list[AliasConstraint]:
        """The relations of the training rows that the average of these rows does not keep."""
        if self.built is not None or not (relations := self.model.estimates.relations):
            return []
        mean = self.sums(self.whole, self.weights)[None]
        return [relation for relation in relations if relation.is_broken_by(mean)[0]]

    def place(self, piece: Piece, values: Mapping[str, Any] | None = None) -> Placed:
        """A piece over these rows, with some columns changed."""
        table = self.source.with_values(values) if values else self.source
        design, offset = table.design(piece.plan.compiled, self.keep)
        return self._placed(design, piece.columns, offset)

    def _placed(self, design: _core.Design, columns: Any, offset: Floats | None) -> Placed:
        coefficients = self.model.estimates.coefficients[columns]
        eta = _core.design_product(design, self.weights, coefficients, self.threads)
        if offset is not None:
            eta += offset
        if self.keep is not None:
            eta[~self.keep] = 0
        return Placed(design, columns, eta)

    def sums(self, placed: Placed, values: Floats) -> Floats:
        """X'values for a piece, with an entry for each of the model's coefficients."""
        sums = _core.column_sums(placed.design, values, self.threads)
        if isinstance(placed.columns, slice):
            return sums
        return np.asarray(np.bincount(placed.columns, sums, len(self.model.names)), float)

    def numbers(self, name: str) -> Floats:
        """A numeric column, which means nothing in the rows that are left out."""
        if isinstance(self.source, Table):
            return self.source.numbers({"column": name}, self.keep, name)
        column = self.source[:, [self.positions[name]]]
        return np.asarray(column.toarray() if hasattr(column, "tocsr") else column, float)[:, 0]

    def levels(self, predictor: Predictor) -> dict[str, Any]:
        """A discrete predictor's value for each label."""
        if (levels := predictor.levels()) is not None:
            return levels
        values = self.source.distinct({"column": predictor.name}, self.keep, predictor.name)[0]
        return {label_of(v, predictor.kind): v for v in in_order(values, predictor.kind)}

    @cached_property
    def positions(self) -> dict[str, int]:
        return {entry.name: j for j, entry in enumerate(self.model.plan.inputs)}

    def with_values(self, values: dict[str, Any]) -> Population:
        """These rows with some columns set to one value each."""
        if isinstance(self.source, Table):
            source = self.source.with_values(values)
        else:
            source = self.source.astype(float)
            source = source.tolil() if hasattr(source, "tolil") else source
            for name, value in values.items():
                source[:, self.positions[name]] = value
            source = source.tocsr() if hasattr(source, "tocsr") else source
        return replace(self, source=source, fixed=self.fixed | values, built=None)

    def split_by(self, name: str, most: int) -> list[Population]:
        """The rows of each value of a column, or nothing if it has more than `most` values.

        The parts keep their weights, so their sums add up to the whole's.
        """
        values = self.source.distinct({"column": name}, self.keep, name)[0] if most > 1 else []
        if len(values) > most:
            return []
        parts = []
        for value in values:
            is_in = self.source.numbers(one_of({"column": name}, [value]), self.keep, name) == 1
            fixed = self.fixed | {name: value}
            parts.append(replace(self, weights=self.weights * is_in, fixed=fixed))
            vars(parts[-1])["whole"] = self.whole
        return parts

    def at_medians(self) -> Population:
        """One row: each number's median, and each factor's commonest level."""
        plan = self.model.plan
        discrete = {name for name, p in columns_of_model(plan).items() if p.is_discrete}
        mostly_zero = np.zeros(len(plan.inputs), bool)
        if hasattr(self.source, "tocsr"):
            mostly_zero = (self.source != 0).T @ self.weights < 0.49
        point = {}
        for (name, kind), is_zero in zip(plan.inputs, mostly_zero, strict=True):
            if kind != "number" or name in discrete:
                point[name] = typical.commonest(self.source, name, self.weights)
            else:
                point[name] = 0.0 if is_zero else typical.median(self.numbers(name), self.weights)
        if self.extra_offset is None:
            return point_of(self.model, point)
        offset = typical.median(self.extra_offset, self.weights)
        return point_of(self.model, point, np.array([offset]))


def population_of(
    model: FitResult, at: Any, data: Any = None, weights: Any = None, offset: Any = None
) -> Population:
    """The rows that `at` asks for, from `data` or else from the training rows."""
    if data is None and (weights is not None or offset is not None):
        raise DataError("weights= and offset= describe the rows of data=, which was not given.")
    values = {} if isinstance(at, str) else read_point(model, at)
    if isinstance(at, str):
        check_choice("at", at, ("average", "median"))
    elif len(values) == len(model.plan.inputs) and not model.settings.external_offset:
        return point_of(model, values)
    rows = _training_rows(model) if data is None else _new_rows(model, data, weights, offset)
    if values:
        return rows.with_values(values)
    return rows.at_medians() if isinstance(at, str) and at == "median" else rows


def read_point(model: FitResult, at: Any) -> dict[str, Any]:
    """`at` as one value for each of some raw columns."""
    if not hasattr(at, "items"):
        raise DataError(f'at must be a dict such as {{"age": 40}}, or "median", not {at!r}.')
    values, kinds = dict(at.items()), dict(model.plan.inputs)
    check_names("at", values, kinds)
    for name, value in values.items():
        if np.ndim(value) or as_table({name: [value]}).complete_rows([name]) is not None:
            raise DataError(f"at must give {name!r} one value that is not missing, not {value!r}.")
        if model.formula is None and isinstance(value, str):
            raise DataError(f"at must give {name!r} a number, not {value!r}.")
    return {name: v.item() if isinstance(v, np.generic) else v for name, v in values.items()}


def point_of(model: FitResult, values: dict[str, Any], offset: Floats | None = None) -> Population:
    """One row, with a value for each raw column."""
    table = Table(list(values), 1, lambda name: [values[name]])
    return Population(model, table, np.ones(1), offset, values)


def _training_rows(model: FitResult) -> Population:
    if model.training is None or model.training.prepared is None:
        raise DataError(
            "this needs rows to average over, and the model holds none. Pass them as data=, or "
            "give at= a value for every column."
        )
    prepared = training_of(model).in_memory("effects")
    weights = np.ones(len(prepared.y)) if prepared.weights is None else prepared.weights
    extra = prepared.offset if prepared.external_offset else None
    if extra is not None and model.formula is not None and (own := model.plan.data["offset"]):
        extra = extra - prepared.table.numbers(own, weights > 0, "the offset")
    built = prepared.design, prepared.offset
    return Population(model, prepared.table, weights / weights.sum(), extra, built=built)


def _new_rows(model: FitResult, data: Any, weights: Any, offset: Any) -> Population:
    """Rows count as in the fit, as far as `data` has the columns of the response and weights."""
    if model.formula is None and isinstance(data, tuple) and len(data) == 2:
        data, y = data
        if weights is None and np.shape(y)[1:] == (2,):
            weights = np.asarray(y, float).sum(axis=1)
    source, response = rows_for(model, data), model.response
    extra = offsets_for(model, source, offset)
    is_table = isinstance(source, Table)
    table = source if is_table else Table((), source.shape[0], lambda _: None)
    weights = default_weights(model, table, weights)
    has_response = model.formula is not None and set(response.columns) <= set(table.names)
    columns = [entry.name for entry in model.plan.inputs] if is_table else []
    counts = response.exprs if has_response and len(response.exprs) == 2 else ()
    selection = Selection((*columns, *response.columns * has_response), None, counts, response.name)
    vector = None if weights is None else as_vector(weights, "weights", table)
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
    return Population(model, source, shares / shares.sum(), extra)
