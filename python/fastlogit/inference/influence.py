"""How much each row, and each term, pulls on the fit."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..fitting.refits import Refits
from ..results.residuals import row_values
from ..results.training import Training
from ..util.errors import check_choice
from ..util.typing import Floats
from .common import WHOLE_LEVERAGE, normalised, table_of

if TYPE_CHECKING:
    from ..results.result import FitResult


def leverage(model: FitResult, *, data: Any = None) -> Any:
    """Each used row's hat value, as R's ``hatvalues``. It is 0 in a row that is separated."""
    training, hat = _hat_values(model, data)
    return training.by_row(hat, "leverage")


def standardized_residuals(model: FitResult, type: str = "deviance", *, data: Any = None) -> Any:
    """The "deviance" or "pearson" residuals over √(1 − leverage), as R's ``rstandard``."""
    check_choice("type", type, ("deviance", "pearson"))
    training, hat = _hat_values(model, data)
    return training.by_row(row_values(model, training, type) / np.sqrt(_spare(hat)), "residual")


def cooks_distance(model: FitResult, *, data: Any = None) -> Any:
    """How far the estimate would move without each row, as R's ``cooks.distance``."""
    training, hat = _hat_values(model, data)
    moved = (row_values(model, training, "pearson") / _spare(hat)) ** 2 * hat
    return training.by_row(moved / model.statistics.rank, "cooks_distance")


def _hat_values(model: FitResult, data: Any) -> tuple[Training, Floats]:
    refits = Refits(model, data)
    training = refits.training
    training.in_memory("a value for each row")
    hat = training.used(training.rows.leverage(refits.exact()))
    return training, np.where(hat > WHOLE_LEVERAGE, 1.0, hat)


def _spare(hat: Floats) -> Floats:
    """A row that fits itself exactly has no residual to scale."""
    return np.where(hat < 1, 1 - hat, np.nan)


def vif(model: FitResult, *, data: Any = None) -> Any:
    """Each term's generalised variance inflation factor, as R's ``car::vif``.

    `adjusted` is gvif^(1/(2 df)), the factor on a standard error, which compares across terms.
    A wholly aliased term has inf, and one with no finite estimate NaN. The covariance is the
    likelihood's, so a robust model that was loaded needs `data`.
    """
    root = model.covariance_root()
    if model.settings.covariance != "model" or data is not None:
        root = Refits(model, data).full.covariance_root()
    # Aliased columns have no variance, nor do those that only separated rows could decide.
    is_free = np.count_nonzero(root, axis=1) > 0
    is_free[: model.columns.intercept] = False
    places = np.cumsum(is_free) - 1
    # The correlation is F'F. Its factors keep the digits that its own inverse would lose.
    factor = np.asarray(np.linalg.qr(normalised(root[is_free])[0].T, mode="r"))
    inverse = np.linalg.inv(factor).T
    terms, factors, freedoms = model.plan.terms, [], []
    for term in terms:
        own = places[term.columns][is_free[term.columns]]
        freedoms.append(len(own))
        if len(own):
            factors.append(np.exp(_log_volume(factor[:, own]) + _log_volume(inverse[:, own])))
        else:
            factors.append(np.inf if term.columns.start in model.estimates.aliased else np.nan)
    gvif, df = np.array(factors), np.array(freedoms, dtype=int)
    adjusted = gvif ** (0.5 / np.maximum(df, 1))
    return table_of(model, "term", [t.name for t in terms], gvif=gvif, df=df, adjusted=adjusted)


def _log_volume(columns: Floats) -> float:
    """The log determinant of the columns' cross-products."""
    return float(2 * np.log(np.abs(np.diag(np.linalg.qr(columns, mode="r")))).sum())
