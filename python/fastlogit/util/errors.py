"""The exceptions and warnings, and the phrases that their messages share."""

import importlib
import os
import sys
import warnings
from collections.abc import Collection, Iterable, Sequence
from types import FrameType
from typing import Any


class Error(Exception):
    """The base of every exception that fastlogit raises."""


class FormulaError(Error, ValueError):
    """A formula cannot be read, or asks for something that does not exist."""


class DataError(Error, ValueError):
    """The data, or an argument, cannot be used as given."""


class ArgumentError(DataError, TypeError):
    """A call has an argument that the function does not take, or lacks one that it needs."""


class NotFiniteError(DataError):
    """A matrix of predictors holds a NaN or an infinity."""


class SeparationError(Error, ValueError):
    """The predictors tell the classes apart perfectly, so no estimate exists."""


class ConvergenceError(Error, ValueError):
    """The solver did not reach the estimate."""


class FormatError(Error, ValueError):
    """A model file is cut short, damaged, or from a newer release."""


class UnsupportedError(Error, ValueError):
    """This model, source or export target cannot give a right answer to the request."""


class SeparationWarning(UserWarning):
    """Some coefficients have no finite estimate."""


class ConvergenceWarning(UserWarning):
    """A solver whose step count the user fixed stopped short of the estimate."""


class DataWarning(UserWarning):
    """The data is used as given, but may not be what was meant."""


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the user's line, however deep in the package the cause is found."""
    package = os.path.dirname(os.path.dirname(__file__)) + os.sep
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def listing(items: Sequence[object], *, most: int = 8, last: str = "and") -> str:
    """Items as a phrase: ``'a', 'b' and 'c'``."""
    shown = [repr(item) for item in items[:most]]
    if len(items) > most:
        shown.append(f"{len(items) - most:,} more")
    return f" {last} ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def counted(count: int, noun: str) -> str:
    """Such as "1 set" or "1,204 sets"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def suggestion(name: object, known: Iterable[object]) -> str:
    """A sentence, with a space before it, that offers the nearest known name; or nothing."""
    import difflib

    by_folded = {str(candidate).casefold(): candidate for candidate in known}
    nearest = difflib.get_close_matches(str(name).casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""


def check_choice(argument: str, value: object, choices: Collection[object]) -> None:
    """Refuse a value that is not one of an argument's choices."""
    if not isinstance(value, str | None) or value not in choices:
        allowed = listing(list(choices), last="or")
        raise DataError(f"{argument} must be {allowed}, not {value!r}.{suggestion(value, choices)}")


def require(module: str, extra: str) -> Any:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f'This needs {module}. In a clone of fastlogit, run: pip install ".[{extra}]"'
        ) from error
