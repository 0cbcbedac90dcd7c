"""What every plot shares. Colours come from matplotlib's cycle, so the user's style applies."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..results.result import FitResult
from ..util.errors import DataError, require

if TYPE_CHECKING:
    from matplotlib.axes import Axes

OTHER, EVENT = "C0", "C1"
GUIDE: dict[str, Any] = {"color": "0.55", "linestyle": "--", "linewidth": 1, "zorder": 1}
"""The style of a line that the data is judged against."""
SQUARE = (5, 5)
MOST_POINTS = 4000
LINES = ("-", "--", ":", "-.")


def axes(
    ax: Axes | None, xlabel: object, ylabel: object, *, size: tuple[float, float] | None = None
) -> Axes:
    """The given Axes or a new figure's, labelled."""
    if ax is None:
        pyplot = require("matplotlib.pyplot", "plot")
        ax = pyplot.figure(layout="constrained", figsize=size).add_subplot()
        ax.spines[["top", "right"]].set_visible(False)
    elif not hasattr(ax, "plot"):
        raise DataError(f"ax must be one matplotlib Axes, not {type(ax).__name__}.")
    ax.set(xlabel=plain(xlabel), ylabel=plain(ylabel))
    return ax


def plain(label: object) -> str:
    """A user's text, such that matplotlib shows it as it is."""
    text = str(label)
    if require("matplotlib", "plot").rcParams["text.parse_math"]:
        text = text.replace("$", r"\$")
    # Legends skip a label that starts with an underscore, unless a zero-width space hides it.
    return "\u200b" * text.startswith("_") + text


def check_model(model: Any) -> None:
    """Refuse anything but a model of this library."""
    if not isinstance(model, FitResult):
        raise DataError(f"this plot needs a fitted fastlogit model, not {type(model).__name__}.")


def check_one_event(model: Any) -> None:
    """Refuse a model that does not give one event's probability from its predictors alone."""
    check_model(model)
    model.require("two_classes", "this plot", "fl.plots.effect draws each class.")
    model.require("probabilities", "this plot", "fl.plots.forest draws its odds ratios.")


def named(results: Any) -> dict[Any, Any]:
    """A dict of names and results as it is, and one result under the name None."""
    if isinstance(results, Mapping) and not results:
        raise DataError("the dict is empty, so there is nothing to draw.")
    return dict(results) if isinstance(results, Mapping) else {None: results}


def entry(name: object, figures: str) -> str:
    """A legend's words for a result from :func:`named`."""
    return figures if name is None else f"{plain(name)}: {figures}"


def dodge(k: int, count: int, width: float) -> float:
    """The shift of one of `count` series that share a place of this width."""
    return (k - (count - 1) / 2) * width / count


def some_rows(rows: NDArray[np.intp]) -> NDArray[np.intp]:
    """As many of these rows as a scatter plot can show, and the same ones every time."""
    if len(rows) <= MOST_POINTS:
        return rows
    return rows[np.random.default_rng(0).choice(len(rows), MOST_POINTS, replace=False)]


def caption(ax: Axes, *notes: str) -> None:
    """Small print above the plot, on the right."""
    if text := "\n".join(filter(None, notes)):
        ax.set_title(plain(text), loc="right", fontsize="small", color="0.35")


def sampling_note(rows: int) -> str:
    """Words for :func:`caption`, if :func:`some_rows` leaves some out."""
    return f"Points are a random {MOST_POINTS:,} of {rows:,} rows" * (rows > MOST_POINTS)


def percent(*scales: Any) -> None:
    """Mark these axes in percent."""
    for scale in scales:
        scale.set_major_formatter(lambda value, _: f"{round(100 * value, 10):z.6g}%")
