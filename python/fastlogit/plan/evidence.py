"""Weights of evidence and information value, from each bin's count of non-events and events."""

import numpy as np
from numpy.typing import ArrayLike

from ..util.typing import Floats

_ADDED_ROWS = 10


def weights_of_evidence(counts: ArrayLike) -> Floats:
    """For each bin, the log of its share of the events over its share of the non-events.

    A bin that lacks a class would have an infinite weight, so it is given a few more rows at the
    overall event rate. That also keeps a bin of one or two rows from being the most extreme.
    """
    counts = np.asarray(counts, float)
    totals = counts.sum(axis=0)
    added = _ADDED_ROWS * (counts == 0).any(axis=1, keepdims=True)
    shares = (counts + added * totals / totals.sum()) / totals
    weights: Floats = np.log(shares[:, 1] / shares[:, 0])
    return weights


def information_values(counts: ArrayLike) -> Floats:
    """Each bin's part of the information value."""
    others, events = (np.asarray(counts, float) / np.sum(counts, axis=0)).T
    parts: Floats = (events - others) * weights_of_evidence(counts)
    return parts
