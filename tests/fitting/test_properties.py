"""Changes to the data that must change the fit in a known way, or not at all."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastlogit as fl
from exact import Exact, assert_is_exact
from fastlogit.results.training import training_of

FORMULA = "y ~ a + b + g"
links = st.sampled_from(["logit", "probit", "cloglog"])


@st.composite
def tables(draw):
    rng, rows = np.random.default_rng(draw(st.integers(0, 2**32))), draw(st.integers(150, 1200))
    data = pd.DataFrame({"a": rng.normal(size=rows), "b": rng.gamma(2, size=rows)})
    data["g"], data["w"] = rng.choice(list("uvw"), rows), rng.integers(0, 4, rows)
    data["y"] = (rng.logistic(size=rows) < data["a"] * 0.7 + (data["g"] == "v") * 0.5).astype(int)
    return data


def exact(model, factor=1.0):
    return Exact(
        np.asarray(model.coef) * factor, np.asarray(model.se) * abs(factor), model.deviance
    )


@given(tables(), links)
def test_the_order_of_rows_does_not_matter(data, link):
    shuffled = data.sample(frac=1, random_state=0)
    assert_is_exact(fl.glm(FORMULA, shuffled, link=link), exact(fl.glm(FORMULA, data, link=link)))


@given(tables(), links)
def test_a_whole_weight_equals_that_many_rows(data, link):
    weighted = fl.glm(FORMULA, data, weights="w", link=link)
    repeated = fl.glm(FORMULA, data.loc[data.index.repeat(data["w"])], link=link)
    assert_is_exact(weighted, exact(repeated))
    assert (weighted.log_likelihood, weighted.bic) == pytest.approx(
        (repeated.log_likelihood, repeated.bic)
    )
    assert weighted.df_residual == (data["w"] > 0).sum() - 5


@given(tables(), st.floats(-12, 12))
def test_the_scale_of_sampling_weights_does_not_matter(data, power):
    model, scaled = (
        fl.glm(FORMULA, data, weights=(data["w"] + 0.5) * unit, weight_type="sampling")
        for unit in (1, 10**power)
    )
    assert_is_exact(scaled, exact(model)._replace(deviance=model.deviance * 10**power))


@given(tables(), st.floats(-100, 100), links)
def test_rescaling_a_column_rescales_its_coefficient(data, power, link):
    scaled = fl.glm(FORMULA, data.assign(b=data["b"] * 10**power), link=link)
    assert_is_exact(
        scaled, exact(fl.glm(FORMULA, data, link=link), np.array([1, 1, 10**-power, 1, 1]))
    )


@given(tables(), st.sampled_from(["logit", "probit"]))
def test_swapping_the_classes_flips_every_sign(data, link):
    swapped = fl.glm(FORMULA, data, event=0, link=link)
    assert_is_exact(swapped, exact(fl.glm(FORMULA, data, link=link), -1.0))


@given(tables())
def test_the_reference_level_changes_no_prediction(data):
    model, relevelled = fl.glm(FORMULA, data), fl.glm("y ~ a + b + relevel(g, ref='w')", data)
    np.testing.assert_allclose(relevelled.predict(data), model.predict(data), atol=1e-9)
    assert relevelled.coef.iloc[3] == pytest.approx(-model.coef["gw"], abs=1e-9)


@given(tables(), links)
def test_a_factor_equals_its_dummies(data, link):
    X = np.c_[data[["a", "b"]], data["g"] == "v", data["g"] == "w"].astype(float)
    assert_is_exact(
        fl.glm(FORMULA, data, link=link), exact(fl.glm_fit(X, data["y"].to_numpy(), link=link))
    )


@given(tables(), links)
def test_the_gradient_matches_finite_differences(data, link):
    rows = training_of(fl.glm(FORMULA, data, weights="w", link=link)).rows
    start, nudges = np.array([0.2, -0.3, 0.1, 0.4, -0.2]), 1e-5 * np.eye(5)
    slopes = [(rows.deviance_at(start + h) - rows.deviance_at(start - h)) / 2e-5 for h in nudges]
    stepped, _ = rows.descend(start.tolist(), 1.0, 1, False)
    np.testing.assert_allclose(
        (start - stepped) * 2 * data["w"].sum(), slopes, rtol=1e-6, atol=1e-5
    )


@given(tables(), links)
def test_gradient_descent_reaches_the_answer_of_irls(data, link):
    descended = fl.glm(FORMULA, data, link=link, solver="gd")
    assert_is_exact(descended, exact(fl.glm(FORMULA, data, link=link)))


@given(tables(), st.lists(st.floats(-1e3, 1e3), min_size=5, max_size=5), links)
def test_any_start_leads_to_the_estimate(data, start, link):
    assert_is_exact(
        fl.glm(FORMULA, data, link=link, start=start), exact(fl.glm(FORMULA, data, link=link))
    )
