"""Arrow tables as CSV, JSON or Parquet. Each writer takes one table or more, of one schema."""

import itertools
import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ..data.files.reader import pa
from ..util.errors import DataError
from .output import plain

# A column with more distinct values than fit in this gains little from the time spent coding it.
DICTIONARY_BYTES = 1 << 16

Item = TypeVar("Item")
Pieces = list[NDArray[np.uint8]]
"""Some of a file's bytes."""


def csv_pieces(
    tables: Iterator[Any], sep: str, joint: str | None, decimal: str = ".", header: bool = True
) -> Iterator[Pieces]:
    """Quotes only the cells that need it.

    With `joint`, the first column is whole lines of CSV already, and that comes after each.
    """

    def lines(columns: list[Any]) -> Pieces:
        places = [("", joint is not None), *[(joint or sep, False)] * (len(columns) - 1)]
        table = pa.Table.from_arrays(columns, [""] * len(columns))
        return _core.text_of_rows(table, places, "\n", (sep, decimal))

    for table in tables:
        if header:
            yield lines([one_text(name) for name in table.column_names])
            header = False
        yield lines(list(map(for_csv, table.column_names, table.columns)))


def floats(values: NDArray[np.float64]) -> Any:
    """An array with null for NaN. `pa.array` would import pandas, which takes a while."""
    buffers = np.packbits(~np.isnan(values), bitorder="little"), values
    return pa.Array.from_buffers(pa.float64(), len(values), list(map(pa.py_buffer, buffers)))


def one_text(text: str) -> Any:
    data = text.encode()
    ends = np.array([0, len(data)], np.int32)
    return pa.StringArray.from_buffers(1, pa.py_buffer(ends), pa.py_buffer(data))


def for_csv(name: str, column: Any) -> Any:
    if column.type in (pa.float64(), pa.string()):
        return column
    try:
        return column.cast(pa.string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        raise DataError(
            f"CSV cannot hold column {name!r}, of type {column.type}. Write to a .parquet file."
        ) from None


def json_pieces(tables: Iterator[Any]) -> Iterator[Pieces]:
    """An array with an object for each row, each on its own line."""
    is_empty = True
    for table in tables:
        if len(set(table.column_names)) < table.num_columns:
            raise DataError("JSON cannot hold two columns of one name. Rename one, or write CSV.")
        columns, are_ready = zip(*map(for_json, table.columns), strict=True)
        keys = [f", {json.dumps(name, ensure_ascii=False)}: " for name in table.column_names]
        keys[0] = ",\n{" + keys[0][2:]
        table = pa.Table.from_arrays(columns, keys)
        pieces = _core.text_of_rows(table, list(zip(keys, are_ready, strict=True)), "}", None)
        if pieces and is_empty:
            pieces[0][0], is_empty = ord("["), False
        yield pieces
    yield [np.frombuffer(b"[]\n" if is_empty else b"\n]\n", np.uint8)]


def for_json(column: Any) -> tuple[Any, bool]:
    """A column as float64 or text, and whether that text is JSON already."""
    dtype = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if column.type in (pa.float64(), pa.string()):
        return column, False
    if pa.types.is_floating(dtype):
        return column.cast(pa.float64()), False
    if pa.types.is_nested(dtype) or "binary" in str(dtype):
        cells = [json.dumps(plain(cell), ensure_ascii=False) for cell in column.to_pylist()]
        return pa.array(cells, pa.string()), True
    return column.cast(pa.string()), pa.types.is_integer(dtype) or pa.types.is_boolean(dtype)


def ahead(items: Iterator[Item]) -> Iterator[Item]:
    """The items, each made by another thread while the one before it is being written."""
    if _core.thread_count(None) == 1:
        yield from items
        return
    with ThreadPoolExecutor(1, "fastlogit-score") as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item


def write_pieces(content: Iterator[Pieces], file: IO[bytes], gzipped: bool) -> None:
    for pieces in ahead(content):
        file.writelines(piece.data for piece in (_core.gzip(pieces) if gzipped else pieces))


def write_parquet(tables: Iterator[Any], file: IO[bytes]) -> None:
    from pyarrow.parquet import ParquetWriter
    from pyarrow.types import is_floating

    first = next(tables)
    options = {"dictionary_pagesize_limit": DICTIONARY_BYTES, "write_batch_size": 1 << 14}
    # Floats seldom repeat, and finding that out is a tenth of the work.
    coded = [field.name for field in first.schema if not is_floating(field.type)]
    with ParquetWriter(file, first.schema, use_dictionary=coded, **options) as writer:
        for table in itertools.chain([first], ahead(tables)):
            writer.write(table)
