"""The confusion matrix, with the statistics and the layout of caret's ``confusionMatrix``."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..text import numbers as text
from ..text import rformat
from ..util import normal
from .inputs import Classes, Sample, check_aligned, choose_classes, read_labels, weigh

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_BY_CLASS = {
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
    *(*_BY_CLASS.values(), "f1", "mcc"),
)


class Cells(NamedTuple):
    """A sum over each cell of the matrix."""

    tn: float
    fp: float
    fn: float
    tp: float


def ratio(above: float, below: float) -> float:
    """A quotient that is NaN where there is nothing to divide by."""
    return above / below if below else math.nan


@dataclass(frozen=True, repr=False)
class ConfusionMatrix:
    """Actual against predicted classes. A statistic with nothing to divide by is NaN."""

    tn: float
    fp: float
    fn: float
    tp: float
    classes: Classes
    squares: Cells | None = field(default=None, kw_only=True)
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
        summed = None if squares is None else Cells(*np.bincount(cell, squares, 4).tolist())
        return cls(tn, fp, fn, tp, classes, squares=summed)

    @property
    def positive(self) -> Any:
        """The class that sensitivity is about."""
        return self.classes.positive

    @property
    def total(self) -> float:
        """The number of rows, or their weight."""
        return self.tn + self.fp + self.fn + self.tp

    @property
    def table(self) -> "pd.DataFrame":
        """The counts, with a row for each predicted class and a column for each actual one."""
        import pandas as pd

        labels = self.classes.labels
        return pd.DataFrame(
            self._counts(),
            index=pd.Index(labels, name="predicted"),
            columns=pd.Index(labels, name="actual"),
        )

    @property
    def accuracy(self) -> float:
        """The share of rows that are classed rightly."""
        return (self.tp + self.tn) / self.total

    @property
    def accuracy_ci(self) -> tuple[float, float]:
        """Clopper and Pearson's exact 95% interval for the accuracy."""
        from scipy.special import betaincinv

        right, wrong = self._right_and_wrong()
        return (
            float(betaincinv(right, wrong + 1, 0.025)) if right else 0.0,
            float(betaincinv(right + 1, wrong, 0.975)) if wrong else 1.0,
        )

    @property
    def no_information_rate(self) -> float:
        """The accuracy of always predicting the commoner class."""
        return max(self.tp + self.fn, self.tn + self.fp) / self.total

    @property
    def accuracy_p_value(self) -> float:
        """The one-sided binomial test that the accuracy is above the no-information rate."""
        from scipy.special import betainc

        right, wrong = self._right_and_wrong()
        return float(betainc(right, wrong + 1, self.no_information_rate)) if right else 1.0

    @property
    def kappa(self) -> float:
        """Cohen's kappa: agreement beyond chance, as a share of what chance leaves."""
        tn, fp, fn, tp = self.tn, self.fp, self.fn, self.tp
        return ratio(2 * (tp * tn - fp * fn), (tp + fp) * (fp + tn) + (tp + fn) * (fn + tn))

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
        """The four counts and every statistic that is one number."""
        return {name: getattr(self, name) for name in (*Cells._fields, *STATISTICS)}

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw the matrix."""
        from .. import plots

        return plots.confusion_matrix(self, ax=ax)

    def table_lines(self) -> list[str]:
        """The counts as R prints a table."""
        labels = [str(label) for label in self.classes.labels]
        width = max(map(rformat.width_of, labels))
        counts = [list(map(text.count, row)) for row in self._counts()]
        common = max(width, *(len(count) for row in counts for count in row))
        rows = [
            [label + " " * (width - rformat.width_of(label)), *(c.rjust(common) for c in row)]
            for label, row in zip(labels, counts, strict=True)
        ]
        lines = rformat.aligned([["Prediction", *labels], *rows], ">>>")
        return [" " * max(width, len("Prediction")) + "Reference", *lines]

    def __repr__(self) -> str:
        overall = (self.accuracy, *self.accuracy_ci, self.no_information_rate, self.kappa)
        accuracy, low, high, rate, kappa = (rformat.number(round(x, 4), 7) for x in overall)
        better, mcnemar = rformat.p_values([self.accuracy_p_value, self.mcnemar_p_value], 4)
        by_class = rformat.numbers([getattr(self, name) for name in _BY_CLASS.values()], 4)
        statistics = [
            ("Accuracy", accuracy),
            ("95% CI", f"({low}, {high})"),
            ("No Information Rate", rate),
            ("P-Value [Acc > NIR]", better),
            None,
            ("Kappa", kappa),
            None,
            ("Mcnemar's Test P-Value", mcnemar),
            None,
            *zip(_BY_CLASS, by_class, strict=True),
            None,
            ("'Positive' Class", str(self.positive)),
        ]
        title = "Confusion Matrix and Statistics"
        return "\n".join([title, "", *self.table_lines(), "", *text.aligned(statistics)])

    def _counts(self) -> list[list[float]]:
        if self.classes.positive == self.classes.labels[0]:
            return [[self.tp, self.fp], [self.fn, self.tn]]
        return [[self.tn, self.fn], [self.fp, self.tp]]

    def _right_and_wrong(self) -> tuple[float, float]:
        """Under sampling weights, those of the unweighted sample that is just as precise."""
        right, wrong = self.tp + self.tn, self.fp + self.fn
        if self.squares is None:
            return right, wrong
        tn, fp, fn, tp = self.squares
        spread = (tp + tn) * wrong**2 + (fp + fn) * right**2
        scale = self.total * (right * wrong / spread if spread else 1 / sum(self.squares))
        return right * scale, wrong * scale


def confusion_matrix(
    actual: Any,
    predicted: Any,
    positive: Any = None,
    *,
    weights: Any = None,
    weight_type: str | None = None,
) -> ConfusionMatrix:
    """Cross the actual classes with the predicted ones.

    `positive` defaults to the event: 1, true, or the second level. Whole `weights` count rows,
    and fractional ones are sampling weights; `weight_type` overrides that.
    """
    truth, guess = read_labels(actual, "actual"), read_labels(predicted, "predicted")
    check_aligned(actual=actual, predicted=predicted)
    classes = choose_classes(positive, truth, guess)
    called: Any = guess.flags(classes.positive)
    sample = Sample(truth.flags(classes.positive), called, classes)
    sample = weigh(sample, weights, weight_type, actual=actual, predicted=predicted)
    return ConfusionMatrix.of(sample, threshold=True)
