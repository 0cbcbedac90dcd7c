"""The degrees of freedom of a model that was pooled over m imputations.

Such a model's covariance root ends with m columns for the variance between the imputations, so
any estimate's row of that root shows how much of its variance is due to the missing values.
"""

import numpy as np

from ..util.typing import Floats


def missing_share(loadings: Floats, imputations: int) -> Floats:
    """Rubin's λ: the share of each estimate's variance that lies between the imputations."""
    between, total = (np.vecdot(part, part) for part in (loadings[:, -imputations:], loadings))
    shares: Floats = np.divide(between, total, out=np.zeros(len(total)), where=total > 0)
    return shares


def pooled_df(shares: Floats, imputations: int, df_complete: float) -> Floats:
    """Barnard and Rubin's (1999) degrees of freedom, given those of the complete data."""
    observed = _observed_df(df_complete) * (1 - shares)
    return observed / (1 + observed * shares**2 / (imputations - 1))


def joint_df(increase: float, count: int, imputations: int, df_complete: float | None) -> float:
    """The denominator's degrees of freedom in the D1 test of `count` hypotheses.

    `increase` is the average relative increase in variance that the missing values cause.
    """
    t, v = count * (imputations - 1), _observed_df(df_complete or 1e9)
    if t > 4:
        a = increase * t / (t - 2)
        c1, c2 = v - 2 * (1 + a), v - 4 * (1 + a)
        if c2 > 0:
            # Reiter (2007), equations 1 and 2.
            terms = (
                c1 / ((1 + a) ** 2 * c2)
                + 8 * c1 / ((1 + a) * c2**2)
                + 4 / ((1 + a) * c2)
                + 4 / (c1 * c2)
                + 16 * c1 / c2**3
                + 8 / c2**2
            )
            return 4 + 1 / (1 / c2 + a**2 * terms / (t - 4))
    # Reiter's expansion needs more. Li and others' (1991) large-sample figure is then combined
    # with the observed data's, as Barnard and Rubin do for one hypothesis.
    share, observed = increase / (1 + increase), v / (1 + increase)
    return observed / (1 + observed * share**2 / (t * (1 + 1 / count) / 2))


def _observed_df(df_complete: float) -> float:
    return df_complete * (df_complete + 1) / (df_complete + 3)
