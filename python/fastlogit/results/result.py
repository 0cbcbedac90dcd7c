"""A fit's result: the plain data that every analysis takes."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from ..families.base import Family
from ..families.choice import family_of
from ..families.response import Response
from ..plan.schema import MatrixColumns, Plan
from ..util import normal
from ..util.errors import UnsupportedError
from ..util.typing import Floats, Label, Link
from .capabilities import Capability, obstacle
from .groups import GroupEffects
from .imputation import missing_share, pooled_df
from .parameters import Estimates, FitInfo, Statistics
from .roots import CompactRoot

if TYPE_CHECKING:
    from .training import Training


@dataclass(frozen=True, eq=False, repr=False)
class FitResult:
    """A fitted model as plain data, of any family. It never changes, so threads can share it."""

    columns: Plan | MatrixColumns
    formula: str | None
    response: Response
    settings: FitInfo
    estimates: Estimates
    statistics: Statistics
    training: Training | None = None
    """The borrowed training rows. They are never saved or pickled."""
    groups: tuple[GroupEffects, ...] = ()
    """The absorbed or random effects of each grouping."""
    sets: GroupEffects | None = None
    """The keys that name a conditional model's sets. Sets have no effects, so it has no levels."""

    @property
    def plan(self) -> Plan:
        """How raw columns become the model's columns."""
        return self.columns if isinstance(self.columns, Plan) else self._matrix_plan

    @cached_property
    def _matrix_plan(self) -> Plan:
        return Plan.for_matrix(cast(MatrixColumns, self.columns).inputs, self.columns.intercept)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The coefficients' names."""
        return self.family.names(self.columns.names, self.columns.intercept)

    @cached_property
    def family(self) -> Family:
        """What turns the linear predictors into probabilities."""
        settings = self.settings
        return family_of(settings.family, settings.link, self.classes, bool(settings.penalty))

    @property
    def classes(self) -> tuple[Label, ...]:
        """The response's classes, in the order of their probabilities. An event is the second."""
        return self.response.classes

    @property
    def is_mixed(self) -> bool:
        """Whether the model has random effects."""
        return any(grouping.is_random for grouping in self.groups)

    def offers(self, capability: Capability) -> bool:
        """Whether analyses that need this capability have a meaning for the model."""
        return obstacle(capability, self.settings, self.estimates, bool(self.groups)) is None

    def require(self, capability: Capability, purpose: str, remedy: str = "") -> None:
        """Raise UnsupportedError, with the reason, unless the model offers the capability."""
        if reason := obstacle(capability, self.settings, self.estimates, bool(self.groups)):
            raise UnsupportedError(f"{purpose} needs {reason} {remedy}".rstrip())

    def degrees_of_freedom(self, loadings: Floats | None = None) -> float | Floats | None:
        """Those of Wald tests and intervals, or None where they are normal.

        A pooled model's differ for each estimate, and follow from its row of `loadings`: the
        Jacobian times the covariance root. Without that, they are the least of any coefficient's.
        """
        df, imputations = self.statistics.df_tests, self.statistics.imputations
        if df is None or imputations is None:
            return df
        rows = self.covariance_root() if loadings is None else loadings
        each = pooled_df(missing_share(rows, imputations), imputations, df)
        return float(each.min(initial=df)) if loadings is None else each

    def quantile(self, level: float, loadings: Floats | None = None) -> float | Floats:
        """How many standard errors each end of a Wald interval lies from its estimate."""
        found: float | Floats = normal.quantile(level, self.degrees_of_freedom(loadings))
        return found

    def tests(
        self, estimates: Floats, errors: Floats, loadings: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """Each estimate's Wald statistic, z or t, and its two-sided p-value."""
        return normal.tests(estimates, errors, self.degrees_of_freedom(loadings))

    @property
    def link(self) -> Link:
        """The link's name."""
        return self.settings.link

    @property
    def event(self) -> Any:
        """The value of the response whose probability the model gives."""
        self.require("two_classes", "event", "See classes.")
        return self.response.event

    @property
    def coef(self) -> Any:
        """The coefficients: NaN for an aliased column, and ±inf or NaN under separation."""
        return self.by_coefficient(self.estimates.reported, "coef")

    @property
    def se(self) -> Any:
        """The standard errors."""
        return self.by_coefficient(self.standard_errors(), "se")

    @property
    def z(self) -> Any:
        """The Wald statistics."""
        z, _ = self.tests(self.estimates.reported, self.standard_errors())
        return self.by_coefficient(z, "z")

    @property
    def p_values(self) -> Any:
        """The two-sided p-values of the Wald tests."""
        root = None if self.statistics.imputations is None else self.covariance_root()
        _, tails = self.tests(self.estimates.reported, self.standard_errors(), root)
        return self.by_coefficient(tails, "p_value")

    @property
    def vcov(self) -> Any:
        """The coefficients' covariance."""
        root, unknown = self.covariance_root(), self.estimates.inestimable
        covariance = root @ root.T
        covariance[unknown, :] = covariance[:, unknown] = np.nan
        if not self.settings.labelled:
            return covariance
        import pandas as pd

        return pd.DataFrame(covariance, index=list(self.names), columns=list(self.names))

    @property
    def deviance(self) -> float:
        """The residual deviance: −2 times the log likelihood, relative to the saturated model."""
        return self.statistics.deviance

    @property
    def null_deviance(self) -> float:
        """The deviance with only the intercept and the offset."""
        return self.statistics.null_deviance

    @property
    def nobs(self) -> int:
        """The number of rows that count."""
        return self.statistics.rows

    @property
    def df_residual(self) -> int:
        """The rows less the estimated coefficients."""
        return self.statistics.rows - self.statistics.rank

    @property
    def df_null(self) -> int:
        """The rows less the coefficients of the model with no terms."""
        return self.statistics.rows - self.family.null_rank(self.columns.intercept)

    @property
    def log_likelihood(self) -> float:
        """The log likelihood at the estimate, without any penalty."""
        return self.statistics.log_likelihood

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        return self._criterion(2)

    @property
    def bic(self) -> float:
        """The Bayesian information criterion."""
        return self._criterion(math.log(self.statistics.sample_size))

    def _criterion(self, cost: float) -> float:
        # A ridge spends less than one degree of freedom on each column, so the rank would mislead.
        if self.settings.penalty and self.settings.l1_ratio < 1:
            return math.nan
        return cost * self.statistics.rank - 2 * self.log_likelihood

    @property
    def iterations(self) -> int:
        """The solver's steps on the whole data."""
        return self.statistics.iterations

    def covariance_root(self) -> Floats:
        """A matrix R for which the covariance is RR'. Every test and interval starts here."""
        if self.estimates.covariance_root is None:
            raise UnsupportedError(
                "a penalised model has no valid standard errors, tests or intervals. "
                "Fit without a penalty, or with firth=True, to get them."
            )
        root = self.estimates.covariance_root
        return self._dense_root if isinstance(root, CompactRoot) else root

    @cached_property
    def _dense_root(self) -> Floats:
        return cast(CompactRoot, self.estimates.covariance_root).dense()

    def standard_errors(self) -> Floats:
        """`se`, always as an array."""
        if isinstance(root := self.estimates.covariance_root, CompactRoot):
            errors: Floats = np.sqrt(root.variances())
        else:
            root = self.covariance_root()
            errors = np.sqrt(np.vecdot(root, root))
        if unknown := self.estimates.inestimable:
            errors[unknown] = np.nan
        return errors

    def by_coefficient(self, values: Floats, name: str) -> Any:
        """A value for each coefficient, labelled if this model's results are. It is not copied."""
        if not self.settings.labelled:
            return values
        import pandas as pd

        # A view, so that naming one result's index does not name the others'.
        return pd.Series(values, index=self._index.view(), name=name, copy=False)

    @cached_property
    def _index(self) -> Any:
        return (_index_of if len(self.names) < 100 else _index_of.__wrapped__)(self.names)


@lru_cache(maxsize=32)
def _index_of(names: tuple[str, ...]) -> Any:
    """A pandas index, which takes as long to build as a small model to solve."""
    import pandas as pd

    return pd.Index(list(names))
