"""A penalised path's coefficients, and its cross-validated loss."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .canvas import GUIDE, axes, caption, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..api.elastic_net import Path

_MOST_NAMED = 10
_MOST_LINES = 500
_MOST_COUNTS = 8


def coefficient_path(path: Path, *, ax: Axes | None = None) -> Axes:
    """Each coefficient against the penalty. The first to leave 0, then the largest, are named."""
    ax = _penalty_axes(path, ax, "Coefficient")
    slopes, names = np.asarray(path.coef)[:, path.intercept :], path.names[path.intercept :]
    moves = slopes != 0
    order = np.lexsort((-np.abs(slopes[-1]), moves.argmax(axis=0)))
    order = order[moves.any(axis=0)[order]]
    for column in order[:_MOST_NAMED]:
        ax.plot(path.penalties, slopes[:, column], label=plain(names[column]))
    if len(others := order[_MOST_NAMED:_MOST_LINES]):
        ax.plot(path.penalties, slopes[:, others], color="0.8", linewidth=0.7, zorder=0)
    if len(order) > _MOST_LINES:
        caption(ax, f"The first {_MOST_LINES} of {len(order):,} coefficients")
    if len(order):
        ax.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax


def validation_curve(path: Path, *, ax: Axes | None = None) -> Axes:
    """The held-out deviance against the penalty, with its standard errors and the two choices."""
    cv = path.cv
    ax = _penalty_axes(path, ax, "Mean held-out deviance")
    ax.errorbar(path.penalties, cv.loss, cv.se, fmt="o", markersize=3, ecolor="0.75")
    ax.axvline(cv.penalty_min, **GUIDE, label=f"min: {cv.penalty_min:.3g}")
    ax.axvline(cv.penalty_1se, **GUIDE, label=f"1se: {cv.penalty_1se:.3g}").set_linestyle(":")
    ax.legend()
    return ax


def _penalty_axes(path: Path, ax: Axes | None, ylabel: str) -> Axes:
    """Penalties along the bottom, and along the top how many coefficients they leave."""
    ax = axes(ax, "Penalty", ylabel)
    ax.set_xscale("log")
    marked = np.unique(np.linspace(0, len(path.penalties) - 1, _MOST_COUNTS).round().astype(int))
    top = ax.secondary_xaxis("top")
    top.set_xticks(path.penalties[marked], [f"{count:,}" for count in path.nonzero[marked]])
    top.minorticks_off()
    top.set_xlabel("Coefficients that are not 0")
    return ax
