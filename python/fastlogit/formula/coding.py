"""Gives each term its columns, with R's contrasts and R's names."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..plan.schema import width_of
from ..util.errors import DataError
from . import limits
from .curves import orthonormalise
from .variables import Variable


def code_terms(
    terms: list[tuple[str, ...]], variables: dict[str, Variable], intercept: bool
) -> list[dict[str, Any]]:
    """The plan's terms."""
    in_full = list(_in_full(terms, variables, intercept))
    widths = [
        math.prod(_width(variables[name], name in full) for name in term)
        for term, full in zip(terms, in_full, strict=True)
    ]
    if sum(widths) + intercept > limits.COLUMNS:
        widest, term = max(zip(widths, terms, strict=True))
        raise DataError(
            f"the model would have {sum(widths) + intercept:,} coefficients, {widest:,} of them "
            f"for {':'.join(term)}, and the limit is {limits.COLUMNS:,}. Merge levels, or leave "
            "terms out."
        )
    spelt = (width * sum(map(len, term)) for width, term in zip(widths, terms, strict=True))
    if sum(spelt) > limits.NAMES:
        raise DataError(
            f"the coefficients' names would pass the limit of {limits.NAMES:,} characters. "
            "Give long expressions short names, as columns of the data."
        )
    entries = 0
    positions = {name: position for position, name in enumerate(variables)}
    coded = []
    for term, full in zip(terms, in_full, strict=True):
        parts, columns = [], [""]
        for name in term:
            coding, suffixes = _code(variables[name], name in full)
            entries += len(suffixes) ** 2 * isinstance(coding, dict)
            if entries > limits.NUMBERS:
                raise DataError(
                    f"the contrasts pass the limit of {limits.NUMBERS:,} numbers at {name}. "
                    "Use treatment contrasts for factors with many levels."
                )
            parts.append({"variable": positions[name]} | ({"coding": coding} if coding else {}))
            start = f":{name}" if len(parts) > 1 else name
            columns = [f"{before}{start}{suffix}" for suffix in suffixes for before in columns]
        coded.append({"name": ":".join(term), "parts": parts, "columns": columns})
    return coded


def _in_full(
    terms: list[tuple[str, ...]], variables: dict[str, Variable], intercept: bool
) -> Iterator[set[str]]:
    """For each term, the factors that get a column for every level.

    R's rule: those without which the term is in no earlier term. With no intercept, the first
    factor of all takes its place.
    """
    earlier: dict[str, set[int]] = {name: set() for name in variables}
    seen: set[tuple[str, ...]] = {()}
    for position, term in enumerate(terms):
        factors = [name for name in term if variables[name].contrasts]
        full = set()
        for factor in factors:
            margin = tuple(name for name in term if name != factor)
            if margin not in seen and not set.intersection(*(earlier[name] for name in margin)):
                full.add(factor)
        if factors and not intercept:
            full.add(factors[0])
            intercept = True
        yield full
        seen.add(term)
        for name in term:
            earlier[name].add(position)


def _width(variable: Variable, full: bool) -> int:
    return width_of(variable.entry, "full" if full else None)


def _code(variable: Variable, full: bool) -> tuple[str | dict[str, Any] | None, list[str]]:
    """A part's coding, and what its columns add to the variable's name."""
    entry, contrasts = variable
    width = _width(variable, full)
    if not contrasts:
        return None, [str(k + 1) for k in range(width)] if width > 1 else [""]
    if full:
        return "full", entry["labels"]
    if contrasts == "treatment":
        return "treatment", entry["labels"][1:]
    if width >= (most := limits.CONTRAST_LEVELS[contrasts]):
        raise DataError(
            f"{entry['name']} has {width + 1:,} levels, and the limit for {contrasts} contrasts "
            f"is {most:,}. Write C({entry['name']}, treatment)."
        )
    suffixes = [str(k + 1) for k in range(width)]
    if contrasts == "poly":
        matrix = orthonormalise(np.linspace(-1, 1, width + 1), None, width)[0][1:].T
        # The odd polynomials are 0 at a middle level, where rounding would pass for a value.
        matrix[np.arange(width + 1) * 2 == width, ::2] = 0
        suffixes = [".L", ".Q", ".C", *(f"^{suffix}" for suffix in suffixes[3:])][:width]
    elif contrasts == "sum":
        matrix = np.vstack([np.eye(width), -np.ones(width)])
    else:
        matrix = np.diag(np.arange(1.0, width + 1), -1)[:, :-1] - np.tri(width, width + 1).T
    return {"matrix": matrix.tolist()}, suffixes
