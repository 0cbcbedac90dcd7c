"""The model frame: the design, response, weights and offset of a formula or a matrix."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from ..data.matrix import as_matrix, design_of, is_table, nan_in_missing_rows
from ..data.selection import Rows, Selection, TableColumn, values_of
from ..data.table import Mask, Table, as_table, vector_table
from ..families.response import Response
from ..formula.builder import PlanBuilder, PlanOptions
from ..formula.groups import Grouping, GroupSpec
from ..formula.specials import GroupKind
from ..formula.statistics import ReadRows, compute
from ..plan.expr import Expr, call, one_of
from ..plan.schema import MatrixColumns, Plan
from ..util.checks import check_flags
from ..util.errors import DataError, FormulaError, UnsupportedError
from ..util.typing import Floats
from .arguments import check_options, numeric_table, response_table, select_rows, zeros_and_ones
from .memory import check_memory
from .response import ResponseInfo, ResponseScan

_ZERO_OR_ONE = Response("y", exprs=({"column": "y"},))


@dataclass(slots=True, eq=False, repr=False)
class ModelFrame:
    """A design over all the table's rows. Where a weight is 0, other values may be anything."""

    design: _core.Design
    y: Floats
    """What :meth:`Response.read` gives: proportions, or classes by position."""
    response: Response
    table: Any
    """A :class:`Table`, or the matrix."""
    intercept: bool
    given_plan: Plan | None = None
    """None for an array, whose plan is spelt out only if it is asked for."""
    formula: str | None = None
    weights: Floats | None = None
    """Prior weight × trials, and 0 for each row that is left out."""
    trials: Floats | None = None
    offset: Floats | None = None
    """The total of the formula's and the argument's."""
    index: Any = None
    labelled: bool = False
    n_missing: int = 0
    weight_type: str | None = None
    weights_column: str | None = None
    external_offset: bool = False
    offset_column: str | None = None
    subset: bool | str = False
    """The column that `subset=` named, or whether it was given an array."""
    groupings: tuple[Grouping, ...] = ()
    """The formula's strata, random effects and absorbed effects, in the order written."""
    relearn: Callable[..., ModelFrame] | None = None
    """:func:`prepare_formula` with this frame's options, if its formula learns more than levels."""

    @property
    def columns(self) -> Plan | MatrixColumns:
        """The plan, or what stands in for it."""
        width = self.design.n_columns - self.intercept
        return self.given_plan or MatrixColumns(width, self.intercept)

    @property
    def keep(self) -> Mask | None:
        """Whether each row counts, or None if there are no weights to leave any out."""
        return None if self.weights is None else self.weights > 0

    @property
    def used(self) -> Mask | slice:
        """An index of the rows that count, which copies nothing if there are no weights."""
        return slice(None) if (keep := self.keep) is None else keep

    @property
    def row_weights(self) -> Floats:
        """The weights, or 1 for each row if there are none."""
        return np.ones(len(self.y)) if self.weights is None else self.weights

    @property
    def names(self) -> tuple[str, ...]:
        """The coefficients' names."""
        return self.columns.names

    @property
    def plan(self) -> Plan:
        """How raw columns become the design's."""
        if isinstance(columns := self.columns, Plan):
            return columns
        self.given_plan = Plan.for_matrix(columns.inputs, self.intercept)
        return self.given_plan


class DesignSpec(NamedTuple):
    """All that has been learnt of the rows. It can be pickled, and prepares any chunk of them."""

    plan: Plan
    response_info: ResponseInfo
    selection: Selection
    formula: str | None
    groups: tuple[GroupSpec, ...] = ()
    offset_column: str | None = None
    has_estimates: bool = False
    """Whether the plan holds knots, means, bins or the like, which other rows would change."""

    def prepare(self, table: Table) -> ModelFrame:
        """The design of a table, or of one chunk."""
        return self.apply(self.selection.rows(table))

    def apply(self, rows: Rows, offset: TableColumn | None = None) -> ModelFrame:
        """The design of rows that are already chosen."""
        plan, response, table = self.plan, self.response_info.response, rows.table
        design, plan_offset = table.design(plan.compiled, rows.keep)
        # Where a chunk has no usable row, its response may have no values to give it a type.
        is_empty = rows.keep is not None and not rows.keep.any()
        y, trials = (np.zeros(table.n_rows), None) if is_empty else response.read(rows)
        frame = ModelFrame(design, y, response, table, plan.intercept, plan, self.formula)
        frame.offset, frame.weights_column = plan_offset, self.selection.weights_column
        frame.index, frame.labelled = table.index, True
        frame.offset_column = self.offset_column
        frame.subset = self.selection.subset_column or False
        if self.groups:
            frame.groupings = tuple(Grouping.of(own, table, rows.keep) for own in self.groups)
        return _complete(frame, rows, self.response_info, trials, offset)


def prepare_formula(
    formula: str,
    data: Any,
    weights: Any = None,
    offset: Any = None,
    subset: Any = None,
    event: object = None,
    weight_type: str | None = None,
    missing: str = "drop",
    *,
    specials: tuple[GroupKind, ...] = (),
    full_coding: bool = False,
) -> ModelFrame:
    """Learn a formula's plan from a table, and build its design.

    `specials` are the kinds of grouping that the model takes. Under `full_coding`, factors keep
    every level, and crosses have only the cells that occur.
    """
    settings = formula_settings(
        formula, weights, offset, weight_type, missing, specials, full_coding
    )
    table = as_table(data)
    builder = PlanBuilder.start(formula, table, settings)
    external = None if settings.offset_column is not None else offset
    rows, offset_vector = select_rows(builder.selection, table, weights, external, subset, missing)
    spec = learn(builder, _reader_of(rows), event=event, weight_type=weight_type)
    check_memory(spec.plan, table.n_rows)
    frame = spec.apply(rows, offset_vector)
    frame.subset = subset if isinstance(subset, str) else subset is not None
    if spec.has_estimates:
        options: dict[str, Any] = {"specials": specials, "full_coding": full_coding}
        frame.relearn = partial(prepare_formula, event=event, missing=missing, **options)
    return frame


def formula_settings(
    formula: object,
    weights: Any,
    offset: Any,
    weight_type: str | None,
    missing: str,
    specials: tuple[GroupKind, ...] = (),
    full_coding: bool = False,
) -> PlanOptions:
    """Check the arguments that need no data, and give those that bear on the plan."""
    if not isinstance(formula, str):
        raise FormulaError(
            f"the formula must be text such as 'y ~ x', not {type(formula).__name__}. It comes "
            "before the data. To fit a matrix, call glm_fit(X, y)."
        )
    check_options(weights, weight_type, missing)
    return PlanOptions(
        weights is not None,
        weights if isinstance(weights, str) else None,
        offset if isinstance(offset, str) else None,
        specials,
        full_coding,
        missing == "keep",
        weight_type,
    )


def learn(
    builder: PlanBuilder,
    read_rows: ReadRows,
    *,
    event: object = None,
    weight_type: str | None = None,
) -> DesignSpec:
    """Compute a builder's statistics, round by round, until it is a plan.

    Each call of `read_rows` is one pass, over the rows that ``builder.selection`` chooses.
    """
    response_info = None
    while response_info is None or builder.plan is None:
        if response_info is None and builder.outcome is not None:
            weighted = builder.settings.weighted
            scan = ResponseScan(builder.outcome, builder.selection, weighted, event, weight_type)
            response_info, *facts = compute([scan, *builder.statistics], read_rows)
        else:
            facts = compute(builder.statistics, read_rows)
        if facts:
            builder = builder.advance(facts)
        if builder.needs_classes and response_info is not None:
            builder = builder.knowing(_class_counts(response_info.response))
    return DesignSpec(
        builder.plan,
        response_info,
        builder.selection,
        builder.layout.text,
        tuple(builder.groups),
        builder.settings.offset_column,
        builder.has_estimates,
    )


def _class_counts(response: Response) -> tuple[Expr, ...]:
    """For each class, its count in a row, before weights."""
    if response.counts:
        return response.counts[::-1] if len(response.counts) == 2 else response.counts
    (expr,) = response.exprs
    if response.grouped:
        return call("-", 1.0, expr), expr
    return tuple(one_of(expr, values) for values in response.values)


def prepare_matrix(
    X: Any,
    y: Any,
    intercept: bool = True,
    weights: Any = None,
    offset: Any = None,
    subset: Any = None,
    event: object = None,
    weight_type: str | None = None,
    missing: str = "drop",
    *,
    check_rows: bool = False,
) -> ModelFrame:
    """Borrow a matrix as a design.

    An array is not searched for NaN or infinity unless `check_rows` is set: the solver meets
    those anyway, and its caller then asks again.
    """
    check_options(weights, weight_type, missing)
    if missing == "keep":
        raise UnsupportedError(
            'missing="keep" adds terms to a formula. Call glm("y ~ .", table, missing="keep").'
        )
    if intercept is not True and intercept is not False:
        check_flags(intercept=intercept)
        intercept = bool(intercept)
    labelled = type(X) is not np.ndarray and is_table(X)
    X = numeric_table(X) if labelled else as_matrix(X)
    n_rows, width = (X.n_rows, len(X.names)) if labelled else X.shape
    if not width + intercept:
        raise DataError("X has no columns and there is no intercept, so there is nothing to fit.")
    plain = weights is None and offset is None and subset is None and event is None
    events = zeros_and_ones(y, n_rows) if plain and not labelled and not check_rows else None
    if events is not None:
        response = _ZERO_OR_ONE._replace(classes=(False, True)) if y.dtype == bool else _ZERO_OR_ONE
        return ModelFrame(design_of(X, intercept), events, response, X, intercept)

    vectors = {"y": y, "weights": weights, "offset": offset, "subset": subset}
    for argument, values in vectors.items():
        if isinstance(values, str):
            raise DataError(f"with a matrix, {argument} must be the values, not a column's name.")
    responses, outcome = response_table(y, X if labelled else None, n_rows)
    counts = outcome.exprs if len(outcome.exprs) > 1 else ()
    selection = Selection(tuple(responses.names), None, counts, outcome.name)
    rows, offset_vector = select_rows(selection, responses, weights, offset, subset, missing)
    if labelled:
        rows.leave_out_missing(X, tuple(X.names), missing)
    elif check_rows:
        marks = nan_in_missing_rows(X, rows.keep, missing)
        rows.leave_out_missing(vector_table(marks, "X"), ("X",), missing)
    scan = ResponseScan(outcome, selection, weights is not None, event, weight_type)
    (response_info,) = compute([scan], _reader_of(rows))
    proportions, trials = response_info.response.read(rows)
    plan = Plan.for_matrix(X.names, intercept) if labelled else None
    design = design_of(X, intercept) if plan is None else X.design(plan.compiled, rows.keep)[0]
    frame = ModelFrame(design, proportions, response_info.response, X, intercept, plan)
    frame.index, frame.labelled = X.index if labelled else None, labelled
    frame.subset = subset is not None
    return _complete(frame, rows, response_info, trials, offset_vector)


def _reader_of(rows: Rows) -> ReadRows:
    return lambda statistics: [statistic.partial(rows) for statistic in statistics]


def _complete(
    frame: ModelFrame,
    rows: Rows,
    response_info: ResponseInfo,
    trials: Floats | None,
    offset: TableColumn | None,
) -> ModelFrame:
    """Fill in the weights and the offset."""
    weights = rows.weights
    if trials is not None and trials is not weights:
        weights = trials if weights is None else weights * trials
    if rows.keep is not None and rows.count() < len(rows.keep):
        weights = np.where(rows.keep, 1.0 if weights is None else weights, 0.0)
        frame.y = np.where(rows.keep, frame.y.T, 0.0).T
    if offset is not None:
        values = np.nan_to_num(values_of(offset, rows.keep), copy=False)
        frame.offset = values if frame.offset is None else frame.offset + values
    frame.weights, frame.trials = weights, trials
    frame.weight_type, frame.n_missing = response_info.weight_type, response_info.n_missing
    frame.external_offset = offset is not None
    return frame
