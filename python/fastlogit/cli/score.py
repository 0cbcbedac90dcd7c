"""Add the model's probability to each row of a file.

The input's columns are written as they were, and then the probability, which is
empty for a row with a missing value. A model of several classes adds a column
for each. Rows are scored in batches, so a file of any length takes little memory.
"""

from __future__ import annotations

import gzip
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from ..api.load import load
from ..data import files
from ..data.known import inputs_of
from ..data.table import as_table
from ..families.response import label_text
from ..scoring.groups import expanded
from ..scoring.predict import column_labels
from ..util.errors import DataError
from ..util.progress import progress
from .arguments import add_data, add_effects, add_model, add_unseen, check_output, data_of, given
from .output import opened

if TYPE_CHECKING:
    from ..data.sources.files import Files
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
        help="the new column's name (default: probability, or link)",
    )
    parser.add_argument(
        "--type",
        choices=("response", "link"),
        help="write the probability (default) or the linear predictor",
    )
    add_unseen(parser)
    add_effects(parser)
    parser.add_argument("--json", action="store_true", help="write an array of JSON objects")


def run(args: Namespace) -> None:
    check_output(args, args.model)
    if files.is_spreadsheet(args.output):
        raise DataError(f"{args.output!r} names a spreadsheet. Write a .csv file, and open that.")
    if args.json and files.has_parquet_name(args.output):
        raise DataError(f"--json cannot be written to the Parquet file {args.output!r}.")
    from ..data.sources.files import open_files
    from . import writers

    model, source = load(args.model), open_files([data_of(args)])
    if not model.offers("probabilities"):
        # A row's share of its set depends on rows that may be in another batch.
        if args.type == "response":
            raise DataError("a conditional model scores a row alone only by --type link.")
        args.type = "link"
    if taken := [name for name in new_names(model, args) if name in source.names]:
        raise DataError(
            f"{source.label} already has a column {taken[0]!r}. Name the new one with --column."
        )
    kinds, levels = inputs_of(expanded(model, args.effects).plan)
    batches = scored(model, args, source.select(kinds, kinds, levels))
    name = args.output.lower()
    with opened(args.output) as file:
        if files.has_parquet_name(name):
            writers.write_parquet(batches, file)
            return
        if args.json or name.endswith((".json", ".json.gz")):
            pieces = writers.json_pieces(batches)
        else:
            pieces = writers.csv_pieces(batches, source.sep, **given(args, ("decimal", "header")))
        # The quickest level of gzip is several times as fast as the default, and nearly as small.
        with gzip.open(file, "wb", 1) if name.endswith(".gz") else nullcontext(file) as stream:
            stream.writelines(pieces)


def new_names(model: Model, args: Namespace) -> list[str]:
    """The columns to add: one, or one for each of several classes."""
    is_link = args.type == "link"
    column = args.column or ("link" if is_link else "probability")
    return [f"{column}_{label_text(own)}" for own in column_labels(model, is_link)] or [column]


def scored(model: Model, args: Namespace, source: Files) -> Iterator[Any]:
    """Each batch of the source, with its scores."""
    from . import writers

    first_row, names = 0, new_names(model, args)
    options: dict[str, Any] = given(args, ("unseen", "effects"))
    options["type"] = args.type or "response"
    with progress("Scoring") as advance:
        for batch, inputs in source.originals():
            table = as_table(inputs)
            table.first_row = first_row
            scores = np.asarray(model.predict(cast(Any, table), **options))
            for name, values in zip(names, scores.reshape(-1, len(names)).T, strict=True):
                batch = batch.append_column(name, writers.floats(values))
            yield batch
            first_row += table.n_rows
            advance(table.n_rows)
