"""Proper scoring rules: how far probabilities are from what happened."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..data.table import Mask
from ..util.typing import Floats
from .inputs import Sample, frequencies, read_scores, total

# Temporaries of this many rows stay in cache.
_CHUNK_ROWS = 1 << 15


def log_loss(actual: Any, probability: Any, positive: Any = None, *, weights: Any = None) -> float:
    """The mean of minus the log of the probability given to what happened.

    `probability` is that of `positive`. Nothing is clipped: being certain and wrong is infinite.
    """
    sample = read_scores(
        actual, probability, positive, weights, frequencies(weights), "probability"
    )
    return mean_loss(sample, surprise)


def brier_score(
    actual: Any, probability: Any, positive: Any = None, *, weights: Any = None
) -> float:
    """The mean squared gap between the probability of `positive` and the outcome, 0 or 1."""
    sample = read_scores(
        actual, probability, positive, weights, frequencies(weights), "probability"
    )
    return mean_loss(sample, squared_error)


def surprise(events: Mask, probabilities: Floats) -> Floats:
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
