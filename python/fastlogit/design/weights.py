"""Telling frequency weights from sampling weights, where the user has not said."""

from typing import NamedTuple

import numpy as np

from ..data.selection import are_sampled
from ..util.errors import DataError
from ..util.typing import Floats

# Whole weights could be a survey's if they pass all three of these. The counts of a frequency
# table are fewer, or smaller, or repeat more.
_MOST_ROWS, _MOST_DISTINCT, _LARGE_MEDIAN = 100, 20, 20


class WeightSummary(NamedTuple):
    """As much of some rows' weights as decides their kind. Those of chunks can be merged."""

    are_whole: bool = True
    rows: int = 0
    distinct: frozenset[float] = frozenset()
    """A few of the values: enough to show whether there are many."""
    large_rows: int = 0
    largest_small: float = 0.0
    smallest_large: float = np.inf

    @classmethod
    def of(cls, weights: Floats) -> "WeightSummary":
        """The summary of these weights."""
        if are_sampled(weights):
            return cls(are_whole=False)
        is_large = weights >= _LARGE_MEDIAN
        small = np.flatnonzero(np.bincount(weights[~is_large].astype(np.intp)))
        large = np.unique(weights[is_large])
        distinct = frozenset([*small.tolist(), *large[: _MOST_DISTINCT + 1].tolist()])
        ends = float(small.max(initial=0)), float(large.min(initial=np.inf))
        return cls(True, len(weights), distinct, int(np.count_nonzero(is_large)), *ends)

    def merge(self, other: "WeightSummary") -> "WeightSummary":
        """The summary of both sets of rows."""
        return WeightSummary(
            self.are_whole and other.are_whole,
            self.rows + other.rows,
            frozenset(sorted(self.distinct | other.distinct)[: _MOST_DISTINCT + 1]),
            self.large_rows + other.large_rows,
            max(self.largest_small, other.largest_small),
            min(self.smallest_large, other.smallest_large),
        )

    def kind(self, is_grouped: bool) -> str:
        """Fractions are sampling weights and whole numbers are frequencies, unless in doubt."""
        if not self.are_whole:
            return "sampling"
        is_varied = self.rows > _MOST_ROWS and len(self.distinct) > _MOST_DISTINCT
        if is_varied and self._has_large_median and not is_grouped:
            raise DataError(
                "the weights are whole numbers, but large and varied enough to be a survey's. "
                'Pass weight_type="sampling" if each row is one respondent who stands for many, or '
                'weight_type="frequency" if each row was observed that many times.'
            )
        return "frequency"

    @property
    def _has_large_median(self) -> bool:
        if 2 * self.large_rows == self.rows:
            return self.largest_small + self.smallest_large >= 2 * _LARGE_MEDIAN
        return 2 * self.large_rows > self.rows
