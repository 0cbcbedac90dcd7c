"""Firth's fit is the highest peak of the penalised likelihood, as brute force finds it."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit

import fastlogit as fl
from in_chunks import write_parts


def penalised_deviance(coef, X, y):
    """With its gradient."""
    eta = X @ coef
    weights = expit(eta) * expit(-eta)
    axes, triangle = np.linalg.qr(X * np.sqrt(weights)[:, None])
    with np.errstate(divide="ignore"):
        penalty = 2 * np.log(abs(np.diag(triangle))).sum()
    score = y - expit(eta) + (axes**2).sum(axis=1) * (0.5 - expit(eta))
    return 2 * np.logaddexp(0, (1 - 2 * y) * eta).sum() - penalty, -2 * X.T @ score


def least_of_many_starts(X, y, starts):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(starts, X.shape[1])) * rng.lognormal(-0.5, 1.5, (starts, X.shape[1]))
    with np.errstate(all="ignore"):
        return np.nanmin([minimize(penalised_deviance, at, (X, y), jac=True).fun for at in points])


def heavy_tailed(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_cauchy((rng.choice([10, 15, 30]), rng.integers(1, 4))).round(1)
    return X, np.r_[0, 1, rng.logistic(size=len(X) - 2) < X[2:].sum(axis=1)]


def with_sentinels(value, rows=1000, copies=1):
    rng = np.random.default_rng(1)
    x = rng.normal(size=rows)
    y = (rng.random(rows) < expit(x)) * 1
    x[rows // 2 : rows // 2 + copies], y[rows // 2 : rows // 2 + copies] = value, 1
    return pd.DataFrame({"x": x, "y": y})


def test_one_outlier_in_a_thousand_rows_does_not_hold_the_slope_at_zero(tmp_path):
    data = with_sentinels(999)
    parts = write_parts(data, tmp_path / "parts", parts=3)
    for source, memory in (data, None), (data.sort_values("x")[::-1], None), (parts, 1000):
        # brglm2's MPL_Jeffreys.
        found = fl.glm("y ~ x", source, firth=True, memory=memory).coef
        assert list(found) == pytest.approx([0.041714877, 1.030749900], abs=1e-5)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
@pytest.mark.parametrize(("value", "copies"), [(99999999, 1), (99999999, 40), (1e15, 1)])
@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + factor(g)"])
def test_sentinels_have_no_weight(formula, value, copies, link):
    data = with_sentinels(value, 3000, copies)
    data["g"] = np.where(data.index < 90, data.index // 3, -1)
    found, rest = (
        fl.glm(formula, rows, firth=True, link=link) for rows in (data, data[data.x < value])
    )
    assert list(found.coef) == pytest.approx(list(rest.coef), abs=1e-4)


def test_the_higher_of_two_peaks_of_thirteen_rows():
    x = np.array([4.1, -5.5, 0.5, 0.4, 0, -1.3, -0.7, 25.1, 0.9, -0.3, 1.4, -0.1, 0.1])
    y = [1, 0, 0, 1, 0, 0, 0, 1, 1, 0, 1, 0, 0]
    for start in None, [0, 0.1], [-5, 20]:
        found = fl.glm_fit(x, y, firth=True, start=start).coef
        assert list(found) == pytest.approx([-1.656, 3.042], abs=1e-3)


@pytest.mark.parametrize("seed", range(12))
def test_no_start_finds_a_higher_peak_on_heavy_tailed_data(seed):
    X, y = heavy_tailed(seed)
    found, X = fl.glm_fit(X, y, firth=True).coef, np.c_[np.ones(len(y)), X]
    assert penalised_deviance(found, X, y)[0] < least_of_many_starts(X, y, 12) + 1e-6
