"""Residuals, averaged in bins."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .canvas import EVENT, GUIDE, OTHER, axes, caption, check_model

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..results.result import FitResult


def binned_residuals(
    model: FitResult,
    by: Any = None,
    *,
    bins: int | None = None,
    data: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The mean residual in bins of the fitted probability, or of `by`: a column's name or values.

    If the model is right, about 95% of the points are within the band, and they form no pattern.
    """
    check_model(model)
    table = model.binned_residuals(by, bins=bins, data=data)
    x, residual, bound = (np.asarray(table[name]) for name in ("mean", "residual", "bound"))
    name = by if isinstance(by, str) else getattr(by, "name", None) or "Value"
    ax = axes(ax, "Fitted probability" if by is None else name, "Mean of observed − fitted")
    ax.axhline(0, **GUIDE)
    ax.fill_between(x, -bound, bound, color=OTHER, alpha=0.15, linewidth=0)
    outside = np.abs(residual) > bound
    ax.plot(x[~outside], residual[~outside], "o", color=OTHER, markersize=4.5)
    ax.plot(x[outside], residual[outside], "D", color=EVENT, markersize=4.5)
    caption(ax, f"{np.count_nonzero(outside)} of {len(x)} bins outside the 95% band")
    return ax
