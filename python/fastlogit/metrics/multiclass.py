"""The confusion matrix of more than two classes, and the concordance of ordered ones."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ..text import numbers as text
from ..text import rformat
from ..util.errors import DataError, listing
from ..util.typing import Floats, Label
from .accuracy import CrossTable, accuracy_rows, ratio, table_lines
from .confusion import BY_CLASS, ConfusionCells, ConfusionMatrix
from .inputs import Classes

if TYPE_CHECKING:
    import pandas as pd

Codes = NDArray[np.integer[Any]]
MOST_SHOWN = 12
"""Beyond so many classes, a printed result leaves out its tables."""


@dataclass(frozen=True, repr=False, eq=False)
class MulticlassConfusionMatrix(CrossTable):
    """Predicted against actual classes, of any number.

    Each class's statistics are those of that class against all the others.
    """

    counts: Floats
    """A row for each predicted class, and a column for each actual one."""
    classes: tuple[Label, ...]
    squares: Floats | None = None
    """Under sampling weights, the sums of their squares, which the tests and the interval need."""

    @property
    def labels(self) -> tuple[Label, ...]:
        """The classes, in the order of the table."""
        return self.classes

    @cached_property
    def by_class(self) -> "pd.DataFrame":
        """A row for each class: `sensitivity`, `specificity`, `ppv`, `npv`, `f1` and the like."""
        import pandas as pd

        names = [*BY_CLASS.values(), "f1"]
        rows = [[getattr(own, name) for name in names] for own in self._against_rest]
        return pd.DataFrame(rows, pd.Index(self.classes, name="class"), names)

    @property
    def sensitivity(self) -> "pd.Series[float]":
        """The share of each class's rows that are predicted to be of it."""
        return self.by_class["sensitivity"]

    @property
    def specificity(self) -> "pd.Series[float]":
        """For each class, the share of the other rows that are not predicted to be of it."""
        return self.by_class["specificity"]

    @property
    def balanced_accuracy(self) -> float:
        """The mean sensitivity of the classes that occur."""
        return float(np.nanmean([own.sensitivity for own in self._against_rest]))

    def against_rest(self, label: Label) -> ConfusionMatrix:
        """Merge all the classes but one.

        Args:
            label: The class to keep, which is then the positive one.

        Returns:
            The confusion matrix of two classes.

        Examples:
            >>> fl.confusion_matrix(list("abcc"), list("abcb")).against_rest("c").sensitivity
            0.5
        """
        return self._against_rest[position_of(label, self.classes)]

    def to_dict(self) -> dict[str, float]:
        """Collect the statistics that are one number.

        Returns:
            Each by its attribute's name.

        Examples:
            >>> fl.confusion_matrix(list("abcc"), list("abcb")).to_dict()["accuracy"]
            0.75
        """
        names = "accuracy", "no_information_rate", "accuracy_p_value", "kappa", "balanced_accuracy"
        return {name: getattr(self, name) for name in names}

    def __repr__(self) -> str:
        (better,) = rformat.p_values([self.accuracy_p_value], 4)
        overall = text.aligned(accuracy_rows(self, better))
        if len(self.classes) > MOST_SHOWN:
            title = f"Confusion matrix of {len(self.classes):,} classes: see table and by_class"
            return "\n".join([title, "", *overall])
        by_class = self.by_class[list(BY_CLASS.values())].set_axis(list(BY_CLASS), axis=1).T
        shown = by_class.rename_axis(columns=None).to_string(
            float_format="{:.4f}".format, na_rep="NA"
        )
        title = "Confusion Matrix and Statistics"
        return "\n".join([title, "", *table_lines(self), "", *overall, "", "By class:", shown])

    @cached_property
    def _against_rest(self) -> list[ConfusionMatrix]:
        counts = _merged(self.counts)
        squares = [None] * len(counts) if self.squares is None else _merged(self.squares)
        return [
            ConfusionMatrix(
                tn, fp, fn, tp, Classes((f"not {label}", label), label), squares=squared
            )
            for label, (tn, fp, fn, tp), squared in zip(self.classes, counts, squares, strict=True)
        ]

    def _counts(self) -> Floats:
        return self.counts

    def _squares(self) -> tuple[float, float] | None:
        if self.squares is None:
            return None
        return float(self.squares.trace()), float(self.squares.sum() - self.squares.trace())


def cross_tabulate(
    actual: Codes,
    predicted: Codes,
    classes: tuple[Label, ...],
    weights: Floats | None,
    squares: Floats | None,
) -> MulticlassConfusionMatrix:
    """The matrix of rows whose classes are given by position."""
    count = len(classes)
    cells = predicted.astype(np.intp) * count + actual

    def summed(values: Floats | None) -> Any:
        return np.bincount(cells, values, count**2).reshape(count, count)

    return MulticlassConfusionMatrix(
        summed(weights), classes, None if squares is None else summed(squares)
    )


def concordance(actual: Codes, scores: Floats, weights: Floats | None) -> float:
    """Of the pairs of rows in different classes, the share whose scores are in the same order.

    Ties count half. The pairs across a cut between classes are an area under a ROC curve, so
    halving the classes again and again counts every pair once.
    """
    order = np.argsort(actual, kind="stable")
    actual, scores = actual[order], scores[order]
    weights = np.ones(len(order)) if weights is None else weights[order]
    concordant = pairs = 0.0
    spans = [(0, len(order))]
    while spans:
        start, stop = spans.pop()
        low, high = int(actual[start]), int(actual[stop - 1])
        if low < high:
            is_upper = actual[start:stop] > (low + high) // 2
            cut = stop - int(np.count_nonzero(is_upper))
            across = float(weights[start:cut].sum() * weights[cut:stop].sum())
            area = _core.roc_area(is_upper.view(np.uint8), scores[start:stop], weights[start:stop])
            concordant, pairs = concordant + across * area, pairs + across
            spans += [(start, cut), (cut, stop)]
    return ratio(concordant, pairs)


def position_of(label: Label, classes: tuple[Label, ...]) -> int:
    """Where a class that the user names is among the classes."""
    if np.ndim(label) or label not in classes:
        raise DataError(f"{label!r} is not one of the classes, which are {listing(classes)}.")
    return classes.index(label)


def _merged(counts: Floats) -> list[Any]:
    """For each class, the four cells of that class against the rest."""
    tp = counts.diagonal()
    fp, fn = counts.sum(axis=1) - tp, counts.sum(axis=0) - tp
    tn = (counts.sum() - tp - fp - fn).clip(min=0)
    return list(map(ConfusionCells._make, np.column_stack([tn, fp, fn, tp]).tolist()))
