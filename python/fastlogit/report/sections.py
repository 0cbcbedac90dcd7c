"""What a model's report says. Each section yields pieces of HTML."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .. import plots
from ..effects.comparisons import numeric_names
from ..effects.curve import predictor_along
from ..effects.lines import lines_of
from ..effects.log_odds import default_test
from ..effects.marginal import marginal_effects
from ..effects.odds import odds_ratios
from ..effects.predictors import raw_predictors, read_units
from ..effects.rows import holds_rows
from ..inference import goodness, influence
from ..inference.common import is_plain_glm
from ..inference.likelihood import anova, lr_test
from ..inference.parallel import parallel_test
from ..inference.variances import icc
from ..metrics.multiclass import MOST_SHOWN
from ..plots.caterpillar import MOST_LABELS
from ..plots.forest import height_of
from ..results.residuals import fitted
from ..results.result import FitResult
from ..util.errors import ConvergenceError, DataError, UnsupportedError
from ..validation.evaluation import Evaluation, evaluate, on_training_rows
from ..validation.multiclass import MulticlassEvaluation
from . import page
from .summary import summary

_THIRD, _HALF = (3.35, 2.9), (5.05, 3.4)
_MOST_CURVES, _MOST_LINES, _MOST_LEVELS, _INFLUENTIAL = 12, 60, 30, 5
_NO_ROWS = "This needs the training rows, which the model does not hold. Pass them as data."
_ON_TRAINING_ROWS = (
    "These figures are for the training rows, so they flatter the model. Pass test rows to see how "
    "it does on new ones."
)


def _if_possible(make: Callable[[], str]) -> str:
    """A piece of HTML, or a note on why this model cannot have it."""
    try:
        return make()
    except (ConvergenceError, DataError, UnsupportedError) as error:
        return page.note(f"Not shown: {error}")


def variables(model: FitResult) -> Iterator[str]:
    if not (model.offers("standard_errors") and model.plan.terms):
        return
    test = default_test(model)
    is_lr = test == "lr"
    yield page.note(
        f"{'Likelihood-ratio' if is_lr else 'Wald'} tests of each variable, with all the curves "
        "and interactions that it is in, given the others."
    )
    yield _if_possible(lambda: page.frame(_tests(anova(model, by="variable", test=test))))
    if is_lr:
        yield _if_possible(lambda: page.note(f"Against no terms at all. {lr_test(model)}."))


def _tests(table: Any) -> pd.DataFrame:
    """The figures of an analysis of deviance, without the columns that repeat its index."""
    frame = pd.DataFrame(table)
    frame = frame.set_index(frame.columns[0]) if table.ndim == 1 else frame
    return frame.drop(columns=["variable", "part"], errors="ignore").rename_axis(None)


def fit(model: FitResult) -> Iterator[str]:
    yield page.printed(summary(model))


def groups(model: FitResult) -> Iterator[str]:
    """How much a mixed model's groups differ."""
    if not model.is_mixed:
        return

    def shares() -> str:
        figures = ", ".join(f"{name} {share:.3f}" for name, share in icc(model).items())
        return page.note(f"Intraclass correlation, on the latent scale: {figures}.")

    yield _if_possible(shares)
    yield page.side_by_side(
        page.picture(
            partial(plots.caterpillar, model, own.name, effect),
            f"The random effects of {effect} by {own.name}",
            (_HALF[0], max(_HALF[1], 0.9 + 0.14 * own.count * (own.count <= MOST_LABELS))),
        )
        for own in model.groups
        for effect in own.columns
    )


def effects(model: FitResult, per: Any, rows: Any) -> Iterator[str]:
    """`rows` are those to average over, where the model holds none."""
    units, columns = read_units("per", per, numeric_names(model.plan)), raw_predictors(model.plan)
    if model.link == "logit":
        yield from _odds_ratios(model, units, rows)
    if not (columns and model.offers("probabilities")):
        return
    yield page.heading("Effects on the probability")
    if rows is None and not holds_rows(model):
        yield page.note(_NO_ROWS)
        return
    steps = {name: unit for name, unit in units.items() if name in columns}
    try:
        yield page.frame(marginal_effects(model, step=steps, data=rows))
    except (DataError, UnsupportedError) as error:
        yield page.note(f"Not shown: {error}")
        if isinstance(error, UnsupportedError):
            return
    counts = {name: len(column.levels or ()) for name, column in columns.items()}
    drawn = [name for name in columns if counts[name] <= _MOST_LEVELS][:_MOST_CURVES]
    has_classes = not model.offers("two_classes")

    def curve(name: str) -> str:
        # A numeric partner, whose count is 0, gets a curve for each quartile.
        few = [2] if has_classes else range(7)
        partners = (other for other in columns[name].partners if counts.get(other) in few)
        draw = partial(plots.effect, model, name, next(partners, None), data=rows)
        # Long labels are slanted, and need room both ways.
        levels = predictor_along(model, name, None).levels or ()
        longest = max((len(level.label) for level in levels), default=0)
        room = 0.06 * np.clip(longest - 10, 0, 50)
        width, height = _HALF if has_classes else _THIRD
        size = width + room, height + room
        return _if_possible(lambda: page.picture(draw, f"The effect of {name}", size))

    yield page.side_by_side(map(curve, drawn))
    if len(drawn) < len(columns):
        yield page.note(f"{len(drawn)} of the {len(columns):,} variables are drawn.")


def _odds_ratios(model: FitResult, units: dict[str, float], rows: Any) -> Iterator[str]:
    method: Any = None if holds_rows(model) or not model.offers("standard_errors") else "wald"
    ratios = odds_ratios(model, units, by="variable", method=method, data=rows)
    yield page.heading("Odds ratios")
    drawn = [own for own, _ in ratios._comparisons.values() if own.kind != "baseline"]
    if 0 < (count := len(lines_of([drawn]))) <= _MOST_LINES:
        size = 8.5, height_of(count, max(len(model.family.equations), 1))
        yield _if_possible(lambda: page.picture(partial(plots.forest, ratios), "Odds ratios", size))
    yield page.frame(ratios)


def diagnostics(model: FitResult) -> Iterator[str]:
    if not holds_rows(model):
        yield page.note(_NO_ROWS)
        return
    is_plain = is_plain_glm(model)
    kinds: dict[Any, str] = {"mcfadden": "McFadden", "nagelkerke": "Nagelkerke"}
    if is_plain:
        kinds["tjur"] = "Tjur"

    def r_squared() -> str:
        figures = (f"{name} {goodness.pseudo_r2(model, kind):.3f}" for kind, name in kinds.items())
        return page.note(f"Pseudo R²: {', '.join(figures)}.")

    yield _if_possible(r_squared)
    if is_plain:
        yield from _residuals(model)
    if model.family.name == "ordinal" and model.plan.terms:
        yield page.heading("Parallel slopes")
        yield page.note("A small p-value says that a term's slope differs between the thresholds.")
        yield _if_possible(lambda: page.frame(_tests(parallel_test(model))))
    if model.offers("standard_errors") and len(model.plan.terms) > 1 and not model.family.equations:
        yield page.heading("Collinearity")
        yield page.note("Adjusted is the factor by which the other terms widen a standard error.")
        yield _if_possible(lambda: page.frame(influence.vif(model)))
    if model.offers("standard_errors") and is_plain:
        yield page.heading("The most influential rows")
        yield page.note("Rows are named by their position in the data, from 0.")
        yield _if_possible(lambda: page.frame(_influential(model)))


def _residuals(model: FitResult) -> Iterator[str]:
    yield _if_possible(lambda: page.note(f"{goodness.hosmer_lemeshow(model)}."))
    pictures: dict[str, Callable[..., object]] = {
        "Binned residuals": plots.binned_residuals,
        "Fitted values": plots.probabilities,
    }
    yield page.side_by_side(
        _if_possible(partial(page.picture, partial(draw, model), name, _HALF))
        for name, draw in pictures.items()
    )


def _influential(model: FitResult) -> pd.DataFrame:
    assert model.training is not None
    positions = np.arange(len(model.training.in_memory("influence").y), dtype=float)
    columns = {
        "cooks_distance": influence.cooks_distance(model),
        "leverage": influence.leverage(model),
        "standardized_residual": influence.standardized_residuals(model),
        "fitted": fitted(model),
    }
    index = model.training.used(positions).astype(int)
    table = pd.DataFrame({name: np.asarray(values) for name, values in columns.items()}, index)
    return table.nlargest(_INFLUENTIAL, "cooks_distance")


def validation(model: FitResult, test: Any, other_rows: Any, threshold: float) -> Iterator[str]:
    """`other_rows` were passed as training rows, and could not be confirmed to be those."""
    if not model.offers("probabilities"):
        return
    rows = other_rows if test is None else test
    if rows is not None:
        given = rows if isinstance(rows, tuple) else [rows]
        result = evaluate(model, *given, threshold=threshold, unseen="nan")
        yield page.note(_whose_rows(model, result, are_test_rows=test is not None))
    elif holds_rows(model):
        result = on_training_rows(model, threshold)
        yield page.note(_ON_TRAINING_ROWS)
    else:
        yield page.note("This needs rows with a response. Pass them as test.")
        return
    yield page.printed(result)
    if not model.plan.terms:
        return
    pictures: dict[str, Any] = {
        "ROC curve": plots.roc,
        "Calibration": plots.calibration,
        "Gains": plots.gains,
    }
    if isinstance(result, MulticlassEvaluation):
        pictures = {"ROC curves": plots.roc} if len(result.classes) <= MOST_SHOWN else {}
        pictures["Confusion matrix"] = plots.confusion_matrix
    yield page.side_by_side(
        _if_possible(partial(page.picture, partial(draw, result), name, (_THIRD[0],) * 2))
        for name, draw in pictures.items()
    )


def _whose_rows(
    model: FitResult, result: Evaluation | MulticlassEvaluation, are_test_rows: bool
) -> str:
    """Rows that give the fit's own count and loss are its training rows, whatever their name."""
    is_as_many = result.nobs == model.nobs
    own_loss = model.deviance / (2 * model.statistics.sample_size)
    if is_as_many and holds_rows(model):
        own_loss = on_training_rows(model, 0.5).log_loss
    if is_as_many and math.isclose(result.log_loss, own_loss, rel_tol=1e-7):
        return _ON_TRAINING_ROWS
    if are_test_rows:
        return "These figures are for the rows that were passed as test."
    return (
        "These figures are for the rows that were passed as data. If the model was fitted to any "
        "of them, the figures flatter it."
    )
