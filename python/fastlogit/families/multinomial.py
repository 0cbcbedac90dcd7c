"""Unordered classes: the probabilities are the softmax of a linear predictor for each class."""

from dataclasses import dataclass

import numpy as np

from ..util.typing import Floats, Label
from .base import Averages, Family, Gradient, Total
from .layout import ParameterLayout


@dataclass(frozen=True)
class Multinomial(Family):
    """The first class is the reference, whose linear predictor is 0."""

    name = "multinomial"
    has_reference: bool = True
    """False under a penalty, where every class has an equation so that none is favoured."""

    @property
    def equations(self) -> tuple[Label, ...]:
        return self.classes[int(self.has_reference) :]

    def layout(self, width: int, has_intercept: bool) -> ParameterLayout:
        return ParameterLayout(width, len(self.equations))

    def probabilities(self, eta: Floats, extras: Floats) -> Floats:
        p = self._for_every_class(eta)
        p -= p.max(axis=1, keepdims=True)
        np.exp(p, out=p)
        p /= p.sum(axis=1, keepdims=True)
        return p

    def losses(self, eta: Floats, extras: Floats) -> Floats:
        eta = self._for_every_class(eta)
        below_best: Floats = eta.max(axis=1, keepdims=True) - eta
        total: Floats = np.exp(-below_best).sum(axis=1, keepdims=True)
        return below_best + np.log(total)

    def gradient(self, eta: Floats, extras: Floats, k: int) -> Gradient:
        p = self.probabilities(eta, extras)
        by_eta = p * -p[:, k, None]
        by_eta[:, k] += p[:, k]
        return Gradient(by_eta[:, int(self.has_reference) :], {})

    def averages(self, eta: Floats, extras: Floats, weights: Floats, total: Total) -> Averages:
        # ∂pₖ/∂ηⱼ is −pⱼpₖ, and each class's derivatives add up to 0. So a pair needs one total.
        p, count = self.probabilities(eta, extras), len(self.classes)
        weighted, (rows, columns) = p * weights[:, None], np.triu_indices(count, 1)
        pairs = np.array(
            [total(weighted[:, j] * p[:, k]) for j, k in zip(rows, columns, strict=True)]
        )
        by_eta = np.zeros((count, count, pairs.shape[1]))
        by_eta[rows, columns] = by_eta[columns, rows] = -pairs
        by_eta[np.diag_indices(count)] = -by_eta.sum(axis=1)
        return weighted.sum(axis=0), by_eta[:, int(self.has_reference) :], np.zeros((count, 0))

    def slope_gradient(self, eta: Floats, extras: Floats, k: int, along: Floats) -> Gradient:
        # The slope is pₖ(vₖ − p·v), where v is the direction.
        p, along = self.probabilities(eta, extras), self._for_every_class(along)
        centred = along - (p * along).sum(axis=1, keepdims=True)
        by_eta = -p[:, [k]] * p * (centred + centred[:, [k]])
        by_eta[:, k] += p[:, k] * centred[:, k]
        return Gradient(by_eta[:, int(self.has_reference) :], {})

    def _for_every_class(self, eta: Floats) -> Floats:
        """A copy, stored by column: NumPy is many times slower along short rows."""
        every = np.zeros((len(eta), len(self.classes)), order="F")
        every[:, int(self.has_reference) :] = eta
        return every
