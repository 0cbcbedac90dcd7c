"""The probability along one variable: what an effect plot draws."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _core
from ..util import normal
from ..util.checks import check_names, read_dict, read_names
from ..util.errors import DataError
from ..util.typing import Floats
from . import averages, estimable, typical
from .population import Population, population_of, read_point
from .predictors import Predictor, columns_of_model

if TYPE_CHECKING:
    import pandas as pd

    from ..results.result import FitResult

_POINTS = 50


def effect_curve(
    model: FitResult,
    variable: str,
    by: Any = None,
    at: Any = "average",
    data: Any = None,
    *,
    values: Any = None,
    level: float = 0.95,
    weights: Any = None,
    offset: Any = None,
) -> pd.DataFrame:
    """The `probability`, with its interval, if every row had each value of `variable` in turn.

    Args:
        by: A second column, with a curve for each of its levels or quartiles; or a dict from that
            column to its values.
        values: By default a factor's levels, or points across a number's range.

    The result is indexed by the values. The other arguments are `marginal_effects`'s.
    """
    import pandas as pd

    reach, columns = normal.quantile(level), columns_of_model(model.plan)
    is_named = by is not None and not hasattr(by, "items")
    given = (
        dict.fromkeys(read_names("by", by)) if is_named else read_dict("by", by, '{"age": [40]}')
    )
    check_names("variable", [variable], columns)
    check_names("by", given, [name for name in columns if name != variable])
    if len(given) > 1:
        raise DataError("by takes one column. Set the others with at=.")
    grid = {variable: values, **given}
    if not isinstance(at, str):
        at = read_point(model, at)
        check_names("at", at, [entry.name for entry in model.plan.inputs if entry.name not in grid])

    observed = None
    for name, chosen in grid.items():
        if chosen is not None:
            grid[name] = [read_point(model, {name: v})[name] for v in np.array(chosen, object).flat]
        elif columns[name].is_discrete and (levels := columns[name].levels()):
            grid[name] = levels
        else:
            observed = observed or population_of(model, "average", data, weights, offset)
            grid[name] = _spread(observed, columns[name], is_axis=name == variable)
    labels = {name: list(chosen) for name, chosen in grid.items()}
    grid = {name: list(v.values()) if isinstance(v, dict) else v for name, v in grid.items()}
    if not all(grid.values()):
        raise DataError("values and by must each list at least one value.")
    if isinstance(at, dict):
        at |= {name: chosen[0] for name, chosen in grid.items()}
    is_observed = observed is not None and at == "average"
    rows = observed if observed and is_observed else population_of(model, at, data, weights, offset)

    groups = [rows.with_values({name: value}) for name in given for value in grid[name]] or [rows]
    figures = np.vstack([_curve(g, columns[variable], grid[variable], reach) for g in groups])
    names = [*given, variable]
    index = pd.MultiIndex.from_product([labels[name] for name in names], names=names)
    headings = ["probability", "se", "lower", "upper"][: figures.shape[1]]
    return pd.DataFrame(figures, index if given else index.get_level_values(0), headings)


def _spread(rows: Population, predictor: Predictor, is_axis: bool) -> Any:
    """The values that a column has, or enough of them to draw it by."""
    if predictor.is_discrete:
        return rows.levels(predictor)
    column = rows.numbers(predictor.name)
    values = column[rows.weights > 0]
    low, high = values.min(), values.max()
    if high - low <= (_POINTS if is_axis else 3) and (values == values.round()).all():
        return np.arange(low, high + 1).tolist() if is_axis else np.unique(values).tolist()
    if is_axis:
        return np.linspace(low, high, _POINTS).tolist()
    return np.unique(typical.quantiles(column, rows.weights, [0.25, 0.5, 0.75])).tolist()


def _curve(rows: Population, predictor: Predictor, values: list[Any], reach: float) -> Floats:
    from scipy.special import logit, ndtri

    model, (means, gradients) = rows.model, averages.at_values(rows, predictor, values)
    if not averages.has_errors(rows):
        return means[:, None]
    is_open = estimable.is_aliased(model, predictor.piece.columns, gradients)
    is_open |= estimable.is_unlike_training(rows, predictor.piece.columns)
    is_open |= estimable.is_unsettled(model, np.maximum(means, 0.01), gradients)
    means = np.where(is_open, np.nan, means.clip(0, 1))
    room = np.minimum(means, 1 - means)
    inner = np.where(room > (1e-6 if model.estimates.diverging else 0), means, np.nan)
    errors = np.linalg.norm(gradients @ model.covariance_root(), axis=1) + 0 * inner
    # The interval is made on the link scale, so that it stays between 0 and 1.
    to_link = {"logit": logit, "probit": ndtri, "cloglog": lambda p: np.log(-np.log1p(-p))}
    eta = to_link[model.link](inner)  # type: ignore[operator]
    margin = reach * errors / _core.link_term(model.link, "density", eta)
    limits = (_core.link_term(model.link, "probability", eta + side * margin) for side in (-1, 1))
    return np.column_stack([means, errors, *limits])
