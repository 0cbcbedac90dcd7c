"""The probability averaged over random effects that a row does not have, as steps."""

import math
from collections.abc import Callable

import numpy as np

from ..scoring.groups import Expanded
from ..util.typing import Floats
from .steps import Step, constant, step, where
from .walk import Walk

# The trapezoid rule's steps on the link scale and in standard deviations, and its reach.
_LINK_STEPS = {"logit": 0.7, "cloglog": 0.35}
_LONGEST_STEP, _REACH = 0.8, 7.0
# An export has a fixed number of nodes. Slopes put no bound on a row's standard deviation, so the
# nodes serve a multiple of the training rows' own, and a row beyond that is missing.
_ROOM_FOR_SLOPES, _LEAST_WITH_SLOPES = 4.0, 6.0
_NEGLIGIBLE_SD = 1e-9


def averaged(walk: Walk, model: Expanded, eta: Step, probability: Callable[[Step], Step]) -> Step:
    """The link of each row's average probability. `eta` leaves the unknown effects at 0."""
    variance = _variance(walk, model.spread)
    if model.link == "probit":
        return step("/", eta, step("sqrt", step("+", 1.0, variance)))
    centre, sd = Step("named", (eta,), "centre"), Step("named", (step("sqrt", variance),), "sd")
    widest = _widest(model)
    width = min(_LONGEST_STEP, _LINK_STEPS[model.link] / widest)
    nodes = width * np.arange(-(half := math.ceil(_REACH / width)), half + 1)
    weights = np.exp(-(nodes**2) / 2)
    terms = (
        step("*", weight, probability(step("+", centre, step("*", node, sd))), bound=1.0)
        for node, weight in zip(nodes, weights / weights.sum(), strict=True)
    )
    average = where(step("<=", sd, widest), _link_of(walk.add(*terms), model.link), math.nan)
    return Step("scope", (where(step("<=", sd, _NEGLIGIBLE_SD), centre, average), centre, sd))


def _variance(walk: Walk, spread: Floats) -> Step:
    parts = (walk.add(constant(0.0), *walk.terms(own, brief=True)) for own in spread)
    return walk.add(*(walk.multiply(part, part) for part in parts))


def _widest(model: Expanded) -> float:
    """The largest standard deviation that the nodes must serve."""
    widest = 1.001 * math.sqrt(sum(own.mean_variance for own in model.groupings))
    has_slopes = any(term.terms for own in model.groupings for term in own.terms)
    return max(_ROOM_FOR_SLOPES * widest, _LEAST_WITH_SLOPES) if has_slopes else widest


def _link_of(probability: Step, link: str) -> Step:
    """Forms that use their argument once. The limits keep each logarithm finite."""
    within = step("max", step("min", probability, 1 - 2e-16), 1e-300 if link == "logit" else 2e-16)
    if link == "logit":
        return step("negate", step("ln", step("-", step("/", 1.0, within), 1.0)))
    return step("ln", step("negate", step("ln", step("-", 1.0, within))))
