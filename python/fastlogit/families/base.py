"""What an analysis may ask of any family."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from .. import _core
from ..util.typing import Floats, Label, Link
from .layout import ParameterLayout
from .response import label_text

Total = Callable[[Floats], Floats]
"""Takes a value for each row to some sums that are linear in those values, such as X'v."""
Averages = tuple[Floats, Floats, Floats]
"""For each class: a value, the totals of its derivatives by each equation, and those by extras."""


class Gradient(NamedTuple):
    """The derivatives of one value in each row."""

    by_eta: Floats
    """Rows × equations."""
    by_extra: dict[int, Floats]
    """For each extra parameter that the value depends on, its derivative in each row."""

    def summed(self, weights: Floats, total: Total, n_extras: int) -> tuple[Floats, Floats]:
        """The weighted derivatives' totals for each equation, and their sum for each extra."""
        by_extra = np.zeros(n_extras)
        for position, derivatives in self.by_extra.items():
            by_extra[position] = weights @ derivatives
        return np.array([total(weights * own) for own in self.by_eta.T]), by_extra


@dataclass(frozen=True)
class Family(ABC):
    """Turns linear predictors into the probabilities of classes.

    In every method `eta` has a row for each observation and a column for each equation, and
    `extras` holds the parameters that multiply no column, such as an ordinal model's thresholds.
    """

    name: ClassVar[str]
    link: Link
    classes: tuple[Label, ...]

    @abstractmethod
    def layout(self, width: int, has_intercept: bool) -> ParameterLayout:
        """Where the parameters of a design with `width` columns lie in the flat vector."""

    @abstractmethod
    def probabilities(self, eta: Floats, extras: Floats) -> Floats:
        """Rows × classes."""

    @abstractmethod
    def losses(self, eta: Floats, extras: Floats) -> Floats:
        """Minus the logs of the probabilities, which stay finite where those round to 0."""

    @abstractmethod
    def gradient(self, eta: Floats, extras: Floats, k: int) -> Gradient:
        """The derivatives of the probability of class `k`."""

    def averages(self, eta: Floats, extras: Floats, weights: Floats, total: Total) -> Averages:
        """The weighted sum of each class's probability, and the sums of its derivatives."""
        gradients = (self.gradient(eta, extras, k) for k in range(len(self.classes)))
        sums = (own.summed(weights, total, len(extras)) for own in gradients)
        by_eta, by_extra = zip(*sums, strict=True)
        return weights @ self.probabilities(eta, extras), np.array(by_eta), np.array(by_extra)

    @abstractmethod
    def slope_gradient(self, eta: Floats, extras: Floats, k: int, along: Floats) -> Gradient:
        """The derivatives of that probability's slope, as `eta` moves along a fixed direction."""

    @property
    def equations(self) -> tuple[Label, ...]:
        """The class that each linear predictor belongs to, or () if there is one for all."""
        return ()

    @property
    def extra_names(self) -> tuple[str, ...]:
        """The names of the extra parameters."""
        return ()

    def names(self, columns: tuple[str, ...], has_intercept: bool) -> tuple[str, ...]:
        """The parameters' names, from those of the design's columns."""
        names = columns[int(self.layout(len(columns), has_intercept).omits_intercept) :]
        if self.equations:
            classes = map(label_text, self.equations)
            names = tuple(f"{label}:{name}" for label in classes for name in names)
        return names + self.extra_names

    def null_rank(self, has_intercept: bool) -> int:
        """The number of parameters of the model with no terms."""
        return (len(self.classes) - 1) * has_intercept

    def link_term(self, term: str, eta: Floats) -> Floats:
        """The link's "probability", "density" or another of the core's terms, in any shape."""
        return _core.link_term(self.link, term, eta.ravel()).reshape(eta.shape)
