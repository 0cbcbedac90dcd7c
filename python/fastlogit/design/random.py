"""The random effects' design: each grouping's columns, and the shape of their covariance."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, combinations, combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ..formula.groups import Codes, Grouping
from ..plan.schema import INTERCEPT, Plan
from ..util.errors import DataError, SeparationError, listing
from ..util.typing import Floats
from .frame import ModelFrame

# A column is a combination of others if less than this share of its size is left of it.
_DEPENDENT = 1e-11
_UNDETERMINED = 1e-10


class RandomDesign(NamedTuple):
    """All the random effects of one grouping, from however many terms of the formula."""

    grouping: Grouping
    terms: tuple[Plan, ...]
    codes: Codes
    """Each row's group. A row that does not count has any valid code."""
    columns: tuple[Floats, ...]
    """What each effect multiplies, which is 0 in a row that does not count."""
    blocks: tuple[range, ...]
    """The runs of columns whose effects may be correlated."""
    threads: int | None

    @property
    def name(self) -> str:
        """The grouping's name."""
        return self.grouping.spec.name

    @property
    def names(self) -> tuple[str, ...]:
        """The columns' names."""
        return tuple(name for term in self.terms for name in term.names)

    def group_sums(self, *columns: Floats) -> Floats:
        """Each group's sum of the columns' product."""
        return _core.product_sums(columns, (self.codes, self.grouping.count), self.threads)

    def _total(self, *columns: Floats) -> float:
        """Not by BLAS, whose sums depend on its threads, which then compete with ours."""
        return float(_core.product_sums(columns, None, self.threads)[0])

    def orthonormal(self, weights: Floats, last: int | None = None) -> tuple[list[Floats], Floats]:
        """Columns with the same span that are orthonormal within each block, and the matrix B for
        which they are ``columns @ B``. The fit then does not depend on a slope's origin or unit.

        The column `last` is taken after the rest of its block, so that its effect is a multiple
        of one working effect. `weights` sum to 1.
        """
        working, basis = list(self.columns), np.eye(len(self.columns))
        for block in self.blocks if self.names != (INTERCEPT,) else ():
            order = sorted(block, key=lambda column: column == last)
            for position, column in enumerate(order):
                rest = working[column]
                size = self._total(weights, rest, rest) ** 0.5
                for earlier in order[:position]:
                    share = self._total(weights, rest, working[earlier])
                    rest = rest - share * working[earlier]
                    basis[:, column] -= share * basis[:, earlier]
                if not (norm := self._total(weights, rest, rest) ** 0.5) > _DEPENDENT * size:
                    raise DataError(
                        f"the random effect of {self.names[column]!r} by {self.name} multiplies a "
                        "column that is 0, or a combination of the others before the bar. "
                        "Leave it out."
                    )
                working[column] = rest / norm
                basis[:, column] /= norm
        return working, basis


def random_designs(frame: ModelFrame, threads: int | None) -> list[RandomDesign]:
    """The frame's groupings, in the formula's order. Those that the data cannot fit are refused."""
    by_name: dict[frozenset[str], list[Grouping]] = {}
    for grouping in frame.groupings:
        by_name.setdefault(frozenset(grouping.spec.keys), []).append(grouping)
    weights = frame.row_weights
    designs = [_merged(terms, weights, threads) for terms in by_name.values()]
    for design in designs:
        _check_outcomes(design, frame, weights)
        _check_determined(design, weights)
    for first, second in combinations(designs, 2):
        _check_distinct(first, second, weights)
    return designs


def have_same_groups(first: NDArray[Any], second: NDArray[Any]) -> bool:
    """Whether two codings of the same rows differ only in how they number the groups."""
    return lies_within(first, second) and lies_within(second, first)


def lies_within(finer: NDArray[Any], coarser: NDArray[Any]) -> bool:
    """Whether the rows of each group of one coding all have the same code in another."""
    match = np.zeros(finer.max() + 1, coarser.dtype)
    match[finer] = coarser
    return bool((match[finer] == coarser).all())


def _merged(terms: Sequence[Grouping], weights: Floats, threads: int | None) -> RandomDesign:
    first, columns, sizes = terms[0], list[Floats](), list[int]()
    plans = tuple(term.spec.plan for term in terms if term.spec.plan is not None)
    for term, plan in zip(terms, plans, strict=True):
        columns += _dense_columns(term, plan, weights, threads)
        sizes += [len(plan.names)] if term.spec.correlated else [1] * len(plan.names)
    blocks = tuple(
        range(end - size, end) for size, end in zip(sizes, accumulate(sizes), strict=True)
    )
    codes = np.minimum(first.codes, first.count - 1)
    return RandomDesign(first, plans, codes, tuple(columns), blocks, threads)


def _dense_columns(
    term: Grouping, plan: Plan, weights: Floats, threads: int | None
) -> Iterator[Floats]:
    assert term.design is not None, "a random effect has a design"
    if plan.intercept:
        yield np.sign(weights)
    for unit in np.eye(len(plan.names))[int(plan.intercept) :]:
        yield np.where(weights > 0, _core.design_product(term.design, weights, unit, threads), 0.0)


def _check_outcomes(design: RandomDesign, frame: ModelFrame, weights: Floats) -> None:
    name = design.name
    events, others = design.group_sums(weights, frame.y), design.group_sums(weights, 1 - frame.y)
    if np.count_nonzero(events + others) < 2:
        raise DataError(
            f"{name} has only one level in the rows that are used, so there is no variance among "
            "its groups to estimate. Leave its random effect out."
        )
    if (events + others).max() <= 1 and not (events * others).any():
        raise DataError(
            f"every level of {name} has a single trial, which says nothing about how its groups "
            "differ. Leave its random effect out, or check that it names the groups."
        )
    if INTERCEPT in design.names and not (events * others).any():
        raise SeparationError(
            f"{name} separates the two classes of {frame.response.name} completely: no group has "
            "both, so the variance among groups has no finite estimate. Fit one row for each "
            "group with fl.glm."
        )


def _check_determined(design: RandomDesign, weights: Floats) -> None:
    """Refuse covariances of which two different values give every group the same distribution."""
    if (width := len(design.columns)) == 1:
        return
    columns, _ = design.orthonormal(weights / weights.sum())
    products = np.empty((width, width, design.grouping.count))
    for j, k in combinations_with_replacement(range(width), 2):
        products[j, k] = products[k, j] = design.group_sums(columns[j], columns[k])
    # The inner products of Z E Z' over the groups, for each entry E of the covariance.
    flat = products.reshape(width * width, -1)
    pairs = (flat @ flat.T).reshape((width,) * 4)
    a, b = np.array([(j, k) for own in design.blocks for j in own for k in own if k <= j]).T
    gram = pairs[a[:, None], a, b[:, None], b] + pairs[a[:, None], b, b[:, None], a]
    if np.linalg.eigvalsh(gram)[0] < _UNDETERMINED * np.trace(gram):
        raise DataError(
            f"the data cannot determine the covariance of {listing(design.names)} by "
            f"{design.name}. A random slope needs a variable that varies within groups, and an "
            "effect may be in only one term: write (0 + x | g) beside (1 | g)."
        )


def _check_distinct(first: RandomDesign, second: RandomDesign, weights: Floats) -> None:
    if first.grouping.count != second.grouping.count or set(first.names).isdisjoint(second.names):
        return
    if have_same_groups(first.codes[weights > 0], second.codes[weights > 0]):
        raise DataError(
            f"{first.name} and {second.name} make the same groups, so the data cannot tell their "
            "variances apart. Leave one of them out."
        )
