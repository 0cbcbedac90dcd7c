"""Intervals and tests for an estimate whose error is normal, or t on `df` degrees of freedom."""

import math
from typing import Any

import numpy as np

from .checks import check_share
from .typing import Floats


def quantile(level: float, df: float | Floats | None = None) -> Any:
    """How many standard errors each end of an interval lies from its estimate."""
    from statistics import NormalDist

    check_share("level", level)
    if df is not None:
        from scipy.special import stdtrit

        return -stdtrit(df, (1 - level) / 2)
    return -NormalDist().inv_cdf((1 - level) / 2)


def interval(estimate: float, se: float, level: float) -> tuple[float, float]:
    """The estimate, less and plus the standard errors that `level` asks for."""
    margin = se * quantile(level)
    return estimate - margin, estimate + margin


def p_value(z: float) -> float:
    """The two-sided p-value."""
    return math.erfc(abs(z) / math.sqrt(2))


def tests(
    estimates: Floats, errors: Floats, df: float | Floats | None = None
) -> tuple[Floats, Floats]:
    """Each estimate's z and p-value against 0. They are NaN where it has no error."""
    z = np.divide(estimates, errors, out=np.full(len(errors), np.nan), where=errors > 0)
    if df is not None:
        from scipy.special import stdtr

        return z, 2 * stdtr(df, -abs(z))
    return z, np.array([p_value(value) for value in z.tolist()], float)
