"""The pictures that explain the method."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _core
from ..metrics.inputs import read_numbers
from ..util.checks import check_number
from .canvas import GUIDE, axes, entry, named

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def sigmoid(limit: float = 7, *, ax: Axes | None = None) -> Axes:
    """The probability at each log odds from `-limit` to `limit`."""
    check_number("limit", limit, "above 0", lambda value: value > 0)
    ax = axes(ax, "Log odds", "Probability")
    log_odds = np.linspace(-limit, limit, 401)
    ax.axhline(0.5, **GUIDE)
    ax.axvline(0, **GUIDE)
    ax.plot(log_odds, _core.link_term("logit", "probability", log_odds))
    ax.set_yticks(np.linspace(0, 1, 5))
    return ax


def cost_history(models: Any, *, ax: Axes | None = None) -> Axes:
    """The cost after each step of a `LogisticRegressionGD`, or of a dict of them by name.

    Steps are on a log scale, since most of the fall comes early.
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
