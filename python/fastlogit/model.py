"""A fitted model."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NoReturn, Self

from . import export
from . import report as _report
from .effects import contrast as _contrast
from .effects import curve, fixed, marginal
from .effects import odds as _odds
from .inference import (
    goodness,
    influence,
    intercept,
    intervals,
    likelihood,
    parallel,
    pooling,
    sandwich,
    variances,
    wald,
)
from .inference import stepwise as selection
from .report import summary
from .report import tidy as _tidy
from .results import file as storage
from .results import residuals
from .results.result import FitResult
from .scorecard import bins as _bins
from .scorecard import card as _card
from .scoring import predict as _predict
from .scoring import scorer as _scorer
from .scoring.intervals import predict_interval
from .util.habits import no_such_attribute
from .validation import bootstrap, evaluation


class Model(FitResult):
    """A fitted logistic regression. It never changes, so threads can share it.

    Results are pandas objects if it was fitted to a table, and arrays if to an array.
    """

    @classmethod
    def of(cls, result: FitResult) -> Self:
        """The result, with methods."""
        _bins.check_trends(result)
        model = object.__new__(cls)
        vars(model).update(vars(result))
        return model

    def __reduce__(self) -> tuple[Any, ...]:
        return from_json, (storage.to_json(self),)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            raise no_such_attribute(name)

    # Each job has its own module, whose functions take the model first.
    predict = _predict.predict
    predict_interval = predict_interval
    scorer = _scorer.scorer
    save = storage.save
    __repr__ = summary.brief
    summary = summary.summary
    fitted = property(residuals.fitted)
    residuals = residuals.residuals
    to_sql = export.to_sql
    to_onnx = export.to_onnx
    to_polars = export.to_polars
    confint = intervals.confint
    lr_test = likelihood.lr_test
    drop1 = likelihood.drop1
    anova = likelihood.anova
    wald_test = wald.wald_test
    estimate = wald.estimate
    missing_information = pooling.missing_information
    evaluate = evaluation.evaluate
    validate = bootstrap.validate
    correct_intercept = intercept.correct_intercept
    step = selection.step
    robust = sandwich.robust
    leverage = influence.leverage
    cooks_distance = influence.cooks_distance
    standardized_residuals = influence.standardized_residuals
    parallel_test = parallel.parallel_test
    vif = influence.vif
    sd = property(variances.sd)
    correlations = property(variances.correlations)
    variance_components = variances.variance_components
    fixed_effects = fixed.fixed_effects
    random_effects = variances.random_effects
    icc = variances.icc
    pseudo_r2 = goodness.pseudo_r2
    hosmer_lemeshow = goodness.hosmer_lemeshow
    binned_residuals = goodness.binned_residuals
    tidy = _tidy.tidy
    glance = _tidy.glance
    odds_ratios = _odds.odds_ratios
    marginal_effects = marginal.marginal_effects
    contrast = _contrast.contrast
    effect_curve = curve.effect_curve
    bins = _bins.bins
    scorecard = _card.scorecard
    report = _report.report


def from_json(text: str) -> Model:
    """The model whose file holds this text. Pickles name this function, so it must not move."""
    return Model.of(storage.from_json(text))
