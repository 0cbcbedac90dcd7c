"""Minimises scikit-learn's objective with the core's elastic net."""

from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import assert_all_finite

from .. import _core
from ..util.errors import DataError, NotFiniteError, warn
from ..util.typing import Floats
from .release import is_set
from .sample import CheckedData

# The share of the total weight that a class gets if it has none.
_ABSENT = 1e-12
# Times `tol` and the weight outside the commonest class, this bounds the sum of a lasso's
# violations. liblinear's rule is of the same kind, and this multiple of it gets further.
_LASSO_STRICTNESS = 0.15


def solve(
    model: Any,
    sample: CheckedData,
    alphas: list[float],
    l1_ratio: float,
    start: Floats | None = None,
) -> tuple[Floats, list[int]]:
    """The coefficients, as alphas (1 / C) × equations × columns, and each fit's iterations."""
    count = len(sample.classes)
    weights, by_class = _weights_of_every_class(sample)
    total = by_class.sum()
    family: dict[str, Any] = {"family": "multinomial", "classes": count} if count > 2 else {}
    try:
        _, coefficients, _, iterations, converged = _core.elastic_net(
            _core.Rows(sample.design, sample.codes, weights, None, None, "logit", None, **family),
            [alpha / total for alpha in alphas],
            l1_ratio,
            _penalty_factors(model, sample, l1_ratio),
            standardize=False,
            tol=min(model.tol, 1e-3) * 1e-4,
            gradient_tol=model.tol * (_lasso_scale(by_class) if l1_ratio else total),
            max_iter=model.max_iter,
            start=None if start is None else start.ravel(),
        )
    except NotFiniteError:
        assert_all_finite(sample.X, input_name="X")
        raise
    if not all(converged):
        warn(
            f"the fit failed to converge in max_iter={model.max_iter} iterations. Raise "
            "max_iter, or strengthen the penalty.",
            ConvergenceWarning,
        )
    if model.verbose:
        for alpha, steps in zip(alphas, iterations, strict=True):
            print(f"alpha={alpha:.4g}, l1_ratio={l1_ratio:g}: {steps} iterations")
    return coefficients.reshape(len(alphas), -1, sample.design.n_columns), iterations


def keep(model: Any, coefficients: Floats, dtype: Any = np.float64) -> None:
    """Set `coef_` and `intercept_` from one of the fits that `solve` gave."""
    dtype = np.float64 if model.solver == "liblinear" else dtype
    first = int(model.fit_intercept)
    model.coef_ = coefficients[:, first:].astype(dtype)
    model.intercept_ = coefficients[:, :first].sum(axis=1).astype(dtype)


def _weights_of_every_class(sample: CheckedData) -> tuple[Floats | None, Floats]:
    """The rows' weights, and the classes' totals.

    A class can have no weight, as in a small bag of a bagging ensemble, and then has no finite
    intercept. One of its rows gets a trace of weight, which makes its probability negligible.
    """
    weights, codes = sample.weights, sample.codes.astype(np.intp)
    by_class = np.bincount(codes, weights).astype(np.float64)
    if not by_class.any():
        raise DataError("the sample weights are all zero, so there is nothing to fit.")
    if weights is not None and not by_class.all():
        absent, weights = np.flatnonzero(by_class == 0), weights.copy()
        weights[[np.argmax(codes == code) for code in absent]] = _ABSENT * by_class.sum()
    return weights, by_class


def _lasso_scale(by_class: Floats) -> float:
    return float(_LASSO_STRICTNESS * max(by_class.sum() - by_class.max(), 1e-3 * by_class.sum()))


def _penalty_factors(model: Any, sample: CheckedData, l1_ratio: float) -> Floats:
    factors = np.ones(sample.design.n_columns)
    is_liblinear = model.solver == "liblinear"
    if is_liblinear and len(sample.classes) > 2:
        raise DataError(
            "The 'liblinear' solver does not support multiclass classification, here as in "
            "scikit-learn. Leave solver out, or wrap the estimator in OneVsRestClassifier."
        )
    if model.fit_intercept:
        # liblinear's intercept is the penalised coefficient of a constant column.
        scaling = model.intercept_scaling if is_set(model, "intercept_scaling") else 1
        factors[0] = is_liblinear and float(scaling) ** (-1 if l1_ratio == 1 else -2)
    return factors
