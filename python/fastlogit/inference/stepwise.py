"""Stepwise selection of terms."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..fitting.options import FitOptions
from ..fitting.refits import Refits
from ..fitting.separation import complete_separation
from ..results.training import rows_of
from ..util.checks import check_flags
from ..util.errors import DataError, SeparationError, check_choice, listing
from ..util.typing import Floats
from .common import columns_of_terms, require_likelihood
from .likelihood import outermost_of
from .scope import Scope, Variables

if TYPE_CHECKING:
    from ..results.result import FitResult

# A smaller gain than this is rounding.
_LEAST_GAIN = 1e-7


class _Visit(NamedTuple):
    """A model on the way."""

    terms: tuple[Variables, ...]
    deviance: float
    rank: int
    coefficients: dict[str, float]
    """A start for its neighbours. Empty under separation."""


def step(
    model: FitResult,
    scope: str | Sequence[str] | None = None,
    *,
    direction: str | None = None,
    criterion: str = "aic",
    keep: str | Sequence[str] = (),
    trace: bool = False,
    data: Any = None,
) -> FitResult:
    """Add and drop one term at a time while that lowers the AIC or BIC, as R's ``step`` does.

    Every model is fitted to this one's rows. A term stays while an interaction holds it, and an
    interaction enters only after its parts.

    Args:
        scope: The terms that may be added: a formula, a list, or a right-hand side, in which ``.``
            is this model's terms, as in ``"~ .^2"``.
        direction: "backward", "forward" or "both". The default is "both" with a scope, else
            "backward". With no scope, "forward" starts from `keep` and adds this model's terms.
        criterion: "aic" or "bic".
        keep: Terms that are never dropped.
        trace: Print each step.
        data: The training rows, which a loaded model needs.
    """
    from ..fitting.glm import estimate

    if direction is None:
        direction = "backward" if scope is None else "both"
    check_choice("direction", direction, ("backward", "forward", "both"))
    check_flags(trace=trace)
    check_choice("criterion", criterion, ("aic", "bic"))
    if direction == "backward" and scope is not None:
        raise DataError('a backward search adds no terms, so it takes no scope. Use "both".')
    remedy = 'Select before calling robust, or judge terms by drop1(test="wald").'
    require_likelihood(model, "stepwise selection", remedy)
    refits = Refits(model, data)
    space = Scope(model, refits.training)
    lower = space.read(keep, "keep")
    if absent := [space.names[term] for term in lower if term not in space.own]:
        raise DataError(f"keep names {listing(absent)}, which the model does not have.")
    upper = list(
        dict.fromkeys([*([] if scope is None else space.read(scope, "scope")), *space.own])
    )
    first = tuple(space.own)
    if direction == "forward" and scope is None:
        first = tuple(term for term in first if any(term <= kept for kept in lower))

    price = 2 if criterion == "aic" else math.log(model.statistics.sample_size)
    search = _Search(refits, space, price)
    here, change = search.visit(first, None), "start"
    while True:
        if trace:
            score = search.score(here) - model.deviance - 2 * model.log_likelihood
            print(f"{criterion.upper()} {score:.2f}  {change}")
        drops = [] if direction == "forward" else _droppable(here.terms, lower, space)
        adds = [] if direction == "backward" else _addable(here.terms, upper)
        if (best := search.next_from(here, drops, adds)) is None:
            break
        (term,) = set(best.terms).symmetric_difference(here.terms)
        here, change = best, f"{'+' if term in best.terms else '-'} {space.names[term]}"
    if not here.terms and not model.columns.intercept:
        raise DataError("no term is worth adding, and with no intercept that leaves no model.")
    controls = FitOptions(model.link, firth=model.settings.firth, threads=refits.threads)
    return replace(model, **vars(estimate(space.prepare(here.terms), controls)))


def _droppable(terms: Sequence[Variables], lower: list[Variables], space: Scope) -> list[Variables]:
    if len(terms) == 1 and not space.prepared.intercept:
        return []
    return [term for term in outermost_of(terms) if term not in lower]


def _addable(terms: Sequence[Variables], upper: list[Variables]) -> list[Variables]:
    absent = [term for term in upper if term not in terms]
    return [term for term in absent if len(term) == 1 or not any(other < term for other in absent)]


class _Search:
    def __init__(self, refits: Refits, space: Scope, price: float) -> None:
        self.refits, self.space, self.price = refits, space, price
        self.been: set[frozenset[Variables]] = set()

    def score(self, visit: _Visit) -> float:
        return visit.deviance + self.price * visit.rank

    def next_from(
        self, here: _Visit, drops: list[Variables], adds: list[Variables]
    ) -> _Visit | None:
        """The best model one term away, if it is better."""
        self.been.add(frozenset(here.terms))
        options = [tuple(term for term in here.terms if term != drop) for drop in drops]
        options += [(*here.terms, add) for add in adds]
        options = [terms for terms in options if frozenset(terms) not in self.been]
        visits = self.refits.each(lambda terms: self.visit(terms, here), options, "Trying terms")
        # As in R, a term that adds nothing to the others goes first.
        for visit in reversed(visits):
            if len(visit.terms) < len(here.terms) and visit.rank == here.rank:
                return visit
        best = min(visits, key=self.score, default=here)
        return best if self.score(best) < self.score(here) - _LEAST_GAIN else None

    def visit(self, terms: tuple[Variables, ...], near: _Visit | None) -> _Visit:
        """Fit these terms: on the first model's design if that has their columns."""
        refits, space = self.refits, self.space
        omitted: list[int] = []
        if space.is_part_of_design(terms):
            omitted = columns_of_terms(term for key, term in space.own.items() if key not in terms)
            fit, names = refits.without(omitted), refits.model.names
        else:
            prepared = space.prepare(terms)
            names, rows = prepared.names, rows_of(prepared, refits.model.link, refits.threads)
            try:
                fit = refits.fit(_start_from(near, names), rows=rows)
            except SeparationError as error:
                raise complete_separation(prepared, error.args[1], rows) from None
        rank = len(names) - len({*omitted, *fit.aliased})
        values = dict(zip(names, fit.coefficients.tolist(), strict=True))
        return _Visit(terms, fit.deviance, rank, {} if fit.separation else values)


def _start_from(near: _Visit | None, names: Sequence[str]) -> Floats | None:
    if near is None or not near.coefficients:
        return None
    return np.array([near.coefficients.get(name, 0.0) for name in names])
