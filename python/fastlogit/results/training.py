"""A model's training rows, which it only borrows."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ..data import sources
from ..data.known import inputs_of
from ..data.selection import Selection
from ..data.sources.base import require_columns
from ..data.table import as_table
from ..design.classes import event_of
from ..design.frame import DesignSpec, ModelFrame, prepare_matrix
from ..design.response import ResponseInfo
from ..design.rows import rows_of
from ..likelihoods.absorbed import AbsorbedRows
from ..likelihoods.conditional import ConditionalRows
from ..likelihoods.grouped import OwnRows
from ..likelihoods.mixed import MixedLikelihood
from ..util.errors import DataError, SeparationError, UnsupportedError
from ..util.typing import Floats
from .likelihood import Likelihood, Optimum

if TYPE_CHECKING:
    import pandas as pd

    from ..design.chunked import Passes
    from .result import FitResult

Number = TypeVar("Number", bound=np.generic)
Part = TypeVar("Part")
Total = TypeVar("Total")


class Training(NamedTuple):
    """Get one from :func:`training_of`, which checks that the rows are still the same."""

    rows: Likelihood
    fit: Optimum | None
    """None for a penalised model."""
    frame: ModelFrame | None
    """None if the rows are not in memory."""
    threads: int | None = None
    passes: Passes | None = None
    """How the rows are reached, if they are not in memory."""
    with_covariance: Callable[[Any], Any] | None = None
    """Gives another fit to these rows the model's kind of covariance, if that is not the usual."""
    options: Any = None
    """The `FitOptions` that give this model from these rows, if there are such."""

    def reduce(
        self,
        work: Callable[[ModelFrame], Part],
        merge: Callable[[Iterator[Part]], Total],
        arguments: Sequence[tuple[str, Any]],
        title: str,
    ) -> Total:
        """Merge what `work` gives for each batch of the rows. Rows in memory are one batch.

        `work` may read further columns, which the user's `arguments` name.
        """
        if self.passes is None:
            return merge(iter([work(self.in_memory(title.lower()))]))
        for argument, column in arguments:
            require_columns(self.passes.source, **{argument: column})
        return self.passes.reduce(work, merge, [column for _, column in arguments], title)

    def leverage(self, fit: Optimum) -> Floats:
        """The hat value of each of the table's rows, for a model that offers them."""
        return _core.leverage(cast(_core.Rows, self.rows), cast(_core.Fit, fit))

    def in_memory(self, purpose: str) -> ModelFrame:
        """The rows' arrays, for work that gives a value for each row."""
        if self.frame is None:
            raise UnsupportedError(
                f"{purpose} needs all the training rows in memory, and this model was fitted to "
                "data that is not. Raise memory= so that it is, fit a sample, or call predict on "
                "the source."
            )
        return self.frame

    def used(self, values: NDArray[Number]) -> NDArray[Number]:
        """From a value for each of the table's rows, those of the rows that count."""
        weights = self.in_memory("a value for each row").weights
        return values if weights is None or weights.all() else values[weights > 0]

    def by_row(self, values: Floats, name: str) -> pd.Series[float]:
        """A value for each row that counts, with a pandas table's index."""
        frame = self.in_memory(name)
        if frame.index is None:
            return values  # type: ignore[return-value]
        import pandas as pd

        index = frame.index if len(values) == len(frame.index) else frame.index[frame.keep]
        return pd.Series(values, index=index, name=name, copy=False)


def likelihood_of(frame: ModelFrame, like: FitResult, threads: int | None = None) -> Likelihood:
    """The likelihood of these rows under the family, link and approximation of `like`."""
    if like.is_mixed:
        return MixedLikelihood(frame, like.link, like.settings.nodes, threads)
    if like.groups:
        return AbsorbedRows(frame, like.link, threads)
    if like.sets is not None:
        return ConditionalRows(frame, threads)
    return rows_of(frame, like.link, threads)


def design_times(frame: ModelFrame, matrix: Floats, threads: int | None = None) -> Floats:
    """The design times a vector or a matrix. A row that does not count may hold anything."""
    weights = frame.row_weights
    if matrix.ndim == 1:
        return _core.design_product(frame.design, weights, matrix, threads)
    product = np.empty((matrix.shape[1], len(weights)))
    for line, column in zip(product, matrix.T, strict=True):
        line[:] = _core.design_product(frame.design, weights, column, threads)
    return product.T


def eta_at(frame: ModelFrame, coefficients: Floats, threads: int | None = None) -> Floats:
    """The linear predictor, with its offset. A matrix of coefficients gives a column for each."""
    eta = design_times(frame, coefficients, threads)
    return eta if frame.offset is None else (eta.T + frame.offset).T


def training_of(model: FitResult, data: Any = None, *, check: bool = True) -> Training:
    """The rows that the model was fitted to: its own, or `data` for a model that was loaded.

    For a model of a matrix, `data` is the pair ``(X, y)``. `check` takes a pass over the
    rows; a caller whose own pass gives the deviance can call :func:`check_unchanged` instead.
    """
    if model.statistics.imputations is not None:
        raise UnsupportedError(
            "a pooled model was fitted to several tables, and has no training rows of its own. Do "
            "this on each of the single fits. Effects and odds ratios take any rows as data=."
        )
    if model.settings.intercept_shift:
        raise UnsupportedError(
            "a model whose intercept was corrected no longer fits its training rows. "
            "Do this on the model as it was fitted."
        )
    if data is not None:
        return _from_data(model, data)
    if model.training is None:
        raise DataError(
            "this needs the training rows, which a loaded model does not hold. Pass them as data=."
        )
    if check:
        check_unchanged(model, model.training)
    return model.training


def check_unchanged(model: FitResult, training: Training, *sums: float) -> None:
    """Refuse rows that have changed. `sums`, as ``Rows.recheck`` gives them, can save a pass."""
    if sums and _match_the_fit(model, *sums):
        return
    with suppress(DataError):
        if _gives_the_fit(model, training):
            return
    raise DataError(
        "the training data has been changed since the model was fitted. Fit it again, or pass "
        "the original rows as data=."
    )


def _gives_the_fit(model: FitResult, training: Training) -> bool:
    if training.fit is None:
        rows = cast(_core.Rows, training.rows)
        (deviance,) = _core.deviances(rows, model.estimates.coefficients[None])
        return _match_the_fit(model, deviance)
    return _match_the_fit(model, *training.rows.recheck(training.fit))


def _match_the_fit(model: FitResult, deviance: float, distance: float = 0.0) -> bool:
    same_deviance = math.isclose(deviance, model.deviance, rel_tol=1e-10, abs_tol=1e-5)
    return same_deviance and (distance < 1e-3 or model.settings.firth)


def _from_data(model: FitResult, data: Any) -> Training:
    settings = model.settings
    has_array_weights = settings.weight_type is not None and settings.weights_column is None
    if settings.external_offset or has_array_weights:
        raise UnsupportedError(
            "this model's weights or offset were arrays, which data= cannot give back. "
            "Name them as columns when fitting."
        )
    training = _unfitted_training(model, data)
    rows, fit = training.rows, None
    differ = DataError(
        f"these are not the {model.nobs:,} rows that the model was fitted to. "
        "If it was fitted to a subset, pass only those rows."
    )
    if not settings.penalty:
        try:
            start = None if model.estimates.diverging else model.estimates.coefficients
            held = [(at, model.estimates.coefficients[at]) for at in model.estimates.at_bound]
            fit = rows.fit("firth" if settings.firth else "irls", start, fixed=held)
        except SeparationError:
            raise differ from None
        # The likelihood's own errors set the scale: clustered ones may be 0.
        errors = np.linalg.norm(fit.covariance_root(), axis=1)
        errors[model.estimates.inestimable] = np.inf
        if (np.abs(fit.coefficients - model.estimates.coefficients) > 1e-3 * errors).any():
            raise differ
    training = training._replace(fit=fit)
    if rows.baseline()[2] != model.nobs or not _gives_the_fit(model, training):
        raise differ
    return training


def _unfitted_training(model: FitResult, data: Any) -> Training:
    """`data` as the model's rows: in memory if it fits, and otherwise read in passes."""
    if model.formula is not None and sources.is_source(data):
        from ..design.chunked import Passes

        spec = spec_of(model)
        source = sources.open_source(data).select(spec.selection.inputs, *inputs_of(model.plan))
        if (data := source.in_memory()) is None:
            if spec.groups:
                raise source.not_in_memory()
            source.hold()
            passes = Passes(source, spec, model.link)
            return Training(passes.rows(), None, None, passes=passes)
    frame = prepare_again(model, data)
    rows = likelihood_of(frame, model)
    return Training(rows, None, rows.frame if isinstance(rows, OwnRows) else frame)


def prepare_again(model: FitResult, data: Any) -> ModelFrame:
    """Training rows for a model that already has its plan and its response."""
    response = model.response
    if model.formula is None:
        if not isinstance(data, tuple) or len(data) != 2:
            raise DataError("for a model of a matrix, data must be the pair (X, y).")
        (X, y), event = data, event_of(response)
        return prepare_matrix(X, y, model.columns.intercept, event=event, check_rows=True)
    table, spec = as_table(data), spec_of(model)
    table.expect(spec.selection.inputs, model.plan)
    return spec.prepare(table)


def spec_of(model: FitResult) -> DesignSpec:
    """How a model of a formula turns a table into training rows."""
    plan, response, settings = model.plan, model.response, model.settings
    groupings = model.groups if model.sets is None else (model.sets,)
    in_groups = (name for grouping in groupings for name in grouping.required)
    columns = tuple(dict.fromkeys((*plan.required, *response.columns, *in_groups)))
    selection = Selection(columns, settings.weights_column, response.counts, response.name)
    selection = selection._replace(optional=plan.optional, lacks=plan.lacks)
    response_info = ResponseInfo(response, settings.weight_type, model.statistics.missing)
    groups = tuple(spec for grouping in groupings for spec in grouping.specs())
    return DesignSpec(plan, response_info, selection, model.formula, groups)
