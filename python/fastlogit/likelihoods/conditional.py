"""The likelihood of which rows are the cases, given how many each matched set has."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ..design.frame import ModelFrame
from ..util.errors import DataError, UnsupportedError
from ..util.typing import Floats
from .grouped import OwnRows, prior_weights, restricted


class ConditionalRows(OwnRows):
    """The sets that have both outcomes.

    Weights that are equal within each set weigh whole sets. Others repeat rows within their set.
    """

    def __init__(self, frame: ModelFrame, threads: int | None = None) -> None:
        (sets,) = frame.groupings
        self.codes, self.threads = sets.codes, threads
        self.set_weights, counts = _weights_of(frame)
        rows = frame.design, frame.y, counts, frame.offset
        self._rows = rows, (sets.codes, sets.count), self.set_weights
        self.core = _core.Conditional(self._rows, threads)
        self.informative = self.core.informative()
        self.given = self.frame = frame
        if not self.informative.all():
            self.frame = restricted(frame, self.informative.take(sets.codes, mode="clip"))

    def _maximise(self, steering: "_core._Steering", threads: int | None) -> _core.GroupedFit:
        return self.core.fit(self._rows, steering, threads)

    def baseline(self) -> tuple[float, float, int, float]:
        """The deviance with every coefficient 0, the greatest log likelihood, and the rows."""
        return self._baseline

    @cached_property
    def _baseline(self) -> tuple[float, float, int, float]:
        weights = self.frame.weights
        rows = len(self.codes) if weights is None else int(np.count_nonzero(weights))
        total = rows if weights is None else weights.sum()
        return self.core.null_deviance(self.threads), 0.0, rows, float(total)

    def expected(self, fit: _core.GroupedFit) -> Floats:
        """Each row's probability of being a case, given its set's number of cases."""
        probabilities = fit.by_set_and_row(self.codes)[1]
        # A separated row is certain.
        return np.where(np.isnan(probabilities), self.frame.y, probabilities)

    def scores(
        self, fit: _core.GroupedFit, clusters: NDArray[np.uint32] | None, count: int
    ) -> Floats:
        """Each cluster's score, or each set's."""
        scores = fit.by_set_and_row(self.codes)[0]
        if self.set_weights is not None:
            is_counted = clusters is None and self.frame.weight_type == "frequency"
            scores *= (np.sqrt(self.set_weights) if is_counted else self.set_weights)[:, None]
        if clusters is None:
            return scores[self.informative]
        used = self.frame.used
        of_set = np.full(len(scores), count, np.uint32)
        of_set[self.codes[used]] = clusters[used]
        if (of_set[self.codes[used]] != clusters[used]).any():
            raise UnsupportedError(
                "these clusters split a matched set, whose rows have one likelihood between them. "
                "Cluster by the sets, or by something that holds whole sets."
            )
        sums = np.zeros((count + 1, scores.shape[1]))
        np.add.at(sums, np.minimum(of_set, count), scores)
        return sums[:count]


def _weights_of(frame: ModelFrame) -> tuple[Floats | None, Floats | None]:
    """Each set's weight and each row's number of trials, where those are not 1."""
    if (counts := frame.weights) is None:
        return None, None
    (sets,), is_used, set_weights = frame.groupings, counts > 0, None
    if (prior := prior_weights(frame)) is not None:
        codes, own, y = sets.codes[is_used], prior[is_used], frame.y[is_used]
        set_weights = np.zeros(sets.count)
        set_weights[codes] = own
        has_both = np.all([np.bincount(codes, share, sets.count) for share in (y, 1 - y)], axis=0)
        if np.isclose(set_weights[codes], own, 1e-12, 0.0)[has_both[codes]].all():
            counts = np.where(is_used, 1.0 if frame.trials is None else frame.trials, 0.0)
        elif frame.weight_type == "frequency":
            set_weights = None
        else:
            raise DataError(
                "sampling weights must be equal within each set, because a set has one likelihood. "
                "Give every row its set's weight."
            )
    if frame.trials is not None:
        parts = np.stack([counts, counts * frame.y])[:, is_used]
        if not np.allclose(parts, parts.round(), 1e-9, 1e-6):
            raise DataError("the conditional likelihood needs whole numbers of cases and controls.")
    return None if set_weights is None or (set_weights == 1).all() else set_weights, counts.round()
