"""A model's fitted values and residuals."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .. import _core
from ..util.errors import check_choice
from ..util.typing import Floats
from .training import Training, check_unchanged, training_of

if TYPE_CHECKING:
    from .result import FitResult


def fitted(model: FitResult) -> Any:
    """The event's probability in each training row that was used."""
    training = training_of(model, check=False)
    return training.by_row(row_values(model, training, "fitted"), "fitted")


def residuals(model: FitResult, type: str = "deviance", *, data: Any = None) -> Any:
    """The "deviance", "pearson", "response" or "working" residuals of the rows that were used."""
    check_choice("type", type, ("deviance", "pearson", "response", "working"))
    training = training_of(model, data, check=False)
    return training.by_row(row_values(model, training, type), "residual")


def linear_predictor(model: FitResult, training: Training) -> Floats:
    """η in each training row that counts."""
    return row_values(model, training, "link")


def row_values(model: FitResult, training: Training, kind: str) -> Floats:
    """The "link", "fitted" or a residual in each row that counts, if the rows are unchanged."""
    training.in_memory("a value for each row")
    values, deviance = _core.row_values(training.rows, model.estimates.coefficients, kind)
    check_unchanged(model, training, deviance)
    return training.used(values)
