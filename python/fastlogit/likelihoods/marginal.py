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
# The most that either may move the linear predictor of a row that matters.
_LAST_MOVE = 5e-4
_STEPS_IN_A_ROUND = 25
_MOST_ROUNDS, _MOST_WIDE_ROUNDS = 40, 5
# Differences lose their accuracy along a direction that is this much flatter than was expected.
_LEAST_CURVATURE = 1e-2


class UnboundedError(ConvergenceError):
    """A variance grew too large for its integral to be approximated."""


class ParameterShape(NamedTuple):
    """The core's parameters are the coefficients, and then entries of a covariance root."""

    coefficients: int
    diagonal: list[int]
    """The positions of that root's diagonal."""
    widest: float
    """The largest standard deviation that the effects may give the linear predictor."""


class Maximum(NamedTuple):
    """A maximum of the marginal likelihood, in the core's parameters."""

    parameters: Floats
    deviance: float
    root: Floats
    """RR' is the inverse of the Hessian in all the parameters."""
    nodes: int
    iterations: int


def maximise(
    core: _core.Marginal, start: Floats, shape: ParameterShape, nodes: int | None
) -> Maximum:
    """Climb by quasi-Newton steps, until the exact Hessian confirms a maximum.

    `nodes` is None for as many as the answer needs.
    """
    at, root, iterations = start, _rough_root(core, start, shape.diagonal), 0
    count = nodes or _enough_nodes(core, at, root, NODE_COUNTS[0], roughly=True)
    wide_rounds = 0
    for _ in range(_MOST_ROUNDS):
        core.use_nodes(gauss_hermite(count))
        at, steps = core.climb(at, root, _STEPS_IN_A_ROUND)
        iterations += steps + 1
        # A long step can overshoot on a likelihood that is nearly flat, and then come back.
        is_wide = bool(np.linalg.norm(at[shape.coefficients :]) > shape.widest)
        if (wide_rounds := (wide_rounds + 1) * is_wide) > _MOST_WIDE_ROUNDS:
            break
        if nodes is None and (needed := _enough_nodes(core, at, root, count)) > count:
            count = needed
            continue
        core.use_nodes(gauss_hermite(count))
        root = _triangular(root)
        deviance, gradient, hessian, moves = _differences(core, at, root)
        if not np.isfinite(hessian).all():
            break
        curvatures, axes = np.linalg.eigh(hessian)
        axes /= np.sqrt(np.maximum(abs(curvatures), 1e-4))
        step = -gradient @ root @ axes
        root, move = root @ axes, abs(moves @ axes @ step)
        if np.linalg.norm(step) > _LAST_STEP:
            continue
        at = at + root @ step / max(1, move)
        if (curvatures > _LEAST_CURVATURE).all() and move < _LAST_MOVE:
            if is_wide:
                break
            return Maximum(at, float(deviance - step @ step), root, count, iterations)
        if curvatures[0] < -_LEAST_CURVATURE:
            # The gradient is 0 at a variance of 0 even if that is a saddle, so step off it.
            at = at + root[:, 0] / 4
    if is_wide:
        raise UnboundedError("a variance grows without bound.")
    raise ConvergenceError(
        f"the fit had not converged after {iterations} iterations. The data may not determine "
        "every variance and correlation: try fewer random effects, or || for uncorrelated ones."
    )


def _differences(
    core: _core.Marginal, at: Floats, root: Floats
) -> tuple[float, Floats, Floats, Floats]:
    """The deviance, the gradient, and the Hessian along the columns of `root`.

    A row with an extreme value can hold a coefficient back while it moves thousands of times as
    fast as the others. The last result is how far each column moves such a row's η.
    """
    length = _DIFFERENCE
    while True:
        (*cubes, deviance), gradients = core.gradients_around(at, length * root.T)
        pulls = np.cbrt(cubes) / length
        moves = pulls * (pulls @ pulls)
        if not (fastest := np.linalg.norm(moves)) * length > _LAST_MOVE or length < 1e-12:
            hessian = (gradients[:-1] - gradients[-1]) @ root / length
            return deviance, gradients[-1], (hessian + hessian.T) / 2, moves
        length = max(_LAST_MOVE / 5 / fastest, 1e-13)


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
    upper: Floats = np.linalg.qr(root[::-1].T).R.T[::-1, ::-1]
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
