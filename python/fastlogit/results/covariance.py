"""Solves with a covariance that is given by its root, in time that suits the root's structure."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np

from ..util.typing import Floats

# With fewer rows than this, any method is fast, and the most accurate one is used.
MANY_ROWS = 100
# Cholesky's method squares the condition number, so it is trusted only above this pivot.
_LEAST_PIVOT = 1e-4


def normalised(matrix: Floats) -> tuple[Floats, Floats]:
    """The matrix with rows of length 1, and the lengths that they had. A row of zeros stays."""
    lengths = np.sqrt(np.vecdot(matrix, matrix))
    lengths[lengths == 0] = 1
    return matrix / lengths[:, None], lengths


def compressed(matrix: Floats) -> Any:
    """The matrix in sparse form, if that makes its products faster."""
    if len(matrix) < MANY_ROWS or 16 * np.count_nonzero(is_entry := matrix != 0) > matrix.size:
        return matrix
    from scipy.sparse import csr_array

    # This is several times faster than SciPy's own search for the entries.
    places = np.divmod(np.flatnonzero(is_entry), matrix.shape[1])
    return csr_array((matrix[places], places), shape=matrix.shape)


class CovarianceFactor:
    """A factorisation of V = RR', for some rows R of a covariance root.

    Each level of a large factor has a column of the root to itself, and shares a few others. The
    levels' block of V is then a diagonal D² plus a part of low rank, which Woodbury's identity
    inverts in time linear in their number. The remaining rows are factorised densely.
    """

    def __init__(self, root: Floats) -> None:
        self._errors = np.sqrt(np.vecdot(root, root))
        self._errors[self._errors == 0] = 1
        uses = np.count_nonzero(root, axis=0)
        diagonal = np.zeros(len(root))
        if len(root) >= MANY_ROWS and 2 * np.count_nonzero(uses > 1) < len(root):
            diagonal = np.sqrt(np.einsum("ij,ij,j->i", root, root, uses == 1)) / self._errors
        self._is_level = is_level = diagonal > 1e-9
        is_shared = root[~is_level].any(axis=0) | (uses > 1) if is_level.any() else uses > 0
        shared = root.compress(is_shared, axis=1) / self._errors[:, None]

        self._diagonal = diagonal[is_level]
        self._inner = None
        self._levels, self._others = shared[is_level], shared[~is_level]
        if is_level.any():
            self._levels /= self._diagonal[:, None]
            self._inner = _triangle(np.hstack([self._levels.T, np.eye(shared.shape[1])]))
            self._others = _solved(self._inner, self._others.T, transposed=True).T
            self._levels = _solved(self._inner, self._levels.T, transposed=True).T
        self._outer = _triangle(self._others)

    @property
    def is_singular(self) -> bool:
        """Whether some combination of the rows has no variance. If so, nothing else is valid."""
        pivots = np.abs(self._outer.diagonal())
        return len(pivots) < len(self._others) or not pivots.min(initial=1) > 1e-13

    def log_determinant(self) -> float:
        """The log determinant of V."""
        inner = () if self._inner is None else self._inner.diagonal()
        pivots = np.concatenate([self._errors, self._diagonal, inner, self._outer.diagonal()])
        return float(2 * np.log(np.abs(pivots)).sum())

    def whitened(self, columns: Floats) -> Floats:
        """A matrix Z for which Z'Z is ``columns' V⁻¹ columns``."""
        levels, common, others = self._forward(columns)
        if self._inner is None:
            return others
        return np.vstack([levels - self._levels @ common, _solved(self._inner, common), others])

    def solve(self, columns: Floats) -> Floats:
        """V⁻¹ times the columns."""
        levels, common, others = self._forward(columns)
        solution = np.empty(columns.shape)
        solution[~self._is_level] = _solved(self._outer, others)
        common += self._others.T @ solution[~self._is_level]
        solution[self._is_level] = (levels - self._levels @ common) / self._diagonal[:, None]
        solution /= self._errors[:, None]
        return solution

    def _forward(self, columns: Floats) -> tuple[Floats, Floats, Floats]:
        """The levels' scaled rows, what they imply of the shared axes, and the others' rest."""
        columns = columns / self._errors[:, None]
        levels = columns[self._is_level] / self._diagonal[:, None]
        common = self._levels.T @ levels
        others = columns[~self._is_level]
        if self._inner is not None:
            others -= self._others @ common
        return levels, common, _solved(self._outer, others, transposed=True)


def _triangle(rows: Floats) -> Floats:
    """An upper triangular T for which T'T is ``rows @ rows.T``."""
    if MANY_ROWS <= len(rows) <= rows.shape[1]:
        with suppress(np.linalg.LinAlgError):
            products = rows @ rows.T
            sizes = np.sqrt(products.diagonal())
            triangle: Floats = np.asarray(np.linalg.cholesky(products).T)
            if (triangle.diagonal() > _LEAST_PIVOT * sizes).all():
                return triangle
    return np.asarray(np.linalg.qr(rows.T, mode="r")) if rows.size else np.zeros((0, 0))


def _solved(triangle: Floats, columns: Floats, *, transposed: bool = False) -> Floats:
    from scipy.linalg import solve_triangular

    if not columns.size:
        return columns
    solution: Floats = solve_triangular(triangle, columns, "T" if transposed else "N")
    return solution
