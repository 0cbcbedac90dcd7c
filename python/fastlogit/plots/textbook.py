"""The pictures that explain the method."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..metrics.inputs import read_numbers
from ..util.checks import check_number
from .canvas import GUIDE, axes, entry, named

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def sigmoid(limit: float = 7, *, ax: Axes | None = None) -> Axes:
    """Draw the logistic function: the probability at each log odds.

    Args:
        limit: The axis runs from `-limit` to `limit`.
        ax: The Axes to draw on, by default a new figure's.

    Returns:
        The matplotlib Axes.

    Examples:
        >>> fl.plots.sigmoid().get_xlabel()
        'Log odds'
    """
    check_number("limit", limit, "above 0", lambda value: value > 0)
    ax = axes(ax, "Log odds", "Probability")
    log_odds = np.linspace(-limit, limit, 401)
    ax.axhline(0.5, **GUIDE)
    ax.axvline(0, **GUIDE)
    ax.plot(log_odds, 1 / (1 + np.exp(-log_odds.clip(min=-700))))
    ax.set_yticks(np.linspace(0, 1, 5))
    return ax


def cost_history(models: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the cost after each step of gradient descent, with the steps on a log scale.

    Args:
        models: A fitted `LogisticRegressionGD`, its costs, or a dict of those by name.
        ax: The Axes to draw on, by default a new figure's.

    Returns:
        The matplotlib Axes.

    Examples:
        >>> fl.plots.cost_history([0.69, 0.55, 0.51]).get_ylabel()
        'Mean log loss'
    """
    histories = {
        name: read_numbers(getattr(model, "cost_", model), "cost_")
        for name, model in named(models).items()
    }
    ax = axes(ax, "Step", "Mean log loss")
    for name, costs in histories.items():
        # The lowest and highest cost of each stretch show an oscillation that sampling would hide.
        starts = np.unique(np.geomspace(1, len(costs), 2000).round().astype(np.intp)) - 1
        ends = np.column_stack([f.reduceat(costs, starts) for f in (np.maximum, np.minimum)])
        ax.plot(
            np.repeat(starts + 1, 2), ends.ravel(), label=entry(name, f"ends at {costs[-1]:.4g}")
        )
    ax.set_xscale("log")
    ax.legend(loc="upper right")
    return ax
