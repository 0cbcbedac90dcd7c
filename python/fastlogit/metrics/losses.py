"""Proper scoring rules: how far probabilities are from what happened."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from ..data.table import Mask
from ..util.typing import Floats, Label
from .inputs import Sample, frequencies, read_scores, total

# Temporaries of this many rows stay in cache.
_CHUNK_ROWS = 1 << 15


def log_loss(
    actual: ArrayLike,
    probability: ArrayLike,
    positive: Label | None = None,
    *,
    weights: ArrayLike | None = None,
) -> float:
    """Compute the log loss: the mean of minus the log of the probability of what happened.

    Nothing is clipped, so a probability of 0 or 1 that is wrong makes it infinite.

    Args:
        actual: Each row's class.
        probability: Each row's probability of `positive`.
        positive: By default 1, True or the second level.
        weights: A weight for each row.

    Returns:
        The loss. Less is better.

    Examples:
        >>> round(fl.log_loss([0, 1, 0, 1], [0.1, 0.4, 0.5, 0.8]), 4)
        0.4845
    """
    sample = read_scores(
        actual, probability, positive, weights, frequencies(weights), "probability"
    )
    return mean_loss(sample, log_loss_terms)


def brier_score(
    actual: ArrayLike,
    probability: ArrayLike,
    positive: Label | None = None,
    *,
    weights: ArrayLike | None = None,
) -> float:
    """Compute the Brier score: the mean squared gap between probability and outcome.

    Args:
        actual: Each row's class.
        probability: Each row's probability of `positive`.
        positive: By default 1, True or the second level.
        weights: A weight for each row.

    Returns:
        The score, from 0 to 1. Less is better.

    Examples:
        >>> round(fl.brier_score([0, 1, 0, 1], [0.1, 0.4, 0.5, 0.8]), 3)
        0.165
    """
    sample = read_scores(
        actual, probability, positive, weights, frequencies(weights), "probability"
    )
    return mean_loss(sample, squared_error)


def log_loss_terms(events: Mask, probabilities: Floats) -> Floats:
    """Each row's log loss."""
    with np.errstate(divide="ignore"):
        losses: Floats = -np.log(np.abs(probabilities - ~events))
    return losses


def squared_error(events: Mask, probabilities: Floats) -> Floats:
    """Each row's Brier score."""
    return np.square(probabilities - events)


def mean_loss(sample: Sample, loss: Callable[[Mask, Floats], Floats]) -> float:
    """The weighted mean of a loss."""
    events, scores, weights = sample.events, sample.scores, sample.weights
    chunks = (slice(start, start + _CHUNK_ROWS) for start in range(0, len(events), _CHUNK_ROWS))
    summed = sum(
        total(loss(events[rows], scores[rows]), None if weights is None else weights[rows])
        for rows in chunks
    )
    return summed / sample.weight
