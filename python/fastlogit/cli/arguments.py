"""The arguments that several subcommands take."""

import os
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Iterable
from dataclasses import fields
from typing import Any

from ..data import files
from ..scoring.groups import EFFECTS
from ..scoring.scorer import UNSEEN
from ..util.errors import DataError

CSV_OPTIONS = tuple(field.name for field in fields(files.Csv) if field.name != "path")


def given(args: Namespace, names: Iterable[str]) -> dict[str, Any]:
    """The options that were typed. The rest keep the library's defaults."""
    return {name: getattr(args, name) for name in names if hasattr(args, name)}


def add_model(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file from 'fit -o' or model.save")


def add_unseen(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--unseen",
        choices=UNSEEN,
        default=SUPPRESS,
        help="a level or cell new to the model is an error (default), missing, the reference or 0",
    )


def add_effects(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--effects",
        choices=EFFECTS,
        default="fitted",
        help="a mixed model's random effects are each group's own (default), 0, or averaged over",
    )


def add_data(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file",
        metavar="FILE",
        help="a .csv, .csv.gz or .parquet file, or a folder or pattern of them; - is CSV on "
        "standard input",
    )
    add = parser.add_argument_group("reading CSV", argument_default=SUPPRESS).add_argument
    add(
        "--sep",
        metavar="CHAR",
        type=lambda text: "\t" if text in ("\\t", "tab") else text,
        help="the character between cells (default: a comma, semicolon, tab or bar), or "
        "whitespace for aligned columns",
    )
    add("--decimal", metavar="CHAR", help="the decimal mark, . (default) or ,")
    add("--encoding", metavar="NAME", help="such as cp1252 or utf-16 (default: utf-8)")
    add("--no-header", dest="header", action="store_false", help="name the columns V1, V2, ...")
    add("--skip", metavar="N", type=int, help="pass over the first N lines")
    add(
        "--na",
        metavar="TEXT",
        action="append",
        help="a cell that is missing, in place of NA, NULL and their like; can be repeated",
    )
    add("--quote", metavar="CHAR", help="the character round a quoted cell, \" (default) or '")
    add("--rows", metavar="N", type=int, help="read only the first N rows, as above totals")
    add(
        "--numbers",
        metavar="COLUMN",
        action="append",
        help="read as numbers despite %%, $, thousands' marks or leading zeros; can be repeated",
    )
    add(
        "--text",
        metavar="COLUMN",
        action="append",
        help="read as text, as for long IDs; can be repeated",
    )


def check_output(args: Namespace, *inputs: str | None) -> None:
    """Refuse to replace one of these files by something else."""
    if args.output not in (None, "-") and os.path.isfile(args.output):
        for path in filter(os.path.isfile, filter(None, inputs)):
            if os.path.samefile(path, args.output):
                raise DataError(f"-o would replace the input {path!r}. Name another file.")


def data_of(args: Namespace) -> str | files.Csv:
    """The FILE argument, as `data`."""
    options = given(args, CSV_OPTIONS)
    if options and files.is_parquet(args.file):
        raise DataError(f"{args.file!r} is Parquet, which takes no {next(iter(options))} option.")
    return files.csv(args.file, **options) if options else str(args.file)
