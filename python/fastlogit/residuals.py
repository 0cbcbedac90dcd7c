"""A model's fitted values and residuals."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ._core import link_term
from .errors import check_choice
from .estimates import Floats
from .training import Training, training_of

if TYPE_CHECKING:
    from .model import Model


def linear_predictor(model: Model, training: Training) -> Floats:
    """η in each training row that counts."""
    training.in_memory("a value for each row")
    return training.used(training.rows.linear_predictor(model.estimates.coefficients))


def fitted(model: Model) -> Any:
    """The event's probability in each training row that was used."""
    training = training_of(model)
    eta = linear_predictor(model, training)
    return training.by_row(link_term(model.link, "probability", eta), "fitted")


def residuals(model: Model, type: str = "deviance", *, data: Any = None) -> Any:
    """The "deviance", "pearson", "response" or "working" residuals of the rows that were used."""
    check_choice("type", type, ("deviance", "pearson", "response", "working"))
    training = training_of(model, data)
    return training.by_row(residual_values(model, training, type), "residual")


def residual_values(model: Model, training: Training, type: str) -> Floats:
    """`residuals`, as an array."""
    prepared, eta = training.in_memory("a residual"), linear_predictor(model, training)
    y = training.used(prepared.y)
    weights = 1.0 if prepared.weights is None else training.used(prepared.weights)

    def term(name: str) -> Floats:
        return link_term(model.link, name, eta)

    if type == "deviance":
        loss = term("event_loss") * y + term("other_loss") * (1 - y)
        if prepared.response.grouped:
            mixed = (y > 0) & (y < 1)
            share = y[mixed]
            loss[mixed] += share * np.log(share) + (1 - share) * np.log1p(-share)
        signs = y - (term("probability") if prepared.response.grouped else 0.5)
        sizes: Floats = np.sqrt(2 * weights * loss.clip(min=0))
        return np.copysign(sizes, signs, out=sizes)
    probability, complement = term("probability"), term("complement")
    difference = y * complement - (1 - y) * probability
    if type == "response":
        return difference
    unit = term("density") if type == "working" else np.sqrt(probability * complement / weights)
    # Where the probability has reached the row's own class, both are 0.
    limit = np.zeros(len(y)) if type == "pearson" else (2 * y - 1) * (model.link == "logit")
    with np.errstate(divide="ignore"):
        scaled: Floats = np.divide(
            difference, unit, out=limit, where=(difference != 0) | (unit != 0)
        )
    return scaled
