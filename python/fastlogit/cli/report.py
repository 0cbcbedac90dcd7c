"""Write a model's report as one page of HTML.

It shows the fit, the effects, diagnostics and validation. Diagnostics need
FILE to be the training rows. Any other FILE serves as the test rows.
"""

from argparse import ArgumentParser, ArgumentTypeError, Namespace

from ..api.load import load
from ..data.table import Table, as_table
from ..report import check_report_path, html_of
from ..scoring.groups import expanded
from .arguments import add_data, add_model, check_output, data_of
from .output import opened

EXAMPLES = (
    "fastlogit report model.json train.csv -o report.html",
    "fastlogit report model.json train.csv --test test.csv --per income=10000 -o report.html",
)


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add_data(parser)
    add = parser.add_argument
    add("-o", "--output", metavar="OUT", default="-", help="a file (default: standard output)")
    add("--test", metavar="FILE", help="the rows to validate on, read with the same options")
    add(
        "--per",
        metavar="COLUMN=UNIT",
        type=unit,
        action="append",
        help="the unit of a column's odds ratio and effect; can be repeated",
    )
    add("--threshold", metavar="P", type=float, default=0.5, help="predict the event from here")
    add("--title", default="Logistic regression", help="the page's heading")


def unit(text: str) -> tuple[str, float]:
    column, _, size = text.rpartition("=")
    if not column:
        raise ArgumentTypeError(f"{text!r} is not like income=10000")
    return column, float(size)


def run(args: Namespace) -> None:
    check_output(args, args.model, args.file, args.test)
    if args.output != "-":
        check_report_path(args.output)
    model = load(args.model)

    def table_in(path: str) -> Table:
        columns = filter(None, [*model.response.columns, model.settings.weights_column])
        table = as_table(data_of(Namespace(**vars(args) | {"file": path})))
        table.expect(columns, expanded(model).plan)
        return table

    options = {"per": args.per and dict(args.per), "threshold": args.threshold, "title": args.title}
    page = html_of(model, table_in(args.file), test=args.test and table_in(args.test), **options)
    with opened(args.output) as file:
        file.write(page.encode())
