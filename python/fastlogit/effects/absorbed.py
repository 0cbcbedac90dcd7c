"""The errors of average effects in a model whose fixed effects were absorbed.

Such an average depends on every fixed effect, but their covariance is never formed. So its
Jacobian has a column for each of them, which is eliminated here as the fit eliminated the effects.
"""

from typing import Any

import numpy as np

from ..inference import estimand
from ..inference.common import score_and_information
from ..inference.estimand import Estimand, WaldTests
from ..inference.sandwich_design import SandwichDesign
from ..results.result import FitResult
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
    per_trial = score_and_information(model.link, fitted.whole.eta[:, 0], frame.y)
    scores, information = (prior * values for values in per_trial)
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
    design = SandwichDesign(model) if _has_sandwich(model) else None

    by_slope, variances = averages.jacobian[:, :size].copy(), np.full(len(averages.values), np.nan)
    for k in np.flatnonzero(np.isfinite(averages.jacobian).all(axis=1)):
        solution, failed = cg(hessian, averages.jacobian[k, size:], rtol=1e-8, M=scaling)
        by_row = dummies @ solution
        through_effects = fitted.column_sums(fitted.whole, (information * by_row)[:, None])
        by_slope[k] -= model.estimates.layout.flatten(through_effects.T)
        if failed:
            continue
        if design is None:
            variances[k] = model.statistics.dispersion * information @ by_row**2
        else:
            # The slopes and the effects are not independent here, so this is the whole variance.
            variances[k], by_slope[k] = design.variance(by_slope[k], scores * by_row), 0
    return estimand.delta_method(model, Estimand(averages.values, by_slope), level, variances)


def clusters_hide_levels(grid: ReferenceGrid) -> bool:
    """Whether clusters hold whole absorbed levels, so that their errors leave out the effects'."""
    if not (grid.fixed_effects and _has_sandwich(grid.model)):
        return False
    design = SandwichDesign(grid.model)
    return any(design.holds_whole_levels(codes) for codes, _ in grid.fixed_effects)


def _has_sandwich(model: FitResult) -> bool:
    return model.settings.covariance.startswith("HC")
