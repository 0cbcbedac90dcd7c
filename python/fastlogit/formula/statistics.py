"""Means, quantiles and other statistics that a plan needs, computed chunk by chunk.

Each chunk gives a partial result, these are merged in the order of the rows, and the total is
finalized into the statistic's value. Statistics and partial results can be pickled, and a partial
result's size does not grow with the rows.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..data.selection import Rows, are_sampled, values_of
from ..plan.expr import Expr
from ..util.errors import DataError
from ..util.typing import Floats
from .curves import recurrence

_BINS = 1 << 16


class Statistic(ABC):
    """A value to learn from the rows. In a formula, those of one ``repr`` are computed once."""

    is_estimate: ClassVar[bool] = True
    """Whether other rows would give other columns, and not just other levels."""

    @abstractmethod
    def partial(self, rows: Rows) -> Any:
        """One chunk's partial result."""

    @abstractmethod
    def merge(self, earlier: Any, later: Any) -> Any:
        """Merge the partial results of two neighbouring chunks."""

    @abstractmethod
    def finalize(self, answer: Any) -> Any:
        """The value, from all the rows' result, or a further statistic that will give it."""


ReadRows = Callable[[Sequence[Statistic]], Sequence[Any]]
"""Reads the rows once, and gives each statistic's merged result."""


def compute(statistics: Sequence[Statistic], read_rows: ReadRows) -> list[Any]:
    """The statistics' values, from as many reads of the rows as they need."""
    facts: list[Any] = list(statistics)
    pending: Sequence[int] = range(len(facts))
    while pending:
        for position, answer in zip(pending, read_rows([facts[i] for i in pending]), strict=True):
            facts[position] = facts[position].finalize(answer)
        pending = [i for i in pending if isinstance(facts[i], Statistic)]
    return facts


class Frequencies(NamedTuple):
    """What makes a row count as several. Sampling weights do not."""

    are_weights: bool = False
    trials: Expr | None = None

    def of(self, rows: Rows, label: str, *, used_only: bool = True) -> Floats | None:
        """Each row's frequency, or None if all are 1. It is NaN if it is missing."""
        keep, factors = rows.keep if used_only else None, []
        if self.are_weights and rows.weight_source is not None:
            factors.append(values_of(rows.weight_source, keep))
        if self.trials is not None:
            factors.append(rows.table.numbers(self.trials, keep, label))
        return reduce(np.multiply, factors) if factors else None


@dataclass(frozen=True)
class WeightTotals(Statistic):
    """Whether the used rows' weights are all whole numbers, and their mean."""

    is_estimate = False

    def partial(self, rows: Rows) -> Floats:
        weights = np.ones(0) if rows.weights is None else rows.used(rows.weights)
        return np.array([are_sampled(weights), weights.sum(), len(weights)])

    def merge(self, earlier: Floats, later: Floats) -> Floats:
        return earlier + later

    def finalize(self, answer: Floats) -> tuple[bool, float]:
        return not answer[0], float(answer[1] / max(answer[2], 1))


@dataclass(frozen=True)
class CountsAt(Statistic):
    """How many rows have each of some values, and then how many have any value."""

    expr: Expr
    label: str = field(repr=False)
    values: tuple[float, ...]
    frequencies: Frequencies

    def partial(self, rows: Rows) -> Floats:
        x, counts = _present(rows, self.expr, self.label, self.frequencies)
        counts = np.ones(len(x)) if counts is None else counts
        return np.array([*(counts[x == value].sum() for value in self.values), counts.sum()])

    def merge(self, earlier: Floats, later: Floats) -> Floats:
        return earlier + later

    def finalize(self, answer: Floats) -> tuple[float, ...]:
        return tuple(answer.tolist())


class Spread(NamedTuple):
    """A variable's range and moments, the latter as the recurrence of its orthonormal polynomials.

    The mean is ``alphas[0]``, and the root mean square about it is ``betas[0]``. There is one more
    alpha than betas, and there are no more alphas than distinct values.
    """

    n: float
    low: float
    high: float
    alphas: tuple[float, ...]
    betas: tuple[float, ...]

    def root_mean_square(self, centre: float, ddof: int = 1) -> float:
        """With the divisor n - `ddof`, so that about the mean it is the standard deviation."""
        about_centre = math.hypot(self.alphas[0] - centre, *self.betas[:1])
        return about_centre * math.sqrt(self.n / max(1, self.n - ddof))


@dataclass(frozen=True)
class Moments(Statistic):
    """The :class:`Spread` of a variable, up to a degree, over all rows where it is present."""

    expr: Expr
    label: str = field(repr=False)
    frequencies: Frequencies
    degree: int = 1

    def partial(self, rows: Rows) -> Spread | None:
        values, counts = _present(rows, self.expr, self.label, self.frequencies)
        if not len(values):
            return None
        low, high = float(values.min()), float(values.max())
        if max(-low, high) > 1e150:
            raise DataError(f"{self.label} overflows on these values. Rescale the column.")
        n = len(values) if counts is None else float(counts.sum())
        return Spread(n, low, high, *recurrence(values, counts, self.degree))

    def merge(self, earlier: Spread | None, later: Spread | None) -> Spread | None:
        if earlier is None or later is None:
            return earlier or later
        # A chunk's Gaussian quadrature rule is a few weighted points with the chunk's own moments.
        # Unlike sums of powers, it loses no digits.
        centre = earlier.alphas[0]
        points, weights = [], []
        for part in (earlier, later):
            jacobi = np.diag(np.subtract(part.alphas, centre)) + np.diag(part.betas, -1)
            nodes, vectors = np.linalg.eigh(jacobi)
            points.append(nodes)
            weights.append(part.n * vectors[0] ** 2)
        alphas, betas = recurrence(np.concatenate(points), np.concatenate(weights), self.degree)
        low, high = min(earlier.low, later.low), max(earlier.high, later.high)
        return Spread(earlier.n + later.n, low, high, tuple(a + centre for a in alphas), betas)

    def finalize(self, answer: Spread | None) -> Spread:
        if answer is None:
            raise DataError(f"{self.label} has no values to learn from.")
        return answer


class _Histogram(NamedTuple):
    """Counts of values by their sort keys, less the keys' last `shift` bits."""

    shift: int
    bins: NDArray[np.int64]
    counts: Floats


@dataclass(frozen=True)
class Quantiles(Statistic):
    """Exact quantiles (R's type 7) of a variable's values from `low` to `high`.

    When there are too many distinct values to keep, the answer is a histogram, and a further
    statistic looks only inside the bins that hold the wanted ranks.
    """

    expr: Expr
    label: str = field(repr=False)
    probabilities: tuple[float, ...]
    frequencies: Frequencies
    used_only: bool = False
    """Whether to pass over the rows that the fit leaves out, which R's functions learn from too."""
    interpolate: bool = True
    """If not, a quantile that lies between two values is the lower."""
    low: float = -math.inf
    high: float = math.inf
    excluded: tuple[float, ...] = ()
    """Values that do not count. If no others are left, there are no quantiles."""
    shift: int = 0
    within: tuple[int, ...] = ()
    ranks: tuple[float, ...] = ()
    """Of the values below and above each quantile, among those in the bins `within`."""
    fractions: tuple[float, ...] = ()

    def partial(self, rows: Rows) -> _Histogram | list[float]:
        values, counts = _present(rows, self.expr, self.label, self.frequencies, self.used_only)
        if self.excluded or self.low > -math.inf:
            kept = (values >= self.low) & (values <= self.high) & ~np.isin(values, self.excluded)
            values, counts = values[kept], None if counts is None else counts[kept]
        if rows.whole and counts is None and len(values):
            values.sort()
            ranks, fractions = self._ranks(len(values))
            return self._between(values[ranks.astype(np.intp)] + 0.0, fractions)
        keys = _flip((values + 0.0).view(np.int64))
        if self.within:
            kept = np.isin(keys >> self.shift, self.within)
            keys, counts = keys[kept], None if counts is None else counts[kept]
        if counts is None:
            keys, counts = np.sort(keys), np.ones(len(keys))
        else:
            order = np.argsort(keys)
            keys, counts = keys[order], counts[order]
        return _coarsen(_Histogram(0, keys, counts), len(keys) + 1 if rows.whole else _BINS)

    def merge(self, earlier: _Histogram, later: _Histogram) -> _Histogram:
        shift = max(earlier.shift, later.shift)
        bins = np.concatenate([part.bins >> (shift - part.shift) for part in (earlier, later)])
        counts = np.concatenate([earlier.counts, later.counts])
        order = np.argsort(bins, kind="stable")
        return _coarsen(_Histogram(shift, bins[order], counts[order]), _BINS)

    def finalize(self, answer: _Histogram | list[float]) -> "tuple[float, ...] | Quantiles":
        if isinstance(answer, list):
            return tuple(answer)
        if not len(answer.bins) and self.excluded:
            return ()
        if not len(answer.bins):
            raise DataError(f"{self.label} has no values to learn from.")
        ends = np.cumsum(answer.counts)
        ranks, fractions = np.array(self.ranks), np.array(self.fractions)
        if not self.within:
            ranks, fractions = self._ranks(ends[-1])
        holders = np.searchsorted(ends, ranks, side="right").clip(max=len(ends) - 1)
        if answer.shift == 0:
            return tuple(self._between(_flip(answer.bins[holders]).view(np.float64), fractions))
        kept, positions = np.unique(holders, return_inverse=True)
        skipped = ends[kept] - np.cumsum(answer.counts[kept])
        return replace(
            self,
            shift=answer.shift,
            within=tuple(answer.bins[kept].tolist()),
            ranks=tuple((ranks - skipped[positions]).tolist()),
            fractions=tuple(fractions.tolist()),
        )

    def _ranks(self, total: float) -> tuple[Floats, Floats]:
        """The ranks below and then above each quantile, from 0, and its place between them."""
        # Counted from 1, so that the rounding is R's.
        places = 1 + (total - 1) * np.array(self.probabilities)
        return np.concatenate([np.floor(places), np.ceil(places)]) - 1, places % 1

    def _between(self, values: Floats, fractions: Floats) -> list[float]:
        below, above = values.reshape(2, -1)
        between = (1 - fractions) * below + fractions * above
        found: list[float] = np.where((below != above) & self.interpolate, between, below).tolist()
        return found


def _present(
    rows: Rows, expr: Expr, label: str, frequencies: Frequencies, used_only: bool = False
) -> tuple[Floats, Floats | None]:
    """A variable's values where it has one, and their frequencies unless all are 1."""
    try:
        counts = frequencies.of(rows, label, used_only=used_only)
        keep = (rows.keep if used_only else None) if counts is None else counts > 0
        values = rows.table.numbers(expr, keep, label)
    except DataError as error:
        if rows.keep is None or used_only:
            raise
        raise DataError(
            f"{error} As in R, {label} learns from rows that the fit leaves out too, so remove "
            "them from the data itself."
        ) from None
    if (missing := np.isnan(values)).any():
        return values[~missing], None if counts is None else counts[~missing]
    return values, counts


def _flip(bits: NDArray[np.int64]) -> NDArray[np.int64]:
    """Turns the bits of floats into integers of the same order, and back."""
    return bits ^ ((bits >> 63) & np.iinfo(np.int64).max)


def _coarsen(histogram: _Histogram, most: int) -> _Histogram:
    """Join equal bins, after dropping enough bits to leave at most so many."""
    shift, bins, counts = histogram
    extra, starts = runs_of(bins, most)
    return _Histogram(shift + extra, bins[starts] >> extra, np.add.reduceat(counts, starts))


def runs_of(keys: NDArray[np.int64], most: int) -> tuple[int, NDArray[np.intp]]:
    """The low bits to drop for sorted keys to make at most `most` runs, and where those start."""
    differences = (keys[1:] ^ keys[:-1]).view(np.uint64)
    extra = 0
    if len(differences) >= most:
        extra = int(np.partition(differences, -most)[-most]).bit_length()
    starts = np.concatenate([[0], np.flatnonzero(differences >> np.uint64(extra)) + 1])
    return extra, starts[: len(keys)]
