"""Fit a model to a file, and print its summary."""

from __future__ import annotations

from argparse import SUPPRESS, ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

from .. import files
from ..errors import DataError, FormulaError
from ..estimates import LINKS
from ..fit import glm
from ..formula.terms import lay_out
from .arguments import add_data, data_of, given
from .output import print_json

if TYPE_CHECKING:
    from ..files.reader import FileTable
    from ..model import Model

EXAMPLES = (
    "fastlogit fit loans.csv 'default ~ balance + student' -o model.json",
    "fastlogit fit loans.parquet 'default ~ .' --firth --json",
)
OPTIONS: dict[str, dict[str, Any]] = {
    "weights": {"metavar": "COLUMN", "help": "frequencies, sampling weights or numbers of trials"},
    "weight_type": {"choices": ("frequency", "sampling"), "help": "say what the weights are"},
    "offset": {"metavar": "COLUMN", "help": "a column to add to the linear predictor"},
    "event": {"metavar": "VALUE", "help": "the value to model (default: 1, TRUE or the second)"},
    "link": {"choices": LINKS, "help": "default: logit"},
    "firth": {"action": "store_true", "help": "reduce bias, and cope with separation"},
    "penalty": {"metavar": "LAMBDA", "type": float, "help": "glmnet's lambda (default: 0)"},
    "l1_ratio": {"metavar": "SHARE", "type": float, "help": "the lasso's share (default: 0)"},
    "missing": {"choices": ("drop", "raise"), "help": "for incomplete rows (default: drop)"},
    "solver": {"choices": ("irls", "gd"), "help": "default: irls"},
    "tol": {"type": float, "help": "the bound on the last change in deviance (default: 1e-8)"},
    "max_iter": {"metavar": "N", "type": int, "help": "the most steps to take"},
    "threads": {"metavar": "N", "type": int, "help": "the most threads to use"},
}
STATISTICS = (
    *("formula", "event", "link", "nobs", "deviance", "null_deviance", "df_residual", "df_null"),
    *("log_likelihood", "aic", "bic", "iterations"),
)


def add_arguments(parser: ArgumentParser) -> None:
    add_data(parser)
    parser.add_argument("formula", metavar="FORMULA", help="in R's notation, such as 'y ~ x + z'")
    parser.add_argument("-o", "--output", metavar="MODEL", help="save the model in this JSON file")
    parser.add_argument("--json", action="store_true", help="print the results as JSON")
    group = parser.add_argument_group("fitting", argument_default=SUPPRESS)
    for name, settings in OPTIONS.items():
        group.add_argument("--" + name.replace("_", "-"), **settings)


def run(args: Namespace) -> None:
    if args.output == "-":
        raise DataError("the summary takes standard output. Name a file for the model with -o.")
    table, options = files.open_table(data_of(args)), given(args, OPTIONS)
    named = options.get("weights"), options.get("offset")
    try:
        layout = lay_out(args.formula, tuple(table.names), named)
    except FormulaError as error:
        raise FormulaError(str(error).replace("\n", table.reader.advice() + "\n", 1)) from None
    table.expect([*layout.columns, *filter(None, named)])
    table.threads = options.get("threads")
    if "event" in options:
        options["event"] = typed(options["event"], table, layout.response.text)
    model = glm(args.formula, table, **options)
    if args.output:
        model.save(args.output)
    if args.json:
        print_json(results(model))
    else:
        print(model.summary())


def typed(event: str, table: FileTable, response: str) -> object:
    """The event as the response holds it."""
    if response in ("factor", "relevel") or (
        response in table.names and table.kind(response) == "text"
    ):
        return event
    try:
        return float({"true": "1", "false": "0"}.get(event.lower(), event))
    except ValueError:
        return event


def results(model: Model) -> dict[str, Any]:
    columns = {"estimate": model.coef}
    if model.estimates.covariance_root is not None:
        columns |= {"se": model.se, "z": model.z, "p_value": model.p_values}
    rows = zip(model.names, *(column.tolist() for column in columns.values()), strict=True)
    return {
        **{name: getattr(model, name) for name in STATISTICS},
        "missing": model.statistics.missing,
        "coefficients": [dict(zip(("term", *columns), row, strict=True)) for row in rows],
    }
