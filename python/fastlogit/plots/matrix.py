"""The confusion matrix as a picture."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..metrics.accuracy import CrossTable
from ..text import numbers as text
from ..util.errors import DataError
from ..validation.evaluation import Evaluation
from ..validation.multiclass import MulticlassEvaluation
from .canvas import axes, caption, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ANNOTATED, _MOST_LABELLED = 15, 40


def confusion_matrix(
    result: CrossTable | Evaluation | MulticlassEvaluation, *, ax: Axes | None = None
) -> Axes:
    """Draw the counts, shaded by their share of the actual class so that a rare one stays visible.

    Args:
        result: What `fl.confusion_matrix` or `model.evaluate` gave.
        ax: The matplotlib Axes to draw on. By default those of a new figure.

    Returns:
        The Axes.

    Examples:
        >>> fl.plots.confusion_matrix(fl.confusion_matrix([1, 2, 3], [1, 2, 2])).get_xlabel()
        'Actual'
    """
    matrix = getattr(result, "confusion_matrix", result)
    if not isinstance(matrix, CrossTable):
        raise DataError("this plot needs the result of fl.confusion_matrix or of model.evaluate.")
    counts, labels = matrix.table.to_numpy(), [plain(label) for label in matrix.labels]
    count, totals = len(labels), counts.sum(axis=0)
    side = min(max(5, 0.6 * count + 1.5), 10)
    ax = axes(ax, "Actual", "Predicted", size=(side, side))
    shares = counts / np.where(totals > 0, totals, 1)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), share in np.ndenumerate(shares) if count <= _MOST_ANNOTATED else ():
        words = text.count(float(counts[row, column]))
        if totals[column] and count <= 6:
            words += f"\n{share:.1%}" + " of actual" * (count == 2)
        ax.text(column, row, words, ha="center", va="center", color="w" if share > 0.6 else "k")
    ticks = range(0, count, -(-count // _MOST_LABELLED))
    shown = [labels[tick] for tick in ticks]
    is_crowded = len(shown) * max(map(len, shown)) > 9 * side
    ax.set_xticks(ticks, shown, rotation=90 * is_crowded)
    ax.set_yticks(ticks, shown)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    ax.grid(False)
    rate = matrix.no_information_rate
    note = "Shaded by the share of the actual class" * (count > 2)
    caption(ax, f"Accuracy {matrix.accuracy:.1%}; no-information rate {rate:.1%}", note)
    return ax
