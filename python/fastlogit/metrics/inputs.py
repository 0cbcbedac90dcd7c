"""Labels, scores and weights from any library, as checked arrays of one length."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..data.column import index_of
from ..data.selection import are_sampled, check_weight_type, values_of
from ..data.table import Mask, Table, vector_table
from ..families.response import as_label, as_level
from ..plan.expr import one_of
from ..plan.levels import in_order
from ..util.errors import DataError, listing, suggestion
from ..util.typing import Floats, Label, WeightType


class Classes(NamedTuple):
    """Two labels in their own order, and the one that counts as positive."""

    labels: tuple[Label, Label]
    positive: Label

    @property
    def negative(self) -> Label:
        """The other label."""
        return self.labels[self.labels[0] == self.positive]


class Sample(NamedTuple):
    """The rows that count. Nothing is missing, and weights are above zero."""

    events: Mask
    scores: Floats
    classes: Classes
    weights: Floats | None = None
    squares: Floats | None = None
    """Under sampling weights, their squares, which standard errors need."""

    @property
    def weight(self) -> float:
        """The number of rows, or their weight."""
        return len(self.events) if self.weights is None else float(self.weights.sum())

    @property
    def has_both_classes(self) -> bool:
        """Whether there are positives and negatives."""
        return 0 < int(np.count_nonzero(self.events)) < len(self.events)

    def require_both_classes(self) -> None:
        """Refuse rows of one class."""
        if not self.has_both_classes:
            raise _one_class(self.classes.positive if self.events[0] else self.classes.negative)


class Labels(NamedTuple):
    """A column of classes."""

    present: list[Label]
    """In the order of a factor's levels."""
    possible: list[Label]
    """A categorical's levels, or both of 0 and 1, whether or not they are present."""
    rows_of: Callable[[Label], Mask]

    @property
    def is_text(self) -> bool:
        """Whether the labels are text, and not numbers or truth values."""
        return isinstance(self.present[0], str)

    def flags(self, label: Label) -> Mask:
        """The rows that have this label, which may be of any kind."""
        if label in self.present:
            return self.rows_of(label)
        return np.zeros_like(self.rows_of(self.present[0]))

    def codes(self, labels: tuple[Label, ...]) -> NDArray[np.intp]:
        """Each row's position among these labels, which include all that are present."""
        codes = np.zeros(len(self.rows_of(self.present[0])), np.intp)
        for label in self.present:
            codes[self.rows_of(label)] = labels.index(label)
        return codes


def read_labels(values: Any, name: str) -> Labels:
    """The classes in a Series, an array or a list."""
    if _is_plain(array := array_in(values)) and (labels := _zeros_and_ones(array)):
        return labels
    table = _vector(values, name)
    kind, categories = table.kind(name), table.categories(name)
    if kind != "text" and categories is None:
        array = _as_array(values)
        if _is_plain(array) and (labels := _zeros_and_ones(array)):
            return labels
    expr = {"column": name}
    found, counts, _ = table.distinct(expr, None, name)
    if sum(counts) < table.n_rows:
        raise _missing(name, np.argmin(table.complete_rows([name])))  # type: ignore[arg-type]
    levels = in_order(found, kind) if categories is None else categories
    possible = [as_label(level, kind) for level in levels]
    seen = set(found)
    present = [label for label, level in zip(possible, levels, strict=True) if level in seen]

    def rows_of(label: Label) -> Mask:
        return np.not_equal(table.numbers(one_of(expr, [as_level(label)]), None, name), 0)

    if len(possible) < 2 and seen <= {0, 1}:
        possible = [as_label(0.0, kind), as_label(1.0, kind)]
    return Labels(present, possible, rows_of)


def _zeros_and_ones(array: Any) -> Labels | None:
    """Read labels of 0 and 1, or booleans, without the hash table that other labels need."""
    ones = array if array.dtype == bool else array == 1
    count = int(np.count_nonzero(ones))
    if array is not ones and count + np.count_nonzero(array == 0) < len(array):
        return None
    both: list[Label] = [False, True] if array is ones else [0, 1]
    present = both[count == len(array) : 1 + (count > 0)]
    return Labels(present, both, lambda label: ones if label else ~ones)


def read_numbers(values: Any, name: str, *, missing: bool = False) -> Floats:
    """The numbers in a Series, an array or a list, uncopied where they can be."""
    if _is_plain(array := array_in(values)):
        values = array
    else:
        table = _vector(values, name)
        if table.kind(name) == "text":
            raise DataError(f"{name} must be numbers, but holds text.")
        array = _as_array(values)
        values = array if _is_plain(array) else values_of((table, name), None)
    if values.dtype.kind in "iu" and max(int(values.max()), -int(values.min())) > 2**53:
        raise DataError(f"{name} has integers too large to tell apart as floats. Rescale them.")
    numbers = np.ascontiguousarray(values, np.float64)
    if not missing and math.isnan(numbers.min()):
        raise _missing(name, np.isnan(numbers).argmax())
    return numbers if numbers.flags.aligned else numbers.copy()


def choose_classes(positive: Any, actual: Labels, predicted: Labels | None = None) -> Classes:
    """The two classes of one or two columns. The second is positive unless `positive` says."""
    if positive is None and predicted is None and len(actual.present) == 2:
        return Classes((actual.present[0], actual.present[1]), actual.present[1])
    columns = {"actual": actual} | ({"predicted": predicted} if predicted else {})
    found = list(dict.fromkeys(label for own in columns.values() for label in own.present))
    if len(found) > 2 or any(own.is_text != actual.is_text for own in columns.values()):
        what = ", and ".join(f"{name} has {listing(own.present)}" for name, own in columns.items())
        advice = " Give predicted classes, not probabilities, in the same labels." * bool(predicted)
        raise DataError(f"there must be two classes, but {what}.{advice}")
    positive = positive.item() if isinstance(positive, np.generic) else positive
    if len(found) == 1 and isinstance(positive, Label) and positive not in found:
        unseen_positive = isinstance(positive, str) == actual.is_text
        found += [positive] * (unseen_positive and len(actual.possible) != 2)
    orders = [order for own in columns.values() for order in (own.present, own.possible)]
    pairs = ([label for label in o if len(found) < 2 or label in found] for o in orders)
    labels = next((pair for pair in pairs if len(pair) == 2), None)
    if labels is None and len(found) == 1:
        if positive != found[0]:
            raise _one_class(found[0])
        labels = [f"not {positive}", positive]
    first, second = labels or in_order(found, "text" if actual.is_text else "number")
    if positive is not None and (
        not isinstance(positive, Label) or positive not in (first, second)
    ):
        raise DataError(
            f"positive={positive!r} is not one of the classes, which are {first!r} and "
            f"{second!r}.{suggestion(positive, (first, second))}"
        )
    return Classes((first, second), first if positive == first else second)


def read_scores(
    actual: Any,
    score: Any,
    positive: Any,
    weights: Any,
    weight_type: str | None = None,
    name: str = "score",
) -> Sample:
    """Classes with a score for each. A "probability" must lie between 0 and 1."""
    labels, scores = read_labels(actual, "actual"), read_numbers(score, name)
    vectors = {"actual": actual, name: score}
    check_aligned(**vectors)
    if name == "probability":
        check_probabilities(scores, name)
    classes = choose_classes(positive, labels)
    sample = Sample(np.ascontiguousarray(labels.flags(classes.positive)), scores, classes)
    return weigh(sample, weights, weight_type, **vectors)


def weigh(sample: Sample, weights: Any, weight_type: str | None, **beside: Any) -> Sample:
    """The sample with these weights, and without the rows whose weight is zero."""
    values, squares = read_weights(weights, weight_type, **beside)
    if values is None:
        return sample
    keep: Any = slice(None) if values.all() else np.flatnonzero(values)
    squares = None if squares is None else squares[keep]
    return Sample(sample.events[keep], sample.scores[keep], sample.classes, values[keep], squares)


def read_weights(
    weights: Any, weight_type: str | None, **beside: Any
) -> tuple[Floats | None, Floats | None]:
    """The weights of the vectors `beside` them, and their squares if they are sampling weights."""
    check_weight_type(weight_type, weights is not None)
    if weights is None:
        return None, None
    values = read_numbers(weights, "weights")
    check_aligned(**beside, weights=weights)
    if not 0 <= values.min() <= (largest := values.max()) < np.inf:
        row = ((values < 0) | (values == np.inf)).argmax()
        raise DataError(
            f"weights cannot be negative or infinite, but row {row} has {values[row]:g}. Correct "
            "it, or leave the row out."
        )
    if not largest:
        raise DataError("every weight is zero, so there are no rows to measure.")
    return values, values**2 if are_sampled(values, weight_type) else None


def frequencies(weights: Any) -> WeightType | None:
    """The `weight_type` for a metric with no standard error, to which the kind is no matter."""
    return None if weights is None else "frequency"


def total(values: Floats, weights: Floats | None) -> float:
    """A weighted sum. BLAS is avoided, since its last digits depend on its number of threads."""
    return float(values.sum() if weights is None else np.einsum("i,i", values, weights))


def check_aligned(**vectors: Any) -> None:
    """Refuse vectors of different lengths, and Series with different indexes."""
    (first, reference), *others = vectors.items()
    for name, values in others:
        if len(values) != len(reference):
            raise DataError(
                f"{name} has {len(values):,} values, but {first} has {len(reference):,}. "
                "Give one value for each row."
            )
    indexes = [(name, i) for name, v in vectors.items() if (i := index_of(v)) is not None]
    for name, index in indexes[1:]:
        if not index.equals(indexes[0][1]):
            raise DataError(
                f"the indexes of {indexes[0][0]} and {name} differ. Align them with reindex, "
                "or pass .to_numpy() to match rows by position."
            )


def check_probabilities(values: Floats, name: str) -> None:
    """Refuse a value outside 0 to 1."""
    if np.fmin.reduce(values, None) < 0 or np.fmax.reduce(values, None) > 1:
        row = ((values < 0) | (values > 1)).argmax()
        raise DataError(
            f"{name} must be between 0 and 1, but row {row} has {values.flat[row]:g}. "
            "Give probabilities, not log odds or percentages."
        )


def _vector(values: Any, name: str) -> Table:
    table = vector_table(values, name)
    if not table.n_rows:
        raise DataError(f"{name} is empty, so there is nothing to measure.")
    return table


def array_in(values: Any) -> Any:
    """A pandas Series that NumPy holds as it is, or a list of plain numbers, as an array."""
    if type(values) is list and set(map(type, values)) in ({float}, {bool}, {int}):
        return np.array(values)
    if type(values) is np.ndarray or index_of(values) is None:
        return values
    return values.values if isinstance(values.dtype, np.dtype) else values


def _is_plain(values: Any) -> bool:
    """Whether this is a NumPy vector of numbers, which can be used as it is."""
    is_vector = type(values) is np.ndarray and values.ndim == 1 and len(values) > 0
    return is_vector and values.dtype.kind in "fiub"


def _as_array(values: Any) -> Any:
    """The values as a NumPy vector, or None for a masked array, which would lose its mask."""
    return None if isinstance(values, np.ma.MaskedArray) else np.asarray(values).reshape(-1)


def _missing(name: str, row: Any) -> DataError:
    return DataError(f"{name} is missing in row {row}. Fill it in, or leave the row out.")


def _one_class(label: Label) -> DataError:
    return DataError(f"every row that counts is {label!r}, but this needs rows of both classes.")
