"""Dense and sparse matrices as designs, borrowed wherever the core can read them as they are."""

from typing import Any

import numpy as np

from .. import _core
from ..util.errors import DataError
from ..util.typing import Floats
from .column import library_of
from .selection import missing_value
from .table import Mask

_BORROWED = frozenset(map(np.dtype, ("f8", "f4", "i8", "i4", "i2", "i1", "u1", "?")))
_CELLS_AT_A_TIME = 1 << 20


def is_table(X: object) -> bool:
    """Whether this is a table library's frame or series."""
    return library_of(X) is not None and hasattr(X, "shape")


def as_matrix(X: Any, name: str = "X") -> Any:
    """A 2-D array that the core can borrow, or a SciPy CSR matrix. 1-D is one column."""
    if type(X) is not np.ndarray:
        if hasattr(X, "tocsr"):
            return _as_csr(X)
        try:
            X = X.astype(float).filled(np.nan) if hasattr(X, "filled") else X
            X = np.asarray(X)
        except (TypeError, ValueError) as error:
            raise DataError(f"{name} must be a rectangle of numbers: {error}") from None
    if X.ndim != 2:
        if X.ndim != 1:
            raise DataError(
                f"{name} must be a matrix with a row for each case, but its shape is {X.shape}."
            )
        X = X[:, None]
    if X.dtype in _BORROWED and X.flags.aligned:
        return X
    if X.dtype.kind in "fiub":
        return X.astype(np.float64)
    if X.dtype.kind != "O":
        raise _not_numbers(name, f"has the type {X.dtype}")
    return _from_objects(X, name)


def _from_objects(X: Any, name: str) -> Floats:
    """Each type of cell is judged once, and not each cell."""
    types = set(map(type, X.flat))
    missing = {kind for kind in types if kind.__name__ in ("NoneType", "NAType")}
    if refused := {kind for kind in types - missing if not _is_number(kind)}:
        (row, column), cell = next(item for item in np.ndenumerate(X) if type(item[1]) in refused)
        raise _not_numbers(name, f"has {cell!r} in row {row}, column {column}")
    if missing - {type(None)}:
        X = np.frompyfunc(lambda cell: None if type(cell) in missing else cell, 1, 1)(X)
    return np.asarray(X, np.float64)


def _is_number(kind: type) -> bool:
    impostors = (str, bytes, np.ndarray, np.complexfloating, np.datetime64, np.timedelta64)
    return hasattr(kind, "__float__") and not issubclass(kind, impostors)


def _not_numbers(name: str, found: str) -> DataError:
    return DataError(
        f"{name} must be real numbers, but {found}. Convert it, or call glm with a formula, "
        "which codes text as factors."
    )


def _as_csr(X: Any) -> Any:
    if X.dtype.kind not in "fiub":
        raise _not_numbers("X", f"has the type {X.dtype}")
    X = (X.reshape(-1, 1) if X.ndim == 1 else X).tocsr()
    if X.shape[1] > np.iinfo(np.int32).max:
        raise DataError(f"X has {X.shape[1]:,} columns, and the limit is 2,147,483,647.")
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def design_of(X: Any, intercept: bool) -> _core.Design:
    """The design of what :func:`as_matrix` gave."""
    if type(X) is np.ndarray:
        return _core.Design.from_matrix(X, intercept)
    return _core.Design.from_csr(
        np.ascontiguousarray(X.indptr, np.int64),
        np.ascontiguousarray(X.indices[: X.nnz], np.int32),
        np.ascontiguousarray(X.data[: X.nnz], np.float64),
        X.shape[1],
        intercept,
    )


def nan_in_missing_rows(X: Any, keep: Mask | None, missing: str) -> Floats:
    """NaN for each kept row that has a NaN, else 0. An infinity in another kept row is refused."""
    marks = np.zeros(X.shape[0])
    step = max(1, _CELLS_AT_A_TIME // max(1, X.shape[1])) if type(X) is np.ndarray else len(marks)
    for start in range(0, len(marks), max(1, step)):
        if type(X) is np.ndarray:
            block = X[start : start + step]
            rows, columns = np.nonzero(~np.isfinite(block))
            values, rows = block[rows, columns], rows + start
        else:
            entries = np.flatnonzero(~np.isfinite(X.data[: X.nnz]))
            rows = np.searchsorted(X.indptr, entries, side="right") - 1
            values, columns = X.data[entries], X.indices[entries]
        if keep is not None:
            rows, columns, values = (part[keep[rows]] for part in (rows, columns, values))
        gaps = np.flatnonzero(np.isnan(values))
        if len(gaps) and missing == "raise":
            raise missing_value(f"column {columns[gaps[0]]} of X", rows[gaps[0]])
        marks[rows[gaps]] = np.nan
        for at in np.flatnonzero(marks[rows] == 0)[:1]:
            raise DataError(
                f"X is {values[at]} in row {rows[at]}, column {columns[at]}. Replace it with a "
                "finite number, or with NaN to leave the row out."
            )
    return marks
