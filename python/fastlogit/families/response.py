"""The response: its two classes and which is the event, or its successes and trials."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from ..data.selection import Rows, Selection, are_sampled
from ..data.table import Table
from ..formula.levels import Level, Tally, in_order, label_of, warn_of_twins
from ..formula.statistics import Question
from ..formula.values import one_of
from ..plan.schema import Expr, columns_of
from ..util.errors import DataError, DataWarning, FormatError, listing, suggestion, warn
from ..util.typing import Floats

Label = bool | int | float | str

# Only so many values of a response are counted: enough to show in an error.
_COUNTED = 8


class Response(NamedTuple):
    """How to read the response from a table."""

    name: str
    event: Label = 1
    other: Label = 0
    """`event` and `other` are the response's own labels. They are 1 and 0 if it is grouped."""
    grouped: bool = False
    exprs: tuple[Expr, ...] = ()
    """A class or a proportion; or successes and failures."""
    event_values: tuple[Level, ...] = (1.0,)
    other_values: tuple[Level, ...] = (0.0,)
    trials_column: str | None = None
    """The weights of proportions, if they were a column."""

    def to_data(self) -> dict[str, Any]:
        """As plain data for JSON."""
        return {k: list(v) if isinstance(v, tuple) else v for k, v in self._asdict().items()}

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Self:
        """The inverse of :meth:`to_data`. Anything else is a FormatError."""
        with suppress(AttributeError, LookupError, TypeError, ValueError):
            fields: dict[str, Any] = {
                key: tuple(value) if isinstance(value, list) else value
                for key, value in data.items()
            }
            self = cls(**fields)
            values = (self.event, self.other, *self.event_values, *self.other_values)
            if (
                len(fields) == len(cls._fields)
                and isinstance(self.grouped, bool)
                and all(isinstance(name, str) for name in (self.name, *self.columns))
                and all(isinstance(value, Label) for value in values)
                and self.event != self.other
                and 1 <= len(self.exprs) <= 1 + self.grouped
            ):
                return self
        raise FormatError("the model's description of its response is damaged.")

    @property
    def columns(self) -> tuple[str, ...]:
        """The raw columns that :meth:`observe` reads."""
        names = [name for expr in self.exprs for name in columns_of(expr)]
        if self.trials_column is not None:
            names.append(self.trials_column)
        return tuple(dict.fromkeys(names))

    def observe(self, table: Table) -> tuple[Floats, Floats | None]:
        """Each row's share of events, NaN where it is missing, and its trials if they are known."""
        counts = self.exprs if len(self.exprs) == 2 else ()
        rows = Selection(self.columns, self.trials_column, counts, self.name).rows(table)
        if not self.grouped:
            tally = Tally.of(rows, self.exprs[0], self.name)
            if stray := tally.first_outside(self.event_values + self.other_values):
                raise DataError(
                    f"the response {self.name} is {as_label(stray[1], 'number')!r} in row "
                    f"{stray[0]}, but the model was fitted to {self.other!r} and {self.event!r}."
                )
        y, trials = self.read(rows)
        if (outside := (y < 0) | (y > 1)).any():
            row = table.first_row + int(np.argmax(outside))
            raise DataError(f"the response {self.name} is not a proportion in row {row}.")
        if rows.keep is None:
            return y, trials
        y = np.where(rows.keep, y, np.nan)
        return y, None if trials is None else np.where(rows.keep, trials, np.nan)

    def read(self, rows: Rows) -> tuple[Floats, Floats | None]:
        """The share of events and the trials, in rows that are known to be valid."""
        if len(self.exprs) == 2:
            successes, failures = (rows.numbers(expr, self.name) for expr in self.exprs)
            trials = successes + failures
            return np.divide(successes, trials, out=np.zeros(len(trials)), where=trials > 0), trials
        if self.grouped:
            return rows.numbers(self.exprs[0], self.name), rows.weights
        if self.event_values == (1,) and self.other_values == (0,):
            return rows.numbers(self.exprs[0], self.name), None
        return rows.numbers(one_of(self.exprs[0], self.event_values), self.name), None


class Outcome(NamedTuple):
    """A response before its rows are seen."""

    name: str
    exprs: tuple[Expr, ...]
    kind: str
    order: tuple[Level, ...] | None = None
    labels: tuple[str, ...] | None = None


class ResponseCounts(NamedTuple):
    """What a census finds in some rows."""

    classes: dict[Level, int]
    """Rows by value, for the first few values. For counts, rows with successes (1) and failures."""
    n_missing: int
    empty_columns: tuple[str, ...] = ()
    """If no row is used, the columns that have no values."""
    whole_weights: bool = True
    whole_counts: bool = True
    not_a_proportion: tuple[int, float] | None = None
    """The first row with a number outside 0 to 1."""


class ResponseInfo(NamedTuple):
    """What a census concludes."""

    response: Response
    weight_type: str | None
    n_missing: int


@dataclass(slots=True)
class ResponseScan(Question):
    """Learns the response's classes and the kind of weights, and counts the missing rows."""

    outcome: Outcome
    selection: Selection
    weighted: bool
    event: object
    weight_type: str | None

    def ask(self, rows: Rows) -> ResponseCounts:
        if not rows.count():
            masks = ((name, rows.table.complete_rows([name])) for name in self.selection.columns)
            empty = tuple(name for name, mask in masks if mask is not None and not mask.any())
            return ResponseCounts({}, rows.n_missing, empty)
        name, exprs, kind, order, _ = self.outcome
        weights = None if rows.weights is None else rows.used(rows.weights)
        whole_weights = weights is None or not are_sampled(weights)
        if kind == "text" or order is not None:
            classes = dict(zip(*Tally.of(rows, exprs[0], name)[:2], strict=True))
            return ResponseCounts(
                _first_few(classes) if order is None else classes, rows.n_missing, (), whole_weights
            )
        every = rows.numbers(exprs[0], name)
        values = rows.used(every)
        if len(exprs) == 2:
            failures = rows.used(rows.numbers(exprs[1], name))
            classes = _binary(int(np.count_nonzero(failures)), int(np.count_nonzero(values)))
            whole = _nearly_whole(values) and _nearly_whole(failures)
            return ResponseCounts(classes, rows.n_missing, (), whole_weights, whole)
        ones = int(np.count_nonzero(values == 1))
        if ones + np.count_nonzero(values == 0) == len(values):
            return ResponseCounts(
                _binary(len(values) - ones, ones), rows.n_missing, (), whole_weights
            )
        distinct, counts = np.unique(values + 0.0, return_counts=True)
        classes = dict(zip(distinct[:_COUNTED].tolist(), counts[:_COUNTED].tolist(), strict=True))
        stray = None
        if distinct[0] < 0 or distinct[-1] > 1:
            row = int(np.argmax((every < 0) | (every > 1)))
            stray = rows.table.first_row + row, float(every[row])
        whole = weights is None or _nearly_whole(values * weights)
        return ResponseCounts(classes, rows.n_missing, (), whole_weights, whole, stray)

    def merge(self, earlier: ResponseCounts, later: ResponseCounts) -> ResponseCounts:
        classes = Counter(earlier.classes) + Counter(later.classes)
        return ResponseCounts(
            _first_few(classes) if self.outcome.order is None else dict(classes),
            earlier.n_missing + later.n_missing,
            tuple(name for name in earlier.empty_columns if name in later.empty_columns),
            earlier.whole_weights and later.whole_weights,
            earlier.whole_counts and later.whole_counts,
            earlier.not_a_proportion or later.not_a_proportion,
        )

    def conclude(self, answer: ResponseCounts) -> ResponseInfo:
        if not answer.classes:
            raise _no_rows(answer)
        name, exprs, kind, order, _ = self.outcome
        proportions = (
            self.weighted
            and (kind, order, answer.not_a_proportion) == ("number", None, None)
            and not answer.classes.keys() <= {0, 1}
        )
        weight_type = self.weight_type
        # The weights of proportions are their trials, and neither kind of weight.
        if self.weighted and not proportions:
            weight_type = weight_type or ("frequency" if answer.whole_weights else "sampling")
        if len(exprs) == 1 and not proportions:
            return ResponseInfo(self._two_classes(answer), weight_type, answer.n_missing)
        if self.event is not None:
            raise DataError(
                f"event= chooses between two classes, but {name} is grouped: its event is what it "
                "counts. Swap the successes and the failures to model the other."
            )
        if len(answer.classes) == 1 and not proportions:
            lacking = "failures" if 1 in answer.classes else "successes"
            raise DataError(f"the response {name} has no {lacking}, so there is nothing to fit.")
        if not answer.whole_counts:
            what = "times its weights is not" if proportions else "has a count that is not"
            warn(f"{name} {what} a whole number. Are the weights and counts right?", DataWarning)
        trials = self.selection.weights_column if proportions else None
        response = Response(name, grouped=True, exprs=exprs, trials_column=trials)
        return ResponseInfo(response, weight_type, answer.n_missing)

    def _two_classes(self, answer: ResponseCounts) -> Response:
        name, exprs, kind, order, labels = self.outcome
        present = in_order(answer.classes, kind) if order is None else order
        classes: dict[Label, tuple[Level, ...]] = {}
        for position, value in enumerate(present):
            if value in answer.classes:
                label = labels[position] if labels else as_label(value, kind)
                classes[label] = (*classes.get(label, ()), value)
        if sum(map(len, classes.values())) < len(answer.classes):
            raise DataError(f"the response {name} has values that are not among its levels.")
        if len(classes) != 2:
            raise self._not_two(answer, classes)
        if kind == "text":
            warn_of_twins(name, answer.classes)
        other, event = classes
        if self.event is not None and self._is_event(other, event):
            other, event = event, other
        return Response(name, event, other, False, exprs, classes[event], classes[other])

    def _is_event(self, first: Label, second: Label) -> bool:
        wanted = self.event.item() if isinstance(self.event, np.generic) else self.event
        if not isinstance(wanted, Label) or wanted not in (first, second):
            raise DataError(
                f"event={self.event!r} is not a value of the response {self.outcome.name}, which "
                f"has {first!r} and {second!r}.{suggestion(wanted, (first, second))}"
            )
        return wanted == first

    def _not_two(
        self, answer: ResponseCounts, classes: dict[Label, tuple[Level, ...]]
    ) -> DataError:
        name, _, kind, order, _ = self.outcome
        sizes = {label: sum(map(answer.classes.__getitem__, c)) for label, c in classes.items()}
        shown = [f"{label!r} ({n:,} row{'s' * (n > 1)})" for label, n in sizes.items()][:_COUNTED]
        found = ", ".join(shown if len(shown) < _COUNTED else [*shown[:-1], "and more"])
        if len(classes) == 1:
            advice = "A model needs rows of both classes."
        elif kind != "number" or order is not None:
            advice = (
                f'Choose the event, as in I({name} == "{label_of(next(iter(classes)), kind)}").'
            )
        elif answer.not_a_proportion is None:
            advice = "If these are proportions, pass the numbers of trials as weights=."
        else:
            row, value = answer.not_a_proportion
            advice = (
                f"Nor are they proportions: row {row} has {value:g}. Make two classes, as in "
                f"I({name} > 0), or give counts as cbind(successes, failures)."
            )
        return DataError(f"the response {name} must have two values, but has {found}. {advice}")


def as_label(value: Level, kind: str) -> Label:
    """A value from the core as the user wrote it: 1 and not 1.0, or True."""
    if isinstance(value, str):
        return value
    return bool(value) if kind == "logical" else int(value) if value % 1 == 0 else value


def as_level(label: Label) -> Level:
    """The inverse of :func:`as_label`."""
    return label if isinstance(label, str) else float(label)


def _binary(zeros: int, ones: int) -> dict[Level, int]:
    return {0.0: zeros, 1.0: ones} if zeros and ones else {float(ones > 0): zeros + ones}


def _first_few(classes: dict[Level, int]) -> dict[Level, int]:
    """The smallest values, whose counts stay right however the rows are split."""
    return {value: classes[value] for value in sorted(classes)[:_COUNTED]}


def _nearly_whole(values: Floats) -> bool:
    return bool((np.abs(values - np.rint(values)) <= 1e-3).all())


def _no_rows(answer: ResponseCounts) -> DataError:
    if not answer.n_missing:
        return DataError(
            "there are no rows to fit: the data is empty, or subset= or zero weights leave all out."
        )
    empty = f" There are no values in {listing(answer.empty_columns)}." * bool(answer.empty_columns)
    return DataError(
        f"there are no rows to fit, once {answer.n_missing:,} with a missing value are left out."
        + empty
    )
