"""Outliers, sentinels and sorting: no fit may depend on where its rows stand."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit

import fastlogit as fl

pytestmark = pytest.mark.filterwarnings("ignore::fastlogit.SeparationWarning")
approx = pytest.approx


def plain(n=2000, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=n)
    z = 0.6 * x + 0.8 * random.normal(size=n)
    return pd.DataFrame({"x": x, "z": z, "y": (random.random(n) < expit(x + z + 0.3 * x**2)) * 1})


@pytest.mark.parametrize("count", [4, 1500, 1900])
@pytest.mark.parametrize("formula, value", [("y ~ x + z", 1e12), ("y ~ x + I(x^2) + z", 999999)])
def test_sentinels_of_one_class_change_nothing_wherever_they_stand(formula, value, count):
    data = plain()
    expected = fl.glm(formula, data[count:])
    data.loc[: count - 1, ["x", "y"]] = [value, 1]
    for rows in (data, data[::-1], data.sample(frac=1, random_state=0)):
        model = fl.glm(formula, rows)
        assert model.coef.values == approx(expected.coef.values, abs=1e-4)
        assert model.se.values == approx(expected.se.values, rel=1e-3)


@pytest.mark.parametrize("count", [7, 1500])
@pytest.mark.parametrize("penalty", [0, 0.01])
def test_sorted_p_values(penalty, count):
    random = np.random.default_rng(0)
    p = np.sort(random.random(2000))
    p[:count] = 10.0 ** -np.linspace(300, 180, count)
    data = pd.DataFrame({"p": p, "y": (random.random(2000) < expit(1 - 2 * p)) * 1})
    expected = fl.glm("y ~ p", data.assign(p=p.round(30)), penalty=penalty).coef.values
    for rows in (data, data[::-1]):
        assert fl.glm("y ~ p", rows, penalty=penalty).coef.values == approx(expected, abs=1e-4)


@pytest.mark.parametrize("key", ["x", "y"])
def test_sorting_does_not_mislead_a_start_from_a_sample(key):
    data = plain(200_000)
    shuffled, ordered = fl.glm("y ~ x + z", data), fl.glm("y ~ x + z", data.sort_values(key))
    assert ((ordered.coef - shuffled.coef) / shuffled.se).values == approx(0, abs=2e-4)
    assert ordered.se.values == approx(shuffled.se.values, rel=1e-3)


def test_one_9999_in_a_small_level():
    # R's glm converges to 0.950935851.
    random = np.random.default_rng(9)
    x, g = random.normal(size=200), np.minimum(random.zipf(1.5, 200), 20)
    y = (random.random(200) < expit(x)) * 1
    x[100], y[100] = 9999, 1
    model = fl.glm("y ~ x + factor(g)", {"x": x, "g": g, "y": y})
    assert model.coef["x"] == approx(0.9509359, abs=1e-4)


@pytest.mark.parametrize("level", ["a", "z"], ids=["reference", "last"])
@pytest.mark.parametrize("value", [9999, 99999999])
def test_a_level_whose_only_event_is_a_sentinel_has_a_finite_but_useless_estimate(level, value):
    data = plain(300).assign(g=np.resize(["m", "n"], 300))
    expected = fl.glm("y ~ x + g", data[4:])
    data.loc[:3, ["g", "y"]] = [level, 0]
    data.loc[0, ["x", "y"]] = [value, 1]
    model = fl.glm("y ~ x + g", data)
    assert (model.coef["x"], model.se["x"]) == approx(
        (expected.coef["x"], expected.se["x"]), rel=1e-3
    )
    assert model.se.max() > 1e6
    assert model.predict(data[:4]).values == approx([1, 0, 0, 0], abs=1e-7)


def awkward(seed, classes):
    """Tiny levels, with a sentinel or timestamps."""
    random = np.random.default_rng(seed)
    n = random.choice([60, 200, 1000])
    x, g = random.normal(size=n).round(random.choice([0, 6])), np.minimum(random.zipf(1.5, n), 12)
    latent = x + random.normal(0, 1.5, 13)[g] + random.logistic(size=n)
    y = np.searchsorted(np.quantile(latent, np.arange(1, classes) / classes), latent)
    if seed % 2:
        x[random.integers(n)] = random.choice([-999, 9999, 99999999])
    else:
        x = 1.7e9 + 3600 * x
    return pd.DataFrame({"x": x, "g": g, "y": y})


@pytest.mark.parametrize("fit, classes", [(fl.glm, 2), (fl.multinomial, 3), (fl.ordinal, 4)])
def test_the_order_of_rows_and_levels_changes_no_fit(fit, classes):
    for seed in range(30):
        data = awkward(seed, classes)
        other = data.sort_values("x", ascending=False).assign(g=lambda rows: -rows.g)
        first, second = (fit("y ~ x + factor(g)", rows) for rows in (data, other))
        assert first.deviance == approx(second.deviance, abs=1e-4), seed
        assert np.allclose(first.predict(data), second.predict(other).loc[data.index], atol=1e-4)


@pytest.mark.parametrize("terms", ["scale(year) + t", "t + I(year - 2020)", "poly(year, 2) + t"])
def test_a_float32_copy_of_the_training_rows_is_scored(terms):
    random = np.random.default_rng(0)
    data = pd.DataFrame({"year": 2020 + 0.1 * random.random(500), "y": random.integers(0, 2, 500)})
    data["t"] = data.year - 2020
    model = fl.glm(f"y ~ {terms}", data)
    assert np.isfinite(model.predict(data.astype("float32"))).all()
    assert model.predict(data.assign(t=data.t + 0.01), unseen="nan").isna().all()


def test_a_level_of_one_row_is_determined_only_at_its_own_timestamp():
    data = plain(200).assign(g=["b"] + ["a"] * 199, x=lambda rows: 1.7e9 + 3600 * rows.x)
    model = fl.glm("y ~ x * g", data)
    assert model.predict(data, unseen="nan").notna().all()
    assert model.predict(data[:1].assign(x=data.x[0] + 3600), unseen="nan").isna().all()


def test_a_matrix_far_past_the_column_limit_is_refused_at_once():
    X = sparse.csr_matrix((np.ones(3), [0, 1, 2], [0, 1, 2, 3, 3]), shape=(4, 2**31 - 1))
    with pytest.raises(fl.DataError, match="limited to 10000"):
        fl.glm_fit(X, [0, 1, 0, 1])
