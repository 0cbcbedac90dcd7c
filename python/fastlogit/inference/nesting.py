"""Whether one model is a special case of another, on the same rows."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from .. import _core
from ..design.random import have_same_groups, lies_within
from ..results.result import FitResult
from ..results.training import Training, design_times
from ..util.errors import DataError, UnsupportedError
from ..util.typing import Floats

_SAME_ROWS = "Fit both to the same rows: drop those with a missing value in either first."
_OTHER_ROWS = (
    "the models differ in their rows, their response or their weights, so their likelihoods "
    f"cannot be compared. {_SAME_ROWS}"
)


def check_comparable(larger: FitResult, smaller: FitResult) -> None:
    """Refuse models that cannot be nested, as far as can be told without their rows."""
    if larger.nobs != smaller.nobs:
        raise DataError(
            f"the models were fitted to different rows, {larger.nobs:,} and {smaller.nobs:,}, so "
            f"their likelihoods cannot be compared. {_SAME_ROWS}"
        )
    kinds = {(own.family.name, own.link, own.settings.firth) for own in (larger, smaller)}
    if len(kinds) > 1:
        raise DataError(
            "the models differ in their family, their link or firth=, so neither is nested in the "
            "other. Compare them by AIC."
        )
    if smaller.statistics.rank > larger.statistics.rank:
        raise DataError(
            "the model passed as smaller has more coefficients. Call larger.lr_test(smaller)."
        )


def check_nested(larger: FitResult, smaller: FitResult, outer: Training, inner: Training) -> None:
    """Refuse models whose rows differ, or that are not nested."""
    if outer.frame is None or inner.frame is None:
        _check_by_sums(larger, smaller, outer, inner)
    elif not _have_same_rows(outer, inner):
        raise DataError(_OTHER_ROWS)
    elif not smaller.is_mixed and not _has_groupings_of(outer, inner, smaller.sets is not None):
        raise DataError(
            "the models are not nested: the smaller has matched sets or absorbed effects that the "
            "larger lacks. Write the same groupings in both."
        )
    elif not (_has_same_columns(larger, smaller, outer, inner) or spans(outer, inner)):
        raise DataError(
            "the models are not nested: the smaller has a term or an offset that the larger cannot "
            "reproduce. Compare them by AIC, or test each against a model that holds both."
        )


def _check_by_sums(larger: FitResult, smaller: FitResult, outer: Training, inner: Training) -> None:
    """For rows that are not in memory, compare the terms and the rows' totals."""
    plan, other = larger.plan, smaller.plan
    terms = [term.variables for term in plan.terms]
    if (
        other.intercept > plan.intercept
        or other.data["offset"] != plan.data["offset"]
        or not all(term.variables in terms for term in other.terms)
    ):
        raise UnsupportedError(
            "where the rows are not in memory, the larger model must have each term of the "
            "smaller, and the same offset. Write its formula as the smaller's plus more terms."
        )
    # The null deviance comes first, and depends on the intercept.
    first = int(other.intercept != plan.intercept)
    sums = zip(outer.rows.baseline()[first:], inner.rows.baseline()[first:], strict=True)
    if not all(math.isclose(a, b, rel_tol=1e-9, abs_tol=1e-9) for a, b in sums):
        raise DataError(_OTHER_ROWS)


def _have_same_rows(outer: Training, inner: Training) -> bool:
    one, other = outer.in_memory("this test"), inner.in_memory("this test")
    if one.weights is None and other.weights is None:
        return np.array_equal(one.y, other.y)

    def observed(training: Training) -> Floats:
        frame = training.in_memory("this test")
        return np.vstack([frame.row_weights, frame.y.T * frame.row_weights])

    first, second = observed(outer), observed(inner)
    if first.shape != second.shape:
        first, second = first[:, first[0] > 0], second[:, second[0] > 0]
    return first.shape == second.shape and np.allclose(first, second, rtol=1e-9, atol=0)


def _has_groupings_of(outer: Training, inner: Training, are_sets: bool) -> bool:
    """Whether each inner grouping is an outer one or, unless it is of matched sets, coarser."""
    own, others = (
        [rows.used(grouping.codes) for grouping in rows.in_memory("this test").groupings]
        for rows in (inner, outer)
    )
    is_matched: Callable[..., bool] = have_same_groups if are_sets else lies_within
    return all(any(is_matched(other, codes) for other in others) for codes in own)


def _has_same_columns(
    larger: FitResult, smaller: FitResult, outer: Training, inner: Training
) -> bool:
    """The usual case, which needs no fit: columns of one name hold the same values.

    If a random combination of them is the same in both designs, then so is each.
    """
    places = {name: column for column, name in enumerate(larger.columns.names)}
    if smaller.estimates.diverging or not places.keys() >= set(smaller.columns.names):
        return False
    errors = smaller.estimates.layout.matrix(np.nan_to_num(smaller.standard_errors()))[:, 0]
    sizes = errors * math.sqrt(smaller.statistics.sample_size)
    own = sizes * np.random.default_rng(0).uniform(1, 2, len(sizes))
    padded = np.zeros(len(larger.columns.names))
    padded[[places[name] for name in smaller.columns.names]] = own
    gaps = _product(outer, padded) + _offset(outer) - _product(inner, own) - _offset(inner)
    return bool(max(gaps.max(), -gaps.min()) < 1e-8)


def _product(training: Training, coefficients: Floats) -> Floats:
    return training.used(
        design_times(training.in_memory("this test"), coefficients, training.threads)
    )


def spans(outer: Training, inner: Training, omitted: list[int] | None = None) -> bool:
    """Whether the outer design, less `omitted`, can give every prediction that the inner can.

    Names cannot tell: ``x`` is nested in ``ns(x, 3)``, and every matrix has an ``x1``. So the inner
    design is fitted to noise, which gives a prediction in general position, for the outer to match.
    """
    shift = _offset(inner) - _offset(outer)
    shift /= max(1.0, np.abs(shift).max())
    noise = np.random.default_rng(0).uniform(0.1, 0.9, len(shift))
    target = _closest(inner, noise, None) + shift
    reached = _closest(outer, _core.link_term("logit", "probability", target), omitted)
    return bool(np.linalg.norm(reached - target) < 1e-5)


def _offset(training: Training) -> Floats:
    frame = training.in_memory("this test")
    return training.used(np.zeros(len(frame.y)) if frame.offset is None else frame.offset)


def _closest(training: Training, shares: Floats, omitted: list[int] | None) -> Floats:
    """The log odds that the design fits to these proportions, one for each row that counts."""
    frame = training.in_memory("this test")
    y, weights = shares, None
    if frame.weights is not None:
        y, weights = np.zeros(len(frame.y)), np.sign(frame.weights)
        y[weights > 0] = shares
    rows = _core.Rows(frame.design, y, weights, None, None, "logit", training.threads)
    fit = rows.fit(start=np.zeros(frame.design.n_columns), omitted=omitted)
    return _product(training, fit.coefficients)
