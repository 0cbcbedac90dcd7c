"""What multiplying the odds does: to probabilities, and to a model's intercept."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data.column import index_of
from ..results.result import FitResult
from ..results.training import training_of
from ..util.checks import check_number, check_share
from ..util.errors import DataError, UnsupportedError
from .inputs import check_aligned, check_probabilities, read_numbers

if TYPE_CHECKING:
    import pandas as pd


def shift_odds(p: Any, odds_ratio: Any) -> Any:
    """The probability whose odds are `odds_ratio` times those of `p`.

    Either may be one number or many. Numbers give a number, and a pandas Series keeps its index.
    """
    given = {"p": p, "odds_ratio": odds_ratio}
    if vectors := {name: values for name, values in given.items() if np.ndim(values) == 1}:
        check_aligned(**vectors)
    base, ratio = (
        read_numbers(values if name in vectors else np.ravel(values), name, missing=True).reshape(
            np.shape(values)
        )
        for name, values in given.items()
    )
    check_probabilities(base, "p")
    if ((ratio <= 0) | (ratio == np.inf)).any():
        raise DataError("odds_ratio must be finite and above 0. For a coefficient, pass its exp.")
    raised = base * ratio
    shifted = raised / (raised + (1 - base))
    for values in vectors.values():
        if (index := index_of(values)) is not None and shifted.ndim == 1:
            return type(values)(shifted, index=index)
    return shifted if shifted.ndim else float(shifted)


def shift_odds_table(odds_ratio: float, p: Any = None) -> "pd.DataFrame":
    """What one odds ratio does to each base probability: by default 0.1, 0.2, ... 0.9."""
    import pandas as pd

    _check_ratio("odds_ratio", odds_ratio)
    before = np.arange(1, 10) / 10 if p is None else read_numbers(np.ravel(p), "p")
    after = shift_odds(before, odds_ratio)
    columns = {
        "odds_ratio": odds_ratio,
        "before": before,
        "after": after,
        "difference": after - before,
        "risk_ratio": odds_ratio / (before * odds_ratio + (1 - before)),
    }
    return pd.DataFrame(columns)


def correct_intercept(
    model: "FitResult",
    prevalence: float | None = None,
    *,
    training_prevalence: float | None = None,
    oversampling: float | None = None,
) -> "FitResult":
    """The model for the population, from one fitted to down-sampled or class-weighted rows.

    Give the event's `prevalence` in the population; a loaded model also needs its weighted
    share of the training rows. Or give `oversampling`, the times that an event was favoured: 10
    if one non-event in ten was kept, or if events weighed ten times as much.

    The shift is taken as known, as an offset is, so the standard errors and the fit's statistics
    stay. That is exact for `oversampling`. With a `prevalence` that is known exactly, it overstates
    the intercept's error, and so a prediction's. The new model no longer fits the training rows:
    call `robust`, `drop1` and the like before this.
    """
    if model.link != "logit" or not model.columns.intercept:
        raise UnsupportedError(
            "sampling by class moves only the intercept in a logit model that has one. For this "
            "model, refit with sampling weights that undo the sampling."
        )
    if (prevalence is None) == (oversampling is None) or (
        prevalence is None and training_prevalence is not None
    ):
        raise DataError("Give either prevalence (with training_prevalence) or oversampling.")
    if prevalence is not None:
        check_share("prevalence", prevalence)
        trained = _trained_on(model) if training_prevalence is None else training_prevalence
        check_share("training_prevalence", trained)
        oversampling = trained / (1 - trained) * (1 - prevalence) / prevalence
    coefficients = model.estimates.coefficients.copy()
    shift = -math.log(_check_ratio("oversampling", oversampling))
    coefficients[0] += shift
    settings = model.settings._replace(intercept_shift=model.settings.intercept_shift + shift)
    estimates = model.estimates._replace(coefficients=coefficients)
    return replace(model, settings=settings, estimates=estimates, training=None)


def _trained_on(model: "FitResult") -> float:
    if model.training is None or model.training.prepared is None:
        raise DataError(
            "this model does not hold its training rows. Pass training_prevalence=, the event's "
            "weighted share of them."
        )
    prepared = training_of(model).in_memory("the prevalence")
    return float(np.average(prepared.y, weights=prepared.weights))


def _check_ratio(name: str, value: Any) -> float:
    check_number(name, value, "above 0", lambda ratio: ratio > 0)
    return float(value)
