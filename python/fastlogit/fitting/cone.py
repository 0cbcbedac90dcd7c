"""From the solver's account of a separation to the edges of its cone.

The solver gives free directions F and constraints A, and the cone is {Ft : At ≥ 0}. Judging a row
against that takes a linear program, while judging it against the cone's edges takes only sums,
which SQL can compute. The cone is split into independent blocks to find the edges. Most blocks,
such as a level with one outcome, have as many constraints as dimensions, and their edges are the
columns of an inverse.
"""

import math
from collections.abc import Iterator

import numpy as np

from .. import _core
from ..results.separation import Block, Direction, Separation
from ..util.arrays import read_only
from ..util.typing import Floats

# A sum this small beside its addends is rounding error.
_CANCELLED = 1e-9
# So is an entry this small beside the largest of its vector, on well-scaled axes.
_ROUNDING = 1e-13
# The length of an axis that no training row gives a scale to.
_UNBOUND_LENGTH = 1e4
# A block with more edges than this is kept as constraints.
_MOST_EDGES = 500
# The edges of a block are not looked for if there could be more than this.
_MOST_POSSIBLE_EDGES = 50_000


def separation_of(direction: Floats, free_directions: Floats, constraints: Floats) -> Separation:
    """The cone, and the sign that it gives each coefficient. The arguments are `fit.separation`."""
    moved = np.flatnonzero(free_directions.any(axis=1))
    # In the coefficients that stay finite, the direction holds only rounding error.
    inside = np.zeros(len(direction))
    inside[moved] = direction[moved]
    separation = Separation(read_only(inside))
    if free_directions.shape[1] > 1 or not len(constraints):
        coordinates = _coordinates(free_directions[moved], direction[moved])
        parts = list(_parts(free_directions, constraints, coordinates))
        rays = tuple(part for part in parts if isinstance(part, Direction))
        separation = Separation(inside, rays, tuple(p for p in parts if isinstance(p, Block)))
    limits = separation.sparse_limits(np.arange(len(moved) + 1), moved, np.ones(len(moved)))
    signs = np.nan_to_num(np.sign(limits)).astype(int)
    return separation._replace(diverging=tuple(zip(moved.tolist(), signs.tolist(), strict=True)))


def _coordinates(axes: Floats, vector: Floats) -> Floats:
    """The weights of the columns of `axes` that give `vector`.

    The rows are in the predictors' units, which elimination ignores and least squares would not.
    """
    from scipy.linalg import lu, solve_triangular

    sizes, count = abs(axes).max(axis=1), axes.shape[1]
    order, lower, upper = lu(axes / sizes[:, None], p_indices=True)
    pivots = np.argsort(order)[:count]
    forward = solve_triangular(lower[:count], (vector / sizes)[pivots], lower=True)
    return np.asarray(solve_triangular(upper, forward))


def _parts(axes: Floats, constraints: Floats, inside: Floats) -> Iterator[Direction | Block]:
    """The edges and blocks of a cone. `inside` is the known direction, as weights of the axes."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    if not (is_bound := constraints.any(axis=0)).all():
        # Both ways along an axis that no row constrains are in the cone.
        for axis in axes.T[~is_bound] * _UNBOUND_LENGTH:
            yield from (Direction.of(axis), Direction.of(-axis))
        if is_bound.any():
            yield from _parts(axes[:, is_bound], constraints[:, is_bound], inside[is_bound])
        return
    units = _typical_sizes(constraints)
    axes, constraints, inside = axes / units, _unit_rows(constraints / units), inside * units
    if (chosen := _independent_rows(constraints)) is None:
        yield _block(axes, constraints, np.full(len(inside), abs(inside).max()))
        return
    # On the new axes the chosen constraints say that no weight is negative. Another constraint
    # matters only if it has a negative entry, and then it ties together the axes that it involves.
    change = _cleaned(np.linalg.inv(constraints[chosen]))
    axes, inside = _product(axes, change), abs(constraints[chosen] @ inside)
    others = _product(np.delete(constraints, chosen, axis=0), change)
    others = others[(others < 0).any(axis=1)]
    involved = csr_array(others != 0)
    count, labels = connected_components(involved.T @ involved, directed=False)
    label_of_row = labels[others.argmin(axis=1)]
    for label in range(count):
        members = np.flatnonzero(labels == label)
        if len(members) == 1:
            yield Direction.of(axes[:, members[0]] * inside[members[0]])
            continue
        own = np.vstack([np.eye(len(members)), others[label_of_row == label][:, members]])
        essential = own[_core.essential_generators(own)]
        # Without its redundant constraints, a block may split further.
        splits = len(essential) < len(own) and (len(essential) <= _MOST_EDGES or count > 1)
        yield from (_parts if splits else _edges)(axes[:, members], essential, inside[members])


def _edges(axes: Floats, constraints: Floats, inside: Floats) -> Iterator[Direction | Block]:
    """The edges of a block whose weights are all positive, or the block if they are too many."""
    from scipy.spatial import ConvexHull, QhullError

    (count, dimension), edges = constraints.shape, np.zeros((len(inside), 0))
    constraints = _unit_rows(constraints)
    # This is about McMullen's upper bound on the facets of a polytope.
    if 2 * math.comb(count - dimension // 2, (dimension - 1) // 2) <= _MOST_POSSIBLE_EDGES:
        try:
            # An edge is normal to a facet of the cone that the constraints generate.
            hull = ConvexHull(np.vstack([np.zeros(dimension), constraints]))
            normals = -hull.equations[(hull.simplices == 0).any(axis=1), :-1]
            edges = _cleaned(normals[np.unique(normals.round(11), axis=0, return_index=True)[1]].T)
        except QhullError:
            pass
    if not 0 < edges.shape[1] <= _MOST_EDGES or (constraints @ edges).min() < -1e-11:
        yield _block(axes, constraints, inside)
        return
    # Each edge moves some training row as far as the known direction does, so that one tolerance
    # suits them all.
    lengths = 1 / (edges / np.maximum(inside, 1e-300)[:, None]).max(axis=0)
    yield from map(Direction.of, _product(axes, edges * lengths).T)


def _block(axes: Floats, constraints: Floats, inside: Floats) -> Block:
    scaled = axes * np.median(inside)
    return Block([Direction.of(axis) for axis in scaled.T], constraints.tolist())


def _independent_rows(matrix: Floats) -> np.ndarray | None:
    """As many well-conditioned rows as there are columns, if there are so many."""
    from scipy.linalg import qr

    count = matrix.shape[1]
    if len(matrix) < count:
        return None
    triangle, order = qr(matrix.T, mode="r", pivoting=True)
    return order[:count] if abs(triangle[count - 1, count - 1]) > _ROUNDING else None


def _typical_sizes(matrix: Floats) -> Floats:
    """The median size of each column's entries that are not 0. Outliers do not affect it."""
    sizes = (np.sort(abs(column[column != 0])) for column in matrix.T)
    return np.array([own[(len(own) - 1) // 2] if len(own) else 1.0 for own in sizes])


def _unit_rows(matrix: Floats) -> Floats:
    return np.asarray(matrix / np.linalg.norm(matrix, axis=1, keepdims=True))


def _cleaned(columns: Floats) -> Floats:
    return np.where(abs(columns) > _ROUNDING * abs(columns).max(axis=0), columns, 0.0)


def _product(left: Floats, right: Floats) -> Floats:
    """A matrix product, with exactly 0 where the addends cancel."""
    product = left @ right
    return np.where(abs(product) > _CANCELLED * (abs(left) @ abs(right)), product, 0.0)
