"""An evaluation of more rows than can be kept, from sums in narrow bins of probability.

A bin is a run of neighbouring floats, and the threshold is always at the edge of one. So the
confusion matrix and the log loss are exact, and the curves treat only near neighbours as ties.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..data.selection import are_sampled
from ..families.response import Response
from ..formula.statistics import runs_of
from ..util.typing import Floats
from .evaluation import Evaluation, evaluation_of
from .outcomes import EvaluationChunk, product

MOST_BINS = 1 << 17


class Bins(NamedTuple):
    threshold: float
    shift: int
    """A bin's key is its floats' distance from the threshold, without this many low bits."""
    keys: NDArray[np.int64]
    sums: Floats
    """By bin: weight times probability, the weights of events and of others, and their squares."""
    outline: EvaluationChunk
    """One row for each chunk, with its totals and its kind of weights."""

    @classmethod
    def of(cls, part: EvaluationChunk, threshold: float) -> Bins:
        """From a chunk's rows."""
        weights = product(part.counts, part.weights)
        weights = np.ones(len(part.actual)) if weights is None else weights
        classes = np.stack([part.actual, ~part.actual]) * weights
        sums = [part.probabilities * weights, *classes]
        outline = part._replace(actual=np.ones(1, bool), probabilities=np.ones(1))
        if part.counts is not None:
            outline = outline._replace(counts=part.counts.sum(keepdims=True))
        if part.weights is not None:
            sums.extend(classes * part.weights)
            example = 0.5 if are_sampled(part.weights, None) else 1.0
            outline = outline._replace(weights=np.array([example]))
        keys = part.probabilities.view(np.int64) - _bits(threshold)
        return cls(threshold, 0, keys, np.array(sums), outline)._merged()

    @classmethod
    def join(cls, parts: Sequence[Bins]) -> Bins:
        """The bins of all these chunks."""
        shift = max(part.shift for part in parts)
        keys = np.concatenate([part.keys >> (shift - part.shift) for part in parts])
        sums = np.hstack([part.sums for part in parts])
        outline = EvaluationChunk.join([part.outline for part in parts])
        return cls(parts[0].threshold, shift, keys, sums, outline)._merged()

    def _merged(self) -> Bins:
        order = np.argsort(self.keys)
        extra, starts = runs_of(self.keys[order], MOST_BINS)
        sums = np.add.reduceat(self.sums[:, order], starts, axis=1)
        keys = self.keys[order[starts]] >> extra
        return self._replace(shift=self.shift + extra, keys=keys, sums=sums)

    def evaluation(self, response: Response, weight_type: str | None) -> Evaluation:
        """With each bin as two weighted rows, at the mean of its probabilities."""
        outlined = evaluation_of(self.outline, response, self.threshold, weight_type)
        assert isinstance(outlined, Evaluation)
        totals, weights, squares = self.sums[0], self.sums[1:3], self.sums[3:]
        lowest = (self.keys << self.shift) + _bits(self.threshold)
        edges = np.array([lowest, lowest + (1 << self.shift) - 1]).clip(min=0).view(np.float64)
        means = np.clip(totals / weights.sum(axis=0), *edges).clip(max=1)
        is_other, bins = np.nonzero(weights)
        sample = outlined.sample._replace(
            events=is_other == 0,
            scores=means[bins],
            weights=weights[is_other, bins],
            squares=None if outlined.sample.squares is None else squares[is_other, bins],
        )
        binned = f", in {len(means):,} bins of probability" * (self.shift > 0)
        loss, description = self.outline.loss / sample.weight, outlined.description + binned
        return replace(outlined, sample=sample, log_loss=loss, description=description)


def _bits(probability: float) -> int:
    return int(np.float64(probability + 0.0).view(np.int64))
