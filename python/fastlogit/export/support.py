"""Rows that are undetermined or at a limit, judged as the core's `score/support.rs` judges them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from .. import _core
from ..plan.schema import Plan, width_of
from ..results.parameters import AliasConstraint
from ..results.separation import Separation
from ..util.errors import UnsupportedError
from ..util.typing import Floats
from .arithmetic import size
from .factors import by_level
from .steps import Step, as_number, constant, step, where
from .walk import Walk

LARGEST = 1.79e308
CONTRAST_ROUNDING = 1e-7

ByColumn = Callable[[Floats], Floats]
"""Gives the weights of the plan's columns in a linear predictor, at a flat vector of parameters."""
Moves = tuple[Step, Step]


def at_limit(walk: Walk, value: Step, up: Step, down: Step) -> Step:
    """A linear predictor, taken to its limit in the rows where separation moves it."""
    # Some engines' min and max pass over a missing number.
    walk.require(step("<", size(value), LARGEST))
    least, most = where(up, _core.LIMIT, -LARGEST), where(down, -_core.LIMIT, LARGEST)
    return step("min", step("max", value, least), most)


def require_relations(walk: Walk, relations: Sequence[AliasConstraint]) -> None:
    """Make a row's result missing unless it keeps the relations that alias columns."""
    for relation in _merged(relations, walk.plan):
        weights = np.zeros(len(walk.plan.names))
        weights[relation.columns] = relation.weights
        total, tolerance = _sum(walk, weights, relation.share, relation.slack)
        walk.require(step("<=", size(total), tolerance))


def moves(walk: Walk, separation: Separation, by_column: ByColumn) -> Moves:
    """Whether some separating direction raises a linear predictor, and whether some lowers it.

    If both are true, the predictor is undetermined.
    """
    if separation.blocks:
        raise UnsupportedError(
            "the separation in this model involves so many numeric columns at once that "
            f"{walk.target.name} cannot tell which new rows it leaves undetermined. Use "
            "model.scorer(), or fit with firth=True or a penalty."
        )

    size = len(separation.direction)
    sums = [_sum(walk, by_column(separation.direction), *_core.DIRECTION_TOLERANCE)]
    rays = _combined(walk.plan, (by_column(ray.dense(size)) for ray in separation.rays))
    sums += [_sum(walk, weights, *_core.RAY_TOLERANCE) for weights in rays]
    up = [step(">", total, tolerance) for total, tolerance in sums]
    down = [step(">", step("negate", total), tolerance) for total, tolerance in sums]
    return any_of(walk, up), any_of(walk, down)


def any_of(walk: Walk, tests: list[Step]) -> Step:
    """A sum stands in for a chain of ORs, whose depth engines limit."""
    return tests[0] if len(tests) == 1 else step(">", walk.add(*map(as_number, tests)), 0.0)


def _sum(walk: Walk, weights: Floats, share: float, slack: float) -> tuple[Step, Step]:
    """A weighted sum of the columns, and how far from 0 rounding can put it."""
    addends, tolerance = walk.terms(weights, brief=True), constant(slack)
    if share:
        sizes = walk.add(*(step("abs", each, bound=each.bound) for each in addends))
        tolerance = walk.add(tolerance, walk.multiply(constant(share), sizes))
    return walk.add(*addends), tolerance


def _combined(plan: Plan, rays: Iterable[Floats]) -> list[Floats]:
    """Fewer sums that judge every row alike, since each costs every row a test.

    Rays that move different levels of one factor never move the same row, so they can be added.
    """
    sums: list[tuple[str, set[int], Floats]] = []
    for ray in filter(np.any, rays):
        factor, levels = _levels_moved(plan, ray)
        for known, taken, total in sums:
            if factor and factor == known and taken.isdisjoint(levels):
                taken |= levels
                total += ray
                break
        else:
            sums.append((factor, levels, ray))
    return [total for _, _, total in sums]


def _levels_moved(plan: Plan, weights: Floats) -> tuple[str, set[int]]:
    """A factor, and those of its levels outside which a weighted sum of the columns is 0."""
    by_term: list[dict[str, set[int]]] = [{}] if plan.intercept and weights[0] else []
    for term, entry in zip(plan.terms, plan.data["terms"], strict=True):
        if weights[term.columns].any():
            by_term.append({})
            if "cells" in entry:
                break
            codings = [part.get("coding") for part in entry["parts"]]
            widths = list(map(width_of, term.variables, codings))
            table = weights[term.columns].reshape(widths, order="F")
            for axis, variable in enumerate(term.variables):
                if variable["kind"] == "factor":
                    effects = by_level(np.moveaxis(table, axis, 0), codings[axis])
                    by_term[-1][variable["name"]] = set(effects.nonzero()[0].tolist())
    shared = [name for name in by_term[0] if all(name in own for own in by_term)]
    choices = [(name, set().union(*(own[name] for own in by_term))) for name in shared]
    return choices[0] if choices else ("", set())


def _merged(relations: Sequence[AliasConstraint], plan: Plan) -> list[AliasConstraint]:
    """Fewer relations that the same rows keep, since each costs every row a test.

    Where no rounding comes in, a sum of relations with unrelated weights is 0 only if each is.
    """
    is_numeric = np.zeros(len(plan.names), bool)
    for term in plan.terms:
        is_numeric[term.columns] = any(each["kind"] != "factor" for each in term.variables)
    kept, sums = [], defaultdict[float, Floats](lambda: np.zeros(len(is_numeric)))
    factors = np.random.default_rng(0).uniform(1, 2, len(relations))
    for relation, factor in zip(relations, factors, strict=True):
        is_zero = len(relation.columns) == 1
        if not is_zero and is_numeric[relation.columns].any():
            kept.append(relation)
        else:
            slack = 0.0 if is_zero else CONTRAST_ROUNDING
            sums[slack][relation.columns] += factor * np.array(relation.weights)
    for slack, weights in sums.items():
        columns = np.flatnonzero(weights)
        kept.append(AliasConstraint(columns.tolist(), weights[columns].tolist(), 0.0, slack))
    return kept
