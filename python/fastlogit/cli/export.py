"""Write a model as a SQL expression or an ONNX graph.

Either computes the probability from the raw columns. A row with a missing
value, an unseen level or a transform out of its domain gives NULL or NaN.
"""

import sys
from argparse import SUPPRESS, ArgumentParser, Namespace

from ..api.load import load
from ..scoring.groups import expanded
from ..scoring.scorer import UNSEEN
from ..util.errors import DataError
from .arguments import add_effects, add_model, check_output, given
from .output import opened

EXAMPLES = (
    "fastlogit export model.json --to sql --dialect postgresql",
    "fastlogit export model.json --to onnx -o model.onnx",
)


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add = parser.add_argument
    add("--to", choices=("sql", "onnx"), required=True, help="what to write")
    add(
        "--dialect",
        metavar="NAME",
        default=SUPPRESS,
        help="the SQL engine: duckdb (default), sqlite or postgresql",
    )
    add(
        "--table",
        metavar="NAME",
        default=SUPPRESS,
        help="write a whole SQL query that scores this table, with lookup tables for long factors",
    )
    add(
        "--type",
        choices=("response", "link"),
        default="response",
        help="compute the probability (default) or the linear predictor",
    )
    add(
        "--unseen",
        choices=[choice for choice in UNSEEN if choice != "raise"],
        default="nan",
        help="a new level gives a missing value (default), or is scored as the reference or as 0",
    )
    add_effects(parser)
    add("-o", "--output", metavar="OUT", default="-", help="a file (default: standard output)")


def run(args: Namespace) -> None:
    check_output(args, args.model)
    model, for_sql = load(args.model), given(args, ("dialect", "table"))
    if args.to == "sql":
        content = (
            model.to_sql(**for_sql, type=args.type, unseen=args.unseen, effects=args.effects) + "\n"
        ).encode()
    elif for_sql:
        raise DataError(f"--{next(iter(for_sql))} goes with --to sql.")
    elif args.output == "-" and sys.stdout.isatty():
        raise DataError("ONNX is binary. Name a file for it with -o.")
    else:
        from ..export.onnx import serialized

        content = serialized(expanded(model, args.effects), args.type, args.unseen)
    with opened(args.output) as file:
        file.write(content)
