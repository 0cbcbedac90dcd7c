"""A column's typical values, with each row counting by its weight. A weight of 0 leaves it out."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ..data.table import Table
from ..plan.expr import columns_of
from ..plan.levels import in_order
from ..plan.schema import Plan
from ..util.typing import Floats
from .predictors import Setting, Variable

# Sums of weights that differ by less than this share of the whole differ only by rounding.
_ROUNDING = 1e-10


def quantiles(values: Floats, weights: Floats, shares: Sequence[float]) -> Floats:
    """The least values that have these shares of the weight at or below them: R's type 1."""
    if not (counts := (weights > 0) & ~np.isnan(values)).all():
        values, weights = values[counts], weights[counts]
    wanted = np.subtract(shares, _ROUNDING)
    if weights.min() == weights.max():
        return np.asarray(np.sort(values)[(wanted * len(values)).astype(np.intp)])
    order = np.argsort(values)
    below = np.cumsum(weights[order])
    return np.asarray(values[order[np.searchsorted(below, wanted * below[-1])]])


def quartiles(values: Floats, weights: Floats) -> list[float]:
    """The distinct quartiles, rounded for a reader. Where they all tie, wider quantiles."""
    for shares in ([0.25, 0.5, 0.75], [0.05, 0.5, 0.95], [2 * _ROUNDING, 1]):
        if len(found := np.unique(quantiles(values, weights, shares)).tolist()) > 1:
            break
    return _rounded(found)


def knots(curve: Variable) -> list[float]:
    """A spline's inner knots, which stand in for its column's quartiles without the rows."""
    low = curve["origins"][0]
    high = low + curve["scale"]
    inner = [knot for knot in curve["breaks"] if low < knot < high - _ROUNDING * curve["scale"]]
    if len(inner) == 1:
        inner = [(low + inner[0]) / 2, inner[0], (inner[0] + high) / 2]
    return _rounded([inner[0], inner[len(inner) // 2], inner[-1]]) if inner else []


def _rounded(found: list[float]) -> list[float]:
    spread = found[-1] - found[0] or 1
    # Three digits of each value and two of their spread, so that none rounds to 0 or to another.
    decimals = [2 - math.floor(math.log10(min(abs(v) or spread, 10 * spread))) for v in found]
    return sorted({round(v, max(places, 0)) for v, places in zip(found, decimals, strict=True)})


def median(values: Floats, weights: Floats) -> float:
    """The weighted median. Where the half falls between two rows, it is their mean."""
    return float(quantiles(values, weights, [0.5, 0.5 + 2 * _ROUNDING]).mean())


def commonest(table: Table, name: str, weights: Floats) -> Any:
    """The value with the most weight. A tie goes to the first in sorted order."""
    kind = table.kind(name)
    values = in_order(table.distinct({"column": name}, weights > 0, name)[0], kind)
    levels = Setting.of_values(name, values, kind)
    assert levels[0].factor is not None
    sums = np.bincount(level_codes(table, levels[0].factor, weights), weights)[: len(levels)]
    return levels[int(np.argmax(sums >= sums.max() * (1 - _ROUNDING)))].value


def level_codes(table: Table, factor: Variable, weights: Floats) -> NDArray[np.intp]:
    """The position of each row's level of a plan's factor. It is 0 where the weight is."""
    names, labels = dict.fromkeys(columns_of(factor["expr"])), factor["labels"]
    plan = {
        "inputs": [{"name": name, "kind": table.kind(name), "optional": True} for name in names],
        "variables": [factor],
        "terms": [{"name": "", "parts": [{"variable": 0, "coding": "full"}], "columns": labels}],
    }
    compiled = Plan(plan | {"intercept": False, "offset": None}).compiled
    design, _ = table.design(compiled, weights > 0)
    codes = _core.design_product(design, weights, np.arange(float(len(labels))), table.threads)
    return np.where(weights > 0, codes, 0).astype(np.intp)
