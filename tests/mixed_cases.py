"""Rows in groups, and their likelihood by direct numerical integration."""

import numpy as np
import pandas as pd
from scipy import special

INVERSE_LINKS = {
    "logit": special.expit,
    "probit": special.ndtr,
    "cloglog": lambda eta: -np.expm1(-np.exp(eta)),
}


def clinics(groups=40, size=8, sd=1.2, seed=0, slope=0.5):
    """Uneven groups `g`, crossed with `h`, whose intercepts and slopes of `x` vary."""
    rng, rows = np.random.default_rng(seed), groups * size
    shares = rng.gamma(2, size=groups)
    g, h = rng.choice(groups, rows, p=shares / shares.sum()), rng.integers(0, 7, rows)
    x, kind = rng.normal(size=rows), rng.choice(["a", "b", "c"], rows)
    eta = 0.7 * x + 0.5 * (kind == "b") - 0.4 + rng.normal(0, 0.6, 7)[h]
    eta += rng.normal(0, sd, groups)[g] + rng.normal(0, slope, groups)[g] * x
    y = (rng.random(rows) < special.expit(eta)).astype(int)
    return pd.DataFrame({"y": y, "x": x, "kind": kind, "g": g, "h": [f"site {k}" for k in h]})


def log_likelihood(eta, y, groups, sd, link="logit"):
    """Of a random intercept, by the trapezoid rule on a grid far finer than it needs."""
    grid = np.linspace(-9, 9, 1441)
    chances = INVERSE_LINKS[link](np.asarray(eta)[:, None] + sd * grid).clip(1e-300, 1 - 1e-16)
    by_row = np.where(np.asarray(y)[:, None] == 1, np.log(chances), np.log1p(-chances))
    by_group = pd.DataFrame(by_row).groupby(np.asarray(groups)).sum().to_numpy()
    weights = np.exp(-(grid**2) / 2)
    return special.logsumexp(by_group, axis=1, b=weights / weights.sum()).sum()


def average_probability(eta, sd, link="logit"):
    grid = np.linspace(-16, 16, 64_001)
    weights = np.exp(-(grid**2) / 2)
    spread = np.asarray(eta)[:, None] + np.reshape(sd, (-1, 1)) * grid
    return INVERSE_LINKS[link](spread.clip(max=700)) @ weights / weights.sum()
