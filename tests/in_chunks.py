"""Data for the tests of sources, and what it means for two fits to agree."""

import numpy as np
import pandas as pd
import pytest

FORMULA = "y ~ x + scale(z) + g"


def rows(n=6000, seed=0):
    """Sorted by `g` and then by `y`, so that parts have their own levels and a single class."""
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=n), rng.lognormal(size=n)
    g = rng.choice(["north", "East", "south", "west"], n)
    eta = x - 0.3 * z + (g == "south") - 0.5
    data = pd.DataFrame(
        {
            "y": np.where(rng.random(n) < 1 / (1 + np.exp(-eta)), "yes", "no"),
            "x": np.where(rng.random(n) < 0.01, np.nan, x),
            "z": z,
            "g": g,
            "count": rng.integers(0, 4, n),
            "share": rng.uniform(0.5, 2, n),
            "school": rng.integers(0, 40, n),
            "recent": rng.random(n) < 0.8,
        }
    )
    return data.sort_values(["g", "y"], ignore_index=True)


def write_parts(data, folder, suffix="parquet", parts=12):
    folder.mkdir(exist_ok=True)
    for number, positions in enumerate(np.array_split(np.arange(len(data)), parts)):
        part, path = data.iloc[positions], folder / f"part-{number}.{suffix}"
        (part.to_parquet if suffix == "parquet" else part.to_csv)(path, index=False)
    return folder


def assert_same_fit(model, expected):
    assert model.names == expected.names
    assert (model.nobs, model.statistics.missing) == (expected.nobs, expected.statistics.missing)
    known = np.isfinite(expected.se)
    assert (abs(model.coef - expected.coef) / expected.se)[known].max() < 1e-4
    np.testing.assert_array_equal(model.coef[~known], expected.coef[~known])
    np.testing.assert_allclose(model.se, expected.se, rtol=1e-3)
    for name in ("deviance", "null_deviance", "aic", "bic"):
        assert getattr(model, name) == pytest.approx(getattr(expected, name), rel=1e-7)
