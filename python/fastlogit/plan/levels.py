"""The levels of a factor: their default order, and how R shows them."""

import math
from collections.abc import Iterable

Level = float | str
"""A value as the plan holds it. Logical values are 0 and 1."""


def in_order(values: Iterable[Level], kind: str) -> list[Level]:
    """Sorted ignoring case, whatever the locale. As in R, ``aa`` is before ``Aa``."""
    if kind != "text":
        return sorted(values)
    return [*sorted(sorted(map(str, values), reverse=True), key=str.casefold)]


def label_of(value: Level, kind: str) -> str:
    """How R shows a level. Whole numbers are written out, as R's integers are."""
    if isinstance(value, str):
        return value
    if kind == "logical":
        return "TRUE" if value else "FALSE"
    return str(int(value)) if value % 1 == 0 and abs(value) < 1e16 else number_text(value)


def number_text(value: float) -> str:
    """Up to 15 digits, in fixed or scientific notation, whichever is shorter."""
    if math.isinf(value):
        return "Inf" if value > 0 else "-Inf"
    if value % 1 == 0 and abs(value) < 1e15 and (abs(value) < 1e5 or value % 1000):
        return str(int(value))
    mantissa, exponent = f"{value:.14e}".split("e")
    mantissa = mantissa.rstrip("0")
    decimals = len(mantissa.partition(".")[2]) - int(exponent)
    fixed, scientific = f"{value:.{max(decimals, 0)}f}", f"{mantissa.rstrip('.')}e{exponent}"
    return fixed if len(fixed) <= len(scientific) else scientific
