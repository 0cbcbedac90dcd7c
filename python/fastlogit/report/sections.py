"""What a model's report says. Each section yields pieces of HTML."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .. import plots
from ..effects.odds import default_method
from ..effects.population import population_of
from ..effects.predictors import columns_of_model
from ..results.residuals import linear_predictor
from ..results.result import FitResult
from ..util.errors import ConvergenceError, DataError, UnsupportedError
from ..validation.evaluation import Evaluation
from ..validation.outcomes import Outcomes, Part, Predictions
from . import page

_THIRD, _HALF = (3.35, 2.9), (5.05, 3.4)
_MOST_CURVES, _MOST_RATIOS, _MOST_LEVELS, _INFLUENTIAL = 12, 40, 30, 5
_NO_ROWS = "This needs the training rows, which the model does not hold. Pass them as data."


def has_rows(model: FitResult) -> bool:
    return model.training is not None and model.training.prepared is not None


def _if_possible(make: Callable[[], str]) -> str:
    """A piece, or why this model cannot have it."""
    try:
        return make()
    except (ConvergenceError, DataError, UnsupportedError) as error:
        return page.note(f"Not shown: {error}")


def fit(model: FitResult) -> Iterator[str]:
    yield page.printed(model.summary())
    if model.estimates.covariance_root is None or not model.plan.terms:
        return
    test = "lr" if default_method(model, None) == "profile" else "wald"
    yield page.heading("Tests of the terms")
    if test == "lr":
        yield _if_possible(lambda: page.note(f"Against no terms at all. {model.lr_test()}."))
    name = "Likelihood-ratio" if test == "lr" else "Wald"
    yield page.note(f"{name} tests of each term that is part of no interaction, given the others.")
    yield _if_possible(lambda: page.frame(model.drop1(test=test)))


def effects(model: FitResult, per: Any, rows: Any) -> Iterator[str]:
    """`rows` are those to average over, where the model holds none."""
    if model.link == "logit" or per is not None:
        ratios = _odds_ratios(model, per, rows)
        yield page.heading("Odds ratios")
        yield page.frame(ratios)
        size = 8, 0.7 + 0.22 * len(ratios)
        if 1 < len(ratios) <= _MOST_RATIOS:
            draw = partial(plots.forest, ratios)
            yield _if_possible(lambda: page.picture(draw, "Odds ratios", size))
    columns = columns_of_model(model.plan)
    if not columns:
        return
    yield page.heading("Effects on the probability")
    if rows is None and not has_rows(model):
        yield page.note(_NO_ROWS)
        return
    steps = {name: unit for name, unit in dict(per or {}).items() if name in columns}
    yield _if_possible(lambda: page.frame(model.marginal_effects(step=steps, data=rows)))
    counts = {name: len(column.levels() or ()) for name, column in columns.items()}
    drawn = [name for name in columns if counts[name] <= _MOST_LEVELS][:_MOST_CURVES]

    def curve(name: str) -> str:
        partners = (other for other in columns[name].partners if counts.get(other, 99) <= 6)
        draw = partial(plots.effect, model, name, next(partners, None), data=rows)
        # Long labels are slanted, and need room both ways.
        room = 0.06 * np.clip(max(map(len, columns[name].levels() or [""])) - 10, 0, 50)
        size = _THIRD[0] + room, _THIRD[1] + room
        return _if_possible(lambda: page.picture(draw, f"The effect of {name}", size))

    yield page.side_by_side(map(curve, drawn))
    if len(drawn) < len(columns):
        yield page.note(f"{len(drawn)} of the {len(columns):,} variables are drawn.")


def _odds_ratios(model: FitResult, per: Any, rows: Any) -> Any:
    """At the medians if there are interactions or curves, whose coefficients alone say little."""
    columns = columns_of_model(model.plan).values()
    if any(column.partners or not (column.is_discrete or column.scale) for column in columns):
        with suppress(DataError):
            return model.odds_ratios(per, population_of(model, "median", rows).fixed)
    return model.odds_ratios(per)


def diagnostics(model: FitResult) -> Iterator[str]:
    if not has_rows(model):
        yield page.note(_NO_ROWS)
        return
    kinds = {"mcfadden": "McFadden", "nagelkerke": "Nagelkerke", "tjur": "Tjur"}
    figures = ", ".join(f"{name} {model.pseudo_r2(kind):.3f}" for kind, name in kinds.items())
    yield page.note(f"Pseudo R²: {figures}.")
    yield _if_possible(lambda: page.note(f"{model.hosmer_lemeshow()}."))
    pictures: dict[str, Callable[..., object]] = {
        "Binned residuals": plots.binned_residuals,
        "Fitted values": plots.probabilities,
    }
    yield page.side_by_side(
        _if_possible(partial(page.picture, partial(draw, model), name, _HALF))
        for name, draw in pictures.items()
    )
    if model.estimates.covariance_root is None:
        return
    if len(model.plan.terms) > 1:
        yield page.heading("Collinearity")
        yield page.note("Adjusted is the factor by which the other terms widen a standard error.")
        yield _if_possible(lambda: page.frame(model.vif()))
    yield page.heading("The most influential rows")
    yield page.note("Rows are named by their position in the data, from 0.")
    yield _if_possible(lambda: page.frame(_influential(model)))


def _influential(model: FitResult) -> pd.DataFrame:
    assert model.training is not None
    positions = np.arange(len(model.training.in_memory("influence").y), dtype=float)
    columns = {
        "cooks_distance": model.cooks_distance(),
        "leverage": model.leverage(),
        "standardized_residual": model.standardized_residuals(),
        "fitted": model.fitted,
    }
    index = model.training.used(positions).astype(int)
    table = pd.DataFrame({name: np.asarray(values) for name, values in columns.items()}, index)
    return table.nlargest(_INFLUENTIAL, "cooks_distance")


def validation(model: FitResult, tested: Evaluation | None, threshold: float) -> Iterator[str]:
    if tested is None and not has_rows(model):
        yield page.note("This needs rows with a response. Pass them as test.")
        return
    yield page.note(
        "These figures are for the training rows, so they flatter the model. "
        "Pass test rows to see how it does on new ones."
        if tested is None
        else "These figures are for the test rows."
    )
    result = tested or _on_training_rows(model, threshold)
    yield page.printed(result)
    if not model.plan.terms:
        return
    pictures = {"ROC curve": plots.roc, "Calibration": plots.calibration, "Gains": plots.gains}
    yield page.side_by_side(
        _if_possible(partial(page.picture, partial(draw, result), name, (_THIRD[0],) * 2))
        for name, draw in pictures.items()
    )


def _on_training_rows(model: FitResult, threshold: float) -> Evaluation:
    training = model.training
    assert training is not None
    prepared = training.in_memory("an evaluation")
    outcomes = Outcomes.of(
        prepared, slice(None) if prepared.weights is None else prepared.weights > 0
    )
    part = Part.of(outcomes, Predictions(linear_predictor(model, training), model.link))
    return Evaluation.of(part, model.response, threshold, prepared.weight_type)
