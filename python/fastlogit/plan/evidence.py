"""Weights of evidence and information value, from each bin's count of non-events and events."""

import numpy as np
from numpy.typing import ArrayLike

from ..util.typing import Floats


def weights_of_evidence(counts: ArrayLike) -> Floats:
    """For each bin, the log of its share of the events over its share of the non-events.

    A bin that lacks a class would have an infinite weight, so it is given one more row, which is
    split between the classes as the whole is.
    """
    counts = np.asarray(counts, float)
    totals = counts.sum(axis=0)
    shares = (counts + (counts == 0).any(axis=1, keepdims=True) * totals / totals.sum()) / totals
    weights: Floats = np.log(shares[:, 1] / shares[:, 0])
    return weights


def information_values(counts: ArrayLike) -> Floats:
    """Each bin's part of the information value."""
    others, events = (np.asarray(counts, float) / np.sum(counts, axis=0)).T
    parts: Floats = (events - others) * weights_of_evidence(counts)
    return parts
