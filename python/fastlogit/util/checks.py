"""Checks of the kinds of argument that the analyses share."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np

from .errors import DataError, listing, suggestion


def check_share(name: str, value: Any, *, ends: bool = False) -> None:
    """Refuse an argument that is not between 0 and 1, which `ends` allows themselves."""
    check_number(name, value, "between 0 and 1", lambda x: 0 <= x <= 1 if ends else 0 < x < 1)


def check_flags(**flags: Any) -> None:
    """Refuse what only passes for true, as the text "no" would."""
    for name, value in flags.items():
        if not isinstance(value, int | np.bool_) or value not in (0, 1):
            raise DataError(f"{name} must be True or False, not {value!r}.")


def read_names(argument: str, given: Any) -> list[str]:
    """One name or several, as a list."""
    is_several = isinstance(given, Iterable) and not isinstance(given, str)
    names = list(given) if is_several else [given]
    if not all(isinstance(name, str) for name in names):
        raise DataError(f"{argument} must be given by name, as text, not as {given!r}.")
    return names


def check_names(argument: str, given: Iterable[Any], known: Iterable[str]) -> None:
    """Refuse a name that the model does not have."""
    known = dict.fromkeys(known)
    for name in read_names(argument, given):
        if name not in known:
            hint = suggestion(name, known)
            hint = hint or f" It can name {listing(list(known), last='or')}." * bool(known)
            raise DataError(f"{argument} names {name!r}, which it cannot apply to here.{hint}")


def read_dict(argument: str, given: Any, example: str) -> dict[Any, Any]:
    """A dict or a Series as a dict. None is an empty one."""
    if given is not None and not hasattr(given, "items"):
        raise DataError(f"{argument} must be a dict such as {example}, not {given!r}.")
    return {} if given is None else dict(given.items())


def generator_of(seed: Any) -> np.random.Generator:
    """NumPy's generator for a seed of any kind that it takes."""
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise DataError(
            f"seed must be a whole number of at least 0, or a NumPy Generator, not {seed!r}."
        ) from None


def check_number(name: str, value: object, bounds: str, is_within: Callable[[Any], bool]) -> None:
    """Refuse an argument that is not a finite number within its bounds."""
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_number and math.isfinite(value) and is_within(value)):  # type: ignore[arg-type]
        raise DataError(f"{name} must be a number {bounds}, not {value!r}.")


def check_count(name: str, value: object) -> None:
    """Refuse an argument that is not a whole number of at least 1."""
    if not isinstance(value, Integral) or isinstance(value, bool) or not 1 <= int(value) < 2**63:
        raise DataError(f"{name} must be a whole number of at least 1, not {value!r}.")


def check_path(path: object) -> None:
    """Refuse an argument that is not a file's path. `open` would take a number for a descriptor."""
    if not isinstance(path, str | os.PathLike):
        raise DataError(f"path must be a file's path, not {type(path).__name__}.")
