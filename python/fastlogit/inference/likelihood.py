"""Likelihood-ratio tests: between two models, of each term, and of the terms in turn."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..fitting.refits import Refits
from ..plan.schema import Term
from ..results.training import Training, training_of
from ..util.errors import DataError, UnsupportedError, check_choice
from .common import ChiSquared, columns_of_terms, require_likelihood, table_of, terms_named
from .nesting import check_comparable, check_nested, spans
from .wald import wald_test_of_term

if TYPE_CHECKING:
    from ..results.result import FitResult

_RATIO = "Likelihood-ratio test"


class _Reduced(NamedTuple):
    """The fit of a model that lacks some columns."""

    omitted: list[int]
    aliased: list[int]
    rank: int
    deviance: float


def lr_test(
    model: FitResult,
    smaller: FitResult | None = None,
    *,
    data: Any = None,
    smaller_data: Any = None,
) -> ChiSquared:
    """Test the model against a smaller one, by default that of the intercept and offset alone.

    The smaller must be a special case of it, on the same rows. `data` gives loaded models their
    training rows, and `smaller_data` gives the smaller its own where they differ, as matrices do.
    """
    from ..results.result import FitResult

    remedy = "Test the terms with wald_test."
    require_likelihood(model, "a likelihood-ratio test", remedy)
    if smaller is None:
        if smaller_data is not None:
            raise DataError("smaller_data is the smaller model's rows, but no model was given.")
        if model.settings.firth:
            slopes = list(range(model.columns.intercept, len(model.names)))
            return _test_without(Refits(model, data), slopes)[1]
        if data is not None:
            training_of(model, data)
        df = model.df_null - model.df_residual
        return ChiSquared.of(model.null_deviance - model.deviance, df, _RATIO)
    if not isinstance(smaller, FitResult):
        raise DataError(
            f"smaller must be a fitted model, not {type(smaller).__name__}. To test a term by its "
            "name, call drop1(name)."
        )
    require_likelihood(smaller, "a likelihood-ratio test", remedy)
    check_comparable(model, smaller)
    refits = Refits(model, data)
    if smaller_data is None and smaller.training is None:
        smaller_data = data
    inner = training_of(smaller, smaller_data)
    check_nested(model, smaller, refits.training, inner)
    if model.settings.firth:
        return _penalised_test(refits, smaller, inner)
    df = model.statistics.rank - smaller.statistics.rank
    return ChiSquared.of(smaller.deviance - model.deviance, df, _RATIO)


def drop1(
    model: FitResult,
    terms: str | Iterable[str] | None = None,
    *,
    test: str = "lr",
    data: Any = None,
) -> Any:
    """Test each term, given all the others.

    Args:
        terms: By default, those that are not part of an interaction in the model.
        test: "lr" for likelihood-ratio tests, with the deviance and AIC of the model without the
            term; or "wald", which needs no refits and uses the model's covariance, robust or not.
        data: The training rows, which a loaded model needs.
    """
    check_choice("test", test, ("lr", "wald"))
    if terms is None:
        outermost = set(outermost_of([variables_of(term) for term in model.plan.terms]))
        chosen = [term for term in model.plan.terms if variables_of(term) in outermost]
    else:
        chosen = terms_named(model, terms)
    if test == "wald":
        model.covariance_root()
        return _table(model, chosen, [wald_test_of_term(model, term) for term in chosen])
    require_likelihood(model, "a likelihood-ratio test", 'Call drop1(test="wald").')
    refits = Refits(model, data)
    results = refits.each(
        lambda term: _test_without(refits, columns_of_terms([term])), chosen, "Dropping terms"
    )
    deviance = np.array([reduced.deviance for reduced, _ in results])
    lost = np.array([model.statistics.rank - reduced.rank for reduced, _ in results])
    aic = model.aic + deviance - model.deviance - 2 * lost
    return _table(model, chosen, [test for _, test in results], deviance=deviance, aic=aic)


def anova(model: FitResult, *, data: Any = None) -> Any:
    """Test each term, given those before it, with the residual deviance once it is added."""
    require_likelihood(model, "an analysis of deviance", 'Call drop1(test="wald") or wald_test.')
    refits, terms, width = Refits(model, data), model.plan.terms, len(model.names)
    ends = [*(term.columns.start for term in terms), width]
    fits = refits.each(lambda end: _reduced(refits, range(end, width)), ends, "Adding terms")
    pairs = list(zip(fits[1:], fits[:-1], strict=True))
    tests = refits.each(lambda pair: _compare(refits, *pair), pairs, "Testing terms")
    df_residual = np.array([model.nobs - fit.rank for fit in fits[1:]], dtype=int)
    deviance = np.array([fit.deviance for fit in fits[1:]])
    return _table(model, terms, tests, df_residual=df_residual, deviance=deviance)


def variables_of(term: Term) -> frozenset[str]:
    """A term, whatever the order of its variables."""
    return frozenset(variable["name"] for variable in term.variables)


def outermost_of(terms: Sequence[frozenset[str]]) -> list[frozenset[str]]:
    """The terms that are part of no other: those that marginality lets go."""
    interactions = [term for term in terms if len(term) > 1]
    return [term for term in terms if not any(term < other for other in interactions)]


def _table(model: FitResult, terms: Sequence[Term], tests: list[ChiSquared], **more: Any) -> Any:
    df = np.array([test.df for test in tests], dtype=int)
    statistic, p_value = np.reshape([(test.statistic, test.p_value) for test in tests], (-1, 2)).T
    names = [term.name for term in terms]
    return table_of(model, "term", names, df=df, **more, statistic=statistic, p_value=p_value)


def _reduced(refits: Refits, columns: Iterable[int]) -> _Reduced:
    omitted = list(columns)
    fit = refits.without(omitted)
    rank = len(refits.root) - len({*omitted, *fit.aliased})
    return _Reduced(omitted, fit.aliased, rank, fit.deviance)


def _test_without(refits: Refits, columns: list[int]) -> tuple[_Reduced, ChiSquared]:
    reduced = _reduced(refits, columns)
    return reduced, _compare(refits, _reduced(refits, ()), reduced)


def _compare(refits: Refits, larger: _Reduced, smaller: _Reduced) -> ChiSquared:
    df = larger.rank - smaller.rank
    if refits.method != "firth":
        return ChiSquared.of(smaller.deviance - larger.deviance, df, _RATIO)
    # Penalties of different sizes cannot be compared, so the smaller model keeps the larger's.
    extra = sorted(set(smaller.omitted).difference(larger.omitted))
    omitted = {*larger.omitted, *smaller.aliased}
    if len(extra) > df:
        omitted |= _redundant(refits, omitted, extra, larger)
    held = [(column, 0.0) for column in extra if column not in omitted]
    start = refits.start_without(smaller.omitted)
    restricted = refits.fit(start, fixed=held, omitted=sorted(omitted))
    restricted = refits.deepest(restricted, held, sorted(omitted))
    is_full = omitted == set(refits.full.aliased)
    free = refits.full if is_full else refits.fit(omitted=sorted(omitted))
    statistic = restricted.objective - free.objective
    return ChiSquared.of(statistic, df, "Penalised likelihood-ratio test")


def _redundant(refits: Refits, omitted: set[int], extra: list[int], larger: _Reduced) -> set[int]:
    """The extra columns that add nothing to the smaller model's and to those before them."""
    redundant = set(extra).intersection(larger.aliased)
    if omitted.issuperset(set(larger.aliased) - redundant):
        return redundant
    # One of the smaller model's own columns is aliased in the larger, so each is tried in turn.
    for position, column in enumerate(extra):
        if refits.fit(omitted=[*omitted, *redundant, *extra[position + 1 :]]).aliased:
            redundant.add(column)
    return redundant


def _penalised_test(refits: Refits, smaller: FitResult, inner: Training) -> ChiSquared:
    model, outer, shared = refits.model, refits.training, set(smaller.names)
    extra = [column for column, name in enumerate(model.names) if name not in shared]
    in_memory = outer.prepared is not None and inner.prepared is not None
    if shared.issubset(model.names) and (not in_memory or spans(outer, inner, extra)):
        reduced, test = _test_without(refits, extra)
        if reduced.rank == smaller.statistics.rank:
            return test
    raise UnsupportedError(
        "Firth's test holds coefficients of the larger model at 0, so the smaller must have some "
        "of its columns, under the same names, and its offset. Write the larger formula as the "
        "smaller plus more terms."
    )
