"""Clusters, surveys and overdispersion, against R's sandwich, survey and glm."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import fastlogit as fl
from inference_cases import PAPERS, data_set

BIRTHS, HERDS, FIRMS = data_set("birthwt"), data_set("cbpp"), data_set("PetersenCL")
ROW = np.arange(2700)
CHILE = data_set("Chile").assign(stratum=np.sqrt(ROW) // 6, unit=ROW // 7 % 5)
CHILE["part"] = CHILE["region"].isin(["S", "SA"]) & ((CHILE.unit > 1) | (CHILE.stratum % 2 == 0))
VOTE = "I(vote == 'Y') ~ age + education + sex"
COUNTS = "cbind(incidence, size - incidence) ~ factor(period) + size"


def test_clustered_tests_have_the_degrees_of_freedom_of_the_clusters():
    model = fl.glm("case ~ spontaneous + age", data_set("infert")).robust(cluster="parity")
    assert "6 clusters" in " ".join(str(model.summary()).split())
    assert_allclose(model.p_values, 2 * stats.t.sf(abs(model.coef / model.se), 5))
    assert_allclose(model.confint()["97.5 %"], model.coef + stats.t.ppf(0.975, 5) * model.se)
    test, names = model.wald_test(), ["spontaneous", "age"]
    statistic = model.coef[names] @ np.linalg.solve(model.vcov.loc[names, names], model.coef[names])
    assert (test.statistic, test.df_denominator) == (pytest.approx(statistic / 2), 5)
    assert test.p_value == pytest.approx(stats.f.sf(statistic / 2, 2, 5))
    assert "6 clusters): F = " in repr(test)
    assert pickle.loads(pickle.dumps(model)).p_values.equals(model.p_values)
    assert model.robust("HC0").statistics.df_tests is None


def test_more_hypotheses_than_degrees_of_freedom_are_not_tested():
    model = fl.glm("low ~ age + factor(ftv %% 4)", BIRTHS).robust(cluster=BIRTHS["site"] % 3)
    with pytest.raises(fl.UnsupportedError, match="3 clusters leave 2"):
        model.wald_test("factor(ftv %% 4)")
    assert model.drop1(test="wald")["p_value"].isna().tolist() == [False, True]


def test_terms_for_the_clusters_get_no_tests_and_the_model_still_loads():
    model = fl.glm("low ~ factor(race)", BIRTHS).robust(cluster="race")
    assert model.p_values.isna().all() and model.confint().isna().all(axis=None)
    assert "within single clusters" in model.settings.remarks[0]
    assert pickle.loads(pickle.dumps(model)).leverage(data=BIRTHS).sum() == pytest.approx(3)


def test_a_copy_keeps_the_rows():
    model = fl.glm("low ~ age", BIRTHS)
    assert copy.copy(model).confint().equals(copy.deepcopy(model).confint())


def test_dates_label_clusters():
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(BIRTHS["site"], "D")
    model = fl.glm("low ~ age", BIRTHS.assign(day=days))
    for labels in ("day", days.to_numpy(), days.dt.date, days.dt.tz_localize("UTC")):
        assert_allclose(model.robust(cluster=labels).se, model.robust(cluster="site").se)


@pytest.mark.parametrize("type", ["HC0", "HC1"])
def test_two_way_clusters(type):
    model, labels = fl.glm("I(y > 0) ~ x", FIRMS), FIRMS[["firm", "year"]]
    for ways in (
        ["firm", "year"],
        "~ firm + year",
        ("year", labels["firm"]),
        labels,
        labels.to_numpy(),
    ):
        clustered = model.robust(type, cluster=ways)
        assert_allclose(clustered.se, PAPERS["two_way"][type], rtol=1e-6)
        assert clustered.statistics.df_tests == 9


def test_negative_two_way_variances_are_raised_alike_in_any_units():
    data = BIRTHS.assign(a=BIRTHS["site"] % 4, b=np.arange(189) // 63)
    models = [
        fl.glm(f"low ~ {age} + lwt + smoke + ui", data).robust(cluster=["a", "b"])
        for age in ("age", "I(1e6 + 365 * age)")
    ]
    assert "negative variance" in models[0].settings.remarks[0]
    assert_allclose(*(model.p_values[1:] for model in models), rtol=1e-5)


@pytest.mark.parametrize(
    ("case", "subset", "cluster"),
    [("whole", None, "unit"), ("subset", "part", "unit"), ("rows", None, None)],
)
def test_a_survey_is_that_of_svyglm(case, subset, cluster):
    r, fit = PAPERS["surveys"][case], fl.glm(VOTE, CHILE, weights="share", subset=subset)
    model = fit.robust(cluster=cluster, strata="stratum")
    assert model.statistics.df_tests == r["df"]
    assert_allclose(model.se, r["se"], rtol=1e-5)
    assert_allclose(model.p_values, r["p"], rtol=1e-3)
    assert_allclose(model.confint(), r["confint"], atol=1e-5)
    test = model.wald_test("education")
    assert_allclose([test.statistic, test.df, test.df_denominator, test.p_value], r["test"], 1e-3)


@pytest.mark.parametrize("scale", [1e-7, 1e6])
def test_the_scale_of_sampling_weights_does_not_matter(scale):
    fits = [
        fl.glm(VOTE, CHILE, weights=CHILE["share"] * own, weight_type="sampling")
        for own in (1, scale)
    ]
    assert_allclose(*(fit.se for fit in fits), rtol=1e-3)
    assert_allclose(*(fit.robust(cluster="unit", strata="stratum").se for fit in fits), rtol=1e-5)


@pytest.mark.parametrize("formula", [VOTE, VOTE + " + factor(age)"])
@pytest.mark.filterwarnings("ignore::fastlogit.SeparationWarning")
@pytest.mark.parametrize(
    "design",
    [
        {"cluster": "site"},
        {"cluster": ["site", "region"]},
        {"cluster": "age", "strata": "stratum"},
    ],
)
def test_rows_in_batches_and_in_any_order_give_the_same_errors(tmp_path, formula, design):
    CHILE.sample(frac=1, random_state=0).to_parquet(
        path := tmp_path / "c.parquet", row_group_size=700
    )
    options = {"weights": "share", "subset": "part"}
    batched = fl.glm(formula, path, memory=1000, **options)
    assert batched.training.frame is None
    found, expected = batched.robust(**design), fl.glm(formula, CHILE, **options).robust(**design)
    assert_allclose(found.se, expected.se, rtol=1e-4)
    assert found.settings.covariance == expected.settings.covariance


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cluster": "stratum", "strata": "stratum"}, "only one primary unit in 9"),
        ({"cluster": ["unit", "site"], "strata": "stratum"}, "one cluster"),
        ({"type": "HC1", "strata": "stratum"}, "HC0"),
        ({"cluster": "sex", "strata": "part"}, "no degrees of freedom"),
        ({"strata": "income"}, "'income' is missing in row"),
        ({"type": "HC2", "cluster": ["unit", "site"]}, "one way"),
        ({"cluster": []}, "0 values"),
        ({"cluster": 3}, "cluster"),
        ({"cluster": ["unit", None]}, "cluster"),
    ],
)
def test_a_bad_design_is_refused(options, message):
    with pytest.raises(fl.Error, match=message):
        fl.glm(VOTE, CHILE, weights="share").robust(**options)


def test_counts_give_the_inference_of_repeated_rows():
    formula, repeated = (
        "low ~ ns(lwt, 3) * smoke + age + ui",
        BIRTHS.loc[BIRTHS.index.repeat(BIRTHS.copies)],
    )
    analyses = [
        lambda model: model.confint(),
        lambda model: model.anova(by="variable")[["df", "statistic"]],
        lambda model: model.robust("HC3").se,
        lambda model: model.robust("HC1", cluster=["site", "race"]).p_values,
        lambda model: model.robust("HC2", cluster="site").p_values,
        lambda model: model.robust(cluster="site", strata="race").p_values,
        lambda model: model.step("~ . + ht + ns(age, 2)", criterion="bic").coef,
        lambda model: model.vif(),
        lambda model: model.pseudo_r2("nagelkerke"),
        lambda model: model.hosmer_lemeshow().statistic,
        lambda model: model.binned_residuals("lwt"),
    ]
    models = fl.glm(formula, BIRTHS, weights="copies"), fl.glm(formula, repeated)
    for analysis in analyses:
        assert_allclose(*map(analysis, models), rtol=1e-3)


def test_a_quasibinomial_fit_is_that_of_r():
    r, model = PAPERS["quasi"], fl.glm(COUNTS, HERDS, family="quasibinomial")
    assert model.statistics.dispersion == pytest.approx(r["dispersion"], rel=1e-5)
    assert_allclose(model.se, r["se"], rtol=3e-4)
    assert_allclose(model.p_values, r["p"], rtol=5e-3)
    assert_allclose(model.anova()[["statistic", "p_value"]].T, [r["statistic"], r["p_value"]], 1e-4)
    assert_allclose(model.cooks_distance(), r["cook"], rtol=1e-4)
    assert_allclose(model.standardized_residuals(), r["rstandard"], rtol=1e-4)
    assert np.isnan(model.aic)
    loaded = pickle.loads(pickle.dumps(model))
    assert_allclose(loaded.drop1(data=HERDS)["p_value"], model.drop1()["p_value"], rtol=1e-6)
    bounds = model.confint(1 - model.drop1().loc["size", "p_value"], "profile")
    assert np.abs(bounds.loc["size"]).min() < 1e-6
    with pytest.raises(fl.UnsupportedError, match="quasibinomial"):
        model.step()


def test_plain_overdispersion_is_remarked_on(tmp_path):
    assert "quasibinomial" in str(fl.glm(COUNTS, HERDS).summary())
    HERDS.to_parquet(path := tmp_path / "herds.parquet", row_group_size=20)
    assert (
        fl.glm(COUNTS, path, memory=100).settings.remarks == fl.glm(COUNTS, HERDS).settings.remarks
    )
    sound = "cbind(Menarche, Total - Menarche) ~ Age"
    assert not fl.glm(sound, data_set("menarche")).settings.remarks
    assert not fl.glm(sound, data_set("menarche"), weights="copies").settings.remarks
