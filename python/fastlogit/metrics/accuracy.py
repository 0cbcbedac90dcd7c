"""What confusion matrices of any number of classes share: the table, and the accuracy."""

import math
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

import numpy as np

from ..text import numbers as text
from ..text import rformat
from ..text.printed import Printed
from ..util.typing import Floats, Label

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


def ratio(above: float, below: float) -> float:
    """A quotient that is NaN where there is nothing to divide by."""
    return above / below if below else math.nan


class CrossTable(ABC, Printed):
    """Predicted against actual classes. A statistic with nothing to divide by is NaN."""

    @property
    @abstractmethod
    def labels(self) -> tuple[Label, ...]:
        """The classes, in the order of the table."""

    @abstractmethod
    def _counts(self) -> Floats:
        """A row for each predicted class, and a column for each actual one."""

    @abstractmethod
    def _squares(self) -> tuple[float, float] | None:
        """Under sampling weights, the sums of their squares in the right and the wrong rows."""

    @property
    def table(self) -> "pd.DataFrame":
        """The counts, with a row for each predicted class and a column for each actual one."""
        import pandas as pd

        index, columns = (pd.Index(self.labels, name=name) for name in ("predicted", "actual"))
        return pd.DataFrame(self._counts(), index, columns)

    @property
    def total(self) -> float:
        """The number of rows, or their weight."""
        total: float = self._counts().sum().item()
        return total

    @property
    def accuracy(self) -> float:
        """The share of rows that are classed rightly."""
        return float(self._counts().trace() / self.total)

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
        """The accuracy of always predicting the commonest class."""
        return float(self._counts().sum(axis=0).max() / self.total)

    @property
    def accuracy_p_value(self) -> float:
        """The one-sided binomial test that the accuracy is above the no-information rate."""
        from scipy.special import betainc

        right, wrong = self._right_and_wrong()
        return float(betainc(right, wrong + 1, self.no_information_rate)) if right else 1.0

    @property
    def kappa(self) -> float:
        """Cohen's kappa: the agreement beyond chance, as a share of the most that is possible."""
        counts = self._counts().astype(float)
        by_chance = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / self.total
        return 1 - ratio(_off_diagonal(counts), _off_diagonal(by_chance))

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw the matrix.

        Args:
            ax: The matplotlib Axes to draw on. By default those of a new figure.

        Returns:
            The Axes.

        Examples:
            >>> fl.confusion_matrix([0, 1, 1], [0, 1, 0]).plot().get_xlabel()
            'Actual'
        """
        from .. import plots

        return plots.confusion_matrix(self, ax=ax)

    def _right_and_wrong(self) -> tuple[float, float]:
        """Under sampling weights, those of the unweighted sample that is just as precise."""
        right, wrong = float(self._counts().trace()), _off_diagonal(self._counts())
        if (squares := self._squares()) is None:
            return right, wrong
        spread = squares[0] * wrong**2 + squares[1] * right**2
        scale = self.total * (right * wrong / spread if spread else 1 / sum(squares))
        return right * scale, wrong * scale


def table_lines(matrix: CrossTable) -> list[str]:
    """The counts as R prints a table."""
    labels = [str(label) for label in matrix.labels]
    width = max(map(rformat.width_of, labels))
    counts = [list(map(text.count, row)) for row in matrix._counts().tolist()]
    common = max(width, *(len(count) for row in counts for count in row))
    rows = [
        [label + " " * (width - rformat.width_of(label)), *(c.rjust(common) for c in row)]
        for label, row in zip(labels, counts, strict=True)
    ]
    lines = rformat.aligned([["Prediction", *labels], *rows], ">" * (len(labels) + 1))
    return [" " * max(width, len("Prediction")) + "Reference", *lines]


def accuracy_rows(matrix: CrossTable, better: str) -> list[tuple[str, str] | None]:
    """The first statistics that caret prints. `better` is the test's p-value, as text."""
    overall = (matrix.accuracy, *matrix.accuracy_ci, matrix.no_information_rate, matrix.kappa)
    accuracy, low, high, rate, kappa = (rformat.number(round(x, 4), 7) for x in overall)
    return [
        ("Accuracy", accuracy),
        ("95% CI", f"({low}, {high})"),
        ("No Information Rate", rate),
        ("P-Value [Acc > NIR]", better),
        None,
        ("Kappa", kappa),
    ]


def _off_diagonal(counts: Floats) -> float:
    return float(counts[~np.eye(len(counts), dtype=bool)].sum())
