"""Ordered classes: P(Y ≤ k) = F(θₖ − η), with one slope for each column and rising thresholds θ."""

from itertools import pairwise

import numpy as np

from ..util.typing import Floats
from .base import Family, Gradient
from .layout import ParameterLayout
from .response import label_text


class Ordinal(Family):
    """The extra parameters are the thresholds, which take the intercept's place."""

    name = "ordinal"

    @property
    def extra_names(self) -> tuple[str, ...]:
        return tuple(f"{low}|{high}" for low, high in pairwise(map(label_text, self.classes)))

    def null_rank(self, has_intercept: bool) -> int:
        return len(self.classes) - 1

    def layout(self, width: int, has_intercept: bool) -> ParameterLayout:
        return ParameterLayout(width, 1, has_intercept, len(self.classes) - 1)

    def probabilities(self, eta: Floats, extras: Floats) -> Floats:
        return np.exp(-self.losses(eta, extras))

    def losses(self, eta: Floats, extras: Floats) -> Floats:
        # These have a row for each threshold: NumPy is many times slower along short rows.
        at_most = self.link_term("event_loss", extras[:, None] - eta.T)
        above = self.link_term("other_loss", extras[:, None] - eta.T)
        # A class between two thresholds is the difference of whichever tails are the smaller.
        is_low = at_most[1:] > above[:-1]
        larger = np.where(is_low, at_most[1:], above[:-1])
        smaller = np.where(is_low, at_most[:-1], above[1:])
        with np.errstate(divide="ignore"):
            between = larger - np.log(-np.expm1(larger - smaller))
        return np.vstack([at_most[:1], between, above[-1:]]).T

    def gradient(self, eta: Floats, extras: Floats, k: int) -> Gradient:
        return self._at_thresholds("density", eta, extras, k, 1.0)

    def slope_gradient(self, eta: Floats, extras: Floats, k: int, along: Floats) -> Gradient:
        return self._at_thresholds("density_slope", eta, extras, k, -along[:, 0])

    def _at_thresholds(
        self, term: str, eta: Floats, extras: Floats, k: int, factor: Floats | float
    ) -> Gradient:
        """Class k is F(θₖ − η) − F(θₖ₋₁ − η), so η moves it as both thresholds do, in reverse."""
        by_extra = {
            j: sign * factor * self.link_term(term, extras[j] - eta[:, 0])
            for j, sign in ((k - 1, -1), (k, 1))
            if 0 <= j < len(extras)
        }
        return Gradient(-np.sum(list(by_extra.values()), axis=0)[:, None], by_extra)
