"""Wald tests of linear hypotheses."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..plan.schema import Term
from ..util.errors import DataError, UnsupportedError, listing
from ..util.typing import Floats
from .common import ChiSquared, columns_of_terms, normalised
from .hypotheses import equations_of, zero_rows

if TYPE_CHECKING:
    from ..results.result import FitResult


def wald_test(model: FitResult, hypothesis: Any = None, rhs: Any = None) -> ChiSquared:
    """Test linear hypotheses jointly, with the model's covariance, robust or not.

    Args:
        hypothesis: Text such as ``"x1 = x2"``, ``"2*x1 - x2 = 0.5, x3 = 0"`` or a term's name; a
            list of such texts; or a matrix L with a column for each coefficient, to test Lβ = rhs.
            By default, that all coefficients but the intercept are 0.
        rhs: The right-hand sides of a matrix. By default 0.
    """
    model.covariance_root()
    texts = [hypothesis] if isinstance(hypothesis, str) else hypothesis
    is_text = isinstance(texts, list | tuple) and all(isinstance(text, str) for text in texts)
    if rhs is not None and (is_text or hypothesis is None):
        raise DataError('rhs goes with a matrix. In text, write it after "=".')
    if hypothesis is None:
        equations = zero_rows(model, range(model.columns.intercept, len(model.names)))
    elif is_text and texts:
        equations = np.vstack([equations_of(text, model) for text in texts])
    else:
        equations = _from_matrix(model, hypothesis, rhs)
    weights, values = equations[:, :-1], equations[:, -1]
    unknown = [model.names[j] for j in model.estimates.inestimable if weights[:, j].any()]
    if unknown:
        raise UnsupportedError(
            f"there is no finite estimate of {listing(unknown)}, and so no Wald test. Leave "
            "aliased columns out of it. Under separation, use drop1, lr_test or firth=True."
        )
    if hypothesis is not None and len(weights):
        weights, values = _independent(weights, values)
    gaps = weights @ model.estimates.coefficients - values
    return _test(model, gaps, weights @ model.covariance_root())


def wald_test_of_term(model: FitResult, term: Term) -> ChiSquared:
    """Whether a term's coefficients are all 0. NaN if one of them has no finite estimate."""
    estimates = model.estimates
    columns = [column for column in columns_of_terms([term]) if column not in estimates.aliased]
    if not dict(estimates.diverging).keys().isdisjoint(columns):
        return ChiSquared(np.nan, len(columns), np.nan, _method(model))
    return _test(model, estimates.coefficients[columns], model.covariance_root()[columns])


def _method(model: FitResult) -> str:
    covariance = model.settings.covariance
    return "Wald test" if covariance == "model" else f"Wald test ({covariance})"


def _from_matrix(model: FitResult, matrix: Any, rhs: Any) -> Floats:
    labels = matrix.keys() if hasattr(matrix, "keys") else None
    try:
        if labels is None:
            weights = np.array(matrix, dtype=float, ndmin=2)
        else:
            given = np.array([matrix[name] for name in labels], dtype=float).T
            weights = np.zeros((len(np.atleast_2d(given)), len(model.names)))
            weights[:, [model.names.index(name) for name in labels]] = given
        values = np.broadcast_to(np.asarray(0 if rhs is None else rhs, float), len(weights))
        equations = np.column_stack([weights, values])
    except (TypeError, ValueError):
        equations = np.empty((0, 0))
    if equations.shape[1] != len(model.names) + 1 or not np.isfinite(equations).all():
        raise DataError(
            f"the hypothesis must be text, or finite numbers with a column for each of the "
            f"{len(model.names)} coefficients, in their order or under their names; and rhs must "
            "have a number for each row."
        )
    return equations


def _test(model: FitResult, gaps: Floats, root: Floats) -> ChiSquared:
    """Whether these estimates, whose covariance has this root, are all 0."""
    if not len(gaps):
        return ChiSquared.of(0.0, 0, _method(model))
    spread, errors = normalised(root[:, root.any(axis=0)])
    triangle = np.asarray(np.linalg.qr(spread.T, mode="r"))
    if len(triangle) < len(gaps) or not np.abs(triangle.diagonal()).min() > 1e-13:
        raise UnsupportedError(
            f"the covariance is singular along these {len(gaps)} hypotheses, as it is when they "
            "are at least as many as the clusters. Test fewer at a time."
        )
    distances = np.linalg.solve(triangle.T, gaps / errors)
    return ChiSquared.of(float(distances @ distances), len(gaps), _method(model))


def _independent(weights: Floats, values: Floats) -> tuple[Floats, Floats]:
    """The equations without those that follow from the others."""
    from scipy.linalg import qr

    scaled, lengths = normalised(normalised(weights.T)[0].T)
    triangle, order = qr(scaled.T, mode="r", pivoting=True)
    kept = np.sort(order[: np.count_nonzero(np.abs(np.diag(triangle)) > 1e-10)])
    if not len(kept):
        raise DataError("the hypothesis says nothing about any coefficient.")
    if len(kept) < len(weights):
        targets = values / lengths
        implied = scaled @ np.linalg.lstsq(scaled[kept], targets[kept])[0]
        if np.abs(implied - targets).max() > 1e-9 * np.abs(targets).max():
            raise DataError("the hypotheses contradict each other, so they cannot all hold.")
    return weights[kept], values[kept]
