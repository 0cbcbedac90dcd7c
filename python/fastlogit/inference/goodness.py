"""How well a model fits its training rows."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import _core
from ..data.selection import check_numeric, values_of
from ..results.residuals import linear_predictor
from ..results.training import Training, training_of
from ..util import normal
from ..util.checks import check_count
from ..util.errors import DataError, UnsupportedError, check_choice
from ..util.typing import Floats
from .common import ChiSquared, table_of, vector_of, weights_of

if TYPE_CHECKING:
    from ..results.result import FitResult


class _Fitted(NamedTuple):
    """The rows that count."""

    weights: Floats
    y: Floats
    p: Floats
    q: Floats
    """1 − p, with its own digits."""

    @classmethod
    def of(cls, model: FitResult, training: Training) -> _Fitted:
        eta, y = linear_predictor(model, training), training.in_memory("a fitted value").y
        p, q = (_core.link_term(model.link, term, eta) for term in ("probability", "complement"))
        return cls(weights_of(training), training.used(y), p, q)


def pseudo_r2(model: FitResult, kind: str = "mcfadden", *, data: Any = None) -> float:
    """The "mcfadden", "nagelkerke", "cox_snell" or "tjur" R².

    Grouped rows count as their single trials, so the value does not depend on the grouping.
    """
    check_choice("kind", kind, ("mcfadden", "nagelkerke", "cox_snell", "tjur"))
    size, null = model.statistics.sample_size, model.null_deviance
    needs_rows = model.response.grouped or model.settings.weight_type == "sampling"
    if kind == "tjur" or needs_rows:
        weights, y, p, _ = _Fitted.of(model, training_of(model, data, check=False))
        if kind == "tjur":
            return float(
                np.average(p, weights=weights * y) - np.average(p, weights=weights * (1 - y))
            )
        from scipy.special import entr

        size, null = float(weights.sum()), null + 2 * float(weights @ (entr(y) + entr(1 - y)))
    elif data is not None:
        training_of(model, data)
    gain = model.null_deviance - model.deviance
    if kind == "mcfadden":
        return float(gain / null)
    return -math.expm1(-gain / size) / (-math.expm1(-null / size) if kind == "nagelkerke" else 1)


def hosmer_lemeshow(model: FitResult, groups: int = 10, *, data: Any = None) -> ChiSquared:
    """Compare observed and expected events between quantiles of the fitted probability.

    Tied rows stay together, so there may be fewer groups, and degrees of freedom, than asked for.
    """
    check_count("groups", groups)
    model.covariance_root()
    if model.settings.weight_type == "sampling" or "clustered" in model.settings.covariance:
        raise UnsupportedError(
            "the Hosmer-Lemeshow test counts independent trials, which sampling weights and "
            "clusters do not give. Look at binned_residuals instead."
        )
    weights, y, p, q = _Fitted.of(model, training_of(model, data, check=False))
    edges = _edges(p, weights, groups)
    size, observed, events, others = bin_sums(p, edges, weights, y, p, q)
    if (count := len(size)) < 3:
        raise DataError(
            f"the test needs at least 3 groups, and these fitted probabilities make {count}. Ask "
            "for more groups, or test the model against one with more terms."
        )
    # The rarer outcome's expectation has more digits.
    excess = np.where(events < others, observed - events, others - (size - observed))
    variance = events * others / (events + others)
    parts = np.divide(excess**2, variance, out=np.zeros(count), where=variance > 0)
    return ChiSquared.of(parts.sum(), count - 2, "Hosmer-Lemeshow test")


def binned_residuals(
    model: FitResult, by: Any = None, *, bins: int | None = None, data: Any = None
) -> Any:
    """The mean of observed less fitted, in bins of about equal size.

    Each bin has its `mean` of `by`, its `weight`, its `residual`, and the `bound` that 95% of
    residuals stay within if the model is right and rows are independent.

    Args:
        by: A column's name, or a number for each row. By default, the fitted probability.
        bins: By default the square root of the number of rows, and at most 100.
        data: The training rows, which a loaded model needs.
    """
    training = training_of(model, data, check=False)
    weights, y, p, q = _Fitted.of(model, training)
    is_sampled, x = model.settings.weight_type == "sampling", p
    if by is not None:
        vector = vector_of(by, "by", training.in_memory("a residual"))
        check_numeric(*vector, "by")
        x = training.used(values_of(vector, None))
        if not (known := ~np.isnan(x)).any():
            raise DataError("by is missing in every row that the model uses.")
        if not known.all():
            weights, y, p, q, x = (values[known] for values in (weights, y, p, q, x))
    counts = np.ones(len(x)) if is_sampled else weights
    if bins is None:
        bins = max(1, min(100, math.isqrt(int(counts.sum()))))
    check_count("bins", bins)
    spread = p * q * weights if is_sampled else p * q
    weight, *sums = bin_sums(x, _edges(x, counts, bins), weights, x, y - p, spread)
    mean, residual, variance = sums / weight
    columns = {"mean": mean, "weight": weight, "residual": residual}
    bound = normal.quantile(0.95) * np.sqrt(variance / weight)
    return table_of(model, "bin", range(len(weight)), **columns, bound=bound)


def bin_sums(x: Floats, edges: list[float], weights: Floats | None, *columns: Floats) -> Floats:
    """The weight, then each column's weighted sum, in each bin of `x` that has any rows."""
    sums = _core.binned_sums(x, edges, weights, columns)
    return sums[sums[:, 0] > 0].T


def _edges(x: Floats, counts: Floats, most: int) -> list[float]:
    """R's inner quantiles of the values repeated `counts` times."""
    # A curve of one class is its distribution function, from the top down.
    weights = None if (counts == 1).all() else counts
    falling, _, ends = _core.roc_curve(np.zeros(len(x), np.uint8), -x, weights)
    total = float(ends[-1])
    most = min(most, math.ceil(total))
    place, share = np.divmod(np.arange(most + 1) * (total - 1) / most, 1)
    below, above = -falling.take(ends.searchsorted((place, place + 1), "right"), mode="clip")
    return sorted(set((below + share * (above - below)).tolist()))[1:-1]
