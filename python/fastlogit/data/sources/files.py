"""Files as one table: a file, a folder, a pattern or a list of them."""

from __future__ import annotations

import math
import os
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

from ..._core import thread_count
from ...util.errors import DataError, counted, listing, require
from ..files import Csv, is_parquet
from ..files.cells import ColumnFormat, Examples
from ..files.folders import Keys, find_files
from ..files.options import option
from .base import ChangedError
from .stream import Batches, Stream, overlapped

pa = require("pyarrow", "files")

_GUESSED_ROWS = 1000
_SCORED_ROWS = 1 << 17
_CODED_TEXT = pa.dictionary(pa.int32(), pa.string())


def open_files(places: Sequence[Any]) -> Files:
    """Paths, folders and patterns, each of which may have the options of `fl.csv`."""
    files: list[Any] = []
    keys: list[Keys] = []
    for place in places:
        options = place if isinstance(place, Csv) else Csv(os.path.expanduser(place))
        for path, own in find_files(options.path).items():
            keys.append(own)
            if isinstance(place, Csv) and path != place.path and is_parquet(path):
                raise DataError(f"{path!r} is Parquet, which takes none of a CSV file's options.")
            if not isinstance(place, Csv) and is_parquet(path):
                from ..files.parquet import ParquetFile

                files.append(ParquetFile(path))
            else:
                from ..files.delimited import CsvFile

                files.append(CsvFile(replace(options, path=path)))
    if len(examples := {type(file): file.label for file in files}) > 1:
        raise DataError(
            f"the files are a mixture of CSV and Parquet: {' and '.join(examples.values())}. "
            "Choose one kind by a pattern, such as 'folder/*.parquet'."
        )
    return (ParquetFiles if hasattr(files[0], "schema") else CsvFiles)(files, keys)


def _stamp(path: str) -> tuple[int, int, int] | None:
    with suppress(FileNotFoundError):
        status = os.stat(path)
        return status.st_size, status.st_mtime_ns, status.st_ino
    return None


class Files(Stream):
    """Files of one format with the same columns, in any order."""

    is_repeatable = True
    sep: str
    """What to put between cells when the rows are written as CSV."""

    def __init__(self, files: Sequence[Any], keys: Sequence[Keys]) -> None:
        self.files, self._stamps = files, [_stamp(file.path) for file in files]
        first, others = files[0], len(files) - 1
        self.label = first.label + f" and {counted(others, 'more file')}" * (others > 0)
        self.names = [*first.names, *(name for name in keys[0] if name not in first.names)]
        self.index_names = first.index_names
        self.sep = first.header.sep if isinstance(self, CsvFiles) else ","
        for file, own in zip(files, keys, strict=True):
            if lacking := {*first.names}.difference(file.names) | {*keys[0]}.difference(own):
                raise _disagreement(f"{file.label} lacks {listing(sorted(lacking))}", first)
            if extra := {*file.names, *own}.difference(self.names):
                raise _disagreement(f"{file.label} also has {listing(sorted(extra))}", first)
        self._keys = {
            name: pa.array([own[name] for own in keys], pa.string())
            for name in self.names[len(first.names) :]
        }

    def advice(self) -> str:
        return str(self.files[0].advice())

    def rough_shape(self) -> tuple[int, int]:
        shapes = [file.rough_shape(self.batch_rows) for file in self.files]
        return sum(rows for rows, _ in shapes), sum(batches for _, batches in shapes)

    @property
    def room_for_all(self) -> float:
        return math.inf if len(self.files) == 1 else self.room

    def originals(self) -> Iterator[tuple[Any, Any]]:
        """Batches of all the columns as they are stored, each with a batch of the chosen ones."""
        key_values = self._key_values()
        for position, (original, chosen) in self._of_each_file(self._with_originals):
            rows = len(original)
            for name, texts in self._keys.items():
                original = original.append_column(name, pa.repeat(texts[position], rows))
            yield original, self._completed(chosen, key_values, position)

    def _batches(self) -> Batches:
        key_values, empty, is_empty = self._key_values(), None, True
        for position, batch in self._of_each_file(self._chosen):
            if len(batch):
                is_empty = False
                yield self._completed(batch, key_values, position)
            else:
                empty = self._completed(batch, key_values, position)
        if is_empty:
            yield empty

    def _of_each_file(self, read: Any) -> Iterator[tuple[int, Any]]:
        for position, (file, stamp) in enumerate(zip(self.files, self._stamps, strict=True)):
            self._check_unchanged(file, stamp)
            with closing(read(file)) as items:
                yield from ((position, item) for item in items)
            self._check_unchanged(file, stamp)

    @abstractmethod
    def _chosen(self, file: Any) -> Iterator[Any]:
        """One file's batches of the `_stored` columns, in the types of all the files."""

    @abstractmethod
    def _with_originals(self, file: Any) -> Iterator[tuple[Any, Any]]:
        """Pairs of a batch of all one file's columns, and the same rows from `_chosen`."""

    @property
    def _stored(self) -> list[str]:
        """The chosen columns that are in the files, and at least one by which to count the rows."""
        return [name for name in self.columns if name not in self._keys] or [self.names[0]]

    def _key_values(self) -> dict[str, Any]:
        """Each file's value of the chosen keys, which are typed as a CSV file's cells are."""
        values = {}
        for name in filter(self._keys.__contains__, self.columns):
            cells, texts = (
                ColumnFormat(name, Csv(self.label, decimal=".", na=(), quote='"')),
                self._keys[name],
            )
            values[name] = cells.read(
                texts, self.kinds.get(name) or cells.kind(cells.examples(texts))
            )
        return values

    def _completed(self, batch: Any, key_values: dict[str, Any], position: int) -> Any:
        for name, values in key_values.items():
            batch = batch.append_column(name, values.take(pa.repeat(position, len(batch))))
        return batch.select(self.columns) if key_values else batch

    @staticmethod
    def _check_unchanged(file: Any, stamp: object) -> None:
        if _stamp(file.path) != stamp:
            raise ChangedError(
                f"{file.label} changed between two reads. Use a copy that nothing writes to."
            )


class CsvFiles(Files):
    """A column has the kind that it would have if the files were one.

    Kinds are guessed from the first batch. A later cell that does not fit is an error, on which
    `settle` looks at every cell and the read is made again.
    """

    def _start(self) -> None:
        super()._start()
        # A column that only counts the rows can hold anything.
        given = self.kinds if self._stored[0] in self.columns else {self._stored[0]: "text"}
        self._read_as = {name: given[name] for name in self._stored if name in given}
        self._open = [name for name in self._stored if name not in given]
        for file in self.files:
            self._check_names([*file.options.numbers, *file.options.text])

    def _cells(self, file: Any, names: Iterable[str]) -> list[ColumnFormat]:
        options, is_spaced = file.options, file.header.is_spaced
        return [ColumnFormat(name, options, is_spaced, self.levels.get(name, ())) for name in names]

    def _chosen(self, file: Any) -> Iterator[Any]:
        batches = file.cells([file.positions[name] for name in self._stored])
        rows, last = 0, list[Any]()
        for _, chosen in self._converted(file, batches):
            rows, last = rows + len(chosen), chosen[-1:].columns if len(chosen) else last
            yield chosen
        # Totals do no harm in scoring, nor to a fit that drops their row for a missing value.
        is_scoring = self.kinds.keys() >= set(self._stored)
        if not (is_scoring or file.options.rows or any(cell.null_count for cell in last)):
            self._refuse_totals(file, rows)

    def _refuse_totals(self, file: Any, rows: int) -> None:
        if (label := file.total_label()) is None:
            return
        # `rows=` cuts every file short, so among several it can only be made too large to matter.
        is_alone = len(self.files) == 1
        without = f"use {option('rows', rows - 1)}" if is_alone else "remove it"
        raise DataError(
            f"the last row of {file.label} has the cell {label!r}. If that row sums up the table, "
            f"{without}. If it is a row like the others, use "
            f"{option('rows', rows if is_alone else 10**12)}."
        )

    def _with_originals(self, file: Any) -> Iterator[tuple[Any, Any]]:
        # One file keeps even its unnamed and repeated columns. Several are put in one order.
        names, places = file.header.cells, list(range(len(file.header.cells)))
        if len(self.files) > 1:
            names = self.files[0].names
            places = [file.positions[name] for name in names]
        for batch, chosen in self._converted(file, file.cells(places)):
            yield batch.rename_columns(names), chosen

    def _converted(self, file: Any, batches: Iterator[Any]) -> Iterator[tuple[Any, Any]]:
        names = self._stored
        columns = {str(file.positions[own.name]): own for own in self._cells(file, names)}

        def numbered() -> Iterator[tuple[Any, int]]:
            first_row = 0
            for batch in batches:
                for key, cells in columns.items():
                    if cells.name not in self._read_as:
                        examples = cells.examples(batch[key][:_GUESSED_ROWS])
                        self._read_as[cells.name] = cells.kind(examples)
                yield batch, first_row
                first_row += len(batch)

        def convert(item: tuple[Any, int]) -> tuple[Any, Any]:
            batch, row = item
            read = [own.read(batch[k], self._read_as[own.name], row) for k, own in columns.items()]
            return batch, pa.record_batch(read, names)

        return overlapped(convert, numbered(), self.threads)

    def settle(self) -> bool:
        if not self._open or self._seen:
            return False
        names, self._open, guessed = self._open, [], dict(self._read_as)
        found: dict[str, Examples] = {name: {} for name in names}
        for file in self.files:
            columns = self._cells(file, names)
            for batch in file.cells([file.positions[name] for name in names]):
                for cells, texts in zip(columns, batch.columns, strict=True):
                    found[cells.name] = {**cells.examples(texts.unique()), **found[cells.name]}
        self._read_as |= {own.name: own.kind(found[own.name]) for own in columns}
        vars(self).pop("types", None)
        return guessed != self._read_as


class ParquetFiles(Files):
    """A column may be stored in several ways, such as integers here and floats there."""

    def _start(self) -> None:
        super()._start()
        fields = map(self._field, self._stored)
        # Text that stays in the files' dictionaries is quicker to read and to code.
        self._schema = pa.schema(
            pa.field(own.name, _CODED_TEXT) if _is_text(own.type) else own for own in fields
        )

    def _chosen(self, file: Any) -> Iterator[Any]:
        coded = [name for name in self._stored if _is_text(file.fields[name].type)]
        threaded = thread_count(self.threads) > 1
        for batch in file.batches(self._stored, self.batch_rows, threaded, coded):
            yield _cast(batch, self._schema)

    def _with_originals(self, file: Any) -> Iterator[tuple[Any, Any]]:
        schema = pa.schema(map(self._field, self.files[0].names)) if len(self.files) > 1 else None
        for batch in file.batches(None, _SCORED_ROWS, thread_count(self.threads) > 1):
            yield batch if schema is None else _cast(batch, schema), _cast(batch, self._schema)

    def _field(self, name: str) -> Any:
        """A column in the type that holds its values in every file."""
        found = {file.fields[name].type: file for file in reversed(self.files)}
        fields = [file.fields[name] for file in self.files if file.fields[name].type != pa.null()]
        if not fields or all(own.equals(fields[0], check_metadata=True) for own in fields):
            return (fields or [self.files[0].fields[name]])[0].with_nullable(True)
        # Levels have a declared order only if they have one in every file.
        is_declared = len({own.metadata is None for own in fields}) == 1 and (
            len({getattr(own.type, "ordered", None) for own in fields}) == 1
        )
        plain = [
            own.type if is_declared else getattr(own.type, "value_type", own.type) for own in fields
        ]
        try:
            schemas = [pa.schema([(name, dtype)]) for dtype in plain]
            field = pa.unify_schemas(schemas, promote_options="permissive").field(0)
        except (pa.ArrowTypeError, pa.ArrowInvalid):
            stored = ", ".join(f"{dtype} in {file.label}" for dtype, file in found.items())
            raise DataError(
                f"the files disagree: column {name!r} is {stored}. Give it one type in all."
            ) from None
        return field.with_metadata(fields[0].metadata or {}) if is_declared else field


def _is_text(dtype: Any) -> bool:
    return dtype in (pa.string(), pa.large_string())


def _cast(batch: Any, schema: Any) -> Any:
    columns = [batch[own.name].cast(own.type, safe=False) for own in schema]
    return pa.record_batch(columns, schema=schema)


def _disagreement(fault: str, first: Any) -> DataError:
    return DataError(
        f"the files disagree: {fault}, unlike {first.label}. Give all the same columns, or choose "
        "among them by a pattern."
    )
