"""A model by variable: for each, the terms that it is in and how it can be changed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..formula.levels import label_of
from ..plan.derivative import ONE, ZERO, derivative, jumps, slope_factors
from ..plan.schema import Expr, Plan, columns_of
from ..util.checks import check_names, check_number, read_dict

Variable = dict[str, Any]


class Piece(NamedTuple):
    """Some of a model's terms as a plan of their own."""

    plan: Plan
    columns: NDArray[np.intp]
    """The model's coefficient for each of this plan's columns."""


@dataclass(eq=False)
class Predictor:
    """A raw column, or a factor such as ``cut(age, 3)`` that is its columns' only use."""

    plan: Plan
    name: str
    kind: str
    variables: list[Variable] = field(default_factory=list)
    """The plan's variables that read it."""
    terms: list[int] = field(default_factory=list)
    in_offset: bool = False
    is_derived: bool = False
    """Whether it is such a factor, whose levels are then set directly."""

    @cached_property
    def factor(self) -> Variable | None:
        """The factor whose levels are this predictor's values."""
        own = (v for v in self.variables if self.is_derived or "column" in v["expr"])
        return next((variable for variable in own if variable["kind"] == "factor"), None)

    @property
    def is_discrete(self) -> bool:
        return self.kind != "number" or self.factor is not None

    @cached_property
    def partners(self) -> list[str]:
        """The other raw columns on which its effect on the link scale depends."""
        exprs = [v["expr"] for at in self.terms for v in self.plan.terms[at].variables]
        exprs += [self.plan.data["offset"]] * self.in_offset
        own = set(columns_of(self.variables[0]["expr"])) if self.is_derived else {self.name}
        return [name for name in _columns_in(exprs) if name not in own]

    @cached_property
    def scale(self) -> float | None:
        """If it is a number that enters by one straight line, what a unit of it is there."""
        variable = self.variables[0]
        if len(self.variables) > 1 or self.in_offset or variable["kind"] != "number":
            return None
        slope = derivative(variable["expr"], self.name).get("value")
        return None if not slope or self.jumps else float(slope)

    @property
    def column(self) -> int | None:
        """Its coefficient, if it is a straight line in no interaction."""
        term = self.plan.terms[self.terms[0]]
        is_alone = len(self.terms) == len(term.variables) == 1
        return term.columns.start if is_alone and self.scale is not None else None

    @property
    def jumps(self) -> bool:
        """Whether the model may jump as this number changes."""
        exprs = [v["expr"] for v in self.variables] + [self.plan.data["offset"]] * self.in_offset
        return any(jumps(expr, self.name) for expr in exprs)

    def levels(self) -> dict[str, Any] | None:
        """A value for each label, the reference first; None if only the data can tell."""
        if self.factor is None:
            return {"FALSE": False, "TRUE": True} if self.kind == "logical" else None
        groups = dict(zip(self.factor["labels"], self.factor["levels"], strict=True))
        if len(self.variables) > 1 and any(len(values) > 1 for values in groups.values()):
            # Values that this factor merges may differ in another variable.
            groups = {label_of(v, self.kind): [v] for values in groups.values() for v in values}
        as_value = bool if self.kind == "logical" else lambda value: value
        return {label: as_value(values[0]) for label, values in groups.items()}

    @property
    def prefix(self) -> str:
        """What comes before a level's label in the name of its row, as in a coefficient's."""
        return str(self.factor["name"]) if self.factor else self.name

    @cached_property
    def observed_piece(self) -> Piece:
        """The terms, and any offset, that change with it."""
        offset = self.plan.data["offset"] if self.in_offset else None
        return self._piece([(at, self._parts(at)) for at in self.terms], offset)

    @cached_property
    def piece(self) -> Piece:
        """Those terms, reading its value from a column of its name."""
        if not self.is_derived:
            return self.observed_piece
        (factor,) = self.variables
        settable = factor | {"expr": {"column": self.name}}
        terms = [
            (at, [(settable if v is factor else v, coding) for v, coding in self._parts(at)])
            for at in self.terms
        ]
        return self._piece(terms, None)

    @cached_property
    def slope_piece(self) -> Piece | None:
        """The slopes of those terms by the product rule, or None if they are all flat."""
        terms = []
        for at in self.terms:
            parts = self._parts(at)
            for k, (variable, _) in enumerate(parts):
                if factors := [(v, None) for v in slope_factors(variable, self.name)]:
                    terms.append((at, [*parts[:k], *factors, *parts[k + 1 :]]))
        offset = derivative(self.plan.data["offset"], self.name) if self.in_offset else ZERO
        return self._piece(terms, None if offset == ZERO else offset) if terms else None

    def _parts(self, at: int) -> list[tuple[Variable, Any]]:
        parts = self.plan.data["terms"][at]["parts"]
        return [(self.plan.data["variables"][p["variable"]], p.get("coding")) for p in parts]

    def _piece(
        self, terms: list[tuple[int, list[tuple[Variable, Any]]]], offset: Expr | None
    ) -> Piece:
        variables: dict[int, tuple[int, Variable]] = {}
        entries, columns = [], []
        for at, parts in terms:
            written = []
            for variable, coding in parts:
                position, _ = variables.setdefault(id(variable), (len(variables), variable))
                written.append({"variable": position} | ({"coding": coding} if coding else {}))
            entries.append(self.plan.data["terms"][at] | {"parts": written})
            span = self.plan.terms[at].columns
            columns.append(np.arange(span.start, span.stop))
        used = [variable for _, variable in variables.values()]
        kinds = dict(self.plan.inputs) | {self.name: self.kind}
        names = _columns_in([offset or ONE, *(variable["expr"] for variable in used)])
        inputs = [{"name": name, "kind": kinds[name]} for name in names]
        data = {"inputs": inputs, "variables": used, "terms": entries, "offset": offset}
        return Piece(Plan(data | {"intercept": False}), np.concatenate(columns))


def columns_of_model(plan: Plan) -> dict[str, Predictor]:
    """Each raw column that is in a term, in the order of the terms. It is kept with the plan."""
    found: dict[str, Predictor] | None = vars(plan).get("_predictors")
    if found is not None:
        return found
    kinds, found = dict(plan.inputs), {}
    in_offset = set(columns_of(plan.data["offset"] or ONE))
    for at, term in enumerate(plan.terms):
        for variable in term.variables:
            for name in _columns_in([variable["expr"]]):
                if name not in found:
                    found[name] = Predictor(plan, name, kinds[name], in_offset=name in in_offset)
                predictor = found[name]
                if not any(variable is known for known in predictor.variables):
                    predictor.variables.append(variable)
                if at not in predictor.terms[-1:]:
                    predictor.terms.append(at)
    vars(plan)["_predictors"] = found
    return found


def predictors_of(columns: Mapping[str, Predictor], stepped: Iterable[str] = ()) -> list[Predictor]:
    """The raw columns, with each that is read only by one derived factor replaced by that factor.

    Those in `stepped` are to be moved by a step, and so stay raw.
    """
    stepped, readers = set(stepped), defaultdict(list)
    for predictor in columns.values():
        for variable in predictor.variables:
            readers[id(variable)].append(predictor)
    found: dict[int, Predictor] = {}
    for predictor in columns.values():
        variable = predictor.variables[0]
        is_derived = variable["kind"] == "factor" and "column" not in variable["expr"]
        if is_derived and all(
            len(other.variables) == 1 and not other.in_offset and other.name not in stepped
            for other in readers[id(variable)]
        ):
            kind = "text" if isinstance(variable["levels"][0][0], str) else "number"
            described = predictor.plan, variable["name"], kind, [variable], predictor.terms
            found[id(variable)] = Predictor(*described, is_derived=True)
        else:
            found[id(predictor)] = predictor
    return list(found.values())


def read_units(argument: str, units: Any, known: Iterable[str]) -> dict[str, float]:
    """An argument that gives some numeric columns a unit or a step each."""
    units = read_dict(argument, units, '{"age": 10}')
    check_names(argument, units, known)
    for name, unit in units.items():
        check_number(f"{argument}[{name!r}]", unit, "other than 0", bool)
    return {name: float(unit) for name, unit in units.items()}


def _columns_in(exprs: Iterable[Expr]) -> list[str]:
    return list(dict.fromkeys(name for expr in exprs for name in columns_of(expr)))
