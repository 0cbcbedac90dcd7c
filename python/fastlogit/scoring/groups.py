"""A model with group effects as an ordinary plan with coefficients, for the scorer and exports."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from ..families.layout import ParameterLayout
from ..plan.schema import Plan, width_of
from ..results.groups import GroupEffects, GroupKey
from ..results.parameters import AliasConstraint, Estimates
from ..results.result import FitResult
from ..util.errors import UnsupportedError, check_choice
from ..util.typing import Floats
from .widening import LevelColumns, widened_relations, widened_separation

Effects = Literal["fitted", "zero", "average"]
EFFECTS = ("fitted", "zero", "average")

Part = dict[str, Any]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Expanded(FitResult):
    """A binomial model whose own columns are followed by those of its groups. It only scores."""

    spread: Floats
    """Functions × columns. Their squares sum to the variance of the effects that a row lacks."""
    groupings: tuple[GroupEffects, ...]


def check_effects(result: FitResult, effects: Effects) -> None:
    """Refuse a treatment of the groups that does not exist, or has no meaning for this model."""
    check_choice("effects", effects, EFFECTS)
    if effects != "fitted" and not result.is_mixed:
        raise UnsupportedError(
            f'effects="{effects}" needs random effects, which only a model of fl.mixed has.'
        )


def expanded(result: FitResult, effects: Effects = "fitted") -> FitResult:
    """The model that scores rows under this treatment of the groups: itself, if it has none.

    "fitted" gives a known group its own effects, and averages over those of a new one. "zero" sets
    random effects to 0, and "average" averages over all of them. Neither reads the groups' columns.
    """
    check_effects(result, effects)
    if not result.groups:
        return result if result.sets is None else _relative(result)
    made: dict[str, FitResult] = vars(result).setdefault("_expanded", {})
    if effects not in made:
        is_zero = effects == "zero"
        described = result.columns, result.formula, result.response, result.settings
        bare = FitResult(*described, result.estimates, result.statistics)
        made[effects] = bare if is_zero else _with_groups(bare, result.groups, effects == "fitted")
    return made[effects]


def _relative(result: FitResult) -> FitResult:
    """A conditional model that gives any row's linear predictor.

    That has a meaning only beside the other rows of a set, so no row is undetermined or at a limit
    by itself.
    """
    if not (result.estimates.relations or result.estimates.separation):
        return result
    if "_relative" not in vars(result):
        estimates = result.estimates._replace(relations=(), separation=None)
        vars(result)["_relative"] = replace(result, estimates=estimates, training=None)
    made: FitResult = vars(result)["_relative"]
    return made


def _with_groups(result: FitResult, groups: tuple[GroupEffects, ...], by_level: bool) -> Expanded:
    roots = [_root(grouping) for grouping in groups]
    builder, first = _Builder(result, 1 + sum(root.shape[1] for root in roots)), 1
    for grouping, root in zip(groups, roots, strict=True):
        spread = np.zeros((len(root), builder.equations))
        spread[:, first : first + root.shape[1]] = root
        first += root.shape[1]
        builder.add(grouping, spread, with_levels=by_level)
    equations = np.ascontiguousarray(np.concatenate(builder.blocks).T)
    width, estimates = equations.shape[1], result.estimates
    relations = (*builder.relations, *widened_relations(estimates, builder.absorbed))
    separation = widened_separation(estimates, builder.absorbed, width)
    return Expanded(
        Plan(builder.data),
        result.formula,
        result.response,
        result.settings._replace(family="binomial"),
        Estimates(ParameterLayout(width), equations[0], None, relations, separation),
        result.statistics,
        spread=equations[1:],
        groupings=groups,
    )


def _root(grouping: GroupEffects) -> Floats:
    """A root of the covariance with no column of zeros. Absorbed effects have no columns."""
    if grouping.covariance is None:
        return np.zeros((1, 0))
    # Correlations are decomposed, so that a slope's unit cannot cost the others their digits.
    sds = np.sqrt(grouping.covariance.diagonal())
    scales = np.where(sds > 0, sds, 1.0)
    values, axes = np.linalg.eigh(grouping.covariance / scales / scales[:, None])
    root: Floats = sds[:, None] * axes[:, values > 0] * np.sqrt(values[values > 0])
    return root


class _Builder:
    """Appends terms to a copy of a model's plan, and keeps their coefficients in step."""

    def __init__(self, result: FitResult, equations: int) -> None:
        own, estimates = result.plan.data, result.estimates
        self.data = own | {key: list(own[key]) for key in ("inputs", "variables", "terms")}
        self.equations, self.relations = equations, list[AliasConstraint]()
        self.absorbed: list[LevelColumns] = []
        self.blocks = [np.zeros((estimates.layout.width, equations))]
        self.blocks[0][:, :1] = estimates.layout.matrix(estimates.coefficients)

    def add(self, grouping: GroupEffects, spread: Floats, *, with_levels: bool) -> None:
        """Every row gets the `spread`, and a known level takes it away again."""
        levels = self._levels(grouping) if with_levels else None
        for term, parts, columns in self._multipliers(grouping):
            names = grouping.columns[columns]
            name = f"{term or 1} | {grouping.name}" if grouping.is_random else grouping.name
            if spread[columns].any():
                self._add_term(name, parts or self._one(), names, spread[columns])
            if levels is None:
                continue
            factors, cells, order = levels
            has_pool = grouping.is_random and cells is None
            values = np.zeros((grouping.count + has_pool, len(names), self.equations))
            values[: grouping.count] -= spread[columns]
            values[: grouping.count, :, 0] = grouping.effects[order, columns]
            # No message needs a level's own name, and there may be millions.
            labels = (grouping.name,) * (len(values) * len(names))
            if not grouping.is_random:
                self.absorbed.append(LevelColumns(grouping, sum(map(len, self.blocks)), order))
            self._add_term(name, parts + factors, labels, values, cells)
            if cells is not None and not grouping.is_random:
                self._require_cell(len(cells))

    def _multipliers(self, grouping: GroupEffects) -> Iterator[tuple[str, list[Part], slice]]:
        """Each term that the effects multiply: its name, its parts and its effects' columns."""
        start = 0
        if not grouping.terms:
            yield "", [], slice(0, 1)
        for plan in grouping.terms:
            self._add_inputs(plan.data["inputs"])
            if plan.intercept:
                yield "", [], slice(start, start + 1)
            for term, entry in zip(plan.terms, plan.data["terms"], strict=True):
                pairs = zip(term.variables, entry["parts"], strict=True)
                parts = [
                    self._part(own, _as_matrix(own, part.get("coding"))) for own, part in pairs
                ]
                yield term.name, parts, slice(start + term.columns.start, start + term.columns.stop)
            start += len(plan.names)

    def _levels(self, grouping: GroupEffects) -> tuple[list[Part], list[int] | None, Any]:
        """A factor for each key, the cells of their cross if it is one, and the levels' order."""
        self._add_inputs([entry._asdict() for entry in grouping.inputs])
        if len(grouping.keys) == 1:
            factor = _factor(grouping.keys[0], grouping.levels[0].tolist(), grouping.is_random)
            return [self._part(factor, "full")], None, slice(None)
        parts, cells, stride = [], np.zeros(grouping.count, np.int64), 1
        for key, values in zip(grouping.keys, grouping.levels, strict=True):
            distinct, codes = np.unique(values, return_inverse=True)
            parts.append(self._part(_factor(key, distinct.tolist(), grouping.is_random), "full"))
            cells += stride * codes
            stride *= len(distinct) + grouping.is_random
        order = np.argsort(cells)
        return parts, cells[order].tolist(), order

    def _require_cell(self, count: int) -> None:
        """A combination of known keys that the training rows lacked has no absorbed effect."""
        end = sum(map(len, self.blocks))
        columns, weights = [0, *range(end - count, end)], [-1.0] + [1.0] * count
        self.relations.append(AliasConstraint(columns, weights, 0.0, 0.5))

    def _one(self) -> list[Part]:
        return [self._part({"kind": "number", "name": "1", "expr": {"value": 1.0}}, None)]

    def _part(self, variable: dict[str, Any], coding: Any) -> Part:
        self.data["variables"].append(variable)
        part = {"variable": len(self.data["variables"]) - 1}
        return part if coding is None else part | {"coding": coding}

    def _add_inputs(self, entries: list[dict[str, Any]]) -> None:
        known = {entry["name"] for entry in self.data["inputs"]}
        self.data["inputs"] += [entry for entry in entries if entry["name"] not in known]

    def _add_term(
        self,
        name: str,
        parts: list[Part],
        columns: tuple[str, ...],
        values: Floats,
        cells: list[int] | None = None,
    ) -> None:
        term = {"name": name, "parts": parts, "columns": list(columns)}
        self.data["terms"].append(term if cells is None else term | {"cells": cells})
        self.blocks.append(values.reshape(-1, self.equations))


def _factor(key: GroupKey, values: list[Any], has_pool: bool) -> dict[str, Any]:
    """The plan's factor of a key. With `has_pool`, one more level takes every other value."""
    levels, labels = [[value] for value in values], key.labels(values)
    factor = {"kind": "factor", "name": key.name, "expr": key.expr}
    if has_pool:
        return factor | {"levels": [*levels, []], "labels": [*labels, "new"], "other": len(values)}
    return factor | {"levels": levels, "labels": labels}


def _as_matrix(variable: dict[str, Any], coding: Any) -> Any:
    """A coding by indicators as a matrix, so that only the groups count among a term's cells."""
    if not isinstance(coding, str):
        return coding
    return {"matrix": np.eye(len(variable["levels"]))[:, -width_of(variable, coding) :].tolist()}
