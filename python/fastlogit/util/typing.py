"""Names for the types that the whole package uses."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Label = bool | int | float | str
"""A class of the response, as the user wrote it."""
Link = Literal["logit", "probit", "cloglog"]
LINKS = ("logit", "probit", "cloglog")
WeightType = Literal["frequency", "sampling"]
PathLike = str | os.PathLike[str]


class HasColumns(Protocol):
    """A pandas, Polars, Arrow or Dask table, or a Polars or DuckDB query."""

    @property
    def columns(self) -> Any: ...


class HasPath(Protocol):
    """What `fl.csv` gives."""

    @property
    def path(self) -> str: ...


class SparseMatrix(Protocol):
    """Any of SciPy's."""

    def tocsr(self) -> Any: ...


Data = (
    HasColumns
    | Mapping[str, Any]
    | NDArray[Any]
    | PathLike
    | HasPath
    | Sequence[Mapping[str, Any] | PathLike | HasPath]
)
"""Named columns: a table, a dict of columns, a list of records, a query, or files."""
Matrix = ArrayLike | SparseMatrix | HasColumns
Vector = ArrayLike | str
"""A value for each row, or the name of the column that holds them."""
