"""The errors of average effects in a model whose fixed effects were absorbed.

Such an average depends on every fixed effect, but their covariance is never formed. So its
Jacobian has a column for each of them, which is eliminated here as the fit eliminated the effects.
"""

from typing import Any

import numpy as np

from ..inference import estimand
from ..inference.estimand import Estimand, WaldTests
from ..util.typing import Floats
from .grid import ReferenceGrid
from .rows import grid_of


def delta_method(grid: ReferenceGrid, averages: Estimand, level: float) -> WaldTests:
    """The Wald tests of averages over a grid, as a fit with a dummy for each level gives them."""
    model, size = grid.model, grid.model.estimates.layout.size
    if not grid.fixed_effects:
        return estimand.delta_method(model, averages, level)
    from scipy import sparse
    from scipy.sparse.linalg import cg

    assert model.training is not None
    fitted, frame = grid_of(model, "average"), model.training.in_memory("effects")
    prior = np.ones(len(frame.y)) if frame.weights is None else frame.weights
    information = prior * _information(grid, fitted.whole.eta)
    rows = np.arange(len(prior))
    dummies: Any = sparse.hstack(
        [
            sparse.csr_array((np.ones(len(rows)), (rows, codes)), (len(rows), count))
            for codes, count in grid.fixed_effects
        ],
        format="csr",
    )
    hessian = dummies.T @ sparse.diags_array(information) @ dummies
    scaling = sparse.diags_array(1 / hessian.diagonal().clip(min=1e-300))
    # Sampling weights are constants that multiply a row's score, and not repeats of the row.
    spread = information * (prior if model.settings.weight_type == "sampling" else 1)

    by_slope, variances = averages.jacobian[:, :size].copy(), np.full(len(averages.values), np.nan)
    for k in np.flatnonzero(np.isfinite(averages.jacobian).all(axis=1)):
        solution, failed = cg(hessian, averages.jacobian[k, size:], rtol=1e-8, M=scaling)
        by_row = dummies @ solution
        through_effects = fitted.column_sums(fitted.whole, (information * by_row)[:, None])
        by_slope[k] -= model.estimates.layout.flatten(through_effects.T)
        variances[k] = np.nan if failed else model.statistics.dispersion * spread @ by_row**2
    return estimand.delta_method(model, Estimand(averages.values, by_slope), level, variances)


def _information(grid: ReferenceGrid, eta: Floats) -> Floats:
    """The Fisher information of one trial about its linear predictor."""
    family = grid.model.family
    variances = family.probabilities(eta, np.zeros(0)).prod(axis=1)
    squares = family.link_term("density", eta[:, 0]) ** 2
    information: Floats = squares / variances.clip(min=1e-300)
    return information
