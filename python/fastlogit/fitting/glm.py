"""From a model frame to a result."""

import math
from dataclasses import replace

from .. import _core
from ..design.frame import ModelFrame
from ..design.rows import rows_of
from ..families.base import Family
from ..families.choice import family_of
from ..families.layout import ParameterLayout
from ..results.likelihood import Likelihood
from ..results.parameters import Estimates, FitInfo, Statistics
from ..results.path import Solutions
from ..results.result import FitResult
from ..results.roots import CompactRoot, LevelRoot, ThresholdRoot
from ..results.training import Training
from ..util.arrays import read_only
from ..util.errors import FormulaError, SeparationError, UnsupportedError
from ..util.typing import Floats
from .bias import factor_bias_remarks
from .bounds import at_bound, bounds_of, fit_within
from .options import Bounds, FitOptions
from .penalised import TOLERANCE, Objective, degrees_of_freedom, factors_of
from .relations import relations_of
from .sandwich import sampling_root
from .separation import complete_separation, with_separation


def estimate(frame: ModelFrame, options: FitOptions, rows: _core.Rows | None = None) -> FitResult:
    """Run the solver. `rows`, if given, are elsewhere, and `frame` only describes them."""
    in_memory, layout = rows is None, layout_of(frame, options)
    check_terms(frame)
    if rows is None:
        rows = rows_of(frame, options.link, options.threads)
    is_sampled = frame.weight_type == "sampling"
    if is_sampled and options.firth:
        raise UnsupportedError(
            "Firth's penalty depends on the scale of the weights, which for sampling weights "
            'means nothing. If they are counts, pass weight_type="frequency".'
        )
    start = None if options.start is None else options.start_for(names_of(frame, options))
    bounds = bounds_of(frame, options)
    if options.penalty:
        exact = options._replace(tol=min(options.tol or math.inf, TOLERANCE / 10))
        objective = Objective(frame, exact, factors_of(frame), bounds)
        found = objective.solve(rows, [float(options.penalty)], start)
        model = penalised_model(objective, rows, found, 0, in_memory)
        return replace(model, training=model.training and model.training._replace(options=options))
    try:
        fit, held = fit_within(frame, options, rows, start, bounds)
    except SeparationError as error:
        raise complete_separation(
            frame, error.args[1], rows if in_memory else None, layout
        ) from None

    root = read_only(sampling_root(rows, fit)) if is_sampled else _covariance_root(fit)
    relations = relations_of(rows, fit, frame)
    estimates = Estimates(layout, read_only(fit.coefficients), root, relations, at_bound=held)
    estimates = with_separation(estimates, fit.separation, frame)
    rank = layout.size - len(estimates.aliased) - len(held)
    statistics = statistics_of(frame, rows, fit.deviance, rank, fit.iterations)
    if options.firth and frame.intercept:
        null = rows.fit("firth", omitted=range(1, layout.size))
        statistics = statistics._replace(null_deviance=null.deviance)
    settings = settings_of(frame, options, "HC0" if is_sampled else "model")
    training = Training(rows, fit, frame if in_memory else None, options.threads, options=options)
    described = frame.columns, frame.formula, frame.response
    result = FitResult(*described, settings, estimates, statistics, training)
    if remarks := factor_bias_remarks(result, frame):
        return replace(result, settings=settings._replace(remarks=settings.remarks + remarks))
    return result


def _covariance_root(fit: _core.Fit) -> Floats | CompactRoot:
    shared = read_only(fit.covariance_root(whole=False))
    if of_levels := fit.level_root():
        return LevelRoot(shared, *of_levels)
    if of_thresholds := fit.threshold_root():
        return ThresholdRoot(shared, *of_thresholds)
    return shared


def penalised_model(
    objective: Objective, rows: _core.Rows, found: Solutions, index: int, in_memory: bool = True
) -> FitResult:
    """The model at one of the penalties that were fitted."""
    frame, options = objective.frame, objective.options._replace(penalty=found.penalties[index])
    layout, coefficients = layout_of(frame, options), found.coefficients[index].copy()
    held = at_bound(coefficients, objective.bounds)
    is_kept = layout.matrix(coefficients).T != 0
    is_kept[:, : frame.intercept] = True
    is_kept[0, list(held)] = False
    rank = degrees_of_freedom(rows, is_kept, options)
    deviance, iterations = float(found.deviances[index]), found.iterations[index]
    statistics = statistics_of(frame, rows, deviance, rank, iterations)
    statistics = statistics._replace(rank=min(rank, statistics.rows))
    training = Training(rows, None, frame if in_memory else None, options.threads)
    described = frame.columns, frame.formula, frame.response
    estimates = Estimates(layout, read_only(coefficients), None, at_bound=held)
    has_factors = bool((objective.factors[int(frame.intercept) :] != 1).any())
    settings = settings_of(frame, options)._replace(has_penalty_factors=has_factors)
    return FitResult(*described, settings, estimates, statistics, training)


def layout_of(frame: ModelFrame, options: FitOptions) -> ParameterLayout:
    """Where a fit's parameters lie in its flat vector."""
    return _family(frame, options).layout(frame.design.n_columns, frame.intercept)


def names_of(frame: ModelFrame, options: FitOptions) -> tuple[str, ...]:
    """The names of a fit's parameters."""
    return _family(frame, options).names(frame.names, frame.intercept)


def _family(frame: ModelFrame, options: FitOptions) -> Family:
    classes, is_penalised = frame.response.classes, bool(options.penalty)
    return family_of(options.family, options.link, classes, is_penalised)


def check_terms(frame: ModelFrame) -> None:
    """Refuse the terms that the response's family cannot have."""
    if frame.response.distribution == "ordinal" and not frame.intercept:
        raise FormulaError(
            "an ordinal model's thresholds are its intercepts, and cannot be left out. Remove the "
            "0 or the - 1 from the formula."
        )
    if frame.response.distribution == "multinomial" and frame.offset is not None:
        raise FormulaError(
            "a multinomial model has an equation for each class, so one offset has no meaning. "
            "Make it a term, or fit each choice as a row with fl.conditional."
        )


def statistics_of(
    frame: ModelFrame, rows: Likelihood, deviance: float, rank: int, iterations: int
) -> Statistics:
    """The statistics of a fit to `rows` that reached this deviance."""
    null_deviance, best_log_likelihood, count, frequency = rows.baseline()
    sample_size = count if frame.weight_type == "sampling" else frequency
    log_likelihood = best_log_likelihood - deviance / 2
    missing = frame.n_missing
    return Statistics(
        deviance,
        null_deviance,
        log_likelihood,
        count,
        float(sample_size),
        missing,
        rank,
        iterations,
    )


def settings_of(frame: ModelFrame, options: FitOptions, covariance: str = "model") -> FitInfo:
    """What a model remembers of how it was fitted."""
    scaling = options.standardize
    return FitInfo(
        options.link,
        options.solver,
        bool(options.firth),
        float(options.penalty),
        float(options.l1_ratio),
        frame.weight_type,
        frame.weights_column,
        frame.external_offset,
        covariance,
        frame.labelled,
        family=options.family,
        offset_column=frame.offset_column,
        subset=frame.subset,
        standardize=scaling if isinstance(scaling, str) else bool(scaling),
        bounds=_bounds_text(options.bounds) if options.bounds is not None else None,
    )


def _bounds_text(bounds: Bounds) -> str:
    def limit(value: float | None) -> float | None:
        return None if value is None or math.isinf(value) else float(value)

    return repr({str(name): tuple(map(limit, pair)) for name, pair in bounds.items()})
