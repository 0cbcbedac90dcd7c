"""Write a model as a SQL expression or an ONNX graph.

Either computes the probability from the raw columns. A row with a missing
value, an unseen level or a transform out of its domain gives NULL or NaN.
"""

import sys
from argparse import SUPPRESS, ArgumentParser, Namespace

from ..api.load import load
from ..util.errors import DataError
from .arguments import add_model, check_output, given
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
        "--type",
        choices=("response", "link"),
        default="response",
        help="compute the probability (default) or the linear predictor",
    )
    add("-o", "--output", metavar="OUT", default="-", help="a file (default: standard output)")


def run(args: Namespace) -> None:
    check_output(args, args.model)
    model, dialect = load(args.model), given(args, ("dialect",))
    if args.to == "sql":
        content = (model.to_sql(**dialect, type=args.type) + "\n").encode()
    elif dialect:
        raise DataError("--dialect goes with --to sql.")
    elif args.output == "-" and sys.stdout.isatty():
        raise DataError("ONNX is binary. Name a file for it with -o.")
    else:
        from ..export.onnx import serialized

        content = serialized(model, args.type)
    with opened(args.output) as file:
        file.write(content)
