"""The HC2 and HC3 corrections of clustered errors, as R's ``sandwich::vcovCL`` defines them."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ..data.split import stable_order
from ..results.likelihood import Codes, Optimum
from ..results.residuals import linear_predictor
from ..results.result import FitResult
from ..results.training import Training, design_times
from ..util.errors import UnsupportedError
from ..util.typing import Floats
from .clusters import Partition
from .common import WHOLE_LEVERAGE, repeats_of, score_and_information, weights_of

# The corrections hold a number for each row and coefficient.
_MOST_NUMBERS = 1 << 28
_NUMBERS_AT_A_TIME = 1 << 20


def adjusted_meat(
    model: FitResult, training: Training, fit: Optimum, clusters: Partition, power: int
) -> Floats:
    """The meat of HC2 (`power` 1) or HC3 (2), along the axes of the fit's covariance root.

    A cluster's scores are multiplied by (I − ZZ'W)^(−power/2), where Z is its rows of the design
    times the covariance root. Written as I + Z f(Z'WZ) Z'W, that needs no matrix as large as the
    cluster.
    """
    frame, root = training.in_memory("clustered HC2 or HC3"), fit.covariance_root()
    weights, repeats, rank = weights_of(training), repeats_of(training), root.shape[1]
    if len(weights) * rank > _MOST_NUMBERS:
        raise UnsupportedError(
            f"clustered HC2 and HC3 are limited to {_MOST_NUMBERS:,} rows × coefficients. Use HC0 "
            "or HC1, which have no limit."
        )
    eta = linear_predictor(model, training)
    scores, information = score_and_information(model.link, eta, training.used(frame.y))
    # Separated rows have no leverage, and no part in the covariance.
    leverage = training.used(training.leverage(fit))
    repeats = repeats * (leverage > 0)
    weights = weights * (repeats > 0)
    scores, information = weights * scores, weights * information
    unit_scores = np.divide(scores, repeats, out=np.zeros(len(scores)), where=repeats > 0)
    whitened = np.ascontiguousarray(training.used(design_times(frame, root, training.threads)))

    meat = np.zeros((rank, rank))
    for rows in _equal_clusters(clusters.codes[clusters.codes < clusters.size], rank):
        z, own = whitened.take(rows, axis=0), information[rows]
        projected = _sum_rows(z, own * unit_scores[rows])
        correction = _correction(z, own, projected, power, float(leverage[rows].sum(axis=1).max()))
        sums = _sum_rows(z, scores[rows] + repeats[rows] * _times(z, correction))
        meat += sums.T @ sums
    return meat


def _correction(
    z: Floats, information: Floats, projected: Floats, power: int, bound: float
) -> Floats:
    """f(Z'WZ) times each cluster's `projected`, where f(h) is ((1 − h)^(−power/2) − 1) / h.

    No eigenvalue is above `bound`. Among many clusters that is small, and f's series is short.
    """
    if bound < 0.1:
        term = total = projected * (power / 2)
        for order in range(1, math.ceil(-12 / math.log10(max(bound, 1e-12)))):
            term = _sum_rows(z, information * _times(z, term)) * ((power / 2 + order) / (order + 1))
            total = total + term
        return total
    _, sizes, axes = np.linalg.svd(np.sqrt(information)[..., None] * z, full_matrices=False)
    if (leverages := sizes**2).max() > WHOLE_LEVERAGE:
        raise UnsupportedError(
            "one cluster alone decides a coefficient, as when the model has a term for the "
            "clusters, so HC2 and HC3 divide by zero. Use HC0 or HC1."
        )
    one_minus_h = 1 - leverages
    divisors = one_minus_h if power == 2 else one_minus_h + np.sqrt(one_minus_h)
    return _sum_rows(axes, _times(axes, projected) / divisors)


def _times(matrices: Floats, vectors: Floats) -> Floats:
    return (matrices @ vectors[..., None])[..., 0]


def _sum_rows(matrices: Floats, weights: Floats) -> Floats:
    return (weights[:, None] @ matrices)[:, 0]


def _equal_clusters(codes: Codes, width: int) -> Iterator[NDArray[np.intp]]:
    """The clusters in batches of one size: for each, a matrix of its clusters' rows."""
    order, sizes = stable_order(codes), np.bincount(codes)
    starts = np.cumsum(sizes) - sizes
    for size in np.unique(sizes):
        firsts, step = starts[sizes == size], max(1, _NUMBERS_AT_A_TIME // (size * width))
        for first in range(0, len(firsts), step):
            yield order[firsts[first : first + step, None] + np.arange(size)]
