"""A model as plain tables, as R's broom gives it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..util.checks import check_flags
from ..util.errors import DataError, UnsupportedError

if TYPE_CHECKING:
    import pandas as pd

    from ..results.result import FitResult


def tidy(
    model: FitResult,
    conf_int: bool = False,
    conf_level: float = 0.95,
    exponentiate: bool = False,
    *,
    method: str | None = None,
    data: Any = None,
) -> pd.DataFrame:
    """A row for each coefficient: `term`, `estimate`, `std_error`, `statistic` and `p_value`.

    `conf_int` adds `conf_low` and `conf_high`, from `confint` with `method` and `data`. As in
    broom, `exponentiate` changes the estimates and limits but not the standard errors. A
    penalised model gives the estimates alone.
    """
    import pandas as pd

    check_flags(conf_int=conf_int, exponentiate=exponentiate)
    if not conf_int and (conf_level != 0.95 or method is not None or data is not None):
        raise DataError("conf_level, method and data are for intervals. Pass conf_int=True too.")
    if exponentiate and model.link == "probit":
        raise UnsupportedError(
            "the exponential of a probit coefficient is no ratio of odds or of hazards. "
            "Call marginal_effects() instead."
        )
    columns = {"estimate": model.estimates.reported}
    if model.estimates.covariance_root is not None:
        tests = {"std_error": model.se, "statistic": model.z, "p_value": model.p_values}
        columns |= {name: np.asarray(values) for name, values in tests.items()}
    if conf_int:
        bounds = np.asarray(model.confint(conf_level, method, data=data))
        columns |= {"conf_low": bounds[:, 0], "conf_high": bounds[:, 1]}
    if exponentiate:
        with np.errstate(over="ignore"):
            scaled = columns.keys() & {"estimate", "conf_low", "conf_high"}
            columns |= {name: np.exp(columns[name]) for name in scaled}
    return pd.DataFrame({"term": list(model.names), **columns})


def glance(model: FitResult) -> pd.DataFrame:
    """The fit in one row: deviances, degrees of freedom, log likelihood, AIC, BIC and `nobs`."""
    import pandas as pd

    names = "null_deviance df_null log_likelihood aic bic deviance df_residual nobs"
    return pd.DataFrame({name: [getattr(model, name)] for name in names.split()})
