"""Fit a model to a file, and print its summary."""

from __future__ import annotations

import csv
import inspect
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..api.families import FITTING_FUNCTIONS, family_for
from ..data.sources import open_source
from ..util.errors import DataError
from ..util.typing import LINKS
from .arguments import add_data, check_output, data_of, given
from .output import print_json

if TYPE_CHECKING:
    from ..model import Model


class TypedClass(str):
    """A class from the command line. It equals its text, and also any number that this spells."""

    __hash__ = str.__hash__

    def __eq__(self, value: object) -> bool:
        return (str(self) if isinstance(value, str) else number_in(self)) == value


def classes_in(text: str) -> list[str | float]:
    """The classes in ``low,medium,"high, or more"``, as text and as any numbers they spell."""
    typed = next(csv.reader([text], skipinitialspace=True), [])
    return [*typed, *dict.fromkeys(own for own in map(number_in, typed) if own is not None)]


def number_in(text: str) -> float | None:
    """The number or the logical value that text spells, if any."""
    try:
        return float({"true": "1", "false": "0"}.get(text.lower(), text))
    except ValueError:
        return None


def bound_in(text: str) -> tuple[str, tuple[float | None, ...]]:
    """A name with its least and greatest value, either of which may be left out."""
    name, _, limits = text.rpartition("=")
    ends = limits.split(":")
    if not name or len(ends) != 2 or None in map(number_in, filter(None, ends)):
        raise ArgumentTypeError(f"{text!r} is not like income=0:1, income=0: or income=:0")
    return name, tuple(map(number_in, ends))


_STANDARDIZE = {"all": True, "numeric": "numeric", "none": False}
EXAMPLES = (
    "fastlogit fit loans.csv 'default ~ balance + student' -o model.json",
    "fastlogit fit loans.parquet 'default ~ .' --firth --json",
    "fastlogit fit 'clicks/*.parquet' 'click ~ site + hour' --memory 4GB",
    "fastlogit fit survey.csv 'rating ~ age' --family ordinal --order low,medium,high",
    "fastlogit fit visits.csv 'cured ~ dose + (1 | clinic)'",
)
OPTIONS: dict[str, dict[str, Any]] = {
    "weights": {"metavar": "COLUMN", "help": "frequencies, sampling weights or numbers of trials"},
    "weight_type": {"choices": ("frequency", "sampling"), "help": "say what the weights are"},
    "offset": {"metavar": "COLUMN", "help": "a column to add to the linear predictor"},
    "event": {
        "metavar": "VALUE",
        "type": TypedClass,
        "help": "the value to model (default: 1, TRUE or the second)",
    },
    "reference": {"metavar": "CLASS", "type": TypedClass, "help": "a multinomial model's baseline"},
    "order": {"metavar": "A,B,C", "type": classes_in, "help": "ordinal classes, from the lowest"},
    "nodes": {"metavar": "N", "type": int, "help": "a mixed model's nodes of quadrature"},
    "link": {"choices": LINKS, "help": "default: logit"},
    "firth": {"action": "store_true", "help": "reduce bias, and cope with separation"},
    "penalty": {"metavar": "LAMBDA", "type": float, "help": "glmnet's lambda (default: 0)"},
    "l1_ratio": {"metavar": "SHARE", "type": float, "help": "the lasso's share (default: 0)"},
    "standardize": {
        "choices": _STANDARDIZE,
        "help": "the columns to scale under a penalty: all (default), numbers only, or none",
    },
    "bounds": {
        "metavar": "TERM=LOW:HIGH",
        "type": bound_in,
        "action": "append",
        "help": "hold a coefficient or a term within bounds, such as income=:0; can be repeated",
    },
    "missing": {
        "choices": ("drop", "raise", "keep"),
        "help": "for incomplete rows (default: drop)",
    },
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
    *("formula", "link", "nobs", "deviance", "null_deviance", "df_residual", "df_null"),
    *("log_likelihood", "aic", "bic", "iterations"),
)


def add_arguments(parser: ArgumentParser) -> None:
    add_data(parser)
    parser.add_argument("formula", metavar="FORMULA", help="in R's notation, such as 'y ~ x + z'")
    parser.add_argument("-o", "--output", metavar="MODEL", help="save the model in this JSON file")
    parser.add_argument("--json", action="store_true", help="print the results as JSON")
    parser.add_argument(
        "--family",
        choices=list(FITTING_FUNCTIONS),
        help="default: binomial, or what the formula's (1 | group) or strata(set) calls for",
    )
    group = parser.add_argument_group("fitting", argument_default=SUPPRESS)
    for name, settings in OPTIONS.items():
        group.add_argument("--" + name.replace("_", "-"), **settings)


def run(args: Namespace) -> None:
    if args.output == "-":
        raise DataError("the summary takes standard output. Name a file for the model with -o.")
    check_output(args, args.file)
    source, options = open_source(data_of(args)), given(args, OPTIONS)
    family = family_for(args.formula, source.names, args.family)
    fit = FITTING_FUNCTIONS[family]
    for name in options.keys() - inspect.signature(fit).parameters.keys():
        raise DataError(f"a {family} model takes no --{name.replace('_', '-')}.")
    if "standardize" in options:
        options["standardize"] = _STANDARDIZE[options["standardize"]]
    if "bounds" in options:
        options["bounds"] = dict(options["bounds"])
    if family == "quasibinomial":
        options["family"] = family
    model = fit(args.formula, source, **options)
    if args.output:
        model.save(args.output)
    # Labelled results would import pandas, which takes longer than a small fit.
    model = replace(model, settings=model.settings._replace(labelled=False))
    if args.json:
        print_json(results(model))
    else:
        print(model.summary())


def results(model: Model) -> dict[str, Any]:
    """The fit's statistics and coefficients, for JSON."""
    columns = {"estimate": model.coef}
    if model.offers("standard_errors"):
        columns |= {"se": model.se, "z": model.z, "p_value": model.p_values}
    rows = zip(model.names, *(column.tolist() for column in columns.values()), strict=True)
    outcome = {"event": model.event} if model.offers("two_classes") else {"classes": model.classes}
    return {
        "family": model.family.name,
        **outcome,
        **{name: getattr(model, name) for name in STATISTICS},
        "missing": model.statistics.missing,
        "coefficients": [dict(zip(("term", *columns), row, strict=True)) for row in rows],
        **({"sd": dict(model.sd)} if model.is_mixed else {}),
    }
