"""Counts that vary more than the binomial allows: the quasibinomial fit, and when to use it."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from typing import TypeVar

from .. import _core
from ..design.frame import ModelFrame
from ..results.residuals import row_values
from ..results.result import FitResult
from ..results.training import eta_at
from ..util.arrays import read_only
from ..util.errors import UnsupportedError
from ..util.typing import Floats

Result = TypeVar("Result", bound=FitResult)

QUASIBINOMIAL = "quasibinomial"
# The summary remarks on a dispersion only if it is both this large and this significant.
_PLAIN_DISPERSION = 1.5
_PLAIN_P_VALUE = 1e-3


def with_dispersion(model: Result, family: str) -> Result:
    """A binomial fit as the `family` that the user asked for."""
    if family == QUASIBINOMIAL:
        return quasibinomial(model)
    return remark_on_dispersion(model) if model.response.grouped else model


def quasibinomial(model: Result) -> Result:
    """The fit with its dispersion estimated from Pearson's residuals, as R's ``quasibinomial``.

    Sandwich errors allow for any dispersion already, so a fit with sampling weights keeps them.
    """
    if model.settings.penalty or model.settings.firth:
        raise UnsupportedError(
            "a penalty, Firth's or other, is weighed against a likelihood, which a quasibinomial "
            "fit does not have. Leave one of them out."
        )
    if model.settings.weight_type == "sampling":
        return model
    if model.df_residual < 1:
        raise UnsupportedError(
            "the dispersion cannot be estimated with as many coefficients as rows. Fit fewer terms."
        )
    assert model.training is not None
    dispersion = _pearson_chi_squared(model) / model.df_residual
    root = read_only(model.covariance_root() * math.sqrt(dispersion))
    return replace(
        model,
        settings=model.settings._replace(covariance=QUASIBINOMIAL),
        estimates=model.estimates._replace(covariance_root=root),
        statistics=model.statistics._replace(
            log_likelihood=math.nan, df_tests=model.df_residual, dispersion=dispersion
        ),
        training=model.training._replace(with_covariance=quasibinomial),
    )


def remark_on_dispersion(model: Result) -> Result:
    """The model, with a remark for its summary if its counts are plainly overdispersed."""
    # A row's frequency multiplies its share of the statistic, so it must count as many rows.
    df = model.statistics.sample_size - model.statistics.rank
    is_suspect = model.response.grouped and model.deviance > _PLAIN_DISPERSION * df > 0
    is_binomial = model.family.name == "binomial" and not model.is_mixed
    if not (is_suspect and is_binomial and model.offers("likelihood")):
        return model
    from scipy.special import chdtrc

    statistic = _pearson_chi_squared(model)
    if statistic < _PLAIN_DISPERSION * df or chdtrc(df, statistic) > _PLAIN_P_VALUE:
        return model
    remark = (
        f"The counts vary {statistic / df:.3g} times as much as a binomial's (Pearson's "
        f"chi-squared is {statistic:,.1f} on {df:,.0f} df), so the standard errors are too small. "
        'Look for missing terms, or fit with family="quasibinomial".'
    )
    remarks = (*model.settings.remarks, remark)
    return replace(model, settings=model.settings._replace(remarks=remarks))


def _pearson_chi_squared(model: FitResult) -> float:
    assert model.training is not None
    if model.training.frame is not None:
        residuals = row_values(model, model.training, "pearson")
        return float(residuals @ residuals)
    work = partial(_pearson_of_chunk, model.estimates.coefficients, model.link)
    return model.training.reduce(work, math.fsum, (), "Estimating the dispersion")


def _pearson_of_chunk(coefficients: Floats, link: str, frame: ModelFrame) -> float:
    eta = eta_at(frame, coefficients)
    p, q = (_core.link_term(link, term, eta) for term in ("probability", "complement"))
    weights = frame.row_weights
    # A separated row is fitted exactly, and has no variance.
    counts = (weights > 0) & (p * q > 0)
    y, p, q = frame.y[counts], p[counts], q[counts]
    return float(weights[counts] @ ((y * q - (1 - y) * p) ** 2 / (p * q)))
