"""Separation, checked against linear programs."""

import warnings

import numpy as np
import pandas as pd
import pytest

import fastlogit as fl
from exact import Exact, assert_is_exact, limit_signs, maximum_likelihood, separated_rows


def independent(X):
    columns = []
    for column in range(X.shape[1]):
        if np.linalg.matrix_rank(X[:, [*columns, column]], tol=1e-8) > len(columns):
            columns.append(column)
    return columns


def small_problem(seed):
    rng = np.random.default_rng(seed)
    rows = rng.choice([15, 30, 80])
    x = rng.normal(size=rows).round(rng.choice([0, 1, 8])) + rng.choice([0, 100])
    codes = np.r_[0:4, rng.choice(4, rows - 4, p=[0.15, 0.5, 0.25, 0.1])]
    log_odds = rng.choice([0.5, 2, 6]) * (x - x.mean()) + rng.normal(0, 1.5, 4)[codes]
    y = (rng.logistic(size=rows) < log_odds).astype(float)
    y[-2:] = 0, 1
    dummies = np.eye(4)[codes, 1:]
    crossed = seed % 2 == 0
    X = np.column_stack([np.ones(rows), x, dummies, *([dummies * x[:, None]] * crossed)])
    data = pd.DataFrame({"y": y, "x": x, "g": np.array(list("abcd"))[codes]})
    return "y ~ x * g" if crossed else "y ~ x + g", data, X, y


@pytest.mark.usefixtures("either_solve")
@pytest.mark.parametrize("seed", range(45))
def test_small_data_is_judged_as_linear_programs_judge_it(seed):
    formula, data, X, y = small_problem(seed)
    link, kept = ("logit", "probit", "cloglog")[seed % 3], independent(X)
    separated = separated_rows(X[:, kept], y)
    if separated.all():
        with pytest.raises(fl.SeparationError):
            fl.glm(formula, data, link=link)
        return
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = fl.glm(formula, data, link=link)
    assert [warning.category for warning in caught] == [fl.SeparationWarning] * int(separated.any())

    signs, coef = limit_signs(X[:, kept], y), model.coef.to_numpy()[kept]
    np.testing.assert_array_equal(np.where(np.isfinite(coef), 0, coef), signs)
    rest = X[~separated][:, kept]
    estimated = independent(rest)
    exact, finite = (
        maximum_likelihood(rest[:, estimated], y[~separated], link=link),
        signs[estimated] == 0,
    )
    columns = np.array(kept)[estimated][finite]
    assert_is_exact(model, Exact(exact.coef[finite], exact.se[finite], exact.deviance), columns)
    np.testing.assert_allclose(model.predict(data)[separated], y[separated], atol=1e-7)


def test_an_empty_reference_level_sends_every_level_to_infinity_and_spares_the_slope():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.normal(size=300), "g": rng.choice(list("abcd"), 300)})
    data["y"] = (rng.logistic(size=300) < data["x"]) & ~data["g"].isin(["a", "d"])
    with pytest.warns(fl.SeparationWarning):
        model = fl.glm("y ~ x + g", data)
    np.testing.assert_array_equal(model.coef.drop("x"), [-np.inf, np.inf, np.inf, np.nan])
    rest = fl.glm("y ~ x + g", data[data["g"].isin(["b", "c"])])
    assert model.coef["x"] == pytest.approx(rest.coef["x"], abs=1e-4 * rest.se["x"])
    assert model.p_values.drop("x").isna().all()
    far_out = model.predict({"x": [20.0, 20.0], "g": ["a", "d"]})
    assert (np.asarray(far_out) < 1e-7).all()


def test_groups_that_hold_both_outcomes_are_never_separated():
    data = {"events": [0, 0, 3, 9, 9], "others": [9, 9, 6, 0, 0], "dose": [1, 2, 3, 4, 5]}
    with pytest.warns(fl.SeparationWarning, match="'dose'"):
        model = fl.glm("cbind(events, others) ~ dose", data)
    assert list(model.coef) == [-np.inf, np.inf]
    np.testing.assert_allclose(model.fitted, [0, 0, 1 / 3, 1, 1], atol=1e-7)


@pytest.mark.parametrize("reference_is_empty", [False, True])
def test_empty_levels_among_eight_hundred(reference_is_empty):
    rng = np.random.default_rng(2)
    codes, x = rng.integers(0, 800, 120_000), rng.normal(size=120_000)
    y = rng.logistic(size=120_000) < x + rng.normal(0, 0.5, 800)[codes]
    never, always = [0 if reference_is_empty else 3, 400, 799], [17]
    y = (y & ~np.isin(codes, never)) | np.isin(codes, always)
    data = pd.DataFrame({"y": y, "x": x, "g": pd.Categorical(codes)})
    with pytest.warns(fl.SeparationWarning, match="'g'"):
        model = fl.glm("y ~ x + g", data)
    rest = fl.glm("y ~ x + g", data[~np.isin(codes, never + always)])
    names = ["x"] if reference_is_empty else list(rest.names)
    assert list(model.coef.index[np.isfinite(model.coef)]) == names
    exact = Exact(rest.coef[names].to_numpy(), rest.se[names].to_numpy(), rest.deviance)
    assert_is_exact(model, exact, [model.names.index(name) for name in names])
    assert model.coef["g17"] == np.inf
    np.testing.assert_equal(model.coef["g400"], np.nan if reference_is_empty else -np.inf)


@pytest.mark.parametrize("overlap", [1e-2, 1e-5, 1e-8])
def test_one_overlapping_pair_is_no_separation(overlap):
    x = np.r_[np.linspace(-1, 1, 200), overlap / 20, -overlap / 20]
    y = np.r_[x[:200] > 0, 0, 1].astype(float)
    assert_is_exact(fl.glm_fit(x, y), maximum_likelihood(np.c_[np.ones(202), x], y))


@pytest.mark.parametrize("size", [1e12, 3.4e38])
def test_a_sentinel_on_the_right_side_is_no_separation(size):
    rng = np.random.default_rng(3)
    x = rng.normal(size=300)
    y = (rng.logistic(size=300) < x).astype(float)
    model = fl.glm_fit(np.r_[size, x], np.r_[1, y])
    assert_is_exact(model, maximum_likelihood(np.c_[np.ones(300), x], y))


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
@pytest.mark.parametrize("reach", [4, 7, 8])
def test_an_offset_that_leaves_separated_rows_no_weight_does_not_hide_them(reach, link):
    x = np.array([-37, -70, 71, -21, 46, -12, -10, 23, -11, -115, 102, 35, -92, 145, 57]) / 100
    offset = -reach * np.array([0, 2, -2, 1, 1, 2, -2, 2, 1, -2, -1, 0, -1, 0, 1])
    y = np.array([1, 0, 1, 1, 1, 0, 1, 1, 0, 0, 1, 1, 0, 1, 0])
    weights = np.array([2, 3, 2, 3, 3, 2, 2, 1, 3, 3, 1, 2, 2, 1, 1])
    g = np.array(list("bccbacbabbbbbcc"))
    data = {"y": y, "x": x, "g": g}
    with pytest.warns(fl.SeparationWarning):
        model = fl.glm("y ~ x + g", data, link=link, weights=weights, offset=offset)
    assert list(model.coef.drop("x")) == [np.inf, -np.inf, -np.inf]
    rest = fl.glm("y ~ x + g", data, link=link, weights=weights * (g != "a"), offset=offset)
    assert model.deviance == pytest.approx(rest.deviance, rel=1e-9)
    assert model.coef["x"] == pytest.approx(rest.coef["x"], abs=1e-4 * rest.se["x"])


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_the_units_of_a_slope_do_not_hide_that_it_diverges(unit):
    rng = np.random.default_rng(4)
    x, g = 100 + rng.normal(size=90), np.resize(["a", "b", "c"], 90)
    y = np.where(g == "b", x > 100, rng.random(90) < 0.5)
    data = {"y": y, "x": x * unit, "g": g}
    with pytest.warns(fl.SeparationWarning):
        model = fl.glm("y ~ x * g", data)
    assert model.coef[~np.isfinite(model.coef)].to_dict() == {"gb": -np.inf, "x:gb": np.inf}
    np.testing.assert_allclose(model.predict(data)[g == "b"], y[g == "b"], atol=1e-7)
