"""Logistic regressions of the outcome on the predicted log odds."""

from typing import NamedTuple

import numpy as np

from .. import _core
from ..data.matrix import design_of
from ..data.table import Mask
from ..util.errors import ConvergenceError, SeparationError
from ..util.typing import Floats
from .roc import Roc

# Harrell's quantiles for the knots of a restricted cubic spline.
_KNOTS = ((0.05, 0.35, 0.65, 0.95), (0.1, 0.5, 0.9))


class CalibrationLine(NamedTuple):
    """A fit's coefficients, and a root R of their covariance RR'."""

    coefficients: Floats
    root: Floats


class ScoredRows(NamedTuple):
    """The weight of each class at each predicted log odds."""

    log_odds: Floats
    events: Mask
    weights: Floats
    squares: Floats | None

    @classmethod
    def of(cls, curve: Roc) -> "ScoredRows | None":
        """None if a probability of 0 or 1 was wrong. One that was right says nothing of a line."""
        from scipy.special import logit

        log_odds = logit(curve.thresholds[1:])
        ones, zeros = np.diff(curve.tp), np.diff(curve.fp)
        if (log_odds[-1] == -np.inf and ones[-1]) or (log_odds[0] == np.inf and zeros[0]):
            return None
        first, second = (np.flatnonzero((own > 0) & np.isfinite(log_odds)) for own in (ones, zeros))
        if not (len(first) and len(second)):
            return None
        events = np.arange(len(first) + len(second)) < len(first)
        squares = None
        if curve.squares:
            squares = np.r_[np.diff(curve.squares[0])[first], np.diff(curve.squares[1])[second]]
        weights = np.r_[ones[first], zeros[second]]
        return cls(np.r_[log_odds[first], log_odds[second]], events, weights, squares)

    def fit(self, columns: Floats, offset: Floats | None = None) -> CalibrationLine | None:
        """The regression on an intercept and these columns. None if it has no finite estimate."""
        y = self.events.astype(float)
        rows = _core.Rows(design_of(columns, True), y, self.weights, offset, None, "logit", None)
        try:
            fit = rows.fit(tol=1e-12)
        except (ConvergenceError, SeparationError):
            return None
        if fit.separation is not None or fit.aliased:
            return None
        root = fit.covariance_root()
        if self.squares is not None:
            # Sampling weights need the sandwich.
            design = np.column_stack([np.ones(len(y)), columns])
            eta = design @ fit.coefficients + (0 if offset is None else offset)
            residuals = y - _core.link_term("logit", "probability", eta)
            scores = design @ root * (residuals * np.sqrt(self.squares))[:, None]
            root = root @ np.linalg.qr(scores).R.T
        return CalibrationLine(fit.coefficients, root)

    def spline(self) -> tuple[Floats, CalibrationLine] | None:
        """The knots and the fit of a spline, with fewer knots if the rows cannot bear four."""
        for shares in (*_KNOTS, ()):
            knots = np.quantile(self.log_odds, shares, weights=self.weights, method="inverted_cdf")
            if (np.diff(knots) > 0).all() and (line := self.fit(spline_of(self.log_odds, knots))):
                return knots, line
        return None


def spline_of(x: Floats, knots: Floats) -> Floats:
    """The columns of a cubic spline that is linear beyond its knots. With none, just `x`."""
    if not len(knots):
        return x[:, None]
    cubes = (x[:, None] - knots).clip(min=0) ** 3
    bends = (cubes[:, :-1] - cubes[:, -1:]) / (knots[-1] - knots[:-1])
    return np.column_stack([x, bends[:, :-1] - bends[:, -1:]])
