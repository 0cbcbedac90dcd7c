"""Minimises scikit-learn's objective with the core's elastic net."""

from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import assert_all_finite

from .. import _core
from ..data.matrix import design_of
from ..util.errors import DataError, NotFiniteError, warn
from ..util.typing import Floats
from .release import is_set
from .sample import Sample

_MOST_KERNEL_ROWS = 1000


def solve(
    model: Any, sample: Sample, alphas: list[float], l1_ratio: float, start: Floats | None = None
) -> tuple[Floats, list[int]]:
    """A row of coefficients for each alpha (1 / C), intercept first, and their iterations."""
    weights, design, root = sample.weights, sample.design, None
    if l1_ratio == 0 and start is None:
        heaviest = 1 if weights is None else weights.max()
        most_noise = model.tol * min(alphas) / heaviest
        if (root := _kernel_root(sample.X, len(alphas), most_noise)) is not None:
            design = design_of(root, bool(model.fit_intercept))
    factors = np.ones(design.n_columns)
    total = len(sample.events) if weights is None else weights.sum()
    if weights is not None and not weights @ sample.events > 0 < weights @ (1 - sample.events):
        raise DataError("the samples whose weight is not zero must hold both classes.")
    if model.fit_intercept:
        # liblinear's intercept is the penalised coefficient of a constant column.
        power = -1 if l1_ratio == 1 else -2
        scaling = model.intercept_scaling if is_set(model, "intercept_scaling") else 1
        factors[0] = model.solver == "liblinear" and float(scaling) ** power
    try:
        _, coefficients, _, iterations, converged = _core.elastic_net(
            _core.Rows(design, sample.events, weights, None, None, "logit", None),
            [alpha / total for alpha in alphas],
            l1_ratio,
            factors,
            standardize=False,
            tol=min(model.tol, 1e-3) * 1e-4,
            slope_tol=model.tol,
            max_iter=model.max_iter,
            start=start,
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
        for alpha, count in zip(alphas, iterations, strict=True):
            print(f"alpha={alpha:.4g}, l1_ratio={l1_ratio:g}: {count} iterations")
    path = coefficients.reshape(len(iterations), -1)
    if root is not None:
        intercepts, slopes = np.hsplit(path, [int(model.fit_intercept)])
        by_row = solve_triangular(root, slopes.T, trans="T", lower=True, check_finite=False)
        path = np.hstack([intercepts, by_row.T @ sample.X])
    return path, iterations


def keep(model: Any, coefficients: Floats, dtype: Any = np.float64) -> None:
    """Set `coef_` and `intercept_` from a row that `solve` gave."""
    dtype = np.float64 if model.solver == "liblinear" else dtype
    model.coef_ = coefficients[None, int(model.fit_intercept) :].astype(dtype)
    model.intercept_ = np.array([coefficients[0] if model.fit_intercept else 0], dtype)


def _kernel_root(X: Any, fits: int, most_noise: float) -> Floats | None:
    """For a few very long rows, a square L with LL' = XX', on which the ridge has the same fit.

    None if that would not be quicker, or if rounding in XX' could exceed `most_noise`.
    """
    rows, columns = X.shape
    # XX' costs a pass over X for every few dozen rows, which one fit does not always repay.
    least_width = rows * (4 if fits > 1 or rows <= _MOST_KERNEL_ROWS // 4 else 8)
    if type(X) is not np.ndarray or rows > _MOST_KERNEL_ROWS or columns < least_width:
        return None
    with np.errstate(all="ignore"):
        X = X.astype(np.float64, copy=False)
        kernel = X @ X.T
    # This much on the diagonal outweighs the rounding, so that dependent rows have a factor too.
    noise = 1e-13 * kernel.diagonal().max()
    if not 0 < noise < most_noise:
        return None
    kernel[np.diag_indices(rows)] += noise
    try:
        return np.linalg.cholesky(kernel)
    except np.linalg.LinAlgError:
        return None
