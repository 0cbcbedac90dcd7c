"""The covariance of an ordinal model, in memory that is linear in the number of thresholds."""

from typing import NamedTuple

import numpy as np

from ..util.typing import Floats


class ThresholdRoot(NamedTuple):
    """A covariance root [P Q], of which only P is stored in full.

    Given the slopes, each threshold depends on the others only through the next. So Q is 0 in the
    slopes' rows, and its row for threshold k is `scales[k]` times the k-th unit vector, plus
    `carries[k]` times its row for threshold k + 1.
    """

    through_slopes: Floats
    """P, with a row for each coefficient and a column for each slope."""
    scales: Floats
    carries: Floats

    def variances(self) -> Floats:
        """The diagonal of the covariance."""
        variances: Floats = np.vecdot(self.through_slopes, self.through_slopes)
        own, later = [], 0.0
        for scale, carry in zip(
            self.scales[::-1].tolist(), self.carries[::-1].tolist(), strict=True
        ):
            own.append(later := scale * scale + carry * carry * later)
        variances[-len(own) :] += own[::-1]
        return variances

    def dense(self) -> Floats:
        """The whole root."""
        (size, slopes), count = self.through_slopes.shape, len(self.scales)
        root = np.zeros((size, slopes + count))
        root[:, :slopes] = self.through_slopes
        own = root[-count:, slopes:]
        np.fill_diagonal(own, self.scales)
        for k in reversed(range(count - 1)):
            own[k, k + 1 :] = self.carries[k] * own[k + 1, k + 1 :]
        return root
