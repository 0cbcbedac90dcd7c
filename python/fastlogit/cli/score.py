"""Add the model's probability to each row of a file.

The input's columns are written as they were, and then the probability, which is
empty for a row with a missing value. Rows are scored in batches, so a file of
any length takes little memory.
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from .. import files
from ..columns import as_table
from ..errors import DataError, require
from ..progress import progress
from ..storage import load
from .arguments import add_data, add_model, add_unseen, data_of, given
from .output import opened

if TYPE_CHECKING:
    from ..model import Model
    from ..sources.folders import Files

EXAMPLES = (
    "fastlogit score model.json applicants.csv -o scored.csv",
    "cat applicants.csv | fastlogit score model.json - --unseen nan | head",
)


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add_data(parser)
    parser.add_argument(
        "-o",
        "--output",
        metavar="OUT",
        default="-",
        help="a .csv, .csv.gz, .json or .parquet file (default: CSV on standard output)",
    )
    parser.add_argument(
        "--column",
        metavar="NAME",
        default="probability",
        help="the new column's name (default: probability)",
    )
    add_unseen(parser)
    parser.add_argument("--json", action="store_true", help="write an array of JSON objects")


def run(args: Namespace) -> None:
    if args.json and files.is_parquet(args.output):
        raise DataError(f"--json cannot be written to the Parquet file {args.output!r}.")
    from ..sources.folders import open_files

    model, source = load(args.model), open_files([data_of(args)])
    if args.column in source.names:
        raise DataError(
            f"{source.readers[0].label} already has a column {args.column!r}. "
            "Name the new one with --column."
        )
    from . import writers

    with progress("Scoring") as advance, opened(args.output) as file:
        batches = scored(model, source, args, advance)
        if files.is_parquet(args.output):
            writers.write_parquet(batches, file)
        elif args.json or args.output.lower().endswith((".json", ".json.gz")):
            writers.write_json(batches, file)
        else:
            sep = source.readers[0].sep
            writers.write_csv(batches, file, sep, **given(args, ("decimal", "header")))


def scored(
    model: Model, source: Files, args: Namespace, advance: Callable[[int], object]
) -> Iterator[Any]:
    pa = require("pyarrow", "files")
    first_row = 0
    for original, inputs in source.originals(dict(model.plan.inputs)):
        table = as_table(inputs)
        table.first_row = first_row
        probability = model.predict(table, **given(args, ("unseen",)))
        yield original.append_column(args.column, pa.array(probability, from_pandas=True))
        first_row += table.n_rows
        advance(table.n_rows)
