"""The folds of a cross-validation, as weights on one model frame."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Number
from typing import Any, NamedTuple, Protocol, TypeAlias, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..data.split import assign_folds, check_folds, codes_of, split_counts
from ..data.table import Mask, Table
from ..util.checks import check_count, generator_of
from ..util.errors import DataError
from ..util.typing import Floats
from .frame import ModelFrame

Positions = NDArray[np.intp]


@runtime_checkable
class Splitter(Protocol):
    """A scikit-learn cross-validator, such as ``TimeSeriesSplit()``."""

    def split(self, X: Any, y: Any, groups: Any, /) -> Iterable[tuple[ArrayLike, ArrayLike]]:
        """The positions of the training and the test rows of each fold."""


FoldsLike: TypeAlias = int | str | ArrayLike | Splitter | Iterable[tuple[ArrayLike, ArrayLike]]


class Fold(NamedTuple):
    """Two views of one design, each with a weight of 0 on the rows that it does not have.

    Where a grouped row is split, each side also has its own `y` and `trials`.
    """

    train: ModelFrame
    test: ModelFrame


class _Subset(NamedTuple):
    """Some cells of the table of rows by classes, and the share that is taken of each."""

    cells: Positions
    shares: Floats | None = None


@dataclass(frozen=True, eq=False)
class Folds:
    """A sequence of folds. The weights of each are computed when it is reached."""

    frame: ModelFrame
    _tests: Sequence[_Subset]
    _trains: Sequence[_Subset] | None = None
    """None if each fold trains on everything that it does not test."""
    _classes: Floats | None = None
    """As in `People`."""

    def __len__(self) -> int:
        return len(self._tests)

    def __iter__(self) -> Iterator[Fold]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, number: int) -> Fold:
        test = self._shares(self._tests[number])
        train = 1 - test if self._trains is None else self._shares(self._trains[number])
        return Fold(*(reweighted(self.frame, self._classes, shares) for shares in (train, test)))

    @cached_property
    def labels(self) -> Positions:
        """The fold that tests each row, or -1 if none does or several do."""
        labels, times = np.full(len(self.frame.y), -1), np.zeros(len(self.frame.y), np.intp)
        for number, test in enumerate(self._tests):
            rows = test.cells if self._classes is None else test.cells // self._classes.shape[1]
            labels[rows] = number
            times[rows] += 1
        return np.where(times == 1, labels, -1)

    def _shares(self, subset: _Subset) -> Floats:
        size = len(self.frame.y) if self._classes is None else self._classes.size
        return np.bincount(subset.cells, subset.shares, size).astype(np.float64, copy=False)


class People(NamedTuple):
    """The units that a random fold or a resample takes or leaves: rows, or what rows count."""

    counts: NDArray[np.int64]
    """How many are in each cell."""
    classes: Floats | None = None
    """Each grouped row's share of each class, which are then the cells. If None, cells are rows."""

    @classmethod
    def of(cls, frame: ModelFrame) -> People:
        """The people of a frame's rows."""
        used = frame.row_weights > 0
        # A sampling weight belongs to one person, so under those only a row's trials are people.
        sizes = frame.trials if frame.weight_type == "sampling" else frame.weights
        if sizes is None or sizes[used].max() < 2:
            return cls(used.astype(np.int64))
        sizes, classes, y = np.where(used, sizes, 0.0), None, frame.y
        if frame.trials is not None:
            classes = np.where(
                used[:, None], y if y.ndim == 2 else np.column_stack([1 - y, y]), 0.0
            )
            sizes = (classes * sizes[:, None]).ravel()
        return cls(
            np.where(sizes > 0, np.rint(sizes).clip(1, 2.0**53), 0).astype(np.int64), classes
        )


def reweighted(frame: ModelFrame, classes: Floats | None, shares: Floats) -> ModelFrame:
    """The frame with each cell's weight multiplied by its share. `classes` is as in `People`."""
    if classes is not None:
        taken = classes * shares.reshape(classes.shape)
        shares = taken.sum(axis=1)
        y = taken / np.where(shares > 0, shares, 1)[:, None]
        trials = None if frame.trials is None else whole_if_near(frame.trials * shares)
        frame = replace(frame, y=y if frame.y.ndim == 2 else y[:, 1].copy(), trials=trials)
    weights = shares if frame.weights is None else whole_if_near(frame.weights * shares)
    return replace(frame, weights=weights)


def read_folds(
    folds: FoldsLike,
    frame: ModelFrame,
    *,
    groups: Any = None,
    seed: Any = None,
    repeats: int = 1,
    data: Any = None,
    argument: str = "folds",
) -> Folds:
    """The folds that an argument asks for.

    Args:
        folds: A number of random folds, stratified by the response; each row's fold, as values or
            a column's name; a scikit-learn splitter; or pairs of training and test positions.
            Only random folds without `groups` split a row's count or trials among them.
        frame: The rows.
        groups: Values or a column's name. Rows of one group stay in one random fold. A splitter
            is given them.
        seed: The seed of random folds.
        repeats: How many times to deal random folds.
        data: The user's own table or matrix, for a splitter that looks at it.
        argument: The name of `folds` in messages.
    """
    check_count("repeats", repeats)
    n_rows = len(frame.y)
    used = frame.row_weights > 0
    table = frame.table if isinstance(frame.table, Table) else Table((), n_rows, lambda _: None)
    codes = None if groups is None else codes_of(groups, "groups", table, needed=used)
    if folds is None or isinstance(folds, Number):
        return _random(frame, used, check_folds(argument, folds), codes, seed, repeats)

    is_splitter = isinstance(folds, Splitter) and not isinstance(folds, str | bytes)
    unused = {"groups": groups is not None and not is_splitter, "seed": seed is not None}
    for name, is_given in (unused | {"repeats": repeats > 1}).items():
        if is_given:
            raise DataError(f"{argument} already gives each row's fold, so {name} has no use.")
    given: Any = folds
    if is_splitter:
        if codes is not None and used.all():
            # A splitter orders the groups by their values, which the codes do not keep.
            codes = table.to_numpy(groups) if isinstance(groups, str) else np.asarray(groups)
        given = _splitter_pairs(given, frame, codes, data, argument)
    elif isinstance(given, Iterator):
        given = list(given)
    if isinstance(given, list | tuple) and (not given or isinstance(given[0], list | tuple)):
        return _from_pairs(frame, used, given, argument)
    tests = _tests_of(codes_of(given, argument, table, needed=used)[used], used)
    if len(tests) < 2:
        raise DataError(f"{argument} has only one value. Give at least two folds.")
    return Folds(frame, tests)


def whole_if_near(counts: Floats) -> Floats:
    """Restore the whole numbers that dividing and multiplying by a total has blurred."""
    whole = np.rint(counts)
    return np.where(np.abs(counts - whole) <= 1e-9 * whole, whole, counts)


def _random(
    frame: ModelFrame, used: Mask, count: int, groups: Any, seed: Any, repeats: int
) -> Folds:
    rng, y, (counts, classes) = generator_of(seed), frame.y, People.of(frame)
    tests: list[_Subset] = []
    if groups is not None or (classes is None and counts.max() == 1):
        strata = (y if y.ndim == 1 else y.argmax(axis=1))[used]
        for _ in range(repeats):
            own = None if groups is None else groups[used]
            tests += _tests_of(assign_folds(strata, count, groups=own, seed=rng), used)
        return Folds(frame, tests)

    strata = y if classes is None else np.tile(np.arange(classes.shape[1]), len(y))
    for _ in range(repeats):
        for drawn in split_counts(counts, strata, count, rng):
            cells = np.flatnonzero(drawn)
            tests.append(_Subset(cells, drawn[cells] / counts[cells]))
    return Folds(frame, tests, None, classes)


def _tests_of(labels: NDArray[Any], used: Mask) -> list[_Subset]:
    """The rows of each fold, from a label for each row that is used."""
    rows = np.flatnonzero(used)[np.argsort(labels, kind="stable")]
    ends = np.cumsum(np.bincount(labels))[:-1]
    return [_Subset(own) for own in np.split(rows, ends) if len(own)]


def _splitter_pairs(
    splitter: Splitter, frame: ModelFrame, groups: Any, data: Any, argument: str
) -> list[Any]:
    """A splitter's pairs. It sees every row, used or not, so its positions are the table's."""
    y = frame.y if frame.y.ndim == 1 else frame.y.argmax(axis=1)
    has_rows = isinstance(getattr(data, "shape", [None])[0], int)
    X = data if has_rows else np.empty((len(y), 0))
    try:
        return [tuple(pair) for pair in splitter.split(X, y, groups)]
    except (TypeError, ValueError) as error:
        raise DataError(f"{argument}={splitter!r} cannot split these rows: {error}") from None


def _from_pairs(frame: ModelFrame, used: Mask, pairs: Sequence[Any], argument: str) -> Folds:
    if not pairs or not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs):
        raise DataError(f"{argument} must hold a pair (training rows, test rows) for each fold.")
    trains, tests = [], []
    for number, pair in enumerate(pairs):
        where = f"fold {number} of {argument}"
        train, test = (_positions(rows, used, where) for rows in pair)
        if not len(train) or not len(test):
            raise DataError(f"{where} has no usable {'test' if len(train) else 'training'} rows.")
        if (shared := np.isin(test, train, kind="table")).any():
            raise DataError(f"{where} both trains and tests on row {test[shared.argmax()]}.")
        trains.append(_Subset(train))
        tests.append(_Subset(test))
    return Folds(frame, tests, trains)


def _positions(given: Any, used: Mask, where: str) -> Positions:
    """The rows that are used among some positions, or among those that a mask marks."""
    rows = np.asarray(given)
    if rows.dtype == bool and rows.shape == used.shape:
        rows = np.flatnonzero(rows)
    is_valid = rows.dtype.kind in "iu" and bool(((rows >= 0) & (rows < len(used))).all())
    if rows.ndim != 1 or (rows.size and not is_valid):
        raise DataError(
            f"{where} must give rows by position, from 0 to {len(used) - 1:,}, or by True and "
            "False for each row."
        )
    positions: Positions = rows.astype(np.intp)
    return positions[used[positions]]
