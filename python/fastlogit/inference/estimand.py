"""Functions of the coefficients, and the delta method that gives their errors and intervals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..results.result import FitResult
from ..util.typing import Floats

# A matrix with a smaller share of nonzero entries is multiplied as a sparse one.
_SPARSE = 0.02


@dataclass(frozen=True)
class Estimand:
    """Some quantities at the estimate, with their derivatives in the coefficients.

    A value is NaN where the data does not determine it. A row of the Jacobian is NaN where the
    value has no standard error, as at the limit of a separation. Arithmetic carries both along.
    """

    values: Floats
    jacobian: Floats
    """A row for each value. It has no columns if the model has no standard errors."""

    @classmethod
    def stack(cls, parts: Sequence[Estimand]) -> Estimand:
        """The quantities of all the parts, in order."""
        values = np.concatenate([part.values for part in parts])
        return cls(values, np.concatenate([part.jacobian for part in parts]))

    def __getitem__(self, rows: Any) -> Estimand:
        return Estimand(self.values[rows], self.jacobian[rows])

    def __add__(self, other: Estimand) -> Estimand:
        return Estimand(self.values + other.values, self.jacobian + other.jacobian)

    def __sub__(self, other: Estimand) -> Estimand:
        with np.errstate(invalid="ignore"):
            return Estimand(self.values - other.values, self.jacobian - other.jacobian)

    def transformed(self, values: Floats, slopes: Floats) -> Estimand:
        """A function of each quantity, given that function's values and slopes: the chain rule."""
        with np.errstate(invalid="ignore"):
            return Estimand(values, self.jacobian * slopes[:, None])

    def undetermined(self, where: Any) -> Estimand:
        """The same quantities, with NaN for those that the data does not determine."""
        return Estimand(np.where(where, np.nan, self.values), self.jacobian)

    def without_errors(self, where: Any) -> Estimand:
        """The same quantities, some of which have no standard error."""
        return self.transformed(self.values, np.where(where, np.nan, np.ones(len(self.values))))


class WaldTests(NamedTuple):
    """Estimates with their standard errors, their tests against 0, and their intervals."""

    estimate: Floats
    se: Floats
    statistic: Floats
    p_value: Floats
    lower: Floats
    upper: Floats


def delta_method(
    result: FitResult, estimand: Estimand, level: float = 0.95, variances: Floats | float = 0.0
) -> WaldTests:
    """The Wald tests and intervals of an estimand, by t where the model has degrees of freedom.

    `variances` is what parameters that are independent of the coefficients add.
    """
    values, jacobian = estimand.values, estimand.jacobian
    if jacobian.size > 100_000 and np.count_nonzero(jacobian) < _SPARSE * jacobian.size:
        from scipy.sparse import csr_array

        jacobian = csr_array(jacobian)  # type: ignore[assignment]
    # The variance |R'g|² keeps the digits that g'Vg loses.
    with np.errstate(invalid="ignore"):
        loadings = jacobian @ result.covariance_root()
        errors = np.sqrt(np.vecdot(loadings, loadings) + variances)
    errors[~np.isfinite(values) | ~np.isfinite(errors)] = np.nan
    margin = result.quantile(level, loadings) * errors
    statistics, p_values = result.tests(values, errors, loadings)
    return WaldTests(values, errors, statistics, p_values, values - margin, values + margin)


def linear(result: FitResult, weights: Floats) -> Estimand:
    """Linear combinations of the coefficients, one for each row of `weights`.

    A combination is NaN if aliasing or separation leaves it open, and ±inf if it diverges.
    """
    estimates = result.estimates
    limits = limits_of(result, weights)
    values = np.where(limits == 0, weights @ estimates.coefficients, limits)
    if not result.offers("standard_errors"):
        return Estimand(values, weights[:, :0])
    is_held = weights[:, list(estimates.at_bound)].any(axis=1)
    combinations = Estimand(values, weights)
    return combinations.without_errors(is_held) if is_held.any() else combinations


def limits_of(result: FitResult, weights: Floats) -> Floats:
    """For each linear combination: 0 if it has a finite estimate, ±inf if it diverges, or NaN."""
    separation = result.estimates.separation
    limits = separation.limits(weights) if separation else np.zeros(len(weights))
    limits[_is_aliased(result, weights)] = np.nan
    return limits


def _is_aliased(result: FitResult, weights: Floats) -> Any:
    """Whether each combination would change if another column of an aliased set were dropped."""
    layout, relations = result.estimates.layout, result.estimates.relations
    is_aliased = np.zeros(len(weights), bool)
    for equation in range(layout.equations if relations else 0):
        by_column = weights[:, layout.positions(slice(None), equation)]
        if layout.omits_intercept:
            # To raise an intercept is to lower every threshold.
            intercept = -weights[:, layout.extra_positions].sum(axis=1)
            by_column = np.column_stack([intercept, by_column])
        for relation in relations:
            # The slack is in the units of one row, which a combination need not have.
            is_aliased |= relation._replace(slack=0.0).is_broken_by(by_column)
    return is_aliased
