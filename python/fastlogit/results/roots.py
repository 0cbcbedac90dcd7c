"""Covariance roots whose memory is linear in the number of levels or of thresholds."""

from typing import NamedTuple

import numpy as np

from ..util.typing import Floats


class LevelRoot(NamedTuple):
    """A covariance root [P Q] of a model with a large factor, of which only P is stored in full.

    Given the other coefficients, the levels' are independent. So Q has a column for each level,
    whose one entry is `scales[k]` in the row `positions[k]`.
    """

    shared: Floats
    """P, with a row for each coefficient and a column for each that is not such a level."""
    positions: list[int]
    scales: Floats

    def variances(self) -> Floats:
        """The diagonal of the covariance."""
        variances: Floats = np.vecdot(self.shared, self.shared)
        variances[self.positions] += self.scales**2
        return variances

    def dense(self) -> Floats:
        """The whole root."""
        (size, first), count = self.shared.shape, len(self.scales)
        root = np.zeros((size, first + count))
        root[:, :first] = self.shared
        root[self.positions, first + np.arange(count)] = self.scales
        return root


class ThresholdRoot(NamedTuple):
    """An ordinal model's covariance root [P Q], of which only P is stored in full.

    Given the slopes, each threshold depends on the others only through the next. So Q is 0 in the
    slopes' rows, and its row for threshold k is `scales[k]` times the k-th unit vector, plus
    `carries[k]` times its row for threshold k + 1.
    """

    shared: Floats
    """P, with a row for each coefficient and a column for each slope."""
    scales: Floats
    carries: Floats

    def variances(self) -> Floats:
        """The diagonal of the covariance."""
        variances: Floats = np.vecdot(self.shared, self.shared)
        own, later = [], 0.0
        for scale, carry in zip(
            self.scales[::-1].tolist(), self.carries[::-1].tolist(), strict=True
        ):
            own.append(later := scale * scale + carry * carry * later)
        variances[-len(own) :] += own[::-1]
        return variances

    def dense(self) -> Floats:
        """The whole root."""
        (size, slopes), count = self.shared.shape, len(self.scales)
        root = np.zeros((size, slopes + count))
        root[:, :slopes] = self.shared
        own = root[-count:, slopes:]
        np.fill_diagonal(own, self.scales)
        for k in reversed(range(count - 1)):
            own[k, k + 1 :] = self.carries[k] * own[k + 1, k + 1 :]
        return root


CompactRoot = LevelRoot | ThresholdRoot
