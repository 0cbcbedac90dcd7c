"""What a fit found, as plain data: all that a model needs to predict and print."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..families.layout import ParameterLayout
from ..util.typing import Floats, Link
from .roots import CompactRoot
from .separation import Separation


class AliasConstraint(NamedTuple):
    """A weighted sum of columns that is 0 in every training row, which aliases the last of them.

    A row keeps it if the sum is within `slack`, plus `share` of its addends' sizes. The data
    determine the prediction for exactly the rows that keep every relation.
    """

    columns: list[int]
    weights: list[float]
    share: float
    slack: float

    def is_broken_by(self, rows: Floats) -> NDArray[np.bool_]:
        """For each row of a matrix that has the model's columns."""
        addends = rows[:, self.columns] * self.weights
        return np.asarray(abs(addends.sum(1)) > self.slack + self.share * abs(addends).sum(1))


class Estimates(NamedTuple):
    """The coefficients and their uncertainty, by position in one flat vector.

    Each is free, aliased, diverging or at a bound.
    """

    layout: ParameterLayout
    coefficients: Floats
    """What predicts, and always finite: 0 for an aliased column, and under separation far
    enough along the separating direction that the training rows are at their limit."""
    covariance_root: Floats | CompactRoot | None
    """A matrix R with a row for each coefficient, where the covariance is RR'. The variance
    |R'x|² of a prediction keeps the digits that x'Vx loses. None for a penalised fit."""
    relations: tuple[AliasConstraint, ...] = ()
    """One for each design column that depends linearly on earlier ones."""
    separation: Separation | None = None
    """The directions in which the likelihood rises for ever, if there are any."""
    at_bound: tuple[int, ...] = ()
    """The coefficients that a bound holds."""

    @property
    def aliased(self) -> list[int]:
        """The coefficients of the columns that depend linearly on earlier ones."""
        if not self.relations:
            return []
        return self.layout.positions(relation.columns[-1] for relation in self.relations)

    @property
    def diverging(self) -> tuple[tuple[int, int], ...]:
        """The coefficients with no finite estimate, each with its sign, or 0 if that is open."""
        return self.separation.diverging if self.separation else ()

    @property
    def direction(self) -> Floats | None:
        """Under separation, one direction in which the likelihood rises for ever."""
        return self.separation.direction if self.separation else None

    @property
    def for_scoring(self) -> tuple[Floats, tuple[AliasConstraint, ...], Separation | None]:
        """What the core's scorers take."""
        return np.ascontiguousarray(self.coefficients), self.relations, self.separation

    @property
    def reported(self) -> Floats:
        """The coefficients as they are shown: NaN if aliased, ±inf or NaN if diverging."""
        values = self.coefficients.copy()
        for column in self.aliased:
            values[column] = np.nan
        for column, sign in self.diverging:
            values[column] = sign * np.inf if sign else np.nan
        return values

    @property
    def inestimable(self) -> list[int]:
        """The coefficients that have no standard error."""
        return [*self.aliased, *dict(self.diverging), *self.at_bound]


class Statistics(NamedTuple):
    """How well the model fits, and to how much data."""

    deviance: float
    null_deviance: float
    log_likelihood: float
    rows: int
    """The rows that count: degrees of freedom are taken from these."""
    sample_size: float
    """The n of BIC: the rows, each as many times as its frequency weight says."""
    missing: int
    """The rows that were left out for a missing value."""
    rank: int
    """The coefficients that were estimated."""
    iterations: int
    df_tests: float | None = None
    """The degrees of freedom of Wald tests and intervals, if those use t and F."""
    clusters: int | None = None
    """The number of clusters behind a clustered covariance."""
    dispersion: float = 1.0
    """1 unless the fit is quasibinomial."""
    imputations: int | None = None
    """The number of fits that were pooled. `df_tests` is then that of the complete data."""
    nodes: int | None = None
    """The nodes of the quadrature over random effects, where 1 is Laplace's approximation."""


class FitInfo(NamedTuple):
    """How the model was fitted."""

    link: Link = "logit"
    solver: str = "irls"
    firth: bool = False
    penalty: float = 0.0
    l1_ratio: float = 0.0
    weight_type: str | None = None
    """None, "frequency" or "sampling"."""
    weights_column: str | None = None
    external_offset: bool = False
    """Whether the offset was an array, which new data must then be given too."""
    covariance: str = "model"
    """"model", or the sandwich that replaced it, such as "HC0" or "HC1, clustered by school"."""
    labelled: bool = True
    """Whether results are pandas objects, as for a table, or arrays, as for an array."""
    intercept_shift: float = 0.0
    """What `correct_intercept` has added to the intercept since the fit."""
    family: str = "binomial"
    """"binomial", "multinomial", "ordinal", "conditional", or "absorbed" for fixed effects."""
    offset_column: str | None = None
    """The column that `offset=` named."""
    remarks: tuple[str, ...] = ()
    """Sentences about the fit, for its summary."""
    nodes: int | None = None
    """The quadrature nodes that a mixed model was given, or None for as many as it needs."""
    subset: bool | str = False
    """The column that `subset=` named, or whether it was given an array."""
    standardize: bool | str = True
    bounds: str | None = None
    """The argument `bounds=`, as Python text."""
    has_penalty_factors: bool = False
