"""Orthogonal polynomials and splines, as the piecewise polynomials that a plan holds."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..util.typing import Floats


class Pieces(NamedTuple):
    """The fields of a plan's curve. The coefficients are indexed by column, piece and power."""

    breaks: list[float]
    origins: list[float]
    scale: float
    coefficients: Floats


def orthonormalise(
    points: Floats, weights: Floats | None, degree: int
) -> tuple[Floats, list[float], list[float]]:
    """Lanczos's process on points of about unit size: a row for each degree, and the recurrence.

    It stops early if there are too few distinct points.
    """
    basis = np.empty((degree + 1, len(points)))
    basis[0] = len(points) ** -0.5 if weights is None else np.sqrt(weights / weights.sum())
    alphas: list[float] = []
    betas: list[float] = []
    for k in range(degree + 1):
        following = points * basis[k]
        alphas.append(float(np.einsum("i,i", following, basis[k])))
        if k == degree:
            break
        # The second sweep takes out what rounding left of the earlier rows.
        for row in [*basis[max(0, k - 1) : k + 1], *basis[: k + 1]]:
            following -= np.einsum("i,i", following, row) * row
        norm = math.sqrt(np.einsum("i,i", following, following))
        if norm < 1e-10:
            break
        betas.append(norm)
        np.divide(following, norm, out=basis[k + 1])
    return basis[: len(alphas)], alphas, betas


def recurrence(
    points: Floats, weights: Floats | None, degree: int
) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The alphas and betas of the polynomials that are orthonormal over weighted points.

    They obey ``beta[k] p[k+1](x) = (x - alpha[k]) p[k](x) - beta[k-1] p[k-1](x)``.
    """
    low, high = float(points.min()), float(points.max())
    if low == high:
        return (low,), ()
    centre = float(np.average(points, weights=weights))
    reach = max(high - centre, centre - low)
    _, alphas, betas = orthonormalise((points - centre) / reach, weights, degree)
    return tuple(centre + reach * a for a in alphas), tuple(reach * b for b in betas)


def powers(degree: int) -> Pieces:
    """R's ``poly(raw = TRUE)``."""
    return Pieces([], [0.0], 1.0, np.eye(degree + 1)[1:, None, :])


def orthogonal(alphas: Sequence[float], betas: Sequence[float], n: float, reach: float) -> Pieces:
    """R's ``poly``: unit columns over `n` rows, which are within `reach` of their mean."""
    table = np.zeros((len(alphas), len(alphas)))
    table[0, 0] = n**-0.5
    for k, beta in enumerate(betas):
        table[k + 1, 1:] = reach * table[k, :-1]
        table[k + 1] -= (alphas[k] - alphas[0]) * table[k]
        if k:
            table[k + 1] -= betas[k - 1] * table[k - 1]
        table[k + 1] /= beta
    return Pieces([], [alphas[0]], reach, table[1:, None, :])


def b_spline(inner: list[float], low: float, high: float, degree: int, intercept: bool) -> Pieces:
    """R's ``bs``. Beyond the boundary knots, the end pieces carry on."""
    origins = sorted({low, *inner} - {high})
    table = _b_splines(inner, low, high, degree, origins)
    return Pieces(origins[1:], origins, high - low, table[0 if intercept else 1 :])


def natural_spline(inner: list[float], low: float, high: float, intercept: bool) -> Pieces:
    """R's ``ns``: the cubic splines that are straight lines beyond the boundary knots."""
    breaks = sorted({low, *inner, high})
    origins = [low, *breaks]
    table = _b_splines(inner, low, high, 3, origins)[0 if intercept else 1 :]
    # R's basis for those with no curvature at the ends is the one that Householder's QR gives.
    # Adding zero turns -0.0, which would flip a reflection, into 0.0.
    rotation, _ = np.linalg.qr(table[:, [0, -1], 2] + 0.0, mode="complete")
    table = np.einsum("bc,bpk->cpk", rotation[:, 2:], table)
    table[:, [0, -1], 2:] = 0
    return Pieces(breaks, origins, high - low, table)


def restricted_cubic_spline(knots: list[float]) -> Pieces:
    """Harrell's basis: x, then truncated cubes that are made straight beyond the last knot."""
    at, origins = np.array(knots), np.array([knots[0], *knots])
    span = knots[-1] - knots[0]
    # Each knot's truncated cube, by piece and power, over the square of the knots' range.
    distances = (origins - at[:, None]) / span
    cubes = np.stack([distances**3, 3 * distances**2, 3 * distances, distances**0], axis=-1) * span
    cubes *= (np.arange(len(origins)) > np.arange(len(at))[:, None])[:, :, None]
    beyond = ((at[-2] - at[:-2]) / (at[-1] - at[-2]))[:, None, None]
    table = cubes[:-2] - (1 + beyond) * cubes[-2] + beyond * cubes[-1]
    table[:, -1, 2:] = 0
    line = np.zeros((1, len(origins), 4))
    line[0, :, 0], line[0, :, 1] = origins, span
    return Pieces(knots, origins.tolist(), span, np.concatenate([line, table]))


def _b_splines(
    inner: list[float], low: float, high: float, degree: int, origins: list[float]
) -> Floats:
    """Each B-spline's expansion about each origin: Cox and de Boor's recursion, on polynomials."""
    knots = np.array([low] * (degree + 1) + sorted(inner) + [high] * (degree + 1))
    at = np.array(origins)
    last = np.searchsorted(knots, high) - 1
    table = np.zeros((len(knots) - 1, len(at), degree + 1))
    table[np.minimum(np.searchsorted(knots, at, side="right") - 1, last), range(len(at)), 0] = 1
    for order in range(1, degree + 1):
        starts, ends = knots[:-order, None, None], knots[order:, None, None]
        table /= np.where(ends > starts, ends - starts, np.inf)
        times_x = np.roll(table, 1, axis=2) * (high - low)
        rising = (at[:, None] - starts) * table + times_x
        falling = (ends - at[:, None]) * table - times_x
        table = rising[:-1] + falling[1:]
    return table
