"""The errors of average effects in a model whose fixed effects were absorbed.

Such an average depends on every fixed effect, but their covariance is never formed. So its
Jacobian has a column for each of them, which is eliminated here as the fit eliminated the effects.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..inference import estimand
from ..inference.common import score_and_information
from ..inference.estimand import Estimand, WaldTests
from ..inference.sandwich_design import SandwichDesign
from ..results.result import FitResult
from ..util.typing import Floats
from .grid import ReferenceGrid
from .rows import grid_of

# The residual that a solution may leave, for a gradient of length 1.
_TOLERANCE = 1e-8
# The averages that share a basis. Finding one takes time in the square of their number.
_AT_ONCE = 256


def delta_method(grid: ReferenceGrid, averages: Estimand, level: float) -> WaldTests:
    """The Wald tests of averages over a grid, as a fit with a dummy for each level gives them."""
    model, size = grid.model, grid.model.estimates.layout.size
    if not grid.fixed_effects:
        return estimand.delta_method(model, averages, level)
    from scipy import sparse
    from scipy.sparse.linalg import cg

    assert model.training is not None
    fitted, frame = grid_of(model, "average"), model.training.in_memory("effects")
    prior = frame.row_weights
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

    def solve(gradient: Floats) -> Floats | None:
        solution, failed = cg(hessian, gradient, rtol=0, atol=_TOLERANCE, M=scaling)
        return None if failed else solution

    def through_effects(solution: Floats) -> Floats:
        sums = fitted.column_sums(fitted.whole, (information * (dummies @ solution))[:, None])
        return model.estimates.layout.flatten(sums.T)

    by_slope, variances = averages.jacobian[:, :size].copy(), np.full(len(averages.values), np.nan)
    finite = np.flatnonzero(np.isfinite(averages.jacobian).all(axis=1))
    for start in range(0, len(finite), _AT_ONCE):
        block = finite[start : start + _AT_ONCE]
        mixes, solutions = _solve_all(solve, averages.jacobian[block, size:])
        by_slope[block] -= mixes @ np.array([through_effects(own) for own in solutions])
        if design is None:
            covariance = model.statistics.dispersion * solutions @ (hessian @ solutions.T)
            variances[block] = np.vecdot(mixes @ covariance, mixes)
        else:
            # The slopes and the effects are not independent here, so this is the whole variance.
            influences = (scores * (dummies @ solution) for solution in solutions)
            variances[block] = design.variances(by_slope[block], mixes, influences)
            by_slope[block] = 0
    return estimand.delta_method(model, Estimand(averages.values, by_slope), level, variances)


def _solve_all(
    solve: Callable[[Floats], Floats | None], gradients: Floats
) -> tuple[Floats, Floats]:
    """The solution for each row of `gradients`, as a product of mixes and a few solutions.

    Averages that differ in one predictor have nearly dependent gradients. So only a basis of them
    is solved for, found by Gram-Schmidt with pivoting. A mix is NaN where the solver failed.
    """
    lengths = np.linalg.norm(gradients, axis=1)
    rest = gradients / np.where(lengths > 0, lengths, 1)[:, None]
    mixes, solutions = [], []
    while (squares := np.vecdot(rest, rest)).max() > _TOLERANCE**2:
        pivot = squares.argmax()
        if (solution := solve(rest[pivot])) is None:
            rest[pivot], lengths[pivot] = 0, np.nan
            continue
        mixes.append(rest @ rest[pivot] / squares[pivot])
        solutions.append(solution)
        rest -= np.outer(mixes[-1], rest[pivot])
    # A solution of 0 carries the failures even if there is no other.
    mixes, solutions = [*mixes, np.zeros(len(rest))], [*solutions, np.zeros(rest.shape[1])]
    return np.transpose(mixes) * lengths[:, None], np.array(solutions)


def clusters_hide_levels(grid: ReferenceGrid) -> bool:
    """Whether clusters hold whole absorbed levels, so that their errors leave out the effects'."""
    if not (grid.fixed_effects and _has_sandwich(grid.model)):
        return False
    design = SandwichDesign(grid.model)
    return any(design.holds_whole_levels(codes) for codes, _ in grid.fixed_effects)


def _has_sandwich(model: FitResult) -> bool:
    return model.settings.covariance.startswith("HC")
