"""DeLong's test between two scores of the same rows."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from ..text import numbers as text
from ..text.printed import Printed
from ..util import normal
from ..util.typing import Floats, Label, WeightType
from .inputs import Sample, check_aligned, read_scores
from .roc import Roc, placements_of, variance_of_mean


@dataclass(frozen=True, repr=False)
class DeLongTest(Printed):
    """The two-sided test that two areas under the ROC curve are equal."""

    aucs: tuple[float, float]
    se: float
    """The standard error of the difference."""

    @property
    def difference(self) -> float:
        """The first area less the second."""
        return self.aucs[0] - self.aucs[1]

    @property
    def statistic(self) -> float:
        """The difference in standard errors."""
        if self.se == 0:
            return math.copysign(math.inf, self.difference) if self.difference else 0.0
        return self.difference / self.se

    @property
    def p_value(self) -> float:
        """The two-sided p-value."""
        return normal.p_value(self.statistic)

    def ci(self, level: float = 0.95) -> tuple[float, float]:
        """Compute the interval for the difference.

        Args:
            level: The confidence level.

        Returns:
            The lower and the upper limit.

        Examples:
            >>> np.round(fl.delong_test([0, 1, 0, 1], [0.1, 0.4, 0.5, 0.8], [1, 2, 4, 3]).ci(), 2)
            array([-0.44,  0.94])
        """
        return normal.interval(self.difference, self.se, level)

    def __repr__(self) -> str:
        rows = [
            ("AUC", " and ".join(map(text.figure, self.aucs))),
            ("Difference", text.figure(self.difference)),
            ("95% CI", text.interval(self.ci())),
            ("Z", text.figure(self.statistic)),
            ("P-Value", text.p_value(self.p_value)),
        ]
        return "\n".join(["DeLong's test for two paired ROC curves", "", *text.aligned(rows)])


def delong_test(
    actual: ArrayLike,
    first: ArrayLike,
    second: ArrayLike,
    positive: Label | None = None,
    *,
    weights: ArrayLike | None = None,
    weight_type: WeightType | None = None,
) -> DeLongTest:
    """Test whether two scores of the same rows have the same area under the ROC curve.

    Args:
        actual: Each row's class.
        first: A number for each row. A higher one always means `positive`.
        second: Another.
        positive: By default 1, True or the second level.
        weights: A weight for each row.
        weight_type: "frequency" or "sampling". By default whole weights count rows, and fractional
            ones are sampling weights. The kind matters only to intervals and tests.

    Returns:
        The two areas, their difference and its two-sided test.

    Examples:
        >>> fl.delong_test([0, 1, 0, 1], [0.1, 0.4, 0.5, 0.8], [1, 2, 4, 3]).aucs
        (0.75, 0.5)
    """
    one = read_scores(actual, first, positive, weights, weight_type, "first")
    two = read_scores(actual, second, positive, weights, weight_type, "second")
    check_aligned(first=first, second=second)
    (first_auc, gaps), (second_auc, placements) = _placements(one), _placements(two)
    gaps -= placements
    gaps -= first_auc - second_auc
    variance = 0.0
    for rows in map(np.flatnonzero, (one.events, ~one.events)):
        if one.weights is None:
            variance += variance_of_mean(gaps[rows], None, len(rows))
        else:
            squares = one.weights if one.squares is None else one.squares
            variance += variance_of_mean(gaps[rows], squares[rows], float(one.weights[rows].sum()))
    return DeLongTest((first_auc, second_auc), math.sqrt(variance))


def _placements(sample: Sample) -> tuple[float, Floats]:
    """The area, and for each row the share of its pairs that are in order."""
    curve = Roc.of(sample._replace(squares=None))
    points = _core.roc_points(sample.events.view(np.uint8), sample.scores).view(np.intp)
    return curve.auc, np.column_stack(placements_of(curve)).take(2 * points - 1 - sample.events)
