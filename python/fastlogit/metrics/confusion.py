"""The confusion matrix, with the statistics and the layout of caret's ``confusionMatrix``."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..plan.levels import in_order
from ..text import numbers as text
from ..text import rformat
from ..util import normal
from ..util.errors import DataError
from ..util.typing import Floats, Label, WeightType
from .accuracy import CrossTable, accuracy_rows, ratio, table_lines
from .inputs import (
    Classes,
    Labels,
    Sample,
    check_aligned,
    choose_classes,
    read_labels,
    read_weights,
    weigh,
)

if TYPE_CHECKING:
    from .multiclass import MulticlassConfusionMatrix

BY_CLASS = {
    "Sensitivity": "sensitivity",
    "Specificity": "specificity",
    "Pos Pred Value": "ppv",
    "Neg Pred Value": "npv",
    "Prevalence": "prevalence",
    "Detection Rate": "detection_rate",
    "Detection Prevalence": "detection_prevalence",
    "Balanced Accuracy": "balanced_accuracy",
}
STATISTICS = (
    *("accuracy", "no_information_rate", "accuracy_p_value", "kappa", "mcnemar_p_value"),
    *(*BY_CLASS.values(), "f1", "mcc"),
)


class ConfusionCells(NamedTuple):
    """A sum over each cell of the matrix."""

    tn: float
    fp: float
    fn: float
    tp: float


@dataclass(frozen=True, repr=False)
class ConfusionMatrix(CrossTable):
    """Predicted against actual classes, of two. A statistic with nothing to divide by is NaN."""

    tn: float
    fp: float
    fn: float
    tp: float
    classes: Classes
    squares: ConfusionCells | None = field(default=None, kw_only=True)
    """Under sampling weights, the sums of their squares, which the tests and the interval need."""

    @classmethod
    def of(cls, sample: Sample, threshold: float) -> "ConfusionMatrix":
        """The matrix of ``score >= threshold``."""
        events, scores, classes, weights, squares = sample
        called = scores >= threshold
        if weights is None:
            tp, actual, flagged = (
                int(np.count_nonzero(x)) for x in (events & called, events, called)
            )
            return cls(len(events) - actual - flagged + tp, flagged - tp, actual - tp, tp, classes)
        cell = (2 * events.astype(np.uint8) + called).astype(np.intp)
        tn, fp, fn, tp = np.bincount(cell, weights, 4).tolist()
        summed = (
            None if squares is None else ConfusionCells(*np.bincount(cell, squares, 4).tolist())
        )
        return cls(tn, fp, fn, tp, classes, squares=summed)

    @property
    def positive(self) -> Label:
        """The class that sensitivity is about."""
        return self.classes.positive

    @property
    def labels(self) -> tuple[Label, ...]:
        """The classes, in the order of the table."""
        return self.classes.labels

    @property
    def mcnemar_p_value(self) -> float:
        """McNemar's test that the two kinds of error are equally common."""
        gap = abs(self.fp - self.fn)
        if self.squares is None:
            statistic = ratio(max(gap - 1, 0) ** 2, self.fp + self.fn)
        else:
            statistic = ratio(gap**2, self.squares.fp + self.squares.fn)
        return normal.p_value(math.sqrt(statistic))

    @property
    def sensitivity(self) -> float:
        """The share of positives that are found; also called recall."""
        return ratio(self.tp, self.tp + self.fn)

    @property
    def specificity(self) -> float:
        """The share of negatives that are predicted negative."""
        return ratio(self.tn, self.tn + self.fp)

    @property
    def ppv(self) -> float:
        """The share of predicted positives that are right; also called precision."""
        return ratio(self.tp, self.tp + self.fp)

    @property
    def npv(self) -> float:
        """The share of predicted negatives that are right."""
        return ratio(self.tn, self.tn + self.fn)

    @property
    def prevalence(self) -> float:
        """The share of rows that are positive."""
        return (self.tp + self.fn) / self.total

    @property
    def detection_rate(self) -> float:
        """The share of rows that are positive and found."""
        return self.tp / self.total

    @property
    def detection_prevalence(self) -> float:
        """The share of rows that are predicted positive."""
        return (self.tp + self.fp) / self.total

    @property
    def balanced_accuracy(self) -> float:
        """The mean of sensitivity and specificity."""
        return (self.sensitivity + self.specificity) / 2

    @property
    def f1(self) -> float:
        """The harmonic mean of precision and recall."""
        return ratio(2 * self.tp, 2 * self.tp + self.fp + self.fn)

    @property
    def mcc(self) -> float:
        """Matthews's correlation between the actual and the predicted class."""
        tn, fp, fn, tp = self.tn, self.fp, self.fn, self.tp
        return ratio(tp * tn - fp * fn, math.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)))

    def to_dict(self) -> dict[str, float]:
        """Collect the four counts and the statistics that are one number.

        Returns:
            Each by its attribute's name.

        Examples:
            >>> fl.confusion_matrix([0, 1, 1], [0, 1, 0]).to_dict()["sensitivity"]
            0.5
        """
        return {name: getattr(self, name) for name in (*ConfusionCells._fields, *STATISTICS)}

    def __repr__(self) -> str:
        better, mcnemar = rformat.p_values([self.accuracy_p_value, self.mcnemar_p_value], 4)
        by_class = rformat.numbers([getattr(self, name) for name in BY_CLASS.values()], 4)
        statistics = [
            *accuracy_rows(self, better),
            None,
            ("Mcnemar's Test P-Value", mcnemar),
            None,
            *zip(BY_CLASS, by_class, strict=True),
            None,
            ("'Positive' Class", str(self.positive)),
        ]
        title = "Confusion Matrix and Statistics"
        return "\n".join([title, "", *table_lines(self), "", *text.aligned(statistics)])

    def _counts(self) -> Floats:
        counts = np.array([[self.tn, self.fn], [self.fp, self.tp]])
        return counts[::-1, ::-1] if self.positive == self.labels[0] else counts

    def _squares(self) -> tuple[float, float] | None:
        squares = self.squares
        return squares and (squares.tp + squares.tn, squares.fp + squares.fn)


def confusion_matrix(
    actual: ArrayLike,
    predicted: ArrayLike,
    positive: Label | None = None,
    *,
    weights: ArrayLike | None = None,
    weight_type: WeightType | None = None,
) -> "ConfusionMatrix | MulticlassConfusionMatrix":
    """Cross the actual classes with the predicted ones, as caret's ``confusionMatrix`` does.

    Args:
        actual: Each row's class.
        predicted: Each row's predicted class, in the same labels.
        positive: Of two classes, by default 1, True or the second level.
        weights: A weight for each row.
        weight_type: "frequency" or "sampling". By default whole weights count rows, and fractional
            ones are sampling weights. The kind matters only to intervals and tests.

    Returns:
        The counts and their statistics. With more than two classes, statistics such as the
        sensitivity have a value for each.

    Examples:
        >>> matrix = fl.confusion_matrix(["no", "no", "yes", "yes"], ["no", "yes", "yes", "yes"])
        >>> matrix.accuracy, matrix.sensitivity, matrix.specificity
        (0.75, 1.0, 0.5)
    """
    truth, guess = read_labels(actual, "actual"), read_labels(predicted, "predicted")
    check_aligned(actual=actual, predicted=predicted)
    if labels := _several_classes(truth, guess):
        from .multiclass import cross_tabulate

        if positive is not None:
            raise DataError(
                f"positive chooses one of two classes, but there are {len(labels)}. Leave it out, "
                f"and call against_rest({positive!r}) on the result."
            )
        given = read_weights(weights, weight_type, actual=actual, predicted=predicted)
        return cross_tabulate(truth.codes(labels), guess.codes(labels), labels, *given)
    classes = choose_classes(positive, truth, guess)
    called: Any = guess.flags(classes.positive)
    sample = Sample(truth.flags(classes.positive), called, classes)
    sample = weigh(sample, weights, weight_type, actual=actual, predicted=predicted)
    return ConfusionMatrix.of(sample, threshold=True)


def _several_classes(actual: Labels, predicted: Labels) -> tuple[Label, ...]:
    """The classes if there are more than two, unless that is a sign of two sets of labels."""
    known, guessed = set(actual.present), set(predicted.present)
    if len(known | guessed) <= 2 or actual.is_text != predicted.is_text:
        return ()
    new = guessed.difference(actual.possible)
    is_plausible = known <= guessed or (len(actual.possible) > 2 and len(new) < len(guessed))
    if not is_plausible or any(isinstance(label, float) for label in new):
        return ()
    labels: list[Any] = [label for label in actual.possible if label in known | guessed]
    return (*labels, *in_order(new, "text" if actual.is_text else "number"))
