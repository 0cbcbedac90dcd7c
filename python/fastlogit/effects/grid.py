"""The reference grid: the weighted rows over which effects are averaged."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ..data.matrix import design_of
from ..data.table import Mask, Table
from ..plan.levels import in_order
from ..results.result import FitResult
from ..util.errors import DataError
from ..util.typing import Floats, Label
from . import typical
from .predictors import Predictor, Setting, SubPlan, raw_predictors

# Nearly every column that is not of 0 and 1 shows it within this many rows.
_FIRST_ROWS = 64


class EvaluatedTerms(NamedTuple):
    """Some of a model's terms, or all of them, in the rows of a grid."""

    design: _core.Design
    columns: Any
    """The positions of that design's columns in the model's."""
    eta: Floats
    """Their part of the linear predictors: rows × equations."""


@dataclass(frozen=True, eq=False)
class ReferenceGrid:
    """The rows of a table or a matrix, perhaps with some columns set to one value."""

    model: FitResult
    source: Any
    """A Table, or for a model of an array, a matrix."""
    weights: Floats
    """They sum to 1, and are 0 in the rows that are left out."""
    extra_offset: Floats | None = None
    """The offset that the plan does not compute."""
    fixed: dict[str, Label] = field(default_factory=dict)
    """The columns that are set to one value."""
    training_design: tuple[_core.Design, Floats | None] | None = None
    """The fit's own design and whole offset, if these are its rows unchanged."""
    fixed_effects: tuple[tuple[NDArray[np.intp], int], ...] = ()
    """For each absorbed factor, the rows' levels and their number. The offset has the effects."""
    wants_errors: bool = True
    """False if the averages will have no standard errors, so that they need no derivatives."""
    uncompacted: ReferenceGrid | None = None
    """The grid that these rows were taken from, which knows their numbers."""

    @classmethod
    def at_point(
        cls, model: FitResult, values: dict[str, Label], offset: Floats | None = None
    ) -> ReferenceGrid:
        """One row, with a value for each raw column."""
        table = Table(list(values), 1, lambda name: [values[name]])
        return cls(model, table, np.ones(1), offset, values)

    @property
    def has_errors(self) -> bool:
        """Whether averages over these rows come with their derivatives."""
        return self.wants_errors and self.model.offers("standard_errors")

    @cached_property
    def keep(self) -> Mask | None:
        return None if self.weights.all() else self.weights > 0

    @cached_property
    def table(self) -> Table:
        """The rows as named columns, even if they are a matrix."""
        if isinstance(self.source, Table):
            return self.source
        return Table(list(self._positions), len(self.weights), self.numbers)

    @cached_property
    def whole(self) -> EvaluatedTerms:
        """The whole model in these rows."""
        if self.training_design is not None:
            design, offset = self.training_design
        else:
            if isinstance(self.source, Table):
                design, offset = self.source.design(self.model.plan.compiled, self.keep)
            else:
                design, offset = design_of(self.source, self.model.columns.intercept), None
            if self.extra_offset is not None:
                offset = self.extra_offset if offset is None else offset + self.extra_offset
        return self._evaluated(design, slice(None), offset)

    def evaluate(self, terms: SubPlan, values: Mapping[str, Any] | None = None) -> EvaluatedTerms:
        """Some terms in these rows, with some columns changed."""
        table = self.table.with_values(values) if values else self.table
        try:
            design, offset = table.design(terms.plan.compiled, self.keep)
        except DataError:
            if self.uncompacted is not None:
                self.uncompacted.evaluate(terms, values)
            raise
        return self._evaluated(design, terms.columns, offset)

    def column_sums(self, terms: EvaluatedTerms, values: Floats) -> Floats:
        """X'values for each equation's values: equations × the model's design columns."""
        width, sums = self.model.estimates.layout.width, []
        for own in values.T:
            own = _core.column_sums(terms.design, np.ascontiguousarray(own), self._threads)
            is_whole = isinstance(terms.columns, slice)
            sums.append(own if is_whole else np.bincount(terms.columns, own, width))
        return np.array(sums)

    def numbers(self, name: str) -> Floats:
        """A numeric column. Its values mean nothing in the rows that are left out."""
        if isinstance(self.source, Table):
            return self.source.numbers({"column": name}, self.keep, name)
        column = self.source[:, [self._positions[name]]]
        return np.asarray(column.toarray() if hasattr(column, "tocsr") else column, float)[:, 0]

    def is_binary(self, name: str) -> bool:
        """Whether a numeric column holds 0 and 1 and nothing else."""
        if isinstance(self.source, Table):
            first = self.numbers(name)[self._first_rows]
            if (abs(first * first - first) > 0).any():
                return False
        elif self._has_other_values[self._positions[name]]:
            return False
        values = self.numbers(name)[self.weights > 0]
        return np.array_equal(np.unique(values[~np.isnan(values)]), [0, 1])

    def levels(self, predictor: Predictor) -> list[Setting]:
        """A discrete predictor's levels, from these rows if the plan does not list them."""
        return predictor.levels or self.distinct(predictor.name)

    def distinct(self, name: str, most: float = math.inf) -> list[Setting]:
        """A column's values in these rows, in order; or none if there are more than `most`."""
        values = self.table.distinct({"column": name}, self.keep, name)[0]
        if len(values) > most:
            return []
        kind, present = self.table.kind(name), set(values)
        order = self.table.categories(name) or in_order(values, kind)
        return Setting.of_values(name, [value for value in order if value in present], kind)

    def with_values(self, values: Mapping[str, Label]) -> ReferenceGrid:
        """These rows with some columns set to one value each."""
        if isinstance(self.source, Table):
            source = self.source.with_values(values)
        else:
            source = self.source.astype(float)
            source = source.tolil() if hasattr(source, "tolil") else source
            for name, value in values.items():
                source[:, self._positions[name]] = value
            source = source.tocsr() if hasattr(source, "tocsr") else source
        return replace(self, source=source, fixed={**self.fixed, **values}, training_design=None)

    def rows_in(self, levels: Iterable[Setting]) -> Mask:
        """The rows that count, and have all these levels."""
        is_in = self.weights > 0
        for level in levels:
            is_in &= self.codes(level) == level.position
        return is_in

    def codes(self, level: Setting) -> NDArray[np.intp]:
        """Each row's position among the levels of this level's factor."""
        assert level.factor is not None
        factor, codes = self._codes.get(level.name, (None, None))
        if codes is None or factor != level.factor:
            codes = typical.level_codes(self.table, level.factor, self.weights)
            self._codes[level.name] = level.factor, codes
        return codes

    def subgroup(self, levels: Iterable[Setting]) -> tuple[ReferenceGrid, float]:
        """The rows that have all these levels, and their share of the weight, which may be 0."""
        weights = self.weights * self.rows_in(levels)
        share = float(weights.sum())
        return self._of_same_rows(weights=weights / (share or 1)), share

    def compacted(self) -> ReferenceGrid:
        """The same averages from only the rows that count, if those are few of a table's."""
        if not isinstance(table := self.source, Table) or self.keep is None:
            return self
        if 2 * len(rows := np.flatnonzero(self.keep)) > table.n_rows:
            return self
        source = Table(table.names, len(rows), lambda name: table.typed(name).take(rows))
        source.threads = table.threads

        def taken(values: Floats | None) -> Floats | None:
            return None if values is None else values[rows]

        if (training_design := self.training_design) is not None:
            training_design = source.design(self.model.plan.compiled)[0], taken(training_design[1])
        return replace(
            self,
            source=source,
            uncompacted=self,
            weights=self.weights[rows],
            extra_offset=taken(self.extra_offset),
            training_design=training_design,
            fixed_effects=tuple((codes[rows], count) for codes, count in self.fixed_effects),
        )

    def without_errors(self) -> ReferenceGrid:
        """These rows, for averages that need no derivatives."""
        return self._of_same_rows(wants_errors=False)

    def at_medians(self) -> ReferenceGrid:
        """One row: each number's median, and each factor's commonest level."""
        plan = self.model.plan
        discrete = {name for name, column in raw_predictors(plan).items() if column.is_discrete}
        is_mostly_zero = np.zeros(len(plan.inputs), bool)
        if hasattr(self.source, "tocsr"):
            is_mostly_zero = (self.source != 0).T @ self.weights < 0.49
        point = {}
        for (name, kind), is_zero in zip(plan.inputs, is_mostly_zero, strict=True):
            if kind != "number" or name in discrete:
                point[name] = typical.commonest(self.table, name, self.weights)
            else:
                point[name] = 0.0 if is_zero else typical.median(self.numbers(name), self.weights)
        if self.extra_offset is None:
            return self.at_point(self.model, point)
        offset = typical.median(self.extra_offset, self.weights)
        return self.at_point(self.model, point, np.array([offset]))

    def _of_same_rows(self, **changes: Any) -> ReferenceGrid:
        other = replace(self, **changes)
        vars(other)["whole"] = self.whole
        return other

    @property
    def _threads(self) -> int | None:
        return self.model.training.threads if self.model.training else None

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {entry.name: j for j, entry in enumerate(self.model.plan.inputs)}

    @cached_property
    def _codes(self) -> dict[str, tuple[Any, NDArray[np.intp]]]:
        return {}

    @cached_property
    def _first_rows(self) -> Any:
        return np.flatnonzero(self.weights[:_FIRST_ROWS])

    @cached_property
    def _has_other_values(self) -> Any:
        """For each column of a matrix, whether its first rows hold anything but 0 and 1."""
        first = self.source[self._first_rows].astype(float)
        squares = first.power(2) if hasattr(first, "tocsr") else first * first
        return np.ravel((squares != first).sum(axis=0)).tolist()

    @cached_property
    def _coefficients(self) -> Floats:
        return self.model.estimates.layout.matrix(self.model.estimates.coefficients)

    def _evaluated(
        self, design: _core.Design, columns: Any, offset: Floats | None
    ) -> EvaluatedTerms:
        products = [
            _core.design_product(design, self.weights, own, self._threads)
            for own in self._coefficients[columns].T
        ]
        eta = products[0][:, None] if len(products) == 1 else np.array(products).T
        if offset is not None:
            eta += offset[:, None]
        if self.keep is not None:
            eta[~self.keep] = 0
        return EvaluatedTerms(design, columns, eta)
