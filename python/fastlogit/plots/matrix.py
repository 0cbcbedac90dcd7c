"""The confusion matrix as a picture."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..metrics.confusion import ConfusionMatrix
from ..text import numbers as text
from ..util.errors import DataError
from ..validation.evaluation import Evaluation
from .canvas import SQUARE, axes, caption, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def confusion_matrix(result: Any, *, ax: Axes | None = None) -> Axes:
    """The four counts, shaded by their share of the actual class, so a rare class stays visible."""
    matrix = result.confusion_matrix if isinstance(result, Evaluation) else result
    if not isinstance(matrix, ConfusionMatrix):
        raise DataError("this plot needs the result of fl.confusion_matrix or of model.evaluate.")
    ax = axes(ax, "Actual", "Predicted", size=SQUARE)
    counts, labels = matrix.table.to_numpy(), [plain(label) for label in matrix.classes.labels]
    totals = counts.sum(axis=0)
    shares = counts / np.where(totals > 0, totals, 1)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), share in np.ndenumerate(shares):
        words = text.count(float(counts[row, column]))
        words += f"\n{share:.1%} of actual" * bool(totals[column])
        ax.text(column, row, words, ha="center", va="center", color="w" if share > 0.6 else "k")
    ax.set_xticks([0, 1], labels)
    ax.set_yticks([0, 1], labels)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    ax.grid(False)
    rate = matrix.no_information_rate
    caption(ax, f"Accuracy {matrix.accuracy:.1%}; no-information rate {rate:.1%}")
    return ax
