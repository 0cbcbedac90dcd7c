"""Telling the user about separation: which terms cause it, and what it leaves of the fit."""

from collections.abc import Sequence

import numpy as np

from ..design.frame import ModelFrame
from ..families.choice import family_of
from ..families.layout import ParameterLayout
from ..plan.schema import Term
from ..results.likelihood import Likelihood
from ..results.parameters import Estimates
from ..util.errors import ConvergenceError, SeparationError, SeparationWarning, listing, warn
from ..util.typing import Floats
from .cone import separation_of
from .rounding import above_rounding

_REMEDIES = {
    "binomial": "Fit with firth=True or a penalty",
    "multinomial": "Fit with a penalty",
    "ordinal": "Merge classes",
}
# Finding which of more terms than this are needed would take too many refits.
_MOST_PRUNED = 8


def complete_separation(
    frame: ModelFrame,
    influence: Sequence[float],
    rows: Likelihood | None,
    layout: ParameterLayout | None = None,
    remedy: str | None = None,
) -> SeparationError:
    """The error, naming a few terms that separate by themselves where `rows` can be refitted.

    `influence` says how much each coefficient, or each design column, contributes to the
    separating direction.
    """
    remedy = remedy or _REMEDIES[frame.response.distribution]
    terms, positions = frame.plan.terms, (layout or ParameterLayout(len(influence))).positions
    places = ParameterLayout(len(influence)).positions if frame.response.for_core else positions
    ranked = sorted(terms, key=lambda term: -sum(influence[k] for k in places(term.columns)))

    def separate(kept: Sequence[Term]) -> bool:
        omitted = sorted(k for term in terms if term not in kept for k in positions(term.columns))
        try:
            return rows is not None and not rows.fit(omitted=omitted)
        except (SeparationError, ConvergenceError) as error:
            return isinstance(error, SeparationError)

    counts = (count for count in (1, 2, 4, _MOST_PRUNED) if count < len(ranked))
    needed = next((ranked[:count] for count in counts if separate(ranked[:count])), ranked)
    if 2 < len(needed) <= _MOST_PRUNED:
        for term in needed[::-1]:
            if separate(fewer := [other for other in needed if other is not term]):
                needed = fewer
    verb = "separates" if len(needed) == 1 else "together separate"
    classes = "two classes" if len(frame.response.classes) == 2 else "classes"
    return SeparationError(
        f"{listing([term.name for term in needed])} {verb} the {classes} of "
        f"{frame.response.name} completely, so no finite estimate exists. {remedy}, or check "
        "whether a predictor gives the response away."
    )


def with_separation(
    estimates: Estimates,
    found: tuple[Floats, Floats, Floats] | None,
    frame: ModelFrame,
    remedy: str | None = None,
) -> Estimates:
    """Add what the solver `found`, which is `fit.separation`, and warn of it."""
    if found is None:
        return estimates
    separation = separation_of(*found)
    # The rows of an absorbed or conditional model are judged with their groups.
    if frame.response.distribution == "ordinal" or not estimates.layout.omits_intercept:
        separation = above_rounding(separation, estimates.coefficients, estimates.layout, frame)
    estimates = estimates._replace(separation=separation)
    places = (estimates.layout.locate(position) for position, _ in estimates.diverging)
    is_diverging = np.zeros(len(frame.names), dtype=bool)
    is_diverging[[place[1] for place in places if place]] = True
    terms = [term.name for term in frame.plan.terms if is_diverging[term.columns].any()]
    names = [frame.names[column] for column in np.flatnonzero(is_diverging)]
    response, outcome = frame.response, f"{frame.response.name} perfectly"
    remedy = remedy or _REMEDIES[response.distribution]
    if response.distribution != "binomial":
        family = family_of(response.distribution, "logit", response.classes, False)
        every = family.names(frame.names, frame.intercept)
        names = [every[position] for position, _ in estimates.diverging]
        outcome = f"perfectly that {response.name} avoids some classes"
    if response.distribution == "multinomial":
        apart = listing([response.classes[k] for k in _classes_apart(estimates)], last="or")
        outcome = f"perfectly whether {response.name} is {apart}"
    warn(
        f"{listing(terms)} predict{'s' * (len(terms) == 1)} {outcome} in some rows, so there is "
        f"no finite estimate of {listing(names)}. The other coefficients hold, but a new row like "
        f"those is predicted with certainty, however few they are. {remedy}, or merge levels, to "
        "get finite estimates.",
        SeparationWarning,
    )
    return estimates


def _classes_apart(estimates: Estimates) -> list[int]:
    """The multinomial classes outside the largest set whose odds against each other are finite."""
    assert estimates.direction is not None
    moves = np.pad(estimates.layout.matrix(estimates.direction), ((0, 0), (1, 0))).T
    is_tied = np.asarray(np.isclose(moves[:, None], moves, rtol=1e-6, atol=0).all(axis=2))
    largest = is_tied[is_tied.sum(axis=1).argmax()]
    return np.flatnonzero(~largest | (largest.sum() == 1)).tolist()
