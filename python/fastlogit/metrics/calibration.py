"""Calibration: whether events happen as often as their probabilities say."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..text import numbers as text
from ..util import normal
from ..util.checks import check_count
from ..util.typing import Floats
from .inputs import read_scores
from .roc import Roc

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, eq=False)
class Calibration:
    """Observed rates against predicted probabilities.

    A figure is NaN where it has no finite estimate: a probability of 0 or 1 was wrong, or, for
    the line, the probabilities are all equal or separate the classes.
    """

    roc: Roc
    bins: int = 10

    def __post_init__(self) -> None:
        check_count("bins", self.bins)

    @property
    def curve(self) -> "pd.DataFrame":
        """A row for each bin of about equal weight, rising, with Wilson's 95% interval.

        Tied probabilities stay in one bin, so there may be fewer than `bins`.
        """
        import pandas as pd

        roc = self.roc
        taken = roc.tp + roc.fp
        wanted = np.arange(self.bins + 1) * taken[-1] / self.bins
        edges = np.unique(np.searchsorted(taken, wanted).clip(max=len(taken) - 1))
        rows, positives = np.diff(taken[edges]), np.diff(roc.tp[edges])
        expected = np.add.reduceat(roc.thresholds[1:] * np.diff(taken), edges[:-1])
        size = rows**2 / np.diff(np.add(*roc.squares)[edges]) if roc.squares else rows
        observed = (positives / rows).clip(0, 1)
        lower, upper = wilson_interval(observed, size)
        columns = {
            "rows": rows,
            "predicted": expected / rows,
            "observed": observed,
            "lower": lower,
            "upper": upper,
        }
        return pd.DataFrame(
            {name: values[::-1] for name, values in columns.items()},
            index=pd.RangeIndex(1, len(rows) + 1, name="bin"),
        )

    @property
    def slope(self) -> float:
        """The slope of the outcome on the predicted log odds. Below 1, they are too extreme."""
        return self._line[1]

    @property
    def intercept(self) -> float:
        """The intercept of that line."""
        return self._line[0]

    @cached_property
    def in_the_large(self) -> float:
        """The intercept with the slope held at 1. Below 0, the probabilities are too high."""
        from ..api.glm import glm_fit

        if self._rows is None:
            return math.nan
        log_odds, events, options = self._rows
        ones = np.ones((len(events), 1))
        return float(glm_fit(ones, events, intercept=False, offset=log_odds, **options).coef[0])

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw the curve."""
        from .. import plots

        return plots.calibration(self, ax=ax)

    def __repr__(self) -> str:
        return (
            f"Calibration for {self.roc.classes.positive}: slope {text.figure(self.slope)}, "
            f"intercept {text.figure(self.intercept)}, "
            f"in the large {text.figure(self.in_the_large)}\n\n"
            + self.curve.to_string(float_format=text.figure, formatters={"rows": text.count})
        )

    @cached_property
    def _line(self) -> tuple[float, float]:
        from ..api.glm import glm_fit

        if self._rows is not None:
            log_odds, events, options = self._rows
            ones, zeros = log_odds[events], log_odds[~events]
            # The rows of each class fall, so the line exists only if their ends interleave.
            if ones[0] > zeros[-1] and zeros[0] > ones[-1]:
                intercept, slope = glm_fit(log_odds[:, None], events, **options).coef.tolist()
                return intercept, slope
        return math.nan, math.nan

    @cached_property
    def _rows(self) -> tuple[Floats, Any, dict[str, Any]] | None:
        """Log odds, outcomes and weights to fit; a row that was certain and right tells nothing."""
        from scipy.special import logit

        log_odds = logit(self.roc.thresholds[1:])
        ones, zeros = np.diff(self.roc.tp), np.diff(self.roc.fp)
        if (log_odds[-1] == -np.inf and ones[-1]) or (log_odds[0] == np.inf and zeros[0]):
            return None
        first, second = (np.flatnonzero((own > 0) & np.isfinite(log_odds)) for own in (ones, zeros))
        if not (len(first) and len(second)):
            return None
        events = np.arange(len(first) + len(second)) < len(first)
        options = {"weights": np.r_[ones[first], zeros[second]], "weight_type": "frequency"}
        return np.r_[log_odds[first], log_odds[second]], events, options


def wilson_interval(rate: Floats, size: Floats) -> tuple[Floats, Floats]:
    """Wilson's 95% interval for rates among so many rows."""
    pull = normal.quantile(0.95) ** 2 / size
    centre, margin = rate + pull / 2, np.sqrt(pull * (rate * (1 - rate) + pull / 4))
    lower, upper = (centre - margin) / (1 + pull), (centre + margin) / (1 + pull)
    return lower.clip(0, rate), upper.clip(rate, 1)


def calibration(
    actual: Any,
    probability: Any,
    positive: Any = None,
    *,
    bins: int = 10,
    weights: Any = None,
    weight_type: str | None = None,
) -> Calibration:
    """The calibration curve, slope and intercept of the probabilities of `positive`."""
    sample = read_scores(actual, probability, positive, weights, weight_type, "probability")
    return Calibration(Roc.of(sample), bins)
