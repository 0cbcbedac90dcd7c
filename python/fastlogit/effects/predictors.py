"""A model seen by variable: the terms that each one is in, and the values that it can take."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..plan.derivative import ONE, ZERO, derivative, jumps, slope_factors
from ..plan.expr import Expr, columns_of
from ..plan.levels import label_of
from ..plan.names import find_name
from ..plan.schema import Plan
from ..text import numbers
from ..util.checks import check_names, check_number, read_dict, read_names

Variable = dict[str, Any]


class SubPlan(NamedTuple):
    """Some of a model's terms as a plan of their own."""

    plan: Plan
    columns: NDArray[np.intp]
    """For each of this plan's columns, its position in the model's design."""


class Setting(NamedTuple):
    """A variable at one value: a level of a factor, or a point on a numeric scale."""

    name: str
    label: str
    value: Any
    """What to put in the column `name`. A derived factor takes its level's position."""
    factor: Variable | None = None
    position: int = 0

    @classmethod
    def of_number(cls, name: str, value: float) -> Setting:
        return cls(name, numbers.cell(value), value)

    @classmethod
    def of_values(cls, name: str, values: Sequence[Any], kind: str) -> list[Setting]:
        """Some values of a raw column, taken as levels."""
        levels = [[value if isinstance(value, str) else float(value)] for value in values]
        labels = [label_of(value, kind) for (value,) in levels]
        factor = {"kind": "factor", "name": name, "expr": {"column": name}, "other": len(levels)}
        factor |= {"levels": [*levels, [None]], "labels": [*labels, ""]}
        return cls.of_factor(name, factor, kind)[:-1]

    @classmethod
    def of_factor(cls, name: str, factor: Variable, kind: str) -> list[Setting]:
        """The levels of one of a plan's factors."""
        values = [_value_in(own, kind) for own in factor["levels"]]
        values = list(range(len(values))) if _is_derived(factor) else values
        labelled = enumerate(zip(factor["labels"], values, strict=True))
        return [cls(name, label, value, factor, k) for k, (label, value) in labelled]

    @classmethod
    def zero_and_one(cls, name: str) -> list[Setting]:
        """The two levels of a numeric column that holds nothing else."""
        return cls.of_values(name, [0, 1], "number")


@dataclass(eq=False)
class Predictor:
    """A raw column, or a derived factor such as ``cut(age, 3)`` that stands in for its columns."""

    plan: Plan
    name: str
    kind: str
    variables: list[Variable] = field(default_factory=list)
    """The plan's variables that read it."""
    terms: list[int] = field(default_factory=list)
    in_offset: bool = False
    is_derived: bool = False
    """A derived factor is set to its levels directly, and not through its raw columns."""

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
        """If it enters through one linear function, such as ``x / 10``, that function's slope."""
        variable = self.variables[0]
        if len(self.variables) > 1 or self.in_offset or variable["kind"] != "number":
            return None
        slope = derivative(variable["expr"], self.name).get("value")
        return None if not slope or self.jumps else float(slope)

    @property
    def column(self) -> int | None:
        """Its column of the design, if it is a straight line that is in no interaction."""
        term = self.plan.terms[self.terms[0]]
        is_alone = len(self.terms) == len(term.variables) == 1
        return term.columns.start if is_alone and self.scale is not None else None

    @property
    def jumps(self) -> bool:
        """Whether the model may jump as this number changes."""
        exprs = [v["expr"] for v in self.variables if not marks_missing(v)]
        exprs += [self.plan.data["offset"]] * self.in_offset
        return any(jumps(expr, self.name) for expr in exprs)

    @cached_property
    def is_weight_of_evidence(self) -> bool:
        """Whether three or more bins share a coefficient, by their weights of evidence.

        The covariance takes those weights as known, so it gives no error for any one bin.
        """
        return any(
            len(variable.get("counts", ())) > 2
            and isinstance(coding, dict)
            and len(coding["matrix"][0]) == 1
            for at in self.terms
            for variable, coding in self._parts(at)
            if any(variable is own for own in self.variables)
        )

    @property
    def when_present(self) -> Predictor:
        """The predictor without any terms that only mark missing values, if it has others."""
        every = self.plan.terms
        terms = [at for at in self.terms if not all(map(marks_missing, every[at].variables))]
        variables = [variable for variable in self.variables if not marks_missing(variable)]
        is_changed = variables and len(terms) < len(self.terms)
        return replace(self, variables=variables, terms=terms) if is_changed else self

    @cached_property
    def levels(self) -> list[Setting] | None:
        """Its levels, the reference first. None if the plan does not list them."""
        factor, name, kind = self.factor, self.name, self.kind
        if factor is None:
            return Setting.of_values(name, [False, True], kind) if kind == "logical" else None
        if len(self.variables) > 1 and any(len(values) > 1 for values in factor["levels"]):
            # Values that this factor merges may differ in another variable.
            listed = [value for values in factor["levels"] for value in values if value is not None]
            return Setting.of_values(name, listed, kind)
        return Setting.of_factor(name, factor, kind)

    @property
    def prefix(self) -> str:
        """What comes before a level's label in the name of its row, as in a coefficient's."""
        return str(self.factor["name"]) if self.factor else self.name

    @cached_property
    def observed(self) -> SubPlan:
        """The terms, and any offset, that change with it."""
        offset = self.plan.data["offset"] if self.in_offset else None
        return self._sub_plan([(at, self._parts(at)) for at in self.terms], offset)

    @cached_property
    def settable(self) -> SubPlan:
        """Those terms, reading this predictor's value from a column of its name."""
        plan, columns = self.observed
        return SubPlan(with_settable(plan, [self.name]), columns)

    @cached_property
    def slopes(self) -> SubPlan | None:
        """The slopes of those terms by the product rule, or None if they are all flat."""
        terms = []
        for at in self.terms:
            parts = self._parts(at)
            for k, (variable, _) in enumerate(parts):
                if factors := [(v, None) for v in slope_factors(variable, self.name)]:
                    terms.append((at, [*parts[:k], *factors, *parts[k + 1 :]]))
        offset = derivative(self.plan.data["offset"], self.name) if self.in_offset else ZERO
        return self._sub_plan(terms, None if offset == ZERO else offset) if terms else None

    def _parts(self, at: int) -> list[tuple[Variable, Any]]:
        parts = self.plan.data["terms"][at]["parts"]
        return [(self.plan.data["variables"][p["variable"]], p.get("coding")) for p in parts]

    def _sub_plan(
        self, terms: list[tuple[int, list[tuple[Variable, Any]]]], offset: Expr | None
    ) -> SubPlan:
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
        data = {"variables": used, "terms": entries, "offset": offset, "intercept": False}
        return SubPlan(_with_inputs(data, self.plan.data["inputs"]), np.concatenate(columns))


def with_settable(plan: Plan, names: Collection[str]) -> Plan:
    """The plan in which the derived factors of these names read a column of their own name."""
    variables, inputs = list(plan.data["variables"]), list(plan.data["inputs"])
    for at, variable in enumerate(variables):
        if _is_derived(variable) and (name := variable["name"]) in names:
            positions = [[float(k)] for k in range(len(variable["levels"]))]
            variables[at] = variable | {"expr": {"column": name}, "levels": positions}
            inputs.append({"name": name, "kind": "number"})
    if len(inputs) == len(plan.inputs):
        return plan
    return _with_inputs(plan.data | {"variables": variables}, inputs)


def raw_predictors(plan: Plan) -> dict[str, Predictor]:
    """Each raw column that is in a term, in the order of the terms. The plan caches the answer."""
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


def predictors_of(plan: Plan, keep_raw: Collection[str] = ()) -> dict[str, Predictor]:
    """The model's variables by name: its raw columns, but for those that only make a factor.

    ``cut(age, 3)`` replaces `age`, unless another term reads `age` or it is in `keep_raw`.
    """
    columns, readers = raw_predictors(plan), defaultdict(list)
    for predictor in columns.values():
        for variable in predictor.variables:
            readers[id(variable)].append(predictor)
    found = {}
    for predictor in columns.values():
        variable = predictor.variables[0]
        if _is_derived(variable) and all(
            len(other.variables) == 1 and not other.in_offset and other.name not in keep_raw
            for other in readers[id(variable)]
        ):
            described = plan, variable["name"], "number", [variable], predictor.terms
            found[variable["name"]] = Predictor(*described, is_derived=True)
        else:
            found[predictor.name] = predictor
    return found


def by_any_name(plan: Plan, predictors: dict[str, Predictor]) -> dict[str, Predictor]:
    """The predictors under their own names, their factors', and those of their raw columns."""
    raw = raw_predictors(plan)
    by_column = {
        name: predictors.get(name) or predictors[column.variables[0]["name"]]
        for name, column in raw.items()
    }
    return by_column | {own.prefix: own for own in predictors.values()} | predictors


def read_known(argument: str, given: Any, known: Iterable[str]) -> list[str]:
    """Read one name or several, each spelt as the model spells it."""
    known = dict.fromkeys(known)
    names = [find_name(name, known) or name for name in read_names(argument, given)]
    check_names(argument, names, known)
    return names


def marks_missing(variable: Variable) -> bool:
    """Whether a variable only tells whether columns are missing, as ``is.na(x)`` does."""
    return not any(columns_of(variable["expr"], tested=False))


def where_present(expr: Expr) -> Expr:
    """An expression as it is in the rows that lack nothing: `x` for ``impute(x)``."""
    if "call" not in expr:
        return expr
    function, operands = expr["call"]
    if function == "ifelse" and "missing" in operands[0]:
        return where_present(operands[2])
    return {"call": [function, [where_present(operand) for operand in operands]]}


def read_units(argument: str, units: Any, known: Iterable[str]) -> dict[str, float]:
    """Read an argument that gives some numeric columns a unit or a step each."""
    units = read_dict(argument, units, '{"age": 10}')
    units = dict(zip(read_known(argument, units, known), units.values(), strict=True))
    for name, unit in units.items():
        check_number(f"{argument}[{name!r}]", unit, "other than 0", bool)
    return {name: float(unit) for name, unit in units.items()}


def _columns_in(exprs: Iterable[Expr]) -> list[str]:
    return list(dict.fromkeys(name for expr in exprs for name in columns_of(expr)))


def _with_inputs(data: dict[str, Any], inputs: list[dict[str, Any]]) -> Plan:
    """A plan with just those of the inputs that its variables and its offset read."""
    names = _columns_in([data["offset"] or ONE, *(v["expr"] for v in data["variables"])])
    by_name = {entry["name"]: entry for entry in inputs}
    return Plan(data | {"inputs": [by_name[name] for name in names]})


def _is_derived(variable: Variable) -> bool:
    return bool(variable["kind"] == "factor" and "column" not in variable["expr"])


def _value_in(level: list[Any], kind: str) -> Any:
    """A value that falls in a level. One that lists none takes all that the others do not."""
    if not level:
        return "\0" if kind == "text" else 1e300
    value = next((value for value in level if value is not None), None)
    return bool(value) if kind == "logical" and value is not None else value
