"""The response: its classes, and how to read each row's class or counts from a table."""

from typing import Any, NamedTuple

import numpy as np

from ..data.selection import Rows, Selection
from ..data.table import Table
from ..formula.levels import Tally
from ..plan.expr import Expr, columns_of, one_of, reduce_shallowly
from ..plan.levels import Level, label_of
from ..util.errors import DataError, listing
from ..util.typing import Floats, Label


class Response(NamedTuple):
    """How to read the response from a table."""

    name: str
    classes: tuple[Label, ...] = (0, 1)
    """The response's own labels. Of two, the event is the second. Successes are 1, failures 0."""
    grouped: bool = False
    """Whether a row holds counts or a proportion, and not one class."""
    exprs: tuple[Expr, ...] = ()
    """A class or a proportion; or counts, of successes and then failures, or of each class."""
    values: tuple[tuple[Level, ...], ...] = ((0.0,), (1.0,))
    """For each class, the values of the expression that mean it: nearly always one."""
    trials_column: str | None = None
    """The weights of proportions, if they were a column."""
    distribution: str = "binomial"
    """Of a row's outcome: "binomial", "multinomial" or "ordinal"."""

    @property
    def for_core(self) -> dict[str, Any]:
        """The arguments that tell the core's rows which distribution they have."""
        if self.distribution == "binomial":
            return {}
        return {"family": self.distribution, "classes": len(self.classes)}

    @property
    def event(self) -> Label:
        """Of two classes, the one whose probability is modelled."""
        return self.classes[-1]

    @property
    def other(self) -> Label:
        """Of two classes, the one that is not the event."""
        return self.classes[0]

    @property
    def counts(self) -> tuple[Expr, ...]:
        """The columns of counts, or () if the response is one column."""
        return self.exprs if len(self.exprs) > 1 else ()

    @property
    def columns(self) -> tuple[str, ...]:
        """The raw columns that :meth:`observe` reads."""
        names = [name for expr in self.exprs for name in columns_of(expr)]
        if self.trials_column is not None:
            names.append(self.trials_column)
        return tuple(dict.fromkeys(names))

    def observe(self, table: Table) -> tuple[Floats, Floats | None]:
        """What :meth:`read` gives, for rows that must be checked. A missing response is NaN."""
        rows = Selection(self.columns, self.trials_column, self.counts, self.name).rows(table)
        if not self.grouped:
            tally = Tally.of(rows, self.exprs[0], self.name)
            if stray := tally.first_outside({value for own in self.values for value in own}):
                raise DataError(
                    f"the response {self.name} is {as_label(stray[1], 'number')!r} in row "
                    f"{stray[0]}, but the model was fitted to {listing(self.classes)}."
                )
        y, trials = self.read(rows)
        if self.grouped and y.ndim == 1 and (outside := (y < 0) | (y > 1)).any():
            row = table.first_row + int(np.argmax(outside))
            raise DataError(f"the response {self.name} is not a proportion in row {row}.")
        if rows.keep is None:
            return y, trials
        y = np.where(rows.keep, y.T, np.nan).T
        return y, None if trials is None else np.where(rows.keep, trials, np.nan)

    def read(self, rows: Rows) -> tuple[Floats, Floats | None]:
        """Each row's outcome, and its trials if it has several, in rows that are known to be valid.

        The outcome is the position of the row's class, so that an event is 1. For counts it is
        the share of events or, if they are multinomial, a column of shares for each class.
        """
        if self.counts:
            counts = [rows.numbers(expr, self.name) for expr in self.counts]
            trials: Floats = np.sum(counts, axis=0)
            divisor = np.where(trials > 0, trials, np.inf)
            if self.distribution == "binomial":
                return counts[0] / divisor, trials
            return np.column_stack(counts) / divisor[:, None], trials
        if self.grouped:
            return rows.numbers(self.exprs[0], self.name), rows.weights
        return self._class_positions(rows), None

    def _class_positions(self, rows: Rows) -> Floats:
        expr = self.exprs[0]
        if all(own == (position,) for position, own in enumerate(self.values)):
            return rows.numbers(expr, self.name)
        if len(self.classes) == 2:
            return rows.numbers(one_of(expr, self.values[1]), self.name)
        if isinstance(self.values[0][0], str):
            addends: list[Expr] = [
                {"call": ["*", [{"value": position}, one_of(expr, own)]]}
                for position, own in enumerate(self.values[1:], 1)
            ]
            return rows.numbers(reduce_shallowly("+", addends), self.name)
        known, positions = np.array(
            sorted((v, k) for k, own in enumerate(self.values) for v in own)
        ).T
        codes: Floats = positions.take(
            np.searchsorted(known, rows.numbers(expr, self.name)), mode="clip"
        )
        return codes


def as_label(value: Level, kind: str) -> Label:
    """A value from the core as the user wrote it: 1 and not 1.0, or True."""
    if isinstance(value, str):
        return value
    return bool(value) if kind == "logical" else int(value) if value % 1 == 0 else value


def as_level(label: Label) -> Level:
    """The inverse of :func:`as_label`."""
    return label if isinstance(label, str) else float(label)


def label_text(label: Label) -> str:
    """A class as R writes it in a coefficient's name."""
    return label_of(as_level(label), "logical" if isinstance(label, bool) else "number")
