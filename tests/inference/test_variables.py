"""Tests of whole variables, and estimates of combinations."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastlogit as fl
from fastlogit.inference.profile import Profiles
from fastlogit.inference.stepwise import submodel
from fastlogit.results.covariance import CovarianceFactor
from inference_cases import PAPERS, data_set, quietly

TITANIC, BIRTHS = data_set("TitanicSurvival"), data_set("birthwt")
SPLINE = "survived ~ ns(age, 3) * sex + passengerClass * sex"


def assert_tests(table, expected, rtol):
    assert sorted(table.index) == sorted(expected)
    assert_allclose(table.loc[list(expected), ["df", "statistic"]], list(expected.values()), rtol)


@pytest.mark.parametrize("r", PAPERS["variables"], ids=lambda r: r["formula"])
def test_each_test_is_that_of_the_smaller_formula(r):
    assert_tests(fl.glm(r["formula"], data_set(r["set"])).anova(by="variable"), r["tests"], 1e-5)


def test_wald_tests_are_those_of_rms_and_need_no_rows():
    model = pickle.loads(pickle.dumps(fl.glm(PAPERS["wald"]["formula"], TITANIC)))
    assert_tests(model.anova(by="variable", test="wald"), PAPERS["wald"]["tests"], 1e-3)


@pytest.mark.parametrize("test", ["lr", "wald"])
@pytest.mark.parametrize(
    "formula",
    [
        "survived ~ 0 + sex * passengerClass + sex * ns(age, 3)",
        "survived ~ sex * passengerClass + sex * ns(age, 4, intercept = TRUE)",
        "survived ~ sex / passengerClass + sex:ns(age, 3)",
        "survived ~ C(sex, sum) * (C(passengerClass, helmert) + ns(I(1e9 + 60 * age), 3))",
    ],
)
def test_the_coding_of_a_model_does_not_matter(formula, test):
    expected = fl.glm(SPLINE, TITANIC).anova(by="variable", test=test)
    found = fl.glm(formula, TITANIC[::-1]).anova(by="variable", test=test)
    assert_allclose(
        found.loc[expected.index, ["df", "statistic"]], expected[["df", "statistic"]], 2e-3
    )


@pytest.mark.parametrize("test", ["lr", "wald"])
def test_empty_cells_cost_the_same_degrees_of_freedom_in_any_order_of_levels(test):
    data = TITANIC[(TITANIC["sex"] == "male") | (TITANIC["passengerClass"] != "1st")]
    tables = [
        fl.glm("survived ~ sex * passengerClass", data.assign(passengerClass=classes)).anova(
            by="variable", test=test
        )
        for classes in (data["passengerClass"], data["passengerClass"].replace("1st", "top"))
    ]
    assert tables[0]["df"].tolist() == [2, 1, 3, 1]
    assert_allclose(*(table[["df", "statistic"]] for table in tables), rtol=1e-3)


def test_a_robust_model_gets_wald_tests_and_a_separated_one_likelihood_ratios():
    model = fl.glm("low ~ poly(lwt, 2) + smoke", BIRTHS).robust(cluster="site")
    row = model.anova(by="variable").loc["lwt: nonlinear"]
    assert row["p_value"] == pytest.approx(model.p_values["poly(lwt, 2)2"])
    assert (row["variable"], row["part"], row["df_denominator"]) == ("lwt", "nonlinear", 12)
    separated = quietly(fl.glm, "low ~ ns(age, 2) + factor(ptl)", BIRTHS)
    assert_allclose(
        separated.anova(by="variable").loc[["age", "ptl"], "p_value"], separated.drop1()["p_value"]
    )
    assert np.isnan(separated.anova(by="variable", test="wald").loc["ptl", "p_value"])


def test_rows_in_batches_give_the_same_tests(tmp_path):
    TITANIC.to_parquet(path := tmp_path / "titanic.parquet", row_group_size=500)
    formula = "survived ~ ns(age, knots = c(20, 40)) * sex"
    model = fl.glm(formula, path, memory=1000)
    assert model.training.frame is None
    tables = [own.anova(by="variable")["statistic"] for own in (model, fl.glm(formula, TITANIC))]
    assert_allclose(*tables, rtol=1e-6)


def test_a_column_s_gaps_go_with_it_and_are_no_part_of_its_shape():
    def fit(terms):
        return fl.glm(f"survived ~ {terms}", TITANIC, missing="keep")

    model = fit("ns(age, 3) + sex + site")
    table = model.anova(by="variable")
    for label, smaller in ("age", "sex + site"), ("age: nonlinear", "age + sex + site"):
        expected = model.lr_test(fit(smaller))
        assert list(table.loc[label, ["statistic", "df"]]) == pytest.approx(expected[:2])
    assert model.step().aic == pytest.approx(fit("ns(age, 3) + sex").aic)
    assert submodel(model, ["ns(age, 3)", "is.na(age)"]).aic == pytest.approx(fit("ns(age, 3)").aic)
    best = fl.glm("survived ~ sex", TITANIC).step("~ . + ns(impute(age), 3)")
    assert (best.nobs, len(best.names)) == (1309, 5)


def test_combinations_are_those_of_r():
    model = fl.glm("survived ~ age * sex", TITANIC)
    found = model.estimate(["age + sexmale : age", "sexmale + 30 * age:sexmale"])
    assert list(found.columns) == ["estimate", "se", "lower", "upper", "p_value"]
    assert_allclose(found[["estimate", "se"]], PAPERS["combinations"], rtol=3e-4)
    assert_allclose(model.estimate([[0, 1, 0, 1], [0, 0, 1, 30]]), found)
    assert_allclose(model.estimate(["(2*age + 2*(age:sex)) / 2", "sex + 30 age:sex"]), found)
    ratio = model.estimate("age + age:sexmale", exponentiate=True).iloc[0]
    assert ratio["upper"] == pytest.approx(np.exp(found["upper"].iloc[0]))
    assert model.estimate("age - 1")["estimate"].item() == pytest.approx(model.coef["age"] - 1)


def test_a_combination_that_the_data_does_not_determine_is_nan():
    found = fl.glm("low ~ age + lwt + total", BIRTHS).estimate(["age", "age + total"])
    assert found.iloc[0].isna().all()
    assert_allclose(found.iloc[1], fl.glm("low ~ age + lwt", BIRTHS).estimate("age").iloc[0], 1e-3)


@pytest.mark.parametrize(
    "text", ["age = 0", "age, smoke", "agee", "", 3, None, "age / 0", "(age", "age)", "(" * 999]
)
def test_a_bad_combination_is_refused(text):
    with pytest.raises(fl.Error):
        fl.glm("low ~ age + smoke", BIRTHS).estimate(text)


def test_a_term_may_be_spelt_with_other_spaces():
    model = fl.glm("survived ~ ns(age,3) * sex", TITANIC)
    assert model.wald_test("ns(age,3)").df == 3
    assert model.wald_test("sex : ns( age,3 ), ns(age,3)1 = ns(age,3)2").df == 4
    assert list(model.drop1("sex:ns(age,3)").index) == ["ns(age, 3):sex"]
    assert len(model.confint(coefficients="ns(age,3)")) == 3


@pytest.mark.parametrize("firth", [False, True])
def test_a_profile_p_value_is_the_level_at_which_its_interval_reaches_zero(firth):
    profiles = Profiles(quietly(fl.glm, "low ~ age + factor(ptl)", BIRTHS, firth=firth))
    for position, p_value in zip([1, 2, 4], profiles.p_values([1, 2, 4]), strict=True):
        assert np.abs(profiles.bounds([position], 1 - p_value)).min() < 1e-3


def test_a_submodel_keeps_the_rows_and_the_kind_of_covariance():
    model = fl.glm("survived ~ age + sex", TITANIC, event="no").robust(cluster="site")
    expected = fl.glm("survived ~ sex", TITANIC.dropna(), event="no").robust(cluster="site")
    assert_allclose(submodel(model, ["sex"]).confint(), expected.confint(), rtol=1e-6)


@pytest.mark.parametrize("formula", ["y ~ x + g + h", "y ~ g", "y ~ g + x:g", "y ~ 0 + g + x"])
@pytest.mark.parametrize("is_robust", [False, True])
def test_a_large_factor_gives_what_dense_algebra_does(formula, is_robust):
    random = np.random.default_rng(0)
    data = pd.DataFrame({"x": random.normal(size=9000), "y": random.integers(0, 2, 9000)})
    levels = random.integers(0, 120, 9000)
    data["g"] = pd.Categorical(levels)
    data["h"] = pd.Categorical((levels + random.integers(0, 2, 9000)) % 4)
    model = fl.glm(formula, data)
    model = model.robust("HC0") if is_robust else model
    covariance, root, coef = model.vcov.to_numpy(), model.covariance_root(), model.coef.to_numpy()
    for rows in (slice(None), slice(1, None), slice(3, 115)):
        factor, own = CovarianceFactor(root[rows]), covariance[rows, rows]
        expected = np.linalg.solve(own, coef[rows])
        assert_allclose(factor.solve(coef[rows, None])[:, 0], expected, rtol=1e-6, atol=1e-7)
        assert (factor.whitened(coef[rows, None]) ** 2).sum() == pytest.approx(
            coef[rows] @ expected
        )
        assert factor.log_determinant() == pytest.approx(np.linalg.slogdet(own)[1])
    if formula == "y ~ x + g + h" and not is_robust:
        inverse = np.linalg.inv(own := covariance[1:, 1:])
        blocks = [slice(0, 1), slice(1, 120), slice(120, None)]
        logs = [np.linalg.slogdet(own[b, b] @ inverse[b, b])[1] for b in blocks]
        assert_allclose(model.vif()["gvif"], np.exp(logs), rtol=1e-6)


def test_vif_does_not_depend_on_how_the_intercept_is_written():
    expected = fl.glm("low ~ factor(race) + age + lwt", BIRTHS).vif()
    assert_allclose(fl.glm("low ~ 0 + factor(race) + age + lwt", BIRTHS).vif(), expected, 1e-3)
    X = BIRTHS[["age", "lwt"]].assign(const=1.0)
    expected = fl.glm("low ~ age + lwt", BIRTHS).vif()["gvif"]
    for form in (X, X.to_numpy(float), X[["age", "lwt"]]):
        found = fl.glm_fit(form, BIRTHS["low"].to_numpy(), intercept=False).vif()["gvif"]
        assert_allclose(found[:2], expected, rtol=1e-3)
