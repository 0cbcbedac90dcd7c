"""Slow, plain answers to check the solver against: dense QR, and linear programs."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special


class Exact(NamedTuple):
    coef: np.ndarray
    se: np.ndarray
    deviance: float


def terms(eta, link):
    """The logs of the probability, its complement and its derivative."""
    if link == "logit":
        event, other = special.log_expit(eta), special.log_expit(-eta)
        return event, other, event + other
    if link == "probit":
        density = -(eta**2) / 2 - np.log(2 * np.pi) / 2
        return special.log_ndtr(eta), special.log_ndtr(-eta), density
    hazard = np.exp(eta.clip(-700, 300))
    return np.log(-np.expm1(-hazard)), -hazard, eta - hazard


def maximum_likelihood(X, y, weights=1.0, offset=0.0, link="logit"):
    """Fisher scoring with halving, for a 0/1 response and a design of full rank."""

    def deviance_at(coef):
        event, other, _ = terms(X @ coef + offset, link)
        return -2 * np.sum(weights * np.where(y == 1, event, other))

    coef = np.zeros(X.shape[1])
    for _ in range(300):
        event, other, density = terms(X @ coef + offset, link)
        score = weights * np.where(y == 1, np.exp(density - event), -np.exp(density - other))
        root = np.sqrt(weights * np.exp(2 * density - event - other))
        inverse = np.linalg.inv(np.linalg.qr(X * root[:, None], mode="r"))
        whitened = inverse.T @ (X.T @ score)
        step, deviance = inverse @ whitened, deviance_at(coef)
        if whitened @ whitened < 1e-15 and np.abs(X @ step).max() < 1e-5 * (
            1 + abs(X @ coef).max()
        ):
            return Exact(coef, np.linalg.norm(inverse, axis=1), deviance)
        assert np.isfinite(step).all()
        while not deviance_at(coef + step) <= deviance * (1 + 1e-14):
            step /= 2
        coef = coef + step
    raise AssertionError("the reference did not converge")


def separated_rows(X, y):
    """The rows that some direction fits perfectly without harming any row."""
    signed = X * (2 * y - 1)[:, None]
    rows, columns = X.shape
    best = optimize.linprog(
        np.r_[np.zeros(columns), -np.ones(rows)],
        A_ub=np.c_[-signed, np.eye(rows)],
        b_ub=np.zeros(rows),
        bounds=[(None, None)] * columns + [(0, 1)] * rows,
    )
    return best.x[columns:] > 0.5


def limit_signs(X, y):
    """For each coefficient: 0 if finite, ±inf if all separating directions agree, else NaN."""
    signed = X * (2 * y - 1)[:, None]

    def can_move(column, sign):
        goal = -sign * np.eye(X.shape[1])[column]
        best = optimize.linprog(goal, A_ub=-signed, b_ub=np.zeros(len(y)), bounds=(-1, 1))
        return best.fun < -1e-7

    outcomes = {(0, 0): 0.0, (1, 0): np.inf, (0, 1): -np.inf, (1, 1): np.nan}
    return np.array([outcomes[can_move(j, 1), can_move(j, -1)] for j in range(X.shape[1])])


def assert_is_exact(model, exact, columns=slice(None), deviance_error=1e-9):
    """The promise: within 1e-4 standard errors, and the errors within 0.1%."""
    coef, se = np.asarray(model.coef)[columns], np.asarray(model.se)[columns]
    assert np.max(np.abs(coef - exact.coef) / exact.se, initial=0) < 1e-4
    np.testing.assert_allclose(se, exact.se, rtol=1e-3)
    np.testing.assert_allclose(model.deviance, exact.deviance, rtol=deviance_error, atol=1e-9)
