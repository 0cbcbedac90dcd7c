"""How a CSV file is written."""

import io
import os
from collections.abc import Iterable
from dataclasses import dataclass

from ...util.errors import DataError, check_choice

# The markers that pandas knows, less "None", which is a level more often than a gap.
MISSING = (
    *("NA", "N/A", "n/a", "<NA>", "#N/A", "#N/A N/A", "#NA", "NULL", "null"),
    *("NaN", "nan", "-NaN", "-nan", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"),
)


@dataclass(frozen=True)
class Csv:
    """A CSV file and how to read it. `csv` makes one."""

    path: str
    sep: str | None
    decimal: str | None
    encoding: str
    header: bool
    skip: int
    na: tuple[str, ...]


def csv(
    path: str | os.PathLike[str],
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    header: bool = True,
    skip: int = 0,
    na: str | Iterable[str] = MISSING,
) -> Csv:
    """A CSV file that needs options, for use as `data`. Nothing is read until it is used.

    Args:
        path: The file, gzipped if its name ends in ".gz". "-" is standard input.
        sep: The character between cells. By default a comma, semicolon, tab or bar.
        decimal: "." or ",". By default a point, and a column such as "1,5" is an error.
        encoding: Any that Python knows, such as "cp1252" or "utf-16".
        header: Whether the first row names the columns. If not, they are V1, V2 and so on.
        skip: How many lines to pass over first.
        na: The cells that are missing, beside empty ones.
    """
    if not isinstance(path, str | os.PathLike):
        raise DataError(f"path must be a file's path, not {type(path).__name__}.")
    if sep is not None and not (
        isinstance(sep, str) and len(sep) == 1 and sep.isascii() and sep not in '"\r\n\0'
    ):
        raise DataError(f"sep must be one ASCII character, such as ';' or '\\t', not {sep!r}.")
    if decimal is not None:
        check_choice("decimal", decimal, (".", ","))
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)
    except (LookupError, TypeError):
        raise DataError(
            f"encoding must be a name such as 'cp1252' or 'utf-16', not {encoding!r}."
        ) from None
    if not isinstance(header, bool):
        raise DataError(f"header must be True or False, not {header!r}. To pass lines, use skip.")
    if not hasattr(skip, "__index__") or skip < 0:
        raise DataError(f"skip must be a count of lines, not {skip!r}.")
    markers = na if isinstance(na, Iterable) and not isinstance(na, str) else [na]
    na = tuple(str(marker).strip() for marker in markers)
    return Csv(os.path.expanduser(path), sep, decimal, encoding, header, int(skip), na)


def option(name: str, value: object) -> str:
    """An option as it is given in Python and on the command line."""
    flag = "--no-header" if name == "header" else f"--{name} {value!r}"
    return f"fl.csv(path, {name}={value!r}) or {flag}"
