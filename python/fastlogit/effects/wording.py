"""The phrases about a model that its tables, plots and sentences share."""

from collections.abc import Iterable, Mapping

import numpy as np

from ..families.response import label_text
from ..results.result import FitResult
from ..text import numbers
from ..util.errors import listing
from ..util.typing import Floats, Label
from .grid import ReferenceGrid
from .predictors import Setting
from .rows import has_fixed_effects


def event_of(model: FitResult) -> str:
    """What the model gives the probability of."""
    response = model.response
    if not model.offers("two_classes"):
        return f"each class of {response.name}"
    return "a success" if response.grouped else f"{response.name} = {response.event}"


def odds_of(model: FitResult, outcome: str = "") -> str:
    """Whose odds the coefficients change. `outcome` is one class of a multinomial model."""
    name = model.response.name
    if model.family.equations:
        reference = label_text(model.classes[0])
        own = f"{name} = {outcome}" if outcome else f"each class of {name}"
        return f"{own} rather than {reference}"
    return event_of(model) if model.offers("two_classes") else f"a higher {name}"


def within(model: FitResult) -> str:
    """What else a coefficient holds fixed, in a model of sets or groups."""
    if model.family.name == "conditional":
        return ", within a matched set"
    names = " and ".join(group.name for group in model.groups)
    return f", within the same {names}" if names else ""


def groups_held(model: FitResult) -> str:
    """How a probability treats the random effects, as a clause; or nothing if there are none."""
    names = " and ".join(group.name for group in model.groups if group.is_random)
    return f", for a typical {names} (random effects of 0)" if names else ""


def where(settings: Iterable[Setting]) -> str:
    """Variables at their levels or values: ``sex = male, age = 40``."""
    return ", ".join(f"{own.name} = {own.label}" for own in settings)


def setting(values: Mapping[str, Label], most: int = 8) -> str:
    """Columns and their values: ``age = 40, sex = male``."""
    pairs = [f"{name} = {numbers.cell(value)}" for name, value in list(values.items())[:most]]
    return ", ".join(pairs) + (f" and {len(values) - most:,} more" if len(values) > most else "")


def errors_of(model: FitResult) -> str:
    """Where the standard errors come from, if not from the likelihood alone."""
    statistics, covariance = model.statistics, model.settings.covariance
    parts = [] if covariance == "model" else [covariance]
    if statistics.df_tests is not None and statistics.imputations is None:
        parts.append(f"t on {numbers.amount(round(statistics.df_tests, 1))} degrees of freedom")
    return "; ".join(parts)


def wald_intervals(model: FitResult, level: float) -> str:
    """The name of the model's Wald intervals."""
    errors = errors_of(model)
    return f"{numbers.percent(level)} Wald intervals" + (f" (errors: {errors})" if errors else "")


def weights_note(model: FitResult) -> list[str]:
    """A sentence on the kind of weights, if the model has any."""
    kind = model.settings.weight_type
    if kind == "frequency":
        return ["The weights are frequencies: a row counts as that many rows."]
    if kind == "sampling":
        return ["The weights are sampling weights."]
    return []


def basis_of_averages(model: FitResult) -> list[str]:
    """Notes on the weights and the fixed effects behind an average."""
    notes = weights_note(model)
    if has_fixed_effects(model):
        notes.append("The average is over the rows that the fit kept, with their fixed effects.")
    return notes


def bins_without_errors(model: FitResult, names: Iterable[str]) -> list[str]:
    """A note on these variables, whose bins are coded by weights of evidence, if there are any."""
    if not (unique := list(dict.fromkeys(names))) or not model.offers("standard_errors"):
        return []
    return [
        f"Single bins of {listing(unique)} have no intervals or tests, since one coefficient "
        "multiplies all their weights of evidence. Write factor(bins(x)) to get them."
    ]


def over(grid: ReferenceGrid, level: float) -> str:
    """The end of a heading: where the effects were taken, and what their intervals are."""
    text = f" at {setting(grid.fixed)}" if grid.fixed else ""
    text += groups_held(grid.model)
    if len(grid.weights) > 1:
        text += f", averaged over {np.count_nonzero(grid.weights):,} rows"
    if grid.model.offers("standard_errors"):
        text += f", with {wald_intervals(grid.model, level)}"
    return text


def undetermined(model: FitResult, errors: Floats) -> list[str]:
    """A note on a table's missing figures, if the coefficients are their cause."""
    if model.estimates.inestimable and np.isnan(errors).any():
        return ["NA marks what aliased, diverging or bounded coefficients leave undetermined."]
    return []
