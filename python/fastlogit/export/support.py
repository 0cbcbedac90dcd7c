"""Rows that finite coefficients do not speak for, as the core's `score/support.rs` finds them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from .. import _core
from ..plan.schema import Plan
from ..results.parameters import AliasConstraint, Estimates
from ..util.typing import Floats
from .arithmetic import size
from .steps import Step, constant, step, where

if TYPE_CHECKING:
    from .walk import Walk

LARGEST = 1.79e308
CONTRAST_ROUNDING = 1e-7


def supported(walk: Walk, eta: Step, estimates: Estimates) -> Step:
    """Guard `eta` by the relations, and take the rows that separation moves to their limit."""
    for relation in merged(estimates.relations, walk.plan):
        total, tolerance = sum_of(walk, relation)
        walk.require(step("<=", size(total), tolerance))
    if estimates.direction is None:
        return eta
    moved, tolerance = sum_of(walk, sparse(estimates.direction, *_core.DIRECTION_TOLERANCE))
    least = where(step(">", moved, tolerance), _core.LIMIT, -LARGEST)
    most = where(step(">", step("negate", moved), tolerance), -_core.LIMIT, LARGEST)
    # Some engines' min and max pass over a missing number.
    walk.require(step("<", size(eta), LARGEST))
    return step("min", step("max", eta, least), most)


def sum_of(walk: Walk, relation: AliasConstraint) -> tuple[Step, Step]:
    """A relation's sum, and how far from 0 that may be. Sizes are by term, not by column."""
    weights = np.zeros(len(walk.plan.names))
    weights[relation.columns] = relation.weights
    addends, tolerance = walk.terms(weights, brief=True), constant(relation.slack)
    if relation.share:
        sizes = walk.add(*(step("abs", each, bound=each.bound) for each in addends))
        tolerance = walk.add(tolerance, walk.multiply(constant(relation.share), sizes))
    return walk.add(*addends), tolerance


def merged(relations: Sequence[AliasConstraint], plan: Plan) -> list[AliasConstraint]:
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
    return kept + [sparse(weights, 0.0, slack) for slack, weights in sums.items()]


def sparse(weights: Floats, share: float, slack: float) -> AliasConstraint:
    columns = np.flatnonzero(weights)
    return AliasConstraint(columns.tolist(), weights[columns].tolist(), share, slack)
