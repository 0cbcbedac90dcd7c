"""The sandwich covariance H⁻¹ M H⁻¹, from the information H and the meat M.

The meat is a sum of outer products of scores. It is taken in the fit's working basis, whose
columns are centred and scaled, because in the design's own columns it can lose all its digits.
"""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple, cast

import numpy as np

from .. import _core
from ..results.covariance import MANY_ROWS, compressed
from ..results.likelihood import Codes, Likelihood, Optimum, ScoredLikelihood
from ..util.errors import UnsupportedError
from ..util.typing import Floats

# Scores whose variance is below this share of what the model expects hold only rounding.
_ROUNDING = 1e-10
# Above this share, Cholesky's method needs no pivoting to tell a variance from rounding.
_CLEARLY_POSITIVE = 1e-3


class Bread(NamedTuple):
    """Takes scores to coefficients: H⁻¹ s is ``root @ axes.T @ s``."""

    root: Floats
    """The fit's covariance root."""
    axes: Floats
    """The same root, with a row for each column of the scores."""
    mean_weight: float
    """The meat grows with the square of the weights, and the information only in proportion."""

    @classmethod
    def of(cls, rows: Likelihood, fit: Optimum) -> Bread:
        """The bread for the scores that these rows give."""
        root, (_, _, count, weight) = fit.covariance_root(), rows.baseline()
        axes = _core.score_axes(fit) if isinstance(fit, _core.Fit) else np.eye(root.shape[1])
        return cls(root, axes, weight / count)

    def sandwich_root(self, meat: Floats) -> Floats:
        """A root of the sandwich, with no more columns than the meat's rank."""
        scales = np.sqrt(np.vecdot(self.axes, self.axes))
        factor = _semidefinite_root(meat, scales, _ROUNDING * min(self.mean_weight, 1))
        root: Floats = compressed(self.root) @ (compressed(self.axes).T @ factor)
        return root if root.shape[1] else np.zeros((len(root), 1))

    def clipped_root(self, meat: Floats) -> tuple[Floats, bool]:
        """A root of the sandwich with any negative variances raised to 0, and whether it had any.

        They are found along axes of unit information, so the predictors' units do not matter.
        """
        axes, least = compressed(self.axes), _ROUNDING * min(self.mean_weight, 1)
        variances, directions = np.linalg.eigh(axes.T @ (axes.T @ meat).T)
        sizes = np.sqrt(np.where(variances > least, variances, 0))
        return compressed(self.root) @ (directions * sizes), bool(variances.min(initial=0) < -least)


def _semidefinite_root(meat: Floats, scales: Floats, least: float) -> Floats:
    """L such that LL' is the meat, less what is below `least` once its columns are scaled.

    No row holds two levels of one factor, so where rows are independent, the levels' block is
    diagonal. It is then eliminated first, and only the rest needs Cholesky's method.
    """
    is_kept = meat.diagonal() * scales**2 > least
    if len(meat) < MANY_ROWS and is_kept.all():
        with suppress(np.linalg.LinAlgError):
            plain = np.asarray(np.linalg.cholesky(meat))
            if ((plain.diagonal() * scales) ** 2).min(initial=np.inf) > _CLEARLY_POSITIVE:
                return plain
    is_entry = meat != 0
    is_level = is_kept & (2 * np.count_nonzero(is_entry, axis=1) < len(meat))
    if np.count_nonzero(is_entry[is_level][:, is_level]) > np.count_nonzero(is_level):
        is_level[:] = False
    levels, others = np.flatnonzero(is_level), np.flatnonzero(is_kept & ~is_level)
    pivots = np.sqrt(meat[levels, levels])
    border = meat[others][:, levels] / pivots
    rest = (meat[others][:, others] - border @ border.T) * np.outer(scales[others], scales[others])
    lower, order, rank = rest, np.zeros(0, int), 0
    if rest.diagonal().max(initial=0) > least:
        from scipy.linalg.lapack import dpstrf

        lower, order, rank, _ = dpstrf(rest.T, least, lower=True, overwrite_a=True)
    root, ordered = np.zeros((len(meat), len(levels) + rank)), others[order - 1]
    root[levels, range(len(levels))], root[others, : len(levels)] = pivots, border
    root[ordered, len(levels) :] = np.tril(lower[: len(order), :rank]) / scales[ordered, None]
    return root


def row_meat(
    rows: Likelihood, fit: Optimum, leverage_power: int, frequencies: bool
) -> tuple[Floats, int | None]:
    """The meat where rows or matched sets are independent, and any row whose leverage is 1."""
    if isinstance(rows, _core.Rows):
        return _core.row_meat(rows, cast(_core.Fit, fit), leverage_power, frequencies)
    scores = own_scores(rows, fit, None, 0)
    return scores.T @ scores, None


def own_scores(rows: Likelihood, fit: Optimum, clusters: Codes | None, count: int) -> Floats:
    """The scores of a likelihood that sums its own, along the axes of its covariance root."""
    if not hasattr(rows, "scores"):
        raise UnsupportedError(
            "this model has no robust errors: its random effects already allow for rows that "
            "depend on each other. Or fit glm, and call robust(cluster=) on that."
        )
    return cast(ScoredLikelihood, rows).scores(fit, clusters, count) @ fit.covariance_root()


def sampling_root(rows: Likelihood, fit: Optimum) -> Floats:
    """A root of HC0, the covariance of a fit with sampling weights."""
    return Bread.of(rows, fit).sandwich_root(row_meat(rows, fit, 0, False)[0])
