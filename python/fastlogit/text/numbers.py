"""Figures as the printed results show them."""

import math
from collections.abc import Sequence


def figure(value: float) -> str:
    """Four decimals, or four digits where those would hide a small value."""
    if math.isnan(value):
        return "NA"
    return f"{value:.3e}" if 0 < abs(value) < 1e-3 else f"{value:.4f}"


def p_value(value: float) -> str:
    """A p-value, cut off where R cuts it."""
    return "< 2.2e-16" if value < 2.2e-16 else figure(value)


def interval(bounds: tuple[float, float]) -> str:
    """A pair of bounds in brackets."""
    return f"({figure(bounds[0])}, {figure(bounds[1])})"


def count(value: float) -> str:
    """A number of rows, which weights may have made fractional."""
    return f"{value:.0f}" if value == round(value) else f"{value:.6g}"


def aligned(rows: Sequence[tuple[str, str] | None]) -> list[str]:
    """Names and values as lines that meet at the colon; None leaves a blank line."""
    return [f"{row[0]:>23} : {row[1].strip()}" if row else "" for row in rows]
