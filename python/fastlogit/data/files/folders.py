"""The files that a folder or a pattern stands for, and the columns that their folders name."""

from __future__ import annotations

import glob
import os
import re
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import unquote

from ...util.errors import DataError, DataWarning, listing, require, warn
from . import is_parquet

Keys = dict[str, str | None]
"""The values that folders such as ``year=2024`` give to each row of a file."""

_PATTERN = re.compile(r"[*?[]")
_CSV = re.compile(r"\.(csv|tsv)(\.(gz|bz2|xz|zst|zip))?$", re.IGNORECASE)
_OTHER_DATA = re.compile(
    r"\.(txt|dat|data|tab|psv|orc|avro|feather|arrow|jsonl|xlsx?|gz|bz2|xz|zst|zip|snappy)$",
    re.IGNORECASE,
)
_NOTES = re.compile(r"readme|licen[cs]e", re.IGNORECASE)
# These formats keep removed and replaced rows in files that only their logs tell apart.
_LOGS = {
    "_delta_log": ("a Delta", "pl.scan_delta(path)", "delta_scan"),
    "metadata/*.metadata.json": ("an Iceberg", "pl.scan_iceberg(path)", "iceberg_scan"),
}


def find_files(place: str) -> dict[str, Keys]:
    """Each file that a path, a folder or a pattern names, in order, with its keys."""
    if os.path.isdir(place):
        root, found = place, _in_folder(place)
        fault = f"the folder {place!r} has no .parquet or .csv files. Name others by a pattern."
    elif _PATTERN.search(place) and not os.path.exists(place):
        root = os.path.dirname(_PATTERN.split(place)[0])
        found = list(filter(os.path.isfile, glob.glob(place, recursive=True)))
        fault = f"no file matches {place!r}."
    else:
        return {place: {}}
    if not found:
        raise DataError(fault)
    _refuse_logged_tables(found)
    # So that part 2 comes before part 10.
    found.sort(key=lambda path: (re.sub(r"\d+", lambda number: number[0].zfill(20), path), path))
    return {path: _keys_of(PurePath(os.path.relpath(path, root or "."))) for path in found}


def _in_folder(folder: str) -> list[str]:
    # With a schema given, no file is opened, so the format does not matter.
    schema, root = require("pyarrow", "files").schema([]), os.path.abspath(folder)
    dataset = _datasets().dataset(root, schema, format="parquet", ignore_prefixes=["."])
    found, others = [], []
    for relative in (PurePath(os.path.relpath(path, root)) for path in dataset.files):
        path = os.path.join(folder, relative)
        # Writers mark their own records and unfinished work by a leading underscore.
        if any(part.startswith("_") and "=" not in part for part in relative.parts):
            continue
        if is_parquet(path) or _CSV.search(path):
            found.append(path)
        elif not _NOTES.match(relative.name) and os.path.getsize(path):
            if not relative.suffix:
                found.append(path)
            elif _OTHER_DATA.search(path):
                others.append(str(relative))
    if found and others:
        warn(
            f"only the Parquet and CSV files in {folder!r} are read, and not {listing(others)}. "
            "To choose the files yourself, use a pattern such as 'folder/*.csv'.",
            DataWarning,
        )
    return found


def _refuse_logged_tables(paths: list[str]) -> None:
    for folder in {folder for path in paths for folder in Path(path).absolute().parents}:
        for log, (kind, polars, duckdb) in _LOGS.items():
            if glob.glob(log, root_dir=folder):
                raise DataError(
                    f"{str(folder)!r} is {kind} table, whose files may hold rows that were "
                    f"deleted. Pass Polars' {polars} as the data, or a DuckDB relation of "
                    f"{duckdb}(path). For the command, write one of those to Parquet first."
                )


def _keys_of(relative: PurePath) -> Keys:
    names = [part.partition("=")[0] for part in relative.parts[:-1] if "=" in part]
    if not names:
        return {}
    # As text, since pyarrow would take 02134 for a number. DuckDB writes NULL for a missing key.
    schema = require("pyarrow", "files").schema([(unquote(name), "string") for name in names])
    expression = _datasets().HivePartitioning(schema).parse(relative.as_posix())
    keys = _datasets().get_partition_keys(expression)
    return {name: None if keys.get(name) == "NULL" else keys.get(name) for name in schema.names}


def _datasets() -> Any:
    """It loads pandas, which a single file need not wait for."""
    return require("pyarrow.dataset", "files")
