"""Maximising a mixed model's marginal likelihood, with as many quadrature nodes as it needs."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from .. import _core
from ..util.errors import ConvergenceError
from ..util.typing import Floats

NODE_COUNTS = (7, 9, 11, 15, 19, 25, 33, 45, 61, 85, 121, 171, 241, 341)
"""The rules that are tried in turn. Each is judged against the next but one."""

# What more nodes may change: the deviance, and the estimates in standard errors.
_DEVIANCE_ERROR = 2e-4
_ESTIMATE_ERROR = 3e-5
# In standard errors: the step for the Hessian's differences, and the longest last Newton step.
_DIFFERENCE = 2e-5
_LAST_STEP = 3e-4
_STEPS_IN_A_ROUND = 25
_MOST_ROUNDS = 20
# Differences lose their accuracy along a direction that is this much flatter than was expected.
_LEAST_CURVATURE = 1e-2


class UnboundedError(ConvergenceError):
    """A variance grew too large for any rule to integrate over."""


class Maximum(NamedTuple):
    """A maximum of the marginal likelihood, in the core's parameters."""

    parameters: Floats
    deviance: float
    root: Floats
    """RR' is the inverse of the Hessian in all the parameters."""
    nodes: int
    iterations: int


def maximise(
    core: _core.Marginal, start: Floats, diagonal: Sequence[int], nodes: int | None
) -> Maximum:
    """Climb by quasi-Newton steps, until the exact Hessian confirms a maximum.

    `diagonal` has the positions of the covariance root's diagonal among the parameters. `nodes` is
    None for as many as the answer needs.
    """
    at, root, iterations = start, _rough_root(core, start, diagonal), 0
    count = nodes or _enough_nodes(core, at, root, NODE_COUNTS[0], roughly=True)
    for _ in range(_MOST_ROUNDS):
        core.use_nodes(gauss_hermite(count))
        at, steps = core.climb(at, root, _STEPS_IN_A_ROUND)
        iterations += steps
        if nodes is None and (needed := _enough_nodes(core, at, root, count)) > count:
            count = needed
            continue
        core.use_nodes(gauss_hermite(count))
        root = _triangular(root)
        deviance, gradients = core.gradients_around(at, _DIFFERENCE * root.T)
        hessian = (gradients[:-1] - gradients[-1]) @ root / _DIFFERENCE
        if not np.isfinite(hessian).all():
            break
        curvatures, axes = np.linalg.eigh((hessian + hessian.T) / 2)
        root = root @ axes / np.sqrt(np.maximum(abs(curvatures), 1e-4))
        step = -gradients[-1] @ root
        if np.linalg.norm(step) > _LAST_STEP:
            continue
        if (curvatures > _LEAST_CURVATURE).all():
            return Maximum(at + root @ step, deviance - step @ step, root, count, iterations + 1)
        if curvatures[0] < -_LEAST_CURVATURE:
            # The gradient is 0 at a variance of 0 even if that is a saddle, so step off it.
            at = at + root[:, 0] / 4
    raise ConvergenceError(
        f"the fit had not converged after {iterations} iterations. The data may not determine "
        "every variance and correlation: try fewer random effects, or || for uncorrelated ones."
    )


@cache
def gauss_hermite(count: int) -> list[tuple[float, float]]:
    """The positions and log weights of the Gauss-Hermite rule for a standard normal variable."""
    if count == 1:
        return [(0.0, 0.0)]
    from numpy.polynomial.hermite_e import hermegauss

    positions, weights = hermegauss(count)
    return list(zip(positions.tolist(), np.log(weights / weights.sum()).tolist(), strict=True))


def _rough_root(core: _core.Marginal, at: Floats, diagonal: Sequence[int]) -> Floats:
    """A root of a first guess at the inverse information."""
    information, (_, gradient) = core.average_information(at), core.evaluate(at)
    # A standard deviation has twice the information of a coefficient of the same column.
    information[diagonal, :] *= np.sqrt(2)
    information[:, diagonal] *= np.sqrt(2)
    # The variance is its square, which adds the curvature that remains as it falls to 0.
    information[diagonal, diagonal] += np.maximum(gradient[diagonal] / at[diagonal], 0)
    scales = 1 / np.sqrt(information.diagonal() + 1e-12)
    values, axes = np.linalg.eigh(information * scales * scales[:, None])
    root: Floats = scales[:, None] * axes / np.sqrt(np.maximum(values, 1e-10))
    return root


def _triangular(root: Floats) -> Floats:
    """An upper triangular root of the same matrix. Steps along it change few parameters each."""
    upper: Floats = np.linalg.qr(root[::-1].T, "r").T[::-1, ::-1]
    return upper


def _enough_nodes(
    core: _core.Marginal, at: Floats, root: Floats, fewest: int, *, roughly: bool = False
) -> int:
    """The first rule from `fewest` on that more nodes do not change at these parameters."""

    @cache
    def evaluate(count: int) -> tuple[float, Floats]:
        core.use_nodes(gauss_hermite(count))
        return core.evaluate(at)

    counts = NODE_COUNTS[NODE_COUNTS.index(fewest) :]
    for count, finer in zip(counts, counts[2:], strict=False):
        (deviance, gradient), (finer_deviance, finer_gradient) = evaluate(count), evaluate(finer)
        shift = np.linalg.norm((gradient - finer_gradient) @ root)
        if abs(deviance - finer_deviance) < _DEVIANCE_ERROR and shift < _ESTIMATE_ERROR:
            return count
    if roughly:
        return NODE_COUNTS[-3]
    raise UnboundedError("a variance is too large for quadrature to integrate over.")
