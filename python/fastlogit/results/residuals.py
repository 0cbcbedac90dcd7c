"""A model's fitted values and residuals."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

import numpy as np

from .. import _core
from ..data.column import index_of
from ..util.errors import check_choice
from ..util.typing import Floats
from .likelihood import GroupedLikelihood
from .training import Training, check_unchanged, training_of

if TYPE_CHECKING:
    from .result import FitResult


def fitted(model: FitResult) -> Any:
    """The event's probability, or each class's, in each training row that was used."""
    training = training_of(model, check=False)
    if model.offers("two_classes"):
        return training.by_row(row_values(model, training, "fitted"), "fitted")
    extras = model.estimates.layout.extras(model.estimates.coefficients)
    values = model.family.probabilities(linear_predictors(model, training), extras)
    if (index := index_of(training.by_row(values[:, 0], "fitted"))) is None:
        return values
    import pandas as pd

    return pd.DataFrame(values, index, list(model.classes), copy=False)


def residuals(model: FitResult, type: str = "deviance", *, data: Any = None) -> Any:
    """The "deviance", "pearson", "response" or "working" residuals of the rows that were used."""
    check_choice("type", type, ("deviance", "pearson", "response", "working"))
    training = training_of(model, data, check=False)
    return training.by_row(row_values(model, training, type), "residual")


def linear_predictor(model: FitResult, training: Training) -> Floats:
    """η in each training row that counts."""
    return row_values(model, training, "link")


def linear_predictors(model: FitResult, training: Training) -> Floats:
    """Rows that count × equations, for a model of any number of classes."""
    if model.offers("two_classes"):
        return linear_predictor(model, training)[:, None]
    frame = training.in_memory("a value for each row")
    check_unchanged(model, training)
    weights = np.ones(len(frame.y)) if frame.weights is None else frame.weights
    equations = model.estimates.layout.matrix(model.estimates.coefficients).T
    eta = np.array(
        [_core.design_product(frame.design, weights, own, training.threads) for own in equations]
    )
    return training.used((eta if frame.offset is None else eta + frame.offset).T)


def row_values(model: FitResult, training: Training, kind: str) -> Floats:
    """The "link", "fitted" or a residual in each row that counts, if the rows are unchanged."""
    model.require("two_classes", "this kind of residual")
    training.in_memory("a value for each row")
    if model.groups:
        check_unchanged(model, training)
        rows = cast(GroupedLikelihood, training.rows).given_effects(training.fit)
        coefficients = model.estimates.layout.matrix(model.estimates.coefficients)[:, 0].copy()
        return training.used(_core.row_values(rows, coefficients, kind)[0])
    values, deviance = _core.row_values(
        cast(_core.Rows, training.rows), model.estimates.coefficients, kind
    )
    check_unchanged(model, training, deviance)
    return training.used(values)
