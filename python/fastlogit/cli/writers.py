"""Batches of rows as CSV, JSON or Parquet. Each writer takes one batch or more."""

import itertools
import json
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import DataError
from .output import plain


def write_csv(
    batches: Iterator[Any], file: IO[bytes], sep: str = ",", decimal: str = ".", header: bool = True
) -> None:
    """Quotes only the cells that need it, which pyarrow's writer cannot."""
    for batch in batches:
        if header:
            file.write(lines([pa.array([name]) for name in batch.schema.names], sep))
            header = False
        pairs = zip(batch.schema.names, batch.columns, strict=True)
        file.write(lines([as_text(name, column, decimal) for name, column in pairs], sep))


def as_text(name: str, column: Any, decimal: str) -> Any:
    try:
        text = column.cast(pa.string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        raise DataError(
            f"CSV cannot hold column {name!r}, of type {column.type}. Write to a .parquet file."
        ) from None
    if decimal != "." and pa.types.is_floating(column.type):
        return pc.replace_substring(text, ".", decimal)
    return text


def lines(columns: list[Any], sep: str) -> Any:
    """The bytes of the rows that these columns of text make."""
    *cells, last = (quoted(column, sep) for column in columns)
    options = pc.JoinOptions("replace", "")
    last = pc.binary_join_element_wise(last, "", "\n", options=options)
    return content(pc.binary_join_element_wise(*cells, last, sep, options=options))


def content(text: Any) -> Any:
    """All the bytes of an array of strings."""
    if not len(text):
        return b""
    _, offsets, data = text.buffers()
    ends = np.frombuffer(offsets, np.int32, len(text) + 1, 4 * text.offset)
    return data[ends[0] : ends[-1]] if data else b""


def quoted(text: Any, sep: str) -> Any:
    special, whole = f'{sep}"\r\n'.encode(), bytes(content(text))
    if not any(byte in whole for byte in special):
        return text
    needed = pc.match_substring_regex(text, "|".join(f"\\x{byte:02x}" for byte in special))
    doubled = pc.replace_substring(text, '"', '""')
    return pc.if_else(needed, pc.binary_join_element_wise('"', doubled, '"', ""), text)


def write_json(batches: Iterator[Any], file: IO[bytes]) -> None:
    """An array with an object for each row, each on its own line."""
    before = "[\n"
    for batch in batches:
        if len(set(batch.schema.names)) < batch.num_columns:
            raise DataError("JSON cannot hold two columns of one name. Rename one, or write CSV.")
        if rows := [json.dumps(plain(row), ensure_ascii=False) for row in batch.to_pylist()]:
            file.write((before + ",\n".join(rows)).encode())
            before = ",\n"
    file.write(b"\n]\n" if before == ",\n" else b"[]\n")


def write_parquet(batches: Iterator[Any], file: IO[bytes]) -> None:
    from pyarrow.parquet import ParquetWriter

    first = next(batches)
    with ParquetWriter(file, first.schema) as writer:
        for batch in itertools.chain([first], batches):
            writer.write_batch(batch)
