"""Which effects the data determine, where coefficients are aliased or diverge."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _core
from ..columns import Mask
from ..estimates import Floats
from ..training import training_of

if TYPE_CHECKING:
    from ..model import Model


def is_aliased(model: Model, columns: Any, gradients: Floats) -> Mask:
    """For each effect of the terms in `columns`, whether their aliasing leaves it open."""
    own = np.intersect1d(model.estimates.aliased, columns).astype(int)
    if not len(own):
        return np.zeros(len(gradients), bool)
    if (null := _null_direction(model, own)) is None:
        return np.ones(len(gradients), bool)
    # An effect that is 0 for want of a coefficient has a gradient only in the aliased columns.
    return np.asarray(np.abs(gradients @ null) > 1e-6 * (np.abs(gradients) @ np.abs(null)))


def is_unsettled(model: Model, values: Floats, gradients: Floats) -> Mask:
    """For each effect, whether it still changes as diverging coefficients go on growing."""
    if model.estimates.direction is None:
        return np.zeros(len(values), bool)
    return np.asarray(np.abs(gradients @ model.estimates.direction) > 1e-3 * np.abs(values) + 1e-9)


def diverging_among(model: Model, columns: Any) -> dict[int, int]:
    """Those of `columns` that have no finite estimate, with their signs."""
    among = set(np.ravel(columns).tolist()) if model.estimates.diverging else set()
    return {column: sign for column, sign in model.estimates.diverging if column in among}


def _null_direction(model: Model, aliased: Any) -> Floats | None:
    """A generic change of these coefficients, and of others, that alters no training row's η."""
    if model.training is None or model.training.prepared is None or model.training.fit is None:
        return None
    training = training_of(model)
    prepared, root = training.in_memory("effects"), model.training.fit.covariance_root()
    weights = np.ones(len(prepared.y)) if prepared.weights is None else prepared.weights
    eta = training.rows.linear_predictor(model.estimates.coefficients)
    information = weights * _core.link_term(model.link, "information", np.nan_to_num(eta))
    null = np.zeros(len(root))
    null[aliased] = np.random.default_rng(0).uniform(1, 2, len(aliased))
    # Regress them on the other columns. The fit's covariance is close enough to refine with.
    for _ in range(4):
        left = _core.design_product(prepared.design, weights, null, training.threads)
        pulled = np.where(weights > 0, information * left, 0.0)
        null -= root @ (root.T @ _core.column_sums(prepared.design, pulled, training.threads))
    null[np.abs(null) < 1e-8 * np.linalg.norm(root, axis=1)] = 0
    return null
