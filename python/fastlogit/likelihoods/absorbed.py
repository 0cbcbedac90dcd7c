"""The binomial likelihood with an effect for each level of some factors, maximised over those."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ..design.frame import ModelFrame
from ..design.rows import rows_of
from ..util.typing import Floats
from .grouped import OwnRows, restricted, root_frequencies


class AbsorbedRows(OwnRows):
    """The rows of the levels that have both outcomes. Positions are those of the slopes."""

    def __init__(self, frame: ModelFrame, link: str, threads: int | None = None) -> None:
        factors = [(grouping.codes, grouping.count) for grouping in frame.groupings]
        rows = frame.design, frame.y, frame.weights, frame.offset
        self.core = _core.Absorbed(rows, factors, link, threads)
        self.given, self.frame = frame, restricted(frame, self.core.kept())
        self.link, self.threads = link, threads

    def _maximise(self, steering: "_core._Steering", threads: int | None) -> _core.GroupedFit:
        return self.core.fit(steering, threads)

    def baseline(self) -> tuple[float, float, int, float]:
        """As a binomial model's of the same rows, whose null model has one intercept."""
        return self._baseline

    @cached_property
    def _baseline(self) -> tuple[float, float, int, float]:
        return rows_of(self.frame, self.link, self.threads).baseline()

    def given_effects(self, fit: _core.GroupedFit) -> _core.Rows:
        """The rows as a binomial model's, with the fitted effects added to the offset."""
        frame = self.frame
        weights = frame.row_weights
        slopes = np.append(0.0, fit.coefficients)
        own = _core.design_product(frame.design, weights, slopes, self.threads)
        offset = np.where(weights > 0, self.core.linear_predictor(fit) - own, 0.0)
        return rows_of(replace(frame, offset=offset), self.link, self.threads)

    def scores(
        self, fit: _core.GroupedFit, clusters: NDArray[np.uint32] | None, count: int
    ) -> Floats:
        """Each cluster's score, or each row's, with the effects projected out."""
        if clusters is not None:
            return self.core.scores(fit, (clusters, count))
        count = len(self.frame.y)
        scores = self.core.scores(fit, (np.arange(count, dtype=np.uint32), count))
        scores /= root_frequencies(self.frame)[:, None]
        return scores
