"""The options that say how a CSV file is written."""

import io
import os
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral

from ...util.checks import check_count, check_path, read_names
from ...util.errors import DataError, check_choice

# The markers that pandas knows, less "None", which is a level more often than a gap.
MISSING = (
    *("NA", "N/A", "n/a", "<NA>", "#N/A", "#N/A N/A", "#NA", "NULL", "null"),
    *("NaN", "nan", "-NaN", "-nan", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"),
)
ALIGNED = "whitespace"


@dataclass(frozen=True)
class Csv:
    """A CSV file and how to read it. :func:`csv` makes one, and describes its fields."""

    path: str
    sep: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    header: bool = True
    skip: int = 0
    na: tuple[str, ...] = MISSING
    quote: str | None = None
    rows: int | None = None
    numbers: tuple[str, ...] = ()
    text: tuple[str, ...] = ()


def csv(
    path: str | os.PathLike[str],
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    header: bool = True,
    skip: int = 0,
    na: str | Iterable[str] = MISSING,
    *,
    quote: str | None = None,
    rows: int | None = None,
    numbers: str | Iterable[str] = (),
    text: str | Iterable[str] = (),
) -> Csv:
    """Describe a CSV file that needs options. Nothing is read until it is used.

    Args:
        path: The file, gzipped if its name ends in ".gz", or a folder or a pattern of files.
            "-" is standard input.
        sep: The character between cells, or "whitespace" for columns that are aligned by spaces.
            By default a comma, semicolon, tab or bar.
        decimal: "." or ",". By default a point, and a column such as "1,5" is an error.
        encoding: Any that Python knows, such as "cp1252" or "utf-16".
        header: Whether the first row names the columns. If not, they are V1, V2 and so on.
        skip: How many lines to pass over first.
        na: The cells that are missing, beside empty ones.
        quote: The character round a quoted cell. By default a double quote, and a column whose
            cells are all in single quotes is an error.
        rows: How many rows of each file to read, so as to stop above totals or notes.
        numbers: Columns to read as numbers although they have per-cent or currency signs, marks
            between thousands, or leading zeros. "5%" is read as 5, and "(5)" as -5.
        text: Columns to read as text whatever they hold, such as IDs too long for a float64.

    Returns:
        An object to pass as `data`.

    Examples:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "loans.csv")
        ...     _ = path.write_text("rate;late\\n1,5%;0\\n2,5%;1\\n3,5%;0\\n4,5%;1\\n")
        ...     fl.glm("late ~ rate", fl.csv(path, decimal=",", numbers="rate")).names
        ('(Intercept)', 'rate')
    """
    check_path(path)
    is_valid = isinstance(sep, str) and (
        sep == ALIGNED or (len(sep) == 1 and sep.isascii() and sep not in "\"'\r\n\0")
    )
    if sep is not None and not is_valid:
        raise DataError(
            f"sep must be one ASCII character, such as ';' or '\\t', or {ALIGNED!r}, not {sep!r}."
        )
    if decimal is not None:
        check_choice("decimal", decimal, (".", ","))
    if quote is not None:
        check_choice("quote", quote, ('"', "'"))
    if rows is not None:
        check_count("rows", rows)
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)
    except (LookupError, TypeError):
        raise DataError(
            f"encoding must be a name such as 'cp1252' or 'utf-16', not {encoding!r}."
        ) from None
    if not isinstance(header, bool):
        raise DataError(f"header must be True or False, not {header!r}. To pass lines, use skip.")
    if not isinstance(skip, Integral) or skip < 0:
        raise DataError(f"skip must be a count of lines, not {skip!r}.")
    if na is not MISSING:
        markers = na if isinstance(na, Iterable) and not isinstance(na, str) else [na]
        na = tuple(str(marker).strip() for marker in markers)
    path, numbers = os.path.expanduser(path), tuple(read_names("numbers", numbers))
    text = tuple(read_names("text", text))
    if both := [name for name in text if name in numbers]:
        raise DataError(f"numbers= and text= both name {both[0]!r}. Leave it out of one.")
    return Csv(
        path, sep, decimal, encoding, header, int(skip), tuple(na), quote, rows, numbers, text
    )


def option(name: str, value: object) -> str:
    """An option as a message names it. The command turns that into its flag."""
    return f"fl.csv(path, {name}={value!r})"
