"""Learning the response's classes, and the kind of weights, from the rows."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._core import count_ones
from ..data.selection import Rows, Selection
from ..families.response import Response
from ..formula.levels import Tally, warn_of_twins
from ..formula.outcome import Outcome
from ..formula.statistics import Statistic
from ..plan.levels import Level, label_of
from ..util.errors import DataError, DataWarning, counted, listing, warn
from ..util.typing import Floats
from .classes import ClassChoice, Classes, Proportions, class_named, classes_of, lost_order_error
from .weights import WeightSummary

# Only so many values of a two-class response are counted: enough to show in an error.
_COUNTED = 8
_EVERY_CLASS = "To model every class, call fl.multinomial, or fl.ordinal if they are ordered."


class ResponseCounts(NamedTuple):
    """What a scan finds in some rows."""

    classes: dict[Level, int]
    """Rows by value, for the first few values. For counts, the rows above 0 in each column."""
    n_missing: int
    empty_columns: tuple[str, ...] = ()
    """If no row is used, the columns that have no values."""
    weights: WeightSummary = WeightSummary()
    whole_counts: bool = True
    not_a_proportion: tuple[int, float] | None = None
    """The first row with a number outside 0 to 1."""


class ResponseInfo(NamedTuple):
    """What a scan of the response found."""

    response: Response
    weight_type: str | None
    n_missing: int


@dataclass(slots=True)
class ResponseScan(Statistic):
    """Learns the response's classes and the kind of weights, and counts the missing rows."""

    outcome: Outcome
    selection: Selection
    weighted: bool
    event: object
    """The event's label, None for the default, a :class:`ClassChoice` or :class:`Proportions`."""
    weight_type: str | None

    def partial(self, rows: Rows) -> ResponseCounts:
        if not rows.count():
            masks = ((name, rows.table.complete_rows([name])) for name in self.selection.columns)
            empty = tuple(name for name, mask in masks if mask is not None and not mask.any())
            return ResponseCounts({}, rows.n_missing, empty)
        name, exprs, kind, order, *_ = self.outcome
        weights = None if rows.weights is None else rows.used(rows.weights)
        summary = WeightSummary() if weights is None else WeightSummary.of(weights)
        if len(exprs) > 1:
            counts = [rows.used(rows.numbers(expr, name)) for expr in exprs]
            above_zero = enumerate(int(np.count_nonzero(column)) for column in counts)
            classes: dict[Level, int] = {
                float(position): found for position, found in above_zero if found
            }
            whole = all(map(_nearly_whole, counts))
            return ResponseCounts(classes, rows.n_missing, (), summary, whole)
        if kind == "text" or order is not None or isinstance(self.event, ClassChoice):
            classes = dict(zip(*Tally.of(rows, exprs[0], name)[:2], strict=True))
            return ResponseCounts(self._kept(classes), rows.n_missing, (), summary)
        every = rows.numbers(exprs[0], name)
        values = rows.used(every)
        if (ones := count_ones(np.ascontiguousarray(values))) is not None:
            return ResponseCounts(_binary(len(values) - ones, ones), rows.n_missing, (), summary)
        distinct, sizes = np.unique(values + 0.0, return_counts=True)
        classes = dict(zip(distinct[:_COUNTED].tolist(), sizes[:_COUNTED].tolist(), strict=True))
        stray = None
        if distinct[0] < 0 or distinct[-1] > 1:
            row = int(np.argmax((every < 0) | (every > 1)))
            stray = rows.table.first_row + row, float(every[row])
        whole = weights is None or _nearly_whole(values * weights)
        return ResponseCounts(classes, rows.n_missing, (), summary, whole, stray)

    def merge(self, earlier: ResponseCounts, later: ResponseCounts) -> ResponseCounts:
        classes = Counter(earlier.classes) + Counter(later.classes)
        return ResponseCounts(
            self._kept(dict(classes)),
            earlier.n_missing + later.n_missing,
            tuple(name for name in earlier.empty_columns if name in later.empty_columns),
            earlier.weights.merge(later.weights),
            earlier.whole_counts and later.whole_counts,
            earlier.not_a_proportion or later.not_a_proportion,
        )

    def finalize(self, answer: ResponseCounts) -> ResponseInfo:
        if not answer.classes:
            raise _no_rows(answer)
        name, exprs, kind, order, *_ = self.outcome
        proportions = (
            (self.weighted or self.event is Proportions.ANY)
            and (len(exprs), kind, order, answer.not_a_proportion) == (1, "number", None, None)
            and not answer.classes.keys() <= {0, 1}
            and not isinstance(self.event, ClassChoice)
        )
        if kind == "text":
            warn_of_twins(name, answer.classes)
        if isinstance(self.event, ClassChoice):
            classes = classes_of(self.outcome, list(answer.classes))
            response = self.event.response(self.outcome, classes)
        elif len(exprs) > 1 or proportions:
            response = self._grouped(answer, proportions)
        else:
            response = self._two_classes(answer)
        if response.grouped and not answer.whole_counts and self.event is not Proportions.ANY:
            what = "times its weights is not" if proportions else "has a count that is not"
            warn(f"{name} {what} a whole number. Are the weights and counts right?", DataWarning)
        weight_type = self.weight_type
        # The weights of proportions are their trials, and neither kind of weight.
        if self.weighted and not proportions:
            weight_type = weight_type or answer.weights.kind(response.grouped)
        return ResponseInfo(response, weight_type, answer.n_missing)

    def _grouped(self, answer: ResponseCounts, proportions: bool) -> Response:
        name, exprs, *_ = self.outcome
        if len(exprs) > 2:
            raise DataError(
                f"a binomial response has two columns, successes and failures, but {name} has "
                f"{len(exprs)}. For counts of more classes, call fl.multinomial."
            )
        if self.event is not None and self.event is not Proportions.ANY:
            raise DataError(
                f"event= chooses between two classes, but {name} is grouped: its event is what it "
                "counts. Swap the successes and the failures to model the other."
            )
        if len(answer.classes) == 1 and not proportions:
            lacking = "failures" if 0 in answer.classes else "successes"
            raise DataError(f"the response {name} has no {lacking}, so there is nothing to fit.")
        trials = self.selection.weights_column if proportions else None
        return Response(name, grouped=True, exprs=exprs, trials_column=trials)

    def _kept(self, classes: dict[Level, int]) -> dict[Level, int]:
        """Where more than two are an error, only the smallest few, however the rows are split."""
        if self.outcome.order is not None or isinstance(self.event, ClassChoice):
            return classes
        return {value: classes[value] for value in sorted(classes)[:_COUNTED]}

    def _two_classes(self, answer: ResponseCounts) -> Response:
        name, classes = self.outcome.name, classes_of(self.outcome, list(answer.classes))
        if len(classes) != 2:
            raise self._not_two(answer, classes)
        other, event = classes
        # Whatever order a categorical puts them in, 1 and True are the event.
        is_reversed = (other, event) == (1, 0)
        if self.event is not None and self.event is not Proportions.ANY:
            is_reversed = class_named("event", self.event, name, (other, event)) == other
        elif self.outcome.is_order_lost and {other, event} != {0, 1}:
            raise lost_order_error(
                name, f"Name the event, with event={event!r} or event={other!r}."
            )
        if is_reversed:
            other, event = event, other
        values = classes[other], classes[event]
        return Response(name, (other, event), False, self.outcome.exprs, values)

    def _not_two(self, answer: ResponseCounts, classes: Classes) -> DataError:
        name, _, kind, order, *_ = self.outcome
        sizes = {label: sum(map(answer.classes.__getitem__, c)) for label, c in classes.items()}
        shown = [f"{label!r} ({counted(n, 'row')})" for label, n in sizes.items()][:_COUNTED]
        found = ", ".join(shown if len(shown) < _COUNTED else [*shown[:-1], "and more"])
        if len(classes) == 1:
            advice = "A model needs rows of both classes."
        elif kind != "number" or order is not None:
            advice = (
                f'Choose the event, as in I({name} == "{label_of(next(iter(classes)), kind)}"). '
                + _EVERY_CLASS
            )
        elif answer.not_a_proportion is None:
            advice = (
                "If these are proportions, pass the numbers of trials as weights=. If they have "
                'none, pass family="quasibinomial".'
            )
        else:
            row, value = answer.not_a_proportion
            advice = (
                f"Nor are they proportions: row {row} has {value:g}. Make two classes, as in "
                f"I({name} > 0), or give counts as cbind(successes, failures). {_EVERY_CLASS}"
            )
        return DataError(f"the response {name} must have two values, but has {found}. {advice}")


def _binary(zeros: int, ones: int) -> dict[Level, int]:
    return {0.0: zeros, 1.0: ones} if zeros and ones else {float(ones > 0): zeros + ones}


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
