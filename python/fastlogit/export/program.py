"""A whole export: a model's linear predictors, and what its family makes of them."""

from collections.abc import Iterable
from functools import partial
from itertools import chain, combinations, pairwise

import numpy as np

from ..families.response import label_text
from ..results.parameters import Estimates
from ..results.result import FitResult
from ..results.separation import Separation
from ..scoring.groups import Expanded
from ..scoring.scorer import check_unseen
from ..util.errors import UnsupportedError, check_choice
from ..util.typing import Floats
from .average import averaged
from .steps import Program, Step, Target, constant, step
from .support import ByColumn, Moves, any_of, at_limit, moves, require_relations
from .walk import UNSEEN_ENTRIES, Walk

# Beyond this, every link's probability is 1 or below 1e-300.
EXTREME_LINK = 700.0


def translate(model: FitResult, target: Target, type: str, unseen: str) -> Program:
    """The steps from a model's raw columns to its probabilities or its linear predictors."""
    check_choice("type", type, ("response", "link"))
    check_choice("unseen", unseen, UNSEEN_ENTRIES)
    check_unseen(model, unseen)
    if model.settings.external_offset:
        raise UnsupportedError(
            f"the model's offset was an array, which {target.name} cannot be given. "
            "Make it a column, and fit with offset= that column's name."
        )
    walk, estimates, family = Walk(model.plan, target, unseen), model.estimates, model.family
    if unseen != "reference":
        require_relations(walk, estimates.relations)
    elif estimates.separation is not None:
        estimates = estimates._replace(separation=Separation(estimates.separation.direction))
    predictors = Predictors(walk, estimates)
    if isinstance(model, Expanded) and len(model.spread):
        inverse_link = partial(probability, link=model.link, target=target)
        predictors.etas = [averaged(walk, model, predictors.etas[0], inverse_link)]
    if type == "link" or not model.offers("probabilities"):
        names = [label_text(label) for label in family.equations] or ["link"]
        return predictors.program("link", names, predictors.equations())
    if family.name == "binomial":
        event = probability(predictors.equations()[0], model.link, target)
        return predictors.program("probability", ["probability"], [event])
    results = (
        cumulative(predictors, model.link)
        if family.name == "ordinal"
        else softmax(predictors, len(model.classes))
    )
    return predictors.program("probability", map(label_text, model.classes), results)


class Predictors:
    """A model's linear predictors as steps, and the limits of those that separation moves."""

    def __init__(self, walk: Walk, estimates: Estimates) -> None:
        self.walk, self.estimates, self.layout = walk, estimates, estimates.layout
        matrix = self.layout.matrix(estimates.coefficients)
        self.etas = [walk.linear_predictor(coefficients) for coefficients in matrix.T]
        self.shared: list[Step] = []
        self.guards_of_shared = 0

    def program(self, name: str, labels: Iterable[str], results: list[Step]) -> Program:
        """The program that gives these results."""
        by_label = dict(zip(labels, results, strict=True))
        return Program(self.walk.guards, by_label, name, self.shared, self.guards_of_shared)

    def share(self, sums: Iterable[ByColumn]) -> list[Moves | None]:
        """How separation moves each of some sums. Every result is made of these and `etas`."""
        separation = self.estimates.separation
        found = [None if separation is None else moves(self.walk, separation, own) for own in sums]
        self.shared = [*self.etas, *chain.from_iterable(filter(None, found))]
        self.guards_of_shared = len(self.walk.guards)
        return found

    def equations(self) -> list[Step]:
        """Each equation's linear predictor."""

        def by_column(at: int, flat: Floats) -> Floats:
            return self.layout.matrix(flat)[:, at]

        moved = self.share(partial(by_column, at) for at in range(len(self.etas)))
        return list(map(self.determined, self.etas, moved))

    def determined(self, value: Step, moved: Moves | None) -> Step:
        """`value` at its limit, and missing where that is open."""
        if moved is None:
            return value
        if self.estimates.separation and self.estimates.separation.rays:
            self.walk.require(step("not", step("and", *moved)))
        return at_limit(self.walk, value, *moved)


def cumulative(predictors: Predictors, link: str) -> list[Step]:
    """An ordinal model's probabilities: the differences of P(Y ≤ k) = F(θₖ − η)."""
    walk, layout = predictors.walk, predictors.layout

    def by_column(k: int, flat: Floats) -> Floats:
        weights = -layout.matrix(flat)[:, 0]
        weights[0] = layout.extras(flat)[k]
        return weights

    at_most, thresholds = [constant(0.0)], layout.extras(predictors.estimates.coefficients)
    moved = predictors.share(partial(by_column, k) for k in range(len(thresholds)))
    for threshold, own in zip(thresholds, moved, strict=True):
        margin = predictors.determined(walk.subtract(constant(threshold), predictors.etas[0]), own)
        at_most.append(probability(margin, link, walk.target))
    return [step("abs", step("-", high, low)) for low, high in pairwise([*at_most, constant(1.0)])]


def softmax(predictors: Predictors, classes: int) -> list[Step]:
    """A multinomial model's probabilities, each as 1 / Σ exp(ηⱼ − ηₖ), which cannot give ∞ / ∞."""
    walk, layout, separation = predictors.walk, predictors.layout, predictors.estimates.separation
    references = classes - layout.equations
    etas = [constant(0.0)] * references + predictors.etas

    def by_column(j: int, k: int, flat: Floats) -> Floats:
        matrix = np.pad(layout.matrix(flat), ((0, 0), (references, 0)))
        return np.asarray(matrix[:, j] - matrix[:, k])

    ordered = list(combinations(range(classes), 2))
    moved = predictors.share(partial(by_column, j, k) for j, k in ordered)
    pairs = {pair: own for pair, own in zip(ordered, moved, strict=True) if own is not None}
    # What raises the log odds of one class against another lowers those of the reverse pair.
    pairs |= {(k, j): (down, up) for (j, k), (up, down) in pairs.items()}

    results = []
    for k in range(classes):
        odds, is_beaten, is_disputed = [], [], []
        for j in (j for j in range(classes) if j != k):
            log_odds = walk.subtract(etas[j], etas[k])
            if separation is not None:
                up, down = pairs[j, k]
                is_beaten.append(step("and", up, step("not", down)))
                is_disputed.append(step("and", up, down))
                log_odds = at_limit(walk, log_odds, up, down)
            odds.append(step("exp", clamped(log_odds, walk.target)))
        if separation is not None and separation.rays:
            # A dispute does not matter to a class that is ruled out in any case.
            walk.require(
                step("or", any_of(walk, is_beaten), step("not", any_of(walk, is_disputed)))
            )
        results.append(step("/", 1.0, step("+", 1.0, *odds)))
    return results


def clamped(eta: Step, target: Target) -> Step:
    """Kept from overflowing an exponential, in an engine where that is an error."""
    return step("max", step("min", eta, EXTREME_LINK), -EXTREME_LINK) if target.raises else eta


def probability(eta: Step, link: str, target: Target) -> Step:
    """The inverse link, in forms that use `eta` once and keep a small probability's digits."""
    eta = clamped(eta, target)
    if link == "logit":
        return step("/", 1.0, step("+", 1.0, step("exp", step("negate", eta))))
    if link == "cloglog":
        # 1 - exp(-u) is 2 / (1 + 1 / tanh(u / 2)).
        tanh = step("tanh", step("*", 0.5, step("exp", eta)))
        return step("/", 2.0, step("+", 1.0, step("/", 1.0, step("+", tanh, 1e-305))))
    if link not in target.native:
        raise UnsupportedError(
            f"{target.name} cannot compute the {link} link exactly: it has no float64 normal "
            'distribution function. Export type="link" and apply that function to the result.'
        )
    return step(link, eta)
