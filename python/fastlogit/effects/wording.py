"""Figures and phrases as a reader should see them: in plain decimals, with their units."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ..formula.levels import label_of

if TYPE_CHECKING:
    from ..results.result import FitResult


def plain(value: float, digits: int = 3) -> str:
    """So many significant digits, with a power of ten only where decimals would be unreadable."""
    if not math.isfinite(value):
        return "NA" if math.isnan(value) else "Inf" if value > 0 else "-Inf"
    if value == 0:
        return "0"
    power = int(f"{value:.{digits - 1}e}".partition("e")[2])
    if not -12 <= power < 12:
        return f"{value:.{digits - 1}e}"
    return f"{value:,.{max(digits - 1 - power, 0)}f}"


def ratio(value: float, digits: int = 3) -> str:
    """As :func:`plain`, but with the decimals that tell a ratio near 1 from 1."""
    if 1e-10 < abs(value - 1) < 0.1:
        return f"{value:.{max(digits - (value > 1), 1 - math.floor(math.log10(abs(value - 1))))}f}"
    return plain(value, digits)


def amount(value: float) -> str:
    """A unit, a step or a column's value."""
    return (
        f"{float(f'{value:.6g}'):,.12f}".rstrip("0").rstrip(".")
        if abs(value) > 1e-7
        else f"{value:g}"
    )


def p_value(value: float) -> str:
    """Three decimals, as journals ask."""
    return "NA" if math.isnan(value) else "<0.001" if value < 0.001 else f"{value:.3f}"


def change(before: float, after: float) -> str:
    """A change in probability, with enough decimals to show it."""
    size = min(abs(after - before) or 1, before, 1 - before)
    decimals = min(max(1, -1 - math.floor(math.log10(size))), 8)
    return f"a probability of {before:.{decimals}%} becomes {after:.{decimals}%}"


def value(cell: Any) -> str:
    """A level or a number. One of four digits may be a year, so it gets no comma."""
    if isinstance(cell, str | bool):
        return label_of(cell, "logical")
    return amount(cell).replace(",", "") if abs(cell) < 10_000 else amount(cell)


def setting(values: Mapping[str, Any], most: int = 8) -> str:
    """Columns and their values: ``age = 40, sex = male``."""
    pairs = [f"{name} = {value(cell)}" for name, cell in list(values.items())[:most]]
    return ", ".join(pairs) + f" and {len(values) - most:,} more" * (len(values) > most)


def event_of(model: FitResult) -> str:
    """What the model gives the probability of."""
    response = model.response
    return "a success" if response.grouped else f"{response.name} = {response.event}"


def percent(level: float) -> str:
    return f"{100 * level:.10g}%"


def errors_of(model: FitResult) -> str:
    """What to add to an interval's name where the covariance is not the model's own."""
    covariance = model.settings.covariance
    return "" if covariance == "model" else f" (sandwich errors: {covariance})"
