"""Gives each term its columns, with R's contrasts and R's names."""

import math
from collections.abc import Iterator
from itertools import product

import numpy as np

from ..plan.entries import Coding, PartEntry, TermEntry
from ..plan.evidence import weights_of_evidence
from ..plan.schema import column_indices, width_of
from ..util.errors import DataError, UnsupportedError
from . import limits
from .curves import orthonormalise
from .groups import ObservedCells
from .terms import TermList
from .values import Scope
from .variables import Variable

Parts = list[tuple[Variable, bool]]
"""A term's variables, each with whether it is a factor that has a column for every level."""


def code_terms(
    layout: TermList, variables: dict[str, Variable], scope: Scope, full_coding: bool
) -> list[TermEntry]:
    """The plan's terms.

    Under `full_coding`, which suits a penalty, a factor has a column for every level unless the
    formula chose its contrasts, and a cross of factors has only the cells that occur.
    """
    always_full = {name for name, own in variables.items() if full_coding and own.may_be_full}
    in_full = [full | always_full for full in _in_full(layout.terms, variables, layout.intercept)]
    terms = [
        [(variables[name], name in full) for name in term]
        for term, full in zip(layout.terms, in_full, strict=True)
    ]
    cells = scope.each(lambda parts: _cells(parts, scope) if full_coding else None, terms)
    _check_size(layout, terms, cells)
    positions = {name: position for position, name in enumerate(variables)}
    return [_term(parts, own, positions) for parts, own in zip(terms, cells, strict=True)]


def _term(parts: Parts, cells: tuple[int, ...] | None, positions: dict[str, int]) -> TermEntry:
    names = [variable.entry["name"] for variable, _ in parts]
    if len(parts) > 1 and any(variable.entry.get("monotone") for variable, _ in parts):
        raise UnsupportedError(
            f"the trend of monotone bins cannot be held in the interaction {':'.join(names)}."
        )
    entries, labels = [], []
    for name, part in zip(names, parts, strict=True):
        coding, suffixes = _code(*part)
        entry = PartEntry(variable=positions[name])
        entries.append(entry | {"coding": coding} if coding else entry)
        labels.append([name + suffix for suffix in suffixes])
    term = TermEntry(name=":".join(names), parts=entries, columns=[])
    if cells is None:
        return term | {"columns": [":".join(own[::-1]) for own in product(*labels[::-1])]}
    indices = column_indices(
        list(map(len, labels)), [_is_indicator(*part) for part in parts], cells
    )
    chosen = (
        map(own.__getitem__, index.tolist()) for own, index in zip(labels, indices, strict=True)
    )
    return term | {"cells": list(cells), "columns": list(map(":".join, zip(*chosen, strict=True)))}


def _cells(parts: Parts, scope: Scope) -> tuple[int, ...] | None:
    """The cells that occur of a cross of factors, or None if all do."""
    factors = [part for part in parts if _is_indicator(*part)]
    if len(factors) < 2:
        return None
    label = ":".join(variable.entry["name"] for variable, _ in parts)
    if (count := math.prod(_width(*part) for part in factors)) > limits.CELLS:
        raise DataError(f"{label} has too many combinations to number. Cross fewer factors.")
    entries = tuple(variable.entry for variable, _ in factors)
    cells: tuple[int, ...] = scope.learn(
        ObservedCells(label, tuple(full for _, full in factors), entries)
    )
    return cells if len(cells) < count else None


def _check_size(layout: TermList, terms: list[Parts], cells: list[tuple[int, ...] | None]) -> None:
    """Refuse a model that is too large, before its names and contrasts are made."""
    widths = [
        math.prod(_width(*part) for part in parts if own is None or not _is_indicator(*part))
        * (1 if own is None else len(own))
        for parts, own in zip(terms, cells, strict=True)
    ]
    if (total := sum(widths) + layout.intercept) > limits.COLUMNS:
        widest, term = max(zip(widths, layout.terms, strict=True))
        raise DataError(
            f"the model would have {total:,} coefficients, {widest:,} of them for "
            f"{':'.join(term)}, and the limit is {limits.COLUMNS:,}. Merge levels, or leave terms "
            "out."
        )
    lengths = (sum(map(len, term)) for term in layout.terms)
    if sum(map(int.__mul__, widths, lengths)) > limits.NAMES:
        raise DataError(
            f"the coefficients' names would pass the limit of {limits.NAMES:,} characters. "
            "Give long expressions short names, as columns of the data."
        )
    entries = 0
    for variable, full in (part for parts in terms for part in parts):
        if variable.contrasts in limits.CONTRAST_LEVELS and not full:
            width, name = _width(variable, full), variable.entry["name"]
            if width >= (most := limits.CONTRAST_LEVELS[variable.contrasts]):
                raise DataError(
                    f"{name} has {width + 1:,} levels, and the limit for {variable.contrasts} "
                    f"contrasts is {most:,}. Write C({name}, treatment)."
                )
            if (entries := entries + width**2) > limits.NUMBERS:
                raise DataError(
                    f"the contrasts pass the limit of {limits.NUMBERS:,} numbers at {name}. "
                    "Use treatment contrasts for factors with many levels."
                )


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
        factors = [name for name in term if _has_contrasts(variables[name])]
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


def _has_contrasts(variable: Variable) -> bool:
    """Whether it is a factor, and not supervised bins, which act as one number."""
    return variable.contrasts not in (None, "evidence")


def _is_indicator(variable: Variable, full: bool) -> bool:
    return full or variable.contrasts == "treatment"


def _width(variable: Variable, full: bool) -> int:
    if variable.contrasts == "evidence":
        return 1
    return width_of(variable.entry, "full" if full else None)


def _code(variable: Variable, full: bool) -> tuple[Coding | None, list[str]]:
    """A part's coding, and what its columns add to the variable's name."""
    entry, contrasts = variable.entry, variable.contrasts
    width = _width(variable, full)
    if variable.suffixes:
        return None, list(variable.suffixes)
    if contrasts == "evidence":
        return {"matrix": weights_of_evidence(entry["counts"])[:, None].tolist()}, [""]
    if not contrasts:
        return None, [str(k + 1) for k in range(width)] if width > 1 else [""]
    if full:
        return "full", entry["labels"]
    if contrasts == "treatment":
        return "treatment", entry["labels"][1:]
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
