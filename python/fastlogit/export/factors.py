"""Looking up a row's entry in a table of effects, by the levels of one or more factors."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..util.typing import Floats
from .steps import Intervals, Keyed, LevelKey, Step, constant, select, step, where

# Each axis of a table has these two entries after those of its factor's levels.
NO_EFFECT, UNSEEN = -2, -1


class Finder(NamedTuple):
    """How a row finds its entry along one axis of a table."""

    value: Step
    key: LevelKey | Intervals
    entries: Sequence[int]
    """For each level or interval of the key."""
    cases: Sequence[tuple[Step, int]] = ()
    """Conditions that are tried before the key, such as a missing value, with their entries."""
    other: int = UNSEEN
    """The entry of a value that the key does not list."""

    def without(self, unwanted: Sequence[bool], other: int) -> "Finder":
        """The finder that sends the unwanted levels to `other`, and so need not list them."""
        kept = [at for at, is_unwanted in enumerate(unwanted) if not is_unwanted] or [0]
        key = LevelKey([self.key[0][at] for at in kept])
        return self._replace(key=key, entries=[self.entries[at] for at in kept], other=other)


def by_level(weights: Floats, coding: Any) -> Floats:
    """Weights whose first axis is a factor's columns, with its entries there instead."""
    zeros = np.zeros((1, *weights.shape[1:]))
    if isinstance(coding, dict):
        weights = np.tensordot(np.array(coding["matrix"], dtype=float), weights, 1)
    reference = [zeros] if coding == "treatment" else []
    return np.concatenate([*reference, weights, zeros, zeros + np.nan])


def look_up(
    finders: Sequence[Finder], table: Floats, pieces: Sequence[Keyed], keyed: Sequence[Keyed] = ()
) -> Step:
    """A row's entry of a table whose axes are those of `keyed`, `finders` and `pieces`."""
    if not finders:
        keys = [*keyed, *pieces]
        return select(keys, table) if keys else constant(float(table))
    finder, *rest = finders

    def at(entry: int) -> Step:
        return look_up(rest, np.asarray(table.take(entry, len(keyed))), pieces, keyed)

    found = look_up(rest, table.take(finder.entries, len(keyed)), pieces, [*keyed, finder[:2]])
    if finder.other != UNSEEN:
        other = at(finder.other)
        found = Step("coalesce", (found, other), bound=max(found.bound, other.bound))
    for condition, entry in reversed(finder.cases):
        found = where(condition, at(entry), found)
    return found


def crossed(finders: Sequence[Finder], counts: Sequence[int], levels: ArrayLike) -> Finder:
    """One finder for the cells of a cross that have columns, given each factor's level in each.

    A table over all the combinations could be many times larger than the model.
    """
    strides = np.cumprod([1, *(count + 1 for count in counts[:-1])], dtype=float)
    addends = tuple(
        look_up([finder], np.append(np.arange(count + 1) * stride, np.nan), ())
        for finder, count, stride in zip(finders, counts, strides, strict=True)
    )
    cell, cells = Step("+", addends, "cell"), (strides @ np.array(levels)).tolist()
    # An unseen level leaves the cell missing, which must not pass for a cell with no column.
    unseen = step("<", Step("coalesce", (cell, constant(-1.0))), 0.0)
    return Finder(cell, LevelKey(cells), range(len(cells)), [(unseen, UNSEEN)], NO_EFFECT)
