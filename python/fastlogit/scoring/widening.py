"""Aliasing and separation over a model's own columns and those of its absorbed effects.

A coefficient that the effects explain can change if they change with it. So a relation, or a
separating direction, has a part in each level, which decides whether a new row is determined.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..results.groups import GroupEffects
from ..results.parameters import AliasConstraint, Estimates
from ..results.separation import Direction, Separation

# How far from 0 a row's redundant effects may sum.
_SLACK = 1e-6


class LevelColumns(NamedTuple):
    """Where an absorbed grouping's levels lie among the expanded columns."""

    grouping: GroupEffects
    first: int
    order: Any
    """Picks the levels in the order of their columns."""


def widened_relations(
    estimates: Estimates, absorbed: Sequence[LevelColumns]
) -> Iterator[AliasConstraint]:
    """The relations that every training row keeps."""
    for relation in estimates.relations:
        flat = Direction(estimates.layout.positions(relation.columns), relation.weights)
        columns, weights = _widened(flat, estimates, absorbed)
        yield relation._replace(columns=columns, weights=weights)
    parts = [(own, own.grouping.redundant) for own in absorbed]
    if parts and parts[0][1] is not None:
        values = np.concatenate([np.asarray(redundant)[own.order] for own, redundant in parts])
        columns = list(range(absorbed[0].first, absorbed[0].first + len(values)))
        yield AliasConstraint(columns, values.tolist(), 0.0, _SLACK)


def widened_separation(
    estimates: Estimates, absorbed: Sequence[LevelColumns], width: int
) -> Separation | None:
    """The cone over all `width` columns."""
    if (separation := estimates.separation) is None:
        return None

    def widened(own: Direction) -> Direction:
        return _widened(own, estimates, absorbed)

    direction = np.zeros(width)
    positions, weights = widened(Direction.of(separation.direction))
    direction[positions] = weights
    blocks = (block._replace(axes=[*map(widened, block.axes)]) for block in separation.blocks)
    return Separation(direction, tuple(map(widened, separation.rays)), tuple(blocks))


def _widened(flat: Direction, estimates: Estimates, absorbed: Sequence[LevelColumns]) -> Direction:
    """A change in the coefficients, by column, with the change in the effects that goes with it."""
    columns = [position + estimates.layout.omits_intercept for position in flat.positions]
    weights = list(flat.weights)
    for grouping, first, order in absorbed:
        shift = np.zeros(grouping.count)
        for position, weight in zip(*flat, strict=True):
            if position in grouping.shifts:
                shift += weight * grouping.shifts[position]
        levels, own = Direction.of(shift[order])
        columns += [first + level for level in levels]
        weights += own
    return Direction(columns, weights)
