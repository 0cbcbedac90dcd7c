"""One column of any library as a column of the core, uncopied where it can be.

This is the one place that decides what a column is. Numbers, logical values and text are what
they are stored as. A categorical has an order of levels only if somebody declared one, as for a
pandas Categorical or a Polars Enum: the order of a Polars Categorical or of a plain Arrow
dictionary is an accident of the rows. Dates become text in ISO form.

Libraries are recognised by their types, so none is imported unless it made the column.
"""

from __future__ import annotations

import datetime
import json
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core import Column
from ..util.errors import DataError, require
from .types import ColumnType

CATEGORICAL = b"fastlogit:categorical"
"""A key in an Arrow field's metadata, which says that the column was declared categorical."""


@dataclass(slots=True)
class TypedColumn:
    """A column's values, with what `ColumnType` says of them."""

    values: Column
    levels: Callable[[], Sequence[Any]] | None = None
    """Lists a categorical's levels, which a prediction never needs."""
    ordered: bool = False
    is_date: bool = False
    is_order_lost: bool = False

    def type(self) -> ColumnType:
        kind = self.values.kind
        if self.levels is None:
            return ColumnType(kind, None, False, self.is_date)
        levels = self.levels() if kind == "text" else map(float, self.levels())
        return ColumnType(
            kind, tuple(dict.fromkeys(levels)), self.ordered, False, self.is_order_lost
        )

    def take(self, rows: NDArray[Any]) -> TypedColumn:
        """These rows, with the same type."""
        return replace(self, values=self.values.take(rows))

    def __len__(self) -> int:
        return len(self.values)


def library_of(value: object) -> str | None:
    """Which table library made `value`, or a class that it derives from."""
    cls: type = type(value)
    return _library_of_class(cls)


@lru_cache(maxsize=256)
def _library_of_class(cls: type) -> str | None:
    for ancestor in cls.__mro__:
        package = ancestor.__module__.partition(".")[0]
        if package in ("pandas", "polars", "pyarrow"):
            return package
    return None


def index_of(values: object) -> Any:
    """The index of a pandas Series, or None."""
    pandas = sys.modules.get("pandas")
    return values.index if pandas and isinstance(values, pandas.Series) else None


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


def to_column(values: Any, name: str, first_row: int = 0, threads: int | None = 1) -> TypedColumn:
    """A Series, an array or a list as a column."""
    checked_name(name)
    if isinstance(values, np.ndarray):
        return _from_numpy(values, name, first_row, threads)
    if isinstance(values, TypedColumn):
        return values
    if isinstance(values, Column):
        return TypedColumn(values)
    library = library_of(values)
    if library == "pandas":
        return _from_pandas(values, name, first_row, threads)
    if library == "polars" and hasattr(values, "dtype"):
        return _from_polars(values, name, first_row, threads)
    if hasattr(values, "__arrow_c_stream__") or hasattr(values, "__arrow_c_array__"):
        return from_arrow(values, name)
    if isinstance(values, Sequence) and not isinstance(values, str | bytes):
        return _from_objects(np.fromiter(values, object, len(values)), name, first_row, threads)
    if hasattr(values, "__array__"):
        return _from_numpy(np.asarray(values), name, first_row, threads)
    raise DataError(
        f"{name!r} must be a Series, an array or a list with a value for each row, "
        f"not {type(values).__name__}."
    )


def stored_fields(schema: Any) -> tuple[list[Any], list[str]]:
    """An Arrow schema's fields, with pandas' categoricals marked, and the names of its index.

    pandas and Dask store an unnamed index too, under a name of their own. That is left out.
    """
    stored = schema.pandas_metadata or {}
    index = [name for name in stored.get("index_columns", ()) if isinstance(name, str)]
    columns = stored.get("columns", ())
    marked = {own.get("field_name") for own in columns if own.get("pandas_type") == "categorical"}
    unnamed = {name for name in index if name.startswith(("__index_level_", "__null_dask_index"))}
    fields = [as_categorical(own) if own.name in marked else own for own in schema]
    return [own for own in fields if own.name not in unnamed], index


def as_categorical(field: Any) -> Any:
    """An Arrow field, marked as one that was declared categorical."""
    return field.with_metadata((field.metadata or {}) | {CATEGORICAL: b""})


def from_arrow(values: Any, name: str, field: Any = None) -> TypedColumn:
    """An Arrow array, with what the metadata of its field says of it."""
    pa = require("pyarrow", "files")
    if not isinstance(values, pa.ChunkedArray):
        values = pa.chunked_array([values] if hasattr(values, "__arrow_c_array__") else values)
    dtype, metadata = values.type, (field is not None and field.metadata) or {}
    if isinstance(dtype, pa.BaseExtensionType) or b"ARROW:extension:name" in metadata:
        return _from_extension(values, name, metadata)
    if pa.types.is_run_end_encoded(dtype):
        return from_arrow(require("pyarrow.compute", "files").run_end_decode(values), name)
    is_enum = any(key.startswith(b"_PL_ENUM_VALUES") for key in metadata)
    is_declared, is_coded = is_enum or CATEGORICAL in metadata, pa.types.is_dictionary(dtype)
    stored = dtype.value_type if is_coded else dtype
    if pa.types.is_date(stored) or pa.types.is_timestamp(stored):
        return replace(_from_dates(values.cast(stored).to_numpy(), name), is_date=not is_declared)
    column = _borrowed(values, name, dtype)
    if is_coded and (is_declared or dtype.ordered):
        # An Enum lists its levels but does not rank them, though Polars tells Arrow that it does.
        ordered = dtype.ordered and not is_enum
        return TypedColumn(column, partial(_declared_levels, values, name, ordered), ordered)
    if column.kind == "number" and (is_coded or is_declared):
        # Parquet keeps no dictionary of numbers, and so no order but their own.
        return TypedColumn(column, partial(_sorted_levels, values), is_order_lost=is_declared)
    return TypedColumn(column)


def _declared_levels(values: Any, name: str, ordered: bool) -> Sequence[Any]:
    """The levels of all the chunks' dictionaries together."""
    parts, row, last = {}, 0, None
    for chunk in values.chunks:
        if last is None or not chunk.dictionary.equals(last):
            last = chunk.dictionary
            parts[row] = ColumnType("text", tuple(last.drop_null().to_pylist()), ordered)
        row += len(chunk)
    whole = reduce(ColumnType.widened, parts.values(), ColumnType("text", (), ordered))
    for row, part in parts.items():
        if not whole.covers(part):
            raise whole.mismatch(name, part, row)
    return whole.order or ()


def _sorted_levels(values: Any) -> Sequence[Any]:
    return sorted(level for level in values.unique().drop_null().to_pylist() if level == level)


def _from_extension(values: Any, name: str, metadata: dict[bytes, bytes]) -> TypedColumn:
    """An extension type, which pyarrow leaves in the field's metadata if it does not know it."""
    dtype = values.type
    extension = getattr(dtype, "extension_name", None) or metadata[b"ARROW:extension:name"].decode()
    storage = values.cast(getattr(dtype, "storage_type", dtype))
    if extension == "arrow.bool8":
        return from_arrow(storage.cast("bool"), name)
    if extension != "pandas.period":
        raise _unusable(name, extension)
    import pandas as pd

    freq = getattr(dtype, "freq", None) or json.loads(metadata[b"ARROW:extension:metadata"])["freq"]
    ordinals = storage.fill_null(pd.NaT.value).to_numpy()
    return to_column(pd.PeriodIndex.from_ordinals(ordinals, freq=freq), name)


def _borrowed(values: Any, name: str, dtype: object) -> Column:
    column = Column.from_arrow(values, name)
    if column is None:
        raise _unusable(name, dtype)
    return column


def _unusable(name: str, dtype: object) -> DataError:
    return DataError(
        f"column {name!r} has the type {dtype}, which a model cannot use. Convert it to numbers "
        "or to text."
    )


def _from_numpy(
    values: Any, name: str, first_row: int, threads: int | None, mask: Any = None
) -> TypedColumn:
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
        return _from_objects(objects, name, first_row, threads)
    column = Column.from_numpy(values, None if mask is None else mask.view(np.uint8))
    if column is not None:
        return TypedColumn(column)
    if kind in "fiu":
        return _from_numpy(values.astype(np.float64), name, first_row, threads, mask)
    if kind == "M":
        missing = np.datetime64("NaT", "s")
        return _from_dates(values if mask is None else np.where(mask, missing, values), name)
    raise _unusable(name, values.dtype)


def _from_objects(
    objects: NDArray[Any], name: str, first_row: int, threads: int | None
) -> TypedColumn:
    try:
        return TypedColumn(Column.from_objects(objects, name, first_row, threads))
    except DataError:
        import pandas as pd

        present = objects[~pd.isna(objects)]
        if not all(isinstance(cell, datetime.date | np.datetime64) for cell in present):
            raise
    return to_column(pd.to_datetime(objects, utc=True), name)


def _from_dates(times: NDArray[np.datetime64], name: str) -> TypedColumn:
    """Each is written only as finely as it needs, so its label depends on no other row."""
    distinct, codes = np.unique(times, return_inverse=True)
    days, seconds = (np.datetime_as_string(distinct, unit) for unit in ("D", "s"))
    exact = np.datetime_as_string(distinct, "auto")
    labels = np.where(distinct == distinct.astype("M8[s]"), seconds, exact)
    labels = np.where(distinct == distinct.astype("M8[D]"), days, labels)
    texts = [None if label == "NaT" else label.replace("T", " ") for label in labels.tolist()]
    return _as_dates(texts, codes, name)


def _as_dates(labels: list[str | None], codes: NDArray[Any], name: str) -> TypedColumn:
    # The unused last label makes the column text even where it has no values.
    return replace(to_column([*labels, ""], name).take(codes), is_date=True)


def _from_pandas(values: Any, name: str, first_row: int, threads: int | None) -> TypedColumn:
    pandas = sys.modules["pandas"]
    if not isinstance(values, pandas.api.extensions.ExtensionArray):
        if not isinstance(values, pandas.Series | pandas.Index):
            return _from_numpy(np.asarray(values), name, first_row, threads)
        plain = isinstance(values.dtype, np.dtype)
        return to_column(values.values if plain else values.array, name, first_row, threads)
    arrays = pandas.arrays
    if isinstance(values, arrays.ArrowExtensionArray):
        chunks = values.__arrow_array__()
        if isinstance(values.dtype, pandas.StringDtype):
            return TypedColumn(_borrowed(chunks, name, values.dtype))
        return from_arrow(chunks, name)
    if isinstance(values, pandas.Categorical):
        column = _categories(values.categories, name).take(values.codes)
        return TypedColumn(column, column.categories, bool(values.ordered))
    if isinstance(values, arrays.IntegerArray | arrays.FloatingArray | arrays.BooleanArray):
        return _from_numpy(values._data, name, first_row, threads, values._mask)
    if isinstance(values, arrays.DatetimeArray):
        return _from_dates(np.asarray(values.tz_convert(None) if values.tz else values), name)
    if isinstance(values, arrays.PeriodArray):
        codes, periods = pandas.factorize(values)
        return _as_dates(list(map(str, periods)), codes, name)
    if values.dtype.kind == "m" or isinstance(values, arrays.IntervalArray):
        raise _unusable(name, values.dtype)
    return _from_numpy(np.asarray(values), name, first_row, threads)


def _categories(categories: Any, name: str) -> Column:
    """Categories of any type make levels: intervals, dates and mixtures by their text."""
    try:
        if not (column := _from_pandas(categories, name, 0, 1)).is_date:
            return column.values
    except DataError:
        pass
    return to_column([str(category) for category in categories], name).values


def _from_polars(series: Any, name: str, first_row: int, threads: int | None) -> TypedColumn:
    dtype = type(series.dtype).__name__
    if dtype == "Object":
        return to_column(series.to_list(), name, first_row, threads)
    if dtype in ("Date", "Datetime"):
        return _from_dates(series.to_numpy(), name)
    if dtype in ("Int128", "UInt128", "Null"):  # Their export is not standard Arrow.
        series = series.cast(float)
    levels = series.dtype.categories.to_list if dtype == "Enum" else None
    return TypedColumn(_borrowed(series, name, series.dtype), levels)
