"""Add the model's probability to each row of a file.

The input's columns are written as they were, and then the probability, which is
empty for a row with a missing value. Rows are scored in batches, so a file of
any length takes little memory.
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from ..api.load import load
from ..data import files
from ..data.table import as_table
from ..util.errors import DataError
from ..util.progress import progress
from .arguments import add_data, add_model, add_unseen, check_output, data_of, given
from .output import opened

if TYPE_CHECKING:
    from ..model import Model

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
    check_output(args, args.model)
    if files.is_spreadsheet(args.output):
        raise DataError(f"{args.output!r} names a spreadsheet. Write a .csv file, and open that.")
    if args.json and files.is_parquet(args.output):
        raise DataError(f"--json cannot be written to the Parquet file {args.output!r}.")
    from ..data.files.delimited import CsvReader
    from ..data.sources.folders import open_files
    from . import writers

    model, source = load(args.model), open_files([data_of(args)])
    reader, kinds, name = source.readers[0], dict(model.plan.inputs), args.output.lower()
    if args.column in source.names:
        raise DataError(
            f"{reader.label} already has a column {args.column!r}. Name the new one with --column."
        )
    with progress("Scoring") as advance, opened(args.output) as file:
        with_scores = partial(scored, model, args, advance)
        if files.is_parquet(name):
            writers.write_parquet(with_scores(source.originals(kinds)), file)
            return
        options = given(args, ("decimal", "header"))
        if args.json or name.endswith((".json", ".json.gz")):
            content = writers.json_pieces(with_scores(source.originals(kinds)))
        elif isinstance(reader, CsvReader) and source.is_one_file:
            # These rows need not be taken apart and put together again.
            tables, joint = (
                with_scores(reader.lines(kinds)),
                reader.sep + " " * reader.header.spaced,
            )
            content = writers.csv_pieces(tables, reader.sep, joint, **options)
        else:
            tables = with_scores(source.originals(kinds))
            content = writers.csv_pieces(tables, reader.sep, None, **options)
        writers.write_pieces(content, file, gzipped=name.endswith(".gz"))


def scored(
    model: Model,
    args: Namespace,
    advance: Callable[[int], object],
    parts: Iterator[tuple[Any, Any]],
) -> Iterator[Any]:
    from . import writers

    first_row = 0
    for original, inputs in parts:
        table = as_table(inputs)
        table.first_row = first_row
        probability = model.predict(table, **given(args, ("unseen",)))
        yield original.append_column(args.column, writers.floats(probability))
        first_row += table.n_rows
        advance(table.n_rows)
