"""Arrow batches as CSV, JSON or Parquet. Each writer takes one batch or more, of one schema."""

import itertools
import json
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from ..data.files.cells import pa, pc, strings
from ..data.sources.stream import overlapped
from ..util.errors import DataError, require
from ..util.typing import Floats
from .output import plain

# A column with more distinct values than fit in this gains little from the time spent coding it.
_DICTIONARY_BYTES = 1 << 16


def floats(values: Floats) -> Any:
    """An array with null for NaN. `pa.array` would import pandas, which takes a while."""
    buffers = np.packbits(~np.isnan(values), bitorder="little"), np.ascontiguousarray(values)
    return pa.Array.from_buffers(pa.float64(), len(values), list(map(pa.py_buffer, buffers)))


def csv_pieces(
    batches: Iterator[Any], sep: str = ",", decimal: str = ".", header: bool = True
) -> Iterator[Any]:
    """The bytes of a CSV file, piece by piece."""
    pa_csv = require("pyarrow.csv", "files")

    def lines(batch: Any, quoting: str = "none") -> Any:
        sink = pa.BufferOutputStream()
        options = pa_csv.WriteOptions(include_header=False, delimiter=sep, quoting_style=quoting)
        try:
            pa_csv.write_csv(batch, sink, options)
        except pa.ArrowInvalid:
            # pyarrow quotes all text or none, so it is asked to only where some cell needs it.
            if quoting == "none":
                return lines(batch, "needed")
            raise
        return sink.getvalue()

    def rows(batch: Any) -> Any:
        names = batch.column_names
        columns = [_as_text(*column, decimal) for column in zip(names, batch.columns, strict=True)]
        return lines(pa.record_batch(columns, names))

    first = next(batches)
    if header:
        yield lines(pa.record_batch([strings([n]) for n in first.column_names], first.column_names))
    yield from overlapped(rows, itertools.chain([first], batches), None)


def _as_text(name: str, column: Any, decimal: str) -> Any:
    try:
        text = column.cast(pa.string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        raise DataError(
            f"CSV cannot hold column {name!r}, of type {column.type}. Write to a .parquet file."
        ) from None
    has_commas = decimal == "," and pa.types.is_floating(column.type)
    return pc.replace_substring(text, ".", ",") if has_commas else text


def json_pieces(batches: Iterator[Any]) -> Iterator[bytes]:
    """The bytes of an array with an object for each row, each on its own line."""
    before = "["
    for batch in batches:
        if len(set(batch.column_names)) < batch.num_columns:
            raise DataError("JSON cannot hold two columns of one name. Rename one, or write CSV.")
        for row in batch.to_pylist():
            yield f"{before}\n{json.dumps(plain(row), ensure_ascii=False)}".encode()
            before = ","
    yield b"[]\n" if before == "[" else b"\n]\n"


def write_parquet(batches: Iterator[Any], file: IO[bytes]) -> None:
    """Write a Parquet file with the batches' types."""
    first = next(batches)
    options = {"dictionary_pagesize_limit": _DICTIONARY_BYTES, "write_batch_size": 1 << 14}
    # Floats seldom repeat, and finding that out is a tenth of the work.
    coded = [field.name for field in first.schema if not pa.types.is_floating(field.type)]
    parquet = require("pyarrow.parquet", "files")
    with parquet.ParquetWriter(file, first.schema, use_dictionary=coded, **options) as writer:
        for batch in itertools.chain([first], batches):
            writer.write(batch)
