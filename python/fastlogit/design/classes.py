"""The classes of a multinomial or an ordinal response, and their order."""

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

import numpy as np

from ..families.response import Response, as_label
from ..formula.outcome import Outcome
from ..plan.levels import Level, in_order
from ..util.errors import DataError, listing, suggestion
from ..util.typing import Label

MOST_UNORDERED_CLASSES = 1000
Classes = dict[Label, tuple[Level, ...]]
"""In order, each with the values of the response's expression that mean it."""


class Proportions(Enum):
    """Stands in for `event` where proportions need no trials, and counts need not be whole."""

    ANY = "any"


class ClassChoice(NamedTuple):
    """Stands in for `event` where a model has a probability for every class."""

    is_ordinal: bool
    reference: object = None
    order: object = None

    def response(self, outcome: Outcome, classes: Classes) -> Response:
        """The response of rows that hold these classes."""
        if len(classes) < 2:
            raise DataError(
                f"the response {outcome.name} has only the class {listing(list(classes))}. A model "
                "needs rows of at least two."
            )
        is_grouped = len(outcome.exprs) > 1
        if is_grouped and any(len(columns) > 1 for columns in classes.values()):
            raise DataError(f"{outcome.name} lists a column twice.")
        if self.is_ordinal and is_grouped:
            raise DataError(
                f"an ordinal response is one column, not {outcome.name}. Give a row a class, "
                "with its count in weights=."
            )
        arrange = self._lowest_first if self.is_ordinal else self._reference_first
        labels = arrange(outcome, classes)
        exprs, values = outcome.exprs, tuple(classes[label] for label in labels)
        if is_grouped:
            exprs = tuple(exprs[int(column)] for (column,) in values)
            values = tuple((float(position),) for position in range(len(labels)))
        distribution = "ordinal" if self.is_ordinal else "multinomial"
        return Response(outcome.name, tuple(labels), is_grouped, exprs, values, None, distribution)

    def _reference_first(self, outcome: Outcome, classes: Classes) -> list[Label]:
        has_fractions = outcome.order is None and any(type(label) is float for label in classes)
        if len(classes) > MOST_UNORDERED_CLASSES or (has_fractions and len(classes) > 20):
            raise DataError(
                f"the response {outcome.name} has {len(classes):,} values, which is too many to be "
                "unordered classes. Merge them, or if they are ordered call fl.ordinal."
            )
        if self.reference is None:
            return list(classes)
        first = class_named("reference", self.reference, outcome.name, list(classes))
        return [first, *(label for label in classes if label != first)]

    def _lowest_first(self, outcome: Outcome, classes: Classes) -> list[Label]:
        if self.order is None:
            if outcome.is_order_lost:
                advice = f"List {listing(list(classes))} from lowest to highest in order=[...]."
                raise lost_order_error(outcome.name, advice)
            if outcome.kind == "text" and not _has_declared_order(outcome):
                raise DataError(
                    f"the response {outcome.name} is text with no declared order. List "
                    f"{listing(list(classes))} from lowest to highest in order=[...], or make the "
                    "column an ordered categorical."
                )
            return list(classes)
        if isinstance(self.order, str | set | dict) or not np.iterable(self.order):
            raise DataError(f"order must list the classes from the lowest, not {self.order!r}.")
        given = [_plain(label) for label in self.order]
        ranks = {label: rank for rank, label in enumerate(given) if isinstance(label, Label)}
        if len(ranks) < len(given):
            raise DataError(f"order must list each class once, but it is {given!r}.")
        if absent := [label for label in classes if label not in ranks]:
            raise DataError(
                f"order leaves out {listing(absent)}, which the response {outcome.name} holds."
                + suggestion(absent[0], (label for label in given if label not in classes))
            )
        return sorted(classes, key=ranks.__getitem__)


def event_of(response: Response) -> object:
    """The `event` argument under which a fit's rows give its response again."""
    if response.distribution == "binomial":
        return Proportions.ANY if response.grouped else response.event
    if response.distribution == "ordinal":
        return ClassChoice(True, order=response.classes)
    return ClassChoice(False, reference=response.classes[0])


def classes_of(outcome: Outcome, present: Sequence[Level]) -> Classes:
    """The classes that these values belong to. The value of a column of counts is its position."""
    is_grouped, seen = len(outcome.exprs) > 1, set(present)
    order = outcome.order or in_order(present, outcome.kind)
    classes: Classes = {}
    for position, value in enumerate(range(len(outcome.exprs)) if is_grouped else order):
        if value in seen:
            label = outcome.labels[position] if outcome.labels else as_label(value, outcome.kind)
            classes[label] = (*classes.get(label, ()), value)
    if sum(map(len, classes.values())) < len(seen):
        raise DataError(f"the response {outcome.name} has values that are not among its levels.")
    return classes


def class_named(argument: str, given: object, response: str, classes: Sequence[Label]) -> Label:
    """The class that an argument names."""
    wanted = _plain(given)
    if not isinstance(wanted, Label) or wanted not in classes:
        raise DataError(
            f"{argument}={given!r} is not a value of the response {response}, which has "
            f"{listing(classes)}.{suggestion(wanted, classes)}"
        )
    return classes[classes.index(wanted)]


def lost_order_error(response: str, advice: str) -> DataError:
    """The refusal to guess the order of classes, where that decides the coefficients' signs."""
    return DataError(
        f"the response {response} was saved as a categorical of numbers, whose order Parquet does "
        f"not keep. {advice}"
    )


def _has_declared_order(outcome: Outcome) -> bool:
    """`astype("category")` and `factor()` sort by alphabet, which declares nothing."""
    if outcome.is_ranked or outcome.order is None:
        return outcome.is_ranked
    return list(outcome.order) not in (sorted(outcome.order), in_order(outcome.order, "text"))


def _plain(value: object) -> object:
    return value.item() if isinstance(value, np.generic) else value
