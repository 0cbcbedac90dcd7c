"""Files as one table: a file, a folder, a pattern or a list of them."""

from __future__ import annotations

import glob
import os
import re
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import PurePath
from typing import Any
from urllib.parse import unquote

from ...util.errors import DataError, listing, require
from ..files import Csv, is_parquet, open_file
from ..files.reader import FileTable, Kinds, Reader
from ..table import Table
from .base import ChangedError
from .chunks import Chunk, ColumnType, size_of, types_of
from .stream import Batches, Stream

pa = require("pyarrow", "files")

_CSV = re.compile(r"\.(csv|tsv)(\.gz)?$", re.IGNORECASE)
_PATTERN = re.compile(r"[*?[]")
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
# No cell is taken to be longer than this on average, so small files need no closer look.
_LONGEST_CELL = 256


def open_files(places: Sequence[Any]) -> Files:
    """Paths, folders and patterns, each of which may have the options of `fl.csv`."""
    readers, keys = [], []
    for place in places:
        given = place.path if isinstance(place, Csv) else os.path.expanduser(place)
        for path in _paths(given):
            if isinstance(place, Csv) and path != given and is_parquet(path):
                raise DataError(f"{path!r} is Parquet, which takes none of a CSV file's options.")
            readers.append(open_file(replace(place, path=path) if isinstance(place, Csv) else path))
            keys.append({} if path == given else _keys_of(path, given))
    if len({type(reader) for reader in readers}) > 1:
        raise DataError(
            "the files are a mixture of CSV and Parquet. Choose one kind by a pattern, such as "
            "'folder/*.parquet'."
        )
    return (ParquetFiles if hasattr(readers[0], "schema") else CsvFiles)(readers, keys)


def _paths(place: str) -> list[str]:
    if os.path.isdir(place):
        # Writers mark their own records and unfinished work by a leading dot or underscore.
        found = [
            os.path.join(place, path)
            for path in glob.glob("**", root_dir=place, recursive=True)
            if (is_parquet(path) or _CSV.search(path))
            and not any(part.startswith("_") and "=" not in part for part in PurePath(path).parts)
        ]
        fault = f"the folder {place!r} has no .parquet or .csv files. Name others by a pattern."
    elif _PATTERN.search(place) and not os.path.exists(place):
        found, fault = glob.glob(place, recursive=True), f"no file matches {place!r}."
    else:
        return [place]
    if not (found := list(filter(os.path.isfile, found))):
        raise DataError(fault)
    # So that part 2 comes before part 10.
    return sorted(found, key=lambda path: (re.sub(r"\d+", lambda n: n[0].zfill(20), path), path))


def _keys_of(path: str, place: str) -> dict[str, str]:
    """The columns that folders such as ``year=2024`` give, below the place that was named."""
    root = place if os.path.isdir(place) else os.path.dirname(_PATTERN.split(place)[0])
    folders = PurePath(path).relative_to(root).parts[:-1]
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder)
    return {unquote(name): unquote(value) for name, value in pairs}


def _stamp(reader: Reader) -> tuple[int, int, int] | None:
    with suppress(FileNotFoundError):
        status = os.stat(reader.path)
        return status.st_size, status.st_mtime_ns, status.st_ino
    return None


class Files(Stream):
    """Files of one format with the same columns, in any order."""

    is_checksummed = False

    def __init__(self, readers: Sequence[Any], keys: Sequence[Mapping[str, str]]) -> None:
        self.readers, self._stamps = readers, list(map(_stamp, readers))
        first, others = readers[0], len(readers) - 1
        self.label = first.label + f" and {others:,} more file{'s' * (others > 1)}" * (others > 0)
        self.names = [*first.names, *(name for name in keys[0] if name not in first.names)]
        for reader, own in zip(readers, keys, strict=True):
            extra = {*reader.names, *own}.difference(self.names)
            if lacking := {*first.names}.difference(reader.names) | {*keys[0]}.difference(own):
                raise _disagreement(f"{reader.label} lacks {listing(sorted(lacking))}", first)
            if extra:
                raise _disagreement(f"{reader.label} also has {listing(sorted(extra))}", first)
        self._keys = {
            name: _key_values([own[name] for own in keys])
            for name in self.names[len(first.names) :]
        }

    @property
    def is_one_file(self) -> bool:
        """Whether the rows are just those of the first reader."""
        return len(self.readers) == 1 and not self._keys

    def advice(self) -> str:
        return str(self.readers[0].advice())

    def _check_names(self, columns: Sequence[str]) -> None:
        self.readers[0].check_names(name for name in columns if name not in self._keys)

    def _start(self, kinds: Mapping[str, str]) -> None:
        super()._start(kinds)
        stored = [name for name in self.columns if name not in self._keys]
        self._stored = stored or list(self.readers[0].names[:1])
        self._given = kinds
        for reader in self.readers:
            reader.threads = self.threads

    def rough_shape(self) -> tuple[int, int]:
        counts = [reader.rough_count() for reader in self.readers]
        return sum(counts), sum(count // self.batch_rows + 1 for count in counts)

    def in_memory(self) -> Table | None:
        room, rows = self.room, self.rough_shape()[0]
        if rows * len(self.columns) * _LONGEST_CELL > room:
            first = self.carefully(self._first_rows)
            if rows * size_of(first) > room * len(first):
                return None
        if not self.is_one_file:
            return self.carefully(super().in_memory)
        table = self.whole()
        table.expect(self.columns, self._given)
        return table

    def _first_rows(self) -> Any:
        with closing(self._batches(rows=1024)) as batches:
            return next(batches)

    def whole(self) -> Table:
        if not self.is_one_file:
            return super().whole()
        table = FileTable(self.readers[0])
        table.threads = self.threads
        return table

    def _batches(self, *, coded: bool = False, rows: int | None = None) -> Batches:
        is_empty = True
        for position, batches in enumerate(self._by_file(coded, rows or self.batch_rows)):
            self._check_unchanged(position)
            for batch in batches:
                if batch.num_rows:
                    is_empty = False
                    yield self._with_keys(batch, position, self.columns, self._given)
            self._check_unchanged(position)
        if is_empty:
            yield pa.record_batch([pa.array([], pa.float64())] * len(self.columns), self.columns)

    @abstractmethod
    def _by_file(self, coded: bool, rows: int) -> Iterator[Iterator[Any]]:
        """Each file's batches, which are not read until they are asked for."""

    def originals(self, kinds: Kinds) -> Iterator[tuple[Any, Any]]:
        """As `Reader.originals`, with the first file's order of columns and one schema."""
        stored = {name: kind for name, kind in kinds.items() if name not in self._keys}
        schema = None
        for position, reader in enumerate(self.readers):
            for original, inputs in reader.originals(stored):
                if not self.is_one_file:
                    original = self._with_keys(original, position, self.names, {})
                    schema = schema or self._common(original.select(self.names).schema)
                    original = original.select(self.names).cast(schema)
                yield original, self._with_keys(inputs, position, list(kinds), kinds)

    def _common(self, schema: Any) -> Any:
        """One file's columns in the types that hold their values in every file."""
        return schema

    def _with_keys(self, batch: Any, position: int, columns: Sequence[str], kinds: Kinds) -> Any:
        for name in (keys := [name for name in columns if name in self._keys]):
            texts, numbers = self._keys[name]
            value = (texts if numbers is None or kinds.get(name) == "text" else numbers)[position]
            batch = batch.append_column(name, pa.repeat(value, batch.num_rows))
        return batch.select(columns) if keys else batch

    def _check_unchanged(self, position: int) -> None:
        if _stamp(reader := self.readers[position]) != self._stamps[position]:
            raise ChangedError(
                f"{reader.label} changed between two reads. Use a copy that nothing writes to."
            )


class CsvFiles(Files):
    """A column has the kind that it would have if the files were one."""

    def _start(self, kinds: Mapping[str, str]) -> None:
        super()._start(kinds)
        self._open = [name for name in self._stored if name not in kinds]
        self._kinds: dict[str, str] | None = None

    def _by_file(self, coded: bool, rows: int) -> Iterator[Iterator[Any]]:
        if self._kinds is None:
            self._kinds = {**self.readers[0].guessed_kinds(self._open), **self._given}
        for reader in self.readers:
            yield reader.batches(self._stored, self._kinds, rows)

    def _first_types(self) -> dict[str, ColumnType]:
        return types_of(Chunk(self._first_rows()))

    def settle(self) -> bool:
        if not self._open or self._seen:
            return False
        found = [reader.kinds(self._open) for reader in self.readers]
        # An empty column counts as numbers, so those give way to any other kind.
        ranking = ("number", "logical", "text").index
        kinds = {name: max((own[name] for own in found), key=ranking) for name in self._open}
        guessed, self._kinds, self._open = self._kinds, {**kinds, **self._given}, []
        vars(self).pop("types", None)
        return guessed != self._kinds


class ParquetFiles(Files):
    """A column may be stored in several ways, such as integers here and floats there."""

    def _by_file(self, coded: bool, rows: int) -> Iterator[Iterator[Any]]:
        fields = list(map(self._field, self._stored))
        is_text = (pa.string(), pa.large_string()).__contains__
        texts = [field.name for field in fields if coded and is_text(field.type)]
        as_codes = pa.dictionary(pa.int32(), pa.string())
        schema = pa.schema(own.with_type(as_codes) if own.name in texts else own for own in fields)
        for reader in self.readers:
            yield (
                batch if batch.schema == schema else batch.cast(schema, safe=False)
                for batch in reader.coded_batches(self._stored, texts, rows)
            )

    def _common(self, schema: Any) -> Any:
        return pa.schema(own if own.name in self._keys else self._field(own.name) for own in schema)

    def _field(self, name: str) -> Any:
        """A column in the type that holds its values in every file."""
        examples = {reader.schema.field(name).type: reader for reader in reversed(self.readers)}
        schemas = [pa.schema([(name, dtype)]) for dtype in examples]
        try:
            return pa.unify_schemas(schemas, promote_options="permissive").field(0)
        except (pa.ArrowTypeError, pa.ArrowInvalid):
            found = ", ".join(f"{dtype} in {reader.label}" for dtype, reader in examples.items())
            raise DataError(
                f"the files disagree: column {name!r} is {found}. Give it one type in all."
            ) from None


def _disagreement(fault: str, first: Reader) -> DataError:
    return DataError(
        f"the files disagree: {fault}, unlike {first.label}. Give all the same columns, or choose "
        "among them by a pattern."
    )


def _key_values(texts: Sequence[str]) -> tuple[Any, Any]:
    """Each file's value of a column that folders' names give: as text, and if it can, a number."""
    values = pa.array([None if text == _NO_VALUE else text for text in texts], pa.string())
    are_numbers = all(_NUMBER.fullmatch(text) for text in texts if text != _NO_VALUE)
    return values, values.cast(pa.float64()) if are_numbers else None
