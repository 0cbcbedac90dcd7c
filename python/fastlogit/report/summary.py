"""A model in R's layout."""

from __future__ import annotations

import math
import textwrap
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..results.residuals import row_values
from ..results.training import training_of
from ..text import rformat
from ..util import normal
from ..util.checks import check_count
from ..util.errors import DataError, listing
from ..util.typing import Floats

if TYPE_CHECKING:
    from ..results.result import FitResult

_SIGNIFICANCE = "Signif. codes:  0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1"


@dataclass(frozen=True, repr=False)
class Summary:
    """R's summary of a model, as text, or as HTML in a notebook."""

    before: list[str]
    table: list[list[str]]
    """The coefficients' cells, under their headings."""
    after: list[str]

    def __repr__(self) -> str:
        sides = "<" + ">" * (len(self.table[0]) - 2) + "<"
        return "\n".join([*self.before, *rformat.aligned(self.table, sides), *self.after])

    def _repr_html_(self) -> str:
        from html import escape

        from ..text.markup import in_notebook

        def row(cells: list[str], tag: str) -> str:
            values = "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells[1:])
            return f'<tr><th style="text-align: left">{escape(cells[0])}</th>{values}</tr>'

        before, after = (escape("\n".join(lines).strip()) for lines in (self.before, self.after))
        head, body = row(self.table[0], "th"), "".join(row(c, "td") for c in self.table[1:])
        table = f"<table><thead>{head}</thead><tbody>{body}</tbody></table>"
        return in_notebook(f"<pre>{before}</pre>{table}<pre>{after}</pre>")


def summary(model: FitResult, digits: int = 4, scipen: int = 0) -> Summary:
    """The coefficients with their tests, and the fit, as R shows them.

    As in R, `digits` is the least number of significant digits, and a larger `scipen` favours
    plain decimals over powers of ten.
    """
    check_count("digits", digits)
    table = _coefficient_table(model, digits, scipen)
    aliased = len(model.estimates.aliased)
    heading = "Coefficients:" + f" ({aliased} not defined because of singularities)" * (aliased > 0)
    before = ["Call:", _call(model), "", *_residual_lines(model, digits, scipen), heading]

    deviances = rformat.numbers([model.null_deviance, model.deviance], max(5, digits + 1), scipen)
    labels, freedoms = ("Null deviance:", "Residual deviance:"), (model.df_null, model.df_residual)
    rows = [
        [label, deviance, " on", str(freedom), " degrees of freedom"]
        for label, deviance, freedom in zip(labels, deviances, freedoms, strict=True)
    ]
    solver = "gradient descent" if model.settings.solver == "gd" else "Fisher Scoring"
    solver = "solver" if model.settings.penalty else solver
    after = [
        *(["---", _SIGNIFICANCE] if any(row[-1] for row in table) else []),
        "",
        "(Dispersion parameter for binomial family taken to be 1)",
        "",
        *rformat.aligned(rows, ">>>><"),
        *_missing_lines(model),
        f"AIC: {rformat.number(model.aic, max(4, digits + 1), scipen)}",
        "",
        f"Number of {solver} iterations: {model.iterations}",
        "",
        *notes(model),
    ]
    return Summary(before, table, after)


def brief(model: FitResult) -> str:
    """The coefficients and deviances, as R prints a model."""
    null, residual, aic = (
        rformat.number(float(f"{value:.4g}"), 7)
        for value in (model.null_deviance, model.deviance, model.aic)
    )
    lines = [
        f"Call:  {_call(model)}",
        "",
        "Coefficients:" if model.names else "No coefficients",
        *rformat.named_vector(model.names, rformat.numbers(model.estimates.reported.tolist(), 4)),
        "",
        f"Degrees of Freedom: {model.df_null} Total (i.e. Null);  {model.df_residual} Residual",
        *_missing_lines(model),
        f"Null Deviance:\t    {null}",
        f"Residual Deviance: {residual} \tAIC: {aic}",
    ]
    return "\n".join(lines)


def notes(model: FitResult) -> list[str]:
    """What R's layout leaves unsaid, as lines of text."""
    settings, estimates, response = model.settings, model.estimates, model.response
    event = (
        f"a success in {response.name}"
        if response.grouped
        else f"{response.name} = {response.event!r}"
    )
    sentences = [f"The model gives the probability of {event}."]
    if settings.weight_type == "frequency":
        sentences.append("The weights are frequencies: a row counts as that many rows.")
    elif settings.weight_type == "sampling":
        sentences.append("The weights are sampling weights: deviances and AIC support no tests.")
    if settings.covariance != "model":
        sentences.append(f"Standard errors are sandwich errors ({settings.covariance}).")
    if settings.firth:
        sentences.append("The fit is Firth's, by penalised likelihood.")
    if settings.penalty:
        sentences.append(
            f"The fit has the penalty {settings.penalty:.4g}, with l1_ratio {settings.l1_ratio:g}, "
            "so it has no valid standard errors or tests."
        )
    if settings.intercept_shift:
        sentences.append(
            f"The intercept has been moved by {settings.intercept_shift:.4g} to correct for "
            "sampling. The deviances and AIC are those of the fit."
        )
    if estimates.aliased:
        names = listing([model.names[column] for column in estimates.aliased])
        sentences.append(f"Not defined, because earlier columns determine them: {names}.")
    if estimates.diverging:
        names = listing([model.names[column] for column, _ in estimates.diverging])
        sentences.append(f"No finite estimate, because some rows are perfectly predicted: {names}.")
    return [line for sentence in sentences for line in textwrap.wrap(sentence, rformat.LINE)]


def _call(model: FitResult) -> str:
    family = "binomial" if model.link == "logit" else f'binomial(link = "{model.link}")'
    column = model.settings.weights_column
    weights = "" if column is None else f", weights = {column}"
    if model.formula is None:
        return f"glm_fit(X, y, family = {family})"
    return f"glm(formula = {model.formula}, family = {family}{weights})"


def _missing_lines(model: FitResult) -> list[str]:
    count = model.statistics.missing
    return [f"  ({count} observation{'s' * (count > 1)} deleted due to missingness)"] * (count > 0)


def _residual_lines(model: FitResult, digits: int, scipen: int) -> list[str]:
    """Nothing unless the training rows are in memory, and unchanged."""
    if model.training is None or model.training.prepared is None:
        return []
    with suppress(DataError):
        values = row_values(model, training_of(model, check=False), "deviance")
        if model.df_residual > 5 or len(values) > 30:
            names, values = ["Min", "1Q", "Median", "3Q", "Max"], _quartiles(values)
        else:
            names = [str(row) for row in range(len(values))]
        largest = np.abs(values).max()
        decimals = max(0, round(digits + 1 - math.log10(largest))) if largest > 1e-7 else 0
        cells = rformat.numbers(values.round(decimals).tolist(), digits, scipen)
        return ["Deviance Residuals:", *rformat.named_vector(names, cells), ""]
    return []


def _quartiles(values: Floats) -> Floats:
    """R's quantiles, a rank at a time: NumPy does not vectorise the selection of several."""
    found, rest, passed = [values.min()], values, 0
    for quarter in (1, 2, 3):
        rank, share = divmod(quarter * (len(values) - 1), 4)
        rest.partition(rank - passed)
        rest, passed = rest[rank - passed :], rank
        found.append(rest[0] + (rest[1:].min() - rest[0]) * share / 4 if share else rest[0])
    return np.array([*found, rest.max()])


def _coefficient_table(model: FitResult, digits: int, scipen: int) -> list[list[str]]:
    estimates = model.estimates.reported
    if model.estimates.covariance_root is None:
        cells = rformat.numbers(estimates.tolist(), digits, scipen)
        return [
            ["", "Estimate", ""],
            *([*pair, ""] for pair in zip(model.names, cells, strict=True)),
        ]
    errors = model.standard_errors()
    both = np.concatenate([estimates, errors])
    smallest = np.abs(both[np.isfinite(both) & (both != 0)]).min(initial=np.inf)
    decimals = max(1, digits - 1 - math.floor(math.log10(smallest))) if smallest < np.inf else 1
    cells = rformat.numbers([round(value, decimals) for value in both.tolist()], digits, scipen)
    test_digits = max(1, min(5, digits - 1))
    z, tails = normal.tests(estimates, errors)
    p_values = tails.tolist()
    columns = (
        model.names,
        cells[: len(errors)],
        cells[len(errors) :],
        rformat.numbers(z.round(test_digits).tolist(), digits, scipen),
        rformat.p_values(p_values, test_digits, scipen),
        map(rformat.stars, p_values),
    )
    heading = ["", "Estimate", "Std. Error", "z value", "Pr(>|z|)", ""]
    return [heading, *map(list, zip(*columns, strict=True))]
