"""What separation leaves of the estimate, and which functions of it the data determines.

Under quasi-complete separation the likelihood keeps rising along any direction of a convex cone,
and the data cannot choose among them. A linear function of the coefficients is finite if no such
direction moves it, infinite if they all move it the same way, and otherwise undetermined.
"""

from typing import Any, NamedTuple

import numpy as np

from .. import _core
from ..util.typing import Floats


class Direction(NamedTuple):
    """A sparse vector over the flat coefficients."""

    positions: list[int]
    weights: list[float]

    @classmethod
    def of(cls, vector: Floats) -> "Direction":
        """The entries of a vector that are not 0."""
        positions = np.flatnonzero(vector)
        return cls(positions.tolist(), vector[positions].tolist())

    def dense(self, size: int) -> Floats:
        """The whole vector, of this length."""
        return np.bincount(self.positions, self.weights, size).astype(float)


class Block(NamedTuple):
    """A part of the cone that has too many edges to list.

    It holds the weighted sums of `axes` whose weights have no negative product with any of the
    `constraints`.
    """

    axes: list[Direction]
    constraints: list[list[float]]


class Separation(NamedTuple):
    """The cone of separating directions: the sums of `direction`, `rays` and `blocks`.

    `direction` alone stands for a cone that is a single ray, and for that of a version 1 file.
    """

    direction: Floats
    """A direction inside the cone, which takes every separated training row to its limit."""
    rays: tuple[Direction, ...] = ()
    """The cone's edges."""
    blocks: tuple[Block, ...] = ()
    diverging: tuple[tuple[int, int], ...] = ()
    """The coefficients with no finite estimate, each with its infinity's sign, or 0 if either."""

    def limits(self, functionals: Floats, *, are_rows: bool = False) -> Floats:
        """For each row of weights on the flat coefficients: 0 if that sum has a finite estimate,
        ±inf if it diverges, and NaN if it is undetermined.

        With `are_rows`, the weights are rows of a design, or differences of such rows. They are
        then allowed the rounding that predictions are, and get the same verdicts.
        """
        rows, positions = np.nonzero(functionals)
        starts = np.searchsorted(rows, np.arange(len(functionals) + 1))
        limits = self.sparse_limits(starts, positions, functionals[rows, positions], are_rows)
        if not (self.rays or self.blocks or are_rows):
            # A version 1 file knows which coefficients are open, though not the cone.
            open_positions = [position for position, sign in self.diverging if not sign]
            limits[functionals[:, open_positions].any(axis=1)] = np.nan
        return limits

    def sparse_limits(
        self, starts: np.ndarray, positions: np.ndarray, weights: Floats, are_rows: bool = False
    ) -> Floats:
        """:meth:`limits` of the rows of a matrix in compressed sparse row form."""
        starts, positions = starts.astype(np.uintp), positions.astype(np.uintp)
        return _core.limits(self, starts, positions, np.ascontiguousarray(weights, float), are_rows)

    def cone_data(self) -> dict[str, Any]:
        """The model file's "cone". The direction and the signs have entries of their own."""
        blocks = [
            {"axes": [axis._asdict() for axis in axes], "constraints": constraints}
            for axes, constraints in self.blocks
        ]
        return {"rays": [ray._asdict() for ray in self.rays], "blocks": blocks}

    @classmethod
    def from_data(
        cls, direction: Floats, cone: dict[str, Any] | None, diverging: tuple[tuple[int, int], ...]
    ) -> "Separation":
        """The inverse of :meth:`cone_data`, for a file that the core has checked."""
        if cone is None:
            return cls(direction, diverging=diverging)
        blocks = tuple(
            Block([Direction(**axis) for axis in block["axes"]], block["constraints"])
            for block in cone["blocks"]
        )
        return cls(direction, tuple(Direction(**ray) for ray in cone["rays"]), blocks, diverging)
