"""Measure how well a model predicts the response in a file."""

from argparse import SUPPRESS, ArgumentParser, Namespace

from ..api.load import load
from .arguments import add_data, add_model, add_unseen, data_of, given
from .output import print_json

EXAMPLES = (
    "fastlogit evaluate model.json test.csv --threshold 0.2",
    "fastlogit evaluate model.json test.parquet --json",
)


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add_data(parser)
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    add_unseen(parser)
    add = parser.add_argument_group("measuring", argument_default=SUPPRESS).add_argument
    add("--threshold", metavar="P", type=float, help="predict the event from here (default: 0.5)")
    add("--response", dest="y", metavar="COLUMN", help="default: the formula's response")
    add("--weights", metavar="COLUMN", help="default: the fit's column, if the file has it")
    add("--weight-type", choices=("frequency", "sampling"), help="say what the weights are")


def run(args: Namespace) -> None:
    model = load(args.model)
    options = given(args, ("y", "threshold", "weights", "weight_type", "unseen"))
    evaluation = model.evaluate(data_of(args), **options)
    if args.json:
        print_json(evaluation.to_dict())
    else:
        print(evaluation)
