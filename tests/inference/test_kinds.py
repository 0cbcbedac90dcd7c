"""The same inference for every kind of model, against R."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import fastlogit as fl
from inference_cases import data_set, quietly
from reference import r_answers

R = r_answers("inference_kinds")
LINKS = ["logit", "probit", "cloglog"]
ROW = np.arange(1346)
VALUES = data_set("WVS")[::4].assign(site=ROW % 13, copies=1 + ROW % 3, share=0.5 + ROW % 7 / 4)
CHILE = data_set("Chile").dropna(subset=["vote", "statusquo", "age", "education"])
POVERTY = "poverty ~ religion + degree + country + age + gender"
VOTE = "vote ~ statusquo + age + education + sex"
VISITS = data_set("bacteria").assign(late=lambda visits: 1.0 * (visits["week"] > 2))
SETS, MATCHED = data_set("infert"), "case ~ spontaneous + induced + site + strata(stratum)"
INFECTION = "y ~ trt + late + site + (1 | ID)"


def ordinal(formula=POVERTY, data=VALUES, **options):
    return fl.ordinal(formula, data, order=["Too Little", "About Right", "Too Much"], **options)


def multinomial(formula=VOTE, data=CHILE, **options):
    return fl.multinomial(formula, data, **options)


# A fit, its data, R's answers, and the coefficient whose profile those hold.
KINDS = {
    **{
        link: (lambda link=link: ordinal(link=link), VALUES, R["ordinal"][link], "age")
        for link in LINKS
    },
    "multinomial": (multinomial, CHILE, R["multinomial"], "Y:statusquo"),
    "conditional": (lambda: fl.conditional(MATCHED, SETS), SETS, R["conditional"], "induced"),
    "mixed": (lambda: fl.mixed(INFECTION, VISITS, nodes=25), VISITS, R["mixed"], "late"),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("is_loaded", [False, True])
def test_profiles_and_likelihood_ratios(kind, is_loaded):
    fit, data, r, name = KINDS[kind]
    model, rows = (pickle.loads(pickle.dumps(fit())), data) if is_loaded else (fit(), None)
    assert_allclose(model.drop1(data=rows)["statistic"], r["drop1"], atol=1e-4)
    assert_allclose(model.anova(data=rows)["statistic"], r["anova"], atol=1e-4)
    assert_allclose(model.anova(by="variable", data=rows)["statistic"], r["drop1"], atol=1e-4)
    assert model.lr_test(data=rows).statistic == pytest.approx(sum(r["anova"]), abs=1e-4)
    assert model.lr_test(data=rows).df == model.wald_test().df == model.drop1(data=rows)["df"].sum()
    bounds = model.confint(coefficients=name, data=rows).iloc[0]
    assert_allclose(bounds, r["bounds"], atol=1e-4 * model.se[name])


@pytest.mark.parametrize("link", LINKS)
def test_an_ordinal_model_s_analyses(link):
    model, r = ordinal(link=link), R["ordinal"][link]
    bounds = model.confint()
    assert_allclose(bounds[:7], r["confint"], atol=1e-4)
    assert_allclose(bounds[7:], model.confint(method="wald")[7:], atol=0.01)
    assert_allclose(model.robust().se, r["hc0"], rtol=1e-4)
    assert_allclose(model.robust("HC1", cluster="site").se, r["clustered"], rtol=1e-4)
    assert [term.name for term in model.step().plan.terms] == r["step"]
    table = model.parallel_test()
    assert_allclose(table["statistic"], r["parallel"], rtol=1e-4)
    assert table["df"].tolist() == [1, 1, 3, 1, 1, 7]


def test_a_multinomial_model_s_sandwiches():
    model, r = multinomial(), R["multinomial"]
    assert_allclose(model.robust().se, r["hc0"], rtol=1e-4)
    assert_allclose(model.robust(cluster="site").se, r["clustered"], rtol=1e-4)
    assert_allclose(multinomial(weights="share").se, r["sampled"], rtol=1e-4)


@pytest.mark.parametrize("fit", [fl.multinomial, fl.ordinal])
@pytest.mark.parametrize("classes", [3, 60])
def test_sparse_and_dense_scores_agree(fit, classes):
    random, classes = np.random.default_rng(0), 4 if fit is fl.multinomial else classes
    data = pd.DataFrame({"x": random.normal(size=6000), "g": random.integers(0, 50, 6000)})
    data["y"] = (expit(data["x"] / 2 + random.logistic(size=6000)) * classes).astype(int)
    X = np.column_stack([data["x"], pd.get_dummies(data["g"], drop_first=True)]).astype(float)
    model = fit("y ~ x + factor(g)", data)
    dense = (fl.ordinal_fit if fit is fl.ordinal else fl.multinomial_fit)(X, data["y"].to_numpy())
    sites = np.arange(6000) % 500
    assert_allclose(model.robust(cluster=sites).se, dense.robust(cluster=sites).se, rtol=1e-5)
    singles = model.robust(cluster=np.arange(6000)).vcov * 5999 / 6000
    assert_allclose(model.robust().vcov, singles, rtol=1e-5, atol=1e-9)


def test_a_term_s_tests_do_not_depend_on_the_reference_class():
    tables = [
        [model.anova(by="variable", test="wald")["statistic"], model.vif()["gvif"]]
        for own in (multinomial("vote ~ ns(age, 3) * sex", reference=name) for name in "AY")
        for model in [own.robust(cluster=CHILE["copies"] + 3 * (CHILE.index % 40))]
    ]
    for first, second in zip(*tables, strict=True):
        assert_allclose(first, second, rtol=1e-4)


def test_two_classes_give_the_binary_model_s_answers():
    data = data_set("birthwt")
    formula, binary = "low ~ ns(lwt, 2) + smoke", fl.glm("low ~ ns(lwt, 2) + smoke", data)
    for model in (fl.multinomial(formula, data), fl.ordinal(formula, data)):
        for test in ("lr", "wald"):
            tables = [m.anova(by="variable", test=test)["p_value"] for m in (model, binary)]
            assert_allclose(*tables, rtol=2e-3)
        assert_allclose(model.vif(), binary.vif(), rtol=1e-3)
        assert model.pseudo_r2("nagelkerke") == pytest.approx(binary.pseudo_r2("nagelkerke"))


@pytest.mark.parametrize(("fit", "response"), [(ordinal, "poverty"), (multinomial, "country")])
def test_counts_batches_and_origins_do_not_matter(tmp_path, fit, response):
    formula, repeated = f"{response} ~ age * gender", VALUES.loc[VALUES.index.repeat(VALUES.copies)]
    repeated.assign(age=repeated.age * 60 + 1.7e9)[::-1].to_parquet(
        path := tmp_path / "values.parquet", row_group_size=900
    )
    models = fit(formula, VALUES, weights="copies"), fit(formula, path, memory=1000)
    analyses = [
        lambda model: model.anova(by="variable")["statistic"],
        lambda model: model.robust("HC1").anova(by="variable")["statistic"],
        lambda model: model.robust(cluster="site", strata="degree").drop1(test="wald")["statistic"],
        *[lambda model: model.parallel_test().iloc[[0, 3]]["statistic"]] * (fit is ordinal),
    ]
    for analysis in analyses:
        assert_allclose(*map(analysis, models), rtol=1e-4)


@pytest.mark.parametrize(("fit", "response"), [(ordinal, "poverty"), (multinomial, "country")])
def test_a_search_adds_terms_and_nested_models_are_compared(fit, response):
    smaller = fit(f"{response} ~ gender", VALUES, weights="copies")
    best = smaller.step("~ . + ns(age, 2) + religion + site", criterion="bic")
    again = fit(best.formula, VALUES, weights="copies")
    assert best.names == again.names and best.bic == pytest.approx(again.bic)
    assert best.bic < smaller.bic
    larger = fit(f"{response} ~ gender + ns(age, 2)", VALUES)
    expected = larger.anova(by="variable").loc["age: nonlinear", "statistic"]
    test = larger.lr_test(fit(f"{response} ~ gender + age", VALUES))
    assert test.statistic == pytest.approx(expected, abs=1e-5)


def test_separated_classes_have_one_finite_bound():
    model = quietly(fl.multinomial, "factor(rating) ~ temp", data_set("wine"))
    bounds = model.confint()
    assert (np.isinf(bounds).any(axis=1) == ~np.isfinite(model.coef)).all()
    assert np.isfinite(bounds).any(axis=1).sum() > 5


@pytest.mark.parametrize("fit", [ordinal, multinomial])
def test_what_has_no_meaning_for_many_classes_is_refused(fit):
    model = fit()
    influence = ["leverage", "cooks_distance", "standardized_residuals"]
    for method in [*influence, "hosmer_lemeshow", "binned_residuals", "residuals"]:
        with pytest.raises(fl.UnsupportedError):
            getattr(model, method)()
    for call in (lambda: model.robust("HC3"), lambda: model.pseudo_r2("tjur")):
        with pytest.raises(fl.UnsupportedError):
            call()


def test_the_parallel_test_is_for_ordinal_models_with_a_likelihood():
    for model in (multinomial(), fl.glm("gender ~ age", VALUES), ordinal().robust()):
        with pytest.raises(fl.UnsupportedError):
            model.parallel_test()


@pytest.mark.parametrize(
    ("fit", "data", "y"), [(ordinal, VALUES, "poverty"), (multinomial, CHILE, "vote")]
)
def test_response_residuals_have_a_column_for_each_class(fit, data, y):
    model = fit()
    observed = pd.get_dummies(data[y])[list(model.classes)].astype(float)
    assert_allclose(model.residuals("response"), observed - model.predict(data), atol=1e-12)


def test_a_mixed_model_is_searched_pooled_and_tested_by_variable():
    model = fl.mixed("y ~ trt + ns(week, 2) + (1 | ID)", VISITS, nodes=9)
    linear = fl.mixed("y ~ trt + week + (1 | ID)", VISITS, nodes=9)
    found = model.anova(by="variable").loc["week: nonlinear", "statistic"]
    assert found == pytest.approx(linear.deviance - model.deviance, abs=1e-5)
    best = fl.mixed("y ~ site + (1 | ID)", VISITS, nodes=9).step("~ . + late")
    assert best.formula == "y ~ late + (1 | ID)"
    assert best.aic == pytest.approx(fl.mixed(best.formula, VISITS, nodes=9).aic)
    pooled = fl.pool([model, model])
    assert_allclose(pooled.predict(VISITS), model.predict(VISITS))
    for method in ("robust", "leverage", "hosmer_lemeshow"):
        with pytest.raises(fl.UnsupportedError):
            getattr(model, method)()


def test_a_conditional_model_s_units_are_its_sets():
    model, expected = fl.conditional(MATCHED, SETS), np.array(R["conditional"]["hc0"])
    assert_allclose(model.robust().se, expected, rtol=1e-4)
    assert_allclose(model.robust(cluster="stratum").se, expected * np.sqrt(83 / 82), rtol=1e-4)
    assert model.step().formula == "case ~ spontaneous + induced + strata(stratum)"
    smaller = fl.conditional("case ~ spontaneous + strata(stratum)", SETS)
    assert smaller.step("~ . + induced + age").aic == pytest.approx(model.step().aic)
    assert model.lr_test(smaller).statistic == pytest.approx(sum(R["conditional"]["anova"][1:]))
    assert_allclose(fl.pool([model, model]).se, model.se)
    by_row = model.leverage, model.hosmer_lemeshow, model.binned_residuals
    for call in (*by_row, lambda: model.robust(cluster="site"), lambda: model.pseudo_r2("tjur")):
        with pytest.raises(fl.UnsupportedError):
            call()


@pytest.mark.parametrize("other", ["strata(pooled.stratum)", "strata(education)", "1"])
def test_models_of_other_sets_are_not_compared(other):
    smaller = (fl.glm if other == "1" else fl.conditional)(f"case ~ induced + {other}", SETS)
    with pytest.raises(fl.DataError):
        fl.conditional(MATCHED, SETS).lr_test(smaller)


@pytest.mark.parametrize("family", ["binomial", "quasibinomial"])
def test_absorbed_effects_give_the_inference_of_their_dummies(family):
    data, left = data_set("cbpp"), "cbind(incidence, size - incidence) ~ ns(size, 2) + share"
    model = fl.glm(f"{left} | herd + period", data, family=family)
    dummies = fl.glm(f"{left} + factor(herd) + factor(period)", data, family=family)
    analyses = [
        lambda own: own.p_values,
        lambda own: own.confint(method="profile"),
        lambda own: own.drop1()["p_value"],
        lambda own: own.anova(by="variable")["p_value"],
        lambda own: own.robust("HC1").se,
        lambda own: own.robust(cluster="site").p_values,
        lambda own: own.residuals("pearson"),
    ]
    for analysis in analyses:
        found = analysis(model)
        # A herd with one row has a residual of exactly 0, which has no relative error.
        assert_allclose(found, analysis(dummies).loc[found.index], rtol=2e-3, atol=1e-14)
    assert model.settings.remarks[-1:] == dummies.settings.remarks[-1:] or family != "binomial"


def test_absorbed_models_are_nested_only_with_their_groupings():
    def fit(right):
        return fl.glm(f"low ~ {right}", data_set("birthwt"))

    model, dummies = fit("lwt + smoke | race + ui"), fit("lwt + smoke + factor(race) + ui")
    for right in ("lwt | race + ui", "lwt | race", "lwt"):
        expected = dummies.lr_test(fit(right.replace("| race", "+ factor(race)")))
        assert model.lr_test(fit(right))[:2] == pytest.approx(expected[:2], rel=1e-5)
    with pytest.raises(fl.DataError, match="not nested"):
        model.lr_test(fit("lwt | ht"))
    few_rows = fit("ns(lwt, 2) + ui | age")
    same = few_rows.step(keep=["ns(lwt, 2)", "ui"])
    assert (same.aic, same.settings.remarks) == (few_rows.aic, few_rows.settings.remarks)
    assert fit("smoke | smoke").robust(cluster="site").se.isna().all()
    assert fit("age | race").step("~ . + smoke").formula == "low ~ smoke | race"


def test_a_coefficient_at_its_bound_acts_as_an_offset():
    data = data_set("birthwt")
    model = fl.glm("low ~ lwt + smoke", data, bounds={"smoke": (None, 0.25)})
    expected = fl.glm("low ~ lwt + offset(smoke / 4)", data).robust(cluster="site").se
    for own, rows in (model, None), (pickle.loads(pickle.dumps(model)), data):
        assert_allclose(own.robust(cluster="site", data=rows).se[:2], expected, rtol=1e-5)
    assert model.anova(by="variable")["p_value"].isna().tolist() == [False, True]
    for call in (model.drop1, fl.glm("low ~ lwt + ui", data, bounds={"ui": (0, None)}).step):
        with pytest.raises(fl.UnsupportedError, match="bound"):
            call()
