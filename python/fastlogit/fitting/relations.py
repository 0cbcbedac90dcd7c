"""The linear relations that alias a fit's columns, with the tolerance that new rows get."""

from typing import Any

import numpy as np

from .. import _core
from ..design.frame import ModelFrame
from ..plan.expr import columns_of
from ..results.parameters import AliasConstraint

# The core's slack is 0.1% of a relation's spread. Rounding is allowed eight times its own share of
# a column's spread, which covers a product or a sum of a few columns, but never more than 10%.
_CORE_SLACK = 1e-3
_ROUNDINGS = 8
_MOST_SLACK = 0.1


def relations_of(
    rows: _core.Rows, fit: _core.Fit, frame: ModelFrame
) -> tuple[AliasConstraint, ...]:
    """One relation for each aliased design column.

    A float32 copy of the training rows must keep them all. The core allows for that by the size of
    the design's values, but a transform such as ``scale(year)`` hides how large the raw values
    were. So a relation among transformed columns is widened by what rounding does to their inputs.
    """
    if not fit.aliased:
        return ()
    relations = [AliasConstraint(*fields) for fields in rows.relations(fit)]
    if frame.formula is None:
        return tuple(relations)
    numbers = {name for name, kind in frame.plan.inputs if kind == "number"}
    rounding = np.zeros(frame.design.n_columns)
    for term in frame.plan.terms:
        transformed = [own for own in term.variables if _is_transformed(own)]
        for name in numbers.intersection(n for own in transformed for n in columns_of(own["expr"])):
            rounding[term.columns] = np.maximum(rounding[term.columns], _rounding(frame, name))
    widening = np.clip(_ROUNDINGS * rounding, _CORE_SLACK, _MOST_SLACK) / _CORE_SLACK
    return tuple(
        own._replace(slack=own.slack * float(widening[own.columns].max())) for own in relations
    )


def _is_transformed(variable: dict[str, Any]) -> bool:
    is_bare = variable["kind"] == "number" and "column" in variable["expr"]
    return "levels" not in variable and not is_bare


def _rounding(frame: ModelFrame, name: str) -> float:
    """The most that float32 changes a raw column, in its standard deviations."""
    values = frame.table.to_numpy(name)
    counts = np.abs(values) < np.finfo(np.float32).max
    values = values[counts & (frame.row_weights > 0)]
    spread = values.std() if len(values) else 0
    return float(np.abs(values - values.astype(np.float32)).max() / spread) if spread else 0.0
