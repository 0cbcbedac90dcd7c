"""No test depends on the order of rows, levels or terms, nor on a column's origin or unit."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastlogit as fl

pytestmark = pytest.mark.filterwarnings("ignore::fastlogit.SeparationWarning")


def awkward(seed):
    """Sorted rows with a tiny level, an empty cell and, for odd seeds, a sentinel."""
    random = np.random.default_rng(seed)
    data = pd.DataFrame({name: random.normal(size=400) for name in "xz"}).sort_values("x")
    data["g"] = random.choice(list("abcd"), 400, p=[0.45, 0.3, 0.23, 0.02])
    data["h"] = np.where(data["g"] == "b", "u", random.choice(list("uv"), 400))
    data["latent"] = np.sin(data["x"]) + data["z"] / 2 + random.logistic(size=400)
    if seed % 2:
        data.iloc[:2, [1, 4]] = 99999999.0, 9.0
    return data.assign(firm=random.integers(0, 40, 400), year=random.integers(0, 15, 400))


def tables_of(model):
    variants = model, model.robust("HC1"), model.robust(cluster="firm")
    tables = [own.anova(by="variable", test="wald") for own in variants]
    return [
        table.sort_index()[["df", "statistic"]] for table in [model.anova(by="variable"), *tables]
    ]


@pytest.mark.parametrize("fit", [fl.glm, fl.ordinal, fl.multinomial])
@pytest.mark.parametrize("seed", range(4))
def test_tests_of_variables(fit, seed):
    data = awkward(seed)
    data["y"] = np.digitize(data["latent"], [0] if fit is fl.glm else [-0.7, 0.7])
    other = data.sample(frac=1, random_state=seed).assign(
        x=lambda rows: 1.7e9 + 3600 * rows["x"],
        z=lambda rows: rows["z"] / 1e6,
        g=lambda rows: pd.Categorical(rows["g"], list("dbca")),
        firm=lambda rows: "firm " + rows["firm"].astype(str),
    )
    models = fit("y ~ ns(x, 3) * h + z + g * h", data), fit("y ~ h * (g + ns(x, 3)) + z", other)
    for expected, found in zip(*map(tables_of, models), strict=True):
        assert_allclose(found, expected, rtol=2e-3, atol=1e-5)
