"""Intervals, tests, selection, sandwiches and diagnostics give R's figures on real data."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastlogit as fl
from inference_cases import R, data_set, each, fit, numbers, quietly, some

TYPES = ["HC0", "HC1", "HC2", "HC3"]


def assert_bounds(found, expected, errors, tolerance):
    """Within a share of each standard error, or of 1 where there is none."""
    unit = np.nan_to_num(np.asarray(errors), nan=1)[:, None]
    assert_allclose(np.asarray(found) / unit, numbers(expected) / unit, rtol=0, atol=tolerance)


@each("models")
def test_profile_bounds_are_the_exact_roots(r):
    model = fit(r)
    assert_bounds(model.confint(), r["exact"], model.se, 1e-6)
    if r["confint"]:
        assert_bounds(model.confint(), r["confint"], model.se, 1e-2)


@each("models")
def test_wald_intervals(r):
    model = fit(r)
    expected = np.where(np.isnan(model.se.to_numpy())[:, None], np.nan, numbers(r["wald"]))
    found = model.confint(0.9, "wald")
    assert list(found.columns) == ["5 %", "95 %"]
    assert_bounds(found, expected, model.se, 1e-3)


@each("models")
def test_likelihood_ratio_tests(r):
    model = fit(r)
    assert_allclose(model.lr_test()[:2], r["null_test"], rtol=1e-7)
    orders = {
        "drop1": ["df", "deviance", "aic", "statistic", "p_value"],
        "anova": ["df", "statistic", "df_residual", "deviance", "p_value"],
    }
    for method, order in orders.items():
        table, (terms, *columns) = getattr(model, method)(), r[method]
        assert list(table.index) == terms
        for name, expected in zip(order, columns, strict=True):
            floor = 0 if name == "p_value" else 1e-7
            assert_allclose(table[name], numbers(expected), rtol=1e-6, atol=floor, err_msg=name)


@pytest.mark.parametrize("r", R["nested"], ids=lambda r: r["formulas"][1])
def test_nesting_is_found_whatever_the_names(r):
    larger, smaller = (quietly(fl.glm, formula, data_set("Mroz")) for formula in r["formulas"])
    test = larger.lr_test(smaller)
    assert_allclose([test.df, test.statistic, test.p_value], r["test"], rtol=1e-6)


@pytest.mark.parametrize("r", R["hypotheses"], ids=lambda r: r["text"][-1])
def test_linear_hypotheses(r):
    model = fit(R["models"]["plain"])
    for tested, expected in ((model, r["model"]), (model.robust(), r["HC3"])):
        test = tested.wald_test(r["text"])
        assert_allclose([test.df, test.statistic, test.p_value], expected, rtol=1e-3)


@pytest.mark.parametrize("r", [*R["models"].values(), R["sampled"]], ids=[*R["models"], "sampled"])
def test_sandwich_errors(r):
    model = fit(r)
    is_known = np.isfinite(model.coef.to_numpy())
    # R gives nothing for an aliased column, and a meaningless number for a diverging one.
    in_r = is_known[model.coef.notna()]
    for type in TYPES:
        found = model.robust(type).se[is_known]
        assert_allclose(found, numbers(r["hc"][type])[in_r], rtol=1e-5, err_msg=type)
        found = model.robust(type, cluster="site").se[is_known]
        assert_allclose(found, numbers(r["cl"][type])[in_r], rtol=1e-5, err_msg=type)


@each("models")
def test_influence(r):
    model = fit(r)
    found = {
        "leverage": model.leverage(),
        "cook": model.cooks_distance(),
        "deviance_residuals": model.standardized_residuals(),
        "pearson_residuals": model.standardized_residuals("pearson"),
    }
    for name, values in found.items():
        assert values.index.equals(model.fitted.index)
        assert_allclose(some(values), r[name], rtol=1e-4, err_msg=name)
    if r["vif"]:
        assert_allclose(model.vif()["gvif"], r["vif"], rtol=1e-3)


@each("models")
def test_goodness_of_fit(r):
    model = fit(r)
    for kind, expected in r["r2"].items():
        assert model.pseudo_r2(kind) == pytest.approx(expected, rel=1e-5)
    assert_allclose(model.hosmer_lemeshow()[:2], r["hosmer_lemeshow"], rtol=1e-4)


@pytest.mark.parametrize("r", R["searches"], ids=lambda r: r["formula"])
def test_stepwise_selection_takes_the_same_path(r, capsys):
    best = fit(r).step(**r["options"], trace=True)
    path = [line.split("  ")[1] for line in capsys.readouterr().out.splitlines()[1:]]

    def unordered(changes):
        return [(change[0], set(change[2:].split(":"))) for change in changes]

    assert unordered(path) == unordered(r["path"])
    assert best.coef.to_dict() == pytest.approx(r["coef"], rel=1e-3)
    assert best.aic == pytest.approx(r["aic"], rel=1e-7)


@each("models")
def test_a_loaded_model_gives_the_same_with_its_data(r):
    model, data = fit(r), data_set(r["set"])
    loaded = pickle.loads(pickle.dumps(model))
    methods = ["confint", "drop1", "anova", "leverage", "cooks_distance", "binned_residuals"]
    for method in [*methods, "hosmer_lemeshow"]:
        found, expected = getattr(loaded, method)(data=data), getattr(model, method)()
        if method == "hosmer_lemeshow":
            found, expected = found[:3], expected[:3]
        assert_allclose(found, expected, rtol=1e-5, atol=1e-7, err_msg=method)
        with pytest.raises(fl.DataError, match="data="):
            getattr(loaded, method)()
    clustered = loaded.robust(cluster="site", data=data)
    assert_allclose(clustered.se, model.robust(cluster="site").se, rtol=1e-6)
    assert quietly(loaded.step, data=data).formula == quietly(model.step).formula


@each("firth")
def test_firth_fits_are_those_of_brglm2(r):
    model = fit(r, firth=True)
    assert_allclose(model.coef / model.se, np.divide(r["coef"], r["se"]), rtol=0, atol=1e-5)
    assert_allclose(model.se, r["se"], rtol=1e-5)
    assert_allclose([model.deviance, model.null_deviance, model.aic], r["deviances"], rtol=1e-5)
    if r["hc"]:
        assert_allclose(model.robust("HC0").se, r["hc"], rtol=1e-4)
    assert_allclose(some(model.leverage()), r["leverage"], rtol=1e-4, atol=1e-12)


@each("firth")
def test_firth_intervals_and_tests_come_from_the_penalised_likelihood(r):
    model = fit(r, firth=True)
    assert_bounds(model.confint(), r["exact"], model.se, 1e-5)
    assert model.lr_test().statistic == pytest.approx(r["null_test"], rel=1e-6)
    assert_allclose(model.drop1()["statistic"], r["drop1"], rtol=1e-6, atol=1e-7)
    assert_allclose(model.anova()["statistic"], r["anova"], rtol=1e-6, atol=1e-7)
