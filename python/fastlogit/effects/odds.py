"""Odds ratios, with their units, their intervals and their meaning in words."""

from __future__ import annotations

import math
from collections import defaultdict
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import _core
from ..results.training import training_of
from ..util import normal
from ..util.errors import UnsupportedError, check_choice
from ..util.typing import Floats
from . import estimable, wording
from .comparisons import Comparison, comparisons_of
from .population import point_of, population_of, read_point
from .predictors import columns_of_model, predictors_of

if TYPE_CHECKING:
    import pandas as pd

    from ..results.result import FitResult

# A profile refits the model several times for each coefficient. Past this much work, in rows ×
# coefficients × the columns that a pass reads, it would take more than a few seconds.
_MOST_PROFILING = 5e8


class Estimated(NamedTuple):
    """Comparisons on the link scale."""

    comparisons: list[Comparison]
    values: Floats
    bounds: Floats | None
    p_values: Floats | None
    intervals: str
    """Their name, such as "95% Wald intervals". A penalised model has none."""


def odds_ratios(
    model: FitResult,
    per: Any = None,
    at: Any = None,
    *,
    level: float = 0.95,
    method: str | None = None,
    data: Any = None,
) -> pd.DataFrame:
    """Each coefficient's `odds_ratio`, its interval, what it compares, and a `sentence` on it.

    Args:
        per: The unit of some numeric columns, as in ``{"income": 10_000}``.
        at: A dict of columns' values, or "median". A variable in an interaction or a curve gets
            its odds ratio at that point, in place of its own coefficients.
        level: The intervals' coverage.
        method: "profile" or "wald". The default is `confint`'s, unless the rows are not at hand
            or profiling would take more than a few seconds. The heading says which was used. A
            row that combines coefficients always has a Wald interval.
        data: The training rows, for a loaded model.
    """
    from ..text.frame import Effects

    require_logit(model)
    point = point_for(model, at, data)
    found = estimated(model, comparisons_of(model, per, point), level, method, data)
    base, source = _base_probability(model, point, data)
    with np.errstate(over="ignore"):
        table: dict[str, Any] = {"odds_ratio": np.exp(found.values)}
        if found.bounds is not None:
            lower, upper = np.exp(found.bounds).T
            table |= {"lower": lower, "upper": upper, "p_value": found.p_values}
    table["comparison"] = [comparison.description for comparison in found.comparisons]
    errors = np.zeros(len(model.names)) if found.bounds is None else model.standard_errors()
    table["sentence"] = [
        _sentence(model, comparison, value, base) + _offer(model, comparison, value, errors, per)
        for comparison, value in zip(found.comparisons, found.values.tolist(), strict=True)
    ]
    result = Effects(table, index=[comparison.name for comparison in found.comparisons])
    intervals = f"with {found.intervals}" if found.intervals else "from a penalised fit"
    result.heading = f"Odds ratios for {wording.event_of(model)}, {intervals}."
    result.notes = [f"Each ratio holds the other variables fixed. {base:.1%} is {source}."]
    if at is None and any(comparison.kind == "part" for comparison in found.comparisons):
        result.notes = ["Pass at= for odds ratios at a stated point.", *result.notes]
    return result


def require_logit(model: FitResult) -> None:
    if model.link != "logit":
        raise UnsupportedError(
            f"a {model.link} model's coefficients are not log odds, so it has no odds ratios. "
            'Call marginal_effects(), or fit with link="logit".'
        )


def point_for(model: FitResult, at: Any, data: Any) -> dict[str, Any]:
    """`at` as a value for some columns."""
    if isinstance(at, str):
        check_choice("at", at, ("median",))
        return population_of(model, at, data).fixed
    return {} if at is None else read_point(model, at)


def estimated(
    model: FitResult, comparisons: list[Comparison], level: float, method: str | None, data: Any
) -> Estimated:
    """Each comparison's value, interval and Wald p-value."""
    reach, reported = normal.quantile(level), model.estimates.reported
    check_choice("method", method, (None, "profile", "wald"))
    single = np.array([comparison.column is not None for comparison in comparisons], bool)
    columns = [c.column for c in comparisons if c.column is not None]
    scales = np.array([c.scale for c in comparisons if c.column is not None])
    values, errors = np.full((2, len(comparisons)), np.nan)
    values[single] = reported[columns] * scales
    is_penalised = model.estimates.covariance_root is None and method is None
    for k in np.flatnonzero(~single):
        contrast = comparisons[k].contrast
        assert contrast is not None
        touched = np.flatnonzero(contrast)
        if estimable.diverging_among(model, touched):
            values[k] = sum(contrast[j].item() * reported[j].item() for j in touched)
        else:
            values[k] = contrast @ model.estimates.coefficients
            errors[k] = 0 if is_penalised else np.linalg.norm(contrast @ model.covariance_root())
    if is_penalised:
        return Estimated(comparisons, values, None, None, "")

    errors[single] = model.standard_errors()[columns] * np.abs(scales)
    bounds = values[:, None] + np.outer(errors, [-reach, reach])
    _, p_values = normal.tests(values, errors)
    p_values[single] = np.asarray(model.p_values)[columns]
    name = "Wald intervals" + wording.errors_of(model)
    if (method or default_method(model, data)) == "profile":
        profile = model.confint(level, "profile", coefficients=columns, data=data)
        bounds[single] = np.sort(np.asarray(profile) * scales[:, None], axis=1)
        name = "profile-likelihood intervals" + " (Wald where coefficients combine)" * (
            not single.all()
        )
    is_open = _left_open(model, comparisons)
    values[is_open] = bounds[is_open] = p_values[is_open] = np.nan
    return Estimated(comparisons, values, bounds, p_values, f"{wording.percent(level)} {name}")


def default_method(model: FitResult, data: Any) -> str:
    """Profiles where they are valid, possible and quick, and otherwise Wald intervals."""
    in_memory = model.training is not None and model.training.prepared is not None
    width, terms = len(model.names), len(model.plan.terms)
    numbers = sum(len(t["columns"]) for t in model.plan.data["terms"] if not _is_coded(t))
    work = width * (model.nobs * (terms + numbers + numbers**2 / 50) / 2 + width**3 / 200)
    is_quick = work * (10 if model.settings.firth else 1) <= _MOST_PROFILING
    can_profile = model.settings.covariance == "model" and (in_memory or data is not None)
    return "profile" if can_profile and is_quick else "wald"


def _is_coded(term: dict[str, Any]) -> bool:
    return any(isinstance(part.get("coding"), str) for part in term["parts"])


def _left_open(model: FitResult, comparisons: list[Comparison]) -> Any:
    """The comparisons at a point that aliasing leaves undetermined, as an empty cell does."""
    is_open = np.zeros(len(comparisons), bool)
    by_subject: dict[str, dict[int, Floats]] = defaultdict(dict)
    for k, comparison in enumerate(comparisons):
        if comparison.contrast is not None and model.estimates.aliased:
            by_subject[comparison.subject][k] = comparison.contrast
    if by_subject:
        columns = columns_of_model(model.plan)
        predictors = columns | {predictor.name: predictor for predictor in predictors_of(columns)}
        for name, contrasts in by_subject.items():
            own, gradients = predictors[name].piece.columns, np.array(list(contrasts.values()))
            is_open[list(contrasts)] = estimable.is_aliased(model, own, gradients)
    return is_open


def _base_probability(model: FitResult, point: dict[str, Any], data: Any) -> tuple[float, str]:
    """A probability from which to show what each ratio does, and what it is."""
    if point and len(point) == len(model.plan.inputs) and not model.settings.external_offset:
        row = point_of(model, point)
        (base,) = _core.link_term("logit", "probability", row.whole.eta)
        if 1e-6 < base < 1 - 1e-6 and not row.broken:
            return base, f"the probability at {wording.setting(point)}"
    training = model.training if data is None else training_of(model, data)
    if training is not None and (prepared := training.prepared) is not None:
        rate = float(np.average(prepared.y, weights=prepared.weights))
        if 0 < rate < 1:
            return rate, "the event's rate in the data"
    return 0.5, "about where a ratio changes a probability most"


def _sentence(model: FitResult, comparison: Comparison, value: float, base: float) -> str:
    kind, subject, (level, reference) = comparison.kind, comparison.subject, comparison.levels
    if kind == "part":
        what = (
            "is an interaction" if comparison.label.startswith("interaction") else "is in a curve"
        )
        what = "is coded as contrasts" if comparison.label.startswith("contrast") else what
        return f"{subject} {what}, so no row of it is a variable's effect."
    if not math.isfinite(value):
        why = "some rows are perfectly predicted"
        if comparison.column in model.estimates.aliased or not model.estimates.diverging:
            why = "the data cannot tell it from other terms"
        return f"{comparison.name} has no finite estimate, because {why}."
    odds, event = wording.ratio(math.exp(min(value, 709))), wording.event_of(model)
    if kind == "baseline":
        where = f"{subject} = {level} and " * bool(level) + "all other terms are 0"
        return f"Where {where}, the odds of {event} are {odds}: these are odds, not a ratio."
    if kind == "level":
        said = f"the odds of {event} for {subject} = {level} are {odds} times those for {reference}"
    else:
        unit = comparison.label.split()[1]
        said = f"each {unit} more of {subject} multiplies the odds of {event} by {odds}"
    eta = np.array([math.log(base / (1 - base)) + value])
    said += f": {wording.change(base, _core.link_term('logit', 'probability', eta)[0])}."
    if comparison.where:
        return f"Where {comparison.where}, {said} Elsewhere the ratio differs."
    return said[0].upper() + said[1:]


def _offer(model: FitResult, comparison: Comparison, value: float, errors: Floats, per: Any) -> str:
    """A power of ten as the unit, where one unit gives a ratio too near 1, or too far, to read."""
    column, subject = comparison.column, comparison.subject
    is_asked = per is not None and subject in per
    if comparison.kind != "number" or column is None or is_asked or not 0 < abs(value) < math.inf:
        return ""
    error = errors[column] * abs(comparison.scale)
    power = math.floor(-math.log10(max(abs(value), 2 * error)))
    if error > 0 and power > 0:
        # The error tells roughly how widely the column varies, and a unit should be no wider.
        spread = 2 / (error * math.sqrt(model.statistics.sample_size))
        power = min(power, max(math.floor(math.log10(5 * spread)), 0))
    if not ((power > 0 and abs(value) < 0.02) or (power < 0 and abs(value) > 7)):
        return ""
    unit = 10.0**power
    return (
        f" Per {wording.amount(unit)} the odds ratio is {wording.ratio(math.exp(value * unit))}: "
        f"pass per={{{subject!r}: {unit:.{max(-power, 0)}f}}}."
    )
