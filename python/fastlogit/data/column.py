"""One column of any library as a column of the core, uncopied where it can be.

Libraries are recognised by their types, so none is imported here.
"""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core import Column
from ..util.errors import DataError


def library_of(value: object) -> str | None:
    """Which table library made `value`, or a class that it derives from."""
    for ancestor in type(value).__mro__:
        package = ancestor.__module__.partition(".")[0]
        if package in ("pandas", "polars", "pyarrow"):
            return package
    return None


def index_of(values: object) -> Any:
    """The index of a pandas Series, or None."""
    pandas = sys.modules.get("pandas")
    return values.index if pandas and isinstance(values, pandas.Series) else None


def unusable(name: str, dtype: object) -> DataError:
    """The error for a column whose type no model can use."""
    return DataError(
        f"column {name!r} has the type {dtype}, which a model cannot use. Convert it to numbers "
        "(for dates, the days since some start, say) or to text."
    )


def checked_name(name: str) -> str:
    """A column's name, unless it is text that neither the core nor a file can hold."""
    if not name.isascii() and has_surrogate(name):
        raise DataError(
            f"the column name {name!a} is not valid Unicode. Rename the column, or read the data "
            "again in its own encoding."
        )
    return name


def has_surrogate(text: str) -> bool:
    """Whether text holds half of a character, as text that was wrongly decoded does."""
    return any("\ud800" <= character <= "\udfff" for character in text)


def to_column(values: Any, name: str, first_row: int = 0) -> Column:
    """A Series, an array or a list as a column."""
    checked_name(name)
    if isinstance(values, np.ndarray):
        return _from_numpy(values, name, first_row)
    if isinstance(values, Column):
        return values
    library = library_of(values)
    if library == "pandas":
        return _from_pandas(values, name, first_row)
    if library == "polars" and hasattr(values, "dtype"):
        return _from_polars(values, name, first_row)
    if hasattr(values, "__arrow_c_stream__") or hasattr(values, "__arrow_c_array__"):
        return _from_arrow(values, name, getattr(values, "type", type(values).__name__))
    if isinstance(values, Sequence) and not isinstance(values, str | bytes):
        return Column.from_objects(np.fromiter(values, object, len(values)), name, first_row)
    if hasattr(values, "__array__"):
        return _from_numpy(np.asarray(values), name, first_row)
    raise DataError(
        f"{name!r} must be a Series, an array or a list with a value for each row, "
        f"not {type(values).__name__}."
    )


def _from_numpy(values: Any, name: str, first_row: int, mask: Any = None) -> Column:
    if type(values) is not np.ndarray:
        if hasattr(values, "mask"):
            mask = np.broadcast_to(values.mask, values.shape).reshape(-1)
        values = np.asarray(values)
    if values.ndim != 1:
        if values.shape[1:] != (1,):
            raise DataError(f"{name!r} must be one column, but its shape is {values.shape}.")
        values = values[:, 0]
    kind = values.dtype.kind
    if kind in "OUT":
        objects = values.astype(object, copy=mask is not None or not values.flags.aligned)
        if mask is not None:
            objects[mask] = None
        return Column.from_objects(objects, name, first_row)
    column = Column.from_numpy(values, None if mask is None else mask.view(np.uint8))
    if column is not None:
        return column
    if kind in "fiu":
        return _from_numpy(values.astype(np.float64), name, first_row, mask)
    raise unusable(name, values.dtype)


def _from_arrow(values: Any, name: str, dtype: object) -> Column:
    column = Column.from_arrow(values)
    if column is None:
        raise unusable(name, dtype)
    return column


def _from_pandas(values: Any, name: str, first_row: int) -> Column:
    pandas = sys.modules["pandas"]
    if not isinstance(values, pandas.api.extensions.ExtensionArray):
        if not isinstance(values, pandas.Series | pandas.Index):
            return _from_numpy(np.asarray(values), name, first_row)
        plain = isinstance(values.dtype, np.dtype)
        return to_column(values.values if plain else values.array, name, first_row)
    if isinstance(values, pandas.arrays.ArrowExtensionArray):
        chunks = values.__arrow_array__()
        if not hasattr(chunks, "__arrow_c_stream__"):  # Before pyarrow 16.
            chunks = chunks.combine_chunks()
        return _from_arrow(chunks, name, values.dtype)
    if isinstance(values, pandas.Categorical):
        return _categories(values.categories, name).take(values.codes, bool(values.ordered))
    arrays = pandas.arrays
    if isinstance(values, arrays.IntegerArray | arrays.FloatingArray | arrays.BooleanArray):
        return _from_numpy(values._data, name, first_row, values._mask)
    if values.dtype.kind in "mM" or isinstance(values, arrays.PeriodArray | arrays.IntervalArray):
        raise unusable(name, values.dtype)
    return _from_numpy(np.asarray(values), name, first_row)


def _categories(categories: Any, name: str) -> Column:
    """Categories of any type make levels: intervals, dates and mixtures by their text."""
    try:
        return _from_pandas(categories, name, 0)
    except DataError:
        return to_column([str(category) for category in categories], name)


def _from_polars(series: Any, name: str, first_row: int) -> Column:
    dtype = type(series.dtype).__name__
    if dtype == "Object":
        return to_column(series.to_list(), name, first_row)
    if dtype in ("Int128", "UInt128", "Null"):  # Their export is not standard Arrow.
        series = series.cast(float)
    column = _from_arrow(series, name, series.dtype)
    # An Enum lists its levels but does not rank them. A Categorical's order is an accident.
    return column.reordered(dtype == "Enum", False) if column.has_categories else column
