"""A column's typical values, with each row counting by its weight. A weight of 0 leaves it out."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _core
from ..data.table import Table
from ..formula.levels import in_order
from ..plan.schema import Plan
from ..util.typing import Floats

# Sums of weights that differ by less than this share of the whole differ only by rounding.
_ROUNDING = 1e-10


def quantiles(values: Floats, weights: Floats, shares: Sequence[float]) -> Floats:
    """The least values that have these shares of the weight at or below them: R's type 1."""
    if not weights.all():
        values, weights = values[weights > 0], weights[weights > 0]
    wanted = np.subtract(shares, _ROUNDING)
    if weights.min() == weights.max():
        return np.asarray(np.sort(values)[(wanted * len(values)).astype(np.intp)])
    order = np.argsort(values)
    below = np.cumsum(weights[order])
    return np.asarray(values[order[np.searchsorted(below, wanted * below[-1])]])


def median(values: Floats, weights: Floats) -> float:
    """Where the half falls between two rows, this is their mean, as for repeated rows."""
    return float(quantiles(values, weights, [0.5, 0.5 + 2 * _ROUNDING]).mean())


def commonest(table: Table, name: str, weights: Floats) -> Any:
    """The value with the most weight, and of several, the first in order."""
    kind, keep = table.kind(name), weights > 0
    values = in_order(table.distinct({"column": name}, keep, name)[0], kind)
    labels = [str(k) for k in range(len(values))]
    factor = {"kind": "factor", "name": name, "expr": {"column": name}, "labels": labels}
    plan = {
        "inputs": [{"name": name, "kind": kind}],
        "variables": [factor | {"levels": [[value] for value in values]}],
        "terms": [{"name": name, "parts": [{"variable": 0, "coding": "full"}], "columns": labels}],
    }
    design, _ = table.design(Plan(plan | {"intercept": False, "offset": None}).compiled, keep)
    sums = _core.column_sums(design, weights, table.threads)
    value = values[int(np.argmax(sums >= sums.max() * (1 - _ROUNDING)))]
    return bool(value) if kind == "logical" else value
