"""Numbers as the printed results, the tables and the sentences show them."""

import math
from collections.abc import Sequence
from decimal import Decimal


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


def whole(value: float) -> str:
    """A count for a paper, with commas."""
    return f"{value:,.0f}" if abs(value - round(value)) < 1e-6 else f"{value:,.1f}"


def aligned(rows: Sequence[tuple[str, str] | None]) -> list[str]:
    """Names and values as lines that meet at the colon; None leaves a blank line."""
    return [f"{row[0]:>23} : {row[1].strip()}" if row else "" for row in rows]


def significant(value: float, digits: int = 3) -> str:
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
    """As :func:`significant`, but with enough decimals to tell a ratio near 1 from 1."""
    if 1e-10 < abs(value - 1) < 0.1:
        return f"{value:.{max(digits - (value > 1), 1 - math.floor(math.log10(abs(value - 1))))}f}"
    return significant(value, digits)


def with_interval(estimate: float, bounds: Sequence[float], decimals: int, is_ratio: bool) -> str:
    """An estimate as journals print it: ``1.27 (1.05 to 1.54)``.

    More decimals are shown where these would not tell the figures from no effect, or from 0.
    """
    figures = [estimate, *bounds]
    distance = max(abs(figure - is_ratio) for figure in figures)
    size = min(distance, estimate) if is_ratio else distance
    if 1e-12 < size < 0.1 ** (decimals - 1):
        decimals = 1 - math.floor(math.log10(size))
    smallest = 0.1**decimals if is_ratio else 0
    text, *limits = (
        f"{figure:z,.{decimals}f}" if smallest <= abs(figure) < 1e9 else significant(figure, 2)
        for figure in figures
    )
    return text if set(limits) <= {"NA"} else f"{text} ({' to '.join(limits)})"


def journal_p_value(value: float) -> str:
    """Three decimals, as journals ask."""
    return "NA" if math.isnan(value) else "<0.001" if value < 0.001 else f"{value:.3f}"


def amount(value: float) -> str:
    """A unit or a step: six digits at most, in plain decimals."""
    if abs(value) <= 1e-7:
        return f"{value:zg}"
    return f"{Decimal(f'{value:.6g}'):,f}" if math.isfinite(value) else f"{value:g}"


def cell(value: str | float) -> str:
    """A column's value. A number of four digits may be a year, so it gets no comma."""
    if isinstance(value, str | bool):
        return value if isinstance(value, str) else str(value).upper()
    if abs(value) < 10_000:
        return amount(value).replace(",", "")
    return f"{value:,.0f}" if value % 1 == 0 and abs(value) < 1e15 else amount(value)


def percent(level: float) -> str:
    """A confidence level: ``95%``."""
    return f"{100 * level:.10g}%"
