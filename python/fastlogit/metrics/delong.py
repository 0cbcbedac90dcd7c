"""DeLong's test between two scores of the same rows."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _core
from ..text import numbers as text
from ..util import normal
from ..util.typing import Floats
from .inputs import Sample, check_aligned, read_scores
from .roc import Roc, variance_of_mean


@dataclass(frozen=True, repr=False)
class DeLongTest:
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
        """The interval for the difference."""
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
    actual: Any,
    first: Any,
    second: Any,
    positive: Any = None,
    *,
    weights: Any = None,
    weight_type: str | None = None,
) -> DeLongTest:
    """Test whether two scores of the same rows have the same area under the ROC curve."""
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
    return curve.auc, np.column_stack(curve.placements()).take(2 * points - 1 - sample.events)
