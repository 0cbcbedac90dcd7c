"""The ROC curve, its area, and the thresholds that it offers."""

import math
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from ..text import numbers as text
from ..text.printed import Printed
from ..util import normal
from ..util.checks import check_number, check_share
from ..util.errors import DataError
from ..util.typing import Floats, Label, WeightType
from .accuracy import ratio
from .confusion import ConfusionCells, ConfusionMatrix
from .inputs import Classes, Sample, array_in, check_aligned, frequencies, read_scores, total

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, eq=False)
class Roc(Printed):
    """A ROC curve: the true and false positives at each threshold.

    A row is called positive if ``score >= threshold``.

    The first point, at infinity, calls no row positive. Then comes each distinct score, falling.
    """

    thresholds: Floats
    tp: Floats
    """The positives at or above each threshold."""
    fp: Floats
    """The negatives at or above each threshold."""
    classes: Classes
    squares: tuple[Floats, Floats] | None = None
    """Under sampling weights, `tp` and `fp` with the weights squared."""

    @classmethod
    def of(cls, sample: Sample) -> "Roc":
        """The curve of rows that have been read and checked."""
        sample.require_both_classes()
        events, scores, weights = sample.events.view(np.uint8), sample.scores, sample.weights
        thresholds, tp, fp = _core.roc_curve(events, scores, weights)
        if sample.squares is None:
            return cls(thresholds, tp, fp, sample.classes)
        _, tp_squares, fp_squares = _core.roc_curve(events, scores, sample.squares)
        return cls(thresholds, tp, fp, sample.classes, (tp_squares, fp_squares))

    @cached_property
    def tpr(self) -> Floats:
        """The sensitivity at each threshold."""
        return self.tp / float(self.tp[-1])

    @cached_property
    def fpr(self) -> Floats:
        """One minus the specificity at each threshold."""
        return self.fp / float(self.fp[-1])

    @cached_property
    def auc(self) -> float:
        """The chance that a positive scores above a negative, ties counting half."""
        steps = np.diff(self.fp)
        twice = total(self.tp[1:], steps) + total(self.tp[:-1], steps)
        return min(twice / 2 / float(self.tp[-1] * self.fp[-1]), 1.0)

    @property
    def gini(self) -> float:
        """The Gini coefficient, or Somers' D: ``2 * auc - 1``."""
        return 2 * self.auc - 1

    @property
    def ks(self) -> float:
        """The Kolmogorov-Smirnov statistic: the widest gap between the classes' distributions."""
        gaps = self.tpr - self.fpr
        return float(max(gaps.max(), -gaps.min()))

    @cached_property
    def se(self) -> float:
        """DeLong's standard error of the area. NaN where a class has one row."""
        squares = self.squares or (self.tp, self.fp)
        return math.sqrt(
            sum(
                variance_of_mean(placements - self.auc, np.diff(summed), float(own[-1]))
                for placements, summed, own in zip(
                    placements_of(self), squares, (self.tp, self.fp), strict=True
                )
            )
        )

    def ci(self, level: float = 0.95) -> tuple[float, float]:
        """Compute DeLong's interval for the area.

        Args:
            level: The confidence level.

        Returns:
            The lower and the upper limit, cut off at 0 and 1.

        Examples:
            >>> np.round(fl.roc([0, 1, 0, 1], [0.1, 0.4, 0.5, 0.8]).ci(), 3)
            array([0.057, 1.   ])
        """
        low, high = np.clip(normal.interval(self.auc, self.se, level), 0, 1).tolist()
        return low, high

    def best_threshold(
        self,
        *,
        cost: float | None = None,
        sensitivity: float | None = None,
        specificity: float | None = None,
    ) -> float:
        """Choose a threshold: by default Youden's, with the largest sensitivity plus specificity.

        Args:
            cost: What a false negative costs if a false positive costs 1. The total is then least.
            sensitivity: The least sensitivity to accept. The specificity is then at its best.
            specificity: The reverse.

        Returns:
            The highest of the best thresholds. Infinity means that no row is called positive.

        Examples:
            >>> fl.roc([0, 1, 0, 1], [0.1, 0.4, 0.5, 0.8]).best_threshold(cost=10)
            0.4
        """
        if sum(rule is not None for rule in (cost, sensitivity, specificity)) > 1:
            raise DataError("Give only one of cost, sensitivity and specificity.")
        tp, fp = self.tp, self.fp
        if sensitivity is not None:
            check_share("sensitivity", sensitivity, ends=True)
            best = np.searchsorted(self.tpr, sensitivity)
        elif specificity is not None:
            check_share("specificity", specificity, ends=True)
            allowed = np.count_nonzero((fp[-1] - fp) / fp[-1] >= specificity)
            best = np.searchsorted(tp, tp[allowed - 1])
        elif cost is not None:
            check_number("cost", cost, "above 0", lambda value: value > 0)
            best = np.argmax(cost * tp - fp)
        else:
            best = np.argmax(tp * fp[-1] - fp * tp[-1])
        return float(self.thresholds[best])

    def confusion_matrix(self, threshold: float) -> ConfusionMatrix:
        """Tabulate the classes that a threshold gives.

        Args:
            threshold: A row is called positive if its score is at least this.

        Returns:
            The confusion matrix.

        Examples:
            >>> fl.roc([0, 1, 0, 1], [0.1, 0.4, 0.5, 0.8]).confusion_matrix(0.4).accuracy
            0.75
        """
        if not isinstance(threshold, Real) or math.isnan(threshold):
            raise DataError(f"threshold must be a number, not {threshold!r}.")
        point = np.count_nonzero(self.thresholds[1:] >= threshold)

        def cells(tp: Floats, fp: Floats) -> ConfusionCells:
            return ConfusionCells(
                *map(float, (fp[-1] - fp[point], fp[point], tp[-1] - tp[point], tp[point]))
            )

        squares = cells(*self.squares) if self.squares else None
        return ConfusionMatrix(*cells(self.tp, self.fp), self.classes, squares=squares)

    def plot(self, *, ax: "Axes | None" = None, label: str | None = None) -> "Axes":
        """Draw the curve, with its area in the legend.

        Args:
            ax: The matplotlib Axes to draw on. By default those of a new figure.
            label: The curve's name in the legend.

        Returns:
            The Axes.

        Examples:
            >>> fl.roc([0, 1, 0, 1], [0.1, 0.4, 0.5, 0.8]).plot().get_ylabel()
            'Sensitivity'
        """
        from .. import plots

        return plots.roc(self if label is None else {label: self}, ax=ax)

    def __repr__(self) -> str:
        return (
            f"ROC curve of {text.count(self.tp[-1])} positives ({self.classes.positive}) "
            f"and {text.count(self.fp[-1])} negatives ({self.classes.negative})\n"
            f"AUC {text.figure(self.auc)}, 95% CI {text.interval(self.ci())}; "
            f"Gini {text.figure(self.gini)}; KS {text.figure(self.ks)}"
        )


def placements_of(curve: Roc) -> tuple[Floats, Floats]:
    """DeLong's placement values: the share of the other class that a row at each score outranks.

    The first array is for positive rows, and the second for negative ones.
    """
    return 1 - (curve.fpr[1:] + curve.fpr[:-1]) / 2, (curve.tpr[1:] + curve.tpr[:-1]) / 2


def variance_of_mean(deviations: Floats, squares: Floats | None, weight: float) -> float:
    """The variance of a weighted mean. A frequency weight is its own entry in `squares`."""
    summed = len(deviations) if squares is None else float(squares.sum())
    return ratio(total(deviations**2, squares), max(weight**2 - summed, 0))


def roc(
    actual: ArrayLike,
    score: ArrayLike,
    positive: Label | None = None,
    *,
    weights: ArrayLike | None = None,
    weight_type: WeightType | None = None,
) -> Roc:
    """Compute the ROC curve.

    Args:
        actual: Each row's class.
        score: A number for each row. A higher one always means `positive`.
        positive: By default 1, True or the second level.
        weights: A weight for each row.
        weight_type: "frequency" or "sampling". By default whole weights count rows, and fractional
            ones are sampling weights. The kind matters only to intervals and tests.

    Returns:
        The curve, with its area, the area's interval and a choice of thresholds.

    Examples:
        >>> curve = fl.roc([0, 1, 0, 1], [0.1, 0.4, 0.5, 0.8])
        >>> curve.auc, curve.tpr
        (0.75, array([0. , 0.5, 0.5, 1. , 1. ]))
    """
    return Roc.of(read_scores(actual, score, positive, weights, weight_type))


def auc(
    actual: ArrayLike,
    score: ArrayLike,
    positive: Label | None = None,
    *,
    weights: ArrayLike | None = None,
) -> float:
    """Compute the area under the ROC curve.

    Args:
        actual: Each row's class.
        score: A number for each row. A higher one always means `positive`.
        positive: By default 1, True or the second level.
        weights: A weight for each row.

    Returns:
        The chance that a positive row scores above a negative one. Ties count half.

    Examples:
        >>> fl.auc([0, 1, 0, 1], [0.1, 0.4, 0.5, 0.8])
        0.75
    """
    if positive is None and weights is None:
        # On a few rows, the general checks would take longer than the ranking.
        labels, scores = array_in(actual), array_in(score)
        flags = (
            labels.view(np.uint8) if type(labels) is np.ndarray and labels.dtype == bool else labels
        )
        if (area := _core.plain_roc_area(flags, scores)) is not None:
            if labels is not actual:
                check_aligned(actual=actual, score=score)
            return area
    sample = read_scores(actual, score, positive, weights, frequencies(weights))
    sample.require_both_classes()
    return _core.roc_area(sample.events.view(np.uint8), sample.scores, sample.weights)
