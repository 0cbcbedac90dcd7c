"""Refits that lack some coefficients, and the tests that compare their deviances."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from ..fitting.dispersion import QUASIBINOMIAL
from ..fitting.refits import Refits
from ..results.result import FitResult
from ..util.errors import UnsupportedError
from .common import HypothesisTest


class Reduced(NamedTuple):
    """The fit of a model that lacks some coefficients."""

    omitted: list[int]
    aliased: list[int]
    lost: int
    """How many fewer parameters it estimates than the whole model."""
    deviance: float


def has_deviance_tests(model: FitResult) -> bool:
    """Whether differences in deviance have a known distribution."""
    is_valid = model.offers("likelihood") or model.settings.covariance == QUASIBINOMIAL
    return is_valid and not model.estimates.at_bound


def require_deviance(model: FitResult, purpose: str, remedy: str) -> None:
    """Refuse a model whose deviance supports no inference."""
    if not has_deviance_tests(model):
        model.require("standard_errors", purpose)
        model.require("likelihood", purpose, remedy)
        raise UnsupportedError(
            f"{purpose} is not valid where a bound holds a coefficient. {remedy}"
        )


def deviance_test(model: FitResult, rise: float, df: int) -> HypothesisTest:
    """The test of a rise in deviance: by F if the dispersion was estimated."""
    if model.settings.covariance != QUASIBINOMIAL:
        return HypothesisTest.of(rise, df, "Likelihood-ratio test")
    scaled = rise / model.statistics.dispersion
    return HypothesisTest.of(scaled, df, "Scaled deviance test", model.df_residual)


def reduced(refits: Refits, positions: Iterable[int]) -> Reduced:
    """Fit without the coefficients at these positions."""
    omitted = list(positions)
    fit = refits.without(omitted)
    lost = len({*omitted, *fit.aliased}) - len(refits.full.aliased)
    return Reduced(omitted, fit.aliased, lost, fit.deviance)


def test_without(refits: Refits, positions: Iterable[int]) -> tuple[Reduced, HypothesisTest]:
    """The fit without these coefficients, and the whole model's test against it."""
    smaller = reduced(refits, positions)
    return smaller, compare(refits, reduced(refits, ()), smaller)


def compare(refits: Refits, larger: Reduced, smaller: Reduced) -> HypothesisTest:
    """Test one reduced fit against another that lacks more."""
    df = smaller.lost - larger.lost
    if refits.method != "firth":
        return deviance_test(refits.model, smaller.deviance - larger.deviance, df)
    # Penalties of different sizes cannot be compared, so the smaller model keeps the larger's.
    extra = sorted(set(smaller.omitted).difference(larger.omitted))
    omitted = {*larger.omitted, *smaller.aliased}
    if len(extra) > df:
        omitted |= _redundant(refits, omitted, extra, larger)
    held = [(column, 0.0) for column in extra if column not in omitted]
    start = refits.start_without(smaller.omitted)
    restricted = refits.fit(start, fixed=held, omitted=sorted(omitted))
    is_full = omitted == set(refits.full.aliased)
    free = refits.full if is_full else refits.fit(omitted=sorted(omitted))
    statistic = restricted.objective - free.objective
    return HypothesisTest.of(statistic, df, "Penalised likelihood-ratio test")


def _redundant(refits: Refits, omitted: set[int], extra: list[int], larger: Reduced) -> set[int]:
    """The extra columns that add nothing to the smaller model's and to those before them."""
    redundant = set(extra).intersection(larger.aliased)
    if omitted.issuperset(set(larger.aliased) - redundant):
        return redundant
    # One of the smaller model's own columns is aliased in the larger, so each is tried in turn.
    for position, column in enumerate(extra):
        if refits.fit(omitted=[*omitted, *redundant, *extra[position + 1 :]]).aliased:
            redundant.add(column)
    return redundant
