"""The commonest scorers for a whole path at once. scikit-learn's check their input at each call."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit

from .. import _core
from ..util.typing import Floats

_NUMBERS_AT_A_TIME = 1 << 22


def path_scores(
    scoring: Any, X: Any, events: Floats, weights: Any, path: Floats, has_intercept: bool
) -> list[float] | None:
    """Each row of the path's score on these rows, or None if only the scorer itself can tell."""
    score = _SCORES.get(scoring) if isinstance(scoring, str) else None
    counted = events if weights is None else events[weights > 0]
    if score is None or not 0 < counted.sum() < len(counted):
        return None
    scores, step = [], max(1, _NUMBERS_AT_A_TIME // len(events))
    for part in np.split(path, range(step, len(path), step)):
        log_odds = X @ part[:, int(has_intercept) :].T + (part[:, 0] if has_intercept else 0)
        scores += [score(events == 1, eta, weights) for eta in np.ascontiguousarray(log_odds.T)]
    return scores


def _accuracy(events: Any, log_odds: Floats, weights: Any) -> float:
    return float(np.average((log_odds > 0) == events, weights=weights))


def _neg_log_loss(events: Any, log_odds: Floats, weights: Any) -> float:
    least = np.finfo(np.float64).eps
    chances = np.abs(~events - expit(log_odds)).clip(least, 1 - least)
    return float(np.average(np.log(chances), weights=weights))


def _roc_auc(events: Any, log_odds: Floats, weights: Any) -> float:
    return _core.roc_area(events.view(np.uint8), log_odds, weights)


_SCORES: dict[str, Callable[[Any, Floats, Any], float]] = {
    "accuracy": _accuracy,
    "neg_log_loss": _neg_log_loss,
    "roc_auc": _roc_auc,
}
