"""What acting on the highest scores achieves: precision and recall, gains and lift."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ..text import numbers as text
from ..text.printed import Printed
from ..util.checks import check_count
from ..util.typing import Floats, Label
from .inputs import frequencies, read_scores, total
from .roc import Roc

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, eq=False)
class PrecisionRecall(Printed):
    """Precision and recall of ``score >= threshold``, at each distinct score, falling."""

    roc: Roc

    @property
    def thresholds(self) -> Floats:
        """The distinct scores, falling."""
        return self.roc.thresholds[1:]

    @property
    def recall(self) -> Floats:
        """The share of positives that are found."""
        return self.roc.tpr[1:]

    @cached_property
    def precision(self) -> Floats:
        """The share of predicted positives that are right."""
        return self.roc.tp[1:] / (self.roc.tp[1:] + self.roc.fp[1:])

    @property
    def prevalence(self) -> float:
        """The share of positives, which is the precision of a useless score."""
        return float(self.precision[-1])

    @property
    def average_precision(self) -> float:
        """The area under the curve, taken as steps: straight lines would flatter it."""
        return total(self.precision, np.diff(self.roc.tpr))

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw precision against recall.

        Args:
            ax: The matplotlib Axes to draw on. By default those of a new figure.

        Returns:
            The Axes.

        Examples:
            >>> fl.precision_recall([0, 1, 0, 1], [0.1, 0.4, 0.5, 0.8]).plot().get_ylabel()
            'Precision'
        """
        from .. import plots

        return plots.precision_recall(self, ax=ax)

    def __repr__(self) -> str:
        return (
            f"Precision and recall for {self.roc.classes.positive}: average precision "
            f"{text.figure(self.average_precision)}, prevalence {text.figure(self.prevalence)}"
        )


@dataclass(frozen=True, repr=False, eq=False)
class Gains(Printed):
    """The positives that are found by taking rows from the highest score down."""

    roc: Roc

    @cached_property
    def share(self) -> Floats:
        """The share of rows that are taken, from 0 and then at each distinct score."""
        taken = self.roc.tp + self.roc.fp
        return taken / float(taken[-1])

    @property
    def gain(self) -> Floats:
        """The share of positives that are found, for each `share`."""
        return self.roc.tpr

    def table(self, groups: int = 10) -> "pd.DataFrame":
        """Tabulate the gains and the lift in groups of equal size, from the highest scores down.

        Tied rows that straddle two groups are shared between them, so row order never matters.

        Args:
            groups: How many groups to make.

        Returns:
            A row for each group, with its rate and lift, and the cumulative gain and lift.

        Examples:
            >>> fl.gains([0, 1, 0, 1], [0.1, 0.4, 0.5, 0.8]).table(4)["gain"].tolist()
            [0.5, 0.5, 1.0, 1.0]
        """
        import pandas as pd

        check_count("groups", groups)
        curve = self.roc
        shares = np.arange(groups + 1) / groups
        gains = np.interp(shares, self.share, self.gain)
        rows = (curve.tp[-1] + curve.fp[-1]) / groups
        positives = np.diff(gains) * curve.tp[-1]
        columns = {
            "share": shares[1:],
            "lowest_score": curve.thresholds[np.searchsorted(self.share, shares[1:])],
            "rows": rows,
            "positives": positives,
            "rate": positives / rows,
            "lift": np.diff(gains) * groups,
            "gain": gains[1:],
            "cumulative_lift": gains[1:] / shares[1:],
        }
        return pd.DataFrame(columns, index=pd.RangeIndex(1, groups + 1, name="group"))

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw the cumulative gains.

        Args:
            ax: The matplotlib Axes to draw on. By default those of a new figure.

        Returns:
            The Axes.

        Examples:
            >>> fl.gains([0, 1, 0, 1], [0.1, 0.4, 0.5, 0.8]).plot().get_ylabel()
            'Positives found'
        """
        from .. import plots

        return plots.gains(self, ax=ax)

    def __repr__(self) -> str:
        table = self.table().to_string(float_format="{:.4g}".format)
        return f"Gains and lift for {self.roc.classes.positive}\n\n{table}"


def precision_recall(
    actual: ArrayLike,
    score: ArrayLike,
    positive: Label | None = None,
    *,
    weights: ArrayLike | None = None,
) -> PrecisionRecall:
    """Compute the precision-recall curve.

    Args:
        actual: Each row's class.
        score: A number for each row. A higher one always means `positive`.
        positive: By default 1, True or the second level.
        weights: A weight for each row.

    Returns:
        The precision and the recall at each threshold, and the average precision.

    Examples:
        >>> round(fl.precision_recall([0, 1, 0, 1], [0.1, 0.4, 0.5, 0.8]).average_precision, 3)
        0.833
    """
    return PrecisionRecall(
        Roc.of(read_scores(actual, score, positive, weights, frequencies(weights)))
    )


def gains(
    actual: ArrayLike,
    score: ArrayLike,
    positive: Label | None = None,
    *,
    weights: ArrayLike | None = None,
) -> Gains:
    """Compute the cumulative gains and the lift of taking the highest scores first.

    Args:
        actual: Each row's class.
        score: A number for each row. A higher one always means `positive`.
        positive: By default 1, True or the second level.
        weights: A weight for each row.

    Returns:
        The share of positives that is found for each share of the rows, with a `table()`.

    Examples:
        >>> fl.gains([0, 1, 0, 1], [0.1, 0.4, 0.5, 0.8]).gain
        array([0. , 0.5, 0.5, 1. , 1. ])
    """
    return Gains(Roc.of(read_scores(actual, score, positive, weights, frequencies(weights))))
