"""Decision curves: what acting on the probabilities gains, for each view of the costs."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ..text.printed import Printed
from ..util.errors import DataError
from ..util.typing import Floats, Label
from .inputs import frequencies, read_numbers, read_scores
from .roc import Roc

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_MOST_PRINTED = 12


@dataclass(frozen=True, repr=False, eq=False)
class DecisionCurve(Printed):
    """The net benefit of treating the rows whose probability is at least each threshold.

    A threshold t says that a needless treatment costs t / (1 − t) times what a needed one gains.
    Treating nobody has a net benefit of 0.
    """

    thresholds: Floats
    net_benefit: Floats
    """True positives less weighted false positives, as a share of all the rows."""
    treat_all: Floats
    """The net benefit of treating every row."""
    positive: Label

    @property
    def table(self) -> "pd.DataFrame":
        """`net_benefit` and `treat_all`, by threshold."""
        import pandas as pd

        columns = {"net_benefit": self.net_benefit, "treat_all": self.treat_all}
        return pd.DataFrame(columns, pd.Index(self.thresholds, name="threshold"))

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw the curve beside those of treating all and none.

        Args:
            ax: The matplotlib Axes to draw on. By default those of a new figure.

        Returns:
            The Axes.

        Examples:
            >>> fl.decision_curve([0, 1, 0, 1], [0.1, 0.4, 0.5, 0.8]).plot().get_ylabel()
            'Net benefit'
        """
        from .. import plots

        return plots.decision_curve(self, ax=ax)

    def __repr__(self) -> str:
        count = len(self.thresholds)
        step = 1 if count <= _MOST_PRINTED else -(-count // 10)
        shown = self.table.iloc[step - 1 :: step]
        some = f", at {len(shown)} of {count} thresholds" * (step > 1)
        table = shown.to_string(float_format="{:z.4f}".format)
        return f"Decision curve for {self.positive}{some}\n\n{table}"


def net_benefits(curve: Roc, thresholds: ArrayLike | None = None) -> DecisionCurve:
    """The decision curve of the probabilities that made a ROC curve."""
    given = np.arange(1, 100) / 100 if thresholds is None else thresholds
    at = read_numbers([given] if np.isscalar(given) else given, "thresholds")
    if not ((at >= 0) & (at < 1)).all():
        raise DataError("thresholds must be probabilities, from 0 up to but not including 1.")
    points = np.searchsorted(-curve.thresholds[1:], -at, side="right")
    rows, odds = curve.tp[-1] + curve.fp[-1], at / (1 - at)
    benefit, of_all = ((curve.tp[own] - odds * curve.fp[own]) / rows for own in (points, -1))
    return DecisionCurve(at, benefit, of_all, curve.classes.positive)


def decision_curve(
    actual: ArrayLike,
    probability: ArrayLike,
    positive: Label | None = None,
    *,
    thresholds: ArrayLike | None = None,
    weights: ArrayLike | None = None,
) -> DecisionCurve:
    """Compute Vickers and Elkin's net benefit of acting on predicted probabilities.

    A model is worth using at the thresholds where its net benefit is above both 0 and that of
    treating every row.

    Args:
        actual: Each row's class.
        probability: Each row's probability of `positive`.
        positive: By default 1, True or the second level.
        thresholds: The probabilities from which a row is treated. By default 0.01 to 0.99.
        weights: A weight for each row.

    Returns:
        `net_benefit` and `treat_all` at each of the `thresholds`, with a `table` and a `plot()`.

    Examples:
        >>> curve = fl.decision_curve([0, 0, 0, 1], [0.1, 0.1, 0.5, 0.8], thresholds=[0.2, 0.6])
        >>> curve.net_benefit.round(4), curve.treat_all.round(4)
        (array([0.1875, 0.25  ]), array([ 0.0625, -0.875 ]))
    """
    kind = frequencies(weights)
    sample = read_scores(actual, probability, positive, weights, kind, "probability")
    return net_benefits(Roc.of(sample), thresholds)
