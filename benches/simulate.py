"""Data like real data: correlated columns on different scales, rare events, skewed levels."""

import numpy as np
import pandas as pd


def draw_events(rng, log_odds):
    return (rng.random(len(log_odds)) < 1 / (1 + np.exp(-log_odds))).astype(np.float64)


def numbers(rng, rows, columns):
    """A matrix, and its part of the log odds."""
    standard = rng.standard_normal((rows, columns))
    standard += 0.7 * rng.standard_normal((rows, 1))
    standard[:, ::4] = np.exp(0.5 * standard[:, ::4]) - 1.2
    log_odds = standard @ (rng.standard_normal(columns) * 1.2 / np.sqrt(columns))
    standard += rng.uniform(-2, 2, columns)
    standard *= 10 ** rng.uniform(-1, 2, columns)
    return standard, log_odds


def matrix(rows, columns, *, intercept=-2.0, seed=0):
    rng = np.random.default_rng(seed)
    X, log_odds = numbers(rng, rows, columns)
    return X, draw_events(rng, intercept + log_odds)


def unordered(rows, columns, classes, *, seed=0):
    """A matrix, and classes of uneven sizes from a multinomial logit."""
    rng = np.random.default_rng(seed)
    X, _ = numbers(rng, rows, columns)
    slopes = rng.normal(0, 1 / np.sqrt(columns), (columns, classes))
    utilities = (X - X.mean(axis=0)) / X.std(axis=0) @ slopes + rng.normal(0, 0.5, classes)
    return X, (utilities + rng.gumbel(size=(rows, classes))).argmax(axis=1)


def ordered(rows, columns, classes, *, seed=0):
    """A matrix, and classes of even sizes under proportional odds."""
    rng = np.random.default_rng(seed)
    X, log_odds = numbers(rng, rows, columns)
    latent = log_odds + rng.logistic(size=rows)
    return X, np.searchsorted(np.quantile(latent, np.arange(1, classes) / classes), latent)


def table(rows, columns, levels, *, intercept=-1.5, seed=0):
    """Numbers `x0`..., a text column `g0`... for each count in `levels`, and the response `y`."""
    rng = np.random.default_rng(seed)
    X, log_odds = numbers(rng, rows, columns)
    data = {f"x{j}": X[:, j] for j in range(columns)}
    for j, count in enumerate(levels):
        shares = 1 / np.arange(1, count + 1) ** 0.8
        codes = rng.choice(count, rows, p=shares / shares.sum())
        log_odds += rng.normal(0, 0.4, count)[codes]
        labels = np.array([f"level_{code:03}" for code in range(count)], dtype=object)
        data[f"g{j}"] = labels[codes]
    return pd.DataFrame({**data, "y": draw_events(rng, intercept + log_odds)})
