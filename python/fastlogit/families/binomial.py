"""Two classes: the event's probability is F(η), where F is the inverse link."""

import numpy as np

from ..util.typing import Floats
from .base import Family, Gradient
from .layout import ParameterLayout


class Binomial(Family):
    """The event is the second class."""

    name = "binomial"

    def layout(self, width: int, has_intercept: bool) -> ParameterLayout:
        return ParameterLayout(width)

    def probabilities(self, eta: Floats, extras: Floats) -> Floats:
        return np.hstack([self.link_term("complement", eta), self.link_term("probability", eta)])

    def losses(self, eta: Floats, extras: Floats) -> Floats:
        return np.hstack([self.link_term("other_loss", eta), self.link_term("event_loss", eta)])

    def gradient(self, eta: Floats, extras: Floats, k: int) -> Gradient:
        density = self.link_term("density", eta)
        return Gradient(density if k else -density, {})

    def slope_gradient(self, eta: Floats, extras: Floats, k: int, along: Floats) -> Gradient:
        curvature = self.link_term("density_slope", eta) * along
        return Gradient(curvature if k else -curvature, {})


class Absorbed(Binomial):
    """A binomial model whose intercept is replaced by the fixed effects of groups."""

    def layout(self, width: int, has_intercept: bool) -> ParameterLayout:
        return ParameterLayout(width, omits_intercept=has_intercept)


class Conditional(Absorbed):
    """Matched sets. Their intercepts are never estimated, so no row has a probability alone."""

    name = "conditional"

    def null_rank(self, has_intercept: bool) -> int:
        return 0
