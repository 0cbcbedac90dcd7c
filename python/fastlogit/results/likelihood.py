"""What inference asks of a model's likelihood. Every kind of model provides this and no more.

Positions are those of the flat vector that ``coef`` shows. Parameters outside it, such as absorbed
effects and variances, are maximised over inside each fit.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ..util.typing import Floats

Codes = NDArray[np.uint32]
"""Each row's group, numbered from 0."""


class Optimum(Protocol):
    """One maximum of a likelihood."""

    @property
    def coefficients(self) -> Floats:
        """The flat vector. It is finite, and 0 where a coefficient is aliased or omitted."""

    @property
    def aliased(self) -> list[int]:
        """The free positions that depend linearly on earlier ones."""

    @property
    def separation(self) -> object:
        """None, unless some coefficients have no finite estimate."""

    @property
    def deviance(self) -> float:
        """−2 times the log likelihood, plus a constant that is the same for any terms."""

    @property
    def objective(self) -> float:
        """What was minimised: the deviance, less twice the penalty of a Firth fit."""

    def covariance_root(self) -> Floats:
        """A matrix R, with a row for each position, such that RR' is the inverse information."""


class Likelihood(Protocol):
    """A model's training rows, ready to be fitted again. Threads may share it."""

    def fit(
        self,
        method: str = "irls",
        start: Floats | None = None,
        *,
        fixed: Sequence[tuple[int, float]] = (),
        omitted: Sequence[int] = (),
        threads: int | None = None,
    ) -> Optimum:
        """Maximise with the `fixed` positions held at their values, and the `omitted` at 0.

        Any or all of the positions may be held. This never warns, and raises ConvergenceError or
        SeparationError where there is no maximum to give.
        """

    def baseline(self) -> tuple[float, float, int, float]:
        """The null deviance, the log likelihood at a deviance of 0, the number of rows that count,
        and that number with their frequencies.
        """

    def recheck(self, fit: Any) -> tuple[float, float]:
        """The deviance at a fit, and the length of a Newton step from it in standard errors.

        These show whether the user's arrays have been changed since the fit.
        """


class GroupedLikelihood(Likelihood, Protocol):
    """The likelihood of a model with absorbed or random effects."""

    def given_effects(self, fit: Any) -> _core.Rows:
        """The rows as a binomial model's, with the groups' fitted effects added to the offset."""


class ScoredLikelihood(Likelihood, Protocol):
    """A likelihood that sums its own scores. The core's rows need not: their family gives them."""

    def scores(self, fit: Optimum, clusters: Codes | None, count: int) -> Floats:
        """The gradient of each cluster's weighted log likelihood: `count` rows × flat positions.

        Parameters outside the flat vector are projected out. `clusters` has a code for each row of
        the model frame, and a code of `count` or more marks a row that is left out. Clusters that
        would split a matched set or a random effect's group raise UnsupportedError.

        With `clusters` None, there is a row for each independent unit (a row or a matched set),
        divided by the square root of its frequency weight.
        """
