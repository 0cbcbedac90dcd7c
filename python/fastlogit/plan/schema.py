"""The plan: how raw columns become a model's columns, as plain data.

`entries` has the types of that data.
"""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .expr import Expr, columns_of, missing_test

INTERCEPT = "(Intercept)"


class Input(NamedTuple):
    """A raw column, and whether it held a "number", a "logical" or "text" in training."""

    name: str
    kind: str


class Term(NamedTuple):
    """A term of the model."""

    name: str
    variables: tuple[dict[str, Any], ...]
    """The entries of ``data["variables"]`` that the term multiplies."""
    columns: slice
    """Where its coefficients are in :attr:`Plan.names`."""


class Plan:
    """A model's inputs, learnt transforms, levels and codings.

    Fits share plans, so `data` must never be changed in place.
    """

    data: dict[str, Any]

    def __init__(self, data: dict[str, Any]) -> None:
        self.__dict__["data"] = data

    @classmethod
    def for_matrix(cls, column_names: Iterable[str], intercept: bool) -> Self:
        """The plan that takes each of these columns as it is."""
        names = list(column_names)
        return cls(
            {
                "inputs": [{"name": name, "kind": "number"} for name in names],
                "variables": [
                    {"kind": "number", "name": name, "expr": {"column": name}} for name in names
                ],
                "intercept": intercept,
                "terms": [
                    {"name": name, "parts": [{"variable": position}], "columns": [name]}
                    for position, name in enumerate(names)
                ],
                "offset": None,
            }
        )

    @property
    def intercept(self) -> bool:
        """Whether the first coefficient is an intercept."""
        return bool(self.data["intercept"])

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The coefficients' names, in order."""
        names = [INTERCEPT] if self.intercept else []
        for term in self.data["terms"]:
            names += term["columns"]
        return tuple(names)

    @cached_property
    def inputs(self) -> tuple[Input, ...]:
        """The raw columns that a prediction needs."""
        return tuple(Input(entry["name"], entry["kind"]) for entry in self.data["inputs"])

    @cached_property
    def required(self) -> tuple[str, ...]:
        """The raw columns without which a row cannot be scored."""
        return tuple(entry["name"] for entry in self.data["inputs"] if not entry.get("optional"))

    @cached_property
    def optional(self) -> tuple[str, ...]:
        """The raw columns that may be missing."""
        return tuple(entry["name"] for entry in self.data["inputs"] if entry.get("optional"))

    @property
    def keeps_missing(self) -> bool:
        """Whether every raw column may be missing, as under ``missing="keep"``."""
        return bool(self.optional) and not self.required

    @cached_property
    def lacks(self) -> tuple[tuple[str, Expr], ...]:
        """The variables that a row with every required column can still lack, with their tests."""
        tests = (
            (variable["name"], missing_test(variable["expr"], self.optional))
            for variable in self.data["variables"]
            if self.optional and not any(None in own for own in variable.get("levels", ()))
        )
        return tuple((name, test) for name, test in tests if test is not None)

    @property
    def remarks(self) -> tuple[str, ...]:
        """Sentences for the summary about what was learnt, such as how gaps are filled."""
        return tuple(self.data.get("remarks", ()))

    @cached_property
    def bounds(self) -> dict[str, tuple[float | None, float | None]]:
        """The limits that the formula itself puts on terms' coefficients, for monotone bins."""
        return {
            term.name: (0.0, None)
            for term in self.terms
            if len(term.variables) == 1 and term.variables[0].get("monotone")
        }

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        """The terms, without the intercept."""
        terms = []
        start = int(self.intercept)
        for term in self.data["terms"]:
            variables = tuple(self.data["variables"][part["variable"]] for part in term["parts"])
            stop = start + len(term["columns"])
            terms.append(Term(term["name"], variables, slice(start, stop)))
            start = stop
        return tuple(terms)

    def only(self, positions: Iterable[int], *, intercept: bool = False) -> "Plan":
        """The plan of some terms alone, with the variables and inputs that they need."""
        terms = [self.data["terms"][position] for position in positions]
        used = dict.fromkeys(part["variable"] for term in terms for part in term["parts"])
        places = {variable: place for place, variable in enumerate(used)}
        variables = [self.data["variables"][variable] for variable in used]
        read = {name for variable in variables for name in columns_of(variable["expr"])}
        terms = [
            term
            | {"parts": [part | {"variable": places[part["variable"]]} for part in term["parts"]]}
            for term in terms
        ]
        inputs = [entry for entry in self.data["inputs"] if entry["name"] in read]
        own = {"inputs": inputs, "variables": variables, "terms": terms}
        return Plan(own | {"intercept": intercept, "offset": None})

    @cached_property
    def compiled(self) -> "_core.Plan":
        """The plan as the core runs it."""
        return _core.Plan(json.dumps(self.data, allow_nan=False))

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("a plan cannot be changed")

    def __reduce__(self) -> tuple[type[Self], tuple[dict[str, Any]]]:
        return type(self), (self.data,)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Plan) and self.data == other.data

    def __hash__(self) -> int:
        return hash(self.names)

    def __repr__(self) -> str:
        return f"<Plan: {len(self.terms)} terms, {len(self.names)} columns>"


class MatrixColumns(NamedTuple):
    """Stands in for the plan of a matrix, which may be too wide to spell out on every fit."""

    width: int
    """Without the intercept."""
    intercept: bool
    labels: tuple[str, ...] | None = None

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.labels or tuple(f"x{j + 1}" for j in range(self.width))

    @property
    def names(self) -> tuple[str, ...]:
        return (INTERCEPT,) * self.intercept + self.inputs


def width_of(variable: Mapping[str, Any], coding: Any = None) -> int:
    """How many columns a variable gives a term in which it has this coding."""
    if variable["kind"] != "factor":
        return len(variable["coefficients"]) if variable["kind"] == "curve" else 1
    if isinstance(coding, dict):
        return len(coding["matrix"][0])
    return len(variable["levels"]) - int(coding != "full")


def column_indices(
    widths: Sequence[int], are_indicators: Sequence[bool], cells: Sequence[int]
) -> list[NDArray[np.intp]]:
    """For each part of a term that has only some `cells`, which of its columns each column uses."""
    shapes = [
        [width for width, own in zip(widths, are_indicators, strict=True) if own == wanted] or [1]
        for wanted in (False, True)
    ]
    products = np.arange(math.prod(shapes[0]))
    positions = np.repeat(products, len(cells)), np.tile(np.array(cells, np.intp), len(products))
    by_kind = [
        iter(np.unravel_index(own, shape, "F"))
        for own, shape in zip(positions, shapes, strict=True)
    ]
    indices = [next(by_kind[own]) for own in are_indicators]
    order = np.lexsort(indices)
    return [index[order] for index in indices]
