"""Numbers and tables as R prints them."""

import math
import unicodedata
from collections.abc import Iterable, Sequence

LINE = 80
_EPSILON = 2.0**-52


def numbers(values: Iterable[float], digits: int, scipen: int = 0) -> list[str]:
    """In one notation, with the fewest decimals that give every value `digits` digits.

    Fixed notation wins unless it is more than `scipen` characters wider.
    """
    values = list(values)
    whole = decimals = mantissa = sign = 0
    for value in filter(math.isfinite, values):
        figures, _, power = f"{abs(value):.{digits - 1}e}".partition("e")
        needed = max(len(figures.replace(".", "").rstrip("0")), 1)
        whole = max(whole, max(int(power), 0) + 1 + (value < 0))
        decimals = max(decimals, needed - int(power) - 1)
        mantissa, sign = max(mantissa, needed), sign or value < 0
    is_fixed = whole + decimals + (decimals > 0) <= sign + mantissa + (mantissa > 1) + 4 + scipen
    layout = f".{decimals}f" if is_fixed else f".{max(mantissa - 1, 0)}e"
    words = {math.inf: "Inf", -math.inf: "-Inf"}
    return [format(v + 0.0, layout) if math.isfinite(v) else words.get(v, "NA") for v in values]


def number(value: float, digits: int, scipen: int = 0) -> str:
    """One value on its own."""
    return numbers([value], digits, scipen)[0]


def p_values(values: Sequence[float], digits: int, scipen: int = 0) -> list[str]:
    """Large and small ones each in a notation of their own, and those below rounding as a bound."""
    smallest_plain = 1e-4 if digits > 1 else 1e-3
    shown: dict[int, str] = {}
    for low, high in ((smallest_plain, 2), (_EPSILON, smallest_plain)):
        group = [at for at, value in enumerate(values) if low <= value < high]
        shown |= dict(
            zip(group, numbers([values[at] for at in group], digits, scipen), strict=True)
        )
    width, digits = max(map(len, shown.values()), default=0), max(1, digits - 2)
    if shown and digits > 1 and digits + 6 > width:
        digits = max(1, width - 7)
    bound = "<" + " " * (digits > 1 or width > 6) + number(_EPSILON, digits)
    return [shown.get(at, bound if value < _EPSILON else "NA") for at, value in enumerate(values)]


def stars(p_value: float) -> str:
    """R's mark of significance."""
    marks = ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, "."))
    return next((mark for level, mark in marks if p_value <= level), "")


def width_of(text: str) -> int:
    """The columns that text takes in a terminal."""
    if text.isascii():
        return len(text)
    visible = (letter for letter in text if not unicodedata.combining(letter))
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in visible)


def aligned(rows: Sequence[Sequence[str]], sides: str, gap: int = 1) -> list[str]:
    """Lines of cells, in columns that `sides` sets to the left (``<``) or right (``>``)."""
    widths = [max(map(width_of, column)) for column in zip(*rows, strict=True)]

    def padded(cell: str, width: int, side: str) -> str:
        space = " " * (width - width_of(cell))
        return cell + space if side == "<" else space + cell

    return [(" " * gap).join(map(padded, row, widths, sides)).rstrip() for row in rows]


def named_vector(names: Sequence[str], cells: Sequence[str]) -> list[str]:
    """Values under their names, in columns of one width that wrap."""
    width = max(map(width_of, [*names, *cells]), default=0)
    count = max(1, LINE // (width + 2))
    return [
        "  ".join(" " * (width - width_of(cell)) + cell for cell in row[first : first + count])
        for first in range(0, len(names), count)
        for row in (names, cells)
    ]
