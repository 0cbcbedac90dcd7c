"""From prepared rows to a model."""

import math
from dataclasses import replace

from .. import _core
from ..design.frame import ModelFrame
from ..families.base import Family
from ..families.choice import family_of
from ..families.layout import ParameterLayout
from ..results.likelihood import Likelihood
from ..results.parameters import Estimates, FitInfo, Statistics
from ..results.path import Solutions
from ..results.result import FitResult
from ..results.thresholds import ThresholdRoot
from ..results.training import Training, rows_of
from ..util.errors import FormulaError, SeparationError, UnsupportedError
from ..util.typing import Floats
from .bias import factor_bias_remarks
from .bounds import at_bound, bounds_of, fit_within
from .options import Bounds, FitOptions
from .penalised import TOLERANCE, Objective, degrees_of_freedom, factors_of
from .relations import relations_of
from .sandwich import sampling_root
from .separation import complete_separation, with_separation


def estimate(
    prepared: ModelFrame, controls: FitOptions, rows: _core.Rows | None = None
) -> FitResult:
    """Run the solver. `rows`, if given, are elsewhere, and `prepared` only describes them."""
    in_memory, layout = rows is None, layout_of(prepared, controls)
    check_terms(prepared)
    if rows is None:
        rows = rows_of(prepared, controls.link, controls.threads)
    is_sampled = prepared.weight_type == "sampling"
    if is_sampled and controls.firth:
        raise UnsupportedError(
            "Firth's penalty depends on the scale of the weights, which for sampling weights "
            'means nothing. If they are counts, pass weight_type="frequency".'
        )
    start = None if controls.start is None else controls.start_for(names_of(prepared, controls))
    bounds = bounds_of(prepared, controls)
    if controls.penalty:
        exact = controls._replace(tol=min(controls.tol or math.inf, TOLERANCE / 10))
        objective = Objective(prepared, exact, factors_of(prepared), bounds)
        found = objective.solve(rows, [float(controls.penalty)], start)
        model = penalised_model(objective, rows, found, 0, in_memory)
        return replace(model, training=model.training and model.training._replace(options=controls))
    try:
        fit, held = fit_within(prepared, controls, rows, start, bounds)
    except SeparationError as error:
        raise complete_separation(
            prepared, error.args[1], rows if in_memory else None, layout
        ) from None

    root: Floats | ThresholdRoot
    if is_sampled:
        root = _frozen(sampling_root(rows, fit))
    elif layout.n_extras:
        root = ThresholdRoot(fit.covariance_root(thresholds=False), *fit.threshold_root())
    else:
        root = _frozen(fit.covariance_root())
    relations = relations_of(rows, fit, prepared)
    estimates = Estimates(layout, _frozen(fit.coefficients), root, relations, at_bound=held)
    estimates = with_separation(estimates, fit.separation, prepared)
    rank = layout.size - len(estimates.aliased) - len(held)
    statistics = statistics_of(prepared, rows, fit.deviance, rank, fit.iterations)
    if controls.firth and prepared.intercept:
        null = rows.fit("firth", omitted=range(1, layout.size))
        statistics = statistics._replace(null_deviance=null.deviance)
    settings = settings_of(prepared, controls, "HC0" if is_sampled else "model")
    training = Training(
        rows, fit, prepared if in_memory else None, controls.threads, options=controls
    )
    described = prepared.columns, prepared.formula, prepared.response
    result = FitResult(*described, settings, estimates, statistics, training)
    if remarks := factor_bias_remarks(result, prepared):
        return replace(result, settings=settings._replace(remarks=settings.remarks + remarks))
    return result


def penalised_model(
    objective: Objective, rows: _core.Rows, found: Solutions, index: int, in_memory: bool = True
) -> FitResult:
    """The model at one of the penalties that were fitted."""
    prepared, controls = objective.frame, objective.options._replace(penalty=found.penalties[index])
    layout, coefficients = layout_of(prepared, controls), found.coefficients[index].copy()
    held = at_bound(coefficients, objective.bounds)
    is_kept = layout.matrix(coefficients).T != 0
    is_kept[:, : prepared.intercept] = True
    is_kept[0, list(held)] = False
    rank = degrees_of_freedom(rows, is_kept, controls)
    deviance, iterations = float(found.deviances[index]), found.iterations[index]
    statistics = statistics_of(prepared, rows, deviance, rank, iterations)
    statistics = statistics._replace(rank=min(rank, statistics.rows))
    training = Training(rows, None, prepared if in_memory else None, controls.threads)
    described = prepared.columns, prepared.formula, prepared.response
    estimates = Estimates(layout, _frozen(coefficients), None, at_bound=held)
    has_factors = bool((objective.factors[int(prepared.intercept) :] != 1).any())
    settings = settings_of(prepared, controls)._replace(has_penalty_factors=has_factors)
    return FitResult(*described, settings, estimates, statistics, training)


def layout_of(prepared: ModelFrame, controls: FitOptions) -> ParameterLayout:
    """Where a fit's parameters lie in its flat vector."""
    return _family(prepared, controls).layout(prepared.design.n_columns, prepared.intercept)


def names_of(prepared: ModelFrame, controls: FitOptions) -> tuple[str, ...]:
    """The names of a fit's parameters."""
    return _family(prepared, controls).names(prepared.names, prepared.intercept)


def _family(prepared: ModelFrame, controls: FitOptions) -> Family:
    classes, is_penalised = prepared.response.classes, bool(controls.penalty)
    return family_of(controls.family, controls.link, classes, is_penalised)


def check_terms(prepared: ModelFrame) -> None:
    """Refuse the terms that the response's family cannot have."""
    if prepared.response.distribution == "ordinal" and not prepared.intercept:
        raise FormulaError(
            "an ordinal model's thresholds are its intercepts, and cannot be left out. Remove the "
            "0 or the - 1 from the formula."
        )
    if prepared.response.distribution == "multinomial" and prepared.offset is not None:
        raise FormulaError(
            "a multinomial model has an equation for each class, so one offset has no meaning. "
            "Make it a term, or fit each choice as a row with fl.conditional."
        )


def statistics_of(
    prepared: ModelFrame, rows: Likelihood, deviance: float, rank: int, iterations: int
) -> Statistics:
    """The statistics of a fit to `rows` that reached this deviance."""
    null_deviance, best_log_likelihood, count, frequency = rows.baseline()
    sample_size = count if prepared.weight_type == "sampling" else frequency
    log_likelihood = best_log_likelihood - deviance / 2
    missing = prepared.n_missing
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


def settings_of(prepared: ModelFrame, controls: FitOptions, covariance: str = "model") -> FitInfo:
    """What a model remembers of how it was fitted."""
    scaling = controls.standardize
    return FitInfo(
        controls.link,
        controls.solver,
        bool(controls.firth),
        float(controls.penalty),
        float(controls.l1_ratio),
        prepared.weight_type,
        prepared.weights_column,
        prepared.external_offset,
        covariance,
        prepared.labelled,
        family=controls.family,
        offset_column=prepared.offset_column,
        subset=prepared.subset,
        standardize=scaling if isinstance(scaling, str) else bool(scaling),
        bounds=_bounds_text(controls.bounds) if controls.bounds is not None else None,
    )


def _bounds_text(bounds: Bounds) -> str:
    def limit(value: float | None) -> float | None:
        return None if value is None or math.isinf(value) else float(value)

    return repr({str(name): tuple(map(limit, pair)) for name, pair in bounds.items()})


def _frozen(values: Floats) -> Floats:
    values.setflags(write=False)
    return values
