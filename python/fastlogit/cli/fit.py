"""Fit a model to a file, and print its summary."""

from __future__ import annotations

from argparse import SUPPRESS, ArgumentParser, Namespace
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..api.glm import glm
from ..util.errors import DataError
from ..util.typing import LINKS
from .arguments import add_data, check_output, data_of, given
from .output import print_json

if TYPE_CHECKING:
    from ..model import Model


class Event(str):
    """A value as it was typed. The response's kind is not yet known, so it equals any it spells."""

    __hash__ = str.__hash__

    def __eq__(self, value: object) -> bool:
        if isinstance(value, str):
            return str(self) == value
        try:
            return float({"true": "1", "false": "0"}.get(self.lower(), self)) == value
        except ValueError:
            return False


EXAMPLES = (
    "fastlogit fit loans.csv 'default ~ balance + student' -o model.json",
    "fastlogit fit loans.parquet 'default ~ .' --firth --json",
    "fastlogit fit 'clicks/*.parquet' 'click ~ site + hour' --memory 4GB",
)
OPTIONS: dict[str, dict[str, Any]] = {
    "weights": {"metavar": "COLUMN", "help": "frequencies, sampling weights or numbers of trials"},
    "weight_type": {"choices": ("frequency", "sampling"), "help": "say what the weights are"},
    "offset": {"metavar": "COLUMN", "help": "a column to add to the linear predictor"},
    "event": {
        "metavar": "VALUE",
        "type": Event,
        "help": "the value to model (default: 1, TRUE or the second)",
    },
    "link": {"choices": LINKS, "help": "default: logit"},
    "firth": {"action": "store_true", "help": "reduce bias, and cope with separation"},
    "penalty": {"metavar": "LAMBDA", "type": float, "help": "glmnet's lambda (default: 0)"},
    "l1_ratio": {"metavar": "SHARE", "type": float, "help": "the lasso's share (default: 0)"},
    "missing": {"choices": ("drop", "raise"), "help": "for incomplete rows (default: drop)"},
    "solver": {"choices": ("irls", "gd"), "help": "default: irls"},
    "tol": {"type": float, "help": "the bound on the last change in deviance (default: 1e-8)"},
    "max_iter": {"metavar": "N", "type": int, "help": "the most steps to take"},
    "threads": {"metavar": "N", "type": int, "help": "the most threads to use"},
    "memory": {
        "metavar": "SIZE",
        "type": lambda text: int(text) if text.isdecimal() else text,
        "help": "read in batches beyond this much data (default: 1GB)",
    },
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
    check_output(args, args.file)
    model = glm(args.formula, data_of(args), **given(args, OPTIONS))
    if args.output:
        model.save(args.output)
    if args.json:
        print_json(results(model))
    else:
        print(model.summary())


def results(model: Model) -> dict[str, Any]:
    # Labelled results would import pandas, which takes longer than a small fit.
    model = replace(model, settings=model.settings._replace(labelled=False))
    columns = {"estimate": model.coef}
    if model.estimates.covariance_root is not None:
        columns |= {"se": model.se, "z": model.z, "p_value": model.p_values}
    rows = zip(model.names, *(column.tolist() for column in columns.values()), strict=True)
    return {
        **{name: getattr(model, name) for name in STATISTICS},
        "missing": model.statistics.missing,
        "coefficients": [dict(zip(("term", *columns), row, strict=True)) for row in rows],
    }
